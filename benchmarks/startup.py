"""The time of an import, a listing and a refusal, each in a fresh interpreter."""

import os
import subprocess
import sys

from benchmarks.ratio import Ratio

TRAIN = "-m mnemogym train --env EGO-Beukers-v0"
CASES = {
    "import mnemogym": ["-c", "import mnemogym"],
    "`list`": ["-m", "mnemogym", "list"],
    "A refused flag": f"{TRAIN} --agnet ego".split(),
    "A refused name": f"{TRAIN} --agent eggo".split(),
    "A refused setting": f"{TRAIN} --agent ego --set rate=1".split(),
}


def _seconds(words: list[str]) -> float:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    usage = os.wait4(subprocess.Popen([sys.executable, *words], **quiet).pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def measure() -> list[Ratio]:
    commands = [["-c", "import gymnasium"], *CASES.values()]
    theirs, *ours = map(min, zip(*([*map(_seconds, commands)] for _ in range(5)), strict=True))
    return [
        Ratio(
            what,
            "import gymnasium",
            theirs / seconds,
            detail=f"{1000 * seconds:.0f} ms against {1000 * theirs:.0f} ms",
        )
        for what, seconds in zip(CASES, ours, strict=True)
    ]
