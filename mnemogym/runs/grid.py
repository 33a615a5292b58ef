"""A sweep's folder: one run for each cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.errors import UsageError
from mnemogym.records import check_same, read_record, write_record
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Sweep
from mnemogym.runs.train import train_all
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    import pandas as pd


class Grid:
    """The runs of a sweep. Iterating gives each cell's values and its `Run`."""

    def __init__(self, folder: str | PathLike[str]):
        self.folder = Path(folder)
        self.cells: dict[str, dict[str, Any]] = read_record(self.folder, "sweep")["cells"]
        self.axes = list(next(iter(self.cells.values())))
        self._collected: dict[object, pd.DataFrame] = {}

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Run]]:
        for name, values in self.cells.items():
            yield values, Run(self.folder / "cells" / name)

    def first(self) -> Run:
        return next(iter(self))[1]

    def collect(self, measure: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
        """Join a table from each run, with `cell` and the varied values as further columns.

        One run is in memory at a time. The result is kept for the next call with this function.
        """
        import pandas as pd

        if measure not in self._collected:
            parts = [
                measure(run).assign(cell=cell, **{k: _cell_value(v) for k, v in values.items()})
                for cell, (values, run) in enumerate(self)
            ]
            self._collected[measure] = pd.concat(parts, ignore_index=True)
        return self._collected[measure]


def play(
    work: Mapping[Path, Job | Sweep], workers: Workers, once_checked: Callable[[], Any] = tuple
) -> bool:
    """Play jobs and sweeps on one pool, and return whether all are finished."""
    jobs, writers = {}, [once_checked]
    for folder, item in work.items():
        if isinstance(item, Job):
            jobs[folder] = item
            continue
        cells = item.cells()
        if not (folder / "sweep.json").is_file():
            check_same(folder, "sweep", {})
        elif dropped := Grid(folder).cells.keys() - cells:
            raise UsageError(
                f"{folder} holds a different sweep, with the cell {min(dropped)}. "
                "Give another --out, or delete that folder."
            )
        jobs |= {folder / "cells" / name: job for name, (_, job) in cells.items()}
        record = {"cells": {name: values for name, (values, _) in cells.items()}}
        writers.append(partial(write_record, folder, "sweep", record))
    return train_all(jobs, workers, lambda: [write() for write in writers])


def _cell_value(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value
