"""Next-state prediction in stories drawn from two graphs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from mnemogym.envs.curriculum import CurriculumParadigm
from mnemogym.envs.paradigm import (
    Column,
    Schedule,
    Tile,
    View,
    name_of,
    observation_space,
    one_hot,
    one_if_right,
    vector,
)
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Script, Task
from mnemogym.settings import setting

STORY = 5  # states
_ASKED_AT = (2, 3)  # positions from which the fourth and the fifth state are predicted
_EVENTS = (
    "A door opens",
    "Rain sets in",
    "A phone rings",
    "Tea is poured",
    "A dog barks",
    "Lights go out",
    "A band plays",
    "A glass breaks",
    "Cake arrives",
    "A train passes",
    "A clock strikes",
)


@dataclass(frozen=True)
class Beukers(CurriculumParadigm):
    """Watch five-state stories from two graphs with opposite transitions, and predict them.

    Source study: Beukers, Collin, Kempner, Franklin, Gershman & Norman (2024), Communications
        Psychology 2, 28. People read narratives and got about 1.5 questions a story; here states
        are one-hot and every story has both questions.
    Trial: One story of five steps. 160 training stories follow the curriculum, and 40 test
        stories draw their graph by a fair coin. Feedback goes on in the test. The last state is
        feedback only, so a session has 999 steps.
    Observation: The state; at the third and fourth states, the true next state and its sibling
        as options; the next state as feedback. `start` marks a story's first state.
    Action: The option that comes next.
    Reward: 1 for a right answer.
    """

    CURRICULA: ClassVar[Mapping[str, str]] = {
        "blocked": "(A40 B40)x2",
        "interleaved": "I160",
        "early": "A40 B40 I80",
        "middle": "I40 A40 B40 I40",
        "late": "I80 A40 B40",
    }
    CONDITIONS = tuple(CURRICULA)
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("`test` for the last stories.", choices=("train", "test"), derived=True),
        "story": Column("The story's number, from 0.", low=0),
        "position": Column(
            "The state's place in its story.", 0, STORY - 1, derived=True, counted=True
        ),
        "graph": Column("The story's hidden graph; -1 if unknown.", -1, 1, derived=True),
        "state": Column("The state shown.", 0, 10),
        "next_state": Column("The state that followed.", 0, 10),
        "left": Column("The state offered as action 0; -1 without a question.", -1, 10),
        "right": Column("The state offered as action 1; -1 without a question.", -1, 10),
    }
    INSTRUCTIONS = (
        "You will read many short stories of five events each. Now and then you are asked which "
        "of two events comes next. At first you can only guess, but the stories follow rules."
    )
    TRIAL_COLUMN = "story"
    LENGTH_OPTIONS = ("curriculum", "test_stories")
    SHORT: ClassVar[Mapping[str, Any]] = {"curriculum": "short=(A5 B5)x2", "test_stories": 6}

    layout: Literal["human", "paper", "reference"] = setting(
        "human",
        "What reveals the graph: the second state (`human`), only the move into the third "
        "(`paper`), or that move and the first state (`reference`, the EGO authors' code).",
    )
    test_stories: int = setting(40, "Stories in the test.", low=1, high=10_000)

    @property
    def n_states(self) -> int:
        return 11 if self.layout == "reference" else 9

    def n_steps(self) -> int:
        return STORY * (self.n_training + self.test_stories) - 1

    def task(self) -> Task:
        state = vector(self.n_states)
        return Task(observation_space(state, state, state), "match")

    def draw(self, rng: np.random.Generator) -> Schedule:
        training = self.draw_contexts(rng)
        graph = np.concatenate([training, rng.integers(2, size=self.test_stories)])
        states = self._stories(graph, rng.integers(2, size=len(graph)))
        left, right = np.full((2, len(graph), STORY), -1)
        for place in _ASKED_AT:
            first = 2 * place + 1  # the siblings are 5 and 6, then 7 and 8
            swap = rng.integers(2, size=len(graph)) if self.shuffle_roles else np.zeros_like(graph)
            left[:, place], right[:, place] = first + swap, first + 1 - swap
        roles = rng.permutation(self.n_states) if self.shuffle_roles else np.arange(self.n_states)
        shown = np.append(roles, -1)
        stream = shown[states.ravel()]
        story, position = np.divmod(np.arange(len(stream) - 1), STORY)
        return {
            "phase": np.where(story < len(training), "train", "test"),
            "story": story,
            "position": position,
            "graph": graph[story],
            "state": stream[:-1],
            "next_state": stream[1:],
            "left": shown[left.ravel()[:-1]],
            "right": shown[right.ravel()[:-1]],
        }

    def _stories(self, graph: Array, coin: Array) -> Array:
        """Return each story's five states. The coin is the story's one random move."""
        flip, zero = coin ^ graph, np.zeros_like(graph)
        if self.layout == "human":
            return np.stack([zero, 1 + graph, 3 + coin, 5 + flip, 7 + coin], axis=1)
        first = 9 + graph if self.layout == "reference" else zero
        return np.stack([first, 1 + coin, 3 + flip, 5 + coin, 7 + flip], axis=1)

    def complete(self, schedule: Schedule) -> Schedule:
        largest = max(schedule[key].max() for key in ("state", "next_state", "left", "right"))
        if largest >= self.n_states:
            raise UsageError(
                f"The schedule has state {largest}, but the {self.layout} layout numbers its "
                f"states 0 to {self.n_states - 1}. Renumber them, or use layout=reference."
            )
        _, first, story = np.unique(schedule["story"], return_index=True, return_inverse=True)
        derived = {
            "phase": np.where(story < len(first) - self.test_stories, "train", "test"),
            "position": np.arange(len(story)) - first[story],
            "graph": np.full(len(story), -1),
        }
        return derived | schedule

    def script(self, schedule: Schedule) -> Script:
        asked = schedule["left"] >= 0
        correct = np.where(asked, schedule["right"] == schedule["next_state"], -1)
        seen = {
            "stimulus": one_hot(schedule["state"], self.n_states),
            "option_0": one_hot(schedule["left"], self.n_states),
            "option_1": one_hot(schedule["right"], self.n_states),
            "asked": asked,
            "start": schedule["position"] == 0,
            "feedback": one_hot(schedule["next_state"], self.n_states),
            "feedback_shown": np.ones_like(asked),
        }
        return Script(seen, one_if_right(correct), schedule | {"correct_action": correct})

    def view(self, info: Mapping[str, Any]) -> View:
        state, following, left, right = (
            Tile(name_of(info[key], _EVENTS, info))
            for key in ("state", "next_state", "left", "right")
        )
        if info["left"] < 0:
            return View("A new story begins." if info["position"] == 0 else "And then...", state)
        return View("What happens next?", state, (left, right), following)
