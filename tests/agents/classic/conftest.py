import numpy as np
import pytest

from mnemogym.agents import find_model
from mnemogym.envs import make_paradigm
from mnemogym.interface import Setup


class ByHand:
    """One participant, who is shown steps that a test writes out."""

    def __init__(self, agent, env, **settings):
        model, self.task = find_model(agent), make_paradigm(env, {}).task()
        setup = Setup(self.task, [np.random.default_rng(0)])
        self.cohort = model.build([model.config(**settings)], setup)

    def observation(self, **ones):
        """Return zeros, with ones at the given entries of each key."""
        seen = {key: np.zeros((1, self.task.size(key)), np.float32) for key in self.task.keys}
        for key, entries in ones.items():
            seen[key][0, entries] = 1
        return seen

    def step(self, stimulus=(), options=(), action=0, feedback=None, start=False):
        """Return the probabilities and columns. Without `feedback` the response was missed."""
        shown = dict(zip(self.task.option_keys, options, strict=False))
        shown |= {"asked": [0] * bool(options), "start": [0] * start}
        observation = self.observation(stimulus=list(stimulus), **shown)
        p = self.cohort.act(observation)[0]
        told = {} if feedback is None else {"feedback": feedback, "feedback_shown": 0}
        self.cohort.learn(observation, np.array([action]), self.observation(**told))
        return p, {name: values[0] for name, values in self.cohort.columns().items()}


@pytest.fixture
def by_hand():
    return ByHand
