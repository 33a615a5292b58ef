"""A fit's folder, for reading: parameters, scores, the comparison of models, and recovery."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from mnemogym import __version__
from mnemogym.envs import plain_id
from mnemogym.errors import OtherWorkError, UsageError
from mnemogym.fitting.likelihood import ENOUGH
from mnemogym.fitting.models import CHANCE, ModelSpec, to_unit
from mnemogym.fitting.replay import fingerprint, has_own_design, read_sessions, schedules_of
from mnemogym.fitting.selection import Selection, select
from mnemogym.records import Folder, part_of, read_record, read_result
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.source import Source
from mnemogym.runs.sweep import Range
from mnemogym.runs.verify import replays
from mnemogym.runs.workers import Workers
from mnemogym.studies.estimate import Estimate, mean

_PERSON = ["run", "participant"]
_INTERVAL = ["setting", "estimate", "low", "high"]
_UNBOUNDED = {"lower_bound": False, "fitted_lower_bound": False}
FEW = 0.05  # of the participants may be left out of a comparison, as their scores are lower bounds
UNDECIDED = "undecided"


@dataclass(frozen=True)
class Score:
    """A model or a reference level on one run. Log-likelihoods are in nats a participant.

    Attributes:
        held_out: On choices that the search did not see.
        error: Its Monte Carlo error.
        per_choice: The geometric mean of the probabilities of those choices.
        behind: `held_out` minus the best model's, paired by participant.
        above_chance: `held_out` minus chance's, likewise.
        best_for: The participants whom it predicts best, of the models and chance.
        bic: On the choices that were fitted, summed over participants.
        bic_behind: `bic` minus the lowest, paired by participant. There is none if more than a few
            of the fitted scores are lower bounds.
        frequency: The share of people whom it explains, by random-effects model selection.
        exceedance: Its protected exceedance probability: that no model is more frequent.
        lower_bound: Whether more than a few participants' held-out scores are only lower bounds.
            It then has no rank and no intervals.
        forecast: Of the held-out participants, by simulated ones who make their own choices. None
            where the questions depend on the answers, and for a level that sees the answers.
        forecast_error: Its Monte Carlo error.
        forecast_lower_bound: Whether that of more than a few participants is only a lower bound.
    """

    held_out: float
    error: float
    per_choice: float
    behind: Estimate
    above_chance: Estimate
    best_for: int | None
    bic: float | None
    bic_behind: Estimate | None
    frequency: float | None
    exceedance: float | None
    lower_bound: bool
    forecast: float | None
    forecast_error: float | None
    forecast_lower_bound: bool


def check_nobody_left(folder: Path, index: int, run: Run) -> None:
    """Refuse a fit that has scored somebody whom its run with this index no longer holds."""
    if not run.people:
        return
    searches = filter(None, map(read_result, folder.glob("models/*/*.json")))
    rows = (score for search in searches for score in search["scores"])
    scored = {score["participant"] for score in rows if score.get("run", 0) == index}
    emptied = run.record["files"] == {}
    if scored - set(() if emptied else run.table(["participant"])["participant"]):
        raise OtherWorkError(
            f"Somebody who was in the fit in {folder} is no longer in {run.folder}.",
            f"If that is after `withdraw`, delete {folder}, which still holds their data, and fit "
            "again. If the run was served or imported again with other labels, do that once more "
            "with `keep_labels=` as it was.",
        )


class Fit:
    """A folder that `fit` wrote.

    Attributes:
        folder: Where it lies.
        record: The content of `fit.json`.
        models: What the record says of each model, by name.
        sources: What it says of each run: its `label`, its `folder`, and whether it was `fitted`.
    """

    def __init__(self, folder: str | PathLike[str], record: dict[str, Any] | None = None):
        self.folder = Path(folder)
        self.record = record or read_record(self.folder, "fit")
        self.models: dict[str, Any] = self.record["models"]
        if not self.models:
            raise self._unfinished()
        self.by: str = self.record["design"]["by"]
        self.by_group = self.by == "group"
        self._stored: dict[Path, Any] = {}
        self.sources: list[dict[str, Any]] = self.record.get("runs") or [
            {"label": Path(self.record["run"]).name, "folder": self.record["run"], "fitted": True}
            | {"people": self.record["people"], "trials": self.record["trials"]}
        ]
        # The log-probability of a guess in each run.
        self._guess = -np.log([source.get("n_options", 2) for source in self.sources])

    @property
    def table(self) -> pd.DataFrame:
        """The comparison: a row for each run and each model or reference level, the best first.

        Log-likelihoods are in nats a participant. `behind` is `held_out` minus the best model's,
        and each `_low` and `_high` are the ends of a paired 95% interval.
        """
        rows = []
        for source in self.sources:
            for name, score in self.compare(source["label"]).items():
                row = {"run": source["label"], "model": name, "reference": name not in self.models}
                row["free"] = len(self.bounds(name)) if name in self.models else None
                for key, value in vars(score).items():
                    if isinstance(value, Estimate):
                        low, high = value.interval or (None, None)
                        row |= {key: value.value, f"{key}_low": low, f"{key}_high": high}
                    else:
                        row[key] = value
                rows.append(row)
        shares = dict.fromkeys(("frequency", "exceedance", "forecast", "forecast_error"), float)
        return pd.DataFrame(rows).astype({"free": "Int64", "best_for": "Int64"} | shares)

    @property
    def parameters(self) -> pd.DataFrame:
        """A row for each model and free setting, with its bounds as `low` and `high`.

        The value is the group's, the population's mean, or the participants' median. It is NaN
        where the data leave it open, or do so for most participants.
        """
        rows = []
        for model in self.models:
            for name, values in self.determined(model).items():
                value = values.median() if values.count() * 2 >= len(values) else np.nan
                bounds = self.bounds(model)[name]
                rows.append((model, name, value, bounds.low, bounds.high))
        return pd.DataFrame(rows, columns=["model", "setting", "value", "low", "high"])

    def determined(self, model: str) -> pd.DataFrame:
        """Return a row of values for each final search, with NaN where the data leave one open."""
        return pd.DataFrame([*map(_determined, self.searches(model, final=True))])

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each model, session and free setting. A fit by group has none.

        Only a hierarchical fit has 95% intervals. By participant, an open setting is NaN.
        """
        rows = [
            (model, each["participant"], each["condition"], name, value, low, high)
            for model in (() if self.by_group else self.models)
            for each in self.people(model)
            for name, value in _determined(each).items()
            for low, high in [[each.get(end, {}).get(name, np.nan) for end in ("low", "high")]]
        ]
        return pd.DataFrame(rows, columns=["model", "participant", "condition", *_INTERVAL])

    @property
    def group(self) -> pd.DataFrame:
        """The population's mean of each setting in each condition, and the SD between people.

        Where the data leave a setting open, both are NaN and only their intervals are given.
        """
        spread = ["spread", "spread_low", "spread_high"]
        table = self._of_population("group", ["condition", *_INTERVAL, *spread])
        for model in table["model"].unique():
            left_open = table["setting"].isin(self.searches(model, final=True)[0]["open"])
            table.loc[left_open & (table["model"] == model), ["estimate", "spread"]] = np.nan
        return table

    @property
    def differences(self) -> pd.DataFrame:
        """The differences of those means between conditions, and along covariates."""
        return self._of_population("differences", ["contrast", *_INTERVAL])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each model or reference level and each participant, with their parameters.

        `log_likelihood` is of choices that were fitted, and `held_out` of choices that were not.
        `lower_bound` marks a `held_out` that rests on too few effective draws, and
        `fitted_lower_bound` such a `log_likelihood`. `forecast` is NaN where there is none.
        """
        tables = {model: self._scores(model) for model in self.models}
        counts = next(iter(tables.values()))[["condition", "choices", "held_out_choices"]]
        guess = self._guess[counts.index.get_level_values("run")]
        fitted, held_out = guess * counts["choices"], guess * counts["held_out_choices"]
        tables[CHANCE] = counts.assign(diverged=0, **_UNBOUNDED).assign(
            log_likelihood=fitted, error=0.0, held_out=held_out, held_out_error=0.0, bic=-2 * fitted
        )
        forecast = pd.concat([tables[m].pop("forecast_choices") for m in self.models], axis=1)
        tables[CHANCE]["forecast"] = guess * forecast.max(axis=1).reindex(counts.index)
        if stored := read_result(self.references_file):
            levels = pd.DataFrame(stored, columns=["model", *_PERSON, "held_out", "forecast"])
            for level, rows in levels.groupby("model", sort=False):
                own = rows.groupby(_PERSON)[["held_out", "forecast"]].sum(min_count=1)
                table = counts[["condition", "held_out_choices"]].assign(
                    **own.astype(float), held_out_error=0.0, **_UNBOUNDED
                )
                tables[level] = table.dropna(subset=["held_out", "held_out_choices"])
        table = pd.concat(tables, names=["model"]).reset_index()
        table["forecast_error"] = table["forecast_error"].fillna(0).where(table["forecast"].notna())
        table["forecast_lower_bound"] = table["forecast_lower_bound"] > 0
        return table.assign(run=[self.sources[index]["label"] for index in table["run"]])

    def fitted(self, model: str) -> list[dict[str, float]]:
        """Return the group's parameters, or each participant's; if hierarchical, each session's."""
        found = self.people(model) if self.by == "hierarchical" else self.searches(model, True)
        return [dict(each["values"]) for each in found]

    def people(self, model: str) -> list[dict[str, Any]]:
        """Return each scored session's `run`, `participant`, `condition` and fitted `values`.

        Before release 0.3.0 the condition was not stored, and is None.
        """
        searches = self.searches(model, final=True)
        if self.by == "hierarchical":
            return searches[0]["people"]
        return [
            {"run": score.get("run", 0), "participant": score["participant"]}
            | {"condition": score.get("condition"), "values": search["values"]}
            | {"open": search.get("open", [])}
            for search in searches
            for score in search["scores"]
        ]

    def values(
        self, model: str, participant: str, condition: str, run: int = 0
    ) -> dict[str, float]:
        """Return the fitted settings for one session of the run with this index."""
        if self.by_group:
            return self.fitted(model)[0]
        for key in (condition, None):
            if (values := self._by_session[model].get((run, participant, key))) is not None:
                return dict(values)
        raise UsageError(
            f"The fit in {self.folder} has no settings for participant {participant} of "
            f"{condition}. Fit a run that holds them."
        )

    def compare(self, run: str) -> dict[str, Score]:
        """Return the scores on the run with this label, from the best on held-out choices."""
        scores = self.scores[self.scores["run"] == run].set_index(["model", "participant"])
        held_out, bounded = self._comparable(run, "held_out", "lower_bound")
        bic, unsure = self._comparable(run, "bic", "fitted_lower_bound")
        order = held_out.mean().sort_values(ascending=False, kind="stable").index
        ranked = [name for name in order if name in {*self.models, CHANCE} - bounded]
        winners, found = held_out[ranked].idxmax(axis=1), {}
        rivals, selection = self.selection(run)
        lowest = bic.drop(columns=[*unsure], errors="ignore").sum().idxmin() if len(bic) else None
        for name in order:
            own, has_bic = scores.loc[name], name in bic
            totals, own = own["bic"].sum(), own.dropna(subset="held_out")

            def difference(values: pd.Series, decides: bool = name not in bounded) -> Estimate:
                return mean(values) if decides else replace(mean(values), error=None, interval=None)

            rival = rivals.index(name) if name in rivals else None
            seen = own.dropna(subset="forecast")
            found[name] = Score(
                own["held_out"].mean(),
                float(np.linalg.norm(own["held_out_error"]) / len(own)),
                np.exp(own["held_out"].sum() / max(own["held_out_choices"].sum(), 1)),
                difference(held_out[name] - held_out[ranked[0]]),
                difference(held_out[name] - held_out[CHANCE]),
                int((winners == name).sum()) if name in ranked else None,
                totals if has_bic else None,
                mean((bic[name] - bic[lowest]) * len(bic))
                if has_bic and name not in unsure
                else None,
                None if selection is None or rival is None else float(selection.frequency[rival]),
                None if selection is None or rival is None else float(selection.protected[rival]),
                name in bounded,
                float(seen["forecast"].mean()) if len(seen) else None,
                float(np.linalg.norm(seen["forecast_error"]) / len(seen)) if len(seen) else None,
                bool(seen["forecast_lower_bound"].sum() > FEW * len(seen)),
            )
        return found

    def selection(self, run: str) -> tuple[list[str], Selection | None]:
        """Return the models that can be compared by person on a run, and that comparison.

        Chance is not among them, or they would never seem equally frequent.
        """
        held_out, bounded = self._comparable(run, "held_out", "lower_bound")
        rivals = [model for model in self.models if model not in bounded]
        return rivals, select(held_out[rivals].to_numpy()) if rivals[1:] else None

    def _comparable(self, run: str, column: str, flag: str) -> tuple[pd.DataFrame, set[str]]:
        """Return one column of the scores by participant, and the models that are set aside.

        A lower bound decides nothing. A model with many is set aside, and otherwise the person is.
        """
        scores = self.scores[self.scores["run"] == run].set_index(["model", "participant"])
        scores = scores.dropna(subset=column)
        flags = scores[flag].unstack("model", fill_value=False)
        bounded = flags.columns[flags.mean() > FEW]
        out = flags.index[flags.drop(columns=bounded).any(axis=1)]
        kept = scores[~scores.index.get_level_values("participant").isin(out)]
        return kept[column].unstack("model"), set(bounded)

    def source(self, index: int) -> Run | None:
        """Return one of the runs, unless it has moved. One that has changed is refused."""
        folder = Path(self.sources[index]["folder"])
        if not (folder / "run.json").is_file():
            return None
        check_nobody_left(self.folder, index, Run(folder))
        run = Run(folder, {**Run(folder).record, **self.sources[index].get("state", {})})
        if fingerprint(read_sessions(run)) != self.sources[index]["trials"]:
            raise UsageError(
                f"The trials in {folder} have changed since the fit in {self.folder} was made. "
                "Restore them, or fit them again into another folder."
            )
        return run

    def runs(self) -> tuple[dict[str, Run], list[tuple[str, Run]]]:
        """Return the runs that were scored, unless they have moved, and the fitted models' own.

        Each has a label that no other on its paradigm has.
        """
        sources, several = {}, len(self.sources) > 1
        for index, about in enumerate(self.sources):
            if run := self.source(index):
                kind = "people" if about["people"] else "simulated participants"
                sources[f"{kind} ({about['label']})" if several else kind] = run
        played = []
        for model in self.models:
            runs = self.played(model)
            for index, run in enumerate(runs):
                changed = ", ".join(f"{k}={v}" for k, v in run.record["job"]["options"].items())
                again = any(earlier.env == run.env for earlier in runs[:index])
                played.append((f"{model} ({changed or 'default design'})" if again else model, run))
        return sources, played

    def played(self, model: str) -> list[Run]:
        """Return a fitted model's run on each experiment."""
        about = self.models[model]
        return [
            Run(self.folder / "fitted" / name) for name in about.get("played", [about["folder"]])
        ]

    def fitted_model(self, model: str, env: str) -> ModelSpec:
        """Return a fitted model, to be played on one of the fit's paradigms."""
        runs = [run for run in self.played(model) if run.env == plain_id(env)]
        if not runs:
            raise UsageError(
                f"{self.folder} holds no model of {plain_id(env)}. Name a fit that does, or "
                "fit with that environment in `leave_out=`."
            )
        self._check_code(model, runs[0])
        spec = replace(ModelSpec.named(runs[0]), name=f"{model} (fitted)")
        # On the run's own sessions, people were played in the run's order.
        return spec.shuffled() if runs[0].record["schedule"] else spec

    def played_elsewhere(self) -> list[str]:
        """Return the runs whose own design the fitted models did not play, as in release 0.2.0."""
        if all("code" in about for about in self.models.values()):
            return []
        runs = {about["label"]: self.source(index) for index, about in enumerate(self.sources)}
        return [
            name for name, run in runs.items() if run and has_own_design(run, read_sessions(run))
        ]

    def _check_code(self, model: str, run: Run) -> None:
        """Fitted values belong to the code that they were fitted with, which also made this run."""
        schedule = schedules_of(read_sessions(run)) if run.record["schedule"] else None
        job = replace(Job(**run.record["job"]), schedule=schedule).checked()
        then = {"release": run.release, "source_hash": run.record["source_hash"]}
        now = {"release": __version__, "source_hash": Source(job).hash()}
        with part_of(self.folder, "Its parameters are those of the old code. Fit again."):
            Folder(self.folder, "fit").check_code(model, then, now)
            checks = [] if run.record["unrepeatable"] else replays(run, run.chunks())
            Workers(1).run([partial(check, job, run, part) for check, part in checks])

    def bounds(self, model: str) -> dict[str, Range]:
        return {name: Range(*ends) for name, ends in self.models[model]["free"].items()}

    def searches(self, model: str, final: bool) -> list[dict[str, Any]]:
        """Return the results of the final searches, or of those that served for holding out."""
        stored = [self._read(self.file(model, name)) for name in self.record["parts"]]
        return [search for search in stored if search["held_out"] != final]

    @cached_property
    def recovered(self) -> list[tuple[str, list[tuple[Any, Any]], str]]:
        """For each simulated data set: its model, true and fitted values, and the BIC's choice.

        The values are one pair of mappings, or in a hierarchical fit a pair for each session.
        """
        found = []
        for source in self.models:
            for index in range(self.record["recovery"][0]):
                folder = self.recovery_folder(source, index)
                if (truth := self._read(folder / "truth.json")["values"]) is None:
                    continue
                fits = {model: self._read(file) for model, file in self._refits(folder).items()}
                scores = fits[source]["scores"]
                choices = sum(score["choices"] for score in scores)
                guessed = sum(self._guess[s.get("run", 0)] * s["choices"] for s in scores)
                bics = {
                    model: _parameters(fit) * np.log(choices)
                    - 2 * sum(score["log_likelihood"] for score in fit["scores"])
                    for model, fit in fits.items()
                } | {CHANCE: -2 * guessed}
                pairs = [(truth, fits[source]["values"])]
                if self.by == "hierarchical":
                    pairs = [
                        *zip(truth, (p["values"] for p in fits[source]["people"]), strict=True)
                    ]
                bounded = (np.mean([*map(_is_bound, fit["scores"])]) for fit in fits.values())
                winner = UNDECIDED if max(bounded) > FEW else min(bics, key=bics.__getitem__)
                found.append((source, pairs, winner))
        return found

    def recovery(self, model: str, name: str) -> tuple[np.ndarray, Estimate | None]:
        """Return rows of true and fitted values, and their correlation on the search's scale."""
        own = (pair for source, found, _ in self.recovered if source == model for pair in found)
        pairs = np.array([(true[name], fitted[name]) for true, fitted in own])
        if len(pairs) < 4:
            return pairs.reshape(-1, 2), None
        true, fitted = np.vectorize(to_unit)(self.bounds(model)[name], pairs).T
        if np.ptp(fitted) < 1e-9:  # one value, whatever the truth
            return pairs, Estimate(0.0, None, (0.0, 0.0), len(pairs))
        r = pearsonr(true, fitted)
        low, high = r.confidence_interval()
        return pairs, Estimate(float(r.statistic), None, (float(low), float(high)), len(pairs))

    def file(self, model: str, split: str) -> Path:
        return self.folder / "models" / self.models[model]["folder"] / f"{split}.json"

    def forecast_file(self, model: str) -> Path:
        return self.folder / "forecasts" / f"{self.models[model]['folder']}.json"

    def forecasts(self, model: str) -> dict[str, list[Any]]:
        """Return the `scores` of a model's forecast, and for each run any `reasons` for none.

        A fit from before release 0.4.0 has neither, until its command is repeated.
        """
        return read_result(self.forecast_file(model)) or {"scores": [], "reasons": []}

    @property
    def references_file(self) -> Path:
        return self.folder / "references.json"

    def recovery_folder(self, model: str, index: int) -> Path:
        count, *kind = self.record["recovery"]  # older truths, which are not people's, lie apart
        name = f"{self.models[model]['folder']}.{index}"
        return self.folder / "recovery" / "-".join(map(str, [count, "of", *kind])) / name

    def is_searched(self, model: str) -> bool:
        return all(read_result(self.file(model, name)) for name in self.record["parts"])

    def is_recovered(self, folder: Path) -> bool:
        truth, refits = read_result(folder / "truth.json"), self._refits(folder).values()
        return truth is not None and (truth["values"] is None or all(map(read_result, refits)))

    def _refits(self, folder: Path) -> dict[str, Path]:
        return {name: folder / "fits" / f"{m['folder']}.json" for name, m in self.models.items()}

    @cached_property
    def _by_session(self) -> dict[str, dict[tuple[int, str, str | None], dict[str, float]]]:
        return {
            model: {(p["run"], p["participant"], p["condition"]): p["values"] for p in people}
            for model in self.models
            for people in [self.people(model)]
        }

    def _of_population(self, key: str, columns: list[str]) -> pd.DataFrame:
        rows = [
            {"model": model, **row}
            for model in (self.models if self.by == "hierarchical" else ())
            for row in self.searches(model, final=True)[0][key]
        ]
        return pd.DataFrame(rows, columns=["model", *columns])

    def _scores(self, model: str) -> pd.DataFrame:
        final = self.searches(model, final=True)
        rows = pd.DataFrame(
            {"run": 0, "held_out": search["held_out"], **score, "lower_bound": _is_bound(score)}
            for search in (*final, *self.searches(model, final=False))
            for score in search["scores"]
        )
        rows["error"] **= 2
        counted = ["choices", "log_likelihood", "error"]
        sums = rows.groupby(["held_out", *_PERSON], sort=False)[counted].sum()
        sums["error"] **= 0.5
        held_out = sums.loc[True].set_axis(
            ["held_out_choices", "held_out", "held_out_error"], axis=1
        )
        table = pd.concat([sums.loc[False], held_out], axis=1)
        # A shared penalty is dealt out equally, so that differences can be paired.
        choices = table["choices"]
        cost = (
            np.log(choices) if self.by == "participant" else np.log(choices.sum()) / choices.count()
        )
        table["bic"] = _parameters(final[0]) * cost - 2 * table["log_likelihood"]
        table["diverged"] = rows.groupby(_PERSON)["diverged"].sum()
        for flag, part in zip(_UNBOUNDED, (rows["held_out"], ~rows["held_out"]), strict=True):
            table[flag] = (
                rows.assign(bound=rows["lower_bound"] & part).groupby(_PERSON)["bound"].any()
            )
        columns = ["value", "error", "lower_bound", "choices"]
        rows = pd.DataFrame(self.forecasts(model)["scores"], columns=[*_PERSON, *columns])
        sums = rows.assign(error=rows["error"] ** 2).groupby(_PERSON).sum().astype(float)
        sums = sums.assign(error=sums["error"] ** 0.5).add_prefix("forecast_")
        table = table.assign(**sums.rename(columns={"forecast_value": "forecast"}))
        people = self.people(model)
        index = pd.MultiIndex.from_frame(pd.DataFrame(people)[_PERSON])
        conditions = pd.Series([each["condition"] for each in people], index).dropna()
        table.insert(0, "condition", conditions.groupby(_PERSON).agg("+".join))
        settings = pd.DataFrame([*map(_determined, people)], index).groupby(_PERSON).mean()
        if self.by == "hierarchical":
            settings[final[0]["open"]] = np.nan
        taken = {name: f"{name}_setting" for name in (*table, "model", *_PERSON)}
        return table.join(settings.rename(columns=taken))

    def _read(self, file: Path) -> Any:
        if file not in self._stored:
            if (result := read_result(file)) is None:
                raise self._unfinished()
            self._stored[file] = result
        return self._stored[file]

    def _unfinished(self) -> UsageError:
        return UsageError(f"The fit in {self.folder} is unfinished. Repeat its command.")


def _determined(found: Mapping[str, Any]) -> dict[str, float]:
    left_open = found.get("open", ())
    return {name: np.nan if name in left_open else value for name, value in found["values"].items()}


def _is_bound(score: Mapping[str, Any]) -> bool:
    """A deterministic model has no effective number of draws, nor has a fit before 0.3.0."""
    return (score.get("effective") or ENOUGH) < ENOUGH


def _parameters(search: Mapping[str, Any]) -> int:
    """Those of a hierarchical fit are the population's means and covariances."""
    return search.get("parameters", len(search["values"]))
