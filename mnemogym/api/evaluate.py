"""`mnemogym.evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.errors import UsageError
from mnemogym.records import read_record
from mnemogym.report import evaluate as reports

if TYPE_CHECKING:
    from mnemogym.report.report import Report
    from mnemogym.runs.run import Run

    Source = Run | Report | PathArgument


def evaluate(
    *runs: Source | Sequence[Source] | Mapping[str, Source],
    labels: str | Sequence[str] = (),
    out: PathArgument | None = None,
    conditions: str | Sequence[str] = (),
    checkpoint: int | None = None,
    participants: int | None = None,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> Report:
    """Hold runs to the published findings, and write a report.

    `report.html`, `findings.json` and `figures/` go into the first run's folder, or into `out=`.

    Given one run of a pretrained agent and `out=`, its saved weights first play fresh sessions,
    which are stored with their report. In Python, any option of those sessions starts them too.

    Args:
        runs: Runs, or one sweep, fit, reproduction or comparison. In Python, each is a folder or
            what a function returned; runs come one by one, in a list, or in a mapping from label
            to run.
        labels: A name for each run in tables and legends, in the order of the runs.
        out: Another folder for the report, and for any fresh sessions.
        conditions: The conditions of the fresh sessions.
        checkpoint: The training step whose weights play, in place of the last. The run may be
            unfinished.
        participants: In each condition of the fresh sessions; as many as before if left out.
        seed: The random seed of the fresh sessions; the run's seed plus one if left out.
        options: Environment options for the fresh sessions.
        jobs: Local processes for the fresh sessions; one for each core if left out.
        progress: Show the progress of the fresh sessions.
    """
    folders, labels = _sources(runs, listed(labels))
    asked: dict[str, Any] = {
        "conditions": listed(conditions) or None,
        "checkpoint": checkpoint,
        "participants": participants,
        "seed": seed,
        "options": options or None,
    }
    changes = {name: value for name, value in asked.items() if value is not None}
    if changes and len(folders) != 1:
        raise UsageError("To play saved weights on fresh sessions, name one run and give `out=`.")
    if changes or (out is not None and len(folders) == 1 and _has_weights(folders[0])):
        from mnemogym.runs.run import Run
        from mnemogym.runs.train import retest
        from mnemogym.runs.workers import Workers

        workers = Workers(jobs, progress=progress)
        fresh = retest(Run(folders[0]), out_folder(out), workers, **changes)
        return reports.evaluate(fresh.folder, labels=labels)
    return reports.evaluate(*folders, labels=labels, out=out)


def _sources(given: Sequence[Any], labels: list[str]) -> tuple[list[Path], list[str]]:
    if len(given) == 1 and isinstance(given[0], Mapping):
        if labels:
            raise UsageError("The mapping's keys are the labels already. Leave out `labels=`.")
        labels, given = [str(key) for key in given[0]], list(given[0].values())
    elif len(given) == 1:
        given = listed(given[0])
    folders = [getattr(source, "folder", source) for source in given]
    for folder in folders:
        if not isinstance(folder, str | PathLike):
            raise UsageError(
                f"Cannot evaluate a {type(folder).__name__}. Give runs or their folders, or one "
                "mapping from label to run. A table of trials becomes a run by `import_trials`."
            )
    return [Path(folder).expanduser() for folder in folders], labels


def _has_weights(folder: Path) -> bool:
    return (folder / "run.json").is_file() and bool(read_record(folder, "run").get("pretraining"))
