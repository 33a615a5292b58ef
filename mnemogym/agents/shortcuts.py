"""Policies that lack the ability that a task is named for, to show what a score can hide.

They may read the reward, which a scored policy may not. `FOR_TASK` lists those of each task, and
`mnemogym.policy_return` scores them on any of its IDs.
"""

from collections import Counter, defaultdict, deque
from typing import Any

import numpy as np

from mnemogym.agents.scripted import (
    OPTIONS,
    CardRecogniser,
    GardenRules,
    LateCardRecogniser,
    Planner,
    RuleFilter,
    better,
)
from mnemogym.interface import Array, Observation, Task

_GUESS = np.full(2, 0.5)


def _items(observation: Observation, *keys: str) -> list[int]:
    return [int(observation[key].argmax()) for key in keys]


def _outcome(after: Observation) -> Array:
    """Return the feedback without its payoff, if it has one."""
    return after["feedback"][: len(after["option_0"])]


class Shortcut:
    """An agent that is also told the reward of each question, after `learn`."""

    def act(self, observation: Observation) -> Array:
        return better(self.values(observation)) if observation["asked"][0] else _GUESS

    def values(self, observation: Observation) -> Any:
        """Return what each option of a question seems to be worth."""
        raise NotImplementedError

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        """Learn from a step's feedback."""

    def rewarded(self, observation: Observation, action: int, reward: float) -> None:
        """Learn from a question's reward."""


# On any task


class OneSide(Shortcut):
    """Always takes action 1."""

    def values(self, observation: Observation) -> Any:
        return 0, 1


class WinStay(Shortcut):
    """Repeats its action after a reward of more than 0.5, and otherwise changes it."""

    side = 1

    def values(self, observation: Observation) -> Any:
        return 0.5, self.side

    def rewarded(self, observation: Observation, action: int, reward: float) -> None:
        self.side = action if reward > 0.5 else 1 - action


class Commonest(Shortcut):
    """Takes the option that has been shown most often as feedback."""

    DECAY = 1.0
    trace: Any = 0.0

    def values(self, observation: Observation) -> Any:
        return [np.sum(self.trace * observation[key]) for key in OPTIONS]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.trace = self.DECAY * self.trace + _outcome(after).astype(float)


class Latest(Commonest):
    """Takes the option that was last shown as feedback."""

    DECAY = 0.5


class Elimination(Shortcut):
    """Skips the study phase, and avoids the options that the rewards showed to be right before."""

    right: Any = 0.0

    def values(self, observation: Observation) -> Any:
        return [-np.sum(self.right * observation[key]) for key in OPTIONS]

    def rewarded(self, observation: Observation, action: int, reward: float) -> None:
        lead = observation[OPTIONS[action]] - observation[OPTIONS[1 - action]]
        self.right = self.right + (lead if reward > 0.5 else -lead)


# Revaluation


class CachedReturns(Shortcut):
    """Keeps what the latest journey from each start paid, and so ignores the relearning."""

    def __init__(self) -> None:
        self.paid: dict[int, float] = defaultdict(float)

    def values(self, observation: Observation) -> Any:
        return [self.paid[item] for item in _items(observation, *OPTIONS)]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if observation["start"][0]:
            (self.start,) = _items(observation, "stimulus")
        if after["feedback_shown"][0]:
            self.paid[self.start] = after["feedback"][-1]


class OneSlot(Shortcut):
    """Keeps the start of the best-paid journey, and avoids it after the first question."""

    best, good, questions = -1.0, -1, 0

    def values(self, observation: Observation) -> Any:
        sign = -1 if self.questions else 1
        return [sign * (item == self.good) for item in _items(observation, *OPTIONS)]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.questions += int(observation["asked"][0])
        if observation["start"][0]:
            (self.start,) = _items(observation, "stimulus")
        if not self.questions and after["feedback"][-1] > self.best:
            self.best, self.good = after["feedback"][-1], self.start


class OldRoutes(Planner):
    """Plans with the latest payoffs and the first moves seen, and so misses a change of route."""

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        doors = {state: set(known) for state, known in self.doors.items()}
        super().learn(observation, action, after)
        self.doors |= doors


