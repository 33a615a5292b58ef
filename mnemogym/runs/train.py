"""From jobs to finished run folders. A repeated call plays only what is missing."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mnemogym.errors import AgentError, OtherWorkError, UsageError
from mnemogym.files import write_text
from mnemogym.runs.continued import is_resized
from mnemogym.runs.curves import hyperparameters, is_number, is_summarised, summarise
from mnemogym.runs.job import Job, check_sizes, cpu_seconds
from mnemogym.runs.pretrain import check_checkpoint, is_trained, load_weights, pretrain
from mnemogym.runs.run import Chunk, Run
from mnemogym.runs.simulate import simulate
from mnemogym.runs.store import check_claim, claim, finish, record_of
from mnemogym.runs.verify import USE_RNG, Reference, inspect_code, replays
from mnemogym.runs.workers import Workers
from mnemogym.tensors import save_tensors

_LONG_SECONDS = 600  # of work, from which on a user is told what to expect


def train(job: Job, folder: str | PathLike[str], workers: Workers | None = None) -> Run:
    """Simulate a job into a run folder. If the folder holds the same job, resume or extend it."""
    train_all({Path(folder): job}, workers or Workers(), continues=True)
    return Run(folder)


def train_all(
    jobs: Mapping[Path, Job],
    workers: Workers,
    once_checked: Callable[[], Any] = tuple,
    keep_going: bool = False,
    continues: bool = False,
) -> bool:
    """Run several jobs on one pool of workers, and return whether all have finished.

    A shard may leave some unfinished. Nothing is written, and `once_checked` is not called, unless
    every job passes its checks. With `keep_going`, an agent that fails stops only its run, and
    `Run.error` says why. With `continues`, a job may have more training steps or models than the
    run in its folder.
    """
    jobs = {folder: job.checked() for folder, job in jobs.items()}
    check_sizes(jobs.values(), workers.part()[1])
    workers.check("cuda" if any(job.device == "cuda" for job in jobs.values()) else "cpu")
    workers = workers.for_one_call()  # a file may be edited while the models train
    runs, references = _check(jobs, workers, continues)
    once_checked()
    for folder, run in runs.items():
        if kept := claim(run, jobs[folder], continues):
            workers.say(f"Training goes on. The earlier weights' trials are now the run {kept}.")
    values = [pair for run in runs.values() for pair in hyperparameters(run).items()]
    mixed = {name for name, value in values if not is_number(value)}

    trainings, simulations, seconds = [], [], 0.0
    for folder, chunks in _share(runs, workers):
        run = runs[folder]
        attempt = partial(_attempt, keep_going, references[folder], jobs[folder], run)
        if run.pretrained and not is_trained(run, chunks[0].model):
            trainings.append(partial(attempt, partial(pretrain, as_text=mixed), chunks[0].model))
        left = [chunk for chunk in chunks if not run.is_done(chunk)]
        simulations += [partial(attempt, simulate, chunk) for chunk in left]
        everyone = run.record["participants"] * len(run.conditions)
        seconds += cpu_seconds(jobs[folder]) * sum(len(c.participants) for c in left) / everyone
    if seconds > _LONG_SECONDS:
        workers.say(f"This takes roughly {seconds / 60:,.0f} CPU-minutes, shared by the workers.")
    if runs and not (trainings or simulations):
        workers.say("Nothing was left to play: the stored trials are kept as they are.")
    workers.run(trainings, "Training models")
    workers.run(simulations, "Playing cohorts")

    finished = [run for run in runs.values() if run.finished]
    for run in finished:
        if finish(run) or simulations or not is_summarised(run):
            summarise(run, mixed)
    return len(finished) == len(runs)


def _check(
    jobs: Mapping[Path, Job], workers: Workers, continues: bool
) -> tuple[dict[Path, Run], dict[Path, Reference | None]]:
    """Refuse agents that fail `inspect_code`, and folders that hold different trials."""
    references, checks, notes = {}, [], set()
    runs = {folder: Run(folder, record_of(job)) for folder, job in jobs.items()}
    stored = {folder: check_claim(run, jobs[folder], continues) for folder, run in runs.items()}
    shared = {folder for folder, _ in _share(runs, workers)}
    alike: dict[tuple[str, str, str], list[Path]] = {}  # such as the cells of a sweep
    for folder, run in runs.items():
        alike.setdefault((run.agent, run.env, run.record["source_hash"]), []).append(folder)
    inspected: dict[Path, tuple[str, Reference | None]] = {}
    for (agent, env, _), folders in alike.items():
        found = inspect_code([jobs[folder] for folder in folders])
        inspected |= dict.fromkeys(folders, found)
        if reason := found[0]:
            warning = f"Runs of {agent} on {env} cannot be repeated. {reason} {USE_RNG}"
            warnings.warn(warning, stacklevel=4)
    for folder, job in jobs.items():
        run, held = runs[folder], stored[folder]
        if job.training and job.steps not in (None, steps := job.training["steps"]):
            notes.add(f"{run.agent} trains in whole rollouts, so each model gets {steps:,} steps.")
        reason, references[folder] = inspected[folder]
        if reason:
            run.record["unrepeatable"] = f"{reason} {USE_RNG}"
            check_claim(run, job, continues)
            if workers.shard:
                raise UsageError(f"{reason} Such a run cannot be made in shards. {USE_RNG}")
        if held and folder in shared:
            # A stopped extension leaves chunks that the folder's record does not list.
            chunks = held.chunks() + ([] if is_resized(held, run) else run.chunks())
            checks += [partial(check, job, held, part) for check, part in replays(held, chunks)]
    workers.run(checks, "Checking stored trials")
    for note in sorted(notes):
        workers.say(note)
    return runs, references


def retest(
    source: Run, folder: Path, workers: Workers, checkpoint: int | None = None, **changes: Any
) -> Run:
    """Play a run's saved weights on fresh sessions. `changes` are fields of `Job`."""
    trained, old = source.training, Job(**source.record["job"])
    checkpoint = trained["checkpoint"] if checkpoint is None else checkpoint
    models = _models_with(source, checkpoint)
    weights = [load_weights(source, model, checkpoint) for model in models]
    job = replace(
        old,
        seed=old.seed + 1,
        conditions=source.conditions,
        steps=trained["steps"],
        models=len(models),
        train_condition=trained["condition"],
        train_options=trained["options"],
        train_seed=trained["seed"],
        checkpoint=checkpoint,
        device="cpu",  # weights play anywhere, and playing is light
    )
    kept = {name: value for name, value in old.options.items() if name != "condition"}
    job = replace(job, **changes | {"options": kept | changes.get("options", {})})

    if source.record["schedule"] and job.schedule is None and "conditions" not in changes:
        job = replace(job, conditions=())  # its conditions were those of a hand-made design
    job = job.checked()
    run = Run(folder, record_of(job))
    for model, tensors in enumerate(weights):
        if check_claim(run, job) and is_trained(run, model):
            held = load_weights(run, model, checkpoint)
            if not all(np.array_equal(held.get(name, ()), tensors[name]) for name in tensors):
                raise OtherWorkError(f"{folder} holds other weights than {source.folder}.")

    def copy_weights() -> None:
        if len(models) < trained["models"]:
            workers.say(
                f"Only {len(models)} of the {trained['models']} models reached step "
                f"{checkpoint:,}, and only those play: {', '.join(map(str, models))}."
            )
        claim(run, job)
        for model, tensors in enumerate(weights):
            save_tensors(run.weight_file(model, checkpoint), tensors)

    train_all({folder: job}, workers, copy_weights)
    return Run(folder)


