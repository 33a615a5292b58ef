"""The JSON record that describes an output folder, and the check that a call matches it."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock

from mnemogym import __version__
from mnemogym.errors import OtherWorkError, UsageError
from mnemogym.files import as_folder, write_text
from mnemogym.tensors import agree

FORMAT = 2  # of everything that we store

_PACKAGES = ("gymnasium", "numpy", "numba", "torch", "stable-baselines3")
_NOUNS = {"paper": "reproduction", "matrix": "comparison", "power": "power analysis"}
# A digest means nothing to a reader, so its difference is put in words.
_DIGESTS = {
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


def read_result(file: Path) -> Any:
    """Return what a task stored, or None if that is absent or damaged."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


@dataclass(frozen=True)
class Folder:
    """A folder into which one kind of work is written, and which no other work may enter.

    Attributes:
        kind: The name of its record, such as `fit` for `fit.json`.
        command: The lines that repeat the call which is writing it. The record keeps them.
    """

    path: Path
    kind: str
    command: str | None = None

    def check(
        self, identity: Mapping[str, Any] | None = None, defaults: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Refuse a folder that holds other work, and return its record: empty if it is new.

        Args:
            identity: The entries on which the record must agree.
            defaults: Values to assume for entries that the record lacks, such as an option that was
                added later. It has the same nesting as `identity`.
        """
        path, kind = as_folder(self.path), self.kind
        occupied = any(path.glob("[!.]*"))
        # The record is looked for last, as another command may be writing the same thing just now.
        if not (path / f"{kind}.json").is_file():
            if occupied:
                raise UsageError(
                    f"{path} holds other files, and no {kind}. Give a new folder as `out=`."
                )
            return {}
        held = read_record(path, kind)
        if found := difference(held, as_json(identity or {}), defaults or {}):
            raise self._different(found)
        return held

    def check_code(self, name: str, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        """Refuse to reuse the results of an agent whose code has changed.

        Args:
            then: The `release` and the `source_hash` that made the results. A folder that stores no
                trials to replay also has `samples` of the agent's answers.
            now: The same for the present code.
        """
        # A release may rewrite code without changing its behaviour, so only that counts then.
        if then["release"] == now["release"] and then["source_hash"] != now["source_hash"]:
            raise self._different(f"{name}'s or the environment's code has changed")
        if not all(map(agree, then.get("samples", ()), now.get("samples", ()))):
            raise self._different(
                f"{name} no longer behaves as it did. Its code, its files, the environment or a "
                "finding has changed"
            )

    @contextmanager
    def locked(
        self, identity: Mapping[str, Any] | None = None, defaults: Mapping[str, Any] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Yield what `check` returns, and let no other command write the record meanwhile."""
        self.check(identity, defaults)  # before the lock, which makes the folder
        with lock(self.path, self.kind):
            yield self.check(identity, defaults)

    def write(self, record: Mapping[str, Any]) -> None:
        command = {} if self.command is None else {"command": self.command}
        stamps = {"format": FORMAT, "versions": versions()}
        write_record(self.path, self.kind, {**command, **record, **stamps})

    def _different(self, how: str) -> OtherWorkError:
        noun = _NOUNS.get(self.kind, self.kind)
        return OtherWorkError(f"{self.path} holds a different {noun}: {how}.")


@contextmanager
def part_of(folder: Path, advice: str = "") -> Iterator[None]:
    """If a run inside `folder` is refused, advise deleting the whole folder, which is stale too."""
    try:
        yield
    except OtherWorkError as error:
        advice = advice or f"Give another `out=`, or delete all of {folder}."
        raise OtherWorkError(error.reason, advice) from error


def difference(held: Mapping[str, Any], new: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """Describe the first entry in which `new` differs from the stored record `held`."""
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
    """Convert an array to a list, and any other object to a name (a repr may hold an address)."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)


def lock(folder: Path, name: str) -> FileLock:
    """Return a lock that the system frees when its process dies."""
    return FileLock(folder / ".locks" / f"{name}.lock")


def versions() -> dict[str, str]:
    ours = {"python": platform.python_version(), "mnemogym": __version__}
    return ours | {package: metadata.version(package) for package in _PACKAGES}
