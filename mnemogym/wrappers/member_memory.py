"""The store of `EpisodicMemory` for one environment: its keys, values and observations."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.memory.store import Store, recalled_payoffs
from mnemogym.wrappers.cards import goal_of, options_of

ENCODE = 0
_BY_NO_ACTION = -2  # in place of the step that encoded a memory; -1 means that none was found
_ADDED_BY = {"familiarity": "Familiarity", "colour_averages": "ColourAverages"}

Key = Callable[[Any], ArrayLike]


class Rewards:
    """The memories of any environment: an observation and an action, with the reward.

    Attributes:
        cues: The number of look-ups in one retrieval.
        values: The bounds of what one look-up shows.
    """

    def __init__(self, space: Any, actions: int, key: Key | None):
        self.space, self.key = space, key
        self.cues, self.values = actions, spaces.Box(-np.inf, np.inf, (1,))

    def asked(self, seen: Any) -> bool:
        return True

    def situation(self, seen: Any) -> bytes:
        """Return the part of an observation that a memory must match."""
        part = np.asarray(self.key(seen) if self.key else self.default_key(seen))
        return (part + 0).tobytes()  # adding turns -0.0 into 0.0

    def default_key(self, seen: Any) -> Any:
        return spaces.flatten(self.space, seen)

    def items(self, seen: Any) -> Sequence[Hashable]:
        """Return what is looked up in this situation."""
        return range(self.cues)

    def outcome(self, action: Any, reward: float, after: Any) -> tuple[Hashable, Any] | None:
        """Return the item and the value that a step leaves to encode, if any."""
        return int(action), reward

    def show(self, found: Array, values: Array) -> Array:
        return np.concatenate([found, values.ravel()])


class Associations(Rewards):
    """The memories of a task whose goal is to match: a stimulus, with the feedback after it."""

    def __init__(self, space: Any, actions: int, key: Key | None):
        super().__init__(space, 1, key)
        self.values = space["feedback"]

    def asked(self, seen: Any) -> bool:
        return bool(seen["asked"][0])

    def default_key(self, seen: Any) -> Any:
        return seen["stimulus"]

    def outcome(self, action: Any, reward: float, after: Any) -> tuple[Hashable, Any] | None:
        return (0, after["feedback"].flatten()) if after["feedback_shown"][0] else None


class Payoffs(Associations):
    """The memories of a task whose goal is to earn: an option, with its payoff (Figure 1a)."""

    def __init__(self, space: Any, actions: int, key: Key | None):
        super().__init__(space, actions, key)
        self.options = options_of(space.spaces)
        self.cues, self.values = len(self.options), spaces.Box(-1, 1, (1,))

    def situation(self, seen: Any) -> bytes:
        return super().situation(seen) if self.key else b""

    def items(self, seen: Any) -> Sequence[Hashable]:
        return [seen[key].tobytes() for key in self.options]

    def outcome(self, action: Any, reward: float, after: Any) -> tuple[Hashable, Any] | None:
        feedback = after["feedback"]
        return (feedback[:-1].tobytes(), feedback[-1]) if after["feedback_shown"][0] else None

    def show(self, found: Array, values: Array) -> Array:
        return recalled_payoffs(found, values[:, 0])


class MemberMemory:
    """A store, and the two views of a trial. `EpisodicMemory` describes the arguments.

    Attributes:
        space: The space of both views.
        passive: Whether the present step asks nothing, and is encoded without a decision.
    """

    def __init__(
        self,
        space: gym.Space,
        actions: gym.Space,
        cues: Sequence[str] | None,
        evidence: Sequence[str] | None,
        key: Key | None,
        skip: bool,
    ):
        if not isinstance(actions, spaces.Discrete) or actions.start or actions.n < 2:
            raise UsageError(
                f"EpisodicMemory needs two or more Discrete actions from 0, not {actions}. For a "
                "Box, apply gymnasium.wrappers.DiscretizeAction first."
            )
        if not (key is None or callable(key)):
            raise UsageError(
                f"key={key!r} must be a function of the observation, such as "
                "lambda observation: observation['stimulus']."
            )
        if not space.is_np_flattenable:
            raise UsageError(f"EpisodicMemory needs observations of a fixed size, not {space}.")
        goal, self._skip = goal_of(space), skip
        kind = {"earn": Payoffs, "match": Associations, None: Rewards}[goal]
        self._kind = kind(space, int(actions.n), key)
        self._named = isinstance(space, spaces.Dict)
        self._parts = (
            dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
        )
        if cues is None and "familiarity" in self._parts:
            cues = ["familiarity"]
        if evidence is None and cues is not None and goal == "earn":
            evidence = [name for name in ("colour_averages",) if name in self._parts]
        self._cues, self._evidence = self._names(cues), self._names(evidence)
        before = [self._parts[name] for name in self._cues]
        after = [
            spaces.Box(-1, 1, (self._kind.cues,)),
            *[self._kind.values] * self._kind.cues,
            *(self._parts[name] for name in self._evidence),
        ]
        self.space = _joined([spaces.Box(0, 1, (1,)), *before, *after])
        self._no_cues, self._no_evidence = (
            np.zeros(sum(map(spaces.flatdim, part)), np.float32) for part in (before, after)
        )
        values = np.zeros((self._kind.cues, spaces.flatdim(self._kind.values)), np.float32)
        self._nothing = values, np.full(self._kind.cues, -1)

    def begin(self, seen: Any) -> None:
        """Start a session with an empty store."""
        self._store, self._step = Store(), 0
        self._see(seen)

    def remember(self, action: Any) -> None:
        """Take the action of the memory step."""
        self._encoding = action == ENCODE
        if not (self._encoding or self.passive):
            cues = [(self._situation, item) for item in self._kind.items(self._seen)]
            self._values, self._encoded_at = (blank.copy() for blank in self._nothing)
            self._store.retrieve(cues, self._values, self._encoded_at)
        self._step += 1

    def choose(self, action: Any, reward: float, after: Any) -> Array:
        """Take in the result of the choice step, and return `encoded_ago`."""
        ago = np.where(self._encoded_at >= 0, self._step - self._encoded_at, -1)
        self.follow(action, reward, after)
        self._step += 1
        return ago

    def follow(self, action: Any, reward: float, after: Any) -> None:
        """Take in a step of the environment."""
        if (self._encoding or self.passive) and (new := self._kind.outcome(action, reward, after)):
            step = _BY_NO_ACTION if self.passive else self._step - 1
            self._store.encode((self._situation, new[0]), new[1], step)
        self._see(after)

    def memory_view(self) -> Array:
        view = [[0], *self._flat(self._cues), self._no_evidence]
        return np.concatenate(view, dtype=np.float32)

    def choice_view(self) -> Array:
        recalled = self._kind.show(self._encoded_at != -1, self._values)
        view: list[Any] = [[1], self._no_cues, recalled, *self._flat(self._evidence)]
        return np.concatenate(view, dtype=np.float32)

    def no_credit(self) -> Array:
        """Return the `encoded_ago` of a step that follows no retrieval."""
        return self._nothing[1].copy()

    def _see(self, seen: Any) -> None:
        # The situation is taken now, because an environment may overwrite its observation.
        self._seen, self._situation = seen, self._kind.situation(seen)
        self.passive = self._skip and not self._kind.asked(seen)
        self._encoding = False
        self._values, self._encoded_at = self._nothing

    def _flat(self, names: Sequence[str]) -> list[Any]:
        seen = self._seen if self._named else {"observation": self._seen}
        return [spaces.flatten(self._parts[name], seen[name]) for name in names]

    def _names(self, names: Sequence[str] | None) -> tuple[str, ...]:
        if names is None:
            return tuple(self._parts)
        names = (names,) if isinstance(names, str) else tuple(names)
        for name in names:
            if name not in self._parts:
                fix = (
                    f"Put {_ADDED_BY[name]} inside it, or choose" if name in _ADDED_BY else "Choose"
                )
                raise UsageError(
                    f"EpisodicMemory finds no {name!r} in the observation. "
                    f"{fix} from: {', '.join(self._parts)}."
                )
        return names


def _joined(parts: Sequence[gym.Space]) -> spaces.Box:
    """Return one float32 `Box`. It includes 0, which each entry is on one of the two steps."""
    boxes: list[Any] = [spaces.flatten_space(part) for part in parts]
    low = np.concatenate([np.minimum(box.low, 0) for box in boxes], dtype=np.float32)
    high = np.concatenate([np.maximum(box.high, 0) for box in boxes], dtype=np.float32)
    return spaces.Box(low, high, dtype=np.float32)
