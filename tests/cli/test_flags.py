"""Flags come from the functions, read as they did in 0.2.0, and can be written back."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from mnemogym.cli.parser import describe, parse
from mnemogym.commands import COMMANDS, IN_PYTHON, as_command, plain, rerun_lines
from mnemogym.errors import UsageError

LINES = Path(__file__).with_name("flags-0.2.0.txt").read_text().splitlines()[1:]
RELEASED = [[cell.strip() for cell in line.split("|")] for line in LINES]
EXAMPLES = {
    "N": "3",
    "NUMBER": "0.5",
    "BETTER WORSE": "a b",
    "COLUMN:OLD=NEW": "a:b=c",
    "LOW:HIGH": "1:7",
    "[AGENT.]NAME[=LOW:HIGH[:log]]": "a=1:2",
    "[ENV=]N": "7",
    "TEXT": "7",
}


def example(spelling):
    if not spelling.startswith("--"):
        return ["x"]
    flag, _, value = spelling.partition(" ")
    if value.startswith("{"):
        return [flag, value.strip("{}").split(",")[-1]]
    return [flag, *EXAMPLES.get(value, "a=b" if "=" in value else value.lower()).split()]


def required(command, but=""):
    rows = [row for row in RELEASED if row[0] == command and row[1] != but]
    words = [word for _, name, default in rows if default == "required" for word in example(name)]
    return words + (["--agent", "ego"] if command == "fit" and "--agent" not in but else [])


def read(line):
    command, *words = shlex.split(line)
    return parse(command, words + required(command))


@pytest.mark.parametrize("command", sorted({row[0] for row in RELEASED}))
def test_every_released_flag_sets_an_argument_and_keeps_its_default(command):
    defaults = {entry.flag.name: entry.default for entry in describe(command)[1]}
    for _, spelling, default in (row for row in RELEASED if row[0] == command):
        usual = required(command, but=spelling)
        given = parse(command, usual + example(spelling))
        # A fit brings its environment to `train`.
        if default == "required" and (command, spelling) != ("train", "--env TEXT"):
            with pytest.raises(UsageError, match="required"):
                parse(command, usual)
        elif spelling != "--agent TEXT":
            assert len(given) == len(parse(command, usual)) + 1, spelling
        if default not in ("", "required"):
            assert defaults[spelling.split()[0]] == default


READINGS = [
    ("train --set a-b=x=1 --set c=2", "settings", {"a_b": "x=1", "c": "2"}),
    ("train --env_set=a=1", "options", {"a": "1"}),
    ("train --condition 'a, b' --condition c", "conditions", ["a", "b", "c"]),
    ("train --train-condition a --train-condition b", "train_condition", ["a", "b"]),
    ("train --seed 2 --seed 2", "seed", 2),
    ("serve --no-practice --no-practice", "practice", False),
    ("evaluate --label 'a, b' --label -c", "labels", ["a, b", "-c"]),
    ("evaluate a --label b c", "runs", [Path("a"), Path("c"), Path("x")]),
    ("sweep --grid a=1,2 --grid a=3", "grid", {"a": ["1", "2", "3"]}),
    ("sweep --env-grid a=.1:9:log", "option_grid", {"a": {"low": 0.1, "high": 9, "log": True}}),
    ("sweep a.toml", "file", Path("a.toml")),
    ("fit --free a --free m.b=1:9:log", "free", {"a": None, "m.b": (1, 9, "log")}),
    ("fit --leave-out E-v0", "leave_out", ["E-v0"]),
    (
        "fit --penalty-participants 9 --penalty-participants E=5",
        "penalty_participants",
        {"*": 9, "E": 5},
    ),
    ("power --contrast a b", "contrast", ("a", "b")),
    ("power --sizes 5,6 --sizes 7", "sizes", [5, 6, 7]),
    ("import --rating-scale -3:3", "rating_scale", (-3, 3)),
    ("import --condition B=200=blocked", "conditions", {"B=200": "blocked"}),
    ("import --condition blocked", "conditions", "blocked"),
    ("import --column a=1,2 --column a=b --column c=", "columns", {"a": ["1,2", "b"], "c": ""}),
    ("import --where a-b=1 --where a-b=", "where", {"a-b": ["1", ""]}),
    ("import --recode a:f=0 --recode a:j=1", "recode", {"a": {"f": "0", "j": "1"}}),
]


@pytest.mark.parametrize(("line", "argument", "value"), READINGS)
def test_words_become_the_functions_value_and_are_written_back(line, argument, value):
    given = read(line)
    assert given[argument] == value
    _, command, *words = shlex.split(as_command(line.split()[0], **given))
    assert parse(command, words) == given


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --seed 1 --seed 2", "--seed is given twice, as 1 and as 2"),
        ("train --agent ego --agent=lstm", "--agent is given twice"),
        ("train --set a-b=1 --set a_b=2", "--set a_b is given twice"),
        ("sweep --grid a=1:2 --grid a=3", "--grid a is given twice"),
        ("fit --free a --free a=0:1", "--free a is given twice"),
        ("fit --penalty-participants 5 --penalty-participants 6", "given twice, as 5 and as 6"),
        ("power --contrast a b --contrast b a", "--contrast is given twice"),
        ("import --condition A=a --condition A=b", "--condition A is given twice"),
        ("import --condition a --condition b", "Write LABEL=NAME"),
        ("import --recode a:f=0 --recode a:f=1", "f is given twice"),
        ("import --constant a=1 --constant a=2", "--constant a is given twice"),
        ("play --env-set a=1 --env-set a=2", "--env-set a is given twice"),
        ("train --agnet ego", "Did you mean '--agent'"),
        ("train --seed 1.5", "whole number"),
        ("fit --by grup", "Did you mean 'group'"),
    ],
)
def test_a_flag_that_cannot_be_merged_or_read_is_refused(cli, snapshot, line, message):
    command, *words = line.split()
    status, printed = cli(command, *words, *required(command))
    assert status == 2 and message in printed and len(printed.splitlines()) == 1
    assert not snapshot()


def test_a_new_argument_is_a_new_flag(cli, monkeypatch):
    calls = []

    def compare(*, tags: "Mapping[str, str | Sequence[str]] | None" = None, warm: "bool" = True):  # noqa: F821
        """Do a thing. The same call resumes it.

        Args:
            tags: Such as `{"a": "1"}`, for 100% of them. In Python, also others.
            warm: Whether to start warm.
        """
        calls.append((tags, warm))

    monkeypatch.setattr("mnemogym.api.compare.compare", compare)
    assert cli("compare", "--tags", "a=1", "--tags", "a=2", "--tags", "b=3", "--no-warm")[0] == 0
    assert calls == [({"a": ["1", "2"], "b": "3"}, False)]
    shown = " ".join(cli("compare", "--help")[1].split())
    assert "`--tags a=1`, for 100% of them. Repeat" in shown and "Do not start warm." in shown
    assert "The same command resumes" in shown and "Python" not in shown


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_has_help(command):
    assert [entry.flag.name for entry in describe(command)[1] if len(entry.meaning) < 8] == []


def test_a_call_is_written_without_its_defaults_and_its_text_stays_text():
    given = {"people": [Path("-a b")], "agents": ["ego", "lstm"], "folds": 2, "jobs": 8}
    given |= {"free": {"rate": np.array([0, 1])}, "settings": {"name": "$(x)"}, "out": "f"}
    assert (
        rerun_lines(("fit", given))
        == rerun_lines(("fit", plain(given)))
        == ["mnemogym fit './-a b' --agent ego,lstm --free rate=0:1 --set 'name=$(x)' --out f"]
    )


def test_what_no_shell_can_say_is_written_in_python():
    notebook = ("train", {"env": "E-v0", "agent": "__main__:Mine", "seed": 1})
    assert rerun_lines(notebook, ("evaluate", {"runs": ["a", "b"]})) == [
        IN_PYTHON,
        "mnemogym.train(Mine, 'E-v0', seed=1)",
        "mnemogym.evaluate('a', 'b')",
    ]
    commas = ("sweep", {"agent": "ego", "grid": {"name": ["a,b", "c"]}})
    assert rerun_lines(commas)[1] == "mnemogym.sweep('ego', grid={'name': ['a,b', 'c']})"
