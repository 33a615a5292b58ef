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
    """Fit models to people's choices, compare them, and hold them to the findings.

    The same call resumes a fit, and adds further agents or `recovery=` to it.

    Args:
        people: A run of people, or a simulated one. Several, of any paradigms, share one set of
            parameters.
        agents: Each as `AGENT`, `AGENT@PRESET`, `package.module:Class`, or the folder of a run
            whose settings and weights it takes. In Python, also classes, runs, or a mapping from
            each agent to its settings: bounds as in `free=` free one, and any other value fixes it.
        free: The settings to fit, by `NAME` for every agent that has it or by `AGENT.NAME`.
            Temperature and lapse are free unless they are fixed. In Python, each maps to
            `(low, high)`, to `(low, high, "log")`, or to `None` for the setting's whole range.
        settings: The settings to fix, named likewise.
        by: One set of parameters for the group; one for each participant, fitted separately; or
            one for each from a hierarchical fit, which also estimates their population.
        prior: For a hierarchical fit, where the population's median of a setting lies with 95%
            probability. Named as in `free=`; in Python, each maps to `(low, high)`.
        covariates: Columns of the run, such as a kept age, that shift the population's means in a
            hierarchical fit. Conditions always do.
        hold_out: Each of the `folds=` in turn, or the odd-numbered participants from a single fit.
        folds: The number of parts into which a group is split for holding out.
        findings: The findings that a candidate pays for missing: their ids, ids of environments
            for their findings about people, or `all`.
        leave_out: Runs, environments or findings that are predicted, and not fitted.
        penalty: The weight of the findings, in nats a person.
        penalty_participants: Simulated in each condition for each candidate; or by environment.
        start: From each agent's preset, or from the middle of the bounds.
        step: The search's first steps, as a share of each setting's range.
        newton_steps: The most Gauss–Newton steps to take before CMA-ES. They suit many settings.
        population: Candidates in a generation for each searched setting; CMA-ES's own if left out.
        generations: The most that a search runs; 20, and 15 for each searched setting, if left out.
        search_draws: Monte Carlo draws of a stochastic model for each candidate.
        search_people: The most people of each run that a search uses. All are scored.
        draws: The first Monte Carlo draws of a stochastic model, for the reported likelihoods. In
            a hierarchical fit, the draws a person in each round, doubled at 3, 5 and 9 settings.
        max_draws: The budget for a person with few effective draws; 16 times the first if left out.
        rounds: The most rounds of a hierarchical fit; 24 if left out.
        recovery: Data sets to simulate from each fitted model and fit again, such as 20.
        recovery_size: Participants in each of those; as many as in the fit if left out.
        participants: In each condition, when a fitted model is played through the findings.
        seed: The random seed of the draws, the folds and the search.
        out: The fit's folder; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        shard: `i/n`, to do only the i-th of n parts of the work, counted from 0.
        progress: Show how far the work is.

    Returns:
        The report. Its `table` is the comparison, and it also has `parameters`, `scores`,
        `estimates`, `group` and `differences`. None from a shard.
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
