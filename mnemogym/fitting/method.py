"""How a fit is made: its effort, and which sessions each search sees and is scored on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from mnemogym.core.design import MAX_PARTICIPANTS
from mnemogym.core.seeds import derived_seed
from mnemogym.errors import UsageError, unknown
from mnemogym.fitting.likelihood import BUDGET, MAX_BUDGET, MAX_DRAWS
from mnemogym.fitting.replay import Recorded, by_person, odd_numbered
from mnemogym.interface import Array
from mnemogym.settings import check_whole

Covariates = Mapping[str, Mapping[str, float | str]]  # by name, then by `Recorded.name`

OPEN = 0.5  # of a setting's range. If values further apart fit alike, the data leave it open
ROUNDS = 24  # of a hierarchical fit, at most
_HELD = 3  # one in so many of a person's responses is held out from their own fit


@dataclass(frozen=True)
class Method:
    """How models are fitted and scored. `mnemogym.fit` describes each field."""

    by: Literal["group", "participant", "hierarchical"] = "group"
    hold_out: Literal["folds", "odd"] = "folds"
    folds: int = 2
    draws: int = 32
    seed: int = 0
    start: Literal["default", "neutral"] = "default"
    step: float = 0.2
    newton_steps: int | None = None
    population: int | None = None
    generations: int | None = None
    search_draws: int = 4
    search_people: int | None = None
    max_draws: int | None = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        for kind, value, choices in (
            ("way to fit", self.by, ("group", "participant", "hierarchical")),
            ("way to hold out", self.hold_out, ("folds", "odd")),
            ("start", self.start, ("default", "neutral")),
        ):
            if value not in choices:
                raise unknown(kind, value, choices)
        check_whole("folds", self.folds, 2, 100)
        check_whole("draws", self.draws, 2, MAX_DRAWS)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_whole("search_draws", self.search_draws, 1, MAX_DRAWS)
        limits = {
            "newton_steps": (0, 1_000),
            "population": (1, 100),
            "generations": (0, 10_000),
            "search_people": (1, MAX_PARTICIPANTS),
            "max_draws": (self.draws, MAX_BUDGET),
            "rounds": (3, 200),
        }
        for name, ends in limits.items():
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), *ends)
        if self.generations == 0 and not self.newton_steps:
            raise UsageError("With `generations=` 0, give `newton_steps=`, or nothing is searched.")
        if not 0 < self.step <= 0.5:
            raise UsageError(f"`step=` is {self.step}. Give a share of the range, from 0 to 0.5.")

    @property
    def most_rounds(self) -> int:
        return self.rounds or ROUNDS

    def most_draws(self, first: int) -> int:
        return self.max_draws or BUDGET * first

    def record(self) -> dict[str, Any]:
        fields = asdict(self)
        if self.by == "participant":
            fields["held_out"] = "one response in three"
        names = ("newton_steps", "population", "generations", "search_draws")
        effort = {name: fields.pop(name) for name in names}
        return fields | {"effort": effort}


@dataclass(frozen=True)
class Split:
    """The sessions of one search, and those that its result is scored on.

    Attributes:
        final: Whether its values are the fit's result. Otherwise it serves only for holding out.
        after: The splits whose results it starts from. None of those saw more than it does.
        folds: The people whom a hierarchical fit also holds out, in turn.
    """

    name: str
    fitted: Sequence[Recorded]
    scored: Sequence[Recorded]
    final: bool
    after: Sequence[str] = ()
    folds: Sequence[Collection[tuple[int, str]]] = ()


def make_splits(
    by_run: Sequence[Sequence[Recorded]],
    left_out: Sequence[Recorded],
    method: Method,
    covariates: Covariates,
) -> list[Split]:
    sessions = [session for own in by_run for session in own]
    people = by_person(sessions)
    if method.by == "participant":
        splits = []
        for i, own in enumerate(people.values()):
            part = [session.without(held_responses(session, method)) for session in own]
            splits.append(Split(f"person-{i}", own, own, True, [f"part-{i}"]))
            splits.append(Split(f"part-{i}", part, own, False))
        return splits
    if method.hold_out == "odd":
        odd = [odd_numbered(own) for own in by_run]
        if any(own.all() or not own.any() for own in odd):
            raise UsageError(
                "To hold out the odd-numbered participants, each run needs both even and odd "
                "ones. Leave out `hold_out=`."
            )
        even = [s for s, out in zip(sessions, np.concatenate(odd), strict=True) if not out]
        if method.by == "hierarchical":
            conditions = {session.name: session.condition for session in sessions}
            _check_groups({"condition": conditions, **covariates}, even)
        return [Split("even", even, [*sessions, *left_out], True)]
    if (fewest := min(len(by_person(own)) for own in by_run)) < method.folds:
        raise UsageError(
            f"{method.folds} folds need as many participants, and a run has {fewest}. "
            "Fit with `by=` participant, or with fewer `folds=`."
        )
    groups = _by_condition(sessions, np.random.default_rng(derived_seed(method.seed, "folds")))
    dealt = [person for group in sorted(groups, key=lambda g: g[0][0]) for person in group]
    outs = [set(dealt[fold :: method.folds]) for fold in range(method.folds)]
    if method.by == "hierarchical":
        return [Split("all", sessions, sessions, True, folds=outs)]
    folds = []
    for fold, out in enumerate(outs):
        kept = [session for session in sessions if session.person not in out]
        folds.append(Split(f"fold-{fold}", kept, [s for s in sessions if s.person in out], False))
    return [Split("all", sessions, [*sessions, *left_out], True, [f.name for f in folds]), *folds]


def _check_groups(columns: Covariates, even: Sequence[Recorded]) -> None:
    """Refuse to leave a mean or a slope of the population to its prior alone."""
    for name, values in columns.items():
        fitted = {values[session.name] for session in even}
        for value in values.values():
            if value not in fitted and (isinstance(value, str) or len(fitted) == 1):
                raise UsageError(
                    f"All participants whose {name} is {value} are odd-numbered, so none of them "
                    "would be fitted. Leave out `hold_out=`, to hold people out in folds."
                )


def held_responses(session: Recorded, method: Method) -> Array:
    """Return whether each response is held out from its person's fit.

    One is drawn from each run of three, so that both parts cover every phase of the session.
    """
    count, rng = (
        session.answered.size,
        np.random.default_rng(derived_seed(method.seed, session.name)),
    )
    starts, held = np.arange(0, count - 1, _HELD), np.zeros(count, bool)
    held[starts + rng.integers(np.minimum(count - starts, _HELD))] = True
    return held


def _by_condition(
    sessions: Sequence[Recorded], rng: np.random.Generator
) -> list[list[tuple[int, str]]]:
    """Return the people of each condition in random order. Each counts for their first."""
    firsts = [own[0] for own in by_person(sessions).values()]
    groups: dict[tuple[int, str], list[tuple[int, str]]] = {}
    for first in (firsts[i] for i in rng.permutation(len(firsts))):
        groups.setdefault((first.run, first.condition), []).append(first.person)
    return list(groups.values())


def some_people(
    sessions: Sequence[Recorded], size: int, rng: np.random.Generator
) -> list[Recorded]:
    """Return the sessions of this many people of each run, taken from its conditions in turn."""
    people = by_person(sessions)
    in_turn = [person for row in zip_longest(*_by_condition(sessions, rng)) for person in row]
    chosen: dict[int, list[tuple[int, str]]] = {}
    for person in filter(None, in_turn):
        chosen.setdefault(person[0], []).append(person)
    return [session for own in chosen.values() for p in own[:size] for session in people[p]]
