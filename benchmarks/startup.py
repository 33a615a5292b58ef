"""The time of an import in a fresh interpreter."""

import subprocess
import sys

from benchmarks.ratio import Ratio


def _seconds(module: str) -> float:
    script = f"from time import process_time as t; s = t(); import {module}; print(t() - s)"
    return float(subprocess.check_output([sys.executable, "-c", script]))


def measure() -> list[Ratio]:
    rounds = [(_seconds("mnemogym"), _seconds("gymnasium")) for _ in range(10)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    detail = f"{1000 * ours:.0f} ms against {1000 * theirs:.0f} ms"
    return [Ratio("import mnemogym", "import gymnasium", theirs / ours, 1 / 1.3, detail)]
