"""`mnemogym.replay` and `mnemogym.response_times`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.api import PathArgument, as_run, listed, out_folder
from mnemogym.api.fits import FitLike, one_of_a_fit
from mnemogym.api.models import specify
from mnemogym.commands import rerun_lines
from mnemogym.errors import UsageError
from mnemogym.files import as_folder, write_new
from mnemogym.fitting.models import ModelLike
from mnemogym.runs.workers import Workers
from mnemogym.settings import check_whole

if TYPE_CHECKING:
    import pandas as pd

    from mnemogym.report.response_times import TimesReport


def replay(
    people: PathArgument,
    agent: ModelLike | FitLike,
    *,
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    draws: int = 32,
    simulate: int = 0,
    seed: int = 0,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Take a model through people's own trials and choices, and record what it computes.

    Args:
        people: A run of people, or a simulated one.
        agent: `AGENT`, `AGENT@PRESET`, `package.module:Class`, a model's run, or a fit. A fit gives
            each person their own fitted settings. In Python, also a class.
        model: Which of a fit's models, if it has several.
        settings: The agent's settings, with any `lapse` and `temperature`. They replace a fit's.
        draws: Monte Carlo samples of a stochastic model, over which its columns are averaged.
        simulate: Let the model make its own choices instead, so many times on each person's
            schedule. The table is then that of a run, with a column `simulation`.
        seed: The random seed of the samples and the simulations.
        out: A new CSV file for the table.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        progress: Show how far the work is.

    Returns:
        One row a step: the person's columns, `p_action_0` and so on, `log_likelihood`, the
        `entropy` of the model's choice, and the model's latent variables.
    """
    from mnemogym.fitting.likelihood import ENOUGH, MAX_DRAWS

    check_whole("draws", draws, 1, MAX_DRAWS)
    check_whole("simulate", simulate, 0, MAX_DRAWS)
    check_whole("seed", seed, 0, 2**63 - 1)
    file = None if out is None else Path(out).expanduser()
    if file and (file.suffix.lower() != ".csv" or file.is_dir()):
        raise UsageError(f"Cannot write the table to {file}. Give `out=` a file that ends in .csv.")
    run, workers = as_run(people), Workers(jobs, scheduler, progress=progress)
    workers.check()

    from mnemogym.files import as_csv
    from mnemogym.fitting import latents, reuse
    from mnemogym.fitting.replay import Draws, read_sessions

    if fitted := one_of_a_fit(agent, model):
        run, sessions, spec, values = reuse.for_people(*fitted, run)
        (spec,) = specify((), settings, fitted=[spec])
        replaced = {name.replace("-", "_").rpartition(".")[2] for name in settings or {}}
        values = [{k: v for k, v in own.items() if k not in replaced} for own in values]
    else:
        spec, sessions = specify([agent], settings)[0], read_sessions(run)  # type: ignore[list-item]
        values = [{}] * len(sessions)
    work = latents.simulate if simulate else latents.replay
    table = work(spec.for_run(run), run, sessions, values, Draws(simulate or draws, seed), workers)
    if "effective_draws" in table:
        last = table.groupby(["condition", "participant"])["effective_draws"].last()
        if weak := int((last < ENOUGH).sum()):
            warnings.warn(
                f"In {weak:,} sessions, fewer than {ENOUGH} Monte Carlo samples of {spec.name} end "
                "up with the weight. Their log-likelihoods are too low, and their latent variables "
                "are rough. Raise `draws=`.",
                stacklevel=2,
            )
    if file:
        write_new(file, as_csv(table))
    return table


def response_times(
    trials: PathArgument | pd.DataFrame,
    *,
    predictors: str | Sequence[str] = (),
    controls: str | Sequence[str] = (),
    out: PathArgument | None = None,
) -> TimesReport:
    """Score a model on response times, as its gain over each person's own distribution.

    A model that gives a distribution is scored by it, unless you name predictors. Any other gets a
    shifted log-normal for each person, whose location is linear in the entropy of the model's
    choice and in the predictors. Every time is scored under a fit that did not see it.

    Args:
        trials: The file that `replay` wrote. In Python, also its table, with any columns you add.
        predictors: Further columns for the location. `previous_NAME` is NAME on the row before.
        controls: Columns that the person's own distribution gets too, such as `phase`.
        out: The report's folder; a temporary one if left out.

    Returns:
        The report. Its `table` has each participant's gain and slopes.
    """
    import pandas as pd

    from mnemogym.fitting.response_times import score
    from mnemogym.report.response_times import times_report

    folder = as_folder(out_folder(out))
    table = trials if isinstance(trials, pd.DataFrame) else _read(Path(trials).expanduser())
    report = times_report(score(table, listed(predictors), listed(controls)), listed(controls))
    if table is not trials:
        call = {"trials": trials, "predictors": predictors, "controls": controls, "out": folder}
        report.commands = rerun_lines(("response-times", call))
    report.write(folder, own=False)
    return report


def _read(file: Path) -> pd.DataFrame:
    import pandas as pd

    fix = "Give the CSV file that `replay` wrote."
    if not file.is_file():
        raise UsageError(f"{file} is no file. {fix}")
    try:
        with file.open("rb") as stream:
            labels = {"participant": str, "condition": str}
            return pd.read_csv(
                stream, dtype=labels, keep_default_na=False, na_values=[""], low_memory=False
            )
    except ValueError as error:
        raise UsageError(f"Cannot read {file}: {error}. {fix}") from error