def _models_with(run: Run, checkpoint: int | None) -> list[int]:
    """Return the models that have a checkpoint. In a stopped run some may lack it."""
    saved = {model: run.checkpoints(model) for model in range(run.training["models"])}
    steps = sorted(set().union(*saved.values()))
    if checkpoint is None:
        if steps and not (run.finished or all(is_trained(run, model) for model in saved)):
            raise UsageError(
                f"{run.folder} has not finished training. Repeat its command, or play one of its "
                f"checkpoints with `checkpoint=`: {', '.join(map(str, steps))}."
            )
        return list(saved)
    check_checkpoint(run, checkpoint, steps)
    return [model for model, own in saved.items() if checkpoint in own]


def _share(runs: Mapping[Path, Run], workers: Workers) -> Sequence[tuple[Path, list[Chunk]]]:
    """Return this shard's parts: single chunks, or all those of one pretrained model."""
    parts: dict[tuple[Path, object], list[Chunk]] = {}
    for folder, run in runs.items():
        for chunk in run.chunks():
            parts.setdefault((folder, chunk.model if run.pretrained else chunk), []).append(chunk)
    return workers.share([(folder, chunks) for (folder, _), chunks in parts.items()])


def _attempt(
    keep_going: bool,
    reference: Reference | None,
    job: Job,
    run: Run,
    work: Callable[[Job, Run, Any], None],
    part: Any,
) -> None:
    if keep_going and run.error():
        return
    try:
        if reference:
            reference.check()
        work(job, run, part)
    except (AgentError, UsageError) as error:
        write_text(run.error_file, f"{error}\n")
        if not keep_going:
            raise