class OneChain(Shortcut):
    """Keeps the first start, the state after it, and what the latest journey from there paid."""

    start = second = -1
    following, paid = False, 0.0

    def values(self, observation: Observation) -> Any:
        return [(item == self.start) * (self.paid - 0.5) for item in _items(observation, *OPTIONS)]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        (state,) = _items(observation, "stimulus")
        if self.start < 0:
            self.start, self.second = state, int(_outcome(after).argmax())
        if observation["start"][0]:
            self.following = state == self.second
        if self.following and after["feedback"][-1]:
            self.paid = after["feedback"][-1]


# Stories


class LastState(Shortcut):
    """Counts what follows each state, and so ignores the cue."""

    WINDOW = 1

    def __init__(self) -> None:
        self.counts: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        self.recent: tuple[int, ...] = ()

    def act(self, observation: Observation) -> Array:
        self.recent = (*self.recent, *_items(observation, "stimulus"))[-self.WINDOW :]
        return super().act(observation)

    def _key(self) -> tuple[int, ...]:
        return self.recent

    def values(self, observation: Observation) -> Any:
        return [self.counts[self._key()][item] for item in _items(observation, *OPTIONS)]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.counts[self._key()].update(_items(after, "feedback"))


class LastTwoStates(LastState):
    """Counts what follows each two states in a row, and keeps no cue."""

    WINDOW = 2


class ThreeStatesBack(LastState):
    """Counts what follows each state, apart for each state three steps back, and keeps no cue."""

    WINDOW = 4

    def _key(self) -> tuple[int, ...]:
        return self.recent[0], self.recent[-1]


# Trees, on `features`


def _levels(observation: Observation) -> Array:
    return observation["stimulus"][:10].reshape(2, 5).sum(axis=1) - 3


class AnyGarden(Shortcut):
    """Weighs the two features by the payoffs that went with them, and ignores the garden."""

    def __init__(self) -> None:
        self.weights: dict[int, Array] = defaultdict(lambda: np.zeros(2))

    def garden(self, observation: Observation) -> int:
        return 0

    def values(self, observation: Observation) -> Any:
        return 0, self.weights[self.garden(observation)] @ _levels(observation)

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback_shown"][0]:
            payoff = after["feedback"].sum() - 3
            self.weights[self.garden(observation)] += payoff * _levels(observation)


class AnyGardenByDiagonal(AnyGarden):
    """Ignores the garden, and assumes that a tree lies beside the diagonal that is asked about."""

    def values(self, observation: Observation) -> Any:
        tree = _levels(observation)
        axis = np.array([1, -np.sign(tree.prod())]) if tree.all() else tree
        return 0, (self.weights[0] @ axis) * (axis @ tree)


class OneFeature(AnyGarden):
    """Learns each garden apart, and looks at leafiness alone."""

    def garden(self, observation: Observation) -> int:
        return int(observation["stimulus"][10:].argmax())

    def values(self, observation: Observation) -> Any:
        return 0, self.weights[self.garden(observation)][0] * _levels(observation)[0]


class ExtremeLeaves(OneFeature):
    """Learns each garden apart from leafiness alone, and guesses unless leafiness is extreme."""

    def values(self, observation: Observation) -> Any:
        return super().values(observation) if abs(_levels(observation)[0]) == 2 else (0, 0)


class WeightsFromRewards(OneFeature):
    """Skips the feedback, and weighs the features in each garden by what accepting paid."""

    def values(self, observation: Observation) -> Any:
        return -0.5, self.weights[self.garden(observation)] @ _levels(observation)

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        pass

    def rewarded(self, observation: Observation, action: int, reward: float) -> None:
        self.weights[self.garden(observation)] += reward * _levels(observation)


class LastTree(GardenRules):
    """Keeps the diagonal rules that fit the last tree with feedback, and nothing before it."""

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback_shown"][0]:
            self.rules.clear()
            self.act(observation)
            super().learn(observation, action, after)


