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
    """Play an agent through an experiment. The same call resumes a run, or extends it.

    Args:
        agent: A name such as `ego`, your own class, a `Model`, or a fit.
        env: An environment, such as `EGO-Beukers-v0`. A fit plays its own if this is left out.
        model: Which of a fit's models, if it has several.
        participants: In each condition; the agent's default if left out.
        seed: The random seed. Runs with different seeds share no participant.
        conditions: The conditions to play; all that the findings need if left out.
        preset: A named set of settings and options; `mnemogym list AGENT` shows them.
        settings: The agent's settings, such as the keywords of your class, or a `lapse`.
        options: The environment's options; `mnemogym list ENV` shows them.
        schedule: A file with a hand-made design, as `mnemogym schedule` writes one. In Python,
            also a DataFrame, a function that takes a NumPy generator and returns one session's
            table, or a dict of those by condition.
        device: `cpu` or `cuda`.
        steps: For a pretrained agent, the training steps of each model. More continue a run.
        models: For a pretrained agent, how many models are trained. More are added to a run.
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
    """Any agent takes a lapse and a temperature. Unless they are its own, the choice rule does."""
    player = Player(agent_name(agent), preset, settings)
    if not settings.keys() & {LAPSE, TEMPERATURE}:
        return player
    from mnemogym.fitting.models import ModelSpec

    own = {each.name for each in fields(player.model.config)}
    rule = {name: settings.pop(name) for name in (LAPSE, TEMPERATURE) if name in {*settings} - own}
    return ModelSpec(player.agent, player).fixing(rule).player
