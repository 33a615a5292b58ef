"""Parameter and model recovery: can a fit find settings and a model that are known to be true?"""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr

from mnemogym.core.seeds import derived_seed
from mnemogym.errors import AgentError, UsageError
from mnemogym.files import write_text
from mnemogym.fitting.estimator import Estimator
from mnemogym.fitting.hierarchy import Hierarchy
from mnemogym.fitting.method import Split, some_people
from mnemogym.fitting.replay import Recorded, Values
from mnemogym.fitting.results import Fit
from mnemogym.fitting.simulation import simulate
from mnemogym.records import read_result
from mnemogym.runs.workers import Workers

Fitter = Estimator | Hierarchy


def recover_all(
    fitters: Sequence[Fitter],
    sessions: Sequence[Recorded],
    result: Fit,
    workers: Workers,
) -> int:
    """Simulate and fit the data sets that are not stored, and return their number.

    True settings lie where people's do: they are drawn from a population that is fitted to them.
    """
    (count, size, *_), work = result.record["recovery"], []
    for source in fitters if count else ():
        name = source.model.name
        rng = np.random.default_rng(derived_seed(source.method.seed, f"recovery of {name}"))
        if isinstance(source, Hierarchy):
            hierarchy, (stored,) = source, result.searches(name, final=True)
        else:
            hierarchy = Hierarchy(source.model, source.on_runs, source.method)
            file, everyone = result.file(name, "population"), Split("all", sessions, sessions, True)
            hierarchy.fit(everyone, (), file, workers)
            stored = read_result(file)
        for index in range(count):
            chosen = some_people(sessions, size, rng)
            # Without a hierarchy, all of a data set's participants share one person's settings.
            like = chosen if source is hierarchy else [chosen[rng.integers(len(chosen))]]
            values = draw_truths(hierarchy, stored, like, rng)
            folder = result.recovery_folder(name, index)
            work.append((source, values, chosen, int(rng.integers(2**63)), folder))
    tasks = [
        partial(_recover, fitters, *each)
        for each in workers.share(work)
        if not result.is_recovered(each[-1])
    ]
    workers.run(tasks, "Recovering")
    return len(tasks)


def draw_truths(
    hierarchy: Hierarchy,
    stored: Mapping[str, Any],
    sessions: Sequence[Recorded],
    rng: np.random.Generator,
) -> list[Values]:
    """Draw new people from a stored population, with the conditions and covariates of these."""
    if not hierarchy.model.free:
        return [{}] * len(sessions)
    people = {(p["run"], p["participant"], p["condition"]): p for p in stored["people"]}
    covariance, truths = np.add(stored["covariance"], stored["mean_covariance"]), []
    for person in (people[*session.label.values()] for session in sessions):
        values = hierarchy.values(ndtr(rng.multivariate_normal(person["expected"], covariance)))
        valid = all(model.accepts(values) for model in hierarchy.on_runs)
        truths.append(values if valid else person["draw"])
    return truths


def _recover(
    fitters: Sequence[Fitter],
    source: Fitter,
    values: Sequence[Values],
    sessions: Sequence[Recorded],
    seed: int,
    folder: Path,
) -> None:
    """Let a model with known settings take these sessions, and fit each model to its choices."""
    models, rng = [model.at(values) for model in source.on_runs], np.random.default_rng(seed)
    try:
        made = simulate(models, sessions, rng)
    except (AgentError, UsageError):  # the model may diverge on its own choices
        write_text(folder / "truth.json", json.dumps({"values": None}))
        return
    for fitter in fitters:
        file = folder / "fits" / f"{fitter.model.slug}.json"
        fitter.fit(Split(f"recovery-{seed}", made, made, True), (), file)
    truth = values if isinstance(source, Hierarchy) else values[0]
    write_text(folder / "truth.json", json.dumps({"values": truth}))
