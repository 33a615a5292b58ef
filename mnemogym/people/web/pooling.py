"""The check that all participants of a run saw the same experiment.

A new release may change a paradigm's text and pictures. Each person's `pages` then list the
releases that they saw. Any change by the experimenter is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mnemogym import __version__
from mnemogym.core.design import Design
from mnemogym.errors import OtherWorkError, UsageError
from mnemogym.people.web.screens import fingerprint, plain
from mnemogym.people.web.store import Arrival, Store

MAX_TEXT = 50_000  # characters of consent or instructions
AS_BEFORE = (
    "Everyone in a run must meet the same study. Start it as before, or give another `out=`."
)


@dataclass(frozen=True)
class Texts:
    """What the experimenter tells people. Without `instructions`, they get the paradigm's."""

    consent: str = ""
    instructions: str = ""

    def __post_init__(self) -> None:
        for name, text in vars(self).items():
            if len(text) > MAX_TEXT:
                raise UsageError(f"`{name}=` has {len(text):,} characters. Keep to {MAX_TEXT:,}.")


class Presented:
    """What people in each condition are told and shown."""

    def __init__(self, design: Design, texts: Texts):
        self._design, self._texts = design, texts
        self._described: dict[str, dict[str, str]] = {}

    def instructions(self, condition: str) -> str:
        return self._texts.instructions or self._design.paradigm(condition).instructions()

    def check_repeatable(self) -> None:
        if not all(self._describe(name)["fingerprint"] for name in self._design.conditions):
            raise UsageError(
                "The same seed gives this experiment another schedule each time, so a change to it "
                "could not be noticed. Draw everything random from the `rng` that you are given."
            )

    def check_unchanged(self, store: Store, latest: Sequence[Arrival]) -> None:
        """Compare with the run's record, and with the last person to begin each condition."""
        held = store.record.get("design", {}).get(__version__, {})
        for arrival in latest:
            person, now = arrival.person, self._describe(arrival.person.condition)
            instructions = store.record.get("instructions", self._texts.instructions)
            for name, text in vars(Texts(arrival.consent, instructions)).items():
                if text.split() != getattr(self._texts, name).split():
                    had = (
                        f"another `{name}=`, which began {text[:60]!r}" if text else f"no `{name}=`"
                    )
                    raise OtherWorkError(f"The people in {store.folder} had {had}.", AS_BEFORE)
            drawn = self._design.schedule(person.condition, person.number)
            redrawn_otherwise = now["fingerprint"] and plain(drawn) != plain(arrival.unpacked())
            if redrawn_otherwise or held.get(person.condition, now) != now:
                raise OtherWorkError(
                    f"The people in {store.folder} had another version of the paradigm or the "
                    "schedule.",
                    AS_BEFORE,
                )

    def entries(self, store: Store) -> dict[str, Any]:
        """Return what `run.json` is to say of it."""
        releases = store.record.get("design", {})
        now = {name: self._describe(name) for name in self._design.conditions}
        design = releases | {__version__: releases.get(__version__, {}) | now}
        return {"instructions": self._texts.instructions, "design": design}

    def _describe(self, condition: str) -> dict[str, str]:
        """Return a condition's instructions, and a fingerprint if its schedules repeat."""
        if condition not in self._described:
            first, again = (self._design.schedules(condition, range(3)) for _ in range(2))
            repeatable = list(map(plain, first)) == list(map(plain, again))
            self._described[condition] = {
                "instructions": " ".join(self.instructions(condition).split()),
                "fingerprint": fingerprint(self._design.paradigm(condition), first)
                if repeatable
                else "",
            }
        return self._described[condition]
