"""How often would an experiment of each size detect an effect, if a model were true?"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mnemogym.core.design import MAX_PARTICIPANTS, Design
from mnemogym.core.seeds import derived_seed
from mnemogym.envs import plain_id
from mnemogym.envs.sessions import lay_out
from mnemogym.errors import OtherWorkError, UsageError, unknown
from mnemogym.files import write_text
from mnemogym.fitting.folder import NOTHING_LEFT, claim_models, finish
from mnemogym.fitting.models import ModelSpec, check_models
from mnemogym.fitting.penalty import needed_options
from mnemogym.interface import Array
from mnemogym.records import Folder, as_json, part_of, read_record, read_result
from mnemogym.runs.run import Run
from mnemogym.runs.store import is_finished
from mnemogym.runs.workers import Workers
from mnemogym.settings import check_whole
from mnemogym.studies import find_study, people_accuracy
from mnemogym.studies.accuracy import FinalAccuracy, accuracy_name
from mnemogym.studies.estimate import Estimate, Missing
from mnemogym.studies.finding import Finding, Rule, above
from mnemogym.studies.measures import accuracy, left_out
from mnemogym.studies.result import departure
from mnemogym.studies.trials import Trials, questions
from mnemogym.tensors import agree

ENOUGH = 0.8  # the customary power
MAX_SIZE = 2_000
MAX_SIZES = 20
MAX_STEPS = 20_000_000  # in memory at once
MAX_EXPERIMENTS = 10_000
NORMAL = stats.zscore(stats.norm.ppf((np.arange(1000) + 0.5) / 1000))  # deviations with an SD of 1
_RECORDED = ("condition", "participant", "trial", "asked", "action", "correct", "reward")


@dataclass(frozen=True)
class Question:
    """What an experiment should detect. `mnemogym.power` describes each field."""

    finding: str | None = None
    contrast: tuple[str, str] | None = None
    within: bool = False
    experiments: int | None = None
    participants: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.finding is None) == (self.contrast is None):
            raise UsageError("Give either `finding=` or `contrast=`.")
        if self.contrast is not None and not len(self.contrast) == len(set(self.contrast)) == 2:
            raise UsageError("A contrast needs two different conditions, the better one first.")
        check_whole("experiments", self.count, 10, MAX_EXPERIMENTS)
        check_whole("participants", self.participants, 10, MAX_PARTICIPANTS)
        check_whole("seed", self.seed, 0, 2**63 - 1)

    @property
    def count(self) -> int:
        return (5_000 if self.contrast else 200) if self.experiments is None else self.experiments

    def as_finding(self, env: str) -> Finding:
        if self.contrast:
            claimed = "{} is higher in {} than in {}.".format(accuracy_name(env), *self.contrast)
            return Finding(
                "contrast", claimed, "model", "", FinalAccuracy(*self.contrast), above(0)
            )
        findings = {finding.id: finding for finding in find_study(env).findings}
        if self.finding not in findings:
            raise unknown("finding", self.finding, findings)
        return findings[self.finding]


class Power:
    """A folder that `power` wrote."""

    def __init__(self, folder: str | PathLike[str], record: dict[str, Any] | None = None):
        self.folder = Path(folder)
        self.record = record or read_record(self.folder, "power")
        if not self.record["models"]:
            raise UsageError(f"The power analysis in {folder} is unfinished. Repeat its command.")
        self.question = Question(**self.record["question"])
        self.sizes: list[int] = self.record["sizes"]

    def claim(self) -> tuple[str, str]:
        """Return what is to be detected, and the region in which its interval must lie."""
        if "claim" in self.record:
            return self.record["claim"], self.record["rule"]
        finding = self.question.as_finding(plain_id(self.record["env"]))
        return finding.claim, finding.rule.text

    def pool_folder(self, model: str) -> Path:
        return self.folder / "pools" / self.record["models"][model]["folder"]

    def file(self, model: str, size: int) -> Path:
        return self.folder / "results" / f"{self.record['models'][model]['folder']}.{size}.json"

    def result(self, model: str, size: int) -> dict[str, Any]:
        """Return the model's `effect` with its `interval`, and the `power`; or else a `reason`."""
        if (found := read_result(self.file(model, size))) is None:
            raise UsageError(f"{self.file(model, size)} is missing. Repeat the command.")
        return found


