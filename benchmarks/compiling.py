"""The first use of a model, with nothing in Numba's cache, against importing PyTorch."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks.ratio import Ratio

FIRST_USES = {"ego": "EGO-Beukers-v0", "sparsity": "Sparsity-Triads-v0"}
TRAIN = "import mnemogym; mnemogym.train({!r}, {!r}, participants=1, jobs=1, progress=False)"


def _cpu_seconds(code: str, cache: str) -> float:
    before = os.times()
    env = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", code], env=env, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])  # the children's user and system time


def measure() -> list[Ratio]:
    ratios = []
    for agent, env_id in FIRST_USES.items():
        with TemporaryDirectory() as cache:
            first, second = (_cpu_seconds(TRAIN.format(agent, env_id), cache) for _ in range(2))
            torch = _cpu_seconds("import torch", cache)
        detail = f"{first - second:.1f} s against {torch:.1f} s"
        what = f"Compiling {agent}, on first use"
        ratios.append(Ratio(what, "import torch", torch / (first - second), detail=detail))
    return ratios
