from pathlib import Path
from typing import Annotated

import tyro

from mnemogym.api.power import power
from mnemogym.cli.fit import Fixed
from mnemogym.cli.flags import LOCAL, UNFINISHED, Pairs, names, pairs
from mnemogym.errors import UsageError
from mnemogym.report.scorecard import show, terminal
from mnemogym.runs.workers import Workers


def main(
    out: Path,
    env: str | None = None,
    agent: tuple[str, ...] = (),
    fit: Path | None = None,
    people: Path | None = None,
    finding: str | None = None,
    contrast: Annotated[tuple[str, str] | None, tyro.conf.arg(metavar="BETTER WORSE")] = None,
    sizes: str = "10,20,40,80,160",
    within: bool = False,
    set: Fixed = (),
    env_set: Pairs = (),
    schedule: Path | None = None,
    experiments: int | None = None,
    participants: int = 500,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> None:
    """Estimate how often experiments of several sizes detect an effect, under each model.

    Args:
        out: The folder for the results.
        env: An environment; that of --fit or --people if left out.
        agent: AGENT, AGENT@PRESET, package.module:Class or a run's folder; repeat for more.
        fit: A fit whose models are used. It also gives the spread.
        people: A run whose participants give the spread. Without it or a fit, the published
            statistics do.
        finding: The id of the finding to detect; `mnemogym list ENV` shows them.
        contrast: Or two conditions, of which the first should have the higher test accuracy.
        sizes: Participants in each condition, with commas between the sizes.
        within: Each participant takes every condition.
        set: One of the agents' settings; repeat for more.
        env_set: One of the environment's options, such as your own curriculum.
        schedule: A file with a hand-made design, as for train.
        experiments: For each model and size; 5,000 for a contrast and 200 for a finding.
        participants: In each condition of the pool that gives a model's effect.
        seed: The random seed of the pools and the experiments.
    """
    report = power(
        names(agent),
        env,
        fit=fit,
        people=people,
        finding=finding,
        contrast=contrast,
        sizes=_sizes(sizes),
        within=within,
        settings=pairs(set),
        options=pairs(env_set),
        schedule=schedule,
        experiments=experiments,
        participants=participants,
        seed=seed,
        out=out,
        **vars(workers),
    )
    if report is None:
        print(UNFINISHED)
        return
    terminal().print("\n".join(report.notes), end="\n\n", soft_wrap=True)
    show(report)


def _sizes(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise UsageError(f"Cannot read --sizes {text}. Write whole numbers: 20,40,80.") from None
