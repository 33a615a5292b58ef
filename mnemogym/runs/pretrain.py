"""Training one model before the experiment, from its latest checkpoint."""

import gymnasium as gym
import numpy as np

from mnemogym.agents.model import Training
from mnemogym.envs.single import SessionEnv
from mnemogym.errors import AgentError, UsageError
from mnemogym.interface import Script, Tensors
from mnemogym.records import lock
from mnemogym.runs.events import Events
from mnemogym.runs.job import Job, Plan
from mnemogym.runs.playthrough import failure
from mnemogym.runs.run import Run
from mnemogym.runs.seeds import derived_seed
from mnemogym.runs.store import check_held
from mnemogym.runs.tensors import is_whole, load_tensors, save_tensors

_EVENTS = "mnemogym.events"  # in a checkpoint: the size of the TensorBoard file at that moment


def is_trained(run: Run, model: int) -> bool:
    return is_whole(run.weight_file(model, run.record["pretraining"]["checkpoint"]))


def load_weights(run: Run, model: int, step: int | None) -> Tensors:
    tensors = load_tensors(run.weight_file(model, step))
    tensors.pop(_EVENTS, None)
    return tensors


def pretrain(job: Job, run: Run, model: int) -> None:
    name = f"model-{model}"
    with lock(run.folder, name):
        if is_trained(run, model):  # by another command, while we waited
            return
        plan = Plan(job)
        assert plan.model.pretraining and plan.training
        paradigm = plan.training_paradigm()

        def make_env() -> gym.Env:
            return SessionEnv(paradigm)

        def draw_script(rng: np.random.Generator) -> Script:
            return paradigm.script(paradigm.draw(rng))

        resume, kept, tensors = None, 0, {}
        if saved := run.checkpoints(model):
            tensors = load_tensors(run.weight_file(model, saved[-1]))
            resume, kept = (saved[-1], tensors), int(tensors.pop(_EVENTS, 0))
        with Events(run.folder / "tensorboard" / name, "0-training", kept) as events:
            seed = derived_seed(plan.training["seed"], name)
            budget = plan.training["steps"]
            training = Training(
                paradigm.task(),
                make_env,
                draw_script,
                budget,
                seed,
                resume,
                job.device,
                events.scalar,
            )
            step = saved[-1] if saved else 0
            try:
                for step, tensors in plan.model.pretraining.train(plan.config, training):
                    check_held(run)
                    marked = tensors | {_EVENTS: np.array(events.size())}
                    save_tensors(run.weight_file(model, step), marked)
            except (UsageError, OSError):
                raise
            except Exception as error:
                raise failure(error, [f"model {model}"], f"after training step {step}") from error
        if not tensors:
            raise AgentError(f"Pretraining {job.agent} yielded no weights.")
        save_tensors(run.weight_file(model), tensors)
