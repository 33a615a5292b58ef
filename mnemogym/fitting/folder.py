"""The folder of a fit, a power analysis or a design: what it holds, and who may add to it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mnemogym.errors import OtherWorkError
from mnemogym.records import check_same, lock, versions, write_record
from mnemogym.tensors import agree

NOTHING_LEFT = "Nothing was left to do: {} already holds all of this."
_COMPARED = ("agent", "preset", "settings", "options", "individuals", "pretraining", "free")


def claim_models(
    folder: Path,
    kind: str,
    identity: Mapping[str, Any],
    models: Mapping[str, Mapping[str, Any]],
    vouch: Callable[[str], bool],
    defaults: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Refuse a folder of other work, note that these models are begun, and return its record.

    A folder may gain models. What it had finished stays readable until `finish` replaces it.

    Args:
        vouch: Replays the runs that a model left in the folder, and returns whether there are any.
            Before release 0.3.0 a folder kept no other full evidence of a model's code.
    """

    def check() -> dict[str, Any]:
        held = check_same(folder, kind, identity, defaults)
        for key in ("models", "begun"):
            known = held.get(key, {})
            same = {
                name: {**known[name], **{entry: about[entry] for entry in _COMPARED}}
                for name, about in models.items()
                if name in known
            }
            # A setting or option that is newer than the folder shows in the model's behaviour.
            newer = {name: {**about, "free": {}} for name, about in same.items()}
            dropped = known if key == "begun" else {}
            check_same(folder, kind, {key: dropped | same}, {key: newer})
            for name in same:
                if "code" in known[name]:
                    _check_code(folder, name, known[name]["code"], models[name]["code"])
        return held

    held = check()  # before the lock, which makes the folder
    for name, about in (held.get("begun", {}) | held.get("models", {})).items():
        with part_of(folder):
            vouched = "code" in about or name not in models or vouch(name)
        if not vouched:
            raise OtherWorkError(f"{folder} is unfinished, and does not record how {name} behaved.")
    with lock(folder, kind):
        held = check() or {**identity, "models": {}, "versions": versions()}
        new = {name: about for name, about in models.items() if name not in held["models"]}
        if new:
            write_record(folder, kind, held | {"begun": held.get("begun", {}) | new})
    return held


def _check_code(folder: Path, name: str, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if then["release"] == now["release"] and then["source_hash"] != now["source_hash"]:
        raise OtherWorkError(
            f"{folder} holds results of {name} from before its code or the environment's changed."
        )
    if not all(map(agree, then["samples"], now["samples"])):
        raise OtherWorkError(
            f"{name} no longer behaves as it did when {folder} was started: its code, its files, "
            "the environment or a finding has changed."
        )


@contextmanager
def part_of(folder: Path) -> Iterator[None]:
    """Where a run inside a folder is refused, the results beside it are stale too."""
    try:
        yield
    except OtherWorkError as error:
        advice = f"Give another `out=`, or delete all of {folder}."
        raise OtherWorkError(error.reason, advice) from error


def finish(folder: Path, kind: str, record: Mapping[str, Any]) -> None:
    """Write the record of work that is done."""
    with lock(folder, kind):
        held = check_same(folder, kind, {})
        known = held.get("begun", {}) | held["models"]
        begun = {name: about for name, about in known.items() if name not in record["models"]}
        write_record(folder, kind, {**record, "begun": begun, "versions": held["versions"]})


def read_result(file: Path) -> Any:
    """Return what a task stored, or None if that is absent or damaged."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
