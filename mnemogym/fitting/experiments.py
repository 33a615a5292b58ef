"""Simulated experiments: participants drawn from a pool, and the test that is run on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mnemogym.interface import Array
from mnemogym.runs.run import PEOPLE, Run
from mnemogym.studies.estimate import Missing
from mnemogym.studies.finding import Finding
from mnemogym.studies.measures import accuracy

_RECORDED = ("condition", "participant", "trial", "asked", "action", "correct", "reward")


class Sample(Run):
    """Questions that are measured as people's would be: by choices, not by probabilities."""

    def __init__(self, source: Run, answers: pd.DataFrame):
        super().__init__(source.folder, source.record | {"agent": PEOPLE, "pretraining": None})
        self.answers = answers

    @classmethod
    def of(cls, run: Run, within: bool = False) -> "Sample":
        """Keep what an experimenter could record. `within`: participant i takes every condition."""
        if run.people:
            return cls(run, run.answers)
        paradigm, rows = run.paradigm(), run.table(asked=True)
        rated = ["p_action_1", "p_correct"] * paradigm.RATED
        design = paradigm.script(paradigm.draw(np.random.default_rng(0))).info
        rows = rows.filter([*_RECORDED, *rated, *design, "probe", "after_trial"])
        people = rows.groupby(["participant"] if within else ["condition", "participant"]).ngroup()
        return cls(run, rows.assign(participant=people, unit=people, score=rows["correct"]))

    def table(self, *args: object, **kwargs: object) -> pd.DataFrame:
        raise Missing("It needs more than the answers to the questions.")


def finding_power(
    finding: Finding, pool: Sample, shift: float, size: int, count: int, rng: np.random.Generator
) -> float:
    """Return the share of experiments in which a finding holds, its measure moved by `shift`."""
    rows = pool.answers
    places = rows.groupby("unit").indices
    taken = rows[["unit", "condition"]].drop_duplicates()
    if taken.groupby("unit").size().median() > 1:  # the same people take several conditions
        groups = [taken["unit"].unique()]
    else:
        groups = [units.to_numpy() for _, units in taken.groupby("condition")["unit"]]
    rule = replace(finding.rule, low=finding.rule.low - shift, high=finding.rule.high - shift)
    detected = 0
    for _ in range(count):
        drawn = [places[unit] for units in groups for unit in rng.choice(units, size)]
        people = np.arange(len(drawn)).repeat([len(each) for each in drawn])
        answers = rows.take(np.concatenate(drawn)).assign(participant=people, unit=people)
        try:
            detected += rule.verdict(finding.measure(Sample(pool, answers))) == "holds"
        except Missing:
            continue  # an experiment that cannot be analysed detects nothing
    return detected / count


def deviations(pool: Sample, contrast: tuple[str, str], within: bool) -> list[Array]:
    """Return how participants' test accuracies lie around their condition's mean.

    There is an array for each condition, or `within` participants one of differences. A condition
    that the pool lacks takes the deviations of all that it has.
    """
    scores = {name: accuracy(pool, condition=name, phase="test") for name in pool.conditions}
    if within:
        if lacking := set(contrast) - set(scores):
            raise Missing(f"Nobody took the condition {min(lacking)}.")
        return [_centred((scores[contrast[0]] - scores[contrast[1]]).dropna())]
    if set(contrast) <= set(scores):
        return [_centred(scores[name]) for name in contrast]
    centred = {name: _centred(values) for name, values in scores.items()}
    return [centred.get(name, np.concatenate([*centred.values()])) for name in contrast]


def contrast_power(
    effect: float, spread: list[Array], size: int, count: int, rng: np.random.Generator
) -> float:
    """Return the share of experiments whose 95% interval, Welch's or paired, lies above 0."""
    samples = [rng.choice(values, (count, size)) for values in spread]
    found = effect + samples[0].mean(axis=1) - sum(other.mean(axis=1) for other in samples[1:])
    variances = np.array([sample.var(axis=1, ddof=1) / size for sample in samples]) + 1e-30
    freedom = (size - 1) * variances.sum(axis=0) ** 2 / (variances**2).sum(axis=0)
    return float(np.mean(found > stdtrit(freedom, 0.975) * np.sqrt(variances.sum(axis=0))))


def _centred(scores: pd.Series) -> Array:
    if len(scores) < 2:
        raise Missing("A spread needs two participants or more.")
    return (scores - scores.mean()).to_numpy() * np.sqrt(len(scores) / (len(scores) - 1))
