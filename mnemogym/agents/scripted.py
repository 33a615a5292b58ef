"""Scripted learners for the Hard tiers, to show what the observations allow.

Each knows its task's design, as its defaults state it for the tier, and nothing that a session
draws. None is a model of people. Play one as `--agent mnemogym.agents.scripted:Planner`.
`FOR_TIER` names the learner of each ID.
"""

from collections import Counter, defaultdict
from itertools import combinations, product
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.sparse.csgraph import shortest_path

from mnemogym.agents.choice import choose
from mnemogym.interface import Array, Observation

OPTIONS = ("option_0", "option_1")


def better(values: list[float] | Array) -> Array:
    """Return the probabilities of taking the option with the higher value, and splitting a tie."""
    return choose(np.array([values[1] - values[0]]), 0)[0]


class _Scripted:
    TWO_OPTIONS_BECAUSE = "it is written for the design of one Hard tier"


class Planner(_Scripted):
    """Revaluation: plan through the latest moves and payoffs, taking the best door at each."""

    def __init__(self) -> None:
        self.payoffs: dict[int, float] = {}
        self.doors: dict[int, set[int]] = {}
        self.seen_since_probe: set[int] = set()

    def act(self, observation: Observation) -> Array:
        if not observation["asked"][0]:
            return better([0, 0])
        return better([self._value(int(observation[key].argmax())) for key in OPTIONS])

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if observation["asked"][0]:
            self.seen_since_probe.clear()
            return
        state, feedback = int(observation["stimulus"].argmax()), after["feedback"]
        if state not in self.seen_since_probe:  # its old doors may be gone
            self.seen_since_probe.add(state)
            self.doors[state] = set()
        self.doors[state].update(np.flatnonzero(feedback[:-1]).tolist())
        self.payoffs[state] = float(feedback[-1])

    def _value(self, state: int) -> float:
        ahead = max(map(self._value, self.doors.get(state, ())), default=0)
        return self.payoffs.get(state, 0) + ahead


class LatestRoutes(Planner):
    """Revaluation on many chains: a state has one door, the latest that was seen."""

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.seen_since_probe.clear()
        super().learn(observation, action, after)


class StoryCounter(_Scripted):
    """Stories: count what follows each state, apart for each second state, which cues the graph."""

    def __init__(self) -> None:
        self.counts: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        self.story: list[int] = []

    def act(self, observation: Observation) -> Array:
        earlier = [] if observation["start"][0] else self.story
        self.story = [*earlier, int(observation["stimulus"].argmax())]
        self.following = self.counts[(*self.story[1:2], self.story[-1])]
        return better([self.following[int(observation[key].argmax())] for key in OPTIONS])

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.following[int(after["feedback"].argmax())] += 1


class TreeRules(_Scripted):
    """Trees: keep those pairs of rules, one for each garden, that fit every payoff so far."""

    def __init__(self) -> None:
        # A rule weighs leafiness and branchiness, and the gardens' rules are at right angles.
        rules = [rule for rule in product((-1, 0, 1), repeat=2) if any(rule)]
        self.pairs = np.array([(a, b) for a in rules for b in rules if not np.dot(a, b)])

    def act(self, observation: Observation) -> Array:
        tree, gardens = np.split(observation["stimulus"], [10])
        levels = tree.reshape(2, 5).sum(axis=1) - 3
        self.payoffs = np.clip(self.pairs[:, int(gardens[-1])] @ levels, -2, 2)
        return better([0, self.payoffs.sum()])

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback_shown"][0]:
            self.pairs = self.pairs[self.payoffs == after["feedback"].sum() - 3]


class GardenRules(_Scripted):
    """Trees in many gardens: for each, keep the diagonal rules that fit every payoff in it."""

    def __init__(self) -> None:
        diagonals = np.array(list(product((-1, 1), repeat=2)))
        self.rules: dict[int, Array] = defaultdict(lambda: diagonals)

    def act(self, observation: Observation) -> Array:
        tree, gardens = np.split(observation["stimulus"], [10])
        self.garden, levels = int(gardens.argmax()), tree.reshape(2, 5).sum(axis=1) - 3
        self.payoffs = np.clip(self.rules[self.garden] @ levels, -2, 2)
        return better([0, self.payoffs.sum()])

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback_shown"][0]:
            fitting = self.payoffs == after["feedback"].sum() - 3
            self.rules[self.garden] = self.rules[self.garden][fitting]


