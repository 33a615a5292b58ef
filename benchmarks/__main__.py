"""Print each benchmark's ratios: `python -m benchmarks [NAME ...]`. Use an idle machine."""

import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

modules = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
modules -= {"datasets", "likelihoods", "populations"}  # checks on local data, run on their own
# `workers` is first, because the peak memory of a child process starts at its parent's.
NAMES = ["workers", *sorted(modules - {"workers", "ratio", "__main__"})]

if __name__ == "__main__":
    print("| What | Baseline | Times as fast | Detail |\n|---|---|---|---|")
    for name in sys.argv[1:] or NAMES:
        for ratio in import_module(f"benchmarks.{name}").measure():
            value = f"{ratio.value:,.{0 if ratio.value >= 20 else 2}f}×"
            print(f"| {ratio.what} | {ratio.baseline} | {value} | {ratio.detail} |", flush=True)
