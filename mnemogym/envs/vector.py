"""Many sessions of any paradigm as a native Gymnasium vector environment."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mnemogym.envs import text
from mnemogym.envs.batch import OneStream, Streams, largest
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.responding import Format, Session, infos_of, observations_of
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.single import (
    SessionEnv,
    check_flags,
    given_schedule,
    numeric,
    open_paradigms,
    valid,
)
from mnemogym.envs.text import Row
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Array, Observation, Task

MAX_BYTES = 32_000_000_000  # for all members, by an estimate that is generous to our paradigms
_SHARED = (
    "paradigm",
    "task",
    "observation_space",
    "action_space",
    "render_mode",
    "metadata",
    "spec",
)
_USE_SYNC = 'For separate environments, pass vectorization_mode="sync" to gym.make_vec.'


class _Group(NamedTuple):
    """Members that began their sessions on the same step, in the same condition."""

    members: Array
    sessions: Sessions


class _InGroups:
    """The members' sessions, where they have scripts. A whole group moves in one NumPy call."""

    def __init__(self, size: int, limit: float):
        self._size, self._limit = size, limit
        self._groups: list[_Group] = []
        self._places = np.arange(size)  # of each member, among those of all groups in a row

    def clear(self) -> None:
        self._groups = []

    def begin(self, members: Array, paradigm: Paradigm, source: Streams | Schedule) -> None:
        """Give some members new sessions, and let the others go on."""
        if isinstance(source, Streams):
            sessions = Sessions.drawn(paradigm, source)
        else:
            sessions = Sessions.of(paradigm, [source] * len(members))
        groups = [*self._groups, _Group(members, sessions)]
        # A member belongs to the latest group that lists it.
        latest = np.full(self._size, len(groups) - 1)
        for i, group in enumerate(groups):
            latest[group.members] = i
        self._groups = [groups[i] for i in np.unique(latest)]
        listed = np.concatenate([group.members for group in self._groups])
        self._places[listed] = np.arange(len(listed))

    def advance(self, actions: Array) -> tuple[Array, bool]:
        """Return the rewards, and whether a session may have ended."""
        rewards, ending = [], False
        for members, sessions in self._groups:
            end = min(sessions.steps, self._limit)
            if sessions.t < end:
                rewards.append(
                    sessions.take(actions if len(members) == self._size else actions[members])
                )
                ending |= sessions.t == end or sessions.ragged
            else:
                rewards.append(np.zeros(len(members)))
        return self._by_member(rewards).astype(np.float64, copy=False), ending

    def endings(self) -> tuple[Array, Array]:
        """Return which members' sessions are over, and which have reached the limit of steps."""
        over = [sessions.lengths == sessions.t for _, sessions in self._groups]
        cut = [np.full(len(sessions), sessions.t == self._limit) for _, sessions in self._groups]
        return self._by_member(over), self._by_member(cut)

    def observe(self) -> Observation:
        return self._gathered(Sessions.observe)

    def info(self) -> dict[str, Array]:
        return self._gathered(Sessions.info)

    def rows(self) -> list[tuple[Paradigm, Row | None, Row | None]]:
        seats = [(sessions, i) for _, sessions in self._groups for i in range(len(sessions))]
        return [(s.paradigm, *s.rows(i)) for s, i in (seats[place] for place in self._places)]

    def _by_member(self, parts: Sequence[Array]) -> Array:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[self._places]

    def _gathered(self, read: Callable[[Sessions], dict[str, Array]]) -> dict[str, Array]:
        if len(self._groups) == 1:
            return read(self._groups[0].sessions)
        parts = [read(sessions) for _, sessions in self._groups]
        return {key: self._by_member([part[key] for part in parts]) for key in parts[0]}


class _OneByOne:
    """The same for sessions that respond. They end at different times, so groups would crumble."""

    def __init__(self, size: int, limit: float, task: Task):
        self._limit, self._format = limit, Format(task)
        self._each: list[Any] = [None] * size

    def clear(self) -> None:
        self._each = [None] * len(self._each)

    def begin(self, members: Array, paradigm: Paradigm, source: Streams | Schedule) -> None:
        if isinstance(source, Streams):
            schedules = paradigm.draw_each(source.rngs)
        else:
            schedules = [source] * len(members)
        for member, schedule in zip(members.tolist(), schedules, strict=True):
            self._each[member] = Session(paradigm, self._format, schedule)

    def advance(self, actions: Array) -> tuple[Array, bool]:
        rewards, ending, limit = [], False, self._limit
        for session, action in zip(self._each, actions.tolist(), strict=True):
            t = len(session.actions)
            rewards.append(session.take(action) if t < limit else 0.0)
            ending = ending or session.over or t + 1 == limit
        return np.array(rewards), ending

    def endings(self) -> tuple[Array, Array]:
        over = np.array([session.over for session in self._each])
        return over, np.array([len(session.actions) == self._limit for session in self._each])

    def observe(self) -> Observation:
        return observations_of(self._each)

    def info(self) -> dict[str, Array]:
        return infos_of(self._each)

    def rows(self) -> list[tuple[Paradigm, Row | None, Row | None]]:
        return [(session.paradigm, *session.rows()) for session in self._each]


