"""The command-line syntax of each kind of argument, for parsing values and for printing them."""

import re
from ast import literal_eval
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mnemogym.errors import UsageError, unknown

_RENAMED = {
    "settings": "set",
    "options": "env-set",
    "train_options": "train-env-set",
    "option_grid": "env-grid",
    "covariates": "covariate",
}
_PLURALS = (
    *("agents", "envs", "conditions", "columns", "arms", "labels", "findings"),
    *("predictors", "controls"),
)
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


def flag_of(argument: str) -> str:
    """Return the flag of a function's argument. A flag that can be repeated is in the singular."""
    name = argument[:-1] if argument in _PLURALS else _RENAMED.get(argument, argument)
    return f"--{name.replace('_', '-')}"


def as_flags(message: str) -> str:
    """Spell each argument that a message names, such as `out=`, as its flag."""
    return re.sub(r"`(\w+)=`", lambda match: flag_of(match[1]), message)


@dataclass(frozen=True)
class Syntax:
    """The spelling of one kind of value.

    Attributes:
        metavar: The value's placeholder in the help.
        parse: Parses one word, and raises ValueError if it cannot.
        hint: The advice to print if parsing fails.
        merge: Joins the values of a repeated flag. Without it, the flag takes one value.
        write: Formats a value, as one word for each use of the flag.
        words: How many words follow the flag.
    """

    metavar: str
    parse: Callable[[str], Any] = str
    hint: str = ""
    merge: Callable[[str, list[Any]], Any] | None = None
    write: Callable[[Any], Iterable[Any]] = lambda value: [value]
    words: int = 1

    def read(self, flag: str, given: Sequence[Any]) -> Any:
        """Return the argument's value, from what followed each use of its flag."""
        values = []
        for word in given:
            try:
                values.append(self.parse(word))
            except UsageError:
                raise
            except ValueError:
                hint = self.hint or f"Write {self.metavar}."
                raise UsageError(f"Cannot read {flag} {word}. {hint}") from None
        return (self.merge or _only)(flag, values)


def syntax_of(command: str, argument: str, annotation: str) -> Syntax:
    """Return an argument's syntax: one of the special ones below, or else that of its type.

    The annotation is read as text, as importing every class that it names would take seconds.
    """
    if special := _SPECIAL.get(f"{command}.{argument}", _SPECIAL.get(argument)):
        return special
    names = re.findall(r"\w+", annotation)
    if names[0] == "bool":
        return SWITCH
    if names[0] == "Literal":
        choices = literal_eval(annotation[annotation.index("[") : annotation.index("]") + 1])
        return Syntax("{" + ",".join(choices) + "}", lambda word: _choice(argument, word, choices))
    if names[0] == "Mapping":
        syntax = replace(PAIRS, merge=_lists, write=_write_lists) if "Sequence" in names else PAIRS
    else:
        syntax = next((_PLAIN[name] for name in names if name in _PLAIN), _PLAIN["str"])
        syntax = replace(syntax, merge=_all, write=_listed) if "Sequence" in names else syntax
    return replace(syntax, metavar=_METAVARS.get(f"{command}.{argument}", syntax.metavar))


def _only(flag: str, values: list[Any]) -> Any:
    first, *others = values
    for other in others:
        if other != first:
            raise UsageError(f"{flag} is given twice, as {first} and as {other}. Give it once.")
    return first


def _all(flag: str, values: list[Any]) -> list[Any]:
    return values


def _chained(flag: str, lists: list[list[Any]]) -> list[Any]:
    return [value for values in lists for value in values]


