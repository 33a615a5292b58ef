"""The folder of a fit, a power analysis or a design: what it holds, and who may add to it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mnemogym.errors import UsageError
from mnemogym.records import ELSEWHERE, check_same, lock, versions, write_record
from mnemogym.runs.verify import agree

NOTHING_LEFT = "Nothing was left to do: {} already holds all of this."
_COMPARED = ("agent", "preset", "settings", "options", "individuals", "pretraining", "free")


def claim_models(
    folder: Path,
    kind: str,
    identity: Mapping[str, Any],
    models: Mapping[str, Mapping[str, Any]],
    defaults: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Refuse a folder of other work, note that these models are begun, and return its record.

    A folder may gain models. What it had finished stays readable until `finish` replaces it.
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
                pairs = zip(known[name].get("samples", ()), models[name]["samples"], strict=False)
                if not all(agree(*pair) for pair in pairs):
                    raise UsageError(
                        f"{name} no longer behaves as it did when {folder} was started: its code, "
                        f"its files or the environment has changed. {ELSEWHERE}"
                    )
        return held

    check()  # before the lock, which makes the folder
    with lock(folder, kind):
        held = check() or {**identity, "models": {}, "versions": versions()}
        new = {name: about for name, about in models.items() if name not in held["models"]}
        if new:
            write_record(folder, kind, held | {"begun": held.get("begun", {}) | new})
    return held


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