class CardRecogniser(_Scripted):
    """Both card tasks: Bayes' rule for which card has come back, and for which colour is lucky."""

    LUCKY_ODDS = (0.096, 0.148, 0.2, 0.252, 0.304)  # of each value, from 0 to 1 dollar

    def __init__(
        self,
        noise: float = 0.25,
        min_lag: int = 12,
        max_lag: int = 12,
        min_block: int = 6,
        max_block: int = 6,
        p_old: float = 0.5,
    ):
        self.differ = max(2 * noise * (1 - noise), 1e-3)  # an entry, between two showings
        self.lags, self.odds_old = (min_lag, max_lag), p_old / (1 - p_old)
        self.turned: list[Array] = []
        ages = np.arange(1, max_block + 1)
        self.hazard = (ages >= min_block) / (max_block - ages + 1)  # of a swap, after that trial
        self.lucky = np.full((2, 1), 0.5) * (ages == 1)  # by colour and the trial in its block

    def act(self, observation: Observation) -> Array:
        cards = np.array([observation[key] for key in OPTIONS], float)
        due = self.turned[::-1][self.lags[0] - 1 : self.lags[1]]
        known = np.array(due, float).reshape(len(due), cards.shape[1] + 1)
        objects, colours = cards[:, :-2], cards[:, -2:]
        unlike = (objects[:, None] != known[:, :-3]).sum(axis=2)
        odds = (2 * self.differ) ** unlike * (2 - 2 * self.differ) ** (objects.shape[1] - unlike)
        if colours.any():  # an old card keeps its colour
            odds *= 2 * colours @ known[:, -3:-1].T
        odds *= self.odds_old / (2 * max(len(due), 1))  # any card, on either side
        old = odds / (1 + odds.sum())
        self.new = 1 - old.sum(axis=1)
        advantage = np.dot(self.LUCKY_ODDS, np.linspace(0, 1, 5)) - 0.5
        if_new = 0.5 + advantage * colours @ (2 * self.lucky.sum(axis=1) - 1)
        return better(old @ known[:, -1] + self.new * if_new)

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if not after["feedback_shown"][0]:
            return
        self.turned.append(card := after["feedback"].copy())
        level, colour = round(4 * float(card[-1])), card[-3:-1]
        likelihood = np.where(colour, self.LUCKY_ODDS[level], self.LUCKY_ODDS[4 - level])
        belief = self.lucky * (self.new[action] * likelihood[:, None] + (1 - self.new[action]) / 5)
        belief /= belief.sum()
        swapped, staying = belief[::-1] @ self.hazard, belief * (1 - self.hazard)
        self.lucky = np.column_stack([swapped, staying[:, :-1]])


class LateCardRecogniser(CardRecogniser):
    """`CardRecogniser` with the defaults of lucky colour's `Hard-v1`."""

    def __init__(
        self,
        noise: float = 0.2,
        min_lag: int = 12,
        max_lag: int = 36,
        min_block: int = 1,
        max_block: int = 11,
        p_old: float = 0.26,
    ):
        super().__init__(noise, min_lag, max_lag, min_block, max_block, p_old)


class DistantCardRecogniser(CardRecogniser):
    """`CardRecogniser` with the defaults of Duncan–Shohamy's `Hard-v1`, which has no colours."""

    def __init__(
        self, noise: float = 0.2, min_lag: int = 30, max_lag: int = 90, p_old: float = 0.4
    ):
        super().__init__(noise, min_lag, max_lag, p_old=p_old)


class ShortestPaths(_Scripted):
    """Triads and the graph: take the option that is fewer studied pairs away from the cue."""

    def __init__(self, observation_space: spaces.Dict):
        size = spaces.flatdim(observation_space["stimulus"])
        self.pairs = np.zeros((size, size))
        self.distances: Array | None = None

    def act(self, observation: Observation) -> Array:
        if not observation["asked"][0]:
            return better([0, 0])
        if self.distances is None:
            self.distances = np.minimum(shortest_path(self.pairs, directed=False), len(self.pairs))
        away = self.distances[observation["stimulus"].argmax()]
        return better([-away @ observation[key] for key in OPTIONS])

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback_shown"][0]:
            self.pairs[observation["stimulus"].argmax(), after["feedback"].argmax()] = 1
            self.distances = None