def power(
    models: Sequence[ModelSpec],
    question: Question,
    sizes: Sequence[int],
    folder: Path,
    workers: Workers,
    people: Run | None = None,
    command: str = "",
) -> Power | None:
    """Simulate experiments under each model. Return None if this is one shard of the work.

    A model gives the effect. The spread around it is that of `people`, of a model whose
    participants differ, of the published statistics, or else the model's own.
    """
    check_models(models)
    check_whole("the number of sizes", len(sizes), 1, MAX_SIZES)
    for size in sizes:
        check_whole("size", size, 2, MAX_SIZE)
    env = models[0].job.env
    finding = question.as_finding(env)
    changes = {"participants": question.participants, "seed": derived_seed(question.seed, "pool")}
    pools = [model.taking(named_conditions=question.contrast or (), **changes) for model in models]
    for pool in pools:
        _check(pool.job.design, finding, max(sizes))
    identity = {
        "env": env,
        "question": asdict(question),
        "rule": finding.rule.text,
        "schedule": (schedule := pools[0].job.schedule) and schedule.digest,
        "trials": people and _fingerprint(people, env, question, finding),
        "statistics": None if people else _statistics(finding, env, models[0].job.options),
    }
    workers.check()
    place = Folder(folder, "power", command)
    if (held := place.check()) and "statistics" not in held:
        identity["statistics"] = None  # its results rest on each model's own spread
    about = {pool.name: pool.record() for pool in pools}
    record = identity | {"models": about, "sizes": sorted(set(sizes))}
    record |= {"claim": finding.claim, "people": people and str(people.folder)}
    record |= {"warnings": [*people.notes, *left_out(people)] if people else []}
    result = Power(folder, as_json(record))
    defaults = {"rule": identity["rule"]}
    # No result is reused without its pool, which is replayed below.
    claim_models(place, identity, result.record["models"], lambda name: True, defaults)
    for pool in pools:
        stored = list(folder.glob(f"results/{pool.slug}.*.json"))
        if not is_finished(result.pool_folder(pool.name)):
            while stored:
                stored.pop().unlink()
        with part_of(folder):
            pool.play(result.pool_folder(pool.name), workers)
        if effect := stored and (read_result(stored[0]) or {}).get("effect"):
            trials = as_people(Run(result.pool_folder(pool.name)), question.within)
            if not agree(effect["value"], finding.measure(trials).value):
                raise OtherWorkError(f"{folder} holds results of another measure of {finding.id}.")
    if workers.shard is not None:
        return None
    tasks = [
        partial(_simulate, result, finding, model, size, people)
        for size in reversed(result.sizes)
        for model in about
        if read_result(result.file(model, size)) is None
    ]
    workers.run(tasks, "Simulating experiments")
    finish(place, result.record)
    if not tasks:
        workers.say(NOTHING_LEFT.format(folder))
    return Power(folder)


def as_people(run: Run, within: bool = False) -> Trials:
    """Reduce a run to what an experimenter could record: choices, not probabilities.

    With `within`, simulated participant i is treated as the same person in every condition.
    """
    if run.people:
        return Trials(questions(run), run.env, run.options)
    paradigm, rows = run.paradigm(), run.table(asked=True)
    rated = ["p_action_1", "p_correct"] if paradigm.RATED else []
    design = lay_out(paradigm, paradigm.draw(np.random.default_rng(0))).info
    rows = rows.filter([*_RECORDED, *rated, *design, "probe", "after_trial"])
    people = rows.groupby(["participant"] if within else ["condition", "participant"]).ngroup()
    return Trials(rows.assign(participant=people), run.env, run.options)


def deviations(pool: Trials, conditions: Sequence[str], within: bool = False) -> list[Array]:
    """Return how participants' test accuracies lie around their condition's mean.

    There is an array for each condition, or `within` participants one of differences. A condition
    that the pool lacks takes the deviations of all that it has.
    """
    scores = {name: accuracy(pool, condition=name, phase="test") for name in pool.conditions}
    if within:
        if lacking := set(conditions) - set(scores):
            raise Missing(f"Nobody took the condition {min(lacking)}.")
        return [_centred((scores[conditions[0]] - scores[conditions[1]]).dropna())]
    if set(conditions) <= set(scores):
        return [_centred(scores[name]) for name in conditions]
    centred = {name: _centred(values) for name, values in scores.items()}
    return [centred.get(name, np.concatenate([*centred.values()])) for name in conditions]


def published_spread(env: str, options: Mapping[str, Any], condition: str) -> float | None:
    """Return the SD of people's test accuracy: in this condition, or else in all of them pooled."""
    known = people_accuracy(env, options) or people_accuracy(env)
    measured = {name: each for name, each in known.items() if each.sd}
    chosen = [measured[condition]] if condition in measured else [*measured.values()]
    variances, sizes = [(each.sd or 0) ** 2 for each in chosen], [each.n for each in chosen]
    return float(np.sqrt(np.average(variances, weights=sizes))) if chosen else None


def mean_power(
    effect: float,
    spread: Sequence[Array],
    rule: Rule,
    size: int,
    count: int,
    rng: np.random.Generator,
) -> float:
    """Return the share of experiments whose 95% t interval lies within a rule.

    With the deviations of one group it is the interval of a mean, and with two it is Welch's.
    """
    apart = np.linspace(-1e-9, 1e-9, size)  # equal participants would have no interval
    first, *second = (rng.choice(values, (count, size)) + apart for values in spread)
    if second:
        test = stats.ttest_ind(effect + first, second[0], axis=1, equal_var=False)
    else:
        test = stats.ttest_1samp(effect + first, 0, axis=1)
    low, high = test.confidence_interval()
    return float(np.mean((rule.low < low) & (high < rule.high)))


