"""The table of commands, and the writing of a function call as a command line.

Each command is a function in `api/`. Its flags, their defaults and their help come from that
function's signature and docstring, so a new argument there is a new flag.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Real
from os import PathLike
from typing import Any

from mnemogym.envs import PARADIGMS, TIERS
from mnemogym.flags import SWITCH, Syntax, flag_of, syntax_of
from mnemogym.registry import is_importable, plugins
from mnemogym.shell import shell_line

IN_PYTHON = "# In Python, after `import mnemogym` and the cell or script that defines your classes:"
_NO_EFFECT_ON_RESULTS = ("jobs", "scheduler", "shard", "progress")
_WITH_COMMAS = ("agents", "conditions", "grid", "option_grid")


@dataclass(frozen=True)
class Command:
    """What a function's signature does not say about its command.

    Attributes:
        path: The function, which is imported on use.
        summary: Its line in the list of commands.
        positional: The arguments that have no flag, each with its name in the help.
        needs_out: Whether `--out` is required. A temporary folder would end with the command.
    """

    path: str
    summary: str
    positional: Mapping[str, str] = field(default_factory=dict)
    needs_out: bool = True

    @property
    def function(self) -> Callable[..., Any]:
        module, _, name = self.path.rpartition(".")
        return getattr(import_module(f"mnemogym.{module}"), name)


COMMANDS = {
    "train": Command(
        "api.train.train",
        "Simulate an agent in an experiment, training it first if needed.",
        {},
        False,
    ),
    "evaluate": Command(
        "api.evaluate.evaluate",
        "Test runs against the published findings, and write a report.",
        {"runs": "FOLDERS"},
        needs_out=False,
    ),
    "reproduce": Command(
        "api.reproduce.reproduce",
        "Rerun a paper's simulations, and test its results.",
        {"paper": "PAPER"},
    ),
    "compare": Command(
        "api.compare.compare", "Rank agents by skill, likeness to people and forecast."
    ),
    "sweep": Command(
        "api.sweep.sweep",
        "Run a grid or random search over settings and options.",
        {"file": "FILE"},
    ),
    "list": Command(
        "cli.output.listing",
        "Show the environments, agents and papers, or one in detail.",
        {"name": "NAME"},
    ),
    "schedule": Command(
        "api.schedule.schedule", "Write participants' trial sequences as CSV.", {"env": "ENV"}
    ),
    "dataset": Command(
        "api.people.dataset", "Import a public dataset of human choices.", {"name": "NAME"}
    ),
    "import": Command(
        "api.people.import_trials",
        "Import your participants' trials as a run.",
        {"trials": "FILES"},
    ),
    "export": Command(
        "api.people.export",
        "Write a run's trials as CSV, or its transcripts as JSON Lines.",
        {"run": "FOLDER"},
    ),
    "fit": Command(
        "api.fit.fit", "Fit models to people's choices, and compare them.", {"people": "FOLDERS"}
    ),
    "replay": Command(
        "api.replay.replay",
        "Write a model's probabilities and latent variables on people's trials.",
        {"people": "FOLDER"},
    ),
    "response-times": Command(
        "api.replay.response_times",
        "Score how well a replayed model predicts response times.",
        {"trials": "FILE"},
    ),
    "power": Command("api.power.power", "Estimate how many participants an experiment needs."),
    "design": Command(
        "api.design.design", "Search for the curriculum that tells two models apart."
    ),
    "serve": Command(
        "api.serve.serve", "Run an experiment in participants' browsers.", {"env": "ENV"}
    ),
    "withdraw": Command(
        "api.serve.withdraw",
        "Delete one participant's data from an online study.",
        {"run": "FOLDER", "participant": "PARTICIPANT"},
    ),
    "play": Command("api.serve.play", "Take an experiment yourself.", {"env": "ENV"}, False),
    "distill": Command("api.distill.distill", "Train a vision backbone for WiNN by distillation."),
}


@dataclass(frozen=True)
class Flag:
    """One argument of a command. `name` is its flag or, if it is positional, its placeholder."""

    argument: str
    name: str
    syntax: Syntax
    default: Any
    required: bool

    @classmethod
    def of(cls, command: str, parameter: inspect.Parameter) -> "Flag":
        argument, default, about = parameter.name, parameter.default, COMMANDS[command]
        syntax = syntax_of(command, argument, str(parameter.annotation))
        flag = flag_of(f"no_{argument}" if default is True else argument)
        required = default is parameter.empty or (argument == "out" and about.needs_out)
        return cls(argument, about.positional.get(argument, flag), syntax, default, required)

    @property
    def positional(self) -> bool:
        return not self.name.startswith("--")

    def words(self, value: Any) -> list[Any]:
        """Return the command-line words that give the argument this value."""
        if self.syntax is SWITCH:
            return [self.name] if bool(value) != bool(self.default) else []
        if self.syntax.words > 1:
            return [self.name, *value]
        words = [*map(str, self.syntax.write(value))]
        if self.positional:
            return [f"./{word}" if word.startswith("-") else word for word in words]
        return [
            each
            for word in words
            for each in ([f"{self.name}={word}"] if word.startswith("-") else [self.name, word])
        ]


def flags_of(command: str) -> dict[str, Flag]:
    """Return the flag of each argument of a command's function."""
    parameters = inspect.signature(COMMANDS[command].function).parameters
    return {name: Flag.of(command, parameter) for name, parameter in parameters.items()}


