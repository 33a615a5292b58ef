import shutil
from pathlib import Path

import pytest

from mnemogym.runs.job import Job
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers

# Small models whose likelihoods can be worked out by hand.
TOYS = """
    from dataclasses import dataclass

    import numpy as np

    from mnemogym.agents.choice import choose
    from mnemogym.agents.model import Model, Pretraining
    from mnemogym.errors import UsageError
    from mnemogym.settings import Settings, each, setting


    @dataclass(frozen=True)
    class Config(Settings):
        rate: float = setting(0.3, "", low=0, high=1)
        idle: float = setting(0.5, "Does nothing.", low=0, high=1)
        temperature: float = setting(0.25, "", low=0)


    class Exclusive(Config):
        def __post_init__(self):
            if self.rate + self.idle > 1:
                raise UsageError("They add up to more than 1.")


    class Tracking:
        "Expects the trees' next payoff to be like the recent ones."

        def __init__(self, configs, setup):
            self.rate, self.temperature = each(configs, "rate"), each(configs, "temperature")
            self.value = np.zeros(len(configs)) + setup.weights.get("start", 0)

        def act(self, observation):
            return choose(self.value, self.temperature)

        def learn(self, observation, action, after):
            self.value += self.rate * (after["feedback"].sum(axis=1) - 3 - self.value)


    class Repeating(Tracking):
        def learn(self, observation, action, after):
            self.value += self.rate * (2 * action - 1 - self.value)


    class Exploding(Tracking):
        def act(self, observation):
            return choose(np.where(self.rate > 0.6, np.nan, self.value), self.temperature)


    def pretrain(config, training):
        yield 1, {"start": np.array([training.seed % 7 / 7])}


    TRACKING = Model("", Config, Tracking, chunk=100)
    REPEATING = Model("", Config, Repeating, chunk=100)
    EXPLODING = Model("", Config, Exploding, chunk=100)
    EXCLUSIVE = Model("", Exclusive, Tracking)
    TRAINED = Model("", Config, Tracking, participants=4, pretraining=Pretraining(pretrain, 1, 2))


    class Restless:
        "Depends on all that it sees and does, and on its own chance."

        def __init__(self, rng, task):
            self.rng, self.state, self.others = rng, 0.0, task.n_options - 1

        def act(self, observation):
            for key in sorted(observation):
                seen = observation[key].ravel()
                self.state += float(seen @ np.arange(1, seen.size + 1))
            p = 0.5 + 0.4 * np.sin(self.state + self.rng.normal())
            return [1 - p, *[p / self.others] * self.others]

        def learn(self, observation, action, after):
            self.state += action


    class Stubborn:
        "Leans to one side for life, chosen by a coin."

        def __init__(self, rng):
            self.p = rng.choice([0.2, 0.8])

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass


    class Flat:
        "Its temperature is no divisor of log-odds."

        def __init__(self, temperature=1.0):
            self.p = 1 / (1 + temperature)

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass


    class Leaning:
        "Has no temperature, and always gives the same odds."

        def __init__(self, p=0.6):
            self.p = p

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass


    class Trait(Leaning):
        "Its odds are a normal deviate of its own."

        def __init__(self, rng):
            self.p = 1 / (1 + np.exp(-2 * rng.normal()))


    class Rare(Leaning):
        "Few of its draws lean to action 1."

        def __init__(self, rng):
            self.p = 0.1 + 0.8 * rng.random() ** 8


    class Seldom(Leaning):
        "One draw in ten nearly always takes action 1, and the others guess."

        def __init__(self, rng):
            self.p = 0.97 if rng.random() < 0.1 else 0.5


    class Provoked(Leaning):
        "Tosses a coin only after action 1."

        def __init__(self, rng):
            self.rng, self.p = rng, 0.5

        def learn(self, observation, action, after):
            if action and self.p == 0.5:
                self.p = self.rng.choice([0.2, 0.8])


    class Averaging(Leaning):
        "Its settings `a` and `b` trade off exactly."

        def __init__(self, a=0.5, b=0.5):
            self.p = (a + b) / 2


    class Sulking(Leaning):
        "Knows when it has missed a response."

        def miss(self):
            self.p = 0.9


    class Counting:
        "Tells how much feedback it has seen."

        def __init__(self):
            self.seen = 0

        def act(self, observation):
            self.seen += observation["feedback_shown"][0]
            return [0.9 - self.seen / 10, 0.1 + self.seen / 10]

        def learn(self, observation, action, after):
            pass
"""


@pytest.fixture(autouse=True)
def toys(module):
    module("toys", TOYS)


@pytest.fixture
def simulated():
    """Play a toy on a short session of trees."""

    def play(agent="toys:TRACKING", participants=6, folder="sim", trials=60, **job):
        options = {"curriculum": f"one=R{trials}", "test_trials": 2}
        job = Job("EGO-Flesch-v0", agent, participants, conditions=["one"], options=options, **job)
        return train(job, folder, Workers(1))

    return play


@pytest.fixture
def stored(folder):
    """Put in the working folder what release 0.1.0 stored: `people`, `fit` and `power`."""
    shutil.copytree(Path(__file__).with_name("format-1"), folder, dirs_exist_ok=True)


@pytest.fixture
def answered(cli, folder):
    """Import invented responses to one tree, a list for each participant."""

    def store(out="run", **responses):
        lines = ["participant,condition,trial,phase,context,leafiness,branchiness,"]
        lines[0] += "reward_if_accepted,action"
        for person, actions in responses.items():
            lines += [f"{person},blocked,{t},test,1,4,1,25,{a}" for t, a in enumerate(actions)]
        (folder / "t.csv").write_text("\n".join(lines))
        assert (
            cli("import", "t.csv", "--env", "EGO-Flesch-v0", "--keep-labels", "--out", out)[0] == 0
        )
        return out

    return store