def finding_power(
    finding: Finding, pool: Trials, shift: float, size: int, count: int, rng: np.random.Generator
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
        answers = rows.take(np.concatenate(drawn)).assign(participant=people)
        try:
            estimate = finding.measure(Trials(answers, pool.env, pool.options))
        except Missing:
            continue  # an experiment that cannot be analysed detects nothing
        detected += rule.verdict(estimate) == "holds"
    return detected / count


def _check(design: Design, finding: Finding, size: int) -> None:
    steps = sum(design.lengths)
    if (total := steps * max(design.participants, size)) > MAX_STEPS:
        raise UsageError(
            f"The pool or an experiment would have {total:,} steps, and the limit is "
            f"{MAX_STEPS:,}. Lower `participants=` and `sizes=`, or shorten the sessions."
        )
    env, options = design.env, asdict(design.paradigm(design.conditions[0]))
    if design.hand_made and finding.id != "contrast":
        raise UsageError(
            "A finding is about its published design. With `schedule=`, give `contrast=`."
        )
    if differs := departure(finding, env, options):
        needed = ", ".join(
            f"{name}={value}" for name, value in needed_options(finding, env).items()
        )
        fix = f"Give {needed} in `options=`" if needed else "Keep the published design"
        raise UsageError(f"{finding.id} does not apply. {differs} {fix}, or give `contrast=`.")


def _fingerprint(people: Run, env: str, question: Question, finding: Finding) -> str:
    """Check that people's trials give a spread, and return their fingerprint."""
    if people.env != plain_id(env):
        raise UsageError(f"{people.folder} is a run of {people.env}. Name one of {plain_id(env)}.")
    trials = as_people(people, question.within)
    try:
        if question.contrast:
            deviations(trials, question.contrast, question.within)
        elif finding.measure(trials).interval is None:
            raise Missing("There are too few participants.")
    except Missing as lack:
        raise UsageError(f"{people.folder} gives no spread for this. {lack}") from lack
    rows = people.answers if people.people else trials.answers
    return str(pd.util.hash_pandas_object(rows, index=False).to_numpy().sum())


def _statistics(finding: Finding, env: str, options: Mapping[str, Any]) -> list[float] | None:
    """Return the published SD between people: for each group that is compared, or for all."""
    if isinstance(measure := finding.measure, FinalAccuracy):
        groups = filter(None, (measure.condition, measure.minus))
        if all(spreads := [published_spread(env, options, name) for name in groups]):
            return [round(sd or 0, 4) for sd in spreads]
    return [finding.published_sd] if finding.published_sd else None


def _simulate(result: Power, finding: Finding, model: str, size: int, people: Run | None) -> None:
    question, record = result.question, result.record
    pool = as_people(Run(result.pool_folder(model)), question.within)
    source = as_people(people, question.within) if people else pool
    rng = np.random.default_rng(derived_seed(question.seed, f"{size} participants"))
    found: dict[str, Any]
    try:
        effect = finding.measure(pool)
        varied = len(record["models"][model]["individuals"]) > 1
        published = [] if varied else _normal_spread(record["statistics"], effect, question)
        spread = published
        if question.contrast and not published:
            spread = deviations(source, question.contrast, question.within)
        if spread:
            share = mean_power(effect.value, spread, finding.rule, size, question.count, rng)
        else:
            shift = effect.value - finding.measure(source).value
            share = finding_power(finding, source, shift, size, question.count, rng)
        kept = {name: getattr(effect, name) for name in ("value", "error", "interval", "n")}
        found = {"effect": kept, "power": share, "published_spread": bool(published)}
    except Missing as lack:
        found = {"reason": f"It cannot be measured on recorded choices. {lack}"}
    write_text(result.file(model, size), json.dumps(found))


def _normal_spread(sds: list[float] | None, effect: Estimate, question: Question) -> list[Array]:
    """Return each group's deviations by the published SDs, unless the model's own spread more."""
    groups = round(effect.n / question.participants)  # that the measure takes
    is_mean = groups == 1 and (question.contrast or effect.individuals)
    if not (sds and (is_mean or groups == 2)):
        return []
    # One person's conditions are taken to be uncorrelated.
    each = [sds[0], sds[-1]] if groups == 2 else [float(np.linalg.norm(sds))]
    own = (effect.error or 0) * np.sqrt(question.participants)
    return [sd * NORMAL for sd in each] if np.linalg.norm(each) > own else []


def _centred(scores: pd.Series) -> Array:
    if len(scores) < 2:
        raise Missing("A spread needs two participants or more.")
    return (scores - scores.mean()).to_numpy() * np.sqrt(len(scores) / (len(scores) - 1))
