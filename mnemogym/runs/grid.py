"""A sweep's folder: one run for each cell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.errors import OtherWorkError
from mnemogym.records import Folder, read_record
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.store import is_finished
from mnemogym.runs.sweep import Sweep
from mnemogym.runs.train import train_all
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    import pandas as pd


class Grid:
    """The runs of a sweep. Iterating gives each cell's values and its `Run`."""

    def __init__(self, folder: str | PathLike[str]):
        self.folder = Path(folder).expanduser()
        record = read_record(self.folder, "sweep")
        self.cells: dict[str, dict[str, Any]] = record["cells"]
        self.command: str = record.get("command", "")  # that made it, if that is known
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
            parts = [measure(run) for _, run in self]
            names = self.column_names({name for part in parts for name in part})
            for cell, (part, values) in enumerate(zip(parts, self.cells.values(), strict=True)):
                added = zip(
                    names, [cell, *map(_cell_value, map(values.get, self.axes))], strict=True
                )
                parts[cell] = part.assign(**dict(added))
            self._collected[measure] = pd.concat(parts, ignore_index=True)
        return self._collected[measure]

    def column_names(self, taken: Iterable[str]) -> list[str]:
        """Return `cell` and the axes. One that is taken gets the prefix `varied_`."""
        used, names = set(taken), []
        for name in ("cell", *self.axes):
            while name in used:
                name = f"varied_{name}"
            used.add(name)
            names.append(name)
        return names


def play(
    work: Mapping[Path, Job | Sweep],
    workers: Workers,
    once_checked: Callable[[], Any] = tuple,
    command: str = "",
) -> bool:
    """Play jobs and sweeps on one pool, and return whether all are finished."""
    jobs, first = {}, [once_checked]
    last: list[Callable[[], Any]] = []
    for folder, item in work.items():
        if isinstance(item, Job):
            jobs[folder] = item
            continue
        cells = item.cells()
        record = {"cells": {name: values for name, (values, _) in cells.items()}}
        place = Folder(folder, "sweep", command)
        held = place.check().get("cells", {})
        finished = bool(held) and all(is_finished(folder / "cells" / name) for name in held)
        if finished and (dropped := held.keys() - cells):
            raise OtherWorkError(f"{folder} holds a different sweep, with the cell {min(dropped)}.")
        jobs |= {folder / "cells" / name: job for name, (_, job) in cells.items()}
        # A finished sweep keeps its record, and so stays readable, until it has grown.
        (last if finished else first).append(partial(place.write, record))
    if not train_all(jobs, workers, lambda: [write() for write in first]):
        return False
    for write in last:
        write()
    return True


def _cell_value(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value
