"""Hashing a run's source code, and detecting files that were edited after import."""

import ast
import hashlib
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from tokenize import TokenError
from typing import Any

from mnemogym.agents import AGENTS
from mnemogym.errors import UsageError
from mnemogym.registry import is_installed
from mnemogym.runs.job import Job

_OWN_PARTS = tuple(f"mnemogym.{p}" for p in ("agents.", "wrappers.", "memory.", "envs.", "jit"))
_BY_NAME = ("kernel", "network")  # the two back ends of a model, which no import statement names
_SHARED = ("mnemogym.agents.model", "mnemogym.agents.lift")  # they hold no part of any model

_imported: dict[str, tuple[object, str]] = {}  # by module: its spec, and its code when first seen


class Source:
    """An agent, any swapped part and a paradigm, with the modules that they import.

    Installed libraries are left out, and comments, docstrings and formatting do not count.

    Attributes:
        starts: The classes and functions from which the code is reached.
        modules: The modules that hold those, the agent's name or a swapped part.
    """

    def __init__(self, job: Job):
        agent, model, config = job.agent, job.player.model, job.player.config
        starts: list[Any] = [getattr(model.build, "cls", model.build), type(job.design.base)]
        if model.pretraining:
            starts.append(model.pretraining.train)
        self.starts = [each.func if isinstance(each, partial) else each for each in starts]
        texts = [value for value in vars(config).values() if isinstance(value, str)]
        parts = [text for text in texts if re.fullmatch(r"[\w.]+:(?!\d)\w+", text)]  # not cuda:0
        self.modules = [start.__module__ for start in self.starts]
        parts.append(agent if ":" in agent else AGENTS.path(agent))
        self.modules += [part.partition(":")[0] for part in parts]

    @property
    def brought(self) -> bool:
        """Whether any of the code is the user's own."""
        return not all(module.startswith("mnemogym.") for module in self.modules)

    def files(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for module in self.modules:
            _gather(module, module.partition(".")[0], files)
        return files

    def hash(self) -> str:
        """Return a hash that is stable across Python versions. Refuse files edited since import."""
        code = {module: _read(module, file)[0] for module, file in self.files().items()}
        for module, now in code.items():
            if spec := getattr(sys.modules.get(module), "__spec__", None):
                if _imported.get(module, (None, ""))[0] is not spec:  # a reload makes a new one
                    _imported[module] = spec, now
                if _imported[module][1] != now:
                    raise UsageError(
                        f"{spec.origin} has changed since Python imported it, so its old code "
                        f"would run. Call importlib.reload on {module}, or restart Python."
                    )
        # The rest of a script or a notebook is no part of a class that it defines.
        inline = [_methods(start) for start in self.starts if start.__module__ == "__main__"]
        return _digest((sorted(code.items()), inline))


def _gather(module: str, own_package: str, files: dict[str, Path]) -> None:
    package = module.partition(".")[0]
    if module in files or module in _SHARED or package == "__main__":
        return
    if package == "mnemogym" and not (own_package == package and module.startswith(_OWN_PARTS)):
        return
    root = _root(package)
    if root is None or (package != own_package and is_installed(root)):
        return
    stem = root.joinpath(*module.split("."))
    for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
        if file.is_file():
            files[module] = file
            ours = package == "mnemogym" and file.stem == "__init__"
            back_ends = [f"{module}.{name}" for name in _BY_NAME] if ours else []
            for name in (*_read(module, file)[1], *back_ends):
                _gather(name, own_package, files)
            return


def _root(package: str) -> Path | None:
    """Return the folder from which a top package is imported, without importing it."""
    if package in sys.stdlib_module_names:
        return None
    with suppress(ValueError):  # a module that was made by hand
        if spec := find_spec(package):
            place = next(iter(spec.submodule_search_locations or [spec.origin or ""]))
            return Path(place).parent if place else None
    return None


def _read(module: str, file: Path) -> tuple[str, list[str]]:
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    try:
        return _parse(file.read_bytes(), package)
    except SyntaxError as error:
        raise UsageError(f"{file} cannot be read as Python: {error}. Mend it.") from error


@cache
def _parse(source: bytes, package: str) -> tuple[str, list[str]]:
    tree = ast.parse(source)
    return _digest(_outline(tree)), list(_imports(tree, package))


def _methods(start: Any) -> list[Any]:
    """Return the outline of each method. Python keeps no source for a notebook's whole class."""
    classes = [cls for cls in getattr(start, "__mro__", ()) if cls.__module__ == "__main__"]
    outlines = []
    for function in [value for cls in classes for value in vars(cls).values()] or [start]:
        if inspect.isfunction(function):
            with suppress(
                OSError, SyntaxError, TokenError
            ):  # typed at a prompt; only a replay sees it
                outlines.append(_outline(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    return outlines


def _outline(node: Any) -> Any:
    """Return a syntax tree without docstrings, or the empty fields that vary between Pythons."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.JoinedStr):
        return "f", _outline([part for part in node.values if getattr(part, "value", 0) != ""])
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    parts = [(name, _outline(value)) for name, value in ast.iter_fields(node)]
    return type(node).__name__, [part for part in parts if part[1]]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _digest(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if base := ".".join(filter(None, (above, node.module))):
                yield base
                yield from (f"{base}.{alias.name}" for alias in node.names)
