from pathlib import Path
from typing import Annotated, Literal

import tyro

from mnemogym.cli.flags import LOCAL, UNFINISHED, names, pairs
from mnemogym.errors import UsageError
from mnemogym.fitting.contender import Contender, for_each
from mnemogym.fitting.fit import fit
from mnemogym.fitting.parts import Design
from mnemogym.fitting.recorded import given_options
from mnemogym.fitting.search import Effort
from mnemogym.report.commands import command, flag_words
from mnemogym.report.evaluate import evaluate
from mnemogym.report.fit import warnings
from mnemogym.report.scorecard import show
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.workers import Workers

Free = Annotated[tuple[str, ...], tyro.conf.arg(metavar="[AGENT.]NAME[=LOW:HIGH[:log]]")]
Fixed = Annotated[tuple[str, ...], tyro.conf.arg(metavar="[AGENT.]NAME=VALUE")]


def main(
    folder: Path,
    /,
    out: Path,
    agent: tuple[str, ...] = (),
    free: Free = (),
    set: Fixed = (),
    by: Literal["group", "participant"] = Design.by,
    folds: int = Design.folds,
    draws: int = Design.draws,
    search_draws: int = Effort.search_draws,
    population: int = Effort.population,
    generations: int = Effort.generations,
    recovery: int = 0,
    recovery_size: int | None = None,
    participants: int | None = None,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> None:
    """Fit models to a run's choices, compare them, and hold them to the findings.

    The same command resumes a fit, and adds further agents or --recovery to it.

    Args:
        folder: A run from import or play, or a simulated one.
        out: The fit's folder.
        agent: AGENT, AGENT@PRESET, package.module:Class, or the folder of a run whose settings and
            weights it takes; repeat for more.
        free: A setting to fit, for one agent or for all that have it; repeat for more.
            Temperature and lapse are free unless they are set.
        set: A setting to fix; repeat for more.
        by: One set of parameters for the group, or one for each participant.
        folds: For a group, the parts into which participants are split for holding out.
        draws: Of a model's own chance, for the likelihoods that are reported.
        search_draws: The same for each candidate of the search.
        population: Candidates in a generation, for each free setting but temperature and lapse.
        generations: The most that a search runs.
        recovery: Data sets to simulate from each fitted model and fit again, such as 20.
        recovery_size: Participants in each of those; as many as in the fit if left out.
        participants: In each condition, when a fitted model is played through the findings.
        seed: Of the draws, the folds and the search.
    """
    run = Run(folder)
    design = Design(by, folds, draws, seed, Effort(population, generations, search_draws))
    named = [Contender.named(name, run.record["env"], given_options(run)) for name in names(agent)]
    if not named:
        raise UsageError("Name a model to fit, as in --agent ego.")
    bounds = for_each(named, dict(map(_bounds, free)))
    contenders = map(Contender.freeing, named, bounds, for_each(named, pairs(set)))

    flags: dict[str, object] = {"agent": agent, "free": free, "set": set, "by": by}
    flags |= {"folds": folds, "draws": draws}
    flags |= vars(design.effort) | {"recovery": recovery, "recovery_size": recovery_size}
    flags |= {"participants": participants, "seed": seed, "out": out}
    result = fit(
        run,
        list(contenders),
        out,
        design,
        workers,
        participants=participants,
        recovery=recovery,
        recovery_size=recovery_size,
        command=command("fit", folder, *flag_words(flags)),
    )
    if result is None:
        print(UNFINISHED)
    else:
        show(evaluate(out), out)
        for warning in warnings(result):
            print(f"Warning: {warning}")


def _bounds(word: str) -> tuple[str, Range | None]:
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
    return name.strip(), Range(low, high, text.endswith(":log"))
