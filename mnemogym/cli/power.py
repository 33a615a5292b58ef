from pathlib import Path
from typing import Annotated

import tyro

from mnemogym.cli.fit import Fixed
from mnemogym.cli.flags import LOCAL, UNFINISHED, Pairs, names, pairs
from mnemogym.errors import UsageError
from mnemogym.fitting.contender import Contender, for_each
from mnemogym.fitting.power import Question, power
from mnemogym.fitting.results import Fit
from mnemogym.report.commands import command, flag_words
from mnemogym.report.power import write_power
from mnemogym.report.scorecard import show, terminal
from mnemogym.runs.run import Run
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
    experiments: int | None = None,
    participants: int = Question.participants,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> None:
    """Estimate how often experiments of several sizes detect an effect, under each model.

    Args:
        out: The folder for the results.
        env: An environment; that of --fit or --people if left out.
        agent: AGENT, AGENT@PRESET, package.module:Class or a run's folder; repeat for more.
        fit: A fit whose models to use. One by participant also gives the spread.
        people: A run whose participants give the spread; a group fit's own if left out.
        finding: The id of the finding to detect; `mnemogym list ENV` shows them.
        contrast: Or two conditions, of which the first should have the higher test accuracy.
        sizes: Participants in each condition, with commas between the sizes.
        within: Each participant takes every condition.
        set: One of the agents' settings; repeat for more.
        env_set: One of the environment's options, such as your own curriculum.
        experiments: For each model and size; 5,000 for a contrast and 200 for a finding.
        participants: In each condition of the pool that gives a model's effect.
        seed: Of the pools and the experiments.
    """
    flags: dict[str, object] = {"env": env, "agent": agent, "fit": fit, "people": people}
    flags |= {"finding": finding, "sizes": sizes, "set": set, "env_set": env_set}
    flags |= {"experiments": experiments, "participants": participants, "seed": seed, "out": out}
    words = [*(["--contrast", *contrast] if contrast else []), *["--within"] * within]
    question = Question(finding, contrast, within, experiments, participants, seed)
    fitted, spread = Fit(fit) if fit else None, Run(people) if people else None
    if not env and (source := fitted or spread):
        env = source.record["env"]
    if not env:
        raise UsageError("Name the experiment with --env, or give --fit or --people.")
    models = [Contender.named(name, env, pairs(env_set)) for name in names(agent)]
    if fitted:
        models += fitted.contenders(env, pairs(env_set))
        if spread is None and fitted.by_group:
            spread = Run(fitted.record["run"])
    result = power(
        list(map(Contender.fixing, models, for_each(models, pairs(set)))),
        question,
        _sizes(sizes),
        out,
        workers,
        spread,
        command("power", *words, *flag_words(flags)),
    )
    if result is None:
        print(UNFINISHED)
        return
    report = write_power(result)
    terminal().print("\n".join(report.notes), end="\n\n", soft_wrap=True)
    show(report, out)


def _sizes(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise UsageError(f"Cannot read --sizes {text}. Write whole numbers: 20,40,80.") from None