# The two card tasks


class DelayLine(CardRecogniser):
    """Compares the cards with the one that was chosen exactly 12 trials ago, and ignores colour."""

    LUCKY_ODDS = (0.2,) * 5


class CardsOnly(LateCardRecogniser):
    """Recognises old cards, and never learns which colour is lucky."""

    LUCKY_ODDS = (0.2,) * 5


class OneCard(Shortcut):
    """Keeps one card that paid 0 or 1, until it seems to return or 30 trials have passed."""

    card: Array | None = None
    age = 0

    def values(self, observation: Observation) -> Any:
        if self.card is None:
            return 0, 0
        alike = np.array([self.card[:-3] @ observation[key][:-2] for key in OPTIONS]) >= 16
        worth = alike * (self.card[-1] - 0.5)
        self.age += 1
        if self.age > 30 or (alike.any() and self.age > 4):
            self.card = None
        return worth

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if self.card is None and after["feedback_shown"][0] and after["feedback"][-1] in (0, 1):
            self.card, self.age = after["feedback"].copy(), 0


class ValueTraces(Shortcut):
    """Keeps no card. Values each feature by a slow average of payoffs minus a fast one."""

    DECAYS = np.array([[0.985], [0.975]])  # a trial; the best that we found on Duncan–Shohamy
    traces: Any = np.zeros((2, 1))

    def values(self, observation: Observation) -> Any:
        weights = self.traces[0] - self.traces[1]
        return [np.sum(weights * observation[key][:-2]) for key in OPTIONS]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback_shown"][0]:
            card = after["feedback"]
            self.traces = self.DECAYS * self.traces + (card[-1] - 0.5) * card[:-3]


class ColourOnly(LateCardRecogniser):
    """Follows the lucky colour by Bayes' rule, and cannot tell one card from another."""

    def __init__(self) -> None:
        super().__init__(noise=0.5)


