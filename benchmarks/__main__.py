"""Print each benchmark's ratios: `python -m benchmarks [NAME ...]`. Use an idle machine."""

import os
import sys
from importlib import import_module

# `workers` is first, because the peak memory of a child process starts at its parent's.
NAMES = (
    "workers",
    "environments",
    "startup",
    "runner",
    "ego",
    "episodic_policy",
    "sparsity",
    "winn",
)

for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

print("| What | Baseline | Ratio | Floor | Detail |\n|---|---|---|---|---|")
for name in sys.argv[1:] or NAMES:
    for ratio in import_module(f"benchmarks.{name}").measure():
        floor = "" if ratio.target is None else f"{round(ratio.target, 2):g}×"
        floor += ", missed" if ratio.target and ratio.value < ratio.target else ""
        value = f"{ratio.value:,.{0 if ratio.value >= 20 else 2}f}×"
        print(
            f"| {ratio.what} | {ratio.baseline} | {value} | {floor} | {ratio.detail} |", flush=True
        )
