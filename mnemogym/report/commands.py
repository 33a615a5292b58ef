"""The commands that a report gives for running it again."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.commands import flags_of, rerun_lines
from mnemogym.envs import PARADIGMS, TIERS
from mnemogym.registry import plugins

if TYPE_CHECKING:
    from mnemogym.runs.grid import Grid
    from mnemogym.runs.run import Run

_NOT_ARGUMENTS = ("individuals", "train_seed", "checkpoint", "tuned_on")  # set by a fit or retest


def evaluation_commands(
    runs: Sequence[Run], labels: Sequence[str] = (), out: Path | None = None
) -> list[str]:
    """Return the lines that make some runs and their report, for a shell or else for Python."""
    trained = [run for run in runs if _made_by_train(run)]
    return rerun_lines(
        *(("train", _arguments("train", run) | {"out": run.folder}) for run in trained),
        ("evaluate", {"runs": runs, "labels": labels, "out": out}),
        in_python=not all(map(_runs_in_a_shell, trained)),
    )


def sweep_commands(grid: Grid) -> list[str]:
    """Return the lines that make a full grid again. Of a random search, they make the report."""
    first, cells = grid.first(), list(grid.cells.values())
    levels = {name: list({str(c[name]): c[name] for c in cells}.values()) for name in grid.axes}
    crossed = prod(map(len, levels.values())) == len(cells)
    if not (crossed and _made_by_train(first)) or len({run.record["seed"] for _, run in grid}) > 1:
        return rerun_lines(("evaluate", {"runs": [grid.folder]}))
    given: dict[str, Any] = _arguments("sweep", first) | {"out": grid.folder}
    for kind, argument in (("settings", "grid"), ("options", "option_grid")):
        given[argument] = {name: levels[name] for name in levels if name in given[kind]}
        given[kind] = {name: value for name, value in given[kind].items() if name not in levels}
    return rerun_lines(("sweep", given), in_python=not _runs_in_a_shell(first))


def _arguments(command: str, run: Run) -> dict[str, Any]:
    job = run.record["job"]
    return {name: job[name] for name in flags_of(command) if name in job}


def _made_by_train(run: Run) -> bool:
    """Whether the record has all that `train` was given. Of a schedule it has only a digest."""
    job = run.record["job"]
    retested = any(job.get(name) not in (None, [], {}) for name in _NOT_ARGUMENTS)
    return bool(job) and not (run.record["schedule"] or retested)


def _runs_in_a_shell(run: Run) -> bool:
    env = run.record["env"]
    ours = env in TIERS or PARADIGMS.paths.get(env, "").startswith("mnemogym.")
    if not (ours or ":" in env or env in plugins("paradigms")):
        return False  # it was registered by the notebook or script that ran it
    return run.record["importable"]
