from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from mnemogym.api.people import import_trials, remarks
from mnemogym.cli import as_flags
from mnemogym.cli.flags import Pairs, pairs
from mnemogym.errors import UsageError

if TYPE_CHECKING:
    from mnemogym.runs.run import Run

Values = Annotated[tuple[str, ...], tyro.conf.arg(metavar="COLUMN=VALUE")]


def main(
    files: Annotated[tuple[Path, ...], tyro.conf.arg(metavar="FILE_OR_FOLDER...")],
    /,
    env: str,
    out: Path,
    column: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=HEADING")] = (),
    condition: Annotated[tuple[str, ...], tyro.conf.arg(metavar="LABEL=NAME")] = (),
    recode: Annotated[tuple[str, ...], tyro.conf.arg(metavar="COLUMN:OLD=NEW")] = (),
    name: Annotated[str | None, tyro.conf.arg(metavar="PATTERN")] = None,
    where: Values = (),
    exclude: Values = (),
    constant: Values = (),
    keep: Annotated[tuple[str, ...], tyro.conf.arg(metavar="HEADING")] = (),
    exclude_dropouts: bool = False,
    env_set: Pairs = (),
    rating_scale: Annotated[str, tyro.conf.arg(metavar="LOW:HIGH")] = "0:1",
    between: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
) -> None:
    """Turn people's trials into a run, for evaluate, fit and power.

    It needs participant and condition, and then either phase and correct, or action and the
    schedule's columns, which `mnemogym list ENV` shows.

    Args:
        files: Files in CSV, TSV or JSON (also as .gz), xlsx or Parquet, or folders of them.
        env: The experiment that they took, such as EGO-Flesch-v0.
        out: The run's folder.
        column: Your heading for one of our columns, as in action=accepted; repeat for more.
        condition: Our name for one of your conditions, as in INT=interleaved; repeat for more.
            A name alone is the condition of every row.
        recode: Our value for one of yours, as in action:left=0; repeat for more.
        name: Take columns from the files' names, as in "sub-{participant}_{condition}.csv".
        where: Keep only the rows with this value; repeat for more values or more columns.
        exclude: Leave out the rows with this value, as in participant=pilot; repeat for more.
        constant: The value of one of our columns on every row, as in phase=test.
        keep: One of your own columns to keep as a covariate, such as age; repeat for more.
        exclude_dropouts: Leave out those who did not finish. Otherwise they are only named.
        env_set: An option in which your design differs from the environment's default.
        rating_scale: In revaluation, the ratings for a sure action 0 and a sure action 1.
        between: One label in two conditions stands for two people.
        sheet: The workbook's sheet, if several hold trials.
        encoding: That of text that is not in UTF-8, UTF-16 or Windows-1252, such as cp1250.
    """
    whole = [word for word in condition if "=" not in word]
    if whole and len(condition) > 1:
        raise UsageError(f"Cannot read --condition {whole[0]}. Write LABEL=NAME for each label.")
    run = import_trials(
        files,
        env,
        columns=pairs(column),
        conditions=whole[0] if whole else dict(map(_old_and_new, condition)),
        recode=_recodings(recode),
        name=name,
        where=_values("where", where),
        exclude=_values("exclude", exclude),
        constant=pairs(constant),
        keep=keep,
        exclude_dropouts=exclude_dropouts,
        options=pairs(env_set),
        rating_scale=_scale(rating_scale),
        between=between,
        sheet=sheet,
        encoding=encoding,
        out=out,
        progress=False,
    )
    show_people(run, remarks(run))


def show_people(run: "Run", notes: Sequence[str] = ()) -> None:
    """Print each condition's people and their test accuracy, the notes, and the next command."""
    from mnemogym.report.commands import command
    from mnemogym.report.scorecard import show_table
    from mnemogym.report.table import Table, interval
    from mnemogym.studies.accuracy import by_condition

    people = run.table(["condition", "participant"]).groupby("condition")["participant"]
    counts, trials, accuracy = people.nunique(), people.size(), by_condition(run)
    rows = [
        [name, f"{counts[name]:,}", f"{trials[name]:,}", interval(accuracy.get(name))]
        for name in run.conditions
    ]
    show_table(Table(run.env, ["Condition", "People", "Rows", "Test accuracy [95%]"], rows))
    for note in notes:
        print(as_flags(note))
    print(f"For its findings: {command('evaluate', run.folder)}")


def _old_and_new(word: str) -> tuple[str, str]:
    old, _, new = word.rpartition("=")
    return old, new.strip()


def _recodings(words: tuple[str, ...]) -> dict[str, dict[str, str]]:
    recodings: dict[str, dict[str, str]] = {}
    for word in words:
        name, _, pair = word.partition(":")
        if "=" not in pair:
            raise UsageError(f"Cannot read --recode {word}. Write COLUMN:OLD=NEW: action:left=0.")
        recodings.setdefault(name.strip(), {}).update([_old_and_new(pair)])
    return recodings


def _values(flag: str, words: tuple[str, ...]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name.strip() and equals) or name.endswith(("!", "<", ">")):
            raise UsageError(
                f"Cannot read --{flag} {word}. Write COLUMN=VALUE: --where keeps those rows, and "
                "--exclude leaves them out."
            )
        values.setdefault(name.strip(), []).append(value)
    return values


def _scale(text: str) -> tuple[float, float]:
    try:
        first, last = map(float, text.split(":"))
    except ValueError:
        raise UsageError(f"Cannot read --rating-scale {text}. Write LOW:HIGH: 0:100.") from None
    return first, last
