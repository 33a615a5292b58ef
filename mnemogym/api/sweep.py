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
    """Run a grid or random search over parameters, and report where each finding holds.

    Each combination of values is called a cell, and is simulated as one run.

    Args:
        agent: An agent's name, such as `ego`. In Python, also your own class or a `Model`.
        env: The environment ID, such as `EGO-Beukers-v0`.
        grid: The agent settings to vary, each with its values. A random search samples from the
            values, or from a range, written `LOW:HIGH[:log]` on the command line. In Python, a
            range is `(low, high)` or `(low, high, "log")`.
        option_grid: The environment options to vary, in the same format as `grid=`.
        samples: Run a random search with this many cells, instead of the full grid.
        independent: Give each cell a different random seed. By default all cells share the seed,
            and so the trial sequences.
        file: A TOML file that defines the sweep. Other arguments override or add to it.
        participants: Number of simulated participants per condition. The default depends on the
            agent.
        seed: Random seed. Runs with different seeds have independent participants. Default: 0.
        conditions: The conditions to simulate. Default: all that the published findings need.
        preset: A named set of agent settings and environment options; `mnemogym list AGENT` lists
            the presets.
        settings: Agent settings (model parameters) that are the same in every cell.
        options: Environment options that are the same in every cell; `mnemogym list ENV` lists
            them.
        device: The PyTorch device, `cpu` or `cuda`. Default: `cpu`.
        steps: For a pretrained agent, the number of training steps per model.
        models: For a pretrained agent, the number of models (training seeds) per cell.
        train_condition: For a pretrained agent, the conditions to train on, or `all`.
        out: The sweep's folder; a temporary one if left out.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        shard: Split the work into n parts and do only part i, written `i/n` with i from 0 to n-1.
        progress: Show progress bars and messages.

    Returns:
        The report, whose `table` has a row for each cell and finding. None if `shard` is given.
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
