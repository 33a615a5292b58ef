"""Familiarity: how well an autoencoder that learns from every stimulus reconstructs this one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Tensors, option_keys
from mnemogym.settings import Settings, each, setting

_BURN_IN = 4000  # random stimuli; the second half gives the errors of novel ones
_DIVERGED, _NO_SPREAD = 10, 1e-6  # of errors; answering all zeros gives 1


@dataclass(frozen=True)
class FamiliarityConfig(Settings):
    autoencoder_units: int = setting(
        32, "The number of hidden units in the autoencoder.", low=1, high=1024
    )
    autoencoder_rate: float = setting(
        0.5, "The autoencoder's learning rate. It takes one step on each stimulus.", low=0, high=2
    )


class Autoencoders(Protocol):
    """One autoencoder a participant. Both matrices have shape (participants, units, features)."""

    encoder: Any
    decoder: Any

    def read(self, stimuli: Array, shown: Array) -> Array:
        """Learn each participant's stimuli in turn, and return the error on each beforehand.

        `stimuli` is (participants, turns, features). Those not `shown` are skipped, with error 0.
        """


AutoencoderKind = Callable[[Array, Array, Array], Autoencoders]
"""Takes the encoders, the decoders and the learning rates."""


class Recognition:
    """One autoencoder for each participant of a cohort, all starting from `burn_in`'s weights."""

    def __init__(
        self,
        configs: Sequence[FamiliarityConfig],
        weights: Tensors,
        colours: int,
        kind: AutoencoderKind | None = None,
        n_options: int = 2,
    ):
        self.options = option_keys(n_options)
        self.is_scene = np.arange(1 + n_options) == 0  # it comes first, and is always shown
        self.autoencoders = _autoencoders(configs, weights, kind)
        self.features = weights["autoencoder.encoder"].shape[1]
        self.mean, self.sd = weights["autoencoder.novel_error"]
        self.colours = colours

    def see(self, observation: Observation) -> Array:
        """Return the familiarity of the scene and of the most familiar card, and learn them.

        It is in standard deviations of a novel stimulus's error: 0 for novel, more for familiar.
        """
        asked, scene = observation["asked"] > 0, observation["stimulus"]
        size = observation["option_0"].shape[1] - self.colours
        stimuli = np.zeros((len(asked), len(self.is_scene), self.features), np.float32)
        stimuli[:, 0, : scene.shape[1]] = scene
        for turn, key in enumerate(self.options, 1):
            stimuli[:, turn, :size] = observation[key][:, :size]
        shown = asked | self.is_scene
        familiarity = (self.mean - self.autoencoders.read(stimuli, shown)) / self.sd * shown
        return np.maximum.reduceat(familiarity, [0, 1], axis=1)


def burn_in(
    config: FamiliarityConfig,
    features: int,
    rng: np.random.Generator,
    kind: AutoencoderKind | None = None,
) -> Tensors:
    """Return an autoencoder that has settled on random stimuli, and its error on novel ones."""
    if features < 2:
        raise UsageError(
            "Familiarity needs a scene or an object of at least 2 entries. This task's stimulus "
            "has 1, and so have its options once `colours` entries are taken off. If the options "
            "have no colours, set colours=0."
        )
    units = config.autoencoder_units
    weights = {
        "autoencoder.encoder": rng.uniform(-1, 1, (units, features)) / np.sqrt(features),
        "autoencoder.decoder": rng.uniform(-1, 1, (units, features)) / np.sqrt(units),
    }
    autoencoder = _autoencoders([config], weights, kind)
    stimuli = rng.choice(np.array([-1, 1], np.float32), (1, _BURN_IN, features))
    errors = autoencoder.read(stimuli, np.ones((1, _BURN_IN), bool))[0, _BURN_IN // 2 :]
    if not (errors < _DIVERGED).all() or errors.std() < _NO_SPREAD:
        raise UsageError(
            f"With autoencoder_units={units} and autoencoder_rate={config.autoencoder_rate}, "
            f"errors on stimuli of {features} entries diverge or vanish. "
            f"Try autoencoder_units={features // 2} and autoencoder_rate=0.5."
        )
    return {
        "autoencoder.encoder": np.array(autoencoder.encoder[0].tolist(), np.float32),
        "autoencoder.decoder": np.array(autoencoder.decoder[0].tolist(), np.float32),
        "autoencoder.novel_error": np.array([errors.mean(), errors.std()]),
    }


def _autoencoders(
    configs: Sequence[FamiliarityConfig], weights: Tensors, kind: AutoencoderKind | None
) -> Autoencoders:
    encoder, decoder = (
        np.tile(weights[f"autoencoder.{name}"].astype(np.float32), (len(configs), 1, 1))
        for name in ("encoder", "decoder")
    )
    rate = each(configs, "autoencoder_rate").astype(np.float32)
    from mnemogym.memory.autoencoder import CompiledAutoencoders  # Numba loads only when needed

    return (kind or CompiledAutoencoders)(encoder, decoder, rate)