class RuleFilter(_Scripted):
    """Card sorting on `factors`: Bayes' rule over all single and double rules, anew each block."""

    FACTORS = (range(10), range(10, 20), range(20, 30), range(38, 42))  # their entries in a scene

    def __init__(self, block_trials: int = 20):
        self.block_trials, self.trial = block_trials, 0
        single = [(entry, entry) for factor in self.FACTORS for entry in factor]
        double = [pair for two in combinations(self.FACTORS, 2) for pair in product(*two)]
        self.rules = np.array(single + double)
        levels = {entry: len(factor) for factor in self.FACTORS for entry in factor}
        share = 1 / np.vectorize(levels.get)(self.rules)
        self.double = np.arange(len(self.rules)) >= len(single)
        # Half of a block's scenes obey its rule, and the others break exactly one part of it.
        self.obeying = np.where(self.double, share.prod(axis=1), share[:, 0])
        self.breaking = np.where(self.double, share.sum(axis=1) - 2 * self.obeying, 1 - share[:, 0])
        self.prior = np.where(self.double, self.obeying / 6, self.obeying / 4)

    def act(self, observation: Observation) -> Array:
        if self.trial % self.block_trials == 0:
            self.belief = self.prior
        met = observation["stimulus"][self.rules].sum(axis=1)
        no, yes = (met == self.double) / self.breaking, (met == 2) / self.obeying
        self.joint = self.belief * np.array([no, yes])
        return better(self.joint.sum(axis=1))

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.trial += 1
        if after["feedback_shown"][0]:
            belief = after["feedback"] @ self.joint
            self.belief = belief / belief.sum() if belief.any() else self.prior


class RuleTracker(_Scripted):
    """Card sorting among decoys: Bayes' rule over each factor's commonest level, in any block."""

    def __init__(self, block_trials: int = 10):
        ages, shortest = np.arange(1, 3 * block_trials // 2 + 1), block_trials // 2
        self.hazard = (ages >= shortest) / (ages[-1] - ages + 1)  # of a new rule, after that trial
        self.belief = np.full((4, 1), 0.25) * (ages == 1)  # by factor and the trial in its block
        self.counts: Any = 0

    def act(self, observation: Observation) -> Array:
        scene = observation["stimulus"]
        self.counts = self.counts + scene
        commonest = [each[self.counts[each].argmax()] for each in RuleFilter.FACTORS]
        self.met = scene[commonest]
        return better([0.5, self.met @ self.belief.sum(axis=1)])

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        # The floor allows for early trials, on which the commonest level may not be the rule's.
        belief = self.belief * np.where(self.met == after["feedback"][1], 1, 0.02)[:, None]
        belief /= belief.sum()
        ending, staying = belief @ self.hazard, belief * (1 - self.hazard)
        self.belief = np.column_stack([(ending.sum() - ending) / 3, staying[:, :-1]])


FOR_TIER = {
    "EGO-MomennejadHard-v0": Planner,
    "EGO-BeukersHard-v0": StoryCounter,
    "EGO-FleschHard-v0": TreeRules,
    "EpisodicPolicy-DuncanShohamyHard-v0": CardRecogniser,
    "EpisodicPolicy-LuckyColorHard-v0": CardRecogniser,
    "Sparsity-TriadsHard-v0": ShortestPaths,
    "Sparsity-GraphDistanceHard-v0": ShortestPaths,
    "WiNN-WCSTHard-v0": RuleFilter,
    "EGO-MomennejadHard-v1": LatestRoutes,
    "EGO-BeukersHard-v1": StoryCounter,
    "EGO-FleschHard-v1": GardenRules,
    "EpisodicPolicy-DuncanShohamyHard-v1": DistantCardRecogniser,
    "EpisodicPolicy-LuckyColorHard-v1": LateCardRecogniser,
    "Sparsity-TriadsHard-v1": ShortestPaths,
    "Sparsity-GraphDistanceHard-v1": ShortestPaths,
    "WiNN-WCSTHard-v1": RuleTracker,
}
