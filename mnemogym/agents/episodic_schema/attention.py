"""From the options' scores to a choice, under a hidden Markov state of attention."""

import numpy as np
from scipy.special import softmax

from mnemogym.agents.episodic_schema.causes import LAGGING, NOW
from mnemogym.interface import Array
from mnemogym.jit import exp, kernel, subroutine

# A state has one of four levels of blur, l, and one of four of lag, m.
LEVELS = 4
BLUR, LAG = np.indices((LEVELS, LEVELS)).reshape(2, -1) / (LEVELS - 1)


class Attention:
    """The posterior over attention states, given a participant's answers so far.

    The state is marginalised and never sampled. That gives the same distribution of answers, and an
    exact likelihood of a person's answers.
    """

    def __init__(self, settings: Array, reads: int, n_options: int):
        p = settings[:, None]
        self.settings = settings
        rarity = p["focus"] * BLUR + p["tracking"] * LAG + p["coupling"] * (BLUR - LAG) ** 2
        self.usual = softmax(-rarity, axis=1)  # Eq. 11
        self.shares = self.usual.copy()
        self.betas = p["beta"] * np.exp(-p["blur"] * BLUR)
        self.stops = p["onward"] ** np.arange(reads)  # rho
        self.stops[:, :-1] *= 1 - p["onward"]
        self.by_state = np.empty((len(settings), n_options, LEVELS**2))  # P(action | state)

    def answer(self, leads: Array, pull: Array) -> Array:
        """Return the probabilities of the actions, given each later option's lead over option 0.

        `leads` is (options - 1, members, beliefs, reads), and the habit's `pull` the first two.
        """
        state = self.shares, self.betas, self.stops, self.by_state
        return _answer(self.settings, leads, pull, *state)

    def update(
        self, asked: Array, taken: Array, taught: Array, nearness: Array, answer: Array
    ) -> Array:
        """Weigh the states by the action just taken, and let attention wander.

        Args:
            taken: The action, or -1 for a missed response.
            taught: Whether feedback shows which option was right.
            nearness: How much nearer the feedback is to each later option than to option 0.
            answer: The probabilities that the actions had.

        Returns:
            The habit's step towards each later option (Eq. 14), as (options - 1, members).
        """
        state = self.shares, self.usual, self.by_state
        return _update(self.settings, asked, taken, taught, nearness, answer, *state)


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
    members, options, states = by_state.shape
    answer, weights = np.zeros((members, options)), np.empty((options, states))
    top, total = np.empty(states), np.empty(states)
    for n in range(members):
        by_state[n] = settings[n].guess / options
        for r in range(stops.shape[1]):  # Eq. 12: a softmax in each state
            for state in range(states):
                weights[0, state] = top[state] = total[state] = 0.0
            for k in range(1, options):
                now, lagging, habit = (
                    leads[k - 1, n, NOW, r],
                    leads[k - 1, n, LAGGING, r],
                    pull[k - 1, n],
                )
                for state in range(states):
                    drive = betas[n, state] * (now + LAG[state] * (lagging - now)) + habit
                    weights[k, state], top[state] = drive, max(top[state], drive)
            for k in range(options):
                for state in range(states):
                    below = weights[k, state] - top[state]
                    weights[k, state] = exp(-700.0 if below < -700 else below)
                    total[state] += weights[k, state]
            share = (1 - settings[n].guess) * stops[n, r]
            for k in range(options):
                for state in range(states):
                    by_state[n, k, state] += share * weights[k, state] / total[state]
        for k in range(options):
            p = 0.0
            for state in range(states):
                p += shares[n, state] * by_state[n, k, state]
            answer[n, k] = min(p, 1.0)
    return answer


@kernel
def _update(
    settings: Array,
    asked: Array,
    taken: Array,
    taught: Array,
    nearness: Array,
    answer: Array,
    shares: Array,
    usual: Array,
    by_state: Array,
) -> Array:
    steps = np.zeros(nearness.shape)
    for n in range(len(asked)):
        if not asked[n]:
            continue
        p, total = settings[n], 0.0
        for state in range(LEVELS**2):  # Eq. 13
            if taken[n] >= 0:
                shares[n, state] *= max(by_state[n, taken[n], state], 1e-12)
            total += shares[n, state]
        for state in range(LEVELS**2):
            shares[n, state] = (1 - p.shift) * shares[n, state] / total + p.shift * usual[n, state]
        right = _nearest(nearness, n) if taught[n] else -1
        for k in range(1, answer.shape[1]):
            steps[k - 1, n] = p.habit_rate * (taken[n] >= 0) * ((taken[n] == k) - answer[n, k])
            steps[k - 1, n] += p.correction * (right >= 0) * ((right == k) - answer[n, k])
        if taken[n] < 0 or right < 0:
            continue
        if taken[n] == right:
            _step(shares, n, -1, p.blur_down, p.lag_down)
        else:
            _step(shares, n, 1, p.blur_up, p.lag_up)
    return steps


@subroutine
def _nearest(nearness: Array, n: int) -> int:
    """Return the option that lies nearest to the feedback, or -1 for a tie."""
    nearest, best, second = 0, 0.0, -np.inf
    for k in range(len(nearness)):
        second = max(second, min(best, nearness[k, n]))
        if nearness[k, n] > best:
            nearest, best = k + 1, nearness[k, n]
    return nearest if best - second > 1e-9 else -1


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
