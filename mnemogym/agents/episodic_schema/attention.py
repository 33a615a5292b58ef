"""From leads to a choice, under a hidden state of attention that wanders."""

import numpy as np
from scipy.special import softmax

from mnemogym.agents.episodic_schema.causes import LAGGING, NOW
from mnemogym.interface import Array
from mnemogym.jit import kernel, tanh

# A state has one of four levels of blur, l, and one of four of lag, m.
BLUR, LAG = np.indices((4, 4)).reshape(2, -1) / 3


class Attention:
    """The chance of each state, given a participant's own answers so far.

    No state is ever drawn. Summing them out gives the same distribution of answers, and an exact
    likelihood of a person's.
    """

    def __init__(self, settings: Array, reads: int):
        p = settings[:, None]
        self.settings = settings
        rarity = p["focus"] * BLUR + p["tracking"] * LAG + p["coupling"] * (BLUR - LAG) ** 2
        self.usual = softmax(-rarity, axis=1)  # Eq. 11
        self.shares = self.usual.copy()
        self.betas = p["beta"] * np.exp(-p["blur"] * BLUR)
        self.inertia = settings["inertia"].copy()
        self.stops = p["onward"] ** np.arange(reads)  # rho
        self.stops[:, :-1] *= 1 - p["onward"]
        self.by_state = np.empty_like(self.usual)

    def answer(self, leads: Array, pull: Array) -> Array:
        """Return P(action 1), given leads as (members, beliefs, reads) and the habit's pull."""
        state = self.shares, self.betas, self.inertia, self.stops, self.by_state
        return _answer(self.settings, leads, pull, *state)

    def update(self, asked: Array, answered: Array, action: Array) -> None:
        """Weigh the states by the answer just given, and let attention wander."""
        state = self.shares, self.usual, self.inertia, self.by_state
        _update(self.settings, asked, answered, action, *state)


@kernel
def _answer(
    settings: Array,
    leads: Array,
    pull: Array,
    shares: Array,
    betas: Array,
    inertia: Array,
    stops: Array,
    by_state: Array,
) -> Array:
    p_action_1, states = np.zeros(len(leads)), shares.shape[1]
    for n in range(len(leads)):
        for state in range(states):
            by_state[n, state] = 0.5
        for r in range(stops.shape[1]):  # Eq. 12
            now, lagging = leads[n, NOW, r], leads[n, LAGGING, r]
            share, habit, least = (1 - settings[n].guess) / 2 * stops[n, r], pull[n], inertia[n]
            for state in range(states):
                lag = least + (1 - least) * LAG[state]
                drive = betas[n, state] * ((1 - lag) * now + lag * lagging) + habit
                by_state[n, state] += share * tanh(drive / 2)
        total = 0.0
        for state in range(states):
            total += shares[n, state] * by_state[n, state]
        p_action_1[n] = min(max(total, 0.0), 1.0)
    return p_action_1


@kernel
def _update(
    settings: Array,
    asked: Array,
    answered: Array,
    action: Array,
    shares: Array,
    usual: Array,
    inertia: Array,
    by_state: Array,
) -> None:
    for n in range(len(asked)):
        if not asked[n]:
            continue
        shift, total = settings[n].shift, 0.0
        side = (2.0 * action[n] - 1) * answered[n]  # a missed response is no evidence
        for state in range(shares.shape[1]):  # Eq. 13
            shares[n, state] *= max(0.5 + side * (by_state[n, state] - 0.5), 1e-12)
            total += shares[n, state]
        for state in range(shares.shape[1]):
            shares[n, state] = (1 - shift) * shares[n, state] / total + shift * usual[n, state]
        inertia[n] *= 1 - settings[n].practice