class SessionVectorEnv(VectorEnv):
    """Equal, step for step, to `SyncVectorEnv` over single environments with the same seeds.

    It takes the arguments of a single environment, and these.

    Args:
        num_envs: The number of members.
        draw: `apart` gives each member a generator of its own. With `together`, one generator
            draws them all: that is faster, but a member no longer equals a single environment.
        autoreset_mode: Gymnasium's `AutoresetMode`, or its value.
        max_episode_steps: Truncates every session, as `TimeLimit` does. Deferred rewards are
            paid on that step.
    """

    def __init__(
        self,
        paradigm: str | Paradigm,
        num_envs: int = 1,
        render_mode: str | None = None,
        *,
        conditions: str | Sequence[str] | None = None,
        numeric_info: bool = False,
        defer_rewards: bool = False,
        draw: Literal["apart", "together"] = "apart",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **options: Any,
    ):
        modes = [mode.value for mode in AutoresetMode]
        if autoreset_mode not in (*modes, *AutoresetMode):
            raise unknown("autoreset_mode", str(autoreset_mode), modes)
        if draw not in ("apart", "together"):
            raise unknown("draw", draw, ["apart", "together"])
        check_flags(numeric_info=numeric_info, defer_rewards=defer_rewards)
        self._paradigms = open_paradigms(paradigm, options, conditions, render_mode)
        self.paradigm = self._paradigms[0]
        _check_members(num_envs, max(each.session_bytes() for each in self._paradigms))
        self.task = self.paradigm.task()
        self.num_envs, self.render_mode = num_envs, render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = SessionEnv.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = self.task.observation_space
        self._actions = self.task.n_options
        self.single_action_space = gym.spaces.Discrete(self._actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._numeric, self._together = numeric_info, draw == "together"
        limit = max_episode_steps if max_episode_steps and max_episode_steps > 0 else np.inf
        self._seeded: list[Any] = [None] * (1 if self._together else num_envs)  # (generator, seed)
        self._members = (
            _OneByOne(num_envs, limit, self.task)
            if self.paradigm.responds
            else _InGroups(num_envs, limit)
        )
        self._defer, self._held = defer_rewards, np.zeros(num_envs)
        self._choices = [-1] * num_envs  # on the last step, for `render`
        self._begun = False
        self._ended: Array | None = None  # the members that wait for a reset
        self._masks: list[str] = []
        self._everyone = np.ones((0, num_envs), bool)  # a row for each of those keys

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """The generator of each member, or the one that draws them together."""
        return tuple(self._generator(i) for i in range(len(self._seeded)))

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(self._seeded[i][1] for i, _ in enumerate(self.np_random))

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        options = dict(options or {})
        mask = self._checked_mask(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        schedule = given_schedule(self.paradigm, options)
        if seed is not None:
            self._seed(seed, mask)
        self._begin(mask, schedule)
        return self._members.observe(), self._info(mask)

    def step(self, actions: Any) -> tuple[Observation, Array, Array, Array, dict[str, Any]]:
        waiting, size = self._ended, self.num_envs
        if not self._begun or (
            waiting is not None and self.autoreset_mode is AutoresetMode.DISABLED
        ):
            raise gym.error.ResetNeeded("No session is under way. Call reset() to start one.")
        actions = np.asarray(actions)
        if (
            actions.shape != (size,)
            or actions.dtype.kind not in "iu"
            or largest((actions := actions.astype(np.int64, copy=False)).view(np.uint64))
            >= self._actions
        ):
            raise UsageError(f"Give {size} actions, each {valid(self._actions)}.")
        if self.render_mode:
            self._choices = actions.tolist()
        members = self._members
        reward, ending = members.advance(actions)
        terminated, truncated = (
            members.endings() if ending else (np.zeros(size, bool), np.zeros(size, bool))
        )
        if waiting is not None:
            terminated, truncated = terminated & ~waiting, truncated & ~waiting
            self._begin(waiting)
        observation, info = members.observe(), self._info()
        if self._defer:
            paid = np.where(observation["feedback_shown"][:, 0], reward, 0.0)
            self._held += reward - paid
            reward = paid + np.where(terminated | truncated, self._held, 0.0) if ending else paid
        if ending and np.count_nonzero(ended := terminated | truncated):
            self._ended = ended
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                final = _final(observation, info, ended)
                self._begin(ended)
                observation, info = members.observe(), self._info() | final
        return observation, reward, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        if self.render_mode is None:
            return (None,) * self.num_envs
        if not self._begun:
            raise gym.error.ResetNeeded("No session is under way. Call reset() to start one.")
        steps = zip(self._members.rows(), self._choices, strict=True)
        return tuple(text.render(*rows, choice, self.render_mode) for rows, choice in steps)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return each member's frame for `render`, or each member's value of an attribute.

        The members are no separate objects, so they have no other methods.
        """
        if name == "render":
            return self.render(*args, **kwargs)
        if name in ("np_random", "np_random_seed"):
            return getattr(self, name) * (self.num_envs if self._together else 1)
        if name == "paradigm" and self._begun:
            return tuple(paradigm for paradigm, *_ in self._members.rows())
        if name not in _SHARED:
            raise AttributeError(
                f"The members of a native vector environment have no {name!r}, only render, "
                f"np_random, np_random_seed, {', '.join(_SHARED)}. {_USE_SYNC}"
            )
        value = getattr(self, f"single_{name}" if name.endswith("_space") else name)
        return (SessionEnv.metadata if name == "metadata" else value,) * self.num_envs

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set `render_mode`, which the members share. Nothing else of theirs can be set."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if name != "render_mode" or len(each) != self.num_envs or len(set(each)) > 1:
            raise UsageError(
                "A native vector environment can set only render_mode, to one value for all "
                f"{self.num_envs} members. {_USE_SYNC}"
            )
        if each[0] not in (None, *(modes := self.metadata["render_modes"])):
            raise unknown("render_mode", each[0], modes)
        self.render_mode = each[0]

    def _checked_mask(self, mask: Any) -> Array:
        if not isinstance(mask, np.ndarray) or mask.dtype != bool:
            raise TypeError("options['reset_mask'] must be a NumPy array of dtype bool.")
        if mask.shape != (self.num_envs,) or not mask.any():
            raise UsageError(
                f"reset_mask needs {self.num_envs} entries, at least one of them True."
            )
        if not (self._begun or mask.all()):
            raise gym.error.ResetNeeded("Reset all members once, before you reset only some.")
        return mask

    def _seed(self, seed: int | Sequence[int | None], mask: Array) -> None:
        if isinstance(seed, int | np.integer):
            seeds: Sequence[int | None] = range(seed, seed + len(self._seeded))  # Gymnasium's rule
        elif self._together:
            raise UsageError("With draw='together' there is one generator. Give one seed.")
        elif len(seeds := seed) != self.num_envs:
            raise UsageError(f"Got {len(seeds)} seeds. Give one, or {self.num_envs}.")
        for i, one in enumerate(seeds):
            if one is not None and (self._together or mask[i]):
                self._seeded[i] = np_random(one)

    def _generator(self, member: int) -> np.random.Generator:
        self._seeded[member] = self._seeded[member] or np_random(None)
        return self._seeded[member][0]

    def _streams(self, members: Array) -> Streams:
        if self._together:
            return OneStream(self._generator(0), len(members))
        return Streams([self._generator(member) for member in members.tolist()])

    def _begin(self, mask: Array, schedule: Schedule | None = None) -> None:
        """Start new sessions for some members, and let the others go on."""
        members = np.flatnonzero(mask)
        self._held[members] = 0
        if len(members) == self.num_envs:
            self._members.clear()  # frees the old sessions before the new ones are drawn
            self._begun = False
        if schedule is not None:
            self._members.begin(members, self.paradigm, schedule)
        else:
            conditions = np.zeros(len(members), int)
            if len(self._paradigms) > 1:
                conditions = self._streams(members).integers(len(self._paradigms), 1)[0]
            for condition, paradigm in enumerate(self._paradigms):
                if len(some := members[conditions == condition]):
                    self._members.begin(some, paradigm, self._streams(some))
        self._begun = True
        if self._ended is not None:
            still = self._ended & ~mask
            self._ended = still if still.any() else None

    def _info(self, mask: Array | None = None) -> dict[str, Any]:
        """Gymnasium pairs each key of a vector `info` with a mask of the members that have it."""
        info = self._members.info()
        if self._numeric:
            info = numeric(self.paradigm, info)
        if not self._masks:
            self._masks = [f"_{key}" for key in info]
            self._everyone = np.ones((len(info), self.num_envs), bool)
        masks = self._everyone.copy() if mask is None else self._everyone & mask
        info.update(zip(self._masks, masks))  # noqa: B905 (`strict` costs an IndexError)
        return info


def _final(observation: Observation, info: dict[str, Array], ended: Array) -> dict[str, Any]:
    """Return what `info` keeps of the sessions that end, when the next begin on the same step."""
    last = np.full(len(ended), None)
    for member in np.flatnonzero(ended):
        last[member] = {key: values[member] for key, values in observation.items()}
    masked = {key: ended.copy() if key.startswith("_") else values for key, values in info.items()}
    return {
        "final_obs": last,
        "_final_obs": ended.copy(),
        "final_info": masked,
        "_final_info": ended.copy(),
    }


def _check_members(count: int, session_bytes: int) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise UsageError(f"num_envs={count!r} must be a whole number, at least 1.")
    if count * session_bytes > MAX_BYTES:
        raise UsageError(
            f"{count:,} members could take {count * session_bytes / 1e9:,.0f} GB, and the limit is "
            f"{MAX_BYTES / 1e9:.0f} GB. Use at most {MAX_BYTES // session_bytes:,}, or shorter "
            "sessions."
        )
