"""From jobs to finished run folders. Whatever a folder already holds is not done again."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from mnemogym.errors import AgentError, UsageError, unknown
from mnemogym.files import write_text
from mnemogym.runs.curves import summarise
from mnemogym.runs.job import Job, Plan
from mnemogym.runs.pretrain import is_trained, load_weights, pretrain
from mnemogym.runs.run import Chunk, Run
from mnemogym.runs.simulate import simulate
from mnemogym.runs.store import check_claim, claim
from mnemogym.runs.tensors import save_tensors
from mnemogym.runs.workers import Workers


def train(job: Job, folder: str | PathLike[str], workers: Workers | None = None) -> Run:
    """Play a job into a folder, or finish or extend the same job there."""
    train_all({Path(folder): job}, workers or Workers())
    return Run(folder)


def train_all(
    jobs: Mapping[Path, Job],
    workers: Workers,
    once_checked: Callable[[], Any] = tuple,
    keep_going: bool = False,
) -> bool:
    """Play several jobs on one pool, and return whether all are finished; a shard may leave some.

    Nothing is written, and `once_checked` is not called, unless every job passes its checks.
    With `keep_going`, an agent that fails stops only its own run, whose `error` says why.
    """
    runs = {}
    for folder, job in jobs.items():
        plan = Plan(job)
        plan.check_size()
        runs[folder] = Run(folder, plan.record())
        check_claim(runs[folder])
    workers.check("cuda" if any(job.device == "cuda" for job in jobs.values()) else "cpu")
    once_checked()
    for run in runs.values():
        claim(run)

    attempt = partial(_attempt, keep_going)
    trainings, simulations = [], []
    for run, chunks in workers.share([(r, part) for r in runs.values() for part in _parts(r)]):
        job, undone = jobs[run.folder], [chunk for chunk in chunks if not run.is_done(chunk)]
        if run.pretrained and not is_trained(run, chunks[0].model):
            trainings.append(partial(attempt, pretrain, job, run, chunks[0].model))
        simulations += [partial(attempt, simulate, job, run, chunk) for chunk in undone]
    workers.run(trainings, "Training models")
    workers.run(simulations, "Playing sessions")

    finished = [run for run in runs.values() if all(map(run.is_done, run.chunks()))]
    for run in finished:
        summarise(run)
    return len(finished) == len(runs)


def retest(
    source: Run, folder: Path, workers: Workers, checkpoint: int | None = None, **changes: Any
) -> Run:
    """Play a run's saved weights on fresh sessions. `changes` are fields of `Job`."""
    if not source.pretrained:
        raise UsageError(
            f"{source.agent} learns within the session, so {source.folder} holds no weights. "
            "Use train with that condition."
        )
    trained, old = source.record["pretraining"], Job(**source.record["job"])
    checkpoint = trained["checkpoint"] if checkpoint is None else checkpoint
    models = range(trained["models"])
    steps = set.intersection(*(set(source.checkpoints(model)) for model in models))
    if checkpoint is not None and checkpoint not in steps:
        raise unknown("checkpoint", checkpoint, sorted(steps))
    weights = [load_weights(source, model, checkpoint) for model in models]
    job = replace(
        old,
        seed=old.seed + 1,
        conditions=source.conditions,
        steps=trained["steps"],
        models=trained["models"],
        train_condition=trained["condition"],
        train_options=trained["options"],
        train_seed=trained["seed"],
        checkpoint=checkpoint,
    )
    kept = {name: value for name, value in old.options.items() if name != "condition"}
    job = replace(job, **changes | {"options": kept | changes.get("options", {})})

    def copy_weights() -> None:
        run = Run(folder, Plan(job).record())
        claim(run)
        for model, tensors in enumerate(weights):
            save_tensors(run.weight_file(model, checkpoint), tensors)

    train_all({folder: job}, workers, copy_weights)
    return Run(folder)


def _parts(run: Run) -> list[list[Chunk]]:
    """Return what shards divide: single chunks, or all those of one pretrained model."""
    parts: dict[object, list[Chunk]] = {}
    for chunk in run.chunks():
        parts.setdefault(chunk.model if run.pretrained else chunk, []).append(chunk)
    return list(parts.values())


def _attempt(
    keep_going: bool, work: Callable[[Job, Run, Any], None], job: Job, run: Run, part: Any
) -> None:
    if keep_going and run.error():
        return
    try:
        work(job, run, part)
    except (AgentError, UsageError) as error:
        write_text(run.error_file, f"{error}\n")
        if not keep_going:
            raise
