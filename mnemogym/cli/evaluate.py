from pathlib import Path
from typing import Any

from mnemogym.cli.flags import Pairs, names, pairs
from mnemogym.errors import UsageError
from mnemogym.report.evaluate import evaluate
from mnemogym.report.scorecard import show
from mnemogym.runs.run import Run
from mnemogym.runs.train import retest
from mnemogym.runs.workers import Workers


def main(
    folders: list[Path],
    /,
    out: Path | None = None,
    condition: tuple[str, ...] = (),
    checkpoint: int | None = None,
    participants: int | None = None,
    seed: int | None = None,
    env_set: Pairs = (),
    jobs: int | None = None,
) -> None:
    """Hold runs to the published findings; findings.json and report.html go into the first folder.

    With --out, first play a pretrained agent's saved weights on fresh sessions.

    Args:
        folders: Runs, or one sweep, fit or reproduction.
        out: The folder for the fresh sessions.
        condition: Their condition; repeat for more.
        checkpoint: The training step whose weights play, in place of the last.
        participants: In each condition; as many as before if left out.
        seed: Of the fresh sessions; the run's seed plus one if left out.
        env_set: An environment option for the fresh sessions.
        jobs: Local processes; one for each core if left out.
    """
    asked: dict[str, Any] = {"participants": participants, "seed": seed, "checkpoint": checkpoint}
    asked |= {"conditions": names(condition) or None, "options": pairs(env_set) or None}
    changes = {name: value for name, value in asked.items() if value is not None}
    if out is not None and len(folders) == 1:
        folders = [retest(Run(folders[0]), out, Workers(jobs), **changes).folder]
    elif out is not None or changes:
        raise UsageError("To play saved weights on fresh sessions, name one run and give --out.")
    show(evaluate(*folders), folders[0])
