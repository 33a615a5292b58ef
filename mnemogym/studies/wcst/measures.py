"""Card sorting, reduced to one row a block or probe. Every result is indexed by unit."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from mnemogym.envs.wcst import RULE_COLUMNS
from mnemogym.interface import Array
from mnemogym.runs.run import Run
from mnemogym.studies.estimate import Missing, by_unit

STREAK = 10  # right answers in a row; our reading of "10 consecutive images above 90%"
RULE = list(RULE_COLUMNS)
_KEYS = ["condition", "participant", "probe", "phase", "sequence", "block", "rule_kind", *RULE]


def read(file: Path, columns: list[str]) -> pd.DataFrame:
    """Return columns of one file of trials. A whole run can have over ten million rows."""
    present = pq.read_schema(file).names
    if lacking := [name for name in columns if name not in present and name != "probe"]:
        raise Missing(f"The trials have no column {', '.join(lacking)}.")
    table = pd.read_parquet(file, columns=[name for name in columns if name in present])
    return table if "probe" in table else table.assign(probe=-1)


@lru_cache(maxsize=32)
def _summary(run: Run) -> pd.DataFrame:
    score, parts = "correct" if run.people else "p_correct", []
    for file in run.trial_files():
        trials = read(file, list(dict.fromkeys([*_KEYS, "correct", score])))
        groups = trials.groupby(_KEYS, observed=True, sort=False)
        parts.append(groups.agg(score=(score, "mean"), criterion=("correct", trials_to_criterion)))
    table = pd.concat(parts).reset_index()
    return table.set_index(pd.Index(run.units(table), name="unit"))


def trials_to_criterion(correct: pd.Series) -> float:
    """Return the trial that completes the first streak, or the block's length if none does."""
    total = np.append(0, np.cumsum(correct.to_numpy(float) == 1))
    streaks = np.flatnonzero(total[STREAK:] - total[:-STREAK] == STREAK)
    return float(streaks[0] + STREAK if len(streaks) else len(correct))


def blocks(run: Run, phase: str, kind: str | None = None) -> pd.DataFrame:
    """Return the blocks or probes of a phase, with their `score` and `criterion`."""
    table = _summary(run)
    table = table[(table["phase"] == phase) & (kind is None or table["rule_kind"] == kind)]
    if table.empty:
        raise Missing(f"The run has no trials with phase {phase}.")
    return table


def last(table: pd.DataFrame, column: str = "sequence") -> pd.DataFrame:
    return table[table[column] == table[column].max()]


def validation(run: Run) -> pd.Series:
    """Accuracy on new scenes at the ends of the last sequence's blocks."""
    return by_unit(last(blocks(run, "validation"))["score"])


def criterion(run: Run) -> pd.Series:
    """Trials to criterion in the last sequence."""
    return by_unit(last(blocks(run, "train"))["criterion"])


def context_only(run: Run, kind: str) -> pd.Series:
    """Accuracy in the context-only tests at the end of training."""
    return by_unit(last(blocks(run, "inference", kind), "block")["score"])


def followed(run: Run, kind: str) -> pd.DataFrame:
    """Return the context-only tests of the rules that were tested every time."""
    tests = blocks(run, "inference", kind)
    times = tests.groupby(["condition", "participant", *RULE])["block"].transform("size")
    return tests[times.to_numpy() == times.max()]


def context_only_gain(run: Run, kind: str) -> pd.Series:
    """Context-only accuracy after the last sequence, minus that after the first."""
    tests = followed(run, kind)
    early = tests[tests["sequence"] == 0]
    if early.empty or len(early) == len(tests):
        raise Missing("It needs context-only tests after the first sequence and a later one.")
    return by_unit(last(tests, "block")["score"]) - by_unit(last(early, "block")["score"])


@lru_cache(maxsize=8)
def context_similarity(run: Run) -> pd.DataFrame:
    """Return mean correlations between the final contexts, one column for each relation."""
    tests = last(blocks(run, "inference"), "block")
    units, rows = [], []
    for condition, played in tests.groupby("condition", observed=True):
        names = {probe: f"probe{probe}/context" for probe in played["probe"].unique()}
        contexts = run.representations(str(condition), list(names.values()))
        if len(contexts) < len(names) or any(c.ndim != 2 for c in contexts.values()):
            raise Missing(f"{run.agent} shows no vector named context.")
        for participant, own in played.groupby("participant"):
            vectors = np.array([contexts[names[probe]][participant] for probe in own["probe"]])
            units.append(own.index[0])
            rows.append(relations(own[RULE].to_numpy(), own["rule_kind"].to_numpy(), vectors))
    return pd.DataFrame(rows, pd.Index(units, name="unit"))


def relations(rules: Array, kinds: Array, contexts: Array) -> dict[str, float]:
    """Correlate the contexts of new rules with those of seen ones, by what the rules share."""
    with np.errstate(divide="ignore", invalid="ignore"):
        r = np.corrcoef(contexts)
    named, level = rules >= 0, rules.max(axis=1)
    seen, hue = kinds == "seen", ~named[:, -1]
    hue_pairs = np.outer((kinds == "unseen") & hue, seen & hue)
    same_factor, same_hue = named @ named.T, np.equal.outer(level, level)
    conjunction_pairs = np.outer(kinds == "compositional", seen)
    part = ((rules[:, None] == rules) & named).any(axis=2)
    pairs = {
        "same factor": hue_pairs & same_factor,
        "same hue": hue_pairs & same_hue,
        "neither": hue_pairs & ~same_factor & ~same_hue,
        "its parts": conjunction_pairs & part,
        "other rules": conjunction_pairs & ~part,
    }
    return {name: r[chosen].mean() if chosen.any() else np.nan for name, chosen in pairs.items()}
