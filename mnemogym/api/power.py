"""`mnemogym.power`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.api.fits import apart_from_fits
from mnemogym.api.models import Models, models_and_people, rerun
from mnemogym.api.schedule import ScheduleArgument, hand_made
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.report.report import Report


def power(
    agents: Models = (),
    env: str | None = None,
    *,
    fit: Report | PathArgument | Sequence[Report | PathArgument] | None = None,
    model: str | Sequence[str] = (),
    people: PathArgument | None = None,
    finding: str | None = None,
    contrast: tuple[str, str] | None = None,
    sizes: int | Sequence[int] = (10, 20, 40, 80, 160),
    within: bool = False,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    schedule: ScheduleArgument | None = None,
    experiments: int | None = None,
    participants: int = 500,
    seed: int = 0,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = True,
) -> Report | None:
    """Estimate how often experiments of several sizes detect an effect, under each model.

    The same call resumes the work, and adds further sizes or agents.

    Args:
        agents: Each as `AGENT`, `AGENT@PRESET`, `package.module:Class` or the folder of a run or a
            fit. In Python, also classes, runs, fits, or a mapping from each agent to its settings.
        env: An environment; that of `fit=` or `people=` if left out.
        fit: Fits whose models are used. They also give the spread.
        model: Which of the fits' models to use; all if left out.
        people: A run whose participants give the spread. Without it or a fit, the published
            statistics do.
        finding: The id of the finding to detect; `mnemogym list ENV` shows them.
        contrast: Or two conditions, of which the first should have the higher test accuracy.
        sizes: The numbers of participants in each condition.
        within: Each participant takes every condition.
        settings: The agents' settings, by `NAME` or `AGENT.NAME`.
        options: The environment's options, such as your own curriculum.
        schedule: A file with a hand-made design, as for `train`. In Python, also a DataFrame or a
            function.
        experiments: For each model and size; 5,000 for a contrast and 200 for a finding.
        participants: In each condition of the pool that gives a model's effect.
        seed: The random seed of the pools and the experiments.
        out: The folder for the results; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        shard: `i/n`, to do only the i-th of n parts of the work, counted from 0.
        progress: Show how far the work is.

    Returns:
        The report. Its `table` has a row for each model and size. None from a shard.
    """
    agents, fit = apart_from_fits(agents, fit)
    given = dict(locals())
    named, env, spread = models_and_people(agents, env, fit, model, people, settings)
    models = [each.on(env, options or {}) for each in named]

    from mnemogym.fitting import power as fitting
    from mnemogym.report.evaluate import evaluate

    question = fitting.Question(finding, contrast, within, experiments, participants, seed)
    sizes = [size.item() if hasattr(size, "item") else size for size in listed(sizes)]
    if made := hand_made(schedule, env, options, progress):
        if made.options:
            models = [each.on(env, {**(options or {}), **made.options}) for each in named]
        models = [each.taking(hand_made=made) for each in models]
    folder, workers = out_folder(out), Workers(jobs, scheduler, shard, progress)
    command = rerun("power", named, given | {"out": folder, "sizes": sizes})
    result = fitting.power(models, question, sizes, folder, workers, spread, command)
    return None if result is None else evaluate(folder)
