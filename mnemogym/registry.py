"""Registries that map names to code, which is imported on first use."""

import json
import pickle
import site
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from mnemogym.errors import UsageError, unknown

_RECORDS = ("run", "sweep", "fit", "power", "paper", "matrix", "design")

# By path, what no import finds: a function's local class or, in a worker, a notebook's.
_OBJECTS: dict[str, Any] = {}
_IN_MAIN: set[str] = set()  # the paths into __main__ that were asked for


def import_nearby(module: str) -> ModuleType:
    """Import a module, looking in the working folder too, but never inside stored results."""
    if module.endswith(".py") or not all(part.isidentifier() for part in module.split(".")):
        raise UsageError(f"{module!r} is no module name. Write package.module, without .py.")
    if module not in sys.modules and module.partition(".")[0] != "mnemogym":
        _check_origin(module, [*sys.path, str(Path.cwd())])
        if str(Path.cwd()) not in sys.path and not _stored_folder(Path.cwd()):
            sys.path.append(str(Path.cwd()))
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Cannot load {module!r}: {error}. Install it, or run from the folder that holds it."
        ) from error


def _check_origin(module: str, places: list[str]) -> None:
    """Refuse a module inside a results folder: shared results must not be able to run code."""
    for part in module.split("."):
        if (spec := PathFinder.find_spec(part, places)) is None:
            return
        if spec.origin and (folder := _stored_folder(Path(spec.origin).absolute())):
            raise UsageError(
                f"The module {module!r} lies inside {folder}, which holds results, and no code is "
                "run from there. If you trust it, move it out of that folder."
            )
        places = list(spec.submodule_search_locations or ())


def _stored_folder(path: Path) -> Path | None:
    for folder in (path, *path.parents):
        for kind in _RECORDS:
            with suppress(OSError, ValueError, TypeError):
                if "format" in json.loads((folder / f"{kind}.json").read_bytes()):
                    return folder
    return None


def is_installed(path: str | Path) -> bool:
    """Whether a file belongs to Python or to an installed package, and so is not being edited."""
    return str(path).startswith(_libraries()) or "site-packages" in Path(path).parts


@cache
def _libraries() -> tuple[str, ...]:
    return (sysconfig.get_path("stdlib"), *site.getsitepackages())


def locate(path: str) -> Any:
    """Import `package.module:name`."""
    if path in _OBJECTS:
        if isinstance(_OBJECTS[path], bytes):
            _OBJECTS[path] = pickle.loads(_OBJECTS[path])
        if isinstance(_OBJECTS[path], UsageError):
            raise _OBJECTS[path]
        return _OBJECTS[path]
    module_name, _, name = path.partition(":")
    if module_name == "__main__":
        _IN_MAIN.add(path)
    if not name.isidentifier():
        raise UsageError(f"{path!r} is not of the form package.module:Name.")
    module = import_nearby(module_name)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise unknown(f"name in {module_name}:", name, classes)
    return getattr(module, name)


def path_of(found: Any) -> str:
    """Return a `module:name` under which `locate` finds a class or another object."""
    if isinstance(found, type) and found.__module__ != "__main__":
        _check_current(found)
    for module in (found.__module__, "__main__"):
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if value is found and name == getattr(found, "__name__", name.lstrip("_")):
                _OBJECTS.pop(f"{module}:{name}", None)
                return f"{module}:{name}"
    return keep(f"{found.__module__}:{getattr(found, '__name__', 'model')}", found)


def keep(path: str, found: Any) -> str:
    """Register an object that cannot be imported, such as a notebook's class, under a path."""
    _OBJECTS[path] = found
    return path


def _check_current(cls: type) -> None:
    """Refuse a stale class: `from ... import` keeps the old one when its module is reloaded."""
    current = getattr(sys.modules.get(cls.__module__), cls.__qualname__, cls)
    for name, method in vars(cls).items():
        then, now = (getattr(f, "__code__", None) for f in (method, getattr(current, name, None)))
        if then and now and then != now:
            raise UsageError(
                f"This {cls.__name__} is from before {cls.__module__} was reloaded, so its old "
                f"code would run. Import it again: from {cls.__module__} import {cls.__name__}."
            )


def is_importable(path: str) -> bool:
    """Whether another process could find what a name or a path stands for."""
    return not (path in _OBJECTS or path.startswith("__main__:"))


def pack() -> dict[str, Any]:
    """Return the objects that a worker cannot import, serialised."""
    import cloudpickle

    packed: dict[str, Any] = {}
    for path in {*_OBJECTS, *_IN_MAIN}:
        try:
            packed[path] = cloudpickle.dumps(locate(path))
        except Exception as error:  # it may be left from an earlier call, and needed by nobody
            packed[path] = UsageError(
                f"{path} cannot be sent to a worker ({error}). Move it into a module, or set "
                "`jobs=` to 1."
            )
    return packed


def unpack(packed: dict[str, Any]) -> None:
    _OBJECTS.update(packed)


@cache
def plugins(group: str) -> dict[str, str]:
    """Return the entry points that installed packages declare under `mnemogym.<group>`."""
    return {point.name: point.value for point in metadata.entry_points(group=f"mnemogym.{group}")}


class Registry:
    """Our own entries of one kind, followed by those of installed packages.

    An entry is a path, or a path and a summary, which a listing shows without importing the path.
    """

    def __init__(self, kind: str, group: str, entries: Mapping[str, str | tuple[str, str]]):
        self.kind = kind
        self.group = group
        self.paths = {k: v if isinstance(v, str) else v[0] for k, v in entries.items()}
        self.summaries = {k: v[1] for k, v in entries.items() if not isinstance(v, str)}

    def summary(self, name: str) -> str | None:
        return self.summaries.get(name)

    def names(self) -> list[str]:
        return list(self.paths | plugins(self.group))

    def path(self, name: str) -> str:
        path = self.paths.get(name) or plugins(self.group).get(name)
        if path is None:
            raise unknown(self.kind, name, self.names())
        return path

    def load(self, name: str) -> Any:
        return locate(self.path(name))
