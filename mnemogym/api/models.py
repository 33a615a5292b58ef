"""The models that a user names to `fit`, `replay`, `power` and `design`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mnemogym.api import PathArgument, as_run, listed
from mnemogym.api.fits import models_of
from mnemogym.commands import is_findable, rerun_lines
from mnemogym.envs import plain_id
from mnemogym.errors import UsageError
from mnemogym.fitting.models import ModelLike, ModelSpec, check_models, for_each
from mnemogym.registry import is_importable
from mnemogym.runs.sweep import Range, as_range

if TYPE_CHECKING:
    from mnemogym.runs.run import Run

Models = ModelLike | Sequence[ModelLike] | Mapping[ModelLike, Mapping[str, Any]]


def specify(
    agents: Models,
    settings: Mapping[str, Any] | None,
    free: Mapping[str, Any] | None = None,
    fitted: Sequence[ModelSpec] = (),
) -> list[ModelSpec]:
    """Return the models that a user named. Without `free`, none of their settings is free."""
    models = [*map(ModelSpec.named, listed(agents)), *fitted]
    if not models:
        raise UsageError("Name a model in `agents=`, such as ego.")
    check_models(models)
    for argument, given in (("settings", settings), ("free", free)):
        if not isinstance(given, Mapping | None):
            example = "(0, 1)" if argument == "free" else 0.5
            raise UsageError(f"Give `{argument}=` by name, as in {{'rate': {example}}}.")
    own = _own_settings(agents)
    dealt = for_each(models, settings or {}), for_each(models, free or {})
    for index, (model, fixed, freed) in enumerate(zip(models, *dealt, strict=True)):
        values = own[index] if index < len(own) else {}
        if not isinstance(values, Mapping):
            raise UsageError(
                f"Give the settings of {model.name} by name, as in {{'rate': (0, 1)}}."
            )
        for name, value in values.items():
            frees = free is not None and (value is None or isinstance(value, tuple | list | Range))
            (freed if frees else fixed)[name] = value
        bounds = {name: None if b is None else as_range(name, b) for name, b in freed.items()}
        models[index] = model.fixing(fixed) if free is None else model.freeing(bounds, fixed)
    return models


def with_priors(models: Sequence[ModelSpec], prior: Mapping[str, Any] | None) -> list[ModelSpec]:
    """Attach a user's priors. An unprefixed name applies to the models in which it is free."""
    if not isinstance(prior, Mapping | None):
        raise UsageError("Give `prior=` by name, as in {'rate': (0.1, 0.5)}.")
    for name, ends in (prior or {}).items():
        if not isinstance(ends, tuple | list) or len(ends) != 2:
            raise UsageError(f"Give the prior of {name} as the two ends of a 95% interval.")
    found, free = [], {name for model in models for name in model.free}
    for model, own in zip(models, for_each(models, prior or {}), strict=True):
        kept = [name for name in own if name in model.free or name not in free]
        found.append(model.expecting({name: as_range(name, own[name]) for name in kept}))
    return found


def models_and_people(
    agents: Models,
    env: str | None,
    fit: Sequence[Any],
    model: str | Sequence[str],
    people: PathArgument | None,
    settings: Mapping[str, Any] | None,
) -> tuple[list[ModelSpec], str, Run | None]:
    """Return all models, their environment, and the run that gives people's variability."""
    spread = None if people is None else as_run(people)
    pairs = models_of(fit, model)
    fits = list(dict.fromkeys(each for each, _ in pairs))
    env = env or next((each.record["env"] for each in (*fits, spread) if each), None)
    if not env:
        raise UsageError("Name the experiment with `env=`, or give `fit=` or `people=`.")
    fitted: list[ModelSpec] = []
    for each in fits:
        own = [each.fitted_model(name, env) for owner, name in pairs if owner is each]
        fitted += [replace(m, name=f"{m.name} in {each.folder}") if fits[1:] else m for m in own]
        sources = [each.source(index) for index in range(len(each.sources))]
        if spread is None and each.by_group:
            spread = next((run for run in sources if run and run.env == plain_id(env)), None)
            if spread is None and None in sources:
                raise UsageError(
                    f"The run that {each.folder} was fitted to has moved. Give it as `people=`."
                )
    return specify(agents, settings, fitted=fitted), env, spread


def rerun(command: str, models: Sequence[ModelSpec], arguments: Mapping[str, Any]) -> str:
    """Return the lines that repeat a call. Settings that came with an agent go under its name."""
    given, named = dict(arguments), models[: len(listed(arguments["agents"]))]
    for model, values in zip(named, _own_settings(given["agents"]), strict=False):
        for setting, value in values.items():
            key = "free" if setting in model.free else "settings"
            given[key] = {**(given[key] or {}), f"{model.name}.{setting}": value}
    given["agents"] = [
        m.player.agent if not m.asked and m.player.agent.startswith("__main__:") else m.name
        for m in named
    ]
    in_python = not all(is_importable(model.player.agent) for model in models)
    in_python |= bool(given.get("env")) and not is_findable(given["env"])
    return "\n".join(rerun_lines((command, given), in_python=in_python))


def _own_settings(agents: Models) -> list[Mapping[str, Any]]:
    """Return the settings that came with each agent, if they came in a mapping."""
    return [*agents.values()] if isinstance(agents, Mapping) else []
