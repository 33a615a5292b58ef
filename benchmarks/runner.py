"""A user's plain agent through `train`, against their own loop on `gym.make`."""

from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np

import mnemogym
from benchmarks.ratio import Ratio, cpu_seconds


class Forgetful:
    """The tutorial's agent."""

    def __init__(self, task):
        self.links = np.zeros((task.size("stimulus"), task.size("feedback")))

    def act(self, observation):
        expected = observation["stimulus"] @ self.links
        p = (1 + np.tanh(expected @ (observation["option_1"] - observation["option_0"]) / 0.2)) / 2
        return [1 - p, p]

    def learn(self, observation, action, after):
        if after["feedback_shown"][0]:
            error = after["feedback"] - observation["stimulus"] @ self.links
            self.links += 0.3 * np.outer(observation["stimulus"], error)


class Idle:
    """It does no work, which leaves the runner's own cost."""

    def __init__(self, task):
        pass

    def act(self, observation):
        return [0.5, 0.5]

    def learn(self, observation, action, after):
        pass


def _own_loop(cls, env_id, condition, participants):
    env, rng, rows = gym.make(env_id, condition=condition), np.random.default_rng(0), []
    for participant in range(participants):
        agent, done = cls(env.unwrapped.task), False
        observation, info = env.reset(seed=participant)
        while not done:
            p = agent.act(observation)[1]
            action = int(rng.random() < p)
            after, reward, done, _, next_info = env.step(action)
            agent.learn(observation, action, after)
            rows.append((participant, info["phase"], p, action, reward))
            observation, info = after, next_info
    return len(rows)


def _ratio(cls, env_id, condition, participants):
    def ours():
        with TemporaryDirectory() as out:
            arguments = {"conditions": condition, "jobs": 1, "progress": False, "out": out}
            mnemogym.train(cls, env_id, participants=participants, **arguments)

    steps = _own_loop(cls, env_id, condition, 1) * participants
    theirs = cpu_seconds(lambda: _own_loop(cls, env_id, condition, participants), 2)
    seconds = cpu_seconds(ours, 2)
    what = f"`train`, {cls.__name__} on {env_id}, {participants} participants"
    detail = f"{1e6 * seconds / steps:.1f} µs a step against {1e6 * theirs / steps:.1f}"
    return Ratio(what, "a `gym.make` loop", theirs / seconds, detail=detail)


def measure() -> list[Ratio]:
    return [
        _ratio(Forgetful, "EGO-Beukers-v0", "blocked", 100),
        _ratio(Idle, "EGO-Beukers-v0", "blocked", 100),
        _ratio(Idle, "EGO-Momennejad-v0", "reward", 1000),
        _ratio(Idle, "EpisodicPolicy-DuncanShohamy-v0", "correlated", 200),
    ]
