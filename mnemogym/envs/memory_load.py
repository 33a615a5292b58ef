"""Learning under memory load: which key goes with each of a few, or of many, pictures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import permutations
from typing import Any, ClassVar

import numpy as np

from mnemogym.envs.batch import (
    Batch,
    BatchParadigm,
    Streams,
    narrowed,
    one_hot_rows,
    own,
    repeated,
    rows_of,
    running_total,
)
from mnemogym.envs.paradigm import (
    Column,
    LazyTile,
    Schedule,
    Task,
    Tile,
    View,
    observation_space,
    vector,
)
from mnemogym.envs.recorded import changed, previous, refuse
from mnemogym.envs.stimuli import picture_sets
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Fork, Script
from mnemogym.settings import setting

KEYS, MAX_SET_SIZE, MAX_PICTURES = 3, 12, 1000
SIZES_OF_2014 = "2 2 2 2 3 3 4 4 5 5 5 6 6"  # the blocks of Collins et al. (2014)
# How many pictures each key had, in the blocks of collins2012. Other sizes are split evenly.
_SPLITS = {
    2: [(2, 0, 0)] + [(1, 1, 0)] * 5,
    3: [(2, 1, 0), (1, 1, 1)],
    4: [(3, 1, 0), (2, 2, 0), (2, 1, 1)],
    5: [(3, 2, 0), (3, 1, 1), (2, 2, 1)],
    6: [(3, 2, 1), (2, 2, 2), (2, 2, 2)],
}
_CYCLE = 6  # after which every list of splits repeats
_KEY_ORDERS = np.array(list(permutations(range(KEYS))), np.int8)
_KEY_TILES = Tile("Left"), Tile("Middle"), Tile("Right")
# Row 2k + r is key k, followed by the payoff r. The last row, -1, is no feedback.
_FEEDBACK = np.array(
    [[*key, right] for key in np.eye(KEYS) for right in (0, 1)] + [[0] * (KEYS + 1)], np.float32
)


@dataclass(frozen=True)
class MemoryLoad(BatchParadigm):
    """Learn by trial and error which of three keys goes with each picture, in sets of 2 to 6.

    Source study: Collins & Frank (2012), European Journal of Neuroscience, with pictures that we
        render ourselves. People saw each picture 9 to 15 times, until they met a criterion. Here
        each picture is shown nine times, the number that everyone reached; a recorded session keeps
        its length. In a browser, a block's preview lasts as long as feedback does (`--pace`, 1.2
        seconds by default) and cannot be paused, which is short for six pictures.
    Trial: One step: a picture, a key press, and feedback on whether the key was correct. A block of
        n pictures (the set size) begins with a preview step, which shows all n and asks nothing.
        The pictures then appear one at a time. As for people, a picture reappears after 1 to 2n - 1
        trials, with all delays about equally frequent. The numbers of pictures per key also follow
        the source study's proportions. No picture appears in two blocks. There are 18 blocks in
        random order, and no separate test.
    Observation: The stimulus is the picture, one-hot among the session's 66. On a preview step,
        which `start` marks, the entries of all the block's pictures are 1. The options are the
        keys, one-hot. The feedback is the pressed key, then 1 for correct or 0 for wrong.
    Action: The key, from 0 to 2.
    Reward: 1 for a correct answer.
    """

    CONDITIONS = ("standard",)
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("Always `test`.", choices=("test",), derived=True),
        "block": Column("The block, from 0.", 0),
        "set_size": Column("The number of pictures in the block.", 1, MAX_SET_SIZE),
        "first_picture": Column(
            "The block's first picture. The others have the next numbers, and 0 follows the last.",
            0,
            MAX_PICTURES - 1,
        ),
        "picture": Column("The picture shown; -1 on a block's opening step.", -1, MAX_PICTURES - 1),
        "key": Column("The picture's right key; -1 on a block's opening step.", -1, KEYS - 1),
    }
    INSTRUCTIONS = (
        "You will learn which of three buttons goes with each picture. Each block begins by "
        "showing you its new pictures. They then come one at a time, several times each.\n\n"
        "Choose a button, and you are told whether it was correct. At first you have to guess.\n\n"
        "A picture has one correct button, which never changes. Several pictures may share a "
        "button, and a button may have no picture. Get as many correct as you can."
    )
    LENGTH_OPTIONS = ("set_sizes", "showings")
    SHORT: ClassVar[Mapping[str, Any]] = {"set_sizes": "2 3 6", "showings": 7}

    shuffle_roles: bool = setting(
        True,
        "Randomise the pictures, their keys and all orders for each session. Otherwise all "
        "sessions are identical.",
    )
    set_sizes: Any = setting(  # noqa: RUF009
        "2 3 2 5 6 4 2 3 6 5 4 2 3 2 5 6 4 2",
        f"The number of pictures in each block, from 1 to {MAX_SET_SIZE}, as a list or as text.",
    )
    showings: int = setting(9, "Presentations of each picture.", low=1, high=100)
    pictures: int = setting(
        66,
        "The length of the one-hot stimulus. It grows if the blocks need more pictures.",
        low=1,
        high=MAX_PICTURES,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.set_sizes
        words = (
            re.findall(r"[^][,\s]+", given)
            if isinstance(given, str)
            else np.array(given, object).flat
        )
        sizes = [int(word) if str(word).isdecimal() else 0 for word in words]
        if (
            not (sizes and min(sizes) > 0 and max(sizes) <= MAX_SET_SIZE)
            or sum(sizes) > MAX_PICTURES
        ):
            raise UsageError(
                f"set_sizes={self.set_sizes!r:.80} must be whole numbers from 1 to {MAX_SET_SIZE} "
                f"that add up to at most {MAX_PICTURES:,}, such as 2,3,6."
            )
        object.__setattr__(self, "set_sizes", " ".join(map(str, sizes)))

    @property
    def sizes(self) -> Array:
        return np.array(self.set_sizes.split(), int)

    @property
    def width(self) -> int:
        """The number of entries in a stimulus."""
        return max(self.pictures, int(self.sizes.sum()))

    def task(self) -> Task:
        space = observation_space(vector(self.width), vector(KEYS), vector(KEYS + 1), options=KEYS)
        return Task(space, "earn")

    def n_steps(self) -> int:
        return int((1 + self.showings * self.sizes).sum())

    def draw_batch(self, streams: Streams) -> Batch:
        if not self.shuffle_roles:
            streams = Streams([np.random.default_rng(0) for _ in range(len(streams))])
        sizes, steps = self.sizes, self.n_steps()
        # The steps before the blocks are shuffled. An item is one of the session's pictures.
        lengths, first = 1 + self.showings * sizes, narrowed(sizes.cumsum() - sizes)
        block, slot = np.arange(len(sizes)).repeat(lengths), _mixed(sizes, self.showings, streams)
        item = own(_shuffled_items(sizes, streams), first[block, None].astype(np.int16) + slot)
        item |= slot >> 7  # -1 where the slot is; np.where is slow

        rank = streams.shuffled(np.arange(len(sizes)))
        turn = rank.argsort(axis=0)
        moved_by = lengths.cumsum()[turn] - lengths[turn].cumsum(axis=0)
        order = repeated(moved_by.astype(np.int32), lengths[turn])
        order += np.arange(steps, dtype=np.int32)[:, None]
        item = own(item, order)
        # Neighbouring pictures are the least alike, so the numbers are turned and not shuffled.
        turned = (np.arange(self.width)[:, None] + streams.integers(self.width, 1)) % self.width
        none = np.full((1, len(streams)), -1, np.int8)
        pictures, keys = (
            np.vstack([narrowed(table), none]) for table in (turned, _keys(sizes, streams))
        )
        return {
            "phase": np.full((steps, 1), "test"),
            "block": own(rank[block], order),
            "set_size": narrowed(sizes[block]).take(order),
            "first_picture": own(pictures, first[block].take(order)),
            "picture": own(pictures, item),
            "key": own(keys, item),
        }

    def script_batch(self, schedule: Batch) -> Script:
        picture, key, width = schedule["picture"], schedule["key"], self.width
        asked = picture >= 0
        idle = asked.astype(np.int8) - 1  # -1 on an opening step, and otherwise 0
        # A stimulus is a run of pictures: its length, and where it starts.
        opening = schedule["set_size"].astype(np.int16) * width + schedule["first_picture"]
        runs = _runs(width, int(schedule["set_size"].max()))
        feedback: Any = [
            rows_of(_FEEDBACK, (key == k) + np.int8(2 * k) | idle) for k in range(KEYS)
        ]
        seen: Batch = {
            "stimulus": rows_of(runs, np.where(asked, picture, opening - width)),
            **{f"option_{k}": one_hot_rows(k | idle, KEYS) for k in range(KEYS)},
            "asked": asked,
            "start": ~asked,
            "feedback": feedback[0],
            "feedback_shown": asked,
        }
        here = np.indices(asked.shape, sparse=True)[0]
        forks = [Fork(here, {"feedback": feedback[k], "chosen": k | idle}, k) for k in (1, 2)]
        rewards: Any = one_hot_rows(key, KEYS)
        return Script(seen, rewards, schedule | {"correct_action": key, "chosen": idle}, forks)

    def complete(self, schedule: Schedule) -> Schedule:
        picture, first = schedule["picture"], schedule["first_picture"]
        refuse(
            np.maximum(np.maximum(picture, first) + 1, schedule["set_size"]) > self.width,
            f"there are more pictures than {self.width}. Raise the option pictures.",
        )
        refuse((picture < 0) != (schedule["key"] < 0), "use -1 in picture and key, or in neither.")
        refuse(
            (picture >= 0) & ((picture - first) % self.width >= schedule["set_size"]),
            "picture is not among the block's, which are set_size numbers from first_picture on.",
        )
        return super().complete(schedule)

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """A block opens once, and a picture keeps its key."""
        block, picture = schedule["block"], schedule["picture"]
        refuse(
            (previous(block) < 0) != (picture < 0),
            "a block lacks its opening step, on which picture is -1, or has a second one. For a "
            "table with a row a trial, leave out first_picture.",
        )
        refuse(
            changed(schedule["key"], previous(block, picture)),
            "the picture has another key than before. That column must hold the right key, and "
            "not the one pressed.",
        )

    def needed_options(self, recorded: Mapping[str, Array]) -> dict[str, Any]:
        needed = int(np.max(recorded.get("picture", 0))) + 1
        return {"pictures": needed} if needed > self.width else {}

    def trial_types(self, schedule: Schedule) -> Array:
        """People should answer alike at the same showing of a picture in an equally large set."""
        earlier, showing = previous(schedule["block"], schedule["picture"]), [0]
        for step in earlier.tolist():
            showing.append(showing[step + 1] + 1)
        return np.column_stack([schedule["set_size"], showing[1:]])

    def common_steps(self, schedule: Schedule) -> Array:
        """A recorded block went on beyond `showings` only if its criterion was not yet met."""
        step = np.arange(len(schedule["picture"]))
        opening = np.maximum.accumulate(step * (schedule["picture"] < 0))
        return step - opening <= self.showings * schedule["set_size"].astype(int)

    def relabelled(self, schedule: Schedule, rng: np.random.Generator) -> Schedule:
        """Pictures change places within their block, and all numbers are turned."""
        if not self.shuffle_roles:
            return schedule
        picture, first = schedule["picture"], schedule["first_picture"]
        place, turn = (picture - first) % self.width, int(rng.integers(self.width))
        for block, size in dict(zip(schedule["block"], schedule["set_size"], strict=True)).items():
            shown = (schedule["block"] == block) & (picture >= 0)
            place[shown] = rng.permutation(size)[place[shown]]
        first = (first.astype(int) + turn) % self.width
        picture = np.where(picture < 0, -1, (first + place) % self.width)
        return schedule | {"picture": picture, "first_picture": first}

    def view(self, info: Mapping[str, Any]) -> View:
        names, notice = info.get("names", 0), f"Block {info['block'] + 1} has new pictures."
        if info["picture"] < 0:
            shown = [(info["first_picture"] + i) % self.width for i in range(info["set_size"])]
            words = ", ".join(picture_sets.name(each, names) for each in shown)
            pictures = LazyTile(words, partial(picture_sets.draw, shown))
            return View("This block's pictures are:", pictures, notice=notice)
        picture = LazyTile(
            picture_sets.name(info["picture"], names), partial(picture_sets.draw, [info["picture"]])
        )
        verdict = Tile("Correct" if info["chosen"] == info["key"] else "Wrong")
        return View("Which button goes with this picture?", picture, _KEY_TILES, verdict, notice)


def _shuffled_items(sizes: Array, streams: Streams) -> Array:
    """Return the items of one block after another, in a random order within each block."""
    block = np.repeat(np.arange(len(sizes)), sizes)
    return streams.shuffled_within(np.arange(len(block)), block[:, None])


def _keys(sizes: Array, streams: Streams) -> Array:
    """Return each item's key. The blocks of one size take that size's splits in turn."""
    dealt = np.empty((sizes.sum(), _CYCLE), np.int8)  # a column for each split to begin with
    for block, (size, end) in enumerate(zip(sizes.tolist(), sizes.cumsum(), strict=True)):
        splits: Any = _SPLITS.get(size) or [np.bincount(np.arange(size) % KEYS, minlength=KEYS)]
        keys = np.array([np.arange(KEYS).repeat(split) for split in splits])
        turns = np.arange(_CYCLE) + np.count_nonzero(sizes[:block] == size)
        dealt[end - size : end] = keys[turns % len(splits)].T
    renamed = streams.integers(len(_KEY_ORDERS), len(sizes)).repeat(sizes, axis=0)
    return _KEY_ORDERS[renamed, dealt[_shuffled_items(sizes, streams), streams.integers(_CYCLE, 1)]]


def _mixed(sizes: Array, showings: int, streams: Streams) -> Array:
    """Return which of its block's pictures each step shows, with -1 on an opening step.

    A picture that has waited 2n - 1 trials comes next. Otherwise its weight doubles with each
    showing that it has left, and is quartered for each time that the block has had its delay.
    These two factors match the delays, and the pictures' even progress, in collins2012.
    """
    lengths, most = 1 + showings * sizes, sizes.max()
    draws, opening = 1 - streams.random(lengths.sum()), lengths.cumsum() - lengths
    shown = np.full(draws.shape, -1, np.int8)
    # All blocks advance together. A lane is one block of one session; the longest come first.
    blocks = np.argsort(-sizes)
    size, opening = sizes[blocks].repeat(len(streams)), opening[blocks]
    lanes, slots = np.arange(len(size)), np.arange(most)[:, None]
    by_delay = np.ones((2 * most, len(lanes)))
    by_delay[0], by_delay[2 * size - 1, lanes] = 0, np.inf
    by_left = np.full((most, len(lanes)), 2.0**showings)
    # Each picture's delay, as a flat index into `by_delay`. It rests at 0 after the last showing.
    ageing = len(lanes) * (slots < size)
    delay = lanes + (slots + 1) * ageing
    for trial in range(1, lengths.max()):
        step = opening[: np.count_nonzero(trial < lengths)] + trial
        live = len(step) * len(streams)
        weights = by_delay.take(delay[:, :live])
        weights *= by_left[:, :live]
        sums = running_total(weights)
        slot = (sums < draws[step].ravel() * sums[-1]).sum(axis=0, dtype=np.int8)
        shown[step] = slot.reshape(len(step), -1)
        taken = slot.astype(np.intp) * len(lanes) + lanes[:live]
        weight = by_left.take(taken)
        by_delay.ravel()[delay.take(taken)] *= 1 - 0.75 * (weight < 2.0**showings)
        by_left.ravel()[taken], delay.ravel()[taken] = weight / 2, lanes[:live]
        ageing.ravel()[taken.compress(weight == 2)] = 0
        delay[:, :live] += ageing[:, :live]
    return shown


@lru_cache(4)
def _runs(width: int, longest: int) -> Array:
    """Return the stimuli. In row i, `1 + i // width` entries are on, from `i % width`."""
    entries = np.arange(width)
    lead = (entries - entries[:, None]) % width
    return np.concatenate([lead <= more for more in range(longest)], dtype=np.float32)
