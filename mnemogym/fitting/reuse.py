"""A fit's models outside the fit: on other experiments, and on the people whom they describe."""

from collections.abc import Sequence
from dataclasses import replace

from mnemogym.envs import plain_id
from mnemogym.errors import UsageError
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Recorded, Values, fingerprint, read_sessions
from mnemogym.fitting.results import Fit
from mnemogym.runs.run import Run


def for_env(fit: Fit, model: str, env: str) -> ModelSpec:
    """Return a fitted model for any environment.

    On one that the fit has not seen, a setting that was neither free nor set follows the preset.
    """
    if any(run.env == plain_id(env) for run in fit.played(model)):
        return fit.fitted_model(model, env)
    spec = fit.fitted_model(model, fit.record["env"])
    if spec.weights:
        raise UsageError(
            f"The weights of {model} were trained on {fit.record['env']}, and play only there."
        )
    return replace(spec.pooled().shuffled(), asked=None)


def for_people(
    fit: Fit, model: str, run: Run
) -> tuple[Run, list[Recorded], ModelSpec, list[Values]]:
    """Return a run as a fit knows it, its sessions, the model, and its values for each session."""
    spec = for_env(fit, model, run.record["env"])
    spec = replace(spec, player=replace(spec.player, individuals=fit.models[model]["individuals"]))
    sessions = read_sessions(run)
    if fit.by_group:
        return run, sessions, spec, [fit.fitted(model)[0]] * len(sessions)
    # Labels alone would not do: two studies may each have a participant 1.
    digest, folder = fingerprint(sessions), str(run.folder.resolve())
    for index, source in enumerate(fit.sources):
        if source["trials"] != digest and source["folder"] == folder:
            run = fit.source(index) or run  # a served run, as it stood
            sessions = read_sessions(run)
        elif source["trials"] != digest:
            continue
        return run, sessions, spec, own_values(fit, model, index, sessions)
    raise UsageError(
        f"The fit in {fit.folder} has settings for each of its participants, and {run.folder} "
        "holds other trials than theirs. Fit this run, or name an agent and give `settings=`."
    )


def own_values(fit: Fit, model: str, index: int, sessions: Sequence[Recorded]) -> list[Values]:
    """Return the fitted settings for each session of the fit's run with this index."""
    return [fit.values(model, each.participant, each.condition, index) for each in sessions]
