"""Next-state prediction in stories drawn from two graphs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from mnemogym.envs.batch import (
    Batch,
    Streams,
    joined,
    narrowed,
    one_hot_rows,
    own,
    right_answer,
    scored,
)
from mnemogym.envs.curriculum import CurriculumParadigm
from mnemogym.envs.paradigm import (
    Column,
    Schedule,
    Tile,
    View,
    name_of,
    observation_space,
    vector,
)
from mnemogym.envs.recorded import refuse
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Script, Task
from mnemogym.settings import setting

STORY = 5  # states
_FIRST_ASKED = 2  # the position from which the fourth state is predicted
_RULES = "At first you can only guess, but the stories follow rules."
_LENGTHS = ("four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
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
    "A letter comes",
    "Thunder rolls",
    "A baby cries",
    "The wind rises",
    "A chair tips",
    "Smoke appears",
    "A coin drops",
    "A bird sings",
    "A guest leaves",
    "Snow falls",
    "A car honks",
    "Someone laughs",
    "The sun sets",
)


@dataclass(frozen=True)
class Beukers(CurriculumParadigm):
    """Watch five-state stories from two graphs with opposite transitions, and predict them.

    Source study: Beukers, Collin, Kempner, Franklin, Gershman & Norman (2024), Communications
        Psychology 2, 28. People read narratives and got about 1.5 questions a story; here states
        are one-hot and every story has both questions.
    Trial: One story of five steps. 160 training stories follow the curriculum, and 40 test
        stories draw their graph by a fair coin. The test is not announced, and feedback goes on.
        The last state is feedback only, so a session has 999 steps.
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
        "You will read short stories of five events each, one event at a time. Now and then you "
        f"are asked which of two events comes next, and are then shown the right answer. {_RULES}"
    )
    TRIAL_COLUMN = "story"
    LENGTH_OPTIONS = ("curriculum", "test_stories", "story_states")
    SHORT: ClassVar[Mapping[str, Any]] = {"curriculum": "short=(A5 B5)x2", "test_stories": 6}

    layout: Literal["human", "paper", "reference"] = setting(
        "human",
        "What reveals the graph: the second state (`human`), only the move into the third "
        "(`paper`), or that move and the first state (`reference`, the EGO authors' code).",
    )
    test_stories: int = setting(40, "Stories in the test.", low=1, high=10_000)
    graphs: int = setting(
        2,
        "The number of graphs. With more than two, each position has as many sibling states, I and "
        "R blocks mix all graphs, and each new A or B block brings the next one.",
        low=1,
        high=8,
    )
    story_states: int = setting(
        STORY, "States in a story. Each from the fourth on is asked for.", low=4, high=12
    )
    noise: float = setting(
        0.0,
        "The chance that a move leaves its graph, for another sibling. The right answer is the "
        "state that really comes.",
        low=0,
        high=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        state = self.n_states - 1
        highest = dict.fromkeys(("state", "next_state", "left", "right"), state)
        highest |= {"position": self.story_states - 1, "graph": self.graphs - 1}
        columns = self.COLUMNS
        self.set_columns(
            **{k: replace(columns[k], high=x) for k, x in highest.items() if x > columns[k].high}
        )

    @property
    def siblings(self) -> int:
        """The number of states that can stand at one position."""
        return max(self.graphs, 2)

    @property
    def n_states(self) -> int:
        cues = self.graphs if self.layout == "reference" else 0  # these come last
        return self._first_sibling(self.story_states) + cues

    def _first_sibling(self, position: int) -> int:
        """Return the lowest state at a position. Under `human`, the cues are states 1 and up."""
        if self.layout == "human":
            return 1 + self.graphs + self.siblings * (position - 2)
        return 1 + self.siblings * (position - 1)

    def instructions(self) -> str:
        rules = _RULES
        if self.noise:
            rules += " An event may also break the rules at random."
        if self.n_states > len(_EVENTS):
            rules += " Events that differ only in a number are different events."
        text = self.INSTRUCTIONS.replace("five events", f"{_LENGTHS[self.story_states - 4]} events")
        return text.replace(_RULES, rules)

    def n_steps(self) -> int:
        return self.story_states * (self.n_training + self.test_stories) - 1

    def task(self) -> Task:
        state = vector(self.n_states)
        return Task(observation_space(state, state, state), "match")

    def draw_batch(self, streams: Streams) -> Batch:
        length, siblings = self.story_states, self.siblings
        training = self.draw_contexts(streams, self.graphs)
        graph = joined(training, streams.integers(self.graphs, self.test_stories))
        stories = len(graph)
        states = self._stories(graph, streams)
        # These have the shape (stories, positions, sessions), as `states` has.
        left, right = np.full((2, *states.shape), -1, states.dtype)
        offers = []
        for place in range(_FIRST_ASKED, length - 1):
            if not self._follows_graph(place + 1):
                continue
            first, answer = self._first_sibling(place + 1), states[:, place + 1]
            low, high = np.array([[[first]], [[first + 1]]], states.dtype)
            if siblings > 2:
                foil = (
                    first
                    + (answer - first + 1 + streams.integers(siblings - 1, stories)) % siblings
                )
                low, high = np.minimum(answer, foil), np.maximum(answer, foil)
            swap = (high - low) * (streams.integers(2, stories) if self.shuffle_roles else 0)
            offers.append((place, low + swap, high - swap))
        roles = np.arange(self.n_states)
        shown = streams.shuffled(roles) if self.shuffle_roles else narrowed(roles)[:, None]
        for place, on_left, on_right in offers:
            left[:, place], right[:, place] = own(shown, on_left), own(shown, on_right)
        stream = own(shown, states.reshape(stories * length, -1))
        story, position = np.divmod(np.arange(len(stream) - 1)[:, None], length)
        return {
            "phase": np.where(story < len(training), "train", "test"),
            "story": story,
            "position": position,
            "graph": graph.repeat(length, axis=0)[:-1],
            "state": stream[:-1],
            "next_state": stream[1:],
            "left": left.reshape(stream.shape)[:-1],
            "right": right.reshape(stream.shape)[:-1],
        }

    def _stories(self, graph: Array, streams: Streams) -> Array:
        """Return each story's states, shaped (stories, positions, sessions).

        A random move leads to any of the siblings. Otherwise graph g leads from sibling i to
        sibling i + g of the next position, counting round.
        """
        stories, siblings = len(graph), self.siblings
        states = np.zeros((stories, self.story_states, len(streams)), np.int8)
        if self.layout == "human":
            states[:, 1] = 1 + graph
        elif self.layout == "reference":
            states[:, 0] = self._first_sibling(self.story_states) + graph
        for position in range(2 if self.layout == "human" else 1, self.story_states):
            if not self._follows_graph(position):
                sibling = streams.integers(siblings, stories)
            else:
                sibling = sibling + graph
                if self.noise:
                    astray = streams.random(stories) < self.noise
                    sibling += astray * (1 + streams.integers(siblings - 1, stories))
                sibling -= sibling // siblings * siblings  # as %, and many times faster
            states[:, position] = self._first_sibling(position) + sibling
        return states

    def _follows_graph(self, position: int) -> bool:
        """Whether the graph decides the move into a position. The other moves are random."""
        return position > (2 if self.layout == "human" else 1)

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

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """A question offers the state that follows, and the story goes on from that state."""
        left, right, answer = (schedule[key] for key in ("left", "right", "next_state"))
        refuse(
            ((left >= 0) | (right >= 0))
            & (((left == answer) == (right == answer)) | (left < 0) | (right < 0)),
            "the question must offer next_state and one other state. Correct left and right, or "
            "put -1 in both if nothing was asked.",
        )
        foil = np.where(left == answer, right, left)
        refuse(
            (np.diff(schedule["story"]) == 0) & (schedule["state"][1:] == foil[:-1]),
            lambda step: (
                f"next_state is {answer[step]}, but the story goes on with state {foil[step]}. "
                "That column must hold the state that really followed, and not the one chosen."
            ),
        )

    def script_batch(self, schedule: Batch) -> Script:
        asked = schedule["left"] >= 0
        correct = right_answer(asked, schedule["right"] == schedule["next_state"])
        seen: Batch = {
            "stimulus": one_hot_rows(schedule["state"], self.n_states),
            "option_0": one_hot_rows(schedule["left"], self.n_states),
            "option_1": one_hot_rows(schedule["right"], self.n_states),
            "asked": asked,
            "start": schedule["position"] == 0,
            "feedback": one_hot_rows(schedule["next_state"], self.n_states),
            "feedback_shown": np.ones(schedule["position"].shape, bool),
        }
        return scored(seen, schedule, correct)

    def trial_types(self, schedule: Schedule) -> Array:
        """A type is a stretch of ten stories and a position in the story."""
        story = schedule["story"] - schedule["story"][0]
        return np.stack([story // 10, schedule["position"]], 1)

    def view(self, info: Mapping[str, Any]) -> View:
        state, following, left, right = (
            Tile(name_of(info[key], _EVENTS, info))
            for key in ("state", "next_state", "left", "right")
        )
        if info["left"] < 0:
            return View("A new story begins." if info["position"] == 0 else "And then...", state)
        return View("What happens next?", state, (left, right), following)
