"""What every benchmark returns: our speed over a baseline's, both from the same run."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    what: str
    baseline: str
    value: float  # times faster than the baseline
    detail: str = ""


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Return the least CPU time that `work` took in this process."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
