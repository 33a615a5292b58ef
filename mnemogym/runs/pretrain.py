"""Pretraining one model, resuming from its latest checkpoint."""

import warnings
from collections.abc import Collection, Generator
from contextlib import closing
from functools import cache, partial

import numpy as np

from mnemogym.agents.model import Training
from mnemogym.core.playthrough import failure
from mnemogym.core.seeds import derived_seed
from mnemogym.envs.returns import reference_returns
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.single import SessionEnv
from mnemogym.envs.vector import SessionVectorEnv
from mnemogym.errors import AgentError, UsageError, unknown
from mnemogym.interface import Log, Script, Tensors, no_log
from mnemogym.records import lock
from mnemogym.runs.curves import Events, describe_model
from mnemogym.runs.held_out import held_out_every, held_out_scores
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.store import check_held
from mnemogym.tensors import is_whole, load_tensors, save_tensors

_EVENTS = "mnemogym.events"  # in a checkpoint: the size of the TensorBoard file at that moment


def is_trained(run: Run, model: int) -> bool:
    return is_whole(run.weight_file(model, run.training["checkpoint"]))


def load_weights(run: Run, model: int, step: int | None) -> Tensors:
    tensors = load_tensors(run.weight_file(model, step))
    tensors.pop(_EVENTS, None)
    return tensors


def check_checkpoint(run: Run, checkpoint: int, saved: Collection[int]) -> None:
    """Refuse a training step that is not among the saved ones."""
    above = run.folder.absolute().parent
    if not saved and above.name == "earlier" and (above.parent / "run.json").is_file():
        raise UsageError(
            f"{run.folder} has only final weights. Its checkpoints are in {above.parent}."
        )
    if checkpoint not in saved:
        raise unknown("checkpoint", checkpoint, saved)


def latest_weights(run: Run, model: int, checkpoint: int | None = None) -> Tensors:
    """Return a checkpoint, or else the trained model, or else a stopped run's last checkpoint."""
    saved = run.checkpoints(model)
    if checkpoint is not None:
        check_checkpoint(run, checkpoint, saved)
    elif is_trained(run, model) or run.finished:
        checkpoint = run.training["checkpoint"]
    elif saved:
        checkpoint = saved[-1]
        warnings.warn(
            f"Model {model} of {run.folder} has not finished training. This is its checkpoint at "
            f"step {checkpoint:,} of {run.training['steps']:,}.",
            stacklevel=3,
        )
    else:
        raise UsageError(
            f"Model {model} of {run.folder} has no checkpoint yet. Repeat the run's command."
        )
    return load_weights(run, model, checkpoint)


def pretrain(job: Job, run: Run, model: int, as_text: Collection[str] = ()) -> None:
    """Train a model through each of the run's budgets. `as_text` is that of `summarise`."""
    name = f"model-{model}"
    with lock(run.folder, name):
        if is_trained(run, model):  # by another command, while we waited
            return
        check_held(run)
        step, kept, tensors = 0, 0, {}
        if saved := run.checkpoints(model):
            tensors = load_tensors(run.weight_file(model, step := saved[-1]))
            kept = int(tensors.pop(_EVENTS, 0))
        describe_model(run, model, as_text)
        with Events(run.curve_folder(name), "training", kept) as events:
            for budget in run.budgets:
                if step >= budget and budget != run.budgets[-1]:
                    continue
                resume = (step, tensors) if tensors else None
                for step, tensors in _checkpoints(job, model, budget, resume, events.scalar):
                    check_held(run)
                    marked = tensors | {_EVENTS: np.array(events.size())}
                    save_tensors(run.weight_file(model, step), marked)
        if not tensors:
            raise AgentError(f"Pretraining {job.agent} yielded no weights.")
        check_held(run)
        save_tensors(run.weight_file(model), tensors)


def first_checkpoint(job: Job, run: Run, model: int) -> tuple[int, Tensors]:
    """Train a model from the start as far as its first checkpoint, and store nothing."""
    with closing(_checkpoints(job, model, run.budgets[0], None, no_log)) as checkpoints:
        return next(checkpoints, (0, {}))


def _checkpoints(
    job: Job, model: int, budget: int, resume: tuple[int, Tensors] | None, log: Log
) -> Generator[tuple[int, Tensors], None, None]:
    job = job.checked()
    pretraining = job.player.model.pretraining
    assert pretraining and job.training
    paradigm, *others = mixture = job.training_paradigms()
    conditions = [each.condition for each in mixture] if others else None

    def draw_script(rng: np.random.Generator) -> Script:
        drawn = mixture[rng.integers(len(mixture))] if others else paradigm
        return drawn.script(drawn.draw(rng))

    def draw_scripts(rng: np.random.Generator, count: int) -> list[Script]:
        if others:
            return [draw_script(rng) for _ in range(count)]
        return paradigm.script_each([paradigm.draw(rng) for _ in range(count)])

    def draw_sessions(rng: np.random.Generator, count: int) -> Sessions:
        if not paradigm.responds:
            return Sessions(paradigm, draw_scripts(rng, count))
        drawn = mixture[rng.integers(len(mixture))]  # one paradigm plays them all
        return Sessions.of(drawn, [drawn.draw(rng) for _ in range(count)])

    @cache
    def levels() -> tuple[float, float]:
        return reference_returns(paradigm, conditions)

    def normalize(total: float) -> float:
        chance, oracle = levels()
        return (total - chance) / (oracle - chance) if oracle != chance else np.nan

    def held_out(weights: Tensors) -> dict[str, float]:
        if log is no_log:
            return {}
        return held_out_scores(job.player, job.design, derived_seed(seed, "held-out"), weights)

    seed = derived_seed(job.training["seed"], f"model-{model}")
    training = Training(
        task=paradigm.task(),
        make_env=partial(SessionEnv, paradigm, conditions=conditions),
        draw_script=draw_script,
        steps=budget,
        seed=seed,
        resume=resume,
        device=job.device,
        log=log,
        draw_scripts=draw_scripts,
        make_vec=partial(SessionVectorEnv, paradigm, conditions=conditions),
        side_by_side=partial(Sessions, paradigm),
        normalize=normalize,
        draw_sessions=draw_sessions,
        held_out=held_out,
        held_out_every=held_out_every(job.design),
    )
    step = resume[0] if resume else 0
    try:
        for step, tensors in pretraining.train(job.player.config, training):
            yield step, tensors
    except UsageError:
        raise
    except Exception as error:
        raise failure(error, [f"model {model}"], f"after training step {step}") from error
