"""The commands that a report gives for running it again."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mnemogym.runs.run import Run

IN_PYTHON = "# In Python, after `import mnemogym` and the cell or script that defines the agent:"
_FLAGS = ("preset", "participants", "seed", "steps", "models", "train_condition")
_PYTHON_ONLY = ("individuals", "train_options", "train_seed", "checkpoint", "tuned_on")


def command(*words: object) -> str:
    return shlex.join(["mnemogym", *map(str, words)])


def flag_words(flags: Mapping[str, object]) -> list[object]:
    """Spell out flags. A tuple repeats its flag, and None leaves it out."""
    return [
        word
        for name, given in flags.items()
        for value in (given if isinstance(given, tuple) else [given])
        if value is not None
        for word in (f"--{name.replace('_', '-')}", value)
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
    return any(str(value).startswith("__main__:") for value in values)


def as_argument(agent: str) -> str:
    """Return an agent's name as a `call` takes it: a class from a notebook is passed itself."""
    return Code(agent.partition(":")[2]) if needs_python(agent) else agent


def evaluation_commands(
    runs: Sequence[Run], labels: Sequence[str] = (), out: Path | None = None
) -> list[str]:
    """Return the lines that make some runs and their report, for a shell or else for Python."""
    jobs = {str(run.folder): run.record["job"] for run in runs if _made_by_train(run)}
    folders = [str(run.folder) for run in runs]
    named = [value for job in jobs.values() for value in (job["agent"], *job["settings"].values())]
    if not needs_python(*named):
        flags = flag_words({"label": tuple(labels), "out": out})
        lines = [command("train", *job_words(job), "--out", to) for to, job in jobs.items()]
        return [*lines, command("evaluate", *folders, *flags)]
    keywords = {"labels": list(labels), "out": out and str(out)}
    return [
        IN_PYTHON,
        *(_train_call(job, folder) for folder, job in jobs.items()),
        call("evaluate", *folders, **{name: given for name, given in keywords.items() if given}),
    ]


def job_words(job: dict) -> list[object]:
    words = ["--env", job["env"], "--agent", job["agent"]]
    for name in _FLAGS:
        if job[name] is not None:
            words += [f"--{name.replace('_', '-')}", job[name]]
    words += [word for condition in job["conditions"] for word in ("--condition", condition)]
    for flag, values in (("--set", job["settings"]), ("--env-set", job["options"])):
        words += [word for name, value in values.items() for word in (flag, f"{name}={value}")]
    return words + (["--device", job["device"]] if job["device"] != "cpu" else [])


def _made_by_train(run: Run) -> bool:
    job = run.record.get("job")
    return bool(job) and not any(job.get(name) not in (None, []) for name in _PYTHON_ONLY)


def _train_call(job: dict, folder: str) -> str:
    given = {name: job[name] for name in (*_FLAGS, "conditions", "settings", "options")}
    given["device"] = None if job["device"] == "cpu" else job["device"]
    keywords = {name: value for name, value in given.items() if value not in (None, [], {})}
    return call("train", as_argument(job["agent"]), job["env"], **keywords, out=folder)
