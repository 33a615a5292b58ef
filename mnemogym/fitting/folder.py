"""The folder of a fit or a power analysis: claiming it, and reading what tasks have stored."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mnemogym.errors import UsageError
from mnemogym.records import check_same, lock, read_record, versions, write_record


def claim(folder: Path, kind: str, fixed: Mapping[str, Any], others: Mapping[str, Any]) -> None:
    """Write the record. A folder in use must agree on all that is `fixed`, but may gain models."""
    check_same(folder, kind, {})
    fixed = json.loads(json.dumps(fixed))
    with lock(folder, kind):
        if (folder / f"{kind}.json").is_file():
            held = read_record(folder, kind)
            kept = {name: fixed["models"].get(name) for name in held["models"]}
            if difference := _difference(held, fixed | {"models": kept}):
                raise UsageError(
                    f"{folder} holds a different {kind}: {difference}. "
                    "Give another --out, or delete that folder."
                )
        write_record(folder, kind, {**fixed, **others, "versions": versions()})


def read_result(file: Path) -> Any:
    """Return what a task stored, or None if that is absent or damaged."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _difference(held: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    for name, now in new.items():
        old = held.get(name)
        if old == now:
            continue
        if isinstance(old, dict) and isinstance(now, dict):
            return _difference(old, dict.fromkeys(old) | now)
        if name == "source_hash":
            return "an agent's code has changed"
        if name == "trials":
            return "it is of other trials"
        if now is None and old:
            return f"it also has {name}"
        return f"its {name} is {old!r}, not {now!r}"
    return ""
