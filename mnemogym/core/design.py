"""The design of an experiment: which participants meet which schedules, with which seeds."""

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
        rng: Returns the start of one of the participant's random streams.
        individual: Which of the player's `individuals` takes it, modulo their number.
        probes: The side sessions, in order.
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
    """A hand-made design: by condition, checked sessions, or a function that draws one.

    Participant p takes session p modulo their number.

    Attributes:
        options: Those that the sessions need, beside the ones that were given.
        drawn: Whether they are people's sessions, in which an import drew what was not recorded.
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
        """The most sessions that a condition lists."""
        return max(1 if callable(source) else len(source) for source in self.sources.values())

    @property
    def digest(self) -> str:
        """It tells tables apart. Only a replay can tell functions apart."""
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
        env: An environment id.
        options: The environment's.
        named_conditions: The conditions to play. If empty, `conditions` has the usual ones.
        participants: In each condition.
        hand_made: Sessions to use in place of those that the paradigm draws.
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
        """The most steps of a session in each condition."""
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
