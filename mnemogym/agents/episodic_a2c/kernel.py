"""The networks of `network.py` in Numba, and for training the whole step of `cohort.py`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mnemogym.agents.episodic_a2c.cohort import Deliberation, Rollout
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.interface import Array, Setup, Tensors
from mnemogym.jit import kernel, sigmoid32, subroutine, tanh32
from mnemogym.memory.autoencoder import CompiledAutoencoders, read
from mnemogym.memory.colours import Averages
from mnemogym.memory.familiarity import AutoencoderKind
from mnemogym.memory.store import Store


def autoencoders(device: str) -> AutoencoderKind:
    return CompiledAutoencoders


class Stores:
    """A hash table for each participant."""

    def __init__(self, participants: int, setup: Setup):
        self.each, self.step = [Store() for _ in range(participants)], 0

    def retrieve(self, cards: Sequence[Array], who: Array) -> tuple[Array, Array]:
        shape = len(who), len(cards)
        payoffs, encoded_at = np.zeros(shape, np.float32), np.full(shape, -1)
        for i in np.flatnonzero(who).tolist():
            self.each[i].retrieve([card[i].tobytes() for card in cards], payoffs[i], encoded_at[i])
        return payoffs, encoded_at

    def encode(self, feedback: Array, who: Array) -> None:
        for i in np.flatnonzero(who).tolist():
            self.each[i].encode(feedback[i, :-1].tobytes(), float(feedback[i, -1]), self.step)
        self.step += 1


class Network:
    """Matrices are transposed, so that loops vectorise."""

    def __init__(self, config: EpisodicConfig, weights: Tensors, device: str):
        def layer(name: str) -> tuple[Array, Array]:
            return weights[name.format("weight")].T.copy(), weights[name.format("bias")].copy()

        self.gru = layer("policy.cell.{}_ih"), layer("policy.cell.{}_hh"), layer("policy.head.{}")
        self.mlp = layer("decision.0.{}"), layer("decision.2.{}")

    def policy(self, state: Array, familiarity: Array) -> tuple[Array, Array]:
        after = state.copy()
        return after, _policy_each(self.gru, after, familiarity)

    def decision(self, evidence: Array) -> Array:
        return _decision_each(self.mlp, evidence)


def roll_out(config: EpisodicConfig, setup: Setup, sessions: Any) -> Rollout:
    """Return what `cohort.roll_out` would, with one call to the kernel a step."""
    size, weights = len(setup.rngs), setup.weights
    shape = size, sessions.steps
    deliberation = Deliberation(
        asked=np.zeros(shape, bool),
        state=np.zeros((*shape, config.policy_units), np.float32),
        familiarity=np.zeros((*shape, 2), np.float32),
        retrieved=np.zeros(shape, bool),
        encoded_at=np.full((*shape, 2), -1),
        evidence=np.zeros((*shape, 6), np.float32),
    )
    action, outcomes = np.zeros(shape, bool), np.zeros((*shape, setup.task.size("feedback")), "f4")
    network = Network(config, weights, setup.device)
    encoder, decoder = (
        np.tile(weights[f"autoencoder.{name}"], (size, 1, 1)) for name in ("encoder", "decoder")
    )
    scalars = np.float32(config.autoencoder_rate), *weights["autoencoder.novel_error"]
    state = np.zeros((size, config.policy_units), np.float32)
    stored, averages = np.zeros(shape, bool), Averages([config] * size)
    networks, memories = (network.gru, network.mlp, state), (averages.values, outcomes, stored)
    minds = encoder, decoder, *scalars, *networks, *memories
    chance = np.stack([rng.random((sessions.steps, 2)) for rng in setup.rngs])
    out, seen = (*deliberation, action), sessions.observe()
    while not sessions.over:
        t = sessions.t
        deliberation.asked[:, t] = seen["asked"][:, 0]
        _act(t, seen["stimulus"], (seen["option_0"], seen["option_1"]), chance, minds, out)
        sessions.advance(action[:, t].astype(np.int64))
        seen = sessions.observe()
        outcomes[:, t] = seen["feedback"]
        encodes = deliberation.asked[:, t] & ~deliberation.retrieved[:, t]
        stored[:, t] = encodes & (seen["feedback_shown"][:, 0] > 0)
        averages.update(seen["feedback"])
    *parts, action, payoff = (column[:, : sessions.t] for column in (*out, outcomes[..., -1]))
    return Rollout(Deliberation(*parts), action, payoff)


@kernel
def _act(t: int, scenes: Array, cards: Any, chance: Array, minds: Any, out: Any) -> None:
    """Fill in step `t` of `out`. `chance[i, t]` decides participant i's two actions."""
    encoder, decoder, rate, mean, sd, gru, mlp, state, averages, outcomes, stored = minds
    asked, states, familiarity, retrieved, encoded_at, evidence, action = out
    card_size, colours = cards[0].shape[1], averages.shape[1]
    object_size = card_size - colours
    for i in range(len(asked)):
        for j in range(state.shape[1]):
            states[i, t, j] = state[i, j]
        familiarity[i, t, 0] = (mean - read(encoder[i], decoder[i], rate, scenes[i])) / sd
        if not asked[i, t]:
            continue
        error = read(encoder[i], decoder[i], rate, cards[0][i, :object_size])
        error = min(error, read(encoder[i], decoder[i], rate, cards[1][i, :object_size]))
        familiarity[i, t, 1] = (mean - error) / sd
        retrieved[i, t] = chance[i, t, 0] < sigmoid32(_policy(gru, state[i], familiarity[i, t]))
        for side in range(2):
            card = cards[side][i]
            step = _latest_match(outcomes[i], stored[i, :t], card) if retrieved[i, t] else -1
            if step >= 0:
                encoded_at[i, t, side], evidence[i, t, side] = step, 1
                evidence[i, t, 2 + side] = 2 * outcomes[i, step, card_size] - 1
            for c in range(colours):
                evidence[i, t, 4 + side] += card[object_size + c] * averages[i, c]
        action[i, t] = chance[i, t, 1] < sigmoid32(_decision(mlp, evidence[i, t]))


