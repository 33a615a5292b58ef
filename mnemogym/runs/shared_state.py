"""Detecting state that participants share: class and module variables, and global generators."""

import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from mnemogym.registry import is_installed

_CODE = (FunctionType, ModuleType, type, classmethod, staticmethod, property)
_GENERATORS = ("Generator", "RandomState", "Random")
_GLOBAL = "a global generator"


class Sandbox:
    """Runs code on copies of the shared state that it can reach, and records what it changed.

    Attributes:
        changed: The shared variables that the last run changed, other than random generators.
        drew: Whether the last run used a random generator that participants share.
    """

    def __init__(self, starts: Iterable[Any]):
        self.changed: list[str] = []
        self.drew = False
        self._owners: dict[Any, set[str]] = {}  # a class or a module, and the names in use
        self._seen: set[int] = set()
        self._packages = {start.__module__.partition(".")[0] for start in starts} - {"mnemogym"}
        for start in starts:
            self._reach(start)

    @contextmanager
    def copies(self, seed: int) -> Iterator[None]:
        """Seed the global generators, copy the rest, and put everything back at the end."""
        originals, generators = self._variables(), _generators()
        memo: dict[int, Any] = {}  # two names for one object keep sharing it
        for (owner, name), value in originals.items():
            with suppress(Exception):  # an open file or a connection stays as it is
                setattr(owner, name, deepcopy(value, memo))
        seed_globally(seed)
        before = self._contents()
        try:
            yield
            moved = [name for name, now in self._contents().items() if before.get(name) != now]
            self.changed = [name for name in moved if not name.endswith(_GLOBAL)]
            self.drew = len(self.changed) < len(moved)
        finally:
            for owner, name in self._variables().keys() - originals.keys():
                delattr(owner, name)
            for (owner, name), value in originals.items():
                with suppress(AttributeError):  # a member of an enum
                    setattr(owner, name, value)
            for restore in generators:
                restore()

    def _variables(self) -> dict[tuple[Any, str], Any]:
        return {
            (owner, name): value
            for owner, used in self._owners.items()
            for name, value in vars(owner).items()
            if (name in used or isinstance(owner, type))
            and not (name.startswith(("__", "_abc_")) or isinstance(value, _CODE))
            and not hasattr(type(value), "__get__")
        }

    def _contents(self) -> dict[str, bytes]:
        contents = {_GLOBAL: cloudpickle.dumps([_state(each) for each in _generators()])}
        for (owner, name), value in self._variables().items():
            kind = f", {_GLOBAL}" if type(value).__name__ in _GENERATORS else ""
            with suppress(Exception):
                contents[f"{owner.__name__}.{name}{kind}"] = cloudpickle.dumps(value)
        return contents

    def _reach(self, code: Any) -> None:
        """Follow the user's classes and functions, through the names that they use."""
        code = getattr(code, "__func__", None) or getattr(code, "fget", code)
        if id(code) in self._seen or not isinstance(code, type | FunctionType):
            return
        self._seen.add(id(code))
        if not self._is_own(module := sys.modules.get(code.__module__)):
            return
        if isinstance(code, type):
            self._owners[code] = set()
            for member in (*code.__bases__, *vars(code).values()):
                self._reach(member)
        else:
            self._use(module, _names(code.__code__))

    def _use(self, module: Any, names: set[str]) -> None:
        new = names - self._owners.setdefault(module, set())
        self._owners[module] |= new
        for name in new & vars(module).keys():
            value = vars(module)[name]
            if isinstance(value, ModuleType) and self._is_own(value):
                self._use(value, names)
            else:
                self._reach(value)

    def _is_own(self, module: ModuleType | None) -> bool:
        package = getattr(module, "__name__", "mnemogym").partition(".")[0]
        file = getattr(module, "__file__", None)
        edited = file is not None and package != "mnemogym" and not is_installed(file)
        return edited or package in self._packages


def seed_globally(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _generators() -> list[partial[Any]]:
    """Return, for each global random generator, a call that restores its current state."""
    calls = [
        partial(random.setstate, random.getstate()),
        partial(np.random.set_state, np.random.get_state()),  # noqa: NPY002
    ]
    if torch := sys.modules.get("torch"):
        calls.append(partial(torch.set_rng_state, torch.get_rng_state()))
    return calls


def _state(restore: partial[Any]) -> str:
    parts = restore.args[0] if isinstance(restore.args[0], tuple) else restore.args
    return repr([part.tolist() if hasattr(part, "tolist") else part for part in parts])


def _names(code: CodeType) -> set[str]:
    nested = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*nested)
