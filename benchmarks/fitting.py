"""A fit's search, beside SciPy's differential evolution on the same objective."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution

import mnemogym
from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.fitting.estimator import Estimator
from mnemogym.fitting.method import Method
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.replay import read_sessions

FREE = dict.fromkeys(("learning_rate", "cue_gain", "cue_rate"))


def measure() -> list[Ratio]:
    short = {"conditions": "short", "options": {"curriculum": "short=A50 B50", "test_trials": 20}}
    run = mnemogym.train(
        "hebbian-gating", "EGO-Flesch-v0", participants=16, jobs=1, progress=False, **short
    )
    model, sessions = ModelSpec.named(run.agent).freeing(FREE), read_sessions(run)
    method = Method(start="neutral", search_draws=2)
    estimator = Estimator(model, [model.for_run(run)], method, Penalty(), logistic=True)
    found = {}

    def losses(points: np.ndarray) -> np.ndarray:
        return -np.array(estimator.score(sessions, points.T))[:, 0]

    def ours() -> None:
        with tempfile.TemporaryDirectory() as folder:
            values, _ = estimator.search(sessions, "all", Path(folder, "journal"))
        found["ours"] = -losses(estimator.point(values)[:, None])[0]

    def theirs() -> None:
        settings = {"popsize": 5, "maxiter": 40, "recombination": 0.9, "tol": 0, "atol": 0.05 / 16}
        cohorts = {"updating": "deferred", "vectorized": True, "polish": False, "rng": 0}
        found["theirs"] = -differential_evolution(losses, [(0, 1)] * 3, **settings, **cohorts).fun

    ratio = cpu_seconds(theirs) / cpu_seconds(ours)
    detail = "{ours:.2f} against {theirs:.2f} nats a participant".format(**found)
    return [Ratio("A fit's search, three settings", "Differential evolution", ratio, detail)]
