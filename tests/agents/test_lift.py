"""A user's class as a cohort, on any number of options, and the agents that take only two."""

from functools import wraps

import numpy as np
import pytest
from gymnasium import spaces

from mnemogym.agents import AGENTS, find_model
from mnemogym.agents.lift import MemberError, Single, user_model
from mnemogym.errors import UsageError
from mnemogym.interface import Setup, Task

ANY_NUMBER = {"random", "lstm", "ego", "episodic-schema", "llm"}
ANY_NUMBER |= {"parrot", "constant", "win-stay", "answer-key"}
ANY_NUMBER |= {f"sb3-{name}" for name in ("a2c", "ppo", "recurrent-ppo", "relational-ppo")}
ANY_NUMBER |= {"sb3-memory-ppo"}
OWN_TASK = {"rlwm", "feature-rl"}  # each has three options


def task_with(n_options):
    keys = ["stimulus", "asked", "start", "feedback", "feedback_shown"]
    keys += [f"option_{i}" for i in range(n_options)]
    return Task(spaces.Dict({key: spaces.Box(0, 99, (1,)) for key in keys}), "match")


def cohort_of(model, n_options, members=2):
    setup = Setup(task_with(n_options), np.random.default_rng(0).spawn(members))
    observation = {key: np.ones((members, 1)) for key in setup.task.observation_space}
    for i in range(n_options):
        observation[f"option_{i}"] = i + 10.0 * np.arange(members)[:, None]
    return model.build([model.config()] * members, setup), observation


class Proportional:
    def __init__(self, task):
        self.keys, self.calls = [f"option_{i}" for i in range(task.n_options)], []

    def act(self, observation):
        self.calls.append("act")
        sizes = np.array([observation[key][0] for key in self.keys])
        return sizes / sizes.sum()

    def learn(self, observation, action, after):
        self.calls.append(action)

    def read_step(self, text, view):
        self.calls.append(text)

    def columns(self):
        return {"calls": len(self.calls)}


class Coin:
    def act(self, observation):
        return [0.5, 0.5]

    def learn(self, observation, action, after):
        pass


def test_each_agent_sees_all_of_its_options_in_order():
    cohort, observation = cohort_of(user_model(Proportional), 12)
    expected = [np.arange(12) / 66, np.arange(10, 22) / 186]
    assert cohort.act(observation) == pytest.approx(np.array(expected))


def test_a_method_with_other_arguments_is_refused_with_the_right_ones():
    class Short(Coin):
        def learn(self, observation, action):
            pass

    with pytest.raises(UsageError, match=r"Write learn\(self, observation, action, after\)"):
        user_model(Short)


def test_a_decorator_may_supply_further_arguments():
    class Decorated(Coin):
        @wraps(lambda self, observation, extra: None)
        def act(self, observation):
            return [0.25, 0.75]

    cohort, observation = cohort_of(user_model(Decorated), 2, members=1)
    assert cohort.act(observation).tolist() == [[0.25, 0.75]]


def test_an_unknown_agent_says_how_to_name_ones_own():
    with pytest.raises(UsageError, match="as module:Class"):
        find_model("my_model.Mine")


def test_two_probabilities_for_three_options_are_an_error_that_names_both():
    cohort, observation = cohort_of(user_model(Coin), 3)
    message = r"\[0.5, 0.5\], and this task has 3 options. Return 3 probabilities"
    with pytest.raises(MemberError) as caught:
        cohort.act(observation)
    with pytest.raises(ValueError, match=message):
        raise caught.value.__cause__
    alone, observation = cohort_of(user_model(Coin), 3, members=1)
    with pytest.raises(ValueError, match=message):
        Single(alone).act({key: value[0] for key, value in observation.items()})


def test_an_agent_whose_session_has_ended_is_called_no_more():
    cohort, observation = cohort_of(user_model(Proportional), 3)
    for _ in range(3):
        cohort.read_step(["a", "b"], [None, None])
        assert cohort.act(observation).shape == (2, 3)
        cohort.learn(observation, np.array([1, 2]), observation)
        cohort.finish(np.array([True, False]))
    assert [agent.calls for agent in cohort.agents] == [["a", "act", 1], ["b", "act", 2] * 3]
    assert cohort.columns()["calls"].tolist() == [3, 9]


def test_random_guesses_uniformly():
    cohort, observation = cohort_of(find_model("random"), 5)
    assert cohort.act(observation).tolist() == [[0.2] * 5] * 2


@pytest.mark.parametrize(
    "name",
    [*sorted(set(AGENTS.names()) - ANY_NUMBER - OWN_TASK), "mnemogym.agents.scripted:Planner"],
)
def test_every_other_agent_refuses_three_options_with_its_reason(name):
    model = find_model(name)
    with pytest.raises(UsageError, match=f"has 3 options, and {name} takes only two, because it"):
        model.check_task(name, model.config(), task_with(3))


@pytest.mark.parametrize("name", sorted(ANY_NUMBER))
def test_the_rest_accept_three_options(name):
    model = find_model(name)
    model.check_task(name, model.config(), task_with(3))
    assert not model.two_options_because
