"""Continuing a pretrained run with more training steps or more models.

The existing trials came from the earlier weights, so they move to a separate run under `earlier/`.
"""

import shutil
from itertools import count
from pathlib import Path
from typing import Final

from mnemogym.errors import OtherWorkError
from mnemogym.runs.curves import clear, retag
from mnemogym.runs.report_folder import report_files
from mnemogym.runs.run import Run

SIZES: Final = ("steps", "models")
_PLAYED = ("trials", "schedules", "representations", "checkpoints")


def is_resized(held: Run, run: Run) -> bool:
    """Whether `run` differs from the stored run in steps or models, and neither is a retest."""
    trains = all(r.pretrained and r.record["job"].get("train_seed") is None for r in (held, run))
    return trains and any(held.training[name] != run.training[name] for name in SIZES)


def earlier_budgets(held: Run, run: Run) -> list[int]:
    """Return the earlier totals of training steps that `run` continues, or refuse a smaller run."""
    budgets, models = held.budgets, range(held.training["models"])
    begun = [m for m in models if held.checkpoints(m) or held.weight_file(m).exists()]
    reached = max((step for model in models for step in held.checkpoints(model)), default=0)
    stopped = not any(held.weight_file(m).exists() for m in models)
    if stopped and reached <= [0, *budgets][-2]:
        budgets = budgets[:-1]  # nothing was stored under it, so a mistyped budget can be undone
    least = {"steps": max(budgets, default=0), "models": max(begun, default=-1) + 1}
    if stopped and budgets:  # the first budget stays, as the check of stored weights replays it
        least["steps"] = min(least["steps"], max(reached, budgets[0]))
    for name in SIZES:
        if run.training[name] < least[name]:
            raise OtherWorkError(
                f"{held.folder} holds a larger run: its {name} is {least[name]:,}, not "
                f"{run.training[name]:,}.",
                f"Ask for at least that in `{name}=`, or give another `out=`.",
            )
    return [budget for budget in budgets if budget < run.training["steps"]]


def set_aside(held: Run, run: Run) -> Path | None:
    """Clear what `run` cannot reuse. Return where the trials went, if there were any."""
    kept = _copy(held) if any((held.folder / "trials").glob("[!.]*")) else None
    for name in _PLAYED:
        if (held.folder / name).exists():
            shutil.rmtree(held.folder / name)
    for file in report_files(held.folder):
        file.unlink(missing_ok=True)
    for condition in held.conditions:
        clear(held.curve_folder(condition))
    if run.training["steps"] != held.training["steps"]:
        for model in range(held.training["models"]):
            held.weight_file(model).unlink(missing_ok=True)
    return kept


def retag_held_out(held: Run) -> None:
    """Keep an older release's held-out points off the curves to which new ones will be added.

    They were measured on the training design, and the new ones are on the tested design.
    """
    if held.agent.startswith("sb3-") and held.release.startswith(("0.1.", "0.2.", "0.3.")):
        for model in range(held.training["models"]):
            retag(held.curve_folder(f"model-{model}"), b"held_out/", b"held_old/")


def _copy(held: Run) -> Path:
    name = "steps={steps},models={models}".format(**held.training)
    places = (held.folder / "earlier" / (f"{name}-{n}" if n > 1 else name) for n in count(1))
    place = next(each for each in places if not each.exists())
    scratch = place.with_name(".part")  # renamed once it is whole
    shutil.rmtree(scratch, ignore_errors=True)
    files = [held.folder / "run.json", *report_files(held.folder)]
    files += held.folder.glob("weights/*/final.safetensors")
    files += [file for name in _PLAYED for file in (held.folder / name).rglob("*")]
    for file in filter(Path.is_file, files):
        copy = scratch / file.relative_to(held.folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
    return scratch.rename(place)