class Clock(Shortcut):
    """Expects the lucky colour to swap every 6 trials, and learns only which one began."""

    trial, lead = 0, 0.0

    def _phase(self) -> int:
        return 1 - 2 * (self.trial // 6 % 2)

    def values(self, observation: Observation) -> Any:
        return [self.lead * self._phase() * observation[key][-1] for key in OPTIONS]

    def rewarded(self, observation: Observation, action: int, reward: float) -> None:
        self.lead += (reward - 0.5) * self._phase() * (2 * observation[OPTIONS[action]][-1] - 1)
        self.trial += 1


# Triads and the graph


class SidesFromRewards(Shortcut):
    """Skips the study phase, and sorts the objects into two sides by the test's rewards."""

    def __init__(self) -> None:
        self.parents: dict[int, tuple[int, int]] = {}  # with 1 if it is on the other side

    def _root(self, item: int) -> tuple[int, int]:
        side = 0
        while item in self.parents:
            item, apart = self.parents[item]
            side ^= apart
        return item, side

    def _join(self, first: int, second: int, apart: int) -> None:
        (one, side), (other, other_side) = self._root(first), self._root(second)
        if one != other:
            self.parents[one] = other, side ^ other_side ^ apart

    def values(self, observation: Observation) -> Any:
        cue, left, right = _items(observation, "stimulus", *OPTIONS)
        self._join(left, right, 1)
        return [int(self._root(option) == self._root(cue)) for option in (left, right)]

    def rewarded(self, observation: Observation, action: int, reward: float) -> None:
        cue, chosen = _items(observation, "stimulus", OPTIONS[action])
        self._join(cue, chosen, int(reward <= 0))


class PairsFromRewards(Shortcut):
    """Skips the study phase, and scores each cue with each option by the test's rewards."""

    def __init__(self) -> None:
        self.scores: Counter[frozenset[int]] = Counter()

    def _pairs(self, observation: Observation) -> list[frozenset[int]]:
        return [frozenset(_items(observation, "stimulus", key)) for key in OPTIONS]

    def values(self, observation: Observation) -> Any:
        return [self.scores[pair] for pair in self._pairs(observation)]

    def rewarded(self, observation: Observation, action: int, reward: float) -> None:
        for side, pair in enumerate(self._pairs(observation)):
            self.scores[pair] += 1 if (side == action) == (reward > 0) else -1


class TwoLinks(Shortcut):
    """Takes an option that was studied with the cue, or with one of the cue's partners."""

    def __init__(self) -> None:
        self.partners: dict[int, set[int]] = defaultdict(set)

    def values(self, observation: Observation) -> Any:
        cue, *options = _items(observation, "stimulus", *OPTIONS)
        near = self.partners[cue]
        return [2 * (item in near) + bool(near & self.partners[item]) for item in options]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback_shown"][0]:
            first, second = *_items(observation, "stimulus"), *_items(after, "feedback")
            self.partners[first].add(second)
            self.partners[second].add(first)


class OneSet(Shortcut):
    """Keeps one set: the first object, and each object that is then studied with a member."""

    members: frozenset[int] = frozenset()

    def values(self, observation: Observation) -> Any:
        cue, *options = (i in self.members for i in _items(observation, "stimulus", *OPTIONS))
        return [inside == cue for inside in options]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        pair = {*_items(observation, "stimulus"), *_items(after, "feedback")}
        if after["feedback_shown"][0] and (not self.members or self.members & pair):
            self.members |= pair


class StudyTime(Shortcut):
    """Keeps no pairs. Compares the parity, then the time, of each object's last study step."""

    def __init__(self) -> None:
        self.step, self.last = 0, defaultdict[int, int](int)

    def values(self, observation: Observation) -> Any:
        cue, *options = (self.last[item] for item in _items(observation, "stimulus", *OPTIONS))
        return [-abs(step - cue) - self.step * ((step - cue) % 2) for step in options]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.step += 1
        if after["feedback_shown"][0]:
            for item in _items(observation, "stimulus") + _items(after, "feedback"):
                self.last[item] = self.step


# Card sorting, on `factors`

_RULED = [entry for factor in RuleFilter.FACTORS for entry in factor]


class FrequentFeatures(Shortcut):
    """Reads no feedback. Says yes to a scene with a feature that has lately been common."""

    def __init__(self) -> None:
        self.usual = np.concatenate([np.full(len(f), 1 / len(f)) for f in RuleFilter.FACTORS])
        self.recent, self.typical = self.usual, 0.0

    def values(self, observation: Observation) -> Any:
        scene = observation["stimulus"][_RULED]
        surplus = (scene * (self.recent - self.usual)).max()
        values = self.typical, surplus
        self.recent = self.recent + 0.15 * (scene - self.recent)
        self.typical += 0.05 * (surplus - self.typical)
        return values


class LastScene(Shortcut):
    """Keeps the last scene that obeyed the rule, and says yes to a scene like it."""

    scene: Any = 0.0
    typical = 0.0

    def values(self, observation: Observation) -> Any:
        shared = np.sum(self.scene * observation["stimulus"][_RULED])
        self.typical += 0.05 * (shared - self.typical)
        return self.typical, shared

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        if after["feedback"][1]:
            self.scene = observation["stimulus"][_RULED]


class ThreeBack(Shortcut):
    """Gives the answer of three trials ago if the two scenes are alike, and else the other."""

    LAG = 3

    def __init__(self) -> None:
        self.line: deque[tuple[Array, Array]] = deque(maxlen=self.LAG)

    def values(self, observation: Observation) -> Any:
        if len(self.line) < self.LAG:
            return 0, 0
        scene, answer = self.line[0]
        return answer * (scene @ observation["stimulus"][_RULED] - 1)

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.line.append((observation["stimulus"][_RULED], after["feedback"]))


class EveryThird(ThreeBack):
    """Keeps one scene with its answer, and replaces it on every third trial."""

    LAG = 1
    trial = 0

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.trial += 1
        if self.trial % 3 == 0:
            super().learn(observation, action, after)


class CountedAnswers(Shortcut):
    """Looks at no scene. Gives the answer that has been rarer in the present 20 trials."""

    trial = 0
    counts = np.zeros(2)

    def values(self, observation: Observation) -> Any:
        return -self.counts

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.trial += 1
        self.counts = (self.counts + after["feedback"]) * (self.trial % 20 > 0)


class UntrainedFeature:
    """The sign of one feature of an untrained `RelationalMemory`, which reads the whole session.

    It is a cohort. `policy_return` picks the feature and the sign on sessions of their own.

    Args:
        weights: 1 or -1 for the chosen feature, and 0 for the rest. With None, it guesses.

    Attributes:
        signs: For each step with a question, the sign of each feature's lead for option 1.
    """

    ROWS = 1_000  # the most steps that it remembers

    def __init__(self, task: Task, weights: Array | None = None):
        from mnemogym.agents.sb3.relational import RelationalMemory

        self.size, self.weights = task.size("option_0"), weights
        self.memory = RelationalMemory(task.size("stimulus"), self.size)
        self.rows: dict[str, Any] = {}
        self.signs: dict[int, Array] = {}
        self.step = 0

    def act(self, observation: Observation) -> Array:
        import torch
        from torch.nn.functional import normalize

        from mnemogym.agents.sb3.relational import Window

        def unit(vectors: Array) -> torch.Tensor:
            return normalize(torch.tensor(vectors), dim=-1, eps=1e-6)

        feedback = observation["feedback"]
        row = {
            "stimuli": unit(observation["stimulus"]),
            "outcomes": unit(feedback[:, : self.size]),
            "payoffs": torch.tensor(feedback[:, self.size :].sum(axis=1)),
            "shown": torch.tensor(observation["feedback_shown"][:, 0] > 0),
        }
        for name, values in row.items():
            earlier = self.rows.get(name, torch.zeros_like(values)[:, None])[:, -self.ROWS :]
            self.rows[name] = torch.cat([earlier, values[:, None]], dim=1)
        if observation["asked"].any():
            # Feedback comes with the next observation.
            parts = {k: rows if k == "stimuli" else rows[:, 1:] for k, rows in self.rows.items()}
            options = unit(np.stack([observation[key] for key in OPTIONS], axis=1))
            with torch.no_grad():
                features = self.memory(Window(**parts, options=options)).numpy()
            self.signs[self.step] = signs = np.sign(features[:, 1] - features[:, 0])
            if self.weights is not None:
                second = 0.5 + 0.5 * signs @ self.weights
                return np.column_stack([1 - second, second])
        return np.tile(_GUESS, (len(feedback), 1))

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        self.step += 1


GENERIC = (OneSide, WinStay, Commonest, Latest, Elimination)
_ON_PAIRS = (SidesFromRewards, PairsFromRewards, TwoLinks, OneSet, StudyTime)
FOR_TASK: dict[str, tuple[type, ...]] = {
    "EGO-Momennejad-v0": (OneSlot, OneChain, CachedReturns, OldRoutes, *GENERIC),
    "EGO-Beukers-v0": (LastState, LastTwoStates, ThreeStatesBack, *GENERIC),
    "EGO-Flesch-v0": (
        WeightsFromRewards,
        AnyGarden,
        AnyGardenByDiagonal,
        OneFeature,
        ExtremeLeaves,
        LastTree,
        *GENERIC,
    ),
    "EpisodicPolicy-DuncanShohamy-v0": (DelayLine, OneCard, ValueTraces, *GENERIC),
    "EpisodicPolicy-LuckyColor-v0": (
        Clock,
        ColourOnly,
        CardsOnly,
        DelayLine,
        OneCard,
        ValueTraces,
        *GENERIC,
    ),
    "Sparsity-Triads-v0": (*_ON_PAIRS, *GENERIC),
    "Sparsity-GraphDistance-v0": (*_ON_PAIRS, *GENERIC),
    "WiNN-WCST-v0": (FrequentFeatures, LastScene, ThreeBack, EveryThird, CountedAnswers, *GENERIC),
}
"""The shortcuts of each task, by its middle ID. `UntrainedFeature` runs on all of them."""
