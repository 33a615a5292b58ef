"""A hash of the code behind a run, so that a resumed run never mixes two versions of an agent."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from mnemogym.agents.model import Model
from mnemogym.envs.paradigm import Paradigm
from mnemogym.settings import Settings

_OWN_PARTS = ("mnemogym.agents.", "mnemogym.wrappers.")
_SHARED = ("mnemogym.agents.model", "mnemogym.agents.lift")  # they hold no part of any model


def source_hash(model: Model, config: Settings, paradigm: Paradigm) -> str:
    """Hash the agent, any swapped part and a user's paradigm, with the modules beside them that
    they import. Comments, docstrings and formatting do not count.
    """
    parts = [v for v in vars(config).values() if re.fullmatch(r"[\w.]+:\w+", str(v))]
    callables = [model.build, type(paradigm)]
    if model.pretraining:
        callables.append(model.pretraining.train)
    starts = [(each.func if isinstance(each, partial) else each).__module__ for each in callables]
    code: dict[str, str] = {}
    for module in starts + [part.partition(":")[0] for part in parts]:
        _gather(module, _root(module), code)
    return hashlib.sha256(repr(sorted(code.items())).encode()).hexdigest()[:16]


def _root(module: str) -> Path:
    """Return the folder from which a module's top package is imported."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        return Path.cwd()
    return Path(file).parents[module.count(".") + (Path(file).stem == "__init__")]


def _gather(module: str, root: Path, code: dict[str, str]) -> None:
    ours = module.partition(".")[0] == "mnemogym"
    if module in code or module in _SHARED or (ours and not module.startswith(_OWN_PARTS)):
        return
    stem = root.joinpath(*module.split("."))
    for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
        if file.is_file():
            package = module if file.stem == "__init__" else module.rpartition(".")[0]
            code[module], imports = _parse(file.read_bytes(), package)
            for name in imports:
                # Beside an installed agent lies every other library.
                if root.name != "site-packages" or name.split(".")[0] == module.split(".")[0]:
                    _gather(name, root, code)
            return


@cache
def _parse(source: bytes, package: str) -> tuple[str, list[str]]:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        documented = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return ast.unparse(tree), list(_imports(tree, package))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if base := ".".join(filter(None, (above, node.module))):
                yield base
                yield from (f"{base}.{alias.name}" for alias in node.names)
