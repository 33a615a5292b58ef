"""Importing a million rows, and the memory of an export."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import mnemogym
from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.envs import make_paradigm

ROWS = 1_000_000
# Linux keeps a parent's peak in the child's `ru_maxrss`, but not in this.
_EXPORT = """
import re, sys, mnemogym
mnemogym.export(*sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def lab_table(env: str, rows: int) -> pd.DataFrame:
    """Return guessing people's trials, with the columns that a lab must have."""
    paradigm, rng = make_paradigm(env, {}), np.random.default_rng(0)
    needed = [name for name, column in paradigm.COLUMNS.items() if not column.derived]
    drawn = [paradigm.draw(rng) for _ in range(-(-rows // paradigm.n_steps()))]
    table = pd.DataFrame({k: np.concatenate([s[k] for s in drawn]) for k in ("phase", *needed)})
    person, trial = np.divmod(table.index, paradigm.n_steps())
    asked = table.get("left", table.index) >= 0
    return table.assign(
        participant="sub-" + person.astype(str),
        condition=paradigm.condition,
        trial=trial,
        action=np.where(asked, rng.integers(2, size=len(table)), np.nan),
        response_time=np.where(asked, rng.lognormal(size=len(table)).round(6), np.nan),
    )


def _import(env: str, folder: Path) -> Ratio:
    file = folder / f"{env}.csv"
    lab_table(env, ROWS).to_csv(file, index=False)
    theirs = cpu_seconds(lambda: pd.read_csv(file), 2)
    ours = cpu_seconds(lambda: mnemogym.import_trials(file, env, progress=False), 2)
    what = f"Importing a million rows of `{env}`"
    return Ratio(what, "`pandas.read_csv`", theirs / ours, f"{ours:.1f} s and {theirs:.2f} s")


def _export(folder: Path, suffix: str, participants: int) -> Ratio:
    peaks = []
    for count in (participants, 10 * participants):
        out = folder / f"{count}{suffix}-run"
        mnemogym.train(
            "random", "EGO-Beukers-v0", participants=count, out=out, jobs=1, progress=False
        )
        words = [sys.executable, "-c", _EXPORT, out, folder / f"{count}{suffix}"]
        peaks.append(int(subprocess.run(words, capture_output=True, check=True).stdout) / 1024)
    return Ratio(
        f"`export` to {suffix}: peak memory at {10 * participants} participants a condition",
        f"At {participants}",
        peaks[0] / peaks[1],
        f"{peaks[1]:.0f} MB and {peaks[0]:.0f} MB",
    )


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        for env in ("EGO-Flesch-v0", "EGO-Beukers-v0", "EGO-Momennejad-v0"):
            yield _import(env, Path(scratch))
        if sys.platform == "linux":
            yield _export(Path(scratch), ".csv", 30)
            yield _export(Path(scratch), ".jsonl", 10)
