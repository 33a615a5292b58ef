"""The stock model in Numba: its networks for a cohort, and a whole session for training."""

from typing import Any

import numpy as np

from mnemogym.interface import Array, Tensors
from mnemogym.jit import kernel, tanh32
from mnemogym.memory.autoencoder import read

PLAYED = ("stimulus", "option_0", "option_1", "feedback", "asked", "feedback_shown")
_STIMULUS, _LEFT, _RIGHT, _FEEDBACK, _ASKED, _SHOWN = range(len(PLAYED))
_HALF = np.float32(0.5)  # a plain literal would make the sums float64


class CompiledNetworks:
    """The equal of `networks.FrozenNetworks`. Matrices are transposed, so that loops vectorise."""

    def __init__(self, weights: Tensors):
        def layer(name: str) -> tuple[Array, Array]:
            return weights[name.format("weight")].T.copy(), weights[name.format("bias")].copy()

        self.gru = layer("policy.cell.{}_ih"), layer("policy.cell.{}_hh"), layer("policy.head.{}")
        self.mlp = layer("decision.0.{}"), layer("decision.2.{}")

    def policy(self, state: Array, familiarity: Array) -> tuple[Array, Array]:
        after = state.copy()
        return after, _policy_each(self.gru, after, familiarity)

    def decision(self, evidence: Array) -> Array:
        return _decision_each(self.mlp, evidence)


@kernel
def _policy_each(gru: Any, state: Array, familiarity: Array) -> Array:
    return np.array([_policy(gru, state[i], familiarity[i]) for i in range(len(state))])


@kernel
def _decision_each(mlp: Any, evidence: Array) -> Array:
    return np.array([_decision(mlp, evidence[i]) for i in range(len(evidence))])


@kernel
def _linear(layer: Any, x: Array) -> Array:
    weight, bias = layer
    y = bias.copy()
    for i in range(len(x)):
        value = x[i]
        for j in range(len(y)):
            y[j] += weight[i, j] * value
    return y


@kernel
def _sigmoid(x: float) -> float:
    return _HALF + _HALF * tanh32(_HALF * x)


@kernel
def _policy(gru: Any, state: Array, familiarity: Array) -> float:
    """Move `state` in place, and return the logit of retrieving."""
    units, x = len(state), np.empty(2, np.float32)
    for is_cards in range(2):
        x[0], x[1] = familiarity[is_cards], is_cards
        given, kept = _linear(gru[0], x), _linear(gru[1], state)
        for j in range(2 * units):  # the reset gates, then the update gates
            given[j] = _sigmoid(given[j] + kept[j])
        for j in range(units):
            new = tanh32(given[2 * units + j] + given[j] * kept[2 * units + j])
            state[j] = new + given[units + j] * (state[j] - new)
    return _linear(gru[2], state)[0]


@kernel
def _decision(mlp: Any, evidence: Array) -> float:
    hidden = _linear(mlp[0], evidence)
    for j in range(len(hidden)):
        hidden[j] = tanh32(hidden[j])
    return _linear(mlp[1], hidden)[0]


@kernel
def _latest_match(outcomes: Array, written: Array, card: Array) -> int:
    for index in range(len(written) - 1, -1, -1):
        step, same = written[index], 0
        while same < len(card) and outcomes[step, same] == card[same]:
            same += 1
        if same == len(card):
            return step
    return -1


@kernel
def _take_forks(table: Array, moves: Array, rows: Array) -> None:
    for move in range(len(moves)):
        row, written, read = rows[move], moves[move, 0], moves[move, 1]
        if row >= 0:
            for entry in range(table.shape[2]):
                table[written, row, entry] = table[read, row, entry]


@kernel
def play(layout: Any, chance: Array, autoencoder: Any, networks: Any, rule: Any, out: Any) -> None:
    """Play a session as `EpisodicCohort` would, and fill in the columns of `out`.

    `layout` is what `rollout.tabulate` returns; `chance[t]` decides the step's two actions.
    """
    table, moves, targets, scene_size, card_size = layout
    encoder, decoder, rate = autoencoder[0].copy(), autoencoder[1].copy(), autoencoder[2]
    mean, sd = autoencoder[3]
    gru, mlp = networks
    colours, colour_rate, mirrored = rule
    asked, states, familiarity, retrieved, encoded_at, evidence, action, payoff = out
    state, averages = np.zeros(states.shape[1], np.float32), np.zeros(colours)
    written, memories = np.empty(len(asked), np.int64), 0
    outcomes, object_size = table[_FEEDBACK], card_size - colours
    for t in range(len(asked)):
        asked[t] = table[_ASKED, t, 0] > 0
        for j in range(len(state)):
            states[t, j] = state[j]
        error = read(encoder, decoder, rate, table[_STIMULUS, t, :scene_size])
        familiarity[t, 0] = (mean - error) / sd
        if asked[t]:
            error = read(encoder, decoder, rate, table[_LEFT, t, :object_size])
            error = min(error, read(encoder, decoder, rate, table[_RIGHT, t, :object_size]))
            familiarity[t, 1] = (mean - error) / sd
            retrieved[t] = chance[t, 0] < _sigmoid(_policy(gru, state, familiarity[t]))
            for side in range(2):
                card = table[_LEFT + side, t, :card_size]
                step = _latest_match(outcomes, written[:memories], card) if retrieved[t] else -1
                if step >= 0:
                    encoded_at[t, side], evidence[t, side] = step, 1
                    evidence[t, 2 + side] = 2 * outcomes[step, card_size] - 1
                for c in range(colours):
                    evidence[t, 4 + side] += card[object_size + c] * averages[c]
            action[t] = chance[t, 1] < _sigmoid(_decision(mlp, evidence[t]))
        if action[t]:
            _take_forks(table, moves, targets[:, t])
        payoff[t] = outcomes[t, card_size]
        if asked[t] and not retrieved[t] and table[_SHOWN, t, 0] > 0:
            written[memories] = t
            memories += 1
        for c in range(colours):
            change = colour_rate * outcomes[t, object_size + c] * (2 * payoff[t] - 1 - averages[c])
            averages[c] += change
            if mirrored:
                averages[1 - c] -= change
