"""The unit of response times. Runs hold seconds, and labs also record milliseconds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from mnemogym.interface import Array

PER_SECOND = {"s": 1, "ms": 1000}
# The median response times that people can have, in each unit. They do not overlap.
MEDIANS = {"s": (0, 30), "ms": (100, 60_000)}


def evident_unit(times: Array) -> str | None:
    """Return the only unit in which these can be people's response times, if there is one."""
    measured = times[times > 0]
    median = np.median(measured) if measured.size else 0
    return next((unit for unit, (low, high) in MEDIANS.items() if low <= median <= high), None)


def stored_per_second(record: Mapping[str, Any], files: list[Path]) -> int | None:
    """Return what a run's stored response times must be divided by, to give seconds.

    Only an import in format 1 can hold another unit, as it kept the lab's numbers. None
    stands for times whose size leaves their unit open.
    """
    if record.get("format") != 1 or "trials_hash" not in record:
        return 1
    tables = [pq.ParquetFile(file).read(["response_time"]) for file in files]
    times = [table[0].to_numpy() for table in tables if table.num_columns]
    return PER_SECOND.get(evident_unit(np.concatenate([[], *times])) or "")
