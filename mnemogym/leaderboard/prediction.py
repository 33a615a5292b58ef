"""Forecast and prediction: agents are fitted to half of the people, and scored on the others."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import compress, islice
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from mnemogym.envs import plain_id
from mnemogym.errors import AgentError, UsageError
from mnemogym.files import folder_name, write_text
from mnemogym.fitting.estimator import Estimator, surveyed
from mnemogym.fitting.forecast import Forecaster, cannot_forecast, common_parts
from mnemogym.fitting.likelihood import ENOUGH
from mnemogym.fitting.method import Method, Split
from mnemogym.fitting.models import USUAL_BOUNDS, ModelSpec
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.references import reference_sums
from mnemogym.fitting.replay import Recorded, fingerprint, odd_numbered, read_sessions
from mnemogym.fitting.results import FEW
from mnemogym.leaderboard.folder import KIND, Entry, agent_folder
from mnemogym.records import Folder, read_result
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.workers import Workers

DATASETS = {
    "beukers2024": "EGO-Beukers-v0",
    "flesch2018-1a": "EGO-Flesch-v0",
    "collins2012": "Classic-RLWM-v0",
    "collins2014": "Classic-RLWM-v0",
    "eisenberg2019": "Classic-HiddenFeature-v0",
    "kool2016": "Classic-TwoStep-v0",
}
FORECAST, PREDICTION = "forecast", "prediction"
_GENERATION = 4  # candidates of CMA-ES


@dataclass(frozen=True)
class FitBudget:
    """What every agent gets for one measure on one dataset.

    Attributes:
        most_free: Settings that are searched, beside temperature and lapse.
        evaluations: The most candidates that a search tries.
        people: The even-numbered people on whom it tries them.
        search_samples: Monte Carlo samples for each of those, if the agent's samples differ.
        rule_people: The even-numbered people to whom temperature and lapse are then fitted.
        samples: Monte Carlo samples for that, and for the scores.
    """

    most_free: int = 2
    evaluations: int = 25
    people: int = 16
    search_samples: int = 3
    rule_people: int = 40
    samples: int = 8

    def __str__(self) -> str:
        return (
            f"Each agent is fitted to each measure separately. A search from its preset tries up "
            f"to {self.evaluations} values of up to {self.most_free} settings on {self.people} of "
            f"the even-numbered people, with {self.search_samples} Monte Carlo samples each. Its "
            f"temperature and lapse rate are then fitted to {self.rule_people} of them, and it is "
            f"scored on all odd-numbered people, both with {self.samples} samples."
        )

    def method(self, searched: int, seed: int) -> Method:
        """Return the method that spends this budget on so many searched settings."""
        return Method(
            hold_out="odd",
            draws=self.samples,
            max_draws=self.samples,
            seed=seed,
            step=0.15,
            population=1,
            generations=max((self.evaluations - 1 - surveyed(searched)) // _GENERATION, 1),
            search_draws=self.search_samples,
            search_people=self.people,
        )


BUDGET = FitBudget()


def describe(people: Sequence[Run], folder: Path) -> list[dict[str, Any]]:
    """Return what the record says of each run of people, or refuse one that cannot be predicted."""
    held = {each["label"]: each for each in Folder(folder, KIND).check().get("people", ())}
    described = []
    for run in people:
        if not run.people:
            raise UsageError(f"{run.folder} holds {run.agent}. Give runs of people as `people=`.")
        sessions = read_sessions(run)
        if len(set(odd_numbered(sessions))) < 2:
            raise UsageError(f"{run.folder} needs both even- and odd-numbered participants.")
        label = run.record["dataset"] or run.folder.resolve().name
        about = {"label": label, "env": run.env, "trials": fingerprint(sessions)}
        if held.setdefault(label, about)["trials"] != about["trials"]:
            raise UsageError(
                f"Other trials than those in {run.folder} already have the name {label} here. "
                "Give the same run again, rename this one, or give another `out=`. If somebody has "
                f"withdrawn, delete {folder}, which still holds their scores. If their labels "
                "have changed, serve or import them again with `keep_labels=` as it was."
            )
        reason = cannot_forecast(run, sessions)
        more = {FORECAST: not reason, "no_forecast": reason, "folder": str(run.folder)}
        described.append({**about, **more, "notes": run.notes})
    return described


def predict(
    entries: Sequence[Entry],
    people: Sequence[Run],
    described: Sequence[Mapping[str, Any]],
    folder: Path,
    seed: int,
    workers: Workers,
) -> None:
    """Fit and score the entries on the people of their paradigms, and the reference levels too."""
    tasks = []
    for run, about in zip(people, described, strict=True):
        measures = [FORECAST, PREDICTION] if about[FORECAST] else [PREDICTION]
        if not read_references(folder, about):
            tasks.append(partial(_references, run.folder, measures, result_file(folder, about)))
        for entry in entries:
            if plain_id(entry.env) == run.env and not entry.refusal:
                stored = read_scores(folder, about, entry.agent)
                file = result_file(folder, about, entry.agent)
                fit = partial(_fit, entry.folder(folder), entry.settings, run.folder)
                tasks += [
                    partial(fit, measure, seed, _of_measure(file, measure))
                    for measure in measures
                    if "scores" not in stored.get(measure, ())
                ]
    workers.run(tasks, "Fitting people's choices")


def forget(entry: Entry, folder: Path) -> None:
    """Delete an entry's predictions. Only its run could show that they are of today's code."""
    people = Folder(folder, KIND).check().get("people", ())
    others = [each for each in people if each["env"] != plain_id(entry.env)]
    kept = tuple(result_file(folder, about, entry.agent).stem for about in others)
    for file in agent_folder(folder, entry.agent).glob("*.j*"):  # results and journals
        if not file.name.startswith(kept):
            file.unlink()


def result_file(folder: Path, about: Mapping[str, Any], agent: str | None = None) -> Path:
    """Return where an agent's scores on some people are stored, or the reference levels'.

    An agent has one file for each measure, with the measure's name before the suffix.
    """
    place = folder / "references" if agent is None else agent_folder(folder, agent)
    return place / f"{folder_name(about['label'])}.{about['trials']}.json"


def read_scores(folder: Path, about: Mapping[str, Any], agent: str) -> dict[str, Any]:
    """Return an agent's results on some people by measure, or a `failure` if it has only those.

    A measure has its fitted `values`, each held-out person's `scores` and their Monte Carlo
    `errors`, and `lower_bound`; or else a `failure`.
    """
    file = result_file(folder, about, agent)
    if old := read_result(file):  # version 2 had one measure, and did not store its errors
        errors = dict.fromkeys(old.get("scores", ()), 0.0)
        return {PREDICTION: old | {"errors": errors, "lower_bound": False}} if errors else old
    found = {}
    for measure in (FORECAST, PREDICTION):
        own = _of_measure(file, measure)
        if stored := read_result(own):
            found[measure] = _by_person(stored)
        elif failed := read_result(_of_measure(own, "failure")):
            found[measure] = failed
    failures = [each for each in found.values() if "failure" in each]
    return failures[-1] if failures and len(failures) == len(found) else found


def read_references(folder: Path, about: Mapping[str, Any]) -> dict[str, Any]:
    """Return the reference levels' scores on some people, by measure, level and participant."""
    stored = read_result(result_file(folder, about)) or {}
    return {PREDICTION: stored} if stored and PREDICTION not in stored else stored  # version 2


