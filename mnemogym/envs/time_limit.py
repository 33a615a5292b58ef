"""The step on which Gymnasium's `TimeLimit` will truncate a single environment."""

import sys

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from mnemogym.errors import UsageError


def time_limit(env: gym.Env) -> int:
    """Return the smallest limit around `env`, or `sys.maxsize`. Call it within `env.reset`.

    `gym.make` tells an environment nothing of `max_episode_steps`, and a wrapper of ours in the
    registry would rule out the native vector environment. So the limit is found among the callers.
    """
    limit, frame = sys.maxsize, sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        if frame.f_code is not TimeLimit.reset.__code__:
            continue
        inner = wrapper = frame.f_locals["self"]
        while isinstance(inner, TimeLimit | OrderEnforcing | PassiveEnvChecker):
            inner = inner.env
        if inner is env:
            limit = min(limit, wrapper._max_episode_steps)
        elif inner.unwrapped is env:
            raise UsageError(
                f"With defer_rewards=True, a TimeLimit around {type(inner).__name__} could end a "
                "session before its rewards are paid. Pass max_episode_steps to gym.make instead."
            )
    return limit
