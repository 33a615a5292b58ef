"""A hierarchical fit beside cpm-toolbox's `EmpiricalBayes`, on its model and its bandit's trials.

Choices are simulated from truncated normal settings, which is the population that cpm assumes.
"""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.stats import truncnorm

import mnemogym
from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.agents.choice import choose
from mnemogym.agents.model import Model
from mnemogym.envs import paradigm as p
from mnemogym.fitting.hierarchy import Hierarchy
from mnemogym.fitting.method import Method, Split
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Recorded
from mnemogym.fitting.simulation import simulate
from mnemogym.interface import Array, Observation, Setup
from mnemogym.records import read_result
from mnemogym.settings import Settings, each, setting

ARMS, SIDES = np.eye(4), ("left", "right")
TRUTH = {"alpha": truncnorm(-2, 3, 0.4, 0.2), "beta": truncnorm(-2, 3, 4, 2)}


@dataclass(frozen=True)
class Bandit(p.Paradigm):
    """Choose between two of four arms."""

    CONDITIONS = ("standard",)
    COLUMNS: ClassVar[Mapping[str, p.Column]] = {
        "phase": p.Column("Always test.", choices=("test",), derived=True),
        **{f"arm_{side}": p.Column("The arm on that side.", 1, 4) for side in SIDES},
        **{f"reward_{side}": p.Column("What it would pay.", 0, 1) for side in SIDES},
    }

    def task(self) -> p.Task:
        return p.Task(p.observation_space(p.vector(1), p.vector(4), p.vector(5)), "earn")

    def draw(self, rng: np.random.Generator) -> p.Schedule:
        columns = [*rng.integers(1, 5, (2, 72)), *rng.integers(2, size=(2, 72))]
        return self.complete(dict(zip([*self.COLUMNS][1:], columns, strict=True)))

    def play(self, schedule: p.Schedule) -> p.Play:
        for row in p.rows(schedule):
            arms = ARMS[[row.arm_left - 1, row.arm_right - 1]]
            pays = [row.reward_left, row.reward_right]
            yield p.Step(options=arms, feedback=p.outcomes(arms, pays), rewards=pays)

    def view(self, info: Mapping[str, Any]) -> p.View:
        return p.View("Choose.", options=tuple(p.Tile(str(info[f"arm_{s}"])) for s in SIDES))


@dataclass(frozen=True)
class Config(Settings):
    alpha: float = setting(0.5, "The learning rate.", low=0, high=1)
    beta: float = setting(5.0, "The inverse temperature.", low=0, high=10)


class DeltaRule:
    def __init__(self, configs: Sequence[Config], setup: Setup):
        self.alpha, self.beta = each(configs, "alpha"), each(configs, "beta")
        self.values = np.full((len(configs), 4), 0.25)

    def act(self, observation: Observation) -> Array:
        lead = np.einsum("pa,pa->p", self.values, observation["option_1"] - observation["option_0"])
        return choose(self.beta * lead, 1.0)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        chosen, reward = after["feedback"][:, :4], after["feedback"][:, 4:]
        self.values += self.alpha[:, None] * chosen * (reward - self.values)


MODEL = Model("", Config, DeltaRule, chunk=100)


def measure() -> list[Ratio]:
    from cpm.applications.reinforcement_learning import RLRW
    from cpm.datasets import load_bandit_data
    from cpm.hierarchical import EmpiricalBayes
    from cpm.optimisation import FminBound, minimise

    mnemogym.register("FourArms-v0", Bandit)
    model = ModelSpec.named(f"{__name__}:MODEL")
    model = model.freeing(dict.fromkeys(TRUTH), {"temperature": 1, "lapse": 0})
    on_bandit, data, rng = model.on("FourArms-v0", {}), load_bandit_data(), np.random.default_rng(0)
    columns, blank, empty = [*Bandit.COLUMNS][1:], [], np.empty(0)
    for person, rows in data.groupby("ppt"):
        schedule = Bandit().complete({name: rows[name].to_numpy(int) for name in columns})
        blank.append(Recorded(str(person), "standard", schedule, empty, empty, empty, empty))
    truth = pd.DataFrame({name: own.rvs(len(blank), rng) for name, own in TRUTH.items()})
    sessions = simulate([on_bandit.at(truth.to_dict("records"))], blank, rng)
    data = data.sort_values("ppt", kind="stable")
    data["observed"] = data["response"] = np.concatenate([s.actions for s in sessions]).astype(int)
    found = {}

    def ours() -> None:
        hierarchy = Hierarchy(model, [on_bandit], Method("hierarchical"))
        with tempfile.TemporaryDirectory() as folder:
            hierarchy.fit(Split("all", sessions, sessions, True), (), file := Path(folder, "fit"))
            found["ours"] = pd.DataFrame([each["values"] for each in read_result(file)["people"]])

    def theirs() -> None:
        """The optimiser is that of cpm's own example. One chain of ten iterations is far less."""
        optimiser = FminBound(
            model=learner,
            data=data.groupby("ppt"),
            number_of_starts=2,
            minimisation=minimise.LogLikelihood.bernoulli,
            parallel=False,
            prior=True,
            ppt_identifier="ppt",
            display=False,
            maxiter=200,
            approx_grad=True,
        )
        bayes = EmpiricalBayes(optimiser, iteration=10, chain=1, quiet=True)
        bayes.optimise()
        last = bayes.fit[bayes.fit["iteration"] == bayes.fit["iteration"].max()]
        found["theirs"] = last.set_index("ppt").rename(columns={"temperature": "beta"})[[*TRUTH]]

    np.random.seed(0)  # noqa: NPY002  # cpm draws its starts from the global generator
    first = data[data["ppt"] == data["ppt"].min()]
    learner = RLRW(data=first, dimensions=4, parameters_settings=[[0.5, 0, 1], [5, 0, 10]])
    learner.run()  # compiles it
    with warnings.catch_warnings(action="ignore"):
        mine, other = cpu_seconds(ours), cpu_seconds(theirs)
    errors = {who: ((values - truth) ** 2).mean() ** 0.5 for who, values in found.items()}
    detail = f"{mine:.1f} against {other:.1f} CPU-seconds. RMS error of " + ", and of ".join(
        f"{name} {errors['ours'][name]:.3f} against {errors['theirs'][name]:.3f}" for name in TRUTH
    )
    return [Ratio("A hierarchical fit, two settings", "cpm's EmpiricalBayes", other / mine, detail)]
