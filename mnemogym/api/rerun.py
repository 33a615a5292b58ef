"""The command that a report of `fit`, `power` or `design` gives for running it again."""

from collections.abc import Mapping, Sequence, Set
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from mnemogym.api import listed
from mnemogym.api.models import own_settings
from mnemogym.fitting.models import ModelSpec
from mnemogym.report.commands import IN_PYTHON, as_argument, call, command, flag_of, needs_python
from mnemogym.runs.sweep import Range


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
    named = models[: len(listed(given["agents"]))]
    for model, values in zip(named, own_settings(given["agents"]), strict=False):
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


def _plain(value: Any) -> Any:
    if isinstance(value, Range):
        return [value.low, value.high, "log"] if value.log else [value.low, value.high]
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if hasattr(value, "tolist"):  # from NumPy or pandas
        return _plain(value.tolist())
    if isinstance(value, tuple | list | range | Set):
        return [*map(_plain, value)]
    if isinstance(value, PathLike) or hasattr(value, "folder"):
        return str(getattr(value, "folder", value))
    return value if isinstance(value, str | Real | None) else f"<your {type(value).__name__}>"


def _words(key: str, value: Any) -> list[object]:
    flag = flag_of(key)
    if isinstance(value, bool):
        return [flag]
    if key in ("contrast", "sizes"):
        return [flag, *value] if key == "contrast" else [flag, ",".join(map(str, value))]
    if key == "free":
        value = [n if v is None else f"{n}={':'.join(map(str, v))}" for n, v in value.items()]
    elif isinstance(value, Mapping):
        value = [f"{name}={each}" for name, each in value.items()]
    return [word for each in listed(value) for word in (flag, each)]
