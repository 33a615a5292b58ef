"""`mnemogym.train`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from mnemogym.agents import AgentLike, agent_name
from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.api.fits import FitLike, one_of_a_fit
from mnemogym.api.schedule import ScheduleArgument, hand_made
from mnemogym.core.player import LAPSE, TEMPERATURE, Player
from mnemogym.errors import UsageError
from mnemogym.runs.job import Job
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.runs.run import Run


def train(
    agent: AgentLike | FitLike,
    env: str | None = None,
    *,
    model: str | None = None,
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
    """Simulate participants in an experiment, and store their trials in a run folder.

    An agent that needs pretraining, such as an RL policy, is trained first. Repeating the same call
    resumes an interrupted run, and asking for more participants extends it.

    Args:
        agent: An agent's name such as `ego`, your own class, a `Model`, or a result of `fit`.
        env: The environment ID, such as `EGO-Beukers-v0`. If the agent is a fit, the default is the
            environment that it was fitted on.
        model: The fitted model to use, if the agent is a fit that has several.
        participants: Number of simulated participants per condition. The default depends on the
            agent.
        seed: Random seed. Runs with different seeds have independent participants.
        conditions: The conditions to simulate. Default: all that the published findings need.
        preset: A named set of agent settings and environment options; `mnemogym list AGENT` lists
            the presets.
        settings: Agent settings (model parameters), such as the keyword arguments of your class.
            Every agent also accepts `lapse` and `temperature`.
        options: Environment options; `mnemogym list ENV` lists them.
        schedule: A file with your own trial sequence, in the format that `mnemogym schedule`
            writes. In Python, also a DataFrame, a function that takes a NumPy generator and returns
            one session's table, or a dict from condition to any of these.
        device: The PyTorch device, `cpu` or `cuda`.
        steps: For a pretrained agent, the number of training steps per model. Raise it to continue
            the training of an existing run.
        models: For a pretrained agent, the number of models (training seeds). Raise it to add
            models to an existing run.
        train_condition: For a pretrained agent, the conditions to train on, or `all`.
        train_options: For a pretrained agent, environment options that apply only in training.
        out: The run's folder. Default: a temporary folder, which is deleted when Python exits.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        shard: Split the work into n parts and do only part i, written `i/n` with i from 0 to n-1.
        progress: Show progress bars and messages.

    Returns:
        The `Run`. Its `table()` has the trials, and its `folder` is where they are stored.
    """
    spec = None
    if fitted := one_of_a_fit(agent, model):
        from mnemogym.fitting.reuse import for_env

        if preset or steps or models or train_condition or train_options:
            raise UsageError(
                "A fit brings its preset and any trained weights. Leave out `preset=` and the "
                "arguments of pretraining."
            )
        env = env or fitted[0].record["env"]
        spec = for_env(*fitted, env).fixing(settings or {})
        player, options = (
            spec.player,
            {**(spec.asked.options if spec.asked else {}), **(options or {})},
        )
    elif env is None:
        raise UsageError("Name the experiment with `env=`, such as EGO-Beukers-v0.")
    else:
        player = _player(agent, preset, dict(settings or {}))
    made = hand_made(schedule, env, options, progress)
    job = Job(
        env,
        player.agent,
        participants=participants,
        seed=seed,
        conditions=listed(conditions),
        preset=player.named_preset,
        settings=player.settings,
        options={**(options or {}), **(made.options if made else {})},
        device=device,
        steps=steps,
        models=models,
        train_condition=",".join(listed(train_condition)) or None,
        individuals=player.individuals,
        tuned_on=spec.tuned_on if spec else (),
        schedule=made,
    )
    preset_options = job.checked().player.preset.train_options  # before the slow imports
    if train_options:
        job = replace(job, train_options={**preset_options, **job.options, **train_options})

    from mnemogym.runs.run import Run
    from mnemogym.runs.train import train as play

    folder, workers = out_folder(out), Workers(jobs, scheduler, shard, progress)
    if not (spec and spec.weights):
        return play(job, folder, workers)
    replace(spec, asked=replace(job.design, options=job.options)).play(folder, workers)
    return Run(folder)


def _player(agent: Any, preset: str | None, settings: dict[str, Any]) -> Player:
    """Build the player. If the agent has no `lapse` or `temperature`, the choice rule gets it."""
    player = Player(agent_name(agent), preset, settings)
    if not settings.keys() & {LAPSE, TEMPERATURE}:
        return player
    from mnemogym.fitting.models import ModelSpec

    own = {each.name for each in fields(player.model.config)}
    rule = {name: settings.pop(name) for name in (LAPSE, TEMPERATURE) if name in {*settings} - own}
    return ModelSpec(player.agent, player).fixing(rule).player
