"""`mnemogym.sweep`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.agents import AgentLike, agent_name
from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.commands import is_findable, rerun_lines
from mnemogym.errors import UsageError
from mnemogym.runs.job import Job
from mnemogym.runs.sweep import Range, Sweep, as_axis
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

    Args:
        agent: An agent, such as `ego`. In Python, also your own class or a `Model`.
        env: An environment, such as `EGO-Beukers-v0`.
        grid: The values of each setting that varies. A random search draws from these values, or
            from a range: `LOW:HIGH[:log]` in a command. In Python, a range is `(low, high)` or
            `(low, high, "log")`.
        option_grid: The same for options of the environment.
        samples: Draw this many cells at random, in place of the full grid.
        independent: Give each cell its own seed. Otherwise all cells meet the same schedules.
        file: The sweep as a TOML file. Other arguments change or add to what it says.
        participants: In each condition; the agent's default if left out.
        seed: The random seed; 0 if left out. Runs with different seeds share no participant.
        conditions: The conditions to play; all that the findings need if left out.
        preset: A named set of settings and options; `mnemogym list AGENT` shows them.
        settings: The agent's settings, such as the keywords of your class.
        options: The environment's options; `mnemogym list ENV` shows them.
        device: `cpu`, the default, or `cuda`.
        steps: For a pretrained agent, the training steps of each model.
        models: For a pretrained agent, how many models are trained.
        train_condition: For a pretrained agent, the conditions that it trains on, or `all`.
        out: The sweep's folder; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        shard: `i/n`, to do only the i-th of n parts of the work, counted from 0.
        progress: Show how far the work is.

    Returns:
        The sweep's report, whose `table` has a row for each cell and finding; None from a shard.
    """
    arguments = dict(locals())
    if file:
        base = Sweep.read(Path(file).expanduser())
    elif env and agent:
        base = Sweep(Job(env, agent_name(agent)))
    else:
        raise UsageError("Name a TOML file, or give `env=` and `agent=`.")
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
    arguments |= {"agent": given["agent"], "out": folder}
    for argument, kind in (("grid", "settings"), ("option_grid", "options")):
        own = {name: axes[kind][name] for name in arguments[argument] or ()}
        arguments[argument] = {k: asdict(v) if isinstance(v, Range) else v for k, v in own.items()}
    lines = rerun_lines(("sweep", arguments), in_python=not is_findable(asked.job.env))
    workers = Workers(jobs, scheduler, shard, progress)
    if not play({folder: asked}, workers, command="\n".join(lines)) or shard:
        return None

    from mnemogym.report.evaluate import evaluate

    return evaluate(folder)
