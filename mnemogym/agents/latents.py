"""The latent variables that a model adds to its columns in a replay."""

import numpy as np

from mnemogym.interface import Array, Setup, Tensors


class Latents:
    """One step's latent variables. It is false outside a replay, where nobody need compute them."""

    def __init__(self, setup: Setup, *names: str):
        self._missing = np.full(len(setup.rngs), np.nan)
        self._values = dict.fromkeys(names if setup.latents else (), self._missing)
        self._before: Array | None = None

    def __bool__(self) -> bool:
        return bool(self._values)

    def note(self, where: Array | bool = True, **values: Array) -> None:
        """Set variables for the participants to whom they apply on this step."""
        self._values |= {name: np.where(where, own, np.nan) for name, own in values.items()}

    def note_context(self, context: Array) -> None:
        """Set `context_change`: the cosine distance from the last context that was noted."""
        before, self._before = self._before, np.array(context, np.float64).reshape(len(context), -1)
        if before is not None:
            lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(self._before, axis=1)
            cosine = np.vecdot(before, self._before) / np.where(lengths > 0, lengths, np.nan)
            self.note(context_change=np.maximum(1 - cosine, 0))

    def columns(self) -> Tensors:
        """Return the step's variables, and clear them for the next step."""
        values, self._values = self._values, dict.fromkeys(self._values, self._missing)
        return values
