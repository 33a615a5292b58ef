from pathlib import Path
from typing import Annotated

import tyro

from mnemogym.cli.flags import Pairs, pairs
from mnemogym.errors import UsageError
from mnemogym.people.importer import import_trials
from mnemogym.people.layout import Layout
from mnemogym.report.commands import command
from mnemogym.report.report import Table, interval
from mnemogym.report.scorecard import show_table
from mnemogym.studies.accuracy import by_condition


def main(
    file: Path,
    /,
    env: str,
    out: Path,
    column: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=HEADING")] = (),
    condition: Annotated[tuple[str, ...], tyro.conf.arg(metavar="LABEL=NAME")] = (),
    recode: Annotated[tuple[str, ...], tyro.conf.arg(metavar="COLUMN:OLD=NEW")] = (),
    env_set: Pairs = (),
    rating_scale: Annotated[str, tyro.conf.arg(metavar="LOW:HIGH")] = "0:1",
    between: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
) -> None:
    """Turn a table of people's trials into a run, for evaluate, fit and power.

    It needs participant, condition and trial, and then either phase and correct, or action and
    the schedule's columns, which `mnemogym list ENV` shows.

    Args:
        file: CSV or TSV (also as .gz), xlsx or Parquet.
        env: The experiment that they took, such as EGO-Flesch-v0.
        out: The run's folder.
        column: Your heading for one of our columns, as in action=accepted; repeat for more.
        condition: Our name for one of your conditions, as in INT=interleaved; repeat for more.
            A name alone is the condition of every row.
        recode: Our value for one of yours, as in action:left=0; repeat for more.
        env_set: An option in which your design differs from the environment's default.
        rating_scale: In revaluation, the ratings for a sure action 0 and a sure action 1.
        between: One label in two conditions stands for two people.
        sheet: The workbook's sheet, if several hold trials.
        encoding: Of a text file that is not in UTF-8, UTF-16 or Windows-1252, such as cp1250.
    """
    whole = [word for word in condition if "=" not in word]
    if whole and len(condition) > 1:
        raise UsageError(f"Cannot read --condition {whole[0]}. Write LABEL=NAME for each label.")
    layout = Layout(
        pairs(column),
        dict(_old_and_new(word) for word in condition if "=" in word),
        whole[0] if whole else None,
        _recodings(recode),
        _scale(rating_scale),
        between,
        encoding,
        sheet,
    )
    imported = import_trials(file, env, out, layout, pairs(env_set))
    run = imported.run
    people = run.table(["condition", "participant"]).groupby("condition")["participant"]
    counts, trials, accuracy = people.nunique(), people.size(), by_condition(run)
    rows = [
        [name, f"{counts[name]:,}", f"{trials[name]:,}", interval(accuracy.get(name))]
        for name in run.conditions
    ]
    show_table(Table(run.env, ["Condition", "People", "Rows", "Test accuracy [95%]"], rows))
    for note in imported.notes:
        print(note)
    unfit = run.record["unfit"]
    print(f"The run cannot be fitted. {unfit}" if unfit else "The run can be fitted.")
    print(f"For its findings: {command('evaluate', out)}")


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


def _scale(text: str) -> tuple[float, float]:
    try:
        first, last = map(float, text.split(":"))
    except ValueError:
        raise UsageError(f"Cannot read --rating-scale {text}. Write LOW:HIGH: 0:100.") from None
    return first, last
