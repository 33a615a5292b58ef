"""A hierarchical fit of one model: its replays, its predictors, and its results in plain units."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, count
from math import ceil, log2
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from mnemogym.core.seeds import derived_seed
from mnemogym.errors import AgentError, UsageError, unknown
from mnemogym.files import write_text
from mnemogym.fitting import population
from mnemogym.fitting.likelihood import log_probability
from mnemogym.fitting.method import OPEN, Covariates, Method, Split
from mnemogym.fitting.models import ModelSpec, from_unit, to_unit
from mnemogym.fitting.population import IMPOSSIBLE, Populations, Posteriors, Prior
from mnemogym.fitting.replay import Draws, Recorded, Values, by_person, cohort_members, replays
from mnemogym.interface import Array
from mnemogym.records import lock, read_result
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers, one_thread

MAX_LEVELS = 12  # of a covariate that is no number
MAX_NUMBERS = 30_000_000  # in one round's draws
_MEMBERS_AT_ONCE = 1_024  # at least, in one task
_NODES = ndtri((np.arange(200) + 0.5) / 200)  # equally likely normal deviates


@dataclass(frozen=True)
class Hierarchy:
    """Fits a population of one model's settings. Each session has settings of its own.

    Attributes:
        model: The model, not yet tied to an environment.
        on_runs: The model on the design of each run.
    """

    model: ModelSpec
    on_runs: Sequence[ModelSpec]
    method: Method
    covariates: Covariates = field(default_factory=dict)

    @property
    def draws(self) -> int:
        """The number of importance samples per person and round, which grows with the settings."""
        factor = 2 ** sum(len(self.model.free) > size for size in (2, 4, 8))
        return 2 ** ceil(log2(max(self.method.draws * factor, 16)))

    def check(self, sessions: Sequence[Recorded]) -> None:
        if (size := len(sessions) * self.draws * len(self.model.free)) > MAX_NUMBERS:
            raise UsageError(
                f"A round for {self.model.name} would draw {size:,} numbers, and the limit is "
                f"{MAX_NUMBERS:,}. Lower `draws=`, or fit fewer people or settings."
            )

    def fit(
        self, split: Split, near: Sequence[Values], file: Path, workers: Workers | None = None
    ) -> None:
        """Fit, score and store one split, unless it is stored. It has no use for `near`."""
        with lock(file.parent, file.stem), one_thread():
            if read_result(file) is not None:  # by another command, while we waited
                return
            method, sessions, journal = self.method, split.scored, file.with_suffix(".rounds")
            inside = {session.person for session in split.fitted}
            fitted = np.array([session.person in inside for session in sessions])
            folds = [np.flatnonzero([s.person in out for s in sessions]) for out in split.folds]
            predictors = _Predictors(sessions, self.covariates)
            seed = derived_seed(method.seed, split.name)
            for each in sessions:  # here, or every worker would do it in every round
                each.script(self.on_runs[each.run].job.design.paradigm(each.condition))
            found = population.estimate(
                partial(self._likelihood, sessions, seed, count(1), journal, workers),
                predictors.matrix,
                self._prior(),
                np.random.default_rng(seed),
                draws=self.draws,
                rounds=method.most_rounds,
                extra_draws=method.most_draws(self.draws),
                fitted=fitted,
                folds=folds,
            )
            if (hopeless := found.people.evidence < IMPOSSIBLE / 2).any():
                raise AgentError(
                    f"{self.model.name} diverges or is refused with every draw for participant "
                    f"{sessions[int(hopeless.argmax())].participant}. Narrow the bounds of its "
                    "free settings."
                )
            scores = _scores(sessions, found.people, ~fitted)
            for fold, people in zip(folds, found.folds, strict=True):
                scores += _scores(
                    [sessions[i] for i in fold.tolist()], people, np.ones(len(fold), bool)
                )
            stored = {"held_out": False, "late_gain": 0.0, "scores": scores}
            stored |= {"rounds": found.rounds, "thin": found.thin}
            stored |= self._population(found, predictors, fitted)
            stored["people"] = [*self._people(sessions, found, predictors)]
            write_text(file, json.dumps(stored))
            shutil.rmtree(journal, ignore_errors=True)

    def log_likelihoods(self, sessions: Sequence[Recorded], places: Array, draws: Draws) -> Array:
        """Score each session at its settings, given in [0, 1] as (sessions, draws, settings)."""
        values = dict(zip(self.model.free, self._in_units(places).transpose(2, 0, 1), strict=True))
        logs = np.empty(places.shape[:2])
        for i, copies, p in replays(self.on_runs, sessions, values, draws):
            logs[i, copies] = log_probability(p, sessions[i].choices).sum(axis=1)
        return np.nan_to_num(logs, nan=IMPOSSIBLE)

    def values(self, places: Array) -> dict[str, float]:
        """Convert positions in [0, 1] between the bounds to the settings' values."""
        pairs = zip(self.model.free.items(), places, strict=True)
        return {name: from_unit(bounds, place) for (name, bounds), place in pairs}

    def _prior(self) -> Prior:
        """Unless the user has said otherwise, the population's median is uniform within bounds."""
        mean, sd = np.zeros(len(self.model.free)), np.ones(len(self.model.free))
        for index, (name, bounds) in enumerate(self.model.free.items()):
            if given := self.model.prior.get(name):
                low, high = ndtri([to_unit(bounds, given.low), to_unit(bounds, given.high)])
                mean[index], sd[index] = (low + high) / 2, (high - low) / 2 / ndtri(0.975)
        return Prior(mean, sd)

    def _likelihood(
        self,
        sessions: Sequence[Recorded],
        seed: int,
        calls: Iterator[int],
        journal: Path,
        workers: Workers | None,
        people: Array,
        points: Array,
    ) -> Array:
        """Replay one round, in batches that do not depend on the workers."""
        call, copies = next(calls), points.shape[1]
        draws = Draws(copies, derived_seed(seed, f"round {call}"))
        if workers:
            workers.say(f"Fitting {self.model.name}, round {call}: {len(people):,} sessions")
        order = np.argsort([len(sessions[i].trials) for i in people], kind="stable")
        members = max(cohort_members(self.on_runs[0]), _MEMBERS_AT_ONCE)
        batches = np.array_split(order, ceil(len(order) / max(1, members // copies)))
        tasks = [
            partial(self._replay, [sessions[i] for i in people[rows]], points[rows], draws, journal)
            for rows in batches
        ]
        found = workers.run(tasks) if workers else [task() for task in tasks]
        return np.concatenate(found)[np.argsort(order)]

    def _replay(
        self, sessions: Sequence[Recorded], points: Array, draws: Draws, journal: Path
    ) -> Array:
        """The same seed proposes the same points again, so a stopped fit goes on where it was."""
        asked = repr((draws, [session.name for session in sessions])).encode() + points.tobytes()
        file = journal / f"{hashlib.sha256(asked).hexdigest()[:24]}.json"
        if (stored := read_result(file)) is not None:
            return np.array(stored)
        logs = self.log_likelihoods(sessions, ndtr(points), draws).round(6)
        write_text(file, json.dumps(logs.tolist()))
        return logs

    def _people(
        self, sessions: Sequence[Recorded], found: population.Result, predictors: "_Predictors"
    ) -> Iterator[dict[str, Any]]:
        people = found.people
        centres = predictors.matrix @ found.populations.coefficients.mean(axis=0)
        for i, session in enumerate(sessions):
            yield session.label | {
                "values": self.values(people.place[i]),
                **{k: self.values(ndtr(getattr(people, k)[i])) for k in ("low", "high", "draw")},
                "expected": centres[i].tolist(),
            }

    def _population(
        self, found: population.Result, predictors: "_Predictors", fitted: Array
    ) -> dict[str, Any]:
        """Return the population in the settings' own units, and how far the data determine it."""
        samples, names = found.populations, list(self.model.free)
        group, differences = [], []
        # People of one condition also differ by what their covariates explain.
        moments = predictors.within.T @ predictors.within / len(predictors.within)
        explained = (samples.coefficients * (moments @ samples.coefficients)).sum(axis=1)
        sd = np.sqrt(np.diagonal(samples.covariance, axis1=1, axis2=2) + explained)
        for condition, row in predictors.conditions.items():
            points = (row @ samples.coefficients)[..., None] + sd[..., None] * _NODES
            spreads = self._in_units(ndtr(points).swapaxes(1, 2)).std(axis=1)
            means = _summaries(names, self._in_units(_mean_place(samples, row)))
            ends = np.quantile(spreads, (0.025, 0.975), axis=0)
            for mean, spread, low, high in zip(means, spreads.mean(axis=0), *ends, strict=True):
                between = {"spread": spread, "spread_low": low, "spread_high": high}
                group.append({"condition": condition, **mean, **between})
        for contrast, rows in predictors.contrasts.items():
            first, second = (self._in_units(_mean_place(samples, row)) for row in rows)
            differences += [{"contrast": contrast, **s} for s in _summaries(names, second - first)]

        overall, unsure = _mean_place(samples, predictors.average), samples.coefficients[:, 0]
        unsure = unsure - unsure.mean(axis=0)
        widths = np.ptp(np.quantile(overall, (0.025, 0.975), axis=0), axis=0)
        centres = (predictors.matrix - predictors.within) @ samples.coefficients.mean(axis=0)
        apart = found.people.mean - centres
        seen, unseen = apart[fitted].var(axis=0), found.people.variance[fitted].mean(axis=0)
        checks = {
            "reliability": seen / (seen + unseen),
            "drift": np.minimum(found.drift, 1e9),  # JSON has no infinity
            "r_hat": found.r_hat,
            "fold_r_hat": found.fold_r_hat,
        }
        size, rank = len(names), int(np.linalg.matrix_rank(predictors.matrix[fitted]))
        return {
            "values": self.values(overall.mean(axis=0)),
            "open": [name for name, width in zip(names, widths, strict=True) if width > OPEN],
            "parameters": rank * size + size * (size + 1) // 2,
            "covariance": samples.covariance.mean(axis=0).tolist(),
            "mean_covariance": (unsure.T @ unsure / len(unsure)).tolist(),
            "group": group,
            "differences": differences,
            **{key: dict(zip(names, own.tolist(), strict=True)) for key, own in checks.items()},
        }

    def _in_units(self, places: Array) -> Array:
        values = np.empty_like(places)
        for index, bounds in enumerate(self.model.free.values()):
            values[..., index] = from_unit(bounds, places[..., index])
        return values


class _Predictors:
    """The conditions and covariates of some sessions, as columns that are centred on them.

    Attributes:
        matrix: A row for each session, which starts with a 1.
        within: Its covariates' distances from their condition's mean, and 0 in the other columns.
        average: The row of the average session.
        conditions: That row in each condition.
        contrasts: By name, two rows that differ in one predictor.
    """

    def __init__(self, sessions: Sequence[Recorded], covariates: Covariates):
        given: dict[str, list[Any]] = {"condition": [session.condition for session in sessions]}
        given |= {name: [own[s.name] for s in sessions] for name, own in covariates.items()}
        columns, places = [np.ones((len(sessions), 1))], {}
        for name, values in given.items():
            start, levels = sum(each.shape[1] for each in columns), sorted(set(values))
            if len(levels) == 1:
                continue
            if isinstance(values[0], str):
                ones = np.equal.outer(np.array(values, object), np.array(levels, object)) * 1.0
                columns.append(ones - ones.mean(axis=0))
                codes = dict(zip(levels, np.eye(len(levels)) - ones.mean(axis=0), strict=True))
            else:
                columns.append(((values - np.mean(values)) / np.std(values))[:, None])
                codes = {"below": np.array([-0.5]), "above": np.array([0.5])}
            places[name] = start, codes
        self.matrix = np.hstack(columns)
        self.within = np.zeros_like(self.matrix)
        if starts := [start for name, (start, _) in places.items() if name != "condition"]:
            own = pd.DataFrame(self.matrix[:, starts[0] :])
            means = own.groupby(np.array(given["condition"])).transform("mean")
            self.within[:, starts[0] :] = own - means
        self.average = np.eye(self.matrix.shape[1])[0]
        self.conditions = {given["condition"][0]: self.average}
        self.contrasts: dict[str, tuple[Array, Array]] = {}
        for name, (start, codes) in places.items():
            rows = {level: self.average.copy() for level in codes}
            for level, code in codes.items():
                rows[level][start : start + len(code)] = code
            if name == "condition":
                self.conditions = rows
            for first, second in combinations(rows, 2):
                words = f"{second} - {first}"
                if not isinstance(given[name][0], str):
                    words = f"per SD of {np.std(given[name]):.3g}"
                self.contrasts[f"{name}: {words}"] = rows[first], rows[second]


def read_covariates(run: Run, sessions: Sequence[Recorded], names: Sequence[str]) -> Covariates:
    """Return each session's value of some columns. Two different numbers count as two groups."""
    found: dict[str, dict[str, float | str]] = {}
    table = run.table() if names else pd.DataFrame()
    for name in names:
        if name == "condition":  # which always shifts the mean
            continue
        if name not in table:
            known = [column for column in table if column not in ("participant", "condition")]
            advice = unknown("covariate", name, known)
            raise UsageError(f"{advice} A column of your own is imported with `keep=`.")
        if len(by_person(sessions)) < len(sessions):
            raise UsageError(
                f"Some participants took several conditions. Each session would count as a person, "
                f"and the interval for {name} would be too narrow. Import each condition as a run "
                "of its own and fit those, or leave out `covariates=`."
            )
        values: dict[str, Any] = {}
        own = table.groupby(["condition", "participant"], observed=True)[name].unique()
        held = {f"{condition}/{label}": each for (condition, label), each in own.items()}
        for session in sessions:  # a simulated participant's label may already have the condition
            given = pd.Series(held[session.name if session.name in held else session.participant])
            texts = {str(each).strip() for each in given.dropna()} - {""}
            if len(texts) != 1:
                raise UsageError(
                    f"Participant {session.participant} has {len(texts)} values of {name}, and a "
                    "covariate needs one for each session. Mend the table, or leave that person "
                    "out of the import."
                )
            values[session.name] = texts.pop()
        numbers = pd.to_numeric(pd.Series(values), errors="coerce")
        levels, numeric = len(set(values.values())), np.isfinite(numbers.astype(float))
        if levels == 1:
            raise UsageError(f"Everybody has the same {name}. Leave it out of `covariates=`.")
        if not numeric.all() and (levels > MAX_LEVELS or numbers[numeric].nunique() > 2):
            raise UsageError(
                f"{name} has {levels} different values, and {values[numeric.idxmin()]!r} is no "
                f"number. Give numbers with a point for decimals, or up to {MAX_LEVELS} names."
            )
        found[name] = numbers.astype(float).to_dict() if numeric.all() and levels > 2 else values
    return found


def _mean_place(samples: Populations, row: Array) -> Array:
    """Return the mean of people's places between the bounds, for each sample of the population."""
    return ndtr(row @ samples.coefficients / np.sqrt(1 + samples.spread**2))


def _summaries(names: Sequence[str], samples: Array) -> list[dict[str, Any]]:
    found = []
    for name, own in zip(names, samples.T, strict=True):
        low, high = np.quantile(own, (0.025, 0.975))
        found.append({"setting": name, "estimate": own.mean(), "low": low, "high": high})
    return found


def _scores(sessions: Sequence[Recorded], found: Posteriors, held: Array) -> list[dict[str, Any]]:
    columns = (each.tolist() for each in (held, found.evidence, found.error, found.effective))
    return [
        session.label
        | {"held_out": out, "choices": session.answered.size, "log_likelihood": value}
        | {"error": error, "effective": effective, "diverged": False}
        for session, out, value, error, effective in zip(sessions, *columns, strict=True)
    ]
