"""The commands that a report gives for running it again."""

import shlex
from collections.abc import Mapping

from mnemogym.runs.run import Run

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


def rerun(run: Run) -> str | None:
    """Return the command that makes a run, if `train` alone can."""
    job = run.record.get("job")
    if not job or any(job[name] not in (None, []) for name in _PYTHON_ONLY):
        return None
    return command("train", *job_words(job), "--out", run.folder)


def job_words(job: dict) -> list[object]:
    words = ["--env", job["env"], "--agent", job["agent"]]
    for name in _FLAGS:
        if job[name] is not None:
            words += [f"--{name.replace('_', '-')}", job[name]]
    words += [word for condition in job["conditions"] for word in ("--condition", condition)]
    for flag, values in (("--set", job["settings"]), ("--env-set", job["options"])):
        words += [word for name, value in values.items() for word in (flag, f"{name}={value}")]
    return words + (["--device", job["device"]] if job["device"] != "cpu" else [])
