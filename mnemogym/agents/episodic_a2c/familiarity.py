"""Familiarity: how well an autoencoder that learns from every stimulus reconstructs this one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mnemogym.agents.episodic_a2c.config import FamiliarityConfig
from mnemogym.interface import Array, Observation, Tensors
from mnemogym.settings import each

_ALWAYS_SHOWN = np.array([True, False, False])  # of the scene and the two cards
_BURN_IN = 4000  # random stimuli; the second half gives the errors of novel ones


class Recognition:
    """One autoencoder for each participant of a cohort, all starting from `burn_in`'s weights."""

    def __init__(
        self,
        configs: Sequence[FamiliarityConfig],
        weights: Tensors,
        colours: int,
        torch_device: str | None = None,
    ):
        self.autoencoders = _autoencoders(configs, weights, torch_device)
        self.features = weights["autoencoder.encoder"].shape[1]
        self.mean, self.sd = weights["autoencoder.novel_error"]
        self.colours = colours

    def see(self, observation: Observation) -> Array:
        """Return the familiarity of the scene and of the more familiar card, and learn them.

        It is in standard deviations of a novel stimulus's error: 0 for novel, more for familiar.
        """
        asked, scene = observation["asked"] > 0, observation["stimulus"]
        size = observation["option_0"].shape[1] - self.colours
        stimuli = np.zeros((len(asked), 3, self.features), np.float32)
        stimuli[:, 0, : scene.shape[1]] = scene
        stimuli[:, 1, :size] = observation["option_0"][:, :size]
        stimuli[:, 2, :size] = observation["option_1"][:, :size]
        shown = asked | _ALWAYS_SHOWN
        familiarity = (self.mean - self.autoencoders.read(stimuli, shown)) / self.sd * shown
        return np.maximum(familiarity[:, :2], familiarity[:, ::2])


def burn_in(
    config: FamiliarityConfig,
    features: int,
    rng: np.random.Generator,
    torch_device: str | None = None,
) -> Tensors:
    """Return an autoencoder that has settled on random stimuli, and its error on novel ones."""
    units = config.autoencoder_units
    weights = {
        "autoencoder.encoder": rng.uniform(-1, 1, (units, features)) / np.sqrt(features),
        "autoencoder.decoder": rng.uniform(-1, 1, (units, features)) / np.sqrt(units),
    }
    autoencoder = _autoencoders([config], weights, torch_device)
    stimuli = rng.choice(np.float32([-1, 1]), (1, _BURN_IN, features))
    errors = autoencoder.read(stimuli, np.ones((1, _BURN_IN), bool))[0, _BURN_IN // 2 :]
    encoder, decoder = (
        np.float32(w[0].tolist()) for w in (autoencoder.encoder, autoencoder.decoder)
    )
    return {
        "autoencoder.encoder": encoder,
        "autoencoder.decoder": decoder,
        "autoencoder.novel_error": np.float32([errors.mean(), errors.std()]),
    }


def _autoencoders(
    configs: Sequence[FamiliarityConfig], weights: Tensors, torch_device: str | None
) -> Any:
    encoder, decoder = (
        np.tile(weights[f"autoencoder.{name}"].astype(np.float32), (len(configs), 1, 1))
        for name in ("encoder", "decoder")
    )
    rate = each(configs, "autoencoder_rate").astype(np.float32)
    if torch_device:
        from mnemogym.agents.episodic_a2c.networks import Autoencoders

        return Autoencoders(encoder, decoder, rate, torch_device)
    from mnemogym.agents.episodic_a2c.kernels import CompiledAutoencoders

    return CompiledAutoencoders(encoder, decoder, rate)
