"""Parameter and model recovery: can a fit find settings and a model that are known to be true?"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from mnemogym.core.play import play
from mnemogym.core.seeds import derived_seed
from mnemogym.errors import AgentError, UsageError
from mnemogym.files import write_text
from mnemogym.fitting.estimator import Estimator
from mnemogym.fitting.method import Split, some_people
from mnemogym.fitting.models import ModelSpec, from_unit, to_unit
from mnemogym.fitting.replay import Recorded, Values
from mnemogym.fitting.results import Fit
from mnemogym.runs.workers import Workers

SPREAD = 0.2  # true values lie within this share of their range around the fit


def recover_all(
    estimators: Sequence[Estimator], sessions: Sequence[Recorded], result: Fit, workers: Workers
) -> int:
    """Simulate and fit the data sets that are not stored, and return their number."""
    (count, size), work = result.record["recovery"], []
    for source in estimators if count else ():
        name, free = source.model.name, source.model.free
        rng = np.random.default_rng(derived_seed(source.method.seed, f"recovery of {name}"))
        fitted = result.fitted(name)
        for index, shifts in enumerate(qmc.LatinHypercube(len(free), rng=rng).random(count)):
            centre, values = fitted[int(rng.integers(len(fitted)))], {}
            for (setting, bounds), shift in zip(free.items(), shifts, strict=True):
                middle = np.clip(to_unit(bounds, centre[setting]), SPREAD, 1 - SPREAD)
                values[setting] = from_unit(bounds, middle + SPREAD * (2 * shift - 1))
            data = some_people(sessions, size, rng), int(rng.integers(2**63))
            work.append((source, values, *data, result.recovery_folder(name, index)))
    tasks = [
        partial(_recover, estimators, *each)
        for each in workers.share(work)
        if not result.is_recovered(each[-1])
    ]
    workers.run(tasks, "Recovering")
    return len(tasks)


def _recover(
    estimators: Sequence[Estimator],
    source: Estimator,
    values: Values,
    sessions: Sequence[Recorded],
    seed: int,
    folder: Path,
) -> None:
    """Let a model with known settings take these sessions, and fit each model to its choices."""
    models, rng = [model.at([values]) for model in source.on_runs], np.random.default_rng(seed)
    try:
        made = [_simulate(models[session.run], session, rng) for session in sessions]
    except (AgentError, UsageError):  # near the fit, settings may diverge or exclude each other
        write_text(folder / "truth.json", json.dumps({"values": None}))
        return
    for estimator in estimators:
        file = folder / "fits" / f"{estimator.model.slug}.json"
        estimator.fit(Split(f"recovery-{seed}", made, made, True), (), file)
    write_text(folder / "truth.json", json.dumps({"values": values}))


def _simulate(model: ModelSpec, session: Recorded, rng: np.random.Generator) -> Recorded:
    """Return a session with the model's own choices in place of the participant's."""
    weights, (own,) = model.trained[rng.integers(len(model.trained))], rng.spawn(1)
    taken = session.to_play(model, lambda name: rng if name == "choice" else own)
    table = play(model.job.player, [taken], weights=weights).table()
    actions = np.where(table["asked"], table["action"], np.nan)
    if taken.paradigm.responds:  # so it may be shorter or longer than the participant's
        session = replace(session, schedule=taken.paradigm.checked(table), drawn=taken.schedule)
    trials, correct = table["trial"], table["correct_action"]
    return replace(session, trials=trials, actions=actions, responses=actions, correct=correct)
