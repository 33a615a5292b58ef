"""An external episodic memory, with encoding and retrieving as actions."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.memory.store import Store, nothing_recalled
from mnemogym.wrappers.cards import card_spaces

ENCODE, RETRIEVE = 0, 1
_ADDED_BY = {"familiarity": "Familiarity", "colour_averages": "ColourAverages"}


class EpisodicMemory(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Split each trial into a memory step and a choice step, and skip steps that ask nothing.

    On the memory step, action 0 encodes the coming outcome and any other looks up the cards. It
    pays 0. On the choice step, the action and the reward are the environment's own.

    The observation is one `Box`: 1 on a choice step; the `cues`; what was recalled (1 for each
    card that was found, then 2v - 1 for each card); the `evidence`. Cues are 0 on a choice step,
    and all else on a memory step.

    `info` is the environment's, and gains `choosing`, like the first entry, and `encoded_ago`.
    After a choice, that holds for each retrieved card the number of steps from the action that
    encoded it to this one. Otherwise it holds -1.

    Args:
        env: An environment whose feedback is an option and its payoff.
        cues: The keys of its observation to show on the memory step.
        evidence: Those to show on the choice step; by default `colour_averages`, if it is there.
    """

    def __init__(
        self,
        env: gym.Env,
        cues: Sequence[str] = ("familiarity",),
        evidence: Sequence[str] | None = None,
    ):
        gym.utils.RecordConstructorArgs.__init__(self, cues=cues, evidence=evidence)
        gym.Wrapper.__init__(self, env)
        parts, self._options = card_spaces(env, "EpisodicMemory")
        if evidence is None:
            evidence = [key for key in ("colour_averages",) if key in parts]
        self._cues, self._evidence = _keys(cues, parts), _keys(evidence, parts)
        before = [spaces.Box(0, 1, (1,)), *(parts[key] for key in self._cues)]
        after = [
            spaces.Box(-1, 1, (2 * len(self._options),)),
            *(parts[key] for key in self._evidence),
        ]
        self.observation_space = spaces.flatten_space(spaces.Tuple(before + after))
        self._no_cues = np.zeros(spaces.flatdim(spaces.Tuple(before)) - 1, np.float32)
        self._no_evidence = np.zeros(spaces.flatdim(spaces.Tuple(after)), np.float32)
        self._over = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        self._seen, self._info = self.env.reset(seed=seed, options=options)
        self._store, self._step, self._over = Store(), 0, False
        if any(self._skip_to_a_question()[1:]):
            raise UsageError("The session asks for no choice. Give it at least one trial.")
        return self._memory_view(), self._info | _news(False, self._nothing()[1])

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._over:
            raise gym.error.ResetNeeded("No session is under way. Call reset() to start one.")
        result = self._choose(action) if self._step % 2 else self._remember(action)
        self._step += 1
        return result

    def _remember(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise UsageError(f"The action {action!r} is not valid. Use 0 to encode, 1 to retrieve.")
        seen, self._encoding = self._seen, action == ENCODE
        recalled, self._encoded_at = (
            self._nothing()
            if self._encoding
            else self._store.retrieve(*(seen[key] for key in self._options))
        )
        view: list[Any] = [[1], self._no_cues, recalled, *(seen[key] for key in self._evidence)]
        info = self._info | _news(True, self._nothing()[1])
        return np.concatenate(view, dtype=np.float32), 0.0, False, False, info

    def _choose(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._seen, reward, terminated, truncated, self._info = self.env.step(action)
        if self._encoding and self._seen["feedback_shown"][0]:
            self._store.encode(self._seen["feedback"], self._step - 1)
        paid = float(reward)
        if not (terminated or truncated):
            meanwhile, terminated, truncated = self._skip_to_a_question()
            paid += meanwhile
        self._over = terminated or truncated
        ago = np.where(self._encoded_at >= 0, self._step - self._encoded_at, -1)
        return self._memory_view(), paid, terminated, truncated, self._info | _news(False, ago)

    def _nothing(self) -> tuple[Array, Array]:
        return nothing_recalled(n_options=len(self._options))

    def _skip_to_a_question(self) -> tuple[float, bool, bool]:
        paid, terminated, truncated = 0.0, False, False
        while not (self._seen["asked"][0] or terminated or truncated):
            self._seen, reward, terminated, truncated, self._info = self.env.step(0)
            paid += float(reward)
        return paid, terminated, truncated

    def _memory_view(self) -> Array:
        view = [[0], *(self._seen[key] for key in self._cues), self._no_evidence]
        return np.concatenate(view, dtype=np.float32)


def _news(choosing: bool, encoded_ago: Array) -> dict[str, Any]:
    return {"choosing": int(choosing), "encoded_ago": encoded_ago}


def _keys(keys: Sequence[str], parts: dict[str, spaces.Box]) -> tuple[str, ...]:
    keys = (keys,) if isinstance(keys, str) else tuple(keys)
    for key in keys:
        if key not in parts:
            fix = f"Put {_ADDED_BY[key]} inside it, or choose" if key in _ADDED_BY else "Choose"
            raise UsageError(
                f"EpisodicMemory finds no {key!r} in the observation. "
                f"{fix} from: {', '.join(parts)}."
            )
    return keys
