from pathlib import Path

from mnemogym import load
from mnemogym.errors import UsageError
from mnemogym.files import write_new
from mnemogym.runs.spreadsheet import as_csv


def main(folder: Path, /, out: Path, questions: bool = False) -> None:
    """Write the trials of a run or a sweep as CSV, one row a step.

    Args:
        folder: A run or a sweep.
        out: A new CSV file.
        questions: Leave out the steps that ask nothing.
    """
    if out.suffix.lower() != ".csv":
        raise UsageError(f"An export is CSV, and {out} is named otherwise. End its name in .csv.")
    table = load(folder)
    if questions:
        table = table[table["asked"]]
    # Without a byte-order mark, Excel garbles labels such as Zoë.
    text = as_csv(table)
    write_new(out, text if text.isascii() else f"\ufeff{text}")
    print(f"{out} has {len(table):,} rows.")