def _of_measure(file: Path, measure: str) -> Path:
    return file.with_suffix(f".{measure}.json")


def _by_person(stored: Mapping[str, Any]) -> dict[str, Any]:
    rows = pd.DataFrame(stored["scores"]).rename(columns={"log_likelihood": "value"})
    if "effective" in rows:
        rows["lower_bound"] = rows["effective"].astype(float) < min(ENOUGH, BUDGET.samples / 2)
    people = rows.assign(variance=rows["error"] ** 2).groupby("participant", sort=False)
    return {
        "values": stored["values"],
        "scores": people["value"].sum().to_dict(),
        "errors": (people["variance"].sum() ** 0.5).to_dict(),
        "lower_bound": bool(people["lower_bound"].any().mean() > FEW),
    }


def _halves(run: Run, measure: str) -> tuple[list[Recorded], list[Recorded]]:
    """Return the sessions of the even-numbered people and of the odd, as a measure takes them."""
    sessions = read_sessions(run)
    odd = odd_numbered(sessions)
    even, held_out = [*compress(sessions, ~odd)], [*compress(sessions, odd)]
    if measure == FORECAST:
        return common_parts(run, even), common_parts(run, held_out)
    return even, held_out


def _references(people: Path, measures: Sequence[str], file: Path) -> None:
    run, found = Run(people), {}
    sessions = read_sessions(run)
    odd = [session.participant for session in compress(sessions, odd_numbered(sessions))]
    for measure in measures:
        levels = reference_sums(run, sessions, forecast=measure == FORECAST)
        found[measure] = levels[levels.index.isin(odd)].to_dict()
    write_text(file, json.dumps(found))


