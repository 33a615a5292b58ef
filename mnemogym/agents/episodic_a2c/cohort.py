"""The trained model as participants: frozen networks, and memories that start empty."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.memory.colours import Averages
from mnemogym.memory.familiarity import AutoencoderKind, Recognition
from mnemogym.memory.store import Store, nothing_recalled
from mnemogym.settings import each


class Deliberation(NamedTuple):
    """What leads up to a choice. Where none is asked for, only `asked` has a meaning."""

    asked: Array
    state: Array  # of the memory policy, before the step
    familiarity: Array  # of the scene and of the cards
    retrieved: Array  # or else encoded
    encoded_at: Array  # the step that wrote each card's retrieved memory, or -1
    evidence: Array  # the decision network's input


class EpisodicCohort:
    """Feel how familiar things are, encode or retrieve, then choose (Lu, Norman & Shohamy)."""

    deliberation: Deliberation

    def __init__(self, configs: Sequence[EpisodicConfig], setup: Setup):
        config = configs[0]
        torch_device = config.torch_device(setup.device)
        self.recognition = Recognition(
            configs, setup.weights, config.colours, autoencoders(torch_device)
        )
        self.networks = _networks(config, setup.weights, torch_device)
        self.stores = [Store() for _ in configs]
        self.averages = Averages(configs)
        self.state = np.zeros((len(configs), config.policy_units), np.float32)
        self.temperature = each(configs, "temperature")
        self.rngs = setup.rngs
        self.step = 0

    def act(self, observation: Observation) -> Array:
        asked = observation["asked"][:, 0] > 0
        familiarity = self.recognition.see(observation)
        state, logit = self.networks.policy(self.state, familiarity)
        p_retrieve = choose(logit, 1.0)[:, 1]
        retrieved = asked & ([rng.random() for rng in self.rngs] < p_retrieve)
        recalled, encoded_at = nothing_recalled(len(asked))
        for i in np.flatnonzero(retrieved):
            cards = observation["option_0"][i], observation["option_1"][i]
            recalled[i], encoded_at[i] = self.stores[i].retrieve(*cards)
        evidence = np.concatenate([recalled, self.averages.of_options(observation)], axis=1)
        self.deliberation = Deliberation(
            asked, self.state, familiarity, retrieved, encoded_at, evidence
        )
        self.state = np.where(asked[:, None], state, self.state)
        # A memory policy that has diverged must not pass for one that always encodes.
        preference = np.where(np.isnan(logit), np.nan, self.networks.decision(evidence))
        return choose(preference, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        now, shown = self.deliberation, after["feedback_shown"][:, 0] > 0
        for i in np.flatnonzero(now.asked & ~now.retrieved & shown):
            self.stores[i].encode(after["feedback"][i], self.step)
        self.averages.update(after["feedback"])
        self.step += 1

    def columns(self) -> Tensors:
        now = self.deliberation
        recalled = np.where(now.encoded_at >= 0, (now.evidence[:, 2:4] + 1) / 2, np.nan)
        return {
            "scene_familiarity": now.familiarity[:, 0],
            "card_familiarity": np.where(now.asked, now.familiarity[:, 1], np.nan),
            "retrieved": np.where(now.asked, now.retrieved, np.nan),
            "left_recalled": recalled[:, 0],
            "right_recalled": recalled[:, 1],
        }


def _networks(config: EpisodicConfig, weights: Tensors, torch_device: str | None) -> Any:
    if torch_device:
        from mnemogym.agents.episodic_a2c.networks import FrozenNetworks

        return FrozenNetworks(config, weights, torch_device)
    from mnemogym.agents.episodic_a2c.kernels import CompiledNetworks

    return CompiledNetworks(weights)


def autoencoders(torch_device: str | None) -> AutoencoderKind | None:
    if not torch_device:
        return None
    from mnemogym.agents.episodic_a2c.networks import Autoencoders

    return partial(Autoencoders, device=torch_device)
