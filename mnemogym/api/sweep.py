"""`mnemogym.sweep`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.agents import AgentLike, agent_name
from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.errors import UsageError
from mnemogym.runs.job import Job
from mnemogym.runs.sweep import Sweep, as_axis
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.report.report import Report


def sweep(
    agent: AgentLike | None = None,
    env: str | None = None,
    *,
    grid: Mapping[str, Any] | None = None,
    option_grid: Mapping[str, Any] | None = None,
    samples: int | None = None,
    independent: bool | None = None,
    file: PathArgument | None = None,
    participants: int | None = None,
    seed: int | None = None,
    conditions: str | Sequence[str] = (),
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    device: str | None = None,
    steps: int | None = None,
    models: int | None = None,
    train_condition: str | Sequence[str] | None = None,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = True,
) -> Report | None:
    """Play a run for each cell of a grid or random search, and map where each finding holds.

    The arguments from `participants` on are those of `train`.

    Args:
        agent: A name such as `ego`, your own class, or a `Model`.
        env: An environment, such as `EGO-Beukers-v0`.
        grid: The values of each setting that varies. In a random search a list holds the values
            to draw from, and `(low, high)` or `(low, high, "log")` is a range.
        option_grid: The same for options of the environment.
        samples: Draw this many cells at random, in place of the full grid.
        independent: Give each cell its own seed. Otherwise all cells meet the same schedules.
        file: The sweep as a TOML file. Arguments change or add to what it says.

    Returns:
        The sweep's report, whose `table` has a row for each cell and finding; None from a shard.
    """
    if file is None and not (env and agent):
        raise UsageError("Name a TOML file, or give `env=` and `agent=`.")
    base = Sweep.read(Path(file).expanduser()) if file else Sweep(Job("", ""))
    given: dict[str, Any] = {
        "env": env,
        "agent": agent and agent_name(agent),
        "participants": participants,
        "seed": seed,
        "conditions": listed(conditions) or None,
        "preset": preset,
        "device": device,
        "steps": steps,
        "models": models,
        "train_condition": ",".join(listed(train_condition)) or None,
    }
    axes, samples = {}, base.samples if samples is None else samples
    for kind, fixed, varied in (("settings", settings, grid), ("options", options, option_grid)):
        varied = {name: as_axis(name, own, bool(samples)) for name, own in (varied or {}).items()}
        in_file = {k: v for k, v in getattr(base.job, kind).items() if k not in varied}
        given[kind], axes[kind] = {**in_file, **(fixed or {})}, {**getattr(base, kind), **varied}
    asked = Sweep(
        replace(base.job, **{name: value for name, value in given.items() if value is not None}),
        axes["settings"],
        axes["options"],
        samples,
        base.independent if independent is None else independent,
    )
    asked.cells()  # refuses bad input before the slow imports

    from mnemogym.runs.grid import play

    folder = out_folder(out)
    if not play({folder: asked}, Workers(jobs, scheduler, shard, progress)) or shard:
        return None

    from mnemogym.report.evaluate import evaluate

    return evaluate(folder)
