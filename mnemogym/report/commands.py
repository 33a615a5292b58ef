"""The commands that a report gives for running it again."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.envs import PARADIGMS, TIERS
from mnemogym.registry import is_importable, plugins

if TYPE_CHECKING:
    from mnemogym.runs.grid import Grid
    from mnemogym.runs.run import Run

IN_PYTHON = "# In Python, after `import mnemogym` and the cell or script that defines your classes:"
_VALUES = ("preset", "participants", "seed", "steps", "models", "train_condition")
_MAPPINGS = ("settings", "options", "train_options")
_RENAMED = {
    "settings": "set",
    "options": "env-set",
    "train_options": "train-env-set",
    "option_grid": "env-grid",
}
_REPEATED = ("agents", "envs", "conditions", "columns", "arms", "labels", "findings")
_NOT_ARGUMENTS = ("individuals", "train_seed", "checkpoint", "tuned_on")  # set by a fit or retest


def command(*words: object) -> str:
    return shlex.join(["mnemogym", *map(str, words)])


def flag_of(argument: str) -> str:
    """Return the flag of a function's argument. One that is repeated is in the singular."""
    name = argument[:-1] if argument in _REPEATED else _RENAMED.get(argument, argument)
    return f"--{name.replace('_', '-')}"


def as_flags(message: str) -> str:
    """Spell each argument that a message names, such as `out=`, as its flag."""
    return re.sub(r"`(\w+)=`", lambda match: flag_of(match[1]), message)


def flag_words(flags: Mapping[str, object]) -> list[object]:
    """Spell out flags. A tuple repeats its flag, and None leaves it out."""
    return [
        word
        for name, given in flags.items()
        for value in (given if isinstance(given, tuple) else [given])
        if value is not None
        for word in (flag_of(name), value)
    ]


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Write a call of one of the package's functions. Arguments are written as their `repr`."""
    words = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in keywords.items())]
    return f"mnemogym.{function}({', '.join(words)})"


class Code(str):
    """Text that stands in a `call` without quotes, such as the name of a class."""

    def __repr__(self) -> str:
        return str(self)


def needs_python(*values: object) -> bool:
    """Whether any of these names something in a notebook or script, which no command can import."""
    return not all(is_importable(str(value)) for value in values)


def as_argument(agent: str) -> str:
    """Return an agent's name as a `call` takes it: a class from a notebook is passed itself."""
    return Code(agent.partition(":")[2]) if needs_python(agent) else agent


def evaluation_commands(
    runs: Sequence[Run], labels: Sequence[str] = (), out: Path | None = None
) -> list[str]:
    """Return the lines that make some runs and their report, for a shell or else for Python."""
    trained = [run for run in runs if _made_by_train(run)]
    folders = [str(run.folder) for run in runs]
    if all(map(_runs_in_a_shell, trained)):
        lines = [command("train", *job_words(r.record["job"]), "--out", r.folder) for r in trained]
        flags = flag_words({"label": tuple(labels), "out": out})
        return [*lines, command("evaluate", *folders, *flags)]
    lines = [_job_call("train", run.record["job"], out=str(run.folder)) for run in trained]
    keywords = {"labels": list(labels), "out": out and str(out)}
    return [IN_PYTHON, *lines, call("evaluate", *folders, **_given(keywords))]


def sweep_commands(grid: Grid) -> list[str]:
    """Return the lines that make a full grid again. Of a random search, they make the report."""
    first, cells = grid.first(), list(grid.cells.values())
    levels = {name: list({str(c[name]): c[name] for c in cells}.values()) for name in grid.axes}
    crossed = prod(map(len, levels.values())) == len(cells)
    if not (crossed and _made_by_train(first)) or len({run.record["seed"] for _, run in grid}) > 1:
        return [command("evaluate", grid.folder)]
    job, axes = dict(first.record["job"]), {}
    for kind, argument in (("settings", "grid"), ("options", "option_grid")):
        axes[argument] = {name: levels[name] for name in levels if name in job[kind]}
        job[kind] = {name: value for name, value in job[kind].items() if name not in levels}
    values = [value for own in levels.values() for value in own]
    if not _runs_in_a_shell(first) or needs_python(*values) or any("," in str(v) for v in values):
        return [IN_PYTHON, _job_call("sweep", job, **axes, out=str(grid.folder))]
    words = job_words(job)
    for argument, varied in axes.items():
        words += _pair_words(argument, {n: ",".join(map(str, own)) for n, own in varied.items()})
    return [command("sweep", *words, "--out", grid.folder)]


def job_words(job: Mapping[str, Any]) -> list[object]:
    words = ["--env", job["env"], "--agent", job["agent"]]
    words += flag_words({name: job[name] for name in _VALUES})
    words += flag_words({"condition": tuple(job["conditions"])})
    for name in _MAPPINGS:
        words += _pair_words(name, job[name] or {})
    return words + (["--device", job["device"]] if job["device"] != "cpu" else [])


def _pair_words(argument: str, values: Mapping[str, object]) -> list[object]:
    return flag_words({argument: tuple(f"{name}={value}" for name, value in values.items())})


def _job_call(function: str, job: Mapping[str, Any], **more: object) -> str:
    keywords = {name: job[name] for name in (*_VALUES, "conditions", *_MAPPINGS)}
    keywords["device"] = None if job["device"] == "cpu" else job["device"]
    return call(function, as_argument(job["agent"]), job["env"], **_given(keywords | more))


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value not in (None, [], {})}


def _made_by_train(run: Run) -> bool:
    """Whether the record has all that `train` was given. Of a schedule it has only a digest."""
    job = run.record.get("job", {})
    return bool(job) and not (run.record.get("schedule") or _given(job).keys() & _NOT_ARGUMENTS)


def _runs_in_a_shell(run: Run) -> bool:
    env = run.record["env"]
    ours = env in TIERS or PARADIGMS.paths.get(env, "").startswith("mnemogym.")
    if not (ours or ":" in env or env in plugins("paradigms")):
        return False  # it was registered by the notebook or script that ran it
    settings = run.record["job"]["settings"].values()
    return run.record.get("importable", True) and not needs_python(env, run.agent, *settings)
