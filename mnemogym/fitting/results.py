"""A fit's folder, for reading: parameters, scores, the comparison of models, and recovery."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.errors import UsageError
from mnemogym.fitting.contender import Contender, to_unit
from mnemogym.fitting.folder import read_result
from mnemogym.records import read_record
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.studies.estimate import Estimate, mean

CHANCE = "chance"  # a fair coin, the floor of every comparison


@dataclass(frozen=True)
class Standing:
    """One model beside the others. Log-likelihoods are in nats for a participant, on average.

    Attributes:
        held_out: On choices that the search did not see.
        error: Its Monte Carlo error.
        per_choice: The geometric mean of the probabilities of those choices.
        behind: `held_out` minus the best model's, paired by participant.
        above_chance: `held_out` minus chance's, likewise.
        bic: Of the fit to all choices, summed over participants.
        bic_behind: `bic` minus the lowest, paired by participant.
        best_for: The participants whose held-out choices it predicts best.
    """

    held_out: float
    error: float
    per_choice: float
    behind: Estimate
    above_chance: Estimate
    bic: float
    bic_behind: Estimate
    best_for: int


class Fit:
    """A folder that `fit` wrote."""

    def __init__(self, folder: str | PathLike[str]):
        self.folder = Path(folder)
        self.record = read_record(self.folder, "fit")
        self.models: dict[str, Any] = self.record["models"]
        self.by_group: bool = self.record["design"]["by"] == "group"

    def file(self, model: str, part: str) -> Path:
        return self.folder / "models" / self.models[model]["folder"] / f"{part}.json"

    def played_folder(self, model: str) -> Path:
        return self.folder / "fitted" / self.models[model]["folder"]

    def case_folder(self, model: str, index: int) -> Path:
        count, size = self.record["recovery"]
        name = f"{self.models[model]['folder']}.{index}"
        return self.folder / "recovery" / f"{count}-of-{size}" / name

    def runs(self) -> list[Run]:
        """Return the run that was fitted, unless it has moved, and those of the fitted models."""
        source = Path(self.record["run"])
        played = [Run(self.played_folder(model)) for model in self.models]
        return [Run(source), *played] if (source / "run.json").is_file() else played

    def contenders(self, env: str, options: Mapping[str, Any]) -> list[Contender]:
        """Return the fitted models, to be played under further options."""
        return [
            replace(
                Contender.named(str(self.played_folder(model)), env, options),
                name=f"{model} (fitted)",
            )
            for model in self.models
        ]

    def bounds(self, model: str) -> dict[str, Range]:
        return {name: Range(*ends) for name, ends in self.models[model]["free"].items()}

    def parts(self, model: str, held_out: bool) -> list[dict[str, Any]]:
        parts = [self._read(self.file(model, part)) for part in self.record["parts"]]
        return [part for part in parts if part["held_out"] == held_out]

    def fitted(self, model: str) -> list[dict[str, float]]:
        """Return the group's parameters, or each participant's."""
        return [part["values"] for part in self.parts(model, held_out=False)]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each model and participant, with their parameters."""
        tables = {model: self._scores(model) for model in self.models}
        counts = next(iter(tables.values()))[["choices", "held_out_choices"]]
        tables[CHANCE] = counts.assign(
            log_likelihood=np.log(0.5) * counts["choices"],
            error=0.0,
            held_out=np.log(0.5) * counts["held_out_choices"],
            held_out_error=0.0,
            bic=-2 * np.log(0.5) * counts["choices"],
            diverged=0,
        )
        return pd.concat(tables, names=["model"])

    def standings(self) -> dict[str, Standing]:
        """Return the models, from the best on held-out choices to the worst."""
        held_out, bic = (self.scores[name].unstack("model") for name in ("held_out", "bic"))
        order = held_out.mean().sort_values(ascending=False, kind="stable").index
        winners = held_out[order].idxmax(axis=1)
        found = {}
        for model in order:
            own = self.scores.loc[model]
            found[model] = Standing(
                own["held_out"].mean(),
                np.linalg.norm(own["held_out_error"]) / len(own),
                np.exp(own["held_out"].sum() / max(own["held_out_choices"].sum(), 1)),
                mean(held_out[model] - held_out[order[0]]),
                mean(held_out[model] - held_out[CHANCE]),
                own["bic"].sum(),
                mean((bic[model] - bic[bic.sum().idxmin()]) * len(own)),
                int((winners == model).sum()),
            )
        return found

    @cached_property
    def recovered(self) -> list[tuple[str, dict[str, float], dict[str, float], str]]:
        """For each simulated data set: its model, true and fitted values, and the BIC's choice."""
        found = []
        for source in self.models:
            for index in range(self.record["recovery"][0]):
                folder = self.case_folder(source, index)
                if (truth := self._read(folder / "truth.json")["values"]) is None:
                    continue
                fits = {
                    model: self._read(folder / "fits" / f"{about['folder']}.json")
                    for model, about in self.models.items()
                }
                choices = sum(score["choices"] for score in fits[source]["scores"])
                bics = {
                    model: len(fit["values"]) * np.log(choices)
                    - 2 * sum(score["log_likelihood"] for score in fit["scores"])
                    for model, fit in fits.items()
                } | {CHANCE: -2 * np.log(0.5) * choices}
                found.append(
                    (source, truth, fits[source]["values"], min(bics, key=bics.__getitem__))
                )
        return found

    def recovery(self, model: str, name: str) -> tuple[np.ndarray, Estimate | None]:
        """Return rows of true and fitted values, and their correlation on the search's scale."""
        pairs = np.array([(t[name], f[name]) for m, t, f, _ in self.recovered if m == model])
        if len(pairs) < 4:
            return pairs.reshape(-1, 2), None
        places = np.vectorize(to_unit)(self.bounds(model)[name], pairs)
        r = np.corrcoef(places.T)[0, 1] if np.ptp(places[:, 1]) else 0.0
        z, half = np.arctanh(np.clip(r, -0.9999, 0.9999)), 1.96 / np.sqrt(len(pairs) - 3)
        ends = float(np.tanh(z - half)), float(np.tanh(z + half))
        return pairs, Estimate(float(r), None, ends, len(pairs))

    def _scores(self, model: str) -> pd.DataFrame:
        whole, held_out = (_by_person(self.parts(model, held)) for held in (False, True))
        table = whole[["choices", "log_likelihood", "error"]].assign(
            held_out_choices=held_out["choices"],
            held_out=held_out["log_likelihood"],
            held_out_error=held_out["error"],
        )
        # A group's penalty is shared out equally, so that differences can be paired.
        choices = table["choices"]
        penalty = np.log(choices.sum()) / len(table) if self.by_group else np.log(choices)
        names = list(self.models[model]["free"])
        table["bic"] = len(names) * penalty - 2 * table["log_likelihood"]
        table["diverged"] = whole["diverged"] + held_out["diverged"]
        values = {
            score["participant"]: part["values"]
            for part in self.parts(model, held_out=False)
            for score in part["scores"]
        }
        settings = pd.DataFrame.from_dict(values, "index")
        return table.join(settings.rename(columns={name: f"{name}_setting" for name in table}))

    def _read(self, file: Path) -> Any:
        if (result := read_result(file)) is None:
            raise UsageError(f"The fit in {self.folder} is unfinished. Repeat its command.")
        return result


def _by_person(parts: list[dict[str, Any]]) -> pd.DataFrame:
    scores = pd.DataFrame([score for part in parts for score in part["scores"]])
    sums = scores.assign(error=scores["error"] ** 2).groupby("participant", sort=False).sum()
    return sums.assign(error=np.sqrt(sums["error"]))
