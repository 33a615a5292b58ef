"""The `Hard-v1` tiers that change a task's design, and not just its default options.

In each, one question's answer reveals nothing about another's, except through feedback that is
shown. A policy therefore gains nothing from observing the rewards of a test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mnemogym.envs import flesch, graphs, momennejad, wcst
from mnemogym.envs.batch import Batch, Coded, Streams, joined, narrowed, own, right_answer
from mnemogym.envs.beukers import Beukers
from mnemogym.envs.graph_distance import GraphDistance
from mnemogym.envs.paradigm import (
    Paradigm,
    Probe,
    Schedule,
    Tile,
    View,
    observation_space,
    one_hot,
    vector,
)
from mnemogym.envs.recorded import changed, previous, refuse
from mnemogym.envs.stimuli import scenes, trees
from mnemogym.envs.triads import Triads
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Script, Task
from mnemogym.settings import setting

_DEALS = 1_000  # that are tried for one round of questions on a graph


def _require(paradigm: Paradigm, **values: Any) -> None:
    """Refuse any inherited option that differs from the only value that this design supports."""
    for name, value in values.items():
        if (given := getattr(paradigm, name)) != value:
            raise UsageError(
                f"This tier needs {name}={value}, not {given}. Leave that option out, or use the "
                "middle ID."
            )


@dataclass(frozen=True)
class ManyChains(momennejad.Momennejad):
    """Watch many chains of states, see their ends change, and say which starts are now better.

    Trial: One trajectory through a chain, with a step for each state. Half of the chains pay 10
        and half pay 1. Relearning omits the start states, and shuffles the chains' last transitions
        (condition `transition`), their payoffs (`reward`), or `both`. No question precedes it. The
        test offers each start state once, beside one that now leads to the other payoff.
    Observation: The state, one-hot; `start` marks a trajectory's first. Feedback is the next
        state (zeros at the end), then this state's payoff divided by 10. Questions have none.
    Action: The preferred start.
    Reward: 1 for the start that now leads to more.
    """

    CONDITIONS = ("both", *momennejad.Momennejad.CONDITIONS)
    RATED = False
    INSTRUCTIONS = momennejad.Momennejad.INSTRUCTIONS.replace("Twice", "At the end,")

    chains: int = setting(10, "The number of chains; even.", low=2, high=10)

    def __post_init__(self) -> None:
        _require(self, experiment=1)
        super().__post_init__()
        if self.chains % 2:
            raise UsageError(f"chains={self.chains} must be even: half of them pay more.")
        if min(self._counts) < self.chains:
            raise UsageError(
                f"Each phase must show all {self.chains} chains. Raise learning_trajectories and "
                "relearning_trajectories to that number, or lower chains."
            )
        names = ("state", "next_state", "left", "right", "better", "role")
        columns = {k: replace(self.COLUMNS[k], high=self.n_states - 1) for k in names}
        columns["role"] = replace(
            columns["role"], doc="chains × the state's place, plus its chain."
        )
        self.set_columns(**columns)

    @property
    def n_states(self) -> int:
        return self.chains * self.chain_length

    @property
    def _counts(self) -> tuple[int, int]:
        return self.learning_trajectories or 20, self.relearning_trajectories or 20

    def conditions(self) -> tuple[str, ...]:
        return self.CONDITIONS

    def instructions(self) -> str:
        return self.INSTRUCTIONS

    def n_steps(self) -> int:
        learning, relearning = self._counts
        return (learning + relearning) * self.chain_length - relearning + self.chains // 2

    def draw(self, rng: np.random.Generator) -> Schedule:
        chains, half = np.arange(self.chains), self.chains // 2
        paths = np.arange(self.n_states).reshape(self.chain_length, -1).T
        payoffs = np.zeros(self.n_states, int)
        payoffs[paths[:, -1]] = np.repeat([10, 1], half)

        def watched(paths: Array, count: int) -> Array:
            roles = paths[rng.permutation(chains)[rng.permutation(count) % self.chains]]
            following = np.column_stack([roles[:, 1:], np.full(count, -1)])
            return np.array([roles, following, payoffs[roles]]).reshape(3, -1)

        before = watched(paths, self._counts[0])
        if self.condition in ("both", "transition"):
            paths[:, -1] = rng.permutation(paths[:, -1])
        if self.condition in ("both", "reward"):
            payoffs[paths[:, -1]] = rng.permutation(payoffs[paths[:, -1]])
        after = watched(paths[:, 1:], self._counts[1])
        role, following, payoff = np.hstack([before, after, np.tile([[-1], [-1], [0]], half)])
        good, bad = (rng.permutation(chains[payoffs[paths[:, -1]] == pay]) for pay in (10, 1))
        states, swapped = np.arange(self.n_states), good > bad
        if self.shuffle_roles:
            states, swapped = rng.permutation(states), rng.random(half) < 0.5
        shown = np.append(states, -1)  # role -1 is no state
        offers = np.full((3, len(role)), -1)
        offers[:, -half:] = np.where(swapped, bad, good), np.where(swapped, good, bad), good
        sizes = [before.shape[1], after.shape[1], half]
        return {
            "phase": np.repeat(["learning", "relearning", "test"], sizes),
            "state": shown[role],
            "next_state": shown[following],
            "payoff": payoff,
            **dict(zip(("left", "right", "better"), shown[offers], strict=True)),
            "role": role,
        }

    def _first_roles(self, phase: str) -> Any:
        return np.arange(self.chains) + self.chains * (phase == "relearning")

    def view(self, info: Mapping[str, Any]) -> View:
        view = super().view(info)
        if info["phase"] == "test":
            return replace(view, notice="Now come the questions. Answer from all the journeys.")
        return view


@dataclass(frozen=True)
class SparseStories(Beukers):
    """Predict the end of a story from a cue near its start, across random events.

    Trial: One story, with a step for each state. The second state is a cue that identifies which
        graph generates the story. The following transitions are random, and reveal nothing about
        the graph. Only the last transition follows the graph, and only it is asked about.
    Observation: The state; at a question, the true next state and a foil as options; the next
        state as feedback. `start` marks a story's first state.
    Action: The option that comes next.
    Reward: 1 for a right answer.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, layout="human")

    def _follows_graph(self, position: int) -> bool:
        return position == self.story_states - 1


