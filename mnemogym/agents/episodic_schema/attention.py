"""From leads to a choice, under a hidden state of attention that wanders."""

import numpy as np
from scipy.special import softmax

from mnemogym.agents.episodic_schema.causes import LAGGING, NOW
from mnemogym.interface import Array
from mnemogym.jit import kernel, subroutine, tanh

# A state has one of four levels of blur, l, and one of four of lag, m.
LEVELS = 4
BLUR, LAG = np.indices((LEVELS, LEVELS)).reshape(2, -1) / (LEVELS - 1)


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
        self.stops = p["onward"] ** np.arange(reads)  # rho
        self.stops[:, :-1] *= 1 - p["onward"]
        self.by_state = np.empty_like(self.usual)

    def answer(self, leads: Array, pull: Array) -> Array:
        """Return P(action 1), given leads as (members, beliefs, reads) and the habit's pull."""
        state = self.shares, self.betas, self.stops, self.by_state
        return _answer(self.settings, leads, pull, *state)

    def update(self, asked: Array, side: Array, right_side: Array) -> None:
        """Weigh the states by the answer just given, and let attention wander.

        A side is 1 for action 1 and -1 for action 0. It is 0 for a missed response, and for
        feedback that favours neither.
        """
        _update(self.settings, asked, side, right_side, self.shares, self.usual, self.by_state)


@kernel
def _answer(
    settings: Array,
    leads: Array,
    pull: Array,
    shares: Array,
    betas: Array,
    stops: Array,
    by_state: Array,
) -> Array:
    p_action_1, states = np.zeros(len(leads)), shares.shape[1]
    for n in range(len(leads)):
        for state in range(states):
            by_state[n, state] = 0.5
        for r in range(stops.shape[1]):  # Eq. 12
            now, lagging = leads[n, NOW, r], leads[n, LAGGING, r]
            share, habit = (1 - settings[n].guess) / 2 * stops[n, r], pull[n]
            for state in range(states):
                drive = betas[n, state] * (now + LAG[state] * (lagging - now)) + habit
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
    side: Array,
    right_side: Array,
    shares: Array,
    usual: Array,
    by_state: Array,
) -> None:
    for n in range(len(asked)):
        if not asked[n]:
            continue
        p, total = settings[n], 0.0
        for state in range(LEVELS**2):  # Eq. 13
            shares[n, state] *= max(0.5 + side[n] * (by_state[n, state] - 0.5), 1e-12)
            total += shares[n, state]
        for state in range(LEVELS**2):
            shares[n, state] = (1 - p.shift) * shares[n, state] / total + p.shift * usual[n, state]
        if side[n] * right_side[n] < 0:
            _step(shares, n, 1, p.blur_up, p.lag_up)
        elif side[n] * right_side[n] > 0:
            _step(shares, n, -1, p.blur_down, p.lag_down)


@subroutine
def _step(shares: Array, n: int, way: int, blur_chance: float, lag_chance: float) -> None:
    """Move shares one level up or down: in blur, then in lag."""
    for chance, along, across in ((blur_chance, LEVELS, 1), (lag_chance, 1, LEVELS)):
        for i in range(LEVELS - 1):
            level = LEVELS - 2 - i if way > 0 else i + 1  # from the far end, so none moves twice
            for other in range(LEVELS):
                state = level * along + other * across
                moved = chance * shares[n, state]
                shares[n, state] -= moved
                shares[n, state + way * along] += moved
