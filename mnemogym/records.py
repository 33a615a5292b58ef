"""The record that says what a folder holds, and the guard that keeps other work out of it."""

import json
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock

from mnemogym import __version__
from mnemogym.errors import OtherWorkError, UsageError
from mnemogym.files import write_text

FORMAT = 2  # of everything that we store
ELSEWHERE = "Give another `out=`, or delete that folder."

_PACKAGES = ("gymnasium", "numpy", "numba", "torch", "stable-baselines3")
_NOUNS = {"paper": "reproduction", "matrix": "comparison", "power": "power analysis"}
# A digest means nothing to a reader, so its difference is put in words.
_DIGESTS = {
    "source_hash": "the agent's or the environment's code has changed",
    "schedule": "it has another schedule",
    "trials": "it is of other trials",
    "trials_hash": "it has other trials",
}


def write_record(folder: Path, kind: str, record: Mapping[str, Any]) -> None:
    """Write `<kind>.json`, the file that says what a folder holds."""
    write_text(folder / f"{kind}.json", json.dumps({"format": FORMAT, **record}, indent=2) + "\n")


def read_record(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    if not path.is_file():
        raise UsageError(f"{folder} holds no {kind}: it has no {path.name}. Check the path.")
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{path} is damaged, or another program's ({error!r}). Restore it, or start anew."
        ) from error
    if newer:
        raise UsageError(
            f"{folder} is in format {record['format']}, and this version of mnemogym reads up to "
            f"format {FORMAT}. Upgrade mnemogym."
        )
    return record


def check_same(
    folder: Path,
    kind: str,
    identity: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Refuse a folder that holds other work, and return its record: empty if the folder is new.

    Args:
        identity: The entries on which the record must agree.
        defaults: What stands for an entry that the record lacks, such as an option that is newer
            than the folder. It is nested as `identity` is.
    """
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise UsageError(f"{folder} is a file, or lies under one. Give a folder as `out=`.")
    occupied = any(folder.glob("[!.]*"))
    # The record is looked for last, as another command may be writing the same thing just now.
    if not (folder / f"{kind}.json").is_file():
        if occupied:
            raise UsageError(
                f"{folder} holds other files, and no {kind}. Give a new folder as `out=`."
            )
        return {}
    held = read_record(folder, kind)
    if found := difference(held, as_json(identity), defaults or {}):
        raise OtherWorkError(f"{folder} holds a different {_NOUNS.get(kind, kind)}: {found}.")
    return held


def claim(
    folder: Path,
    kind: str,
    identity: Mapping[str, Any],
    others: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> None:
    """Write a folder's record, unless `check_same` refuses it. `others` may differ from before."""
    check_same(folder, kind, identity, defaults)  # before the lock, which makes the folder
    with lock(folder, kind):
        check_same(folder, kind, identity, defaults)
        write_record(folder, kind, {**identity, **(others or {}), "versions": versions()})


def difference(held: Mapping[str, Any], new: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """Return, in words, the first entry of `new` that is otherwise in `held`."""
    for name, now in new.items():
        old = held.get(name, defaults.get(name))
        if isinstance(old, dict) and isinstance(now, dict):
            found = difference(old, dict.fromkeys(old) | now, defaults.get(name) or {})
        elif old == now:
            continue
        elif now is None and isinstance(old, dict):
            found = f"it also has {name}"
        else:
            found = _DIGESTS.get(name) or f"its {name} is {old!r:.200}, not {now!r:.200}"
        if found:
            return found
    return ""


def as_json(value: Any) -> Any:
    """Return a value as it would be read from a record."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    """A default of a user's class may be any object. Its address must not reach the record."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)


def lock(folder: Path, name: str) -> FileLock:
    """Return a lock that the system frees when its process dies."""
    return FileLock(folder / ".locks" / f"{name}.lock")


def versions() -> dict[str, str]:
    ours = {"python": platform.python_version(), "mnemogym": __version__}
    return ours | {package: metadata.version(package) for package in _PACKAGES}
