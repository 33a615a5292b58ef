"""Revaluation: preferences between two starts, after rewards or transitions change downstream."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from mnemogym.envs.batch import (
    Batch,
    BatchParadigm,
    Coded,
    Streams,
    joined,
    one_hot_rows,
    own,
    right_answer,
    scored,
)
from mnemogym.envs.paradigm import (
    Column,
    Schedule,
    Tile,
    View,
    name_of,
    observation_space,
    one_hot,
    vector,
)
from mnemogym.envs.recorded import changed, previous, refuse
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Script, Task
from mnemogym.settings import setting

Paths = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class _Design:
    """One condition, by role. Roles 0 and 1 are the starts, and 0 is the better one at first.

    A phase shows its paths in equal shares, so a path that is listed twice comes twice as often.
    """

    learning: Paths
    payoffs: Mapping[int, int]
    relearning: Paths
    new_payoffs: Mapping[int, int]


def _doors(left: tuple[int, int], right: tuple[int, int]) -> Paths:
    """Return Experiment 2's learning paths: three in four go through a room's first door."""
    rooms = ((0, 2, left), (1, 3, right))
    return tuple((start, room, doors[i]) for start, room, doors in rooms for i in (0, 0, 0, 1))


@cache
def _designs(experiment: int, chain_length: int) -> dict[str, _Design]:
    if experiment == 1:  # the paper's state n is role n - 1
        one, other = (tuple(range(start, 2 * chain_length, 2)) for start in (0, 1))
        chains, tails, payoffs = (one, other), (one[1:], other[1:]), {one[-1]: 10, other[-1]: 1}
        crossed = (*one[1:-1], other[-1]), (*other[1:-1], one[-1])
        return {
            "reward": _Design(chains, payoffs, tails, {one[-1]: 1, other[-1]: 10}),
            "transition": _Design(chains, payoffs, crossed, {}),
            "control": _Design(chains, payoffs, tails, {}),
        }
    # Roles 0 and 1 are going left and right from the paper's state 1. The rest keep their numbers.
    ends = (4,), (5,), (6,)
    return {
        "reward": _Design(_doors((5, 6), (4, 6)), {4: 15, 5: 30}, ends, {4: 45}),
        "transition": _Design(
            _doors((5, 6), (4, 6)), {4: 15, 5: 30}, ((2, 4), (2, 6), (3, 5), (3, 6)), {}
        ),
        "control": _Design(_doors((4, 6), (6, 5)), {4: 30, 6: 15}, ends, {4: 45}),
        "policy": _Design(_doors((4, 6), (6, 5)), {4: 30, 6: 15}, ends, {5: 45}),
    }


_TRAJECTORIES = {1: (20, 20), 2: (24, 12)}  # in learning and in relearning
_PHASES = np.array(["learning", "baseline", "relearning", "test"])
_FORKS = (
    "Some places have two ways onward, and a journey takes one of them. When you are asked where "
    "to start, suppose that you could choose the way yourself."
)
_QUESTIONS = (
    "Twice you are asked at which of two places you would rather start, to earn the most points. "
    "You are not told whether you were right."
)
_NOTICES = {
    "baseline": "Now comes the first question. Answer it from the journeys that you have seen.",
    "relearning": "More journeys follow. They start farther along the routes.",
    "test": "Now comes the last question. Answer it from all the journeys that you have seen.",
}
_PLACES = (  # noqa: SIM905
    "Harbour Forest Market Bridge Tower Meadow Cave Castle Desert Farm Garden Glacier Island Lake "
    "Library Mill Museum Orchard Quarry River Station Temple Village Well"
).split()


@dataclass(frozen=True)
class Momennejad(BatchParadigm):
    """Learn two chains of states, then revalue their starts after rewards or transitions change.

    Source study: Momennejad, Russek, Cheong, Botvinick, Daw & Gershman (2017), Nature Human
        Behaviour 1, 680-692. Each person took every condition. Here a session has one condition,
        with the numbers of trajectories that the EGO paper simulated. The schedule of Experiment 2
        is ours: the participant watches the moves through its doors, and chooses only the first
        move.
    Trial: One trajectory through a chain, one state per step. A session has 102 steps: 20 learning
        trajectories from the two start states, a probe of preference between the starts (phase
        `baseline`), 20 relearning trajectories that omit the starts, and a second probe (phase
        `test`). In relearning, the chains swap their payoffs (condition `reward`) or their last
        transitions (`transition`), or nothing changes (`control`). Experiment 2 has 24 learning and
        12 relearning trajectories, and two doors out of each middle state. It adds the condition
        `policy`, in which the end state behind a rarely used door gets the highest payoff.
    Observation: The stimulus is the state, one-hot, and `start` marks a trajectory's first state.
        The feedback is the next state (zeros at the end of a chain), then the current state's
        payoff divided by 10 (by 45 in Experiment 2). A probe has no stimulus and no feedback, and
        its options are the two start states.
    Action: The preferred start state. Where people gave a rating, an agent's rating is its
        probability of choosing that side.
    Reward: 1 at a probe for choosing the start state that now leads to the higher payoff. In
        Experiment 2, that is the payoff behind the best door.
    """

    CONDITIONS = tuple(_designs(1, 3))
    RATED = True
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("The probes are `baseline` and `test`.", choices=tuple(_PHASES.tolist())),
        "state": Column("The state shown; -1 at a probe.", -1, 6),
        "next_state": Column("The state that followed; -1 at an end or a probe.", -1, 6),
        "payoff": Column("What the state paid, in points.", 0, 45),
        "left": Column("The start offered as action 0; -1 without a question.", -1, 6),
        "right": Column("The start offered as action 1; -1 without a question.", -1, 6),
        "better": Column(
            "The offered start state with the higher payoff now; -1 if neither.", -1, 6
        ),
        "role": Column(
            "The state's place in the design: 0 and 1 are the starts, 2 and 3 follow them, and the "
            "rest are ends; -1 if unknown.",
            -1,
            6,
            derived=True,
        ),
    }
    INSTRUCTIONS = (
        "You will watch short journeys, one place at a time. At the end of each you see how many "
        "points it paid. Learn where each place leads, and what it pays. Routes and payments may "
        f"change.\n\n{_QUESTIONS}"
    )
    LENGTH_OPTIONS = ("learning_trajectories", "relearning_trajectories", "chain_length")
    # A whole session takes under three minutes, and a shorter one may never show one of the chains.
    SHORT: ClassVar[Mapping[str, Any]] = {
        "learning_trajectories": 20,
        "relearning_trajectories": 20,
    }

    experiment: Literal[1, 2] = setting(
        1,
        "1 has two chains, as in the EGO paper's simulation. 2 has a decision tree, and adds the "
        "condition `policy`.",
    )
    learning_trajectories: int | None = setting(
        None,
        "Trajectories before the first probe. The default is 20, or 24 in Experiment 2.",
        low=1,
        high=10_000,
    )
    relearning_trajectories: int | None = setting(
        None,
        "Trajectories between the probes. The default is 20, or 12 in Experiment 2.",
        low=1,
        high=10_000,
    )
    chain_length: int = setting(3, "States in each chain of Experiment 1.", low=3, high=12)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chain_length == 3:
            return
        if self.experiment == 2:
            raise UsageError("Experiment 2 has no chains. Leave out chain_length, or experiment.")
        names = ("state", "next_state", "left", "right", "better", "role")
        self.set_columns(**{k: replace(self.COLUMNS[k], high=self.n_states - 1) for k in names})

    @property
    def n_states(self) -> int:
        return 2 * self.chain_length if self.experiment == 1 else 7

    @property
    def scale(self) -> int:
        """The largest payoff, which feedback shows as 1."""
        return 10 if self.experiment == 1 else 45

    def conditions(self) -> tuple[str, ...]:
        return tuple(_designs(self.experiment, self.chain_length))

    def instructions(self) -> str:
        paths, count = self._trajectories()[0]
        # By a coin, 20 trajectories miss a start in one session of half a million.
        sure = count > len(paths) // 2 if self.experiment == 2 else count >= _TRAJECTORIES[1][0]
        questions = _QUESTIONS if sure else f"{_QUESTIONS} One of the two may be new to you."
        if self.experiment == 2:
            questions += f"\n\n{_FORKS}"
        return self.INSTRUCTIONS.replace(_QUESTIONS, questions)

    def curve_bin(self) -> int:
        return 1

    def task(self) -> Task:
        state = vector(self.n_states)
        return Task(observation_space(state, state, vector(self.n_states + 1)), "earn")

    def _trajectories(self) -> list[tuple[Array, int]]:
        """Return the paths of learning and of relearning, each with how many are watched."""
        counts = self.learning_trajectories, self.relearning_trajectories
        phases = zip(
            _steps(self.experiment, self.chain_length, self.condition),
            counts,
            _TRAJECTORIES[self.experiment],
            strict=True,
        )
        return [(paths, count or usual) for paths, count, usual in phases]

    def n_steps(self) -> int:
        return sum(paths.shape[1] * count + 1 for paths, count in self._trajectories())

    def draw_batch(self, streams: Streams) -> Batch:
        before, after = (self._watch(*phase, streams) for phase in self._trajectories())
        probe = np.array([[[-1, -1, 0]]], np.int8)
        role, following, payoff = joined(before, probe, after, probe).transpose(2, 0, 1)
        states, swapped = np.arange(self.n_states, dtype=np.int8)[:, None], np.zeros(1, bool)
        if self.shuffle_roles:
            states, swapped = streams.shuffled(np.arange(self.n_states)), streams.coins(1)[0]
        shown = joined(states, np.full((1, 1), -1, np.int8))  # role -1 is no state
        left, right, better = np.full((3, *role.shape), -1, np.int8)
        baseline = len(before)
        left[baseline] = left[-1] = np.where(swapped, shown[1], shown[0])
        right[baseline] = right[-1] = np.where(swapped, shown[0], shown[1])
        better[baseline], better[-1] = shown[0], shown[int(self.condition != "control")]
        return {
            "phase": _PHASES.repeat([len(before), 1, len(after), 1])[:, None],
            "state": own(shown, role),
            "next_state": own(shown, following),
            "payoff": payoff,
            "left": left,
            "right": right,
            "better": better,
            "role": role,
        }

    def _watch(self, paths: Array, count: int, streams: Streams) -> Array:
        """Return the steps of `count` trajectories: by a fair coin, or else in exact shares."""
        if self.experiment == 1:
            order = streams.coins(count).astype(int)
        else:
            favoured = streams.shuffled(np.arange(len(paths)))
            order = own(favoured, streams.shuffled(np.arange(count) % len(paths)))
        return paths.take(order, axis=0).swapaxes(1, 2).reshape(-1, len(streams), 3)

    def complete(self, schedule: Schedule) -> Schedule:
        largest = np.array([schedule[k] for k in ("state", "next_state", "left", "right")]).max()
        if largest >= self.n_states or schedule["payoff"].max() > self.scale:
            raise UsageError(
                f"Experiment {self.experiment} has states 0 to {self.n_states - 1} and payoffs up "
                f"to {self.scale}, and the schedule goes beyond them. Use experiment=2."
            )
        left, right, better = schedule["left"], schedule["right"], schedule["better"]
        odd = ((left < 0) != (right < 0)) | ((better >= 0) & (better != left) & (better != right))
        refuse(
            odd,
            lambda step: (
                f"the schedule has left={left[step]}, right={right[step]} and "
                f"better={better[step]}. Offer two starts or none, and name one of them or -1."
            ),
        )
        return {"role": np.full(len(schedule["state"]), -1)} | schedule

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """Payoffs change only at revaluation, and the better start follows from the design."""
        state, payoff, better = schedule["state"], schedule["payoff"], schedule["better"]
        asked = schedule["left"] >= 0
        probes = asked.cumsum()
        # One change is allowed, as a table need not mark where relearning begins.
        visit = probes * self.n_states + state
        changes = changed(payoff, previous(visit, among=state >= 0))
        if len(set(changing := visit[changes].tolist())) < len(changing):
            refuse(
                previous(visit, among=changes) >= 0,
                lambda step: (
                    f"the payoff of state {state[step]} changes for the second time in a phase. "
                    "That column must hold what the row's state paid, not a total, and each game "
                    "must be a session of its own."
                ),
            )
        fix = "That column must hold the start that leads to more, and not the one chosen."
        judged = asked & (better >= 0)
        baseline, test = (judged & (schedule["phase"] == name) for name in ("baseline", "test"))
        if not (before := baseline.nonzero()[0]).size:
            return
        last = before[-1]
        if self.experiment == 1:
            starts = schedule["left"][last], schedule["right"][last]
            means = _mean_returns(schedule, last, self.n_states)[list(starts)]
            worse = starts[0] if means[0] < means[1] else starts[1] if means[1] < means[0] else -1
            refuse(
                baseline & (better == worse),
                f"better is {worse}, but the journeys from that start paid less. {fix}",
            )
        stays = self.condition == "control"
        refuse(
            test & ((better == better[last]) != stays),
            f"better {'differs from' if stays else 'is the same as'} that of the baseline, which "
            f"cannot be in the condition {self.condition}. {fix} Check the condition too.",
        )

    def infer(self, recorded: Mapping[str, Array]) -> dict[str, Array]:
        """Where ratings name no sides, action 1 is the start that was better at first."""
        if "right" in recorded and "better" in recorded:
            better = recorded["better"]
            correct = np.where(better >= 0, recorded["right"] == better, -1)
        elif any(name in recorded for name in ("left", "right", "better")):
            raise UsageError("Ratings that name their sides need both right and better. Add them.")
        else:
            correct = ((recorded["phase"] != "test") | (self.condition == "control")).astype(int)
        return super().infer(recorded) | {"correct_action": correct}

    def script_batch(self, schedule: Batch) -> Script:
        watched, better = schedule["state"] >= 0, schedule["better"]
        asked = schedule["left"] >= 0
        start = watched.copy()
        start[1:] &= schedule["next_state"][:-1] < 0
        outcome = np.stack([schedule["next_state"], schedule["payoff"]], axis=-1)
        seen: Batch = {
            "stimulus": one_hot_rows(schedule["state"], self.n_states),
            "option_0": one_hot_rows(schedule["left"], self.n_states),
            "option_1": one_hot_rows(schedule["right"], self.n_states),
            "asked": asked,
            "start": start,
            "feedback": Coded(outcome, self._feedback),
            "feedback_shown": watched,
        }
        correct = right_answer(asked & (better >= 0), schedule["right"] == better)
        return scored(seen, schedule, correct)

    def _feedback(self, outcome: Array) -> Array:
        """Return the next state, one-hot, followed by the payoff."""
        feedback = one_hot(outcome[..., 0].astype(int), self.n_states + 1)
        feedback[..., -1] = outcome[..., 1] / self.scale
        return feedback

    def view(self, info: Mapping[str, Any]) -> View:
        place, left, right = (
            Tile(name_of(info[key], _PLACES, info)) for key in ("state", "left", "right")
        )
        notice = _NOTICES.get(info["phase"], "")
        if info["left"] >= 0:
            way = ", if you could choose the way from there" if self.experiment == 2 else ""
            return View(f"Where would you rather start{way}?", None, (left, right), notice=notice)
        ends, payoff = info["next_state"] < 0, info["payoff"]
        points = Tile(f"{payoff:g} point{'' if payoff == 1 else 's'}") if ends or payoff else None
        if info["role"] in self._first_roles(info["phase"]):
            prompt = f"A new journey starts {'and ends ' if ends else ''}at..."
        elif ends:
            prompt = "The journey ends at..."
        else:
            prompt = "It goes on to..." if info["role"] >= 0 else "The journey is at..."
        return View(prompt, place, feedback=points, notice=notice)

    def _first_roles(self, phase: str) -> Array:
        """Return the roles at which the journeys of a phase start."""
        learning, relearning = _steps(self.experiment, self.chain_length, self.condition)
        return (relearning if phase == "relearning" else learning)[:, 0, 0]


def _mean_returns(schedule: Schedule, end: int, states: int) -> Array:
    """Return what the journeys through each state paid on average before step `end`, or NaN."""
    ends, place = schedule["next_state"][:end] < 0, schedule["state"][:end] + 1
    journey = ends.cumsum() - ends
    totals = np.bincount(journey, schedule["payoff"][:end])[journey]
    visits = np.bincount(place, minlength=states + 1)
    return (np.bincount(place, totals, states + 1) / np.where(visits, visits, np.nan))[1:]


@cache
def _steps(experiment: int, chain_length: int, condition: str) -> tuple[Array, Array]:
    """Return each phase's paths as (path, step, [role, next role, payoff])."""

    def table(paths: Paths, payoffs: Mapping[int, int]) -> Array:
        moves = [zip(path, (*path[1:], -1), strict=True) for path in paths]
        return np.array([[(a, b, payoffs.get(a, 0)) for a, b in path] for path in moves], np.int8)

    design = _designs(experiment, chain_length)[condition]
    changed = {**design.payoffs, **design.new_payoffs}
    return table(design.learning, design.payoffs), table(design.relearning, changed)