def _grouped(flag: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return groups


def _by_name(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: _only(f"{flag} {name}", own) for name, own in _grouped(flag, pairs).items()}


def _lists(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    groups = _grouped(flag, dict.fromkeys(pairs))
    return {name: own if own[1:] else own[0] for name, own in groups.items()}


def _axes(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Merge a repeated flag's lists of values. A range cannot be merged."""
    return {
        name: _chained(flag, own)
        if all(isinstance(axis, list) for axis in own)
        else _only(f"{flag} {name}", own)
        for name, own in _grouped(flag, pairs).items()
    }


def _recodings(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: _by_name(f"{flag} {name}:", own) for name, own in _grouped(flag, pairs).items()}


def _conditions(flag: str, words: list[str]) -> str | dict[str, str]:
    alone = [word for word in words if "=" not in word]
    if alone and len(set(words)) > 1:
        raise UsageError(f"Cannot read {flag} {alone[0]}. Write LABEL=NAME for each label.")
    return alone[0] if alone else _by_name(flag, [*map(_old_and_new, words)])


def _choice(argument: str, word: str, choices: Sequence[str]) -> str:
    if word not in choices:
        raise unknown(f"`{argument}=`", word, choices)
    return word


def _names(word: str) -> list[str]:
    return [name.strip() for name in word.split(",")]


def _split(word: str) -> tuple[str, str]:
    name, value = word.split("=", 1)
    if not name.strip():
        raise ValueError(word)
    return name.strip(), value


def _pair(word: str) -> tuple[str, str]:
    """The value stays text: settings give it its type."""
    name, value = _split(word)
    return name.replace("-", "_"), value.strip()


def _filter(word: str) -> tuple[str, str]:
    name, value = _split(word)
    if name.endswith(("!", "<", ">")):
        raise ValueError(word)
    return name, value


def _old_and_new(word: str) -> tuple[str, str]:
    old, new = word.rsplit("=", 1)
    return old, new.strip()


def _recoding(word: str) -> tuple[str, tuple[str, str]]:
    column, pair = word.split(":", 1)
    return column.strip(), _old_and_new(pair)


def _scale(word: str) -> tuple[float, float]:
    low, high = map(float, word.split(":"))
    return low, high


def _bounds(word: str) -> tuple[str, tuple[Any, ...] | None]:
    name, equals, text = word.partition("=")
    if not equals:
        return name.strip(), None
    bounds = _scale(text.removesuffix(":log"))
    return name.strip(), (*bounds, "log") if text.endswith(":log") else bounds


def _axis(word: str) -> tuple[str, Any]:
    name, text = _pair(word)
    if match := re.fullmatch(f"{_NUMBER}:{_NUMBER}(:log)?", text):
        return name, {"low": float(match[1]), "high": float(match[2]), "log": bool(match[3])}
    return name, _names(text)


def _size(word: str) -> tuple[str, int]:
    env, _, size = word.rpartition("=")
    return env.strip() or "*", int(size)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _joined(values: Any, separator: str = ",") -> str:
    return separator.join(map(str, _listed(values)))


def _write_pairs(given: Any) -> list[Any]:
    if not isinstance(given, Mapping):
        return [given]
    return [f"{name}={value}" for name, value in given.items()]


def _write_lists(given: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value}" for name, own in given.items() for value in _listed(own)]


def _write_axes(given: Mapping[str, Any]) -> Iterable[str]:
    for name, axis in given.items():
        if isinstance(axis, Mapping):
            yield f"{name}={axis['low']}:{axis['high']}{':log' if axis.get('log') else ''}"
        else:
            yield f"{name}={_joined(axis)}"


SWITCH = Syntax("", words=0)
PAIRS = Syntax(
    "NAME=VALUE", _pair, "Write NAME=VALUE, as in learning_rate=0.5.", _by_name, _write_pairs
)
_PATH = Syntax("PATH", Path)
_PLAIN = {
    "int": Syntax("N", int, "Write a whole number."),
    "float": Syntax("NUMBER", float, "Write a number, with a point for decimals."),
    "str": Syntax("TEXT"),
    **dict.fromkeys(("Path", "PathArgument", "ScheduleArgument", "Source"), _PATH),
}
_NAMES = Syntax("NAME", _names, merge=_chained, write=lambda names: [_joined(names)])
_AXES = Syntax("NAME=A,B,C", _axis, merge=_axes, write=_write_axes)
_FILTERS = Syntax(
    "COLUMN=VALUE",
    _filter,
    "Write COLUMN=VALUE: --where keeps those rows, and --exclude leaves them out.",
    _grouped,
    _write_lists,
)
_SPECIAL = {
    **dict.fromkeys(
        ("agents", "envs", "conditions", "train_condition", "arms", "findings"), _NAMES
    ),
    **dict.fromkeys(("grid", "option_grid"), _AXES),
    **dict.fromkeys(("where", "exclude"), _FILTERS),
    "contrast": Syntax("BETTER WORSE", tuple, words=2),
    "free": Syntax(
        "[AGENT.]NAME[=LOW:HIGH[:log]]",
        _bounds,
        "Write NAME=LOW:HIGH, as in learning_rate=0:2, with :log after it for a logarithmic scale.",
        _by_name,
        lambda free: [n if b is None else f"{n}={_joined(b, ':')}" for n, b in free.items()],
    ),
    "prior": Syntax(
        "[AGENT.]NAME=LOW:HIGH",
        _bounds,
        "Write NAME=LOW:HIGH, as in learning_rate=0.1:0.5.",
        _by_name,
        lambda prior: [f"{name}={_joined(ends, ':')}" for name, ends in prior.items()],
    ),
    "import.conditions": Syntax("LABEL=NAME", merge=_conditions, write=_write_pairs),
    "leave_out": Syntax("TEXT", merge=_all, write=_listed),  # a Path could only be a run
    "penalty_participants": Syntax(
        "[ENV=]N", _size, "Write 50, or ENV=50.", _by_name, _write_pairs
    ),
    "rating_scale": Syntax(
        "LOW:HIGH", _scale, "Write LOW:HIGH: 0:100.", write=lambda ends: [_joined(ends, ":")]
    ),
    "recode": Syntax(
        "COLUMN:OLD=NEW",
        _recoding,
        "Write COLUMN:OLD=NEW: action:left=0.",
        _recodings,
        lambda given: [f"{n}:{pair}" for n, own in given.items() for pair in _write_pairs(own)],
    ),
    "sizes": replace(
        _NAMES,
        metavar="N,N",
        parse=lambda word: [*map(int, _names(word))],
        hint="Write whole numbers: 20,40,80.",
    ),
}
_METAVARS = {
    **{
        f"{command}.settings": "[AGENT.]NAME=VALUE"
        for command in ("compare", "fit", "power", "design")
    },
    "fit.covariates": "COLUMN",
    "import.columns": "NAME=HEADING",
    "import.constant": "COLUMN=VALUE",
    "import.keep": "HEADING",
    "import.name": "PATTERN",
}