@dataclass(frozen=True)
class ManyGardens(flesch.Flesch):
    """Watch trees grow in many gardens, and then judge one new tree in each.

    Trial: One step. Each garden gets one of four diagonal rules, by which a tree's payoff depends
        on both leafiness and branchiness. A few trees per garden are shown with their payoffs, in
        random order. Then each garden has one question, on a tree next to the boundary between
        gain and loss. Neither that tree nor one that differs from it by one level was shown.
    Observation: Leafiness and branchiness as thermometer codes (level 3 is 11100), then a one-hot
        garden. Feedback is the payoff's level, from 1 to 5, in the same code. Questions have none.
    Action: 0 rejects the tree, 1 accepts it.
    Reward: At a question, accepting pays 25 or -25 points and rejecting pays 0.
    """

    CONDITIONS = ("interleaved",)
    INSTRUCTIONS = (
        "You own several gardens, and different trees grow well in each. First you watch what some "
        "trees pay. Then you accept or reject one new tree in each garden. Accepting pays what the "
        "tree pays, and rejecting pays 0. You are not told the answers."
    )
    LENGTH_OPTIONS = ("gardens", "examples")

    gardens: int = setting(24, "Gardens, each with one question.", low=2, high=64)
    examples: int = setting(4, "Trees that are watched in each garden.", low=1, high=18)

    def __post_init__(self) -> None:
        _require(self, protocol="human", observation="features", cue_width=1, curriculum="")
        _require(self, rules="diagonal", reward_test=True, test_trials=None)
        super().__post_init__()
        garden = replace(self.COLUMNS["garden"], doc="The garden shown.", derived=False)
        self.set_columns(garden=replace(garden, high=self.gardens - 1))

    @property
    def n_training(self) -> int:
        return self.gardens * self.examples

    @property
    def n_test(self) -> int:
        return self.gardens

    def instructions(self) -> str:
        return self.INSTRUCTIONS

    def task(self) -> Task:
        level = vector(flesch.LEVELS)
        stimulus = vector(2 * flesch.LEVELS + self.gardens)
        return Task(observation_space(stimulus, level, level), "match")

    def draw_batch(self, streams: Streams) -> Batch:
        count, sessions = self.gardens, len(streams)
        leafiness, branchiness = np.indices((flesch.LEVELS,) * 2).reshape(2, -1) + 1
        merits = np.array(flesch.merits("diagonal", leafiness, branchiness))
        merits = np.vstack([merits, -merits])  # by rule and tree
        rule = np.broadcast_to(np.arange(count)[:, None] % 4, (count, sessions))
        if self.shuffle_roles:
            rule = streams.integers(4, count)
        # One feature alone decides the payoff of only a quarter of these trees.
        askable = np.nonzero(np.abs(merits) == 1)[1].reshape(4, -1)
        asked = askable[rule, streams.integers(askable.shape[1], count)]
        turn = streams.random(count * flesch.TREES).reshape(count, -1, sessions).swapaxes(1, 2)
        apart = np.abs(leafiness[:, None] - leafiness) + np.abs(branchiness[:, None] - branchiness)
        turn = turn + ((merits[rule] == 0) | (apart[asked] <= 1))  # these come last
        examples = turn.argsort(axis=2)[..., : self.examples].swapaxes(1, 2).reshape(-1, sessions)
        study, test = (streams.shuffled(np.arange(n)) for n in (self.n_training, count))
        garden = joined(study // self.examples, test)
        tree = joined(own(examples, study), own(asked, test))
        return {
            "phase": np.repeat(["train", "test"], [self.n_training, count])[:, None],
            "context": own(rule, garden) % 2 + 1,
            "leafiness": leafiness[tree],
            "branchiness": branchiness[tree],
            "reward_if_accepted": flesch.POINTS * merits[own(rule, garden), tree],
            "garden": garden,
            "exemplar": streams.integers(trees.EXEMPLARS, len(tree)),
        }

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """A tree has one payoff in each garden."""
        earlier = previous(*(schedule[key] for key in ("garden", "leafiness", "branchiness")))
        refuse(
            changed(schedule["reward_if_accepted"], earlier),
            "reward_if_accepted is not what it was for the same tree in the same garden. That "
            "column must hold what accepting would have paid, and not what was earned.",
        )

    def infer(self, recorded: Mapping[str, Array]) -> dict[str, Array]:
        return {"asked": recorded["phase"] == "test"}

    def script_batch(self, schedule: Batch) -> Script:
        script = super().script_batch(schedule)
        asked, payoff = schedule["phase"] == "test", schedule["reward_if_accepted"]
        seen: Batch = {**script.seen, "asked": asked}
        rewards: Any = script.rewards
        for key in ("option_0", "option_1"):
            seen[key] = replace(seen[key], codes=seen[key].codes * asked)
        correct: Any = right_answer(asked & (payoff != 0), payoff > 0)
        info = {**script.info, "correct_action": correct}
        return Script(seen, replace(rewards, codes=payoff * asked), info)

    def _stimuli(self, garden: Array, leaves: Array, branches: Array, exemplar: Array) -> Any:
        return Coded(np.stack([garden, leaves, branches], axis=-1), self._features)

    def _features(self, codes: Array) -> Array:
        levels = (np.arange(flesch.LEVELS) < codes[..., 1:, None]).reshape(*codes.shape[:-1], -1)
        return np.concatenate([levels, one_hot(codes[..., 0], self.gardens)], axis=-1)

    def catalogue(self, schedule: Schedule) -> Any:
        return None

    def view(self, info: Mapping[str, Any]) -> View:
        garden, payoff = int(info["garden"]), int(info["reward_if_accepted"])
        view = super().view({**info, "garden": 0})  # all gardens look alike, and have numbers
        if info["phase"] == "test":
            return replace(view, prompt=f"Plant this tree in garden {garden + 1}?")
        return View(f"In garden {garden + 1} grows...", view.stimulus, None, Tile(f"{payoff:+d}"))


@dataclass(frozen=True)
class LongChains(Triads):
    """Study the links of long chains, and infer which objects belong to one chain.

    Trial: One step. All links are studied in random order. A question's cue is an object from the
        last third of a chain. Its options are an earlier object of that chain, and the object at
        the same position of a partner chain. Every object is in at most one question.
    Observation: In study, one object of a pair, and the other as feedback. In the test, a cue and
        two options. `start` marks the session's first step.
    Action: The option from the cue's chain.
    Reward: 1 for a right answer.
    """

    CONDITIONS = ("interleaved",)  # type: ignore[assignment]

    def n_steps(self) -> int:
        return self.triads * ((self.chain_length - 1) * self.repetitions + self.chain_length // 3)

    def draw_batch(self, streams: Streams) -> Batch:
        return super().draw_batch(streams) | {"stream": np.full((self.n_steps(), 1), "interleaved")}

    def _study_order(self, streams: Streams) -> Array:
        # In blocks, links come in their chain's order, and one growing set would follow a chain.
        links = np.arange(self.triads * (self.chain_length - 1))
        return streams.shuffled(links.repeat(self.repetitions))

    def _draw_questions(self, streams: Streams) -> list[Array]:
        length, cues, questions = self.chain_length, self.chain_length // 3, []
        for first in range(0, self.triads, 2):
            places = streams.shuffled(np.arange(length - cues))[: 2 * cues].astype(int)
            chain = first + np.arange(2 * cues)[:, None] % 2
            cue = np.broadcast_to(length - 1 - np.arange(2 * cues)[:, None] // 2, places.shape)
            roles = length * chain + cue, length * chain + places, length * (chain ^ 1) + places
            questions.append(roles)
        turn = streams.shuffled(np.arange(self.triads * cues))
        return [own(narrowed(joined(*column)), turn) for column in zip(*questions, strict=True)]


@dataclass(frozen=True)
class DealtGraph(GraphDistance):
    """Study a large graph's edges as pairs, and judge which of two objects is nearer to a third.

    Trial: One step. In each of `judgments` rounds, all objects are split into triples: a source and
        two options at different distances from it, neither of them its neighbour. With one round,
        every object is in at most one question.
    Observation: In study, one object of a pair, and the other as feedback. In the test, a source
        and two options. `start` marks the session's first step.
    Action: The option with the shorter path to the source.
    Reward: 1 for a right answer.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        _usual_deal(self.edges)

    def n_steps(self) -> int:
        return len(self.edges) * self.repetitions + self.n_items // 3 * self.judgments

    def _draw_questions(self, streams: Streams) -> Array:
        lengths, usual = _usual_deal(self.edges)

        def rounds(rng: np.random.Generator) -> Array:
            deals = (_deal(lengths, rng) for _ in range(self.judgments))
            return np.concatenate([usual if deal is None else deal for deal in deals])

        return streams.each(rounds)


def _deal(lengths: Array, rng: np.random.Generator) -> Array | None:
    """Return rows of (source, nearer, farther, difference) that share no node, or else None."""
    for _ in range(_DEALS):
        threes = rng.permutation(len(lengths))[: len(lengths) // 3 * 3].reshape(-1, 3)
        away = lengths[threes[:, :1], threes[:, 1:]]
        lead = away[:, 1] - away[:, 0]
        if away.min() >= 2 and lead.all():
            threes[lead < 0, 1:] = threes[lead < 0, :0:-1]
            return np.column_stack([threes, np.abs(lead)])
    return None


@lru_cache(32)
def _usual_deal(edges: graphs.Edges) -> tuple[Array, Array]:
    """Return a graph's distances, and the triples to use if a session's `_deal` fails."""
    lengths = graphs.distances(edges)
    if (deal := _deal(lengths, np.random.default_rng(0))) is None:
        raise UsageError(
            "The graph's nodes are too close together to be dealt into questions of three. Use a "
            "sparser graph, or Sparsity-GraphDistance-v0."
        )
    return lengths, deal


@dataclass(frozen=True)
class DecoyRules(wcst.CardSorting):
    """Say whether a scene obeys a hidden rule, when each rival rule is true just as often.

    Trial: One step. A session samples four target features: a floor hue, a wall hue, an object hue
        and a shape. The rule is always to have one particular target, and every scene has exactly
        two of the four. A block lasts 0.5 to 1.5 times `block_trials`, and the next has another
        rule. The last blocks are the `test`.
    Observation: The scene, as `pixels` or `factors`. The options are the one-hot labels no and
        yes; feedback is the right label.
    Action: 0 for no, 1 for yes.
    Reward: 1 for a right answer.
    """

    CONDITIONS = wcst.KINDS[:1]  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, rules_per_factor=1, context_tests="none")

    def draw(self, rng: np.random.Generator) -> Schedule:
        steps, count, half = self.n_steps(), len(wcst.RULED), self.block_trials // 2
        lengths = rng.integers(half, 3 * half + 1, steps // half)
        block = np.arange(len(lengths)).repeat(lengths)[:steps]
        position = np.arange(steps) - (lengths.cumsum() - lengths)[block]
        factor = ((rng.integers(count) + rng.integers(1, count, len(lengths)).cumsum()) % count)[
            block
        ]
        testing = np.arange(steps) - position >= steps - count * self.block_trials

        # Four factors split into two pairs in three ways. Scenes of different splits say nothing
        # about each other's answers, so a split comes back as late as it can without a fixed cycle.
        split = rng.random((steps, 3)).argsort(axis=1).ravel()[:steps]
        has = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]])[split]
        has ^= rng.integers(2, size=(steps, 1))
        sizes = np.array([scenes.FACTORS[name] for name in wcst.RULED])
        wanted = rng.integers(sizes) * self.shuffle_roles
        floor, wall, hue, shape = (
            (wanted + (1 - has) * rng.integers(1, sizes, has.shape)) % sizes
        ).T

        # Size and viewpoint are drawn among those that put the scene into its phase's pool.
        scale, orientation = np.indices((scenes.FACTORS["scale"], scenes.FACTORS["orientation"]))
        first = np.ravel_multi_index((floor, wall, hue, 0, shape, 0), scenes.LEVELS)
        offsets = np.ravel_multi_index((0, 0, 0, scale, 0, orientation), scenes.LEVELS).ravel()
        pool = np.where(testing, wcst.TESTING, wcst.TRAINING)[:, None]
        allowed = wcst.pools()[first[:, None] + offsets] == pool
        rules = np.where(np.arange(count)[:, None] == factor, wanted[:, None], -1)
        return {
            "phase": np.where(testing, "test", "train"),
            "sequence": block // count,
            "block": block,
            "position": position,
            "rule_kind": np.full(steps, "seen"),
            **dict(zip(wcst.RULE_COLUMNS, rules, strict=True)),
            "scene": first + offsets[(rng.random(allowed.shape) * allowed).argmax(axis=1)],
        }

    def probes(self, schedule: Schedule, rng: np.random.Generator) -> Sequence[Probe]:
        """Return none: probes need the same steps in all sessions, and block lengths vary."""
        return ()