def as_command(command: str, **arguments: Any) -> str:
    """Return the shell command that calls a command's function with these arguments."""
    flags, given = flags_of(command), _changed(command, arguments)
    ordered = sorted(given, key=lambda name: (not flags[name].positional, name == "out"))
    words = [word for name in ordered for word in flags[name].words(given[name])]
    return shell_line(["mnemogym", command, *words])


def rerun_lines(*calls: tuple[str, Mapping[str, Any]], in_python: bool = False) -> list[str]:
    """Return the lines that repeat some calls, each given as a command and its arguments.

    They are for a shell, unless `in_python` is set or a value cannot be written there, such as a
    class from a notebook. Defaults are left out, as are arguments that change no result.
    """
    changed = [(command, _changed(command, arguments)) for command, arguments in calls]
    if in_python or any(_needs_python(*pair) for _, given in changed for pair in given.items()):
        return [IN_PYTHON, *(_as_call(command, given) for command, given in changed)]
    return [as_command(command, **given) for command, given in changed]


def is_findable(env: str) -> bool:
    """Whether a command can find an environment, unlike one that a notebook has registered."""
    ours = env in TIERS or PARADIGMS.paths.get(env, "").startswith("mnemogym.")
    return ours or ":" in env or env in plugins("paradigms")


def plain(value: Any) -> Any:
    """Convert an argument's value for JSON. An object in memory becomes a placeholder."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if hasattr(value, "tolist"):  # from NumPy or pandas
        return plain(value.tolist())
    if isinstance(value, tuple | list | range | Set):
        return [*map(plain, value)]
    if isinstance(value, PathLike) or hasattr(value, "folder"):
        return str(getattr(value, "folder", value))
    if all(hasattr(value, name) for name in ("low", "high", "log")):
        return [value.low, value.high, "log"] if value.log else [value.low, value.high]
    return value if isinstance(value, str | Real | None) else f"<your {type(value).__name__}>"


def _changed(command: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    flags = flags_of(command)
    return {
        name: value
        for name, value in plain(arguments).items()
        if name not in _NO_EFFECT_ON_RESULTS
        and value not in (plain(flags[name].default), None, [], {})
    }


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield str(value)


def _needs_python(name: str, value: Any) -> bool:
    splits = name in _WITH_COMMAS and not isinstance(value, str)
    return any(not is_importable(text) or (splits and "," in text) for text in _leaves(value))


class _Code(str):
    """A string whose repr has no quotes, so that it appears in a call as code."""

    def __repr__(self) -> str:
        return str(self)


def _as_class(agent: Any) -> Any:
    """Write a notebook's class as its bare name, because it cannot be imported by a path."""
    if isinstance(agent, list):
        return [*map(_as_class, agent)]
    return agent if is_importable(str(agent)) else _Code(agent.partition(":")[2])


def _as_call(command: str, arguments: Mapping[str, Any]) -> str:
    function = COMMANDS[command].function
    words: list[str] = []
    given = {k: _as_class(v) if k in ("agent", "agents") else v for k, v in arguments.items()}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY or name not in given:
            break
        value = given.pop(name)
        words += map(repr, value if parameter.kind is parameter.VAR_POSITIONAL else [value])
    words += [f"{name}={value!r}" for name, value in given.items()]
    return f"mnemogym.{function.__name__}({', '.join(words)})"
