"""A command's flags and help, from the signature and docstring of its function."""

import argparse
import inspect
import re
from ast import literal_eval
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from docstring_parser import google

from mnemogym.cli.output import function_of
from mnemogym.commands import COMMANDS, Flag, flags_of
from mnemogym.errors import UsageError, unknown
from mnemogym.flags import SWITCH, as_flags
from mnemogym.shell import shell_line

_PYTHON_ONLY = r"\s*In Python\b.*|; a temporary one if left out"


@dataclass(frozen=True)
class Entry:
    """A flag with its help. `default` is as one would type it, and empty if there is none."""

    flag: Flag
    default: str
    meaning: str


def describe(command: str) -> tuple[str, list[Entry]]:
    """Return what a command does, and its flags.

    An argument that the command's function in `output` describes is added, or replaces the one of
    `api/`. From "In Python" on, a paragraph or an argument's description is left out.
    """
    flags, own = flags_of(command), function_of(command)
    text = google.parse(inspect.getdoc(COMMANDS[command].function))
    meanings = {each.arg_name: each.description for each in text.params}
    for each in google.parse(inspect.getdoc(own)).params:
        flags[each.arg_name] = Flag.of(command, inspect.signature(own).parameters[each.arg_name])
        meanings[each.arg_name] = each.description
    paragraphs = [text.short_description or "", *(text.long_description or "").split("\n\n")]
    entries = [
        Entry(flag, _default(flag), _meaning(flag, meanings.get(name) or ""))
        for name, flag in flags.items()
    ]
    entries.sort(key=lambda entry: (not entry.flag.positional, not entry.flag.required))
    return "\n\n".join(filter(None, map(_for_a_shell, paragraphs))), entries


def parse(command: str, words: Sequence[str]) -> dict[str, Any]:
    """Return the arguments that were given, as the command's function takes them."""
    about, entries = describe(command)
    flags = {entry.flag.name: entry.flag for entry in entries}
    parser = _Parser(f"mnemogym {command}", description=about, allow_abbrev=False)
    for entry in entries:
        _add(parser, entry)
    parser.usage = " ".join([parser.prog, *filter(None, map(_usage, flags.values())), "[FLAGS]"])
    given = vars(parser.parse_intermixed_args(_normalized(words, flags)))
    arguments = {}
    for name, flag in flags.items():
        if (value := given[flag.argument]) is None:
            continue
        if flag.syntax is SWITCH:
            arguments[flag.argument] = not flag.default
        else:
            value = value if isinstance(value, list) else [value]
            arguments[flag.argument] = flag.syntax.read(name, value)
    return arguments


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _add(parser: argparse.ArgumentParser, entry: Entry) -> None:
    flag, syntax = entry.flag, entry.flag.syntax
    default = f" (default: {entry.default})" if entry.default else ""
    options: dict[str, Any] = {"help": (entry.meaning + default).replace("%", "%%")}
    if flag.positional:
        count = "+" if syntax.merge else None if flag.required else "?"
        parser.add_argument(flag.argument, metavar=flag.name, nargs=count, **options)
    elif syntax is SWITCH:
        parser.add_argument(flag.name, dest=flag.argument, action="count", **options)
    else:  # every use of a flag is kept, for its syntax to merge or refuse
        options |= {"action": "append", "required": flag.required, "metavar": syntax.metavar}
        if syntax.words > 1:
            options |= {"nargs": syntax.words, "metavar": tuple(syntax.metavar.split())}
        parser.add_argument(flag.name, dest=flag.argument, **options)


def _normalized(words: Sequence[str], flags: dict[str, Flag]) -> list[str]:
    """Refuse a misspelt flag, and allow underscores in a flag and a minus sign before a value."""
    normal: list[str] = []
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        before = flags.get(normal[-1]) if normal else None
        if word == "--":
            return [*normal, *words[index:]]
        if word.startswith("--") and " " not in name:
            if (name := name.replace("_", "-")) not in (*flags, "--help"):
                raise unknown("flag", name, [each for each in flags if each.startswith("--")])
            normal.append(name + equals + value)
        elif word.startswith("-") and before and not before.positional and before.syntax.words == 1:
            normal[-1] += f"={word}"
        else:
            normal.append(word)
    return normal


def _default(flag: Flag) -> str:
    if flag.required or flag.syntax is SWITCH or flag.default in (None, (), ""):
        return ""
    return " ".join(map(str, flag.syntax.write(flag.default)))


def _usage(flag: Flag) -> str:
    if not flag.positional:
        return f"{flag.name} {flag.syntax.metavar}" if flag.required else ""
    name = flag.name + ("..." if flag.syntax.merge else "")
    return name if flag.required else f"[{name}]"


def _for_a_shell(text: str) -> str:
    text = re.sub(_PYTHON_ONLY, "", " ".join(text.split()))
    return as_flags(text.replace("same call", "same command"))


def _meaning(flag: Flag, text: str) -> str:
    def example(match: re.Match[str]) -> str:
        return f"`{shell_line(flag.words(literal_eval(match[1])))}`"

    text = re.sub(r'`(\{"[^`]+\})`', example, _for_a_shell(text))
    if flag.syntax is SWITCH:
        text = text.removeprefix("Whether to ")
        first = f"Do not {text[:1].lower()}" if flag.default else text[:1].upper()
        return first + text[1:]
    return f"{text} Repeat it for more." if flag.syntax.merge and not flag.positional else text
