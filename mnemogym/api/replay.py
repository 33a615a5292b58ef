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
    """Compute a model's choice probabilities and latent variables on each participant's trials.

    The model sees the stimuli, choices and feedback that the participant had. The result can serve
    as trial-by-trial regressors.

    Args:
        people: The run to replay, of human or simulated participants.
        agent: The model: `AGENT`, `AGENT@PRESET`, `package.module:Class`, or the folder of a
            simulated run or a fit. With a fit, each participant gets the settings fitted to them.
            In Python, also a class.
        model: The fitted model to use, if the agent is a fit that has several.
        settings: Agent settings (model parameters), including `lapse` and `temperature`. They
            override fitted values.
        draws: Number of Monte Carlo samples of a stochastic model. Its columns are averaged over
            the samples.
        simulate: Instead of following the recorded choices, let the model choose, this many times
            on each participant's trial sequence. The table then has a run's columns, and
            `simulation`.
        seed: Random seed of the Monte Carlo samples and the simulations.
        out: The CSV file to create for the table.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        progress: Show progress bars and messages.

    Returns:
        A table with one row per step: the participant's data, the model's choice probabilities
        (`p_action_0`, `p_action_1`, ...), the `log_likelihood` of the recorded choice, the
        `entropy` of the probabilities, and the model's latent variables.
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
    """Score how much better a model predicts response times than a per-participant baseline does.

    The baseline is a shifted log-normal distribution fitted to each participant. A model that
    predicts a distribution of response times is scored by that distribution, unless you name
    `predictors=`. Otherwise the log-normal's location is regressed on the entropy of the model's
    choice probabilities and on the predictors. All scores are cross-validated log-likelihoods.

    Args:
        trials: The CSV file that `replay` wrote. In Python, also the table that it returned, with
            any columns that you add.
        predictors: More columns to use as regressors for the model. `previous_NAME` is the column
            NAME on the previous row.
        controls: Columns to use as regressors for both the model and the baseline, such as `phase`.
        out: The report's folder; a temporary one if left out.

    Returns:
        The report. Its `table` has each participant's gain in log-likelihood, and regression
        slopes.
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
