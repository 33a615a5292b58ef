"""`mnemogym.fit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mnemogym.api import PathArgument, as_run, listed, out_folder
from mnemogym.api.models import Models, rerun, specify, with_priors
from mnemogym.errors import UsageError
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.report.fit import FitReport


def fit(
    people: PathArgument | Sequence[PathArgument],
    agents: Models,
    *,
    free: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    by: Literal["group", "participant", "hierarchical"] = "group",
    prior: Mapping[str, Any] | None = None,
    covariates: str | Sequence[str] = (),
    hold_out: Literal["folds", "odd"] = "folds",
    folds: int = 2,
    findings: str | Sequence[str] = (),
    leave_out: PathArgument | Sequence[PathArgument] = (),
    penalty: float = 6.0,
    penalty_participants: int | Mapping[str, int] = 50,
    start: Literal["default", "neutral"] = "default",
    step: float = 0.2,
    newton_steps: int | None = None,
    population: int | None = None,
    generations: int | None = None,
    search_draws: int = 4,
    search_people: int | None = None,
    draws: int = 32,
    max_draws: int | None = None,
    rounds: int | None = None,
    recovery: int = 0,
    recovery_size: int | None = None,
    participants: int | None = None,
    seed: int = 0,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = True,
) -> FitReport | None:
    """Fit models to participants' choices, and compare them by cross-validated log-likelihood.

    Each fitted model is also simulated and tested against the published findings. Repeating the
    same call resumes a fit, and can add agents or `recovery=` to it.

    Args:
        people: The run to fit, of human or simulated participants. Several runs, of any
            experiments, are fitted with one shared set of parameters.
        agents: The models, each as `AGENT`, `AGENT@PRESET`, `package.module:Class`, or the folder
            of a simulated run, whose settings and weights are then used. In Python, also classes,
            runs, or a mapping from each agent to its settings, in which bounds as in `free=` mark a
            free parameter and any other value fixes one.
        free: The free parameters, with optional bounds. `NAME` applies to every agent with that
            setting, and `AGENT.NAME` to one agent. `temperature` and `lapse` are free unless you
            fix them. In Python, each name maps to `(low, high)`, to `(low, high, "log")`, or to
            `None` for the setting's whole range.
        settings: The fixed parameters, named `NAME`, or `AGENT.NAME` for one agent only.
        by: `group` fits one set of parameters to everyone. `participant` fits each participant
            separately. `hierarchical` fits each participant's parameters together with their
            population distribution.
        prior: For a hierarchical fit, the 95% prior interval of a parameter's population median,
            named as in `free=`. In Python, each name maps to `(low, high)`.
        covariates: For a hierarchical fit, columns of the run, such as age, on which the population
            means are regressed. The condition is always a predictor.
        hold_out: The cross-validation scheme. `folds` holds out each fold of participants in turn.
            `odd` fits the even-numbered participants once, and holds out the odd-numbered.
        folds: Number of cross-validation folds.
        findings: Add a penalty for each of these published findings that the model fails to
            reproduce. Give finding IDs, environment IDs (for all their findings about people), or
            `all`.
        leave_out: Runs, environments or findings on which the models are tested but not fitted.
        penalty: The weight of the penalty for `findings=`, in nats per participant.
        penalty_participants: Number of participants simulated per condition to compute a
            candidate's penalty. It can be set per environment.
        start: The starting point of the search: `default` is the agent's preset, and `neutral` is
            the middle of the bounds.
        step: The initial step size of the search, as a fraction of each parameter's range.
        newton_steps: Maximum number of Gauss–Newton steps before CMA-ES, the main optimiser. They
            help when there are many free parameters.
        population: CMA-ES candidates per generation, for each searched parameter. Default: the
            population size that CMA-ES chooses.
        generations: Maximum number of CMA-ES generations. Default: 20, plus 15 for each searched
            parameter.
        search_draws: Number of Monte Carlo samples of a stochastic model per candidate, during the
            search.
        search_people: Search on at most this many participants of each run, to save time. All
            participants are still scored.
        draws: Initial number of Monte Carlo samples of a stochastic model for the reported
            likelihoods. In a hierarchical fit, the importance samples per participant and round,
            which double at 3, 5 and 9 free parameters.
        max_draws: Maximum number of Monte Carlo samples for a participant whose effective sample
            size is low. Default: 16 times the initial number.
        rounds: Maximum number of rounds of importance sampling in a hierarchical fit. Default: 24.
        recovery: Run parameter and model recovery, with this many datasets simulated from each
            fitted model, such as 20.
        recovery_size: Number of participants in each dataset of the recovery. Default: as in the
            fit.
        participants: Number of participants simulated per condition when a fitted model is tested
            against the findings.
        seed: Random seed of the Monte Carlo samples, the folds and the search.
        out: The fit's folder; a temporary one if left out.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        shard: Split the work into n parts and do only part i, written `i/n` with i from 0 to n-1.
        progress: Show progress bars and messages.

    Returns:
        A `FitReport`, whose `table` compares the models. It also has the tables `parameters`,
        `scores`, `estimates`, `group` and `differences`. None if `shard` is given.
    """
    given = dict(locals())
    models = with_priors(specify(agents, settings, free or {}), prior)
    runs = [as_run(each) for each in listed(people)]
    if not runs:
        raise UsageError("Name the run whose choices are to be fitted.")

    from mnemogym.fitting import fit as fitting
    from mnemogym.fitting.method import Method
    from mnemogym.fitting.penalty import Penalty, designs
    from mnemogym.report.evaluate import evaluate

    method = Method(**{name: given[name] for name in Method.__dataclass_fields__})
    names = [each for each in listed(leave_out) if not _is_folder(each)]
    left_out = [as_run(each) for each in listed(leave_out) if _is_folder(each)]
    folders = [run.folder.resolve() for run in left_out]
    others = [run for run in runs if run.folder.resolve() not in folders]
    left_out += [run for run in others if {run.env, run.record["env"]} & {*names}]
    if not (fitted := [run for run in others if run not in left_out]):
        raise UsageError("`leave_out=` leaves no run to fit. Name a further run.")
    folder = out_folder(out)
    result = fitting.fit(
        fitted,
        models,
        folder,
        method,
        Workers(jobs, scheduler, shard, progress),
        penalty=Penalty.of(listed(findings), names, penalty, penalty_participants),
        left_out=left_out,
        predicted=designs(names),
        covariates=listed(covariates),
        participants=participants,
        recovery=recovery,
        recovery_size=recovery_size,
        command=rerun("fit", models, given | {"people": runs, "out": folder}),
    )
    return None if result is None else evaluate(folder)  # type: ignore[return-value]


def _is_folder(given: PathArgument) -> bool:
    return not isinstance(given, str) or Path(given).expanduser().is_dir() or "/" in given
