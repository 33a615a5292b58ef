"""Sessions played side by side: the core of the vector environment and of the runner."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mnemogym.envs.paradigm import Paradigm, check_script
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Script

FLAGS = ("asked", "start", "feedback_shown")
DELAYED = ("feedback", "feedback_shown")  # row t is seen with step t + 1
_ABSENT = {"U": "", "b": False, "u": 0, "f": -1.0}


def lay_out(scripts: Sequence[Script], pixels: bool) -> dict[str, Array]:
    """Copy scripts into arrays of shape (sessions, steps + 1, ...), aligned with observations.

    The extra row is the terminal observation, which asks nothing and has -1 or "" in `info`.
    """
    first, steps = scripts[0], len(scripts[0])
    if any(len(script) != steps for script in scripts):
        raise UsageError("Sessions that are played side by side must be equally long.")
    for script in scripts:
        check_script(script)
    sources = [script.columns() for script in scripts]
    columns = {}
    for key, sample in sources[0].items():
        parts = [source[key] for source in sources]
        if key in first.seen and not (pixels and key == "stimulus"):
            dtype = np.dtype(np.float32)
        else:
            dtype = np.result_type(*{part.dtype for part in parts})
        column = np.empty((len(scripts), steps + 1, *sample.shape[1:]), dtype)
        rows, spare = (slice(1, None), 0) if key in DELAYED else (slice(steps), steps)
        for index, part in enumerate(parts):
            column[index, rows] = part
        column[:, spare] = absent(dtype) if key in first.info else 0
        columns[key] = column[..., None] if key in FLAGS else column
    return columns


def absent(dtype: np.dtype) -> Any:
    """Return what a column of `info` holds beside the terminal observation."""
    return _ABSENT.get(dtype.kind, -1)


class Sessions:
    """Equally long sessions of one paradigm, advanced together."""

    def __init__(self, paradigm: Paradigm, scripts: Sequence[Script]):
        task = paradigm.task()
        self.paradigm = paradigm
        self.steps = len(scripts[0])
        self.t = 0
        self._image_shape = task.shape("stimulus") if task.pixels else None
        self._columns = lay_out(scripts, task.pixels)
        self._seen = {key: self._columns[key] for key in scripts[0].seen}
        self._info = {key: self._columns[key] for key in scripts[0].info}
        self._members = np.arange(len(scripts))
        self.forks = [
            (
                np.stack([fork.target for fork in forks]),
                {
                    key: self._columns[sample]
                    if isinstance(sample, str)
                    else np.stack([fork.values[key] for fork in forks])
                    for key, sample in forks[0].values.items()
                },
            )
            for forks in zip(*(script.forks for script in scripts), strict=True)
        ]

    def __len__(self) -> int:
        return len(self._members)

    def observe(self) -> Observation:
        observation = {key: column[:, self.t].copy() for key, column in self._seen.items()}
        if self._image_shape:
            images = np.zeros((len(self), *self._image_shape), np.uint8)
            if self.t < self.steps:
                for image, code in zip(images, observation["stimulus"], strict=True):
                    image[:] = self.paradigm.picture(code)
            observation["stimulus"] = images
        return observation

    def info(self) -> dict[str, Array]:
        return {key: column[:, self.t].copy() for key, column in self._info.items()}

    def row(self, member: int, t: int) -> dict[str, Any]:
        """Return one session's `info` on one step, in plain values, as `Paradigm.view` takes it."""
        return {key: column[member, t].item() for key, column in self._info.items()}

    def rows(self, member: int) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
        """Return one session's present `row` and the one before, for a `Narrator`."""
        t = self.t
        now = self.row(member, t) if t < self.steps else None
        return now, self.row(member, t - 1) if t else None

    def asked(self) -> Array:
        return self._seen["asked"][:, self.t, 0] > 0

    def column(self, key: str) -> Array:
        """Return one entry of `info` for every step, as choices have left it so far."""
        return self._columns[key][:, : self.steps]

    def advance(self, actions: Array) -> Array:
        """Take each session's action, and return the rewards."""
        rewards = self._columns["rewards"][self._members, self.t, actions]
        for targets, values in self.forks:
            members = np.flatnonzero((actions == 1) & (targets[:, self.t] >= 0))
            rows = targets[members, self.t]
            for key, replacement in values.items():
                self._columns[key][members, rows + (key in DELAYED)] = replacement[members, rows]
        self.t += 1
        return rewards

    def history(self) -> dict[str, Array]:
        """Return `info` and `asked` for every step, as choices left them: (sessions, steps)."""
        columns = self._info | {"asked": self._seen["asked"][..., 0] > 0}
        return {key: column[:, : self.steps] for key, column in columns.items()}
