"""What the triad and graph tasks share: watch pairs of objects, then answer questions on them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnemogym.envs.batch import (
    Batch,
    BatchParadigm,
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

MAX_ITEMS = 100
NOT_THE_CHOICE = "In a question, partner must hold the right answer, and not the object chosen."
_PHASES = np.array(["study", "test"])
_SHOWN = ("item", "partner", "left", "right")
_OBJECTS = (  # noqa: SIM905
    "Anchor Basket Candle Drum Easel Feather Globe Hammer Igloo Jug Kite Ladder Magnet Needle Oar "
    "Pillow Quilt Rope Saddle Teapot Umbrella Violin Wheel Yarn Zip Acorn Bell Comb Dice Envelope "
    "Fork Glove Helmet Key Lantern Mirror Apron Axe Balloon Barrel Bench Bicycle Boot Bottle "
    "Broom Bucket Button Camera Chair Clock Compass Crown Curtain Flag Flute Funnel Guitar Harp "
    "Hook Iron Kettle Knife Lock Map Mask Medal Mop Nail Net Oven Pencil Piano Pipe Plate Radio "
    "Rake Razor Ring Rocket Ruler Scarf Scissors Shield Shovel Sledge Soap Sock Sponge Spoon Stamp "
    "Suitcase Sword Tent Towel Trumpet Vase Wallet Whistle Wig Wrench"
).split()
_FEWEST_NAMES = 36  # from which a session told in words deals its own


def pair_columns(items: int, roles: int, role_doc: str) -> dict[str, Column]:
    """Return the columns that both tasks have."""
    last = items - 1
    return {
        "phase": Column("Questions are `test`.", choices=tuple(_PHASES.tolist()), derived=True),
        "item": Column("The first object of a pair, or the cue of a question.", 0, last),
        "partner": Column("The second object of a pair, or the correct answer.", 0, last),
        "left": Column("The object offered as action 0; -1 without a question.", -1, last),
        "right": Column("The object offered as action 1; -1 without a question.", -1, last),
        "role": Column(f"The item's {role_doc}; -1 if unknown.", -1, roles - 1, derived=True),
        "partner_role": Column(
            "The partner's role, coded as `role` is.", -1, roles - 1, derived=True
        ),
        "foil_role": Column(
            "The wrong option's role, coded as `role` is.", -1, roles - 1, derived=True
        ),
    }


def ordered(pairs: Array, order: Array, backwards: Array) -> tuple[Array, Array]:
    """Return the first and the second role of `pairs[order]`, swapped where shown `backwards`."""
    # One look-up for both roles, as the two bytes of a number.
    both = (pairs @ [1, 256]).astype(np.int16).take(order)
    first, second = both.astype(np.int8), (both >> 8).astype(np.int8)
    shift = backwards * (second - first)
    return first + shift, second - shift


@dataclass(frozen=True)
class PairParadigm(BatchParadigm):
    """One-hot objects, studied in ordered pairs and then tested without feedback."""

    @property
    @abstractmethod
    def n_items(self) -> int:
        """The length of a one-hot code."""

    def task(self) -> Task:
        item = vector(self.n_items)
        return Task(observation_space(item, item, item), "match")

    def cast(
        self, items: Array, pairs: Sequence[Array], questions: Sequence[Array], streams: Streams
    ) -> Batch:
        """Return the shared columns, given the item that plays each role in each session.

        `pairs` is the columns (first, second) and `questions` (cue, answer, foil), all as roles.
        """
        none = np.full((len(pairs[0]), 1), -1, np.int8)
        role, partner_role = joined(pairs[0], questions[0]), joined(pairs[1], questions[1])
        partner = own(items, partner_role)
        answer, foil = partner[len(none) :], own(items, questions[2])
        swap = streams.coins(len(foil)) if self.shuffle_roles else foil < answer
        shift = swap * (foil - answer)  # np.where is slow on coin flips
        return {
            "phase": _PHASES.repeat([len(none), len(foil)])[:, None],
            "item": own(items, role),
            "partner": partner,
            "left": joined(none, answer + shift),
            "right": joined(none, foil - shift),
            "role": role,
            "partner_role": partner_role,
            "foil_role": joined(none, questions[2]),
        }

    def complete(self, schedule: Schedule) -> Schedule:
        largest = max(schedule[key].max() for key in _SHOWN)
        if largest >= self.n_items:
            raise UsageError(
                f"The schedule has object {largest}, but this task numbers its objects 0 to "
                f"{self.n_items - 1}. Renumber them."
            )
        _, partner, left, right = (schedule[key] for key in _SHOWN)
        asked = (left >= 0) | (right >= 0)
        bad = asked & (((left == partner) == (right == partner)) | (left < 0) | (right < 0))
        refuse(
            bad,
            "the question must offer its right answer, `partner`, and one other object. Correct "
            "`left` and `right`.",
        )
        unknown = {key: np.full(len(left), -1) for key in ("role", "partner_role", "foil_role")}
        return {"phase": _PHASES[asked.astype(int)]} | unknown | schedule

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """The right answer is the option that is fewer studied pairs away from the cue."""
        item, partner, left, right = (schedule[key] for key in _SHOWN)
        to_answer, to_foil = self.studied_distances(schedule)
        refuse(
            (left >= 0) & (to_foil < to_answer),
            lambda step: (
                f"partner is {partner[step]}, but the studied pairs link object {item[step]} more "
                f"closely to the other option. {NOT_THE_CHOICE}"
            ),
        )
        earlier = previous(item, np.minimum(left, right), np.maximum(left, right), among=left >= 0)
        # Options that are equally far have no right answer, so either may be listed.
        tied = (to_answer == to_foil) & np.isfinite(to_foil)
        refuse(
            changed(partner, earlier) & ~tied,
            f"partner is not what it was when the same question came before. {NOT_THE_CHOICE}",
        )

    def studied_distances(self, schedule: Schedule) -> tuple[Array, Array]:
        """Return how many studied pairs lie between each cue and its answer, and its foil.

        A distance is infinite if no pairs link the two objects.
        """
        from scipy.sparse.csgraph import floyd_warshall  # slow to import

        item, partner, left, right = (schedule[key] for key in _SHOWN)
        studied = np.zeros((self.n_items, self.n_items))
        studied[item[left < 0], partner[left < 0]] = 1
        lengths = floyd_warshall(studied, directed=False)
        return lengths[item, partner], lengths[item, np.where(left == partner, right, left)]

    def script_batch(self, schedule: Batch) -> Script:
        asked, start = schedule["left"] >= 0, np.zeros(schedule["phase"].shape, bool)
        start[0] = True
        revealed = schedule["partner"] | -asked.view(np.int8)  # -1 where asked; np.where is slow
        seen: Batch = {
            "stimulus": one_hot_rows(schedule["item"], self.n_items),
            "option_0": one_hot_rows(schedule["left"], self.n_items),
            "option_1": one_hot_rows(schedule["right"], self.n_items),
            "asked": asked,
            "start": start,
            "feedback": one_hot_rows(revealed, self.n_items),
            "feedback_shown": ~asked,
        }
        return scored(seen, schedule, right_answer(asked, schedule["right"] == schedule["partner"]))

    def catalogue(self, schedule: Schedule) -> Array | None:
        roles = np.concatenate([schedule["role"], schedule["partner_role"]])
        if roles.min() < 0:
            return None
        items = np.full(roles.max() + 1, -1)
        items[roles] = np.concatenate([schedule["item"], schedule["partner"]])
        return one_hot(items, self.n_items)

    def screen(
        self, info: Mapping[str, Any], study: str, symbol: str, question: str, task: str
    ) -> View:
        """Return a step's view, in the paradigm's words.

        Args:
            info: The step.
            study: The prompt above a pair.
            symbol: Stands between the objects of a pair.
            question: The prompt of a test trial.
            task: Explains the test when it begins.
        """
        names = _OBJECTS[: max(self.n_items, _FEWEST_NAMES)]
        item, partner, left, right = (Tile(name_of(info[key], names, info)) for key in _SHOWN)
        if info["left"] < 0:
            return View(study, item, feedback=partner, symbol=symbol)
        notice = f"The test begins now. {task} If you are unsure, guess."
        return View(question, item, (left, right), notice=notice)
