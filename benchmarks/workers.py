"""Whole commands: two workers against one, and ten times the participants against the usual."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from benchmarks.ratio import Ratio

TRAIN = ("train", "--env", "EGO-Beukers-v0", "--agent", "ego")


def _command(*words: object) -> tuple[float, float]:
    """Return the seconds on the clock, and the peak memory of the largest process in MB."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "mnemogym", *map(str, words)], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"mnemogym {words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def measure() -> list[Ratio]:
    with TemporaryDirectory() as folder:

        def train(participants: int, jobs: int) -> tuple[float, float]:
            out = f"{folder}/{participants}-{jobs}"
            return _command(*TRAIN, "--participants", participants, "--jobs", jobs, "--out", out)

        train(1, 1)  # compiles
        usual, large, two = train(100, 1), train(1000, 1), train(1000, 2)
        reports = [_command("evaluate", f"{folder}/{size}-1") for size in (100, 1000)]
    detail = f"{two[0]:.0f} s against {large[0]:.0f} s"
    ratios = [Ratio("Two workers", "one", large[0] / two[0], detail)]
    for name, (small, big) in {"train": (usual, large), "evaluate": reports}.items():
        what = f"{name}, participants a second at 1,000 a condition"
        detail = (
            f"{big[0]:.0f} s and {big[1]:,.0f} MB against {small[0]:.0f} s and {small[1]:,.0f} MB"
        )
        ratios.append(Ratio(what, "at 100", 10 * small[0] / big[0], detail))
    return ratios
