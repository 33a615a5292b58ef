from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from mnemogym.api.fit import fit
from mnemogym.cli.flags import LOCAL, UNFINISHED, names, pairs
from mnemogym.errors import UsageError
from mnemogym.report.scorecard import show
from mnemogym.runs.workers import Workers

Free = Annotated[tuple[str, ...], tyro.conf.arg(metavar="[AGENT.]NAME[=LOW:HIGH[:log]]")]
Fixed = Annotated[tuple[str, ...], tyro.conf.arg(metavar="[AGENT.]NAME=VALUE")]


def main(
    folders: list[Path],
    /,
    out: Path,
    agent: tuple[str, ...] = (),
    free: Free = (),
    set: Fixed = (),
    by: Literal["group", "participant"] = "group",
    hold_out: Literal["folds", "odd"] = "folds",
    folds: int = 2,
    finding: tuple[str, ...] = (),
    leave_out: tuple[str, ...] = (),
    penalty: float = 6.0,
    penalty_participants: Annotated[tuple[str, ...], tyro.conf.arg(metavar="[ENV=]N")] = (),
    start: Literal["default", "neutral"] = "default",
    step: float = 0.2,
    newton_steps: int | None = None,
    population: int | None = None,
    generations: int | None = None,
    search_draws: int = 4,
    search_people: int | None = None,
    draws: int = 32,
    recovery: int = 0,
    recovery_size: int | None = None,
    participants: int | None = None,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> None:
    """Fit models to people's choices, compare them, and hold them to the findings.

    The same command resumes a fit, and adds further agents or --recovery to it.

    Args:
        folders: A run of people, or a simulated one. Several share one set of parameters.
        out: The fit's folder.
        agent: AGENT, AGENT@PRESET, package.module:Class, or the folder of a run whose settings and
            weights it takes; repeat for more.
        free: A setting to fit, for one agent or for all that have it; repeat for more.
            Temperature and lapse are free unless they are set.
        set: A setting to fix; repeat for more.
        by: One set of parameters for the group, or one for each participant.
        hold_out: Each of the --folds in turn, or the odd-numbered participants from a single fit.
        folds: The number of parts into which a group is split for holding out.
        finding: A finding that a candidate pays for missing, an environment for all its findings
            about people, or `all`; repeat for more.
        leave_out: A run, an environment or a finding that is predicted and not fitted; repeat for
            more.
        penalty: The weight of the findings, in nats a person.
        penalty_participants: Simulated in each condition for each candidate, 50 if left out;
            repeat for more environments.
        start: From each agent's preset, or from the middle of the bounds.
        step: The search's first steps, as a share of each setting's range.
        newton_steps: The most Gauss–Newton steps to take before CMA-ES. They suit many settings.
        population: Candidates in a generation for each searched setting; CMA-ES's own if left out.
        generations: The most that a search runs; 20, and 15 for each searched setting, if left out.
        search_draws: Draws of a model's own chance for each candidate.
        search_people: The most people of each run that a search uses. All are scored.
        draws: Draws of a model's own chance for the likelihoods that are reported.
        recovery: Data sets to simulate from each fitted model and fit again, such as 20.
        recovery_size: Participants in each of those; as many as in the fit if left out.
        participants: In each condition, when a fitted model is played through the findings.
        seed: The random seed of the draws, the folds and the search.
    """
    report = fit(
        folders,
        names(agent),
        free=dict(map(_bounds, free)),
        settings=pairs(set),
        by=by,
        hold_out=hold_out,
        folds=folds,
        findings=names(finding),
        leave_out=leave_out,
        penalty=penalty,
        penalty_participants=dict(map(_size, penalty_participants)) or 50,
        start=start,
        step=step,
        newton_steps=newton_steps,
        population=population,
        generations=generations,
        search_draws=search_draws,
        search_people=search_people,
        draws=draws,
        recovery=recovery,
        recovery_size=recovery_size,
        participants=participants,
        seed=seed,
        out=out,
        **vars(workers),
    )
    if report is None:
        print(UNFINISHED)
    else:
        show(report)


def _bounds(word: str) -> tuple[str, tuple[Any, ...] | None]:
    name, equals, text = word.partition("=")
    if not equals:
        return name.strip(), None
    try:
        low, high = map(float, text.removesuffix(":log").split(":"))
    except ValueError:
        raise UsageError(
            f"Cannot read --free {word}. Write NAME=LOW:HIGH, as in learning_rate=0:2, with :log "
            "after it for a logarithmic scale."
        ) from None
    return name.strip(), (low, high, "log") if text.endswith(":log") else (low, high)


def _size(word: str) -> tuple[str, int]:
    env, _, size = word.rpartition("=")
    if not size.strip().isdecimal():
        raise UsageError(f"Cannot read --penalty-participants {word}. Write 50, or ENV=50.")
    return env.strip() or "*", int(size)
