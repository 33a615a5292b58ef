"""`mnemogym.power`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.api import PathArgument, out_folder
from mnemogym.api.fit import Models, as_run, rerun, several, specify
from mnemogym.api.schedule import ScheduleArgument, hand_made
from mnemogym.envs import plain_id
from mnemogym.errors import UsageError
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.fitting.models import ModelSpec
    from mnemogym.fitting.results import Fit
    from mnemogym.report.report import Report
    from mnemogym.runs.run import Run


def power(
    agents: Models = (),
    env: str | None = None,
    *,
    fit: Report | PathArgument | None = None,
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
        agents: Names, classes or runs; or a mapping from each to its settings.
        env: An environment; that of `fit` or `people` if left out.
        fit: A fit, or its folder, whose models are used. It also gives the spread.
        people: A run whose participants give the spread. Without it or a fit, the published
            statistics do.
        finding: The id of the finding to detect.
        contrast: Or two conditions, of which the first should have the higher test accuracy.
        sizes: The numbers of participants in each condition.
        within: Each participant takes every condition.
        settings: The agents', by `NAME` or `AGENT.NAME`.
        options: The environment's, such as your own curriculum.
        schedule: A hand-made design, as for `train`: a file, a DataFrame or a function.
        experiments: For each model and size; 5,000 for a contrast and 200 for a finding.
        participants: In each condition of the pool that gives a model's effect.
        seed: The random seed of the pools and the experiments.
        out: The folder for the results; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler.
        shard: `i/n`, to do only that part of the work. Nothing is returned then.
        progress: Show how far the work is.

    Returns:
        The report. Its `table` has a row for each model and size.
    """
    given = dict(locals())
    named, env, spread = models_and_people(agents, env, fit, people, settings)
    models = [model.on(env, options or {}) for model in named]

    from mnemogym.fitting import power as fitting
    from mnemogym.report.evaluate import evaluate

    question = fitting.Question(finding, contrast, within, experiments, participants, seed)
    sizes = [size.item() if hasattr(size, "item") else size for size in several(sizes)]
    if made := hand_made(schedule, env, options):
        models = [replace(model, job=replace(model.job, schedule=made)) for model in models]
    folder, workers = out_folder(out), Workers(jobs, scheduler, shard, progress)
    command = rerun(power, named, given | {"out": folder, "sizes": sizes})
    result = fitting.power(models, question, sizes, folder, workers, spread, command)
    return None if result is None else evaluate(folder)


def models_and_people(
    agents: Models,
    env: str | None,
    fit: Any,
    people: PathArgument | None,
    settings: Mapping[str, Any] | None,
) -> tuple[list[ModelSpec], str, Run | None]:
    """Return the named and the fitted models, their environment, and who gives the spread."""
    spread = None if people is None else as_run(people)
    fits = [] if fit is None else [*map(_open_fit, several(fit))]
    env = env or next((each.record["env"] for each in (*fits, spread) if each), None)
    if not env:
        raise UsageError("Name the experiment with `env=`, or give `fit=` or `people=`.")
    fitted: list[ModelSpec] = []
    for each in fits:
        own = each.fitted_models(env)
        fitted += [replace(m, name=f"{m.name} in {each.folder}") if fits[1:] else m for m in own]
        sources = [each.source(index) for index in range(len(each.sources))]
        if spread is None and each.by_group:
            spread = next((run for run in sources if run and run.env == plain_id(env)), None)
            if spread is None and None in sources:
                raise UsageError(
                    f"The run that {each.folder} was fitted to has moved. Give it as `people=`."
                )
    return specify(agents, settings, fitted=fitted), env, spread


def _open_fit(fit: Any) -> Fit:
    from mnemogym.fitting.results import Fit

    return Fit(Path(getattr(fit, "folder", fit)).expanduser())
