import re
from pathlib import Path
from typing import Annotated

import tyro

from mnemogym.api.sweep import sweep
from mnemogym.cli.flags import DEFAULTS, LOCAL, UNFINISHED, RunFlags, pairs
from mnemogym.runs.sweep import Axis, Range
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
    run: RunFlags = DEFAULTS,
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
    report = sweep(
        agent,
        env,
        grid={name: _axis(text) for name, text in pairs(grid).items()},
        option_grid={name: _axis(text) for name, text in pairs(env_grid).items()},
        samples=samples,
        independent=independent or None,
        file=file,
        out=out,
        **run.arguments() | vars(workers),
    )
    if report is None:
        print(UNFINISHED)
        return

    from mnemogym.report.scorecard import show

    show(report, out)
    print(f"Table: {out / 'sweep.csv'}")


def _axis(text: str) -> Axis:
    if match := re.fullmatch(f"{_NUMBER}:{_NUMBER}(:log)?", text):
        return Range(float(match[1]), float(match[2]), bool(match[3]))
    return [value.strip() for value in text.split(",")]
