import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tyro

from mnemogym.cli.flags import DEFAULTS, LOCAL, UNFINISHED, JobFlags, pairs
from mnemogym.errors import UsageError
from mnemogym.report.evaluate import evaluate
from mnemogym.report.scorecard import show
from mnemogym.runs.grid import play
from mnemogym.runs.sweep import Axis, Range, Sweep
from mnemogym.runs.workers import Workers

Axes = Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=A,B,C")]
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


def main(
    file: Path | None = None,
    /,
    *,
    out: Path,
    env: str | None = None,
    agent: str | None = None,
    grid: Axes = (),
    env_grid: Axes = (),
    samples: int | None = None,
    independent: bool = False,
    run: JobFlags = DEFAULTS,
    workers: Workers = LOCAL,
) -> None:
    """Play a run for each cell of a grid or random search, and map where each finding holds.

    Args:
        file: The sweep as a TOML file. Flags change or add to what it says.
        out: The sweep's folder.
        env: An environment, such as EGO-Beukers-v0.
        agent: An agent, such as ego.
        grid: The values of a setting; repeat for more. With --samples, also LOW:HIGH[:log].
        env_grid: The same for an option of the environment.
        samples: Draw this many cells at random, in place of the full grid.
        independent: Give each cell its own seed. Otherwise all cells meet the same schedules.
    """
    if file is None and not (env and agent):
        raise UsageError("Name a TOML file, or give --env and --agent.")
    base = Sweep.read(file) if file else Sweep(DEFAULTS.job("", ""))
    flagged, plain = vars(run.job(env or "", agent or "")), vars(DEFAULTS.job("", ""))
    changes = {name: value for name, value in flagged.items() if value != plain[name]}
    for kind in ("settings", "options"):
        changes[kind] = {**getattr(base.job, kind), **flagged[kind]}
    sweep = Sweep(
        replace(base.job, **changes),
        {**base.settings, **{name: _axis(text) for name, text in pairs(grid).items()}},
        {**base.options, **{name: _axis(text) for name, text in pairs(env_grid).items()}},
        base.samples if samples is None else samples,
        base.independent or independent,
    )
    if play({out: sweep}, workers) and workers.shard is None:
        show(evaluate(out), out)
        print(f"Table: {out / 'sweep.csv'}")
    else:
        print(UNFINISHED)


def _axis(text: str) -> Axis:
    if match := re.fullmatch(f"{_NUMBER}:{_NUMBER}(:log)?", text):
        return Range(float(match[1]), float(match[2]), bool(match[3]))
    return [value.strip() for value in text.split(",")]
