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
    """Search for the curriculum on which two models differ most in test accuracy.

    The same call resumes the search.

    Args:
        agents: Each as `AGENT`, `AGENT@PRESET`, `package.module:Class` or the folder of a run or a
            fit. In Python, also classes, runs, fits, or a mapping from each agent to its settings.
        env: The stories or the trees; that of `fit=` or `people=` if left out.
        fit: Fits whose models are used. With `agents=` there must be two in all.
        model: Which of the fits' models to use; all if left out.
        people: A run whose participants give the spread. Without it or a fit, the published
            statistics do.
        settings: The agents' settings, by `NAME` or `AGENT.NAME`.
        options: The environment's options.
        trials: Training trials of a curriculum; as many as in the source study if left out.
        segments: The parts of a curriculum, each with its own length and rhythm.
        generations: The most that the search runs.
        search_participants: Simulated under each model for each candidate.
        participants: Simulated under each model, on fresh seeds, for the figures that are reported.
        seed: The random seed of the search and the simulations.
        out: The folder for `design.json` and the report; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        progress: Show how far the work is.

    Returns:
        The report. Its `curriculum` is ready for `options=`, and its `table` has a row for that
        curriculum and for each published one.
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
