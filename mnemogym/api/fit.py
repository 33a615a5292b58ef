"""`mnemogym.fit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from numpy import ndarray

from mnemogym.api import PathArgument, out_folder
from mnemogym.errors import UsageError
from mnemogym.fitting.models import ModelLike, ModelSpec, check_models, for_each
from mnemogym.report.commands import IN_PYTHON, as_argument, call, command, needs_python
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.workers import Workers

if TYPE_CHECKING:
    from mnemogym.report.fit import FitReport

Models = ModelLike | Sequence[ModelLike] | Mapping[ModelLike, Mapping[str, Any]]


def fit(
    people: PathArgument | Sequence[PathArgument],
    agents: Models,
    *,
    free: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    by: Literal["group", "participant"] = "group",
    hold_out: Literal["folds", "odd"] = "folds",
    folds: int = 2,
    findings: str | Sequence[str] = (),
    leave_out: PathArgument | Sequence[PathArgument] = (),
    penalty: float = 6.0,
    penalty_participants: int | Mapping[str, int] = 50,
    start: Literal["default", "neutral"] = "default",
    step: float = 0.2,
    population: int | None = None,
    generations: int | None = None,
    search_draws: int = 4,
    search_people: int | None = None,
    draws: int = 32,
    recovery: int = 0,
    recovery_size: int | None = None,
    participants: int | None = None,
    seed: int = 0,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = True,
) -> FitReport | None:
    """Fit models to people's choices, compare them, and hold them to the findings.

    The same call resumes a fit, and adds further agents or `recovery` to it.

    Args:
        people: A run or its folder. Several, of any paradigms, share one set of parameters.
        agents: Names, classes or runs. As a mapping, each has its own settings: `(low, high)` or
            `(low, high, "log")` frees one, `None` frees it over its own range, and any other
            value fixes it. Temperature and lapse are free unless they are fixed.
        free: Bounds, as above, by `NAME` for every agent that has the setting or by `AGENT.NAME`.
        settings: Fixed values, named likewise.
        by: One set of parameters for the group, or one for each participant.
        hold_out: Each of the `folds` in turn, or the odd-numbered participants from a single fit.
        folds: The number of parts into which a group is split for holding out.
        findings: Those that a candidate pays for missing: ids of findings, ids of environments
            for their findings about people, or `all`.
        leave_out: Runs, environments or findings that are predicted, and not fitted.
        penalty: The weight of the findings, in nats a person.
        penalty_participants: Simulated in each condition for each candidate; or by environment.
        start: From each agent's preset, or from the middle of the bounds.
        step: The search's first steps, as a share of each setting's range.
        population: Candidates in a generation for each searched setting; CMA-ES's own if left out.
        generations: The most that a search runs; 20, and 15 for each searched setting, if left out.
        search_draws: Draws of a model's own chance for each candidate.
        search_people: The most people of each run that a search uses. All are scored.
        draws: Draws of a model's own chance for the likelihoods that are reported.
        recovery: Data sets to simulate from each fitted model and fit again, such as 20.
        recovery_size: Participants in each of those; as many as in the fit if left out.
        participants: In each condition, when a fitted model is played through the findings.
        seed: The random seed of the draws, the folds and the search.
        out: The fit's folder; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler.
        shard: `i/n`, to do only that part of the work. Nothing is returned then.
        progress: Show how far the work is.

    Returns:
        The report. Its `table` is the comparison, and it also has `parameters` and `scores`.
    """
    given = dict(locals())
    models = specify(agents, settings, free or {})
    runs = [as_run(each) for each in several(people)]
    if not runs:
        raise UsageError("Name the run whose choices are to be fitted.")

    from mnemogym.fitting import fit as fitting
    from mnemogym.fitting.penalty import Penalty, designs
    from mnemogym.fitting.search import Method
    from mnemogym.report.evaluate import evaluate

    method = Method(**{name: given[name] for name in Method.__dataclass_fields__})
    names = [each for each in several(leave_out) if not _is_folder(each)]
    left_out = [as_run(each) for each in several(leave_out) if _is_folder(each)]
    folders = [run.folder.resolve() for run in left_out]
    others = [run for run in runs if run.folder.resolve() not in folders]
    left_out += [run for run in others if {run.env, run.record["env"]} & {*names}]
    if not (fitted := [run for run in others if run not in left_out]):
        raise UsageError("`leave_out=` leaves no run to fit. Name a further run.")
    folder = out_folder(out)
    result = fitting.fit(
        fitted,
        models,
        folder,
        method,
        Workers(jobs, scheduler, shard, progress),
        penalty=Penalty.of(several(findings), names, penalty, penalty_participants),
        left_out=left_out,
        predicted=designs(names),
        participants=participants,
        recovery=recovery,
        recovery_size=recovery_size,
        command=rerun(fit, models, given | {"out": folder}, [run.folder for run in runs]),
    )
    return None if result is None else evaluate(folder)  # type: ignore[return-value]


def specify(
    agents: Models,
    settings: Mapping[str, Any] | None,
    free: Mapping[str, Any] | None = None,
    fitted: Sequence[ModelSpec] = (),
) -> list[ModelSpec]:
    """Return the models that a user named. Without `free`, none of their settings is free."""
    models = [*map(ModelSpec.named, several(agents)), *fitted]
    if not models:
        raise UsageError("Name a model in `agents=`, such as ego.")
    check_models(models)
    own = [*agents.values()] if isinstance(agents, Mapping) else []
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
        bounds = {name: _range(name, value) for name, value in freed.items()}
        models[index] = model.fixing(fixed) if free is None else model.freeing(bounds, fixed)
    return models


def several(given: Any) -> list[Any]:
    """Return one thing, or several, as a list."""
    return [*given] if isinstance(given, list | tuple | range | Mapping | ndarray) else [given]


def as_run(run: PathArgument) -> Run:
    if not isinstance(run, str | PathLike):
        raise UsageError(
            f"A {type(run).__name__} is no run. Make one with `mnemogym.import_trials`."
        )
    return Run(run)


def rerun(
    function: Any, models: Sequence[ModelSpec], given: Mapping[str, Any], runs: Sequence[Path] = ()
) -> str:
    """Return the command, or else the Python call, that repeats a call with these arguments."""
    defaults, name = function.__kwdefaults__, function.__name__
    keywords = {
        key: _plain(value)
        for key, value in given.items()
        if key in (*defaults, "env") and key not in ("jobs", "scheduler", "shard", "progress")
    }
    named = models[: len(several(given["agents"]))]
    for model, values in zip(named, _own(given["agents"]), strict=False):
        for setting, value in values.items():
            key = "free" if setting in model.free else "settings"
            keywords[key] = {**(keywords[key] or {}), f"{model.name}.{setting}": _plain(value)}
    keywords = {k: v for k, v in keywords.items() if v not in (_plain(defaults.get(k)), [], {})}
    agents = [
        m.job.agent if not m.job.env and m.job.agent.startswith("__main__:") else m.name
        for m in named
    ]
    if needs_python(*(model.job.agent for model in models)):
        first = [[*map(str, runs)]] if runs else []
        return f"{IN_PYTHON}\n{call(name, *first, [*map(as_argument, agents)], **keywords)}"
    words: list[object] = [*runs]
    for key, value in {"agents": agents, **keywords}.items():
        words += _words(key, value)
    return command(name, *words)


def _own(agents: Models) -> list[Mapping[str, Any]]:
    return [*agents.values()] if isinstance(agents, Mapping) else []


def _plain(value: Any) -> Any:
    if isinstance(value, Range):
        return [value.low, value.high, "log"] if value.log else [value.low, value.high]
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list | range):
        return [*map(_plain, value)]
    if isinstance(value, PathLike) or hasattr(value, "folder"):
        return str(getattr(value, "folder", value))
    return value if isinstance(value, str | Real | None) else f"<your {type(value).__name__}>"


def _words(key: str, value: Any) -> list[object]:
    flags = {"agents": "agent", "settings": "set", "options": "env_set", "findings": "finding"}
    flag = f"--{flags.get(key, key).replace('_', '-')}"
    if isinstance(value, bool):
        return [flag]
    if key in ("contrast", "sizes"):
        return [flag, *value] if key == "contrast" else [flag, ",".join(map(str, value))]
    if key == "free":
        value = [n if v is None else f"{n}={':'.join(map(str, v))}" for n, v in value.items()]
    elif isinstance(value, Mapping):
        value = [f"{name}={each}" for name, each in value.items()]
    return [word for each in several(value) for word in (flag, each)]


def _is_folder(given: PathArgument) -> bool:
    return not isinstance(given, str) or Path(given).expanduser().is_dir() or "/" in given


def _range(name: str, bounds: Any) -> Range | None:
    if bounds is None or isinstance(bounds, Range):
        return bounds
    if (
        not isinstance(bounds, tuple | list)
        or len(bounds) < 2
        or [*bounds[2:]] not in ([], ["log"])
    ):
        raise UsageError(
            f"Cannot read the bounds {bounds!r} of {name}. Write (0, 1), or (1, 9, 'log')."
        )
    return Range(bounds[0], bounds[1], len(bounds) == 3)
