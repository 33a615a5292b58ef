"""`mnemogym.train`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mnemogym.agents import AgentLike, agent_name
from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.api.schedule import ScheduleArgument, hand_made
from mnemogym.runs.job import Job
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.runs.run import Run


def train(
    agent: AgentLike,
    env: str,
    *,
    participants: int | None = None,
    seed: int = 0,
    conditions: str | Sequence[str] = (),
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    schedule: ScheduleArgument | None = None,
    device: str = "cpu",
    steps: int | None = None,
    models: int | None = None,
    train_condition: str | Sequence[str] | None = None,
    train_options: Mapping[str, Any] | None = None,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = True,
) -> Run:
    """Play an agent through an experiment. The same call resumes a run, or extends it.

    Args:
        agent: A name such as `ego`, your own class, or a `Model`.
        env: An environment, such as `EGO-Beukers-v0`.
        participants: In each condition; the agent's default if left out.
        seed: The random seed. Runs with different seeds share no participant.
        conditions: The conditions to play; all that the findings need if left out.
        preset: A named set of settings and options; `mnemogym list AGENT` shows them.
        settings: The agent's settings, such as the keywords of your class.
        options: The environment's options; `mnemogym list ENV` shows them.
        schedule: A file with a hand-made design, as `mnemogym schedule` writes one. In Python,
            also a DataFrame, a function that takes a NumPy generator and returns one session's
            table, or a dict of those by condition.
        device: `cpu` or `cuda`.
        steps: For a pretrained agent, the training steps of each model.
        models: For a pretrained agent, how many models are trained.
        train_condition: For a pretrained agent, the conditions that it trains on, or `all`.
        train_options: For a pretrained agent, options that apply in training alone.
        out: The run's folder. Without it, a temporary one lasts until Python exits.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        shard: `i/n`, to do only the i-th of n parts of the work, counted from 0.
        progress: Show how far the work is.

    Returns:
        The run, with `table()` and `folder`.
    """
    job = Job(
        env,
        agent_name(agent),
        participants=participants,
        seed=seed,
        conditions=listed(conditions),
        preset=preset,
        settings=settings or {},
        options=options or {},
        device=device,
        steps=steps,
        models=models,
        train_condition=",".join(listed(train_condition)) or None,
        schedule=hand_made(schedule, env, options, progress),
    )
    preset_options = job.checked().player.preset.train_options  # before the slow imports
    if train_options:
        job = replace(job, train_options={**preset_options, **job.options, **train_options})

    from mnemogym.runs.train import train as play

    return play(job, out_folder(out), Workers(jobs, scheduler, shard, progress))
