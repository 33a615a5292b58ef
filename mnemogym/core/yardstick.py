"""Normalised returns of the scripted baselines with which trained policies are compared."""

from inspect import signature
from typing import Any

import numpy as np

from mnemogym.agents.choice import draw
from mnemogym.agents.lift import Lifted, MemberError
from mnemogym.agents.shortcuts import UntrainedFeature
from mnemogym.envs.batch import Streams
from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.returns import normalized_return, scored_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.single import check_flags
from mnemogym.errors import AgentError, UsageError, require
from mnemogym.interface import Array, Observation
from mnemogym.settings import check_whole

_COHORT = 100  # sessions that are played side by side


def policy_return(
    env: str, policy: type, sessions: int = 200, seed: int = 0, **options: Any
) -> float:
    """Return the mean normalised return of a scripted learner or a shortcut policy.

    To reduce variance, each step is scored by its expected reward under the policy's action
    probabilities, not by the reward of the sampled action.

    Args:
        env: The ID of an environment with two actions, vector observations and fixed-length
            sessions.
        policy: A class from `mnemogym.agents.scripted` or `mnemogym.agents.shortcuts`, or your own
            with `act` and `learn`. If it has a method `rewarded(observation, action, reward)`, that
            is called with the reward of each response. For `UntrainedFeature`, the best feature and
            its sign are first selected on `sessions / 2` separate sessions.
        sessions: Number of sessions (episodes) per condition.
        seed: Random seed of the sessions and the choices.
        **options: Environment options, `condition` or `conditions`, as for `gym.make`. With
            `defer_rewards=True`, `rewarded` gets 0 for a response without feedback.
    """
    check_whole("sessions", sessions, 1, 1_000_000)
    check_whole("seed", seed, 0, 2**64 - 1)
    if not isinstance(policy, type):
        raise UsageError(
            f"policy={policy!r} is no class. Pass the class itself, without calling it."
        )
    check_flags(defer_rewards=(defer := options.get("defer_rewards", False)))
    base, conditions = scored_paradigm(env, options)
    mixture = base.mixture(conditions)
    for paradigm in mixture:
        paradigm.check_playable()
    task = mixture[0].task()
    if task.n_options != 2 or task.pixels or mixture[0].responds:
        raise UsageError(
            f"These policies need two options, vectors and sessions of a fixed length, and {env} "
            "differs. On card sorting, pass observation='factors'."
        )
    picking, scoring = np.random.default_rng(seed).spawn(2)
    weights = None
    if policy is UntrainedFeature:
        require("UntrainedFeature", "stable_baselines3")
        gains = sum(_feature_gains(each, -(-sessions // 2), picking) for each in mixture)
        weights = np.sign(gains) * (np.arange(np.size(gains)) == np.argmax(np.abs(gains)))

    def cohort(size: int) -> Any:
        if weights is not None:
            return UntrainedFeature(task, weights)
        wanted = signature(policy).parameters
        space = (
            {"observation_space": task.observation_space} if "observation_space" in wanted else {}
        )
        return Lifted([policy(**space) for _ in range(size)], 2)

    returns = []
    for paradigm in mixture:
        for size in _sizes(sessions):
            try:
                probabilities, rewards = _play(paradigm, cohort(size), size, scoring, defer)
            except MemberError as error:
                cause = error.__cause__
                raise AgentError(
                    f"{policy.__name__} failed on {env}. {type(cause).__name__}: {cause}"
                ) from cause
            returns += (probabilities * rewards).sum(axis=(1, 2)).tolist()
    return normalized_return(env, np.mean(returns), **options)


def _sizes(sessions: int) -> list[int]:
    return [min(_COHORT, sessions - first) for first in range(0, sessions, _COHORT)]


def _feature_gains(paradigm: Paradigm, sessions: int, rng: np.random.Generator) -> Array:
    """Return, for each feature, the reward above chance of answering by that feature's sign."""
    gains: Any = 0
    for size in _sizes(sessions):
        cohort = UntrainedFeature(paradigm.task())
        lead = np.diff(_play(paradigm, cohort, size, rng)[1])[..., 0]
        gains += sum(lead[:, t] @ signs for t, signs in cohort.signs.items())
    return gains


def _play(
    paradigm: Paradigm, cohort: Any, size: int, rng: np.random.Generator, defer: bool = False
) -> tuple[Array, Array]:
    """Return the probability and the mean reward of each action: (sessions, steps, options)."""
    sessions = Sessions.drawn(paradigm, Streams(rng.spawn(size)))
    readers = [agent for agent in getattr(cohort, "agents", ()) if hasattr(agent, "rewarded")]
    observation, probabilities = sessions.observe(), []
    while not sessions.over:
        probabilities.append(cohort.act(observation))
        asked = sessions.asked()
        actions = draw(probabilities[-1], rng.random(size)) * asked
        rewards, after = sessions.advance(actions), sessions.observe()
        cohort.learn(observation, actions, after)
        if defer:  # the sum would come after the last choice, too late to matter
            rewards = np.where(after["feedback_shown"][:, 0], rewards, 0)
        for i in np.flatnonzero(asked) if readers else ():
            seen: Observation = {key: values[i] for key, values in observation.items()}
            readers[i].rewarded(seen, int(actions[i]), float(rewards[i]))
        observation = after
    expected = paradigm.expected_rewards(sessions.history())
    return np.stack(probabilities, 1), sessions.column("rewards") if expected is None else expected
