"""How often would an experiment of each size detect an effect, if a model were true?"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs import plain_id
from mnemogym.errors import UsageError, unknown
from mnemogym.files import write_text
from mnemogym.fitting.contender import Contender
from mnemogym.fitting.experiments import Sample, contrast_power, deviations, finding_power
from mnemogym.fitting.fit import MAX_MODELS
from mnemogym.fitting.folder import claim, read_result
from mnemogym.records import read_record
from mnemogym.runs.job import MAX_PARTICIPANTS, Plan, check_whole
from mnemogym.runs.run import Run
from mnemogym.runs.seeds import derived_seed
from mnemogym.runs.workers import Workers
from mnemogym.studies import find_study
from mnemogym.studies.accuracy import FinalAccuracy
from mnemogym.studies.estimate import Missing
from mnemogym.studies.finding import Finding, above

MAX_SIZE = 2_000
MAX_SIZES = 20
MAX_STEPS = 20_000_000  # in memory at once
MAX_EXPERIMENTS = 10_000


@dataclass(frozen=True)
class Question:
    """What an experiment should detect: either a finding, or a contrast.

    Attributes:
        finding: The id of one of the paradigm's findings. It is detected where it holds.
        contrast: Two conditions, of which the first should have the higher test accuracy.
        within: Whether each participant takes every condition.
        experiments: Simulated for each model and size; 5,000 for a contrast, or else 200.
        participants: In each condition of the pool that gives a model's effect.
        seed: Of the pools and the experiments.
    """

    finding: str | None = None
    contrast: tuple[str, str] | None = None
    within: bool = False
    experiments: int | None = None
    participants: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.finding is None) == (self.contrast is None):
            raise UsageError("Give either --finding ID or --contrast BETTER WORSE.")
        if self.contrast and len(set(self.contrast)) != 2:
            raise UsageError("A contrast needs two different conditions.")
        check_whole("experiments", self.count, 10, MAX_EXPERIMENTS)
        check_whole("participants", self.participants, 10, MAX_PARTICIPANTS)
        check_whole("seed", self.seed, 0, 2**63 - 1)

    @property
    def count(self) -> int:
        return (5_000 if self.contrast else 200) if self.experiments is None else self.experiments

    def as_finding(self, env: str) -> Finding:
        if self.contrast:
            claimed = "Test accuracy is higher in {} than in {}.".format(*self.contrast)
            return Finding(
                "contrast", claimed, "model", "", FinalAccuracy(*self.contrast), above(0)
            )
        findings = {finding.id: finding for finding in find_study(plain_id(env)).findings}
        if self.finding not in findings:
            raise unknown("finding", self.finding, findings)
        return findings[self.finding]


class Power:
    """A folder that `power` wrote."""

    def __init__(self, folder: str | PathLike[str]):
        self.folder = Path(folder)
        self.record = read_record(self.folder, "power")
        self.question = Question(**self.record["question"])
        self.sizes: list[int] = self.record["sizes"]

    def pool_folder(self, model: str) -> Path:
        return self.folder / "pools" / self.record["models"][model]["folder"]

    def file(self, model: str, size: int) -> Path:
        return self.folder / "results" / f"{self.record['models'][model]['folder']}.{size}.json"

    def result(self, model: str, size: int) -> dict[str, Any]:
        """Return the model's `effect` with its `interval`, and the `power`; or else a `reason`."""
        return read_result(self.file(model, size))


def power(
    contenders: Sequence[Contender],
    question: Question,
    sizes: Sequence[int],
    folder: str | PathLike[str],
    workers: Workers,
    people: Run | None = None,
    command: str = "",
) -> Power | None:
    """Simulate experiments under each model. Return None if this is one shard of the work.

    A model gives the effect. The spread around it is that of `people`, or else the model's own.
    """
    if not 0 < len({each.name for each in contenders}) == len(contenders) <= MAX_MODELS:
        raise UsageError(f"Name from 1 to {MAX_MODELS} different models, with --agent or --fit.")
    check_whole("the number of sizes", len(sizes), 1, MAX_SIZES)
    for size in sizes:
        check_whole("size", size, 2, MAX_SIZE)
    env = contenders[0].job.env
    finding, changes = question.as_finding(env), _pool(question)
    for contender in contenders:
        _check(Plan(replace(contender.job, **changes)), finding, max(sizes))
    spread = people and _spread(people, env, question, finding)
    workers.check()
    models = {contender.name: contender.record() for contender in contenders}
    fixed = {"env": env, "question": asdict(question), "trials": spread, "models": models}
    about = {"sizes": sorted(set(sizes)), "people": people and str(people.folder)}
    claim(Path(folder), "power", fixed, about | {"command": command})
    result = Power(folder)
    for contender in contenders:
        contender.play(result.pool_folder(contender.name), workers, **changes)
    if workers.shard is not None:
        return None
    tasks = [
        partial(_simulate, result, model, size, people.folder if people else None)
        for size in reversed(result.sizes)
        for model in models
        if result.result(model, size) is None
    ]
    workers.run(tasks, "Simulating experiments")
    return result


def _pool(question: Question) -> dict[str, Any]:
    return {
        "participants": question.participants,
        "seed": derived_seed(question.seed, "pool"),
        "conditions": question.contrast or (),
    }


def _check(plan: Plan, finding: Finding, size: int) -> None:
    rng = np.random.default_rng(0)
    steps = sum(len(plan.paradigm(name).draw(rng)["phase"]) for name in plan.conditions)
    if (total := steps * max(plan.participants, size)) > MAX_STEPS:
        raise UsageError(
            f"The pool or an experiment would have {total:,} steps, and the limit is "
            f"{MAX_STEPS:,}. Lower --participants and --sizes, or shorten the sessions."
        )
    for name, value in finding.options.items():
        if getattr(plan.paradigm(plan.conditions[0]), name) != value:
            raise UsageError(f"{finding.id} needs an option. Add --env-set {name}={value}.")


def _spread(people: Run, env: str, question: Question, finding: Finding) -> str:
    """Check that people's trials give a spread, and return their fingerprint."""
    if people.env != plain_id(env):
        raise UsageError(f"{people.folder} is a run of {people.env}. Name one of {plain_id(env)}.")
    sample = Sample.of(people, question.within)
    try:
        if question.contrast:
            deviations(sample, question.contrast, question.within)
        elif finding.measure(sample).interval is None:
            raise Missing("There are too few participants.")
    except Missing as lack:
        raise UsageError(f"{people.folder} gives no spread for this. {lack}") from lack
    return str(pd.util.hash_pandas_object(sample.answers, index=False).to_numpy().sum())


def _simulate(result: Power, model: str, size: int, people: Path | None) -> None:
    question = result.question
    finding = question.as_finding(result.record["env"])
    pool = Sample.of(Run(result.pool_folder(model)), question.within)
    source = Sample.of(Run(people), question.within) if people else pool
    rng = np.random.default_rng(derived_seed(question.seed, f"{size} participants"))
    found: dict[str, Any]
    try:
        effect = finding.measure(pool)
        if question.contrast:
            spread = deviations(source, question.contrast, question.within)
            share = contrast_power(effect.value, spread, size, question.count, rng)
        else:
            shift = effect.value - finding.measure(source).value
            share = finding_power(finding, source, shift, size, question.count, rng)
        found = {"effect": asdict(effect), "power": share}
    except Missing as lack:
        found = {"reason": f"It cannot be measured on recorded choices. {lack}"}
    write_text(result.file(model, size), json.dumps(found))
