"""Many members on one recorded session. What they see does not depend on their settings.

Each session is therefore stepped once. Member `copy * sessions + session` takes it.
"""

from typing import Any

from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Array, Observation


class Copies:
    """As much of `Sessions` as a replay needs, with so many members for each session."""

    def __init__(self, sessions: Sessions, count: int):
        self.sessions, self.count = sessions, count
        self.task, self.steps, self.ragged = sessions.task, sessions.steps, sessions.ragged

    @property
    def t(self) -> int:
        return self.sessions.t

    @property
    def over(self) -> bool:
        return self.sessions.over

    @property
    def lengths(self) -> Array:
        return self._each(self.sessions.lengths)

    def playing(self) -> Array:
        return self._each(self.sessions.playing())

    def asked(self) -> Array:
        return self._each(self.sessions.asked())

    def observe(self) -> Observation:
        return {key: self._each(values) for key, values in self.sessions.observe().items()}

    def info(self) -> dict[str, Array]:
        return {key: self._each(values) for key, values in self.sessions.info().items()}

    def rows(self, member: int) -> Any:
        return self.sessions.rows(member % len(self.sessions))

    def advance(self, actions: Array) -> Array:
        return self._each(self.sessions.advance(actions[: len(self.sessions)]))

    take = advance

    def _each(self, values: Array) -> Array:
        return values[None].repeat(self.count, axis=0).reshape(-1, *values.shape[1:])
