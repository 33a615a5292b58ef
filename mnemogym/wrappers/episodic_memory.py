"""An external episodic memory, with encoding and retrieving as actions."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.wrappers.calls import PassesCalls
from mnemogym.wrappers.cards import autoreset_mode, reset_mask
from mnemogym.wrappers.member_memory import Key, MemberMemory

Info = dict[str, Any]

_NO_CHOICE = "The session asks for no choice. Give it at least one trial."
_NO_SESSION = "No session is under way. Call reset() to start one."
_ONCE = ("final_obs", "final_info", "episode")  # the keys of `info` that report an ending


class EpisodicMemory(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Give a policy an external key-value memory, with encoding and retrieval as actions.

    Each trial becomes two steps. On the memory step, action 0 encodes (stores) this trial's
    outcome, any other action retrieves, and the reward is 0. On the choice step, the action and the
    reward are those of the wrapped environment. What is stored depends on the task:

    | Task | Stored | Looked up | Retrieved value |
    |---|---|---|---|
    | Goal `earn` | The option in the feedback, with its payoff v | Each option | 2v - 1 |
    | Goal `match` | The stimulus, with the feedback after it | The stimulus | The feedback |
    | Any other | The observation and the action, with the reward | Each action | The reward |

    The observation is one `Box` that concatenates five parts: a flag that is 1 on a choice step;
    the `cues`; a flag for each look-up that found a memory; the retrieved values; and the
    `evidence`. The cues are zeros on a choice step, and the other parts are zeros on a memory step.

    `info` gains two keys. `choosing` is 1 if the next step is a choice step. After a choice,
    `encoded_ago` has, for each retrieved memory, the number of steps since the action that encoded
    it. Its other entries are -1.

    Args:
        env: An environment with `Discrete` actions. For a vector environment, a
            `VectorEpisodicMemory` is returned.
        cues: The observation keys to show on the memory step. Default: `familiarity` if the
            observation has it, and otherwise the whole observation.
        evidence: The observation keys to show on the choice step. Default: the whole observation.
            But in an `earn` task with `cues` or `familiarity`, the default is only
            `colour_averages`, or nothing if that key is absent.
        key: A function from an observation to the memory key, an array that must match exactly for
            retrieval. It replaces the stimulus or the observation in the table above. In an `earn`
            task, both this key and the option must match.
        skip: Whether to skip the steps that ask for no response, and store their feedback
            automatically.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(env, VectorEnv):
            return VectorEpisodicMemory(env, *args, **kwargs)
        return super().__new__(cls)

    def __init__(
        self,
        env: gym.Env,
        cues: Sequence[str] | None = None,
        evidence: Sequence[str] | None = None,
        key: Key | None = None,
        skip: bool = True,
    ):
        gym.utils.RecordConstructorArgs.__init__(
            self, cues=cues, evidence=evidence, key=key, skip=skip
        )
        gym.Wrapper.__init__(self, env)
        self._memory = MemberMemory(
            env.observation_space, env.action_space, cues, evidence, key, skip
        )
        self.observation_space = self._memory.space
        self._over, self._choosing = True, False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        seen, self._info = self.env.reset(seed=seed, options=options)
        self._memory.begin(seen)
        self._choosing, self._over = False, any(self._skip_to_a_question()[1:])
        if self._over:
            raise UsageError(_NO_CHOICE)
        return self._memory.memory_view(), self._news(self._memory.no_credit())

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        if self._over:
            raise gym.error.ResetNeeded(_NO_SESSION)
        return self._choose(action) if self._choosing else self._remember(action)

    def _remember(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        if not self.action_space.contains(action):
            raise UsageError(f"The action {action!r} is not valid. Use 0 to encode, 1 to retrieve.")
        self._memory.remember(action)
        self._choosing = True
        return self._memory.choice_view(), 0.0, False, False, self._news(self._memory.no_credit())

    def _choose(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        seen, reward, terminated, truncated, self._info = self.env.step(action)
        paid = float(reward)
        ago = self._memory.choose(action, paid, seen)
        if not (terminated or truncated):
            meanwhile, terminated, truncated = self._skip_to_a_question()
            paid += meanwhile
        self._choosing, self._over = False, terminated or truncated
        return self._memory.memory_view(), paid, terminated, truncated, self._news(ago)

    def _skip_to_a_question(self) -> tuple[float, bool, bool]:
        paid, terminated, truncated = 0.0, False, False
        while self._memory.passive and not (terminated or truncated):
            seen, reward, terminated, truncated, self._info = self.env.step(0)
            self._memory.follow(0, float(reward), seen)
            paid += float(reward)
        return paid, terminated, truncated

    def _news(self, encoded_ago: Array) -> Info:
        return self._info | {"choosing": int(self._choosing), "encoded_ago": encoded_ago}


class VectorEpisodicMemory(PassesCalls, VectorWrapper):
    """`EpisodicMemory` for a vector environment, in any autoreset mode.

    All sub-environments take their memory steps together, and their choice steps together. While
    their sessions stay aligned, each behaves as under `EpisodicMemory`. Otherwise there are three
    differences:

    - A step that asks for no response is skipped only if no sub-environment asks for one. If it is
      not skipped, the actions on it have no effect.
    - Under `NEXT_STEP`, a sub-environment that ends before the others begins its next episode with
      an empty choice step, whose action has no effect.
    - A sub-environment that is reset between the others' two steps begins with its choice step.
    """

    def __init__(
        self,
        env: VectorEnv,
        cues: Sequence[str] | None = None,
        evidence: Sequence[str] | None = None,
        key: Key | None = None,
        skip: bool = True,
    ):
        super().__init__(env)
        spaces = env.single_observation_space, env.single_action_space
        memory = MemberMemory(*spaces, cues, evidence, key, skip)
        self._memories = [copy(memory) for _ in range(self.num_envs)]
        self.single_observation_space = memory.space
        self.observation_space = batch_space(memory.space, self.num_envs)
        self._mode = autoreset_mode(env)
        self._ended = np.zeros(self.num_envs, bool)  # the members that wait for a reset
        self._begun, self._choosing = False, False
        self._empty_choice = np.eye(1, len(memory.space.low), dtype=np.float32)[0]

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Array, Info]:
        fresh = reset_mask(self, options)
        if not (self._begun or np.all(fresh)):
            raise gym.error.ResetNeeded("Reset all members once, before you reset only some.")
        observation, info = self.env.reset(seed=seed, options=options)
        for i, seen in enumerate(iterate(self.env.observation_space, observation)):
            if fresh[i]:
                self._memories[i].begin(seen)
        self._ended &= ~fresh
        if fresh.all():
            self._begun, self._choosing, self._info = True, False, info
            if self._all_passive():
                self._advance(None, fresh.copy())
            info = self._info
        else:
            self._info = _merged(self._info, info, fresh)
        return self._views(), info | self._news(self._no_credit(), fresh)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, Info]:
        if not self._begun or (self._mode is AutoresetMode.DISABLED and self._ended.any()):
            raise gym.error.ResetNeeded(_NO_SESSION)
        actions = np.asarray(actions)
        if actions.dtype.kind not in "iu" or actions.astype(np.int64) not in self.action_space:
            raise UsageError(f"Give {self.num_envs} actions, each in {self.single_action_space}.")
        if self._choosing or self._ended.all():
            return self._advance(actions, np.zeros(self.num_envs, bool))
        for i in np.flatnonzero(~self._ended).tolist():
            self._memories[i].remember(actions[i])
        self._choosing = True
        info = {key: value for key, value in self._info.items() if key.lstrip("_") not in _ONCE}
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        news = self._news(self._no_credit())
        return self._views(), np.zeros(self.num_envs), terminated, truncated, info | news

    def _advance(
        self, actions: Array | None, fresh: Array
    ) -> tuple[Array, Array, Array, Array, Info]:
        """Step the environment, with the choices if any, and then on to the next question.

        `fresh` marks the members whose sessions have begun during this call.
        """
        paid, ago = np.zeros(self.num_envs), self._no_credit()
        endings: Info = {}
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        same_step = self._mode is AutoresetMode.SAME_STEP
        while True:
            taken = np.zeros(self.num_envs, np.int64) if actions is None else actions
            observation, rewards, done, cut, self._info = self.env.step(taken)
            if ((over := done | cut) & fresh).any():
                raise UsageError(_NO_CHOICE)
            paid += rewards * ~fresh
            terminated, truncated = terminated | done, truncated | cut
            for i, seen in enumerate(iterate(self.env.observation_space, observation)):
                memory, replaced = self._memories[i], same_step and over[i]
                if not self._ended[i]:
                    result = taken[i], rewards[i], self._info["final_obs"][i] if replaced else seen
                    if actions is None:
                        memory.follow(*result)
                    else:
                        ago[i] = memory.choose(*result)
                if replaced:
                    self._info["final_obs"][i] = memory.memory_view()
                if replaced or self._ended[i]:
                    memory.begin(seen)
                    fresh[i] = True
            if over.any():
                ending = {k: v for k, v in self._info.items() if k.lstrip("_") in _ONCE}
                endings = _merged(endings, ending, over)
            self._ended, actions = over & (not same_step), None
            if self._ended.any() or not self._all_passive():
                break
        self._choosing = False
        if same_step and (over := terminated | truncated).any():
            endings["final_info"] = endings["final_info"] | self._news(ago * over[:, None], over)
            ago = np.where(over[:, None], -1, ago)
        return self._views(), paid, terminated, truncated, self._info | endings | self._news(ago)

    def _all_passive(self) -> bool:
        return all(memory.passive for memory in self._memories)

    def _views(self) -> Array:
        if not self._choosing:
            return np.array([memory.memory_view() for memory in self._memories])
        members = zip(self._memories, self._ended.tolist(), strict=True)
        return np.array([self._empty_choice if ended else m.choice_view() for m, ended in members])

    def _no_credit(self) -> Array:
        return np.tile(self._memories[0].no_credit(), (self.num_envs, 1))

    def _news(self, encoded_ago: Array, members: Array | None = None) -> Info:
        members = np.ones(self.num_envs, bool) if members is None else members
        news = {"choosing": members * int(self._choosing), "encoded_ago": encoded_ago}
        return news | {f"_{key}": members.copy() for key in news}


def _merged(old: Info, new: Info, members: Array) -> Info:
    """Return a vector `info` with the new entries for some members, and the old for the others."""
    merged = old | new
    for key in old.keys() & new.keys():
        if isinstance(new[key], dict):
            merged[key] = _merged(old[key], new[key], members)
        else:
            merged[key] = np.where(members, np.transpose(new[key]), np.transpose(old[key])).T
    return merged
