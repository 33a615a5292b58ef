"""`mnemogym.train`."""

from collections.abc import Mapping, Sequence
from typing import Any

from mnemogym.agents import AgentLike, agent_name
from mnemogym.api import PathArgument, out_folder
from mnemogym.runs import train as runs
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers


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
    device: str = "cpu",
    steps: int | None = None,
    models: int | None = None,
    train_condition: str | None = None,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = True,
) -> Run:
    """Play an agent through an experiment. The same call resumes a run, or extends it."""
    job = Job(
        env,
        agent_name(agent),
        participants,
        seed,
        [conditions] if isinstance(conditions, str) else conditions,
        preset,
        settings or {},
        options or {},
        device,
        steps,
        models,
        train_condition,
    )
    return runs.train(job, out_folder(out), Workers(jobs, scheduler, shard, progress))