def _fit(
    played: Path, given: Mapping[str, Any], people: Path, measure: str, seed: int, file: Path
) -> None:
    try:
        own, run = Run(played), Run(people)
        if own.error():
            raise AgentError(own.error())
        # The answer key's lapse is fitted anew. One that the user gave stays.
        model = ModelSpec.named(own)
        model = replace(model, name=own.agent, player=replace(model.player, individuals=()))
        fit_and_score(model.fixing(given), run, measure, seed, file)
    except (AgentError, UsageError) as error:
        write_text(_of_measure(file, "failure"), json.dumps({"failure": str(error)}))
        file.with_suffix(".journal").unlink(missing_ok=True)


def fit_and_score(model: ModelSpec, people: Run, measure: str, seed: int, file: Path) -> None:
    """Fit a model to one measure on the even-numbered people, and store its scores on the odd."""
    fixed = {**model.player.settings, **model.shared()}
    held = {name: value for name, value in fixed.items() if name in USUAL_BOUNDS}
    model = model.freeing(dict(islice(_free(model, people), BUDGET.most_free)), held)
    even, odd = _halves(people, measure)
    kind = Forecaster if measure == FORECAST else Estimator
    fitter = kind(model, [model.for_run(people)], Method(), Penalty())
    fitter = replace(fitter, **fitter.examine(even), rule_people=BUDGET.rule_people)
    fitter = replace(fitter, method=BUDGET.method(len(fitter.searched), seed))
    fitter.fit(Split("even", even, odd, final=False), (), file)


def _free(model: ModelSpec, people: Run) -> Iterator[tuple[str, Range]]:
    """Yield the continuous settings that can be fitted, with their bounds.

    Those that the agent offers for a search come first, then its other float settings in order.
    Those of a pretrained agent belong to its training, so only its choice rule is fitted.
    """
    config, offered = model.for_run(people).job.player.config, model.player.model.search
    limits = {spec.name: spec.metadata for spec in fields(config)}
    floats = [name for name in limits if isinstance(getattr(config, name), float)]
    for name in () if model.weights else dict.fromkeys([*offered, *floats]):
        values = [*offered.get(name, ()), default := getattr(config, name)]
        if name in USUAL_BOUNDS or name in model.player.settings:
            continue
        if all(isinstance(v, Real) and not isinstance(v, bool) for v in values):
            with suppress(UsageError):  # it is a whole number, or has a single value
                values += _around(default, limits[name])
                low, high = float(min(values)), float(max(values))
                bounds = Range(low, high, log=0 < 10 * low <= high)
                model.freeing({name: bounds}).for_run(people)
                yield name, bounds


def _around(default: float, limits: Mapping[str, Any]) -> list[float]:
    """Return a tenth of a default and ten times it. A default from 0 to below 1 may be a rate."""
    ends = [default / 10, min(default * 10, 1.0) if default < 1 else default * 10]
    ends = ends if default else [0.0, 1.0]
    if (low := limits.get("low")) is not None:
        ends = [max(end, low) for end in ends]
    if (high := limits.get("high")) is not None:
        ends = [min(end, high) for end in ends]
    return ends
