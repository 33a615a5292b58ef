"""A run's TensorBoard curves: live from the first chunk, and at the end from everybody."""

from collections import defaultdict

import numpy as np
import pyarrow.parquet as pq

from mnemogym.records import lock
from mnemogym.runs.events import Events
from mnemogym.runs.playthrough import Playthrough
from mnemogym.runs.run import Run

_CURVES = {"accuracy": "p_correct", "reward": "reward", "loss": "loss"}  # tag: column


def log_bin(events: Events, playthrough: Playthrough, start: int, stop: int) -> None:
    best = playthrough.sessions.column("correct_action")[:, start:stop].T
    p = playthrough.p_action_1[start:stop]
    curves = {name: values[start:stop] for name, values in playthrough.reported.items()}
    for name, values in (curves | {"accuracy": np.where(best == 1, p, 1 - p)[best >= 0]}).items():
        if (known := values[np.isfinite(values)]).size:
            events.scalar(f"live/{name}", known.mean(), stop)


def summarise(run: Run) -> None:
    """Write each condition's curves by trial, its test accuracy and the hyperparameters."""
    for condition in run.conditions:
        width = run.paradigm(condition).curve_bin()
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(1))
        steps = 0
        for path in run.trial_files(condition):
            with pq.ParquetFile(path) as file:
                table = file.read(["trial", "phase", "probe", *_CURVES.values()], use_threads=False)
            columns = {name: table[name].to_numpy() for name in table.column_names}
            in_session = columns.get("probe", np.array(-1)) < 0
            trials = columns["trial"][np.broadcast_to(in_session, len(table))]
            steps = trials.max() + 1
            for tag, name in _CURVES.items():
                if name in columns:
                    values = columns[name][np.broadcast_to(in_session, len(table))]
                    totals[tag] = totals[tag] + _sums(trials // width, values)
            test = columns["p_correct"][columns["phase"] == "test"]
            totals["test_accuracy"] = totals["test_accuracy"] + _sums(
                np.zeros(len(test), int), test
            )
        folder = run.folder / "tensorboard" / condition
        with lock(run.folder, "curves"), Events(folder, "1-final") as events:
            named = {key: run.record[key] for key in ("env", "agent", "preset", "seed")}
            events.hparams(run.options | run.settings | named | {"condition": condition})
            for tag, (sums, counts) in totals.items():
                for index in np.flatnonzero(counts).tolist():
                    step = steps if tag == "test_accuracy" else min((index + 1) * width, steps)
                    events.scalar(tag, sums[index] / counts[index], step)


def _sums(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    weights = (np.where(known, values, 0), known)
    return np.array([np.bincount(bins, each, minlength=1) for each in weights])
