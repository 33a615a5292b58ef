"""The trained model as participants: frozen networks, and memories that start empty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.agents.latents import Latents
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.memory.colours import Averages
from mnemogym.memory.familiarity import Recognition
from mnemogym.memory.store import recalled_payoffs
from mnemogym.settings import each

if TYPE_CHECKING:
    from mnemogym.agents.episodic_a2c.network import Network, Stores


class Deliberation(NamedTuple):
    """What leads up to a choice. Where none is asked for, only `asked` has a meaning."""

    asked: Array
    state: Array  # of the memory policy, before the step
    familiarity: Array  # of the scene and of the cards
    retrieved: Array  # or else encoded
    encoded_at: Array  # the step that wrote each card's retrieved memory, or -1
    evidence: Array  # the decision network's input


class Rollout(NamedTuple):
    """Arrays of shape (sessions, steps, ...). `payoff` is what the feedback showed."""

    deliberation: Deliberation
    action: Array
    payoff: Array


class EpisodicCohort:
    """Feel how familiar things are, encode or retrieve, then choose (Figure 1a)."""

    deliberation: Deliberation

    def __init__(self, configs: Sequence[EpisodicConfig], setup: Setup, backend: Any):
        config = configs[0]
        autoencoders = backend.autoencoders(setup.device)
        self.recognition = Recognition(configs, setup.weights, config.colours, autoencoders)
        self.network: Network = backend.Network(config, setup.weights, setup.device)
        self.stores: Stores = backend.Stores(len(configs), setup)
        self.averages = Averages(configs)
        self.state = np.zeros((len(configs), config.policy_units), np.float32)
        self.temperature = each(configs, "temperature")
        self.rngs = setup.rngs
        self.latents = Latents(setup, "p_retrieve", "preference")

    def act(self, observation: Observation) -> Array:
        asked = observation["asked"][:, 0] > 0
        familiarity = self.recognition.see(observation)
        state, logit = self.network.policy(self.state, familiarity)
        self.p_retrieve = choose(logit, 1.0)[:, 1]
        retrieved = asked & ([rng.random() for rng in self.rngs] < self.p_retrieve)
        cards = observation["option_0"], observation["option_1"]
        payoffs, encoded_at = self.stores.retrieve(cards, retrieved)
        recalled = recalled_payoffs(encoded_at >= 0, payoffs)
        evidence = np.concatenate([recalled, self.averages.of_options(observation)], axis=1)
        self.deliberation = Deliberation(
            asked, self.state, familiarity, retrieved, encoded_at, evidence
        )
        self.state = np.where(asked[:, None], state, self.state)
        # A memory policy that has diverged must not pass for one that always encodes.
        preference = np.where(np.isnan(logit), np.nan, self.network.decision(evidence))
        if self.latents:
            self.latents.note(asked, p_retrieve=self.p_retrieve, preference=preference)
        return choose(preference, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        now, shown = self.deliberation, after["feedback_shown"][:, 0] > 0
        self.stores.encode(after["feedback"], now.asked & ~now.retrieved & shown)
        self.averages.update(after["feedback"])

    def columns(self) -> Tensors:
        now = self.deliberation
        recalled = np.where(now.encoded_at >= 0, (now.evidence[:, 2:4] + 1) / 2, np.nan)
        return {
            "scene_familiarity": now.familiarity[:, 0],
            "card_familiarity": np.where(now.asked, now.familiarity[:, 1], np.nan),
            "retrieved": np.where(now.asked, now.retrieved, np.nan),
            "left_recalled": recalled[:, 0],
            "right_recalled": recalled[:, 1],
            **self.latents.columns(),
        }


def roll_out(config: EpisodicConfig, setup: Setup, sessions: Any, backend: Any) -> Rollout:
    """Let a cohort play training sessions, side by side and without gradients."""
    if hasattr(backend, "roll_out"):  # the kernel has this whole loop, four times faster
        return backend.roll_out(config, setup, sessions)
    cohort = EpisodicCohort([replace(config, temperature=1.0)] * len(setup.rngs), setup, backend)
    observation, steps = sessions.observe(), []
    while not sessions.over:
        p_action_1 = cohort.act(observation)[:, 1]
        action = cohort.deliberation.asked & ([rng.random() for rng in setup.rngs] < p_action_1)
        sessions.advance(action.astype(np.int64))
        after = sessions.observe()
        cohort.learn(observation, action, after)
        steps.append((*cohort.deliberation, action, after["feedback"][:, -1]))
        observation = after
    *parts, action, payoff = (np.stack(column, axis=1) for column in zip(*steps, strict=True))
    return Rollout(Deliberation(*parts), action, payoff)
