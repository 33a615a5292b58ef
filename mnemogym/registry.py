"""Names that lead to code, which is imported only when it is asked for."""

import sys
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from mnemogym.errors import UsageError, unknown

_OBJECTS: dict[str, Any] = {}  # by path, what no import finds, such as a function's local class


def import_nearby(module: str) -> ModuleType:
    """Import a module, looking in the working folder too."""
    if module.endswith(".py") or not all(part.isidentifier() for part in module.split(".")):
        raise UsageError(f"{module!r} is no module name. Write package.module, without .py.")
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Cannot load {module!r}: {error}. Install it, or run from the folder that holds it."
        ) from error


def locate(path: str) -> Any:
    """Import `package.module:name`."""
    if path in _OBJECTS:
        return _OBJECTS[path]
    module_name, _, name = path.partition(":")
    if not name.isidentifier():
        raise UsageError(f"{path!r} is not of the form package.module:Name.")
    module = import_nearby(module_name)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise unknown(f"name in {module_name}:", name, classes)
    return getattr(module, name)


def path_of(found: Any) -> str:
    """Return a `module:name` under which `locate` finds a class or another object."""
    for module in (found.__module__, "__main__"):
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if value is found and name == getattr(found, "__name__", name.lstrip("_")):
                _OBJECTS.pop(f"{module}:{name}", None)
                return f"{module}:{name}"
    path = f"{found.__module__}:{getattr(found, '__name__', 'model')}"
    _OBJECTS[path] = found
    return path


@cache
def plugins(group: str) -> dict[str, str]:
    """Return the entry points that installed packages declare under `mnemogym.<group>`."""
    return {point.name: point.value for point in metadata.entry_points(group=f"mnemogym.{group}")}


class Registry:
    """Our own entries of one kind, followed by those of installed packages."""

    def __init__(self, kind: str, group: str, paths: dict[str, str]):
        self.kind = kind
        self.group = group
        self.paths = paths

    def names(self) -> list[str]:
        return list(self.paths | plugins(self.group))

    def path(self, name: str) -> str:
        path = self.paths.get(name) or plugins(self.group).get(name)
        if path is None:
            raise unknown(self.kind, name, self.names())
        return path

    def load(self, name: str) -> Any:
        return locate(self.path(name))