@kernel
def _policy_each(gru: Any, state: Array, familiarity: Array) -> Array:
    logits = np.empty(len(state), np.float32)
    for i in range(len(state)):
        logits[i] = _policy(gru, state[i], familiarity[i])
    return logits


@kernel
def _decision_each(mlp: Any, evidence: Array) -> Array:
    logits = np.empty(len(evidence), np.float32)
    for i in range(len(evidence)):
        logits[i] = _decision(mlp, evidence[i])
    return logits


@subroutine
def _linear(layer: Any, x: Array) -> Array:
    weight, bias = layer
    y = bias.copy()
    for i in range(len(x)):
        value = x[i]
        for j in range(len(y)):
            y[j] += weight[i, j] * value
    return y


@subroutine
def _policy(gru: Any, state: Array, familiarity: Array) -> float:
    """Move `state` in place, and return the logit of retrieving."""
    units, x = len(state), np.empty(2, np.float32)
    for is_cards in range(2):
        x[0], x[1] = familiarity[is_cards], is_cards
        given, kept = _linear(gru[0], x), _linear(gru[1], state)
        for j in range(2 * units):  # the reset gates, then the update gates
            given[j] = sigmoid32(given[j] + kept[j])
        for j in range(units):
            new = tanh32(given[2 * units + j] + given[j] * kept[2 * units + j])
            state[j] = new + given[units + j] * (state[j] - new)
    return _linear(gru[2], state)[0]


@subroutine
def _decision(mlp: Any, evidence: Array) -> float:
    hidden = _linear(mlp[0], evidence)
    for j in range(len(hidden)):
        hidden[j] = tanh32(hidden[j])
    return _linear(mlp[1], hidden)[0]


@subroutine
def _latest_match(outcomes: Array, stored: Array, card: Array) -> int:
    for step in range(len(stored) - 1, -1, -1):
        same = 0
        while stored[step] and same < len(card) and outcomes[step, same] == card[same]:
            same += 1
        if same == len(card):
            return step
    return -1
