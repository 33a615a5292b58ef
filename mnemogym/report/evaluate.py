"""From folders to their report: of runs, a sweep, a fit, a paper or a comparison."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from mnemogym.errors import UsageError
from mnemogym.files import as_folder
from mnemogym.records import read_record
from mnemogym.registry import locate
from mnemogym.report.verdicts import plural

if TYPE_CHECKING:
    from mnemogym.report.report import Report

# By the record in a folder, the function that takes the folder and returns its report.
_REPORTS = {
    "sweep": "mnemogym.report.sweep:sweep_report",
    "paper": "mnemogym.report.runs:paper_report",
    "matrix": "mnemogym.report.leaderboard:leaderboard_report",
    "fit": "mnemogym.report.fit:fit_report",
    "power": "mnemogym.report.power:power_report",
    "design": "mnemogym.report.design:design_report",
}
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


def evaluate(
    *folders: str | PathLike[str],
    labels: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
) -> Report:
    """Write and return the report on stored runs, or on one sweep, fit, paper or comparison.

    Args:
        folders: The folders to report on. The report is written into the first. If that is
            read-only, the report is only returned.
        labels: A name for each run in tables and legends.
        out: A different folder for the report.
    """
    paths = [Path(folder).expanduser() for folder in folders]
    out = None if out is None else Path(out).expanduser()
    report = _report(paths, labels, out)
    if out is not None:
        report.write(out, own=out.resolve() in [path.resolve() for path in paths])
        return report
    try:
        report.write(paths[0])
    except OSError as error:
        if error.errno not in _READ_ONLY:
            raise
        report.unwritten = str(error.strerror)
    return report


def _report(paths: list[Path], labels: Sequence[str], out: Path | None) -> Report:
    if not paths:
        raise UsageError("Name the folder of at least one run.")
    if labels and len(labels) != len(paths):
        raise UsageError(
            f"Got {plural(len(labels), 'label')} for {plural(len(paths), 'folder')}. Give one in "
            "`labels=` for each, in the same order."
        )
    if not all(isinstance(label, str) and label.strip() for label in labels):
        raise UsageError(f"A label must be text that is not empty, and these are {list(labels)}.")
    if out is not None:
        as_folder(out)
    if not labels:
        paths = list({path.resolve(): path for path in paths}.values())
    for path in paths:
        kind = next((kind for kind in _REPORTS if (path / f"{kind}.json").is_file()), None)
        if kind is None:
            read_record(path, "run")  # refuses a wrong path before the slow imports
        elif len(paths) > 1:
            raise UsageError(f"A {kind} is evaluated alone. Name only {path}.")
        elif labels and kind != "sweep":
            raise UsageError(f"{path} names its own agents. Leave out `labels=`.")
        else:
            return locate(_REPORTS[kind])(path, *labels)
    from mnemogym.report.runs import runs_report
    from mnemogym.runs.run import Run

    return runs_report([Run(path) for path in paths], labels, out)
