"""Hand-made designs, in place of the schedules that a paradigm draws."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.errors import UsageError

Drawer = Callable[[np.random.Generator], Any]
UNNAMED = "custom"  # the condition of a design that names none


@dataclass(frozen=True)
class Schedules:
    """By condition, either checked sessions or a function that draws one from a generator.

    Participant p takes session p modulo their number.
    """

    sources: Mapping[str, list[Schedule] | Drawer]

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
