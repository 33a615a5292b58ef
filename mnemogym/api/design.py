"""`mnemogym.design`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mnemogym.api import PathArgument, out_folder
from mnemogym.api.fits import apart_from_fits
from mnemogym.api.models import Models, models_and_people, rerun
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.report.design import DesignReport
    from mnemogym.report.report import Report


def design(
    agents: Models = (),
    env: str | None = None,
    *,
    fit: Report | PathArgument | Sequence[Report | PathArgument] | None = None,
    model: str | Sequence[str] = (),
    people: PathArgument | None = None,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    trials: int | None = None,
    segments: int = 4,
    generations: int = 10,
    search_participants: int = 24,
    participants: int = 100,
    seed: int = 0,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> DesignReport:
    """Search for the curriculum after which two models differ most in test accuracy.

    A curriculum is the order in which two contexts are trained. Name exactly two models in all,
    with `agents=` or `fit=`. Repeating the same call resumes the search.

    Args:
        agents: The models, each as `AGENT`, `AGENT@PRESET`, `package.module:Class`, or the folder
            of a simulated run or a fit. In Python, also classes, runs, fits, or a mapping from each
            agent to its settings.
        env: An environment with curricula, such as `EGO-Beukers-v0` or `EGO-Flesch-v0`. Default:
            the environment of `fit=` or `people=`.
        fit: Results of `fit`, whose fitted models are compared.
        model: The fitted models to use from `fit=`. Default: all.
        people: A run of participants from which to take the between-participant variability.
            Default: the participants of `fit=`, or else the published statistics.
        settings: Agent settings (model parameters), named `NAME`, or `AGENT.NAME` for one agent
            only.
        options: Environment options; `mnemogym list ENV` lists them.
        trials: Number of training trials in a curriculum. Default: as in the source study.
        segments: Number of segments in a curriculum. The search chooses each segment's length, its
            mix of the two contexts, and how blocked or interleaved they are.
        generations: Maximum number of generations of the evolutionary search.
        search_participants: Number of participants simulated per model to score each candidate
            curriculum.
        participants: Number of participants simulated per model for the reported results, on seeds
            that the search did not use.
        seed: Random seed of the search and the simulations.
        out: The folder for `design.json` and the report; a temporary one if left out.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        progress: Show progress bars and messages.

    Returns:
        The report. Its `curriculum` is the best one found, as a value for the environment option
        `curriculum`. Its `table` has a row for that curriculum and for each published one.
    """
    agents, fit = apart_from_fits(agents, fit)
    given = dict(locals())
    models, env, spread = models_and_people(agents, env, fit, model, people, settings)

    from mnemogym.fitting import design as fitting
    from mnemogym.report.evaluate import evaluate

    search = fitting.Search(trials, segments, generations, search_participants, participants, seed)
    folder, workers = out_folder(out), Workers(jobs, scheduler, progress=progress)
    command = rerun("design", models, given | {"out": folder})
    fitting.design(models, env, options or {}, search, folder, workers, spread, command)
    return evaluate(folder)  # type: ignore[return-value]
