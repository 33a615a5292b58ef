"""An experiment's design: its conditions, and each participant's schedule and random streams."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mnemogym.core.seeds import Stream, participant_stream
from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm, Probe, Schedule
from mnemogym.errors import UsageError, unknown
from mnemogym.settings import Derived, check_whole

MAX_PARTICIPANTS = 100_000  # in a condition
UNNAMED = "custom"  # the condition of a design that names none

Drawer = Callable[[np.random.Generator], Any]


@dataclass(frozen=True)
class Session:
    """One participant's session, before it is played.

    Attributes:
        rng: Returns a new generator for one of the participant's random streams, by name.
        individual: The index into the player's `individuals`, modulo their number.
        probes: The tests that a copy of the agent takes during the session, in order.
    """

    paradigm: Paradigm
    condition: str
    participant: int | str
    schedule: Schedule
    rng: Callable[[Stream], np.random.Generator]
    individual: int = 0
    probes: Sequence[Probe] = ()

    def __str__(self) -> str:
        return f"participant {self.participant!r} of {self.condition}"


@dataclass(frozen=True)
class Schedules:
    """A user's custom schedules: for each condition, a list of them or a function that makes one.

    Participant p gets schedule `p % len(schedules)`.

    Attributes:
        options: Environment options that the schedules need, beyond those that the user gave.
        drawn: Whether these are people's schedules whose unrecorded outcomes an import sampled.
    """

    sources: Mapping[str, list[Schedule] | Drawer]
    options: Mapping[str, Any] = field(default_factory=dict)
    drawn: bool = False

    def __post_init__(self) -> None:
        for name in self.sources:
            if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
                raise UsageError(
                    f"A condition cannot be named {name!r}. Use up to 40 small letters, digits, "
                    "hyphens and underscores."
                )

    @property
    def conditions(self) -> tuple[str, ...]:
        return tuple(self.sources)

    @property
    def sessions(self) -> int:
        """The largest number of schedules in any condition."""
        return max(1 if callable(source) else len(source) for source in self.sources.values())

    @property
    def digest(self) -> str:
        """A hash of the listed schedules. Functions are not hashed: a replay checks those."""
        digest = hashlib.sha256()
        for name, source in sorted(self.sources.items()):
            digest.update(name.encode())
            for session in () if callable(source) else source:
                digest.update(repr([(k, v.tolist()) for k, v in sorted(session.items())]).encode())
        return digest.hexdigest()[:16]

    def draw(
        self, paradigm: Paradigm, condition: str, participant: int, rng: np.random.Generator
    ) -> Schedule:
        source = self.sources[condition]
        if callable(source):
            return paradigm.checked(source(rng))
        return source[participant % len(source)]


@dataclass(frozen=True)
class Design(Derived):
    """An experiment without an agent.

    Attributes:
        env: An environment ID.
        options: Environment options.
        named_conditions: The conditions that the user asked for. If empty, `conditions` has the
            defaults.
        participants: Number of participants per condition.
        hand_made: Custom schedules, instead of those that the paradigm generates.
    """

    env: str
    options: Mapping[str, Any] = field(default_factory=dict)
    named_conditions: Sequence[str] = ()
    participants: int = 1
    seed: int = 0
    hand_made: Schedules | None = None

    def check(self) -> None:
        known = self.hand_made.conditions if self.hand_made else self.base.conditions()
        for condition in self.conditions:
            if condition not in known:
                raise unknown("condition", condition, known)
        check_whole("participants", self.participants, 1, MAX_PARTICIPANTS)
        check_whole("seed", self.seed, 0, 2**63 - 1)

    @cached_property
    def base(self) -> Paradigm:
        """The paradigm with these options, in its default condition."""
        return make_paradigm(self.env, self.options)

    @cached_property
    def conditions(self) -> tuple[str, ...]:
        named = [*self.named_conditions]
        if "condition" in self.options:
            named.append(self.base.condition)
        usual = self.hand_made.conditions if self.hand_made else self.base.studied_conditions()
        return tuple(dict.fromkeys(named)) or usual

    @cached_property
    def _paradigms(self) -> dict[str, Paradigm]:
        return {}

    def paradigm(self, condition: str) -> Paradigm:
        if condition not in self._paradigms:
            known = condition in self.base.conditions()  # a hand-made design names its own
            changes: dict[str, Any] = {"condition": condition} if known else {}
            self._paradigms[condition] = replace(self.base, **changes)
        return self._paradigms[condition]

    def stream(self, condition: str, participant: int, name: Stream) -> np.random.Generator:
        return participant_stream(self.seed, self.base, participant, name, condition)

    def schedules(self, condition: str, participants: Sequence[int]) -> list[Schedule]:
        paradigm = self.paradigm(condition)
        rngs = [self.stream(condition, participant, "schedule") for participant in participants]
        if self.hand_made is None:
            return paradigm.draw_each(rngs)
        return list(map(partial(self.hand_made.draw, paradigm, condition), participants, rngs))

    def schedule(self, condition: str, participant: int) -> Schedule:
        return self.schedules(condition, [participant])[0]

    def sessions(self, condition: str, participants: Sequence[int]) -> list[Session]:
        paradigm, sessions = self.paradigm(condition), []
        # Probes belong to the paradigm's own designs.
        probed = self.hand_made is None and type(paradigm).probes is not Paradigm.probes
        for p, schedule in zip(participants, self.schedules(condition, participants), strict=True):
            rng = partial(self.stream, condition, p)
            probes = paradigm.probes(schedule, rng("probes")) if probed else ()
            sessions.append(Session(paradigm, condition, p, schedule, rng, p, probes))
        return sessions

    @cached_property
    def lengths(self) -> list[int]:
        """The maximum number of steps of a session, for each condition."""
        if self.hand_made:
            listed = range(self.hand_made.sessions)
            each = (self.schedules(condition, listed) for condition in self.conditions)
            return [max(len(schedule["phase"]) for schedule in own) for own in each]
        for condition in self.conditions:
            self.paradigm(condition).check_playable()
        return [self.paradigm(condition).n_steps() for condition in self.conditions]

    @property
    def steps(self) -> int:
        return sum(self.lengths) * self.participants
