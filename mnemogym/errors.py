"""The errors that are meant for users, which the command line prints without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn


class UsageError(ValueError):
    """Bad input. The message names the cause and the fix.

    It writes an argument as `out=`, between backticks, which the command line spells as --out.
    """


class OtherWorkError(UsageError):
    """An output folder holds the results of a different call, or of different code."""

    def __init__(self, reason: str, advice: str = "Give another `out=`, or delete that folder."):
        super().__init__(reason, advice)
        self.reason = reason

    def __str__(self) -> str:
        return " ".join(self.args)


class StepError(UsageError):
    """A fault on one step of a schedule. An import names the file's row in place of the step."""

    def __init__(self, step: int, problem: str):
        super().__init__(step, problem)
        self.step, self.problem = step, problem

    def __str__(self) -> str:
        return f"On step {self.step}, {self.problem}"


class NoColumnError(UsageError):
    """A table lacks a column, which it may have under another heading."""


class AgentError(RuntimeError):
    """An agent raised an exception, or returned invalid probabilities."""


class NotInstalledError(ModuleNotFoundError):
    """A library is missing, as after the light install."""


def require(what: str, *modules: str) -> None:
    """Raise `NotInstalledError` if a module is missing. By default, check those that runs need."""
    needed = modules or ("pandas", "pyarrow", "safetensors", "filelock")
    if missing := [name for name in needed if find_spec(name) is None]:
        fix = (
            f"Run: pip install {' '.join(missing)}"
            if modules
            else "Install mnemogym's source folder or wheel again, without --no-deps."
        )
        raise NotInstalledError(
            f"{what} needs {', '.join(missing)}, which the light install leaves out. {fix}",
            name=missing[0],
        )


def import_or_stand_in(module: str, name: str, what: str, *needed: str) -> Any:
    """Return a module's function or class or, if `require` fails, a class that fails when used.

    `help`, `hasattr` and `import *` look up every name, so the look-up itself must not fail.
    """
    try:
        require(what, *needed)
    except NotInstalledError as error:
        reason, missing = str(error), error.name

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotInstalledError(reason, name=missing)

        methods = {"__new__": refuse, "__init_subclass__": refuse}
        return type(name, (), methods | {"__doc__": reason, "__module__": module})
    return getattr(import_module(module), name)


def install_hint(extra: str) -> str:
    """Return the sentence that says how to install the libraries of an extra, such as `web`.

    It names the libraries themselves: mnemogym is not on PyPI, so `pip install mnemogym[web]`
    could fetch someone else's package. Every shell takes these words in double quotes.
    """
    from importlib.metadata import PackageNotFoundError, requires

    try:
        listed = [line.partition(";") for line in requires("mnemogym") or ()]
    except PackageNotFoundError:  # imported from a source folder, without being installed
        listed = []
    needed = [f'"{name.strip()}"' for name, _, marker in listed if f'extra == "{extra}"' in marker]
    if needed:
        return f"Run: pip install {' '.join(needed)}"
    return f'In the source folder of mnemogym, run: pip install ".[{extra}]"'


def unknown(kind: str, name: object, choices: Iterable[object], other: str = "") -> UsageError:
    """Return the error for a misspelt name, with the valid choices and any `other` advice."""
    valid = [str(choice) for choice in choices]
    close = get_close_matches(str(name), valid, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listing = f"Choose from: {', '.join(valid)}." if valid else "There are none to choose from."
    return UsageError(f"Unknown {kind} {name!r}.{hint} {listing} {other}".rstrip())
