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
    """Estimate by simulation the statistical power to detect an effect, by sample size and model.

    Each model predicts the size of the effect. Name the effect with either `finding=` or
    `contrast=`. Repeating the same call resumes the work, and can add sample sizes or agents.

    Args:
        agents: The models, each as `AGENT`, `AGENT@PRESET`, `package.module:Class`, or the folder
            of a simulated run or a fit. In Python, also classes, runs, fits, or a mapping from each
            agent to its settings.
        env: The environment ID. Default: the environment of `fit=` or `people=`.
        fit: Results of `fit`, whose fitted models predict the effect. The participants of the fit
            also supply the between-participant variability.
        model: The fitted models to use from `fit=`. Default: all.
        people: A run of participants from which to take the between-participant variability.
            Default: the participants of `fit=`, or else the published statistics.
        finding: The ID of the published finding to detect; `mnemogym list ENV` lists them.
        contrast: Two conditions whose difference in test accuracy is the effect to detect. The
            first is the one expected to be higher.
        sizes: The sample sizes to try, in participants per condition.
        within: Use a within-subjects design, in which each participant takes every condition.
        settings: Agent settings (model parameters), named `NAME`, or `AGENT.NAME` for one agent
            only.
        options: Environment options, such as your own `curriculum`.
        schedule: A file with your own trial sequence, as for `train`. In Python, also a DataFrame
            or a function.
        experiments: Number of simulated experiments per model and sample size. Default: 5,000 for a
            contrast and 200 for a finding.
        participants: Number of simulated participants per condition from which a model's effect
            size is estimated.
        seed: Random seed of the simulated participants and experiments.
        out: The folder for the results; a temporary one if left out.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        shard: Split the work into n parts and do only part i, written `i/n` with i from 0 to n-1.
        progress: Show progress bars and messages.

    Returns:
        The report, whose `table` has a row for each model and sample size. None if `shard` is
        given.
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
