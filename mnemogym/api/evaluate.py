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
    """Test runs against the published findings, and write a report.

    The report is `report.html`, `findings.json` and `figures/`. It goes into the first run's
    folder, or into `out=`.

    Given one run of a pretrained agent and `out=`, the saved weights are retested: they play new
    sessions, which are stored in `out=` with their report. In Python, any of the arguments that
    describe a retest also starts one.

    Args:
        runs: One or more run folders, or the output folder of one `sweep`, `fit`, `reproduce` or
            `compare`. In Python, also the objects that those functions return. Pass several runs as
            separate arguments, as a list, or as a mapping from label to run.
        labels: A name for each run in tables and legends, in the order of the runs.
        out: A different folder for the report, and for the sessions of a retest.
        conditions: For a retest, the conditions to test.
        checkpoint: For a retest, the training step of the checkpoint to use. Default: the final
            weights. The run need not have finished training.
        participants: For a retest, the number of participants per condition. Default: as in the
            run.
        seed: For a retest, the random seed. Default: the run's seed plus one.
        options: For a retest, environment options.
        jobs: For a retest, the number of local worker processes. Default: one per CPU core.
        progress: Show the progress of a retest.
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
