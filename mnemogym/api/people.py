"""`mnemogym.import_trials`, `mnemogym.dataset` and `mnemogym.export`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.envs import make_paradigm
from mnemogym.errors import UsageError, unknown
from mnemogym.people import DATASET_NAMES

if TYPE_CHECKING:
    import pandas as pd

    from mnemogym.runs.run import Run


def import_trials(
    trials: pd.DataFrame | PathArgument | Sequence[PathArgument],
    env: str,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    conditions: Mapping[Any, str] | str | None = None,
    recode: Mapping[str, Mapping[Any, Any]] | None = None,
    name: str | None = None,
    where: Mapping[str, Any] | None = None,
    exclude: Mapping[str, Any] | None = None,
    constant: Mapping[str, Any] | None = None,
    keep: str | Sequence[str] = (),
    keep_labels: bool = False,
    pseudonyms: bool = False,
    exclude_dropouts: bool = False,
    allow_missed: bool = False,
    options: Mapping[str, Any] | None = None,
    rating_scale: tuple[float, float] = (0, 1),
    time_unit: Literal["s", "ms"] | None = None,
    between: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    out: PathArgument | None = None,
    progress: bool = True,
) -> Run:
    """Turn people's trials into a run, for `evaluate`, `fit` and `power`.

    It needs participant and condition, and then either phase and correct, or action and the
    schedule's columns, which `mnemogym list ENV` shows. Files' names and identifying labels are
    printed, and kept beside the run in `RUN.private/`, but never in it.

    In Python, the run's `record["notes"]` says what was assumed or left out, and `record["unfit"]`
    why no model can be fitted to it, if none can.

    Args:
        trials: Files in CSV, TSV or JSON (also as .gz), xlsx or Parquet, or folders of them. In
            Python, also a DataFrame.
        env: The experiment that they took, such as `EGO-Flesch-v0`.
        columns: Your heading for each of our columns, as in `{"action": "accepted"}`. Several
            headings are merged, each row taking the one that is filled. An empty heading leaves
            that column out.
        conditions: Our name for each of your conditions, as in `{"INT": "interleaved"}`. A name
            alone is the condition of every row.
        recode: By column, our value for each of yours, as in `{"action": {"f": 0, "j": 1}}`.
        name: A pattern that takes columns from the files' names, as in
            `"sub-{participant}_{condition}.csv"`. `*` stands for anything.
        where: Keep only the rows that have, in each of these columns, this value or one of these.
        exclude: Leave out the rows that have, in any of these columns, this value or one of these.
        constant: The value of one of our columns on every row, as in `{"phase": "test"}`.
        keep: Your own columns to keep as covariates, such as age.
        keep_labels: Store every label as it is. Otherwise a label that could identify someone,
            such as a recruitment ID, gets a pseudonym, and `RUN.key.csv` pairs the two.
        pseudonyms: Give every label a pseudonym, as for initials or SONA's codes.
        exclude_dropouts: Leave out those who did not finish. Otherwise they are only named.
        allow_missed: Accept that 40% or more of a phase's questions have no response. Otherwise
            that stops the import, as such rows are usually fixations.
        options: The options in which your design differs from the environment's default.
        rating_scale: In revaluation, the ratings for a sure action 0 and a sure action 1.
        time_unit: The unit of your response times, where their size leaves it open. The run
            holds seconds.
        between: Take one label in two conditions for two people.
        sheet: The workbook's sheet, if several hold trials.
        encoding: The encoding of text that is not in UTF-8, UTF-16 or Windows-1252, such as
            `cp1250`.
        out: The run's folder; a temporary one if left out.
        progress: Print the notes.
    """
    make_paradigm(env, options or {})  # refuses a wrong name before pandas is loaded
    for column, values in (recode or {}).items():
        if not isinstance(values, Mapping):
            raise UsageError(
                f"`recode=` has {column!r}: {values!r}. Give a mapping for each column, as in "
                "{'action': {'f': 0, 'j': 1}}."
            )
    if time_unit not in ("s", "ms", None):
        raise unknown("unit of time", time_unit, ("s", "ms"))
    if keep_labels and pseudonyms:
        raise UsageError("`keep_labels=` and `pseudonyms=` contradict each other. Give one.")
    for argument, given in (("constant", constant), ("recode", recode)):
        if conditions and "condition" in (given or {}):
            raise UsageError(f"`conditions=` and `{argument}=` both set the condition. Give one.")
    from mnemogym.people.importer import import_table
    from mnemogym.people.layout import Layout

    constant = dict(constant or {})
    if isinstance(conditions, str):
        constant["condition"], conditions = conditions, None
    layout = Layout(
        columns={ours: _headings(own) for ours, own in (columns or {}).items()},
        conditions=conditions or {},
        recode=recode or {},
        constant=constant,
        where=_by_column(where),
        exclude=_by_column(exclude),
        keep=listed(keep),
        name=name,
        rating_scale=rating_scale,
        time_unit=time_unit,
        keep_labels=keep_labels,
        between=between,
        pseudonyms=pseudonyms,
        exclude_dropouts=exclude_dropouts,
        allow_missed=allow_missed,
        encoding=encoding,
        sheet=sheet,
    )
    folder = out_folder(out) / ("run" if out is None else "")  # with room for a private place
    run = import_table(trials, env, folder, layout, options or {})
    if progress:
        print(*remarks(run), sep="\n")
    return run


def dataset(
    name: str,
    *,
    source: PathArgument | None = None,
    seed: int = 0,
    out: PathArgument | None = None,
    progress: bool = True,
) -> Run:
    """Turn a public dataset of people into a run, for `evaluate`, `fit` and `power`.

    Args:
        name: `beukers2024`, `beukers2024-all`, `flesch2018-1a`, `flesch2018-1b`, `zhou2023`,
            `collins2012`, `collins2014`, `eisenberg2019` or `kool2016`.
        source: A local copy of the authors' repository, whose files may be gzipped. If left out,
            the files are downloaded once, and kept in your cache.
        seed: The random seed for what a release does not record: stories without a question, and
            the payoffs of options that were not chosen.
        out: The run's folder; a temporary one if left out.
        progress: Show the download, the credit, the licence and the notes.
    """
    if name not in DATASET_NAMES:
        raise unknown("dataset", name, DATASET_NAMES)
    if not (isinstance(seed, int) and seed >= 0):
        raise UsageError(f"`seed=` is {seed!r}. Give a whole number from 0.")
    from mnemogym.people.datasets import import_dataset

    copy = None if source is None else Path(source).expanduser()
    run = import_dataset(name, copy, out_folder(out), seed, progress)
    if progress:
        print(f"Credit: {run.record['credit']}\nLicence: {run.record['licence']}")
        print(*remarks(run), sep="\n")
    return run


def export(run: Run | PathArgument, out: PathArgument, *, questions: bool = False) -> int:
    """Write a run or a sweep to one new file.

    Response times are in seconds.

    Args:
        run: A run, a sweep, or the folder of either.
        out: A file that ends in `.csv`, for one row a step, or in `.jsonl`, for a transcript of
            each session with every choice between `<<` and `>>`.
        questions: Leave out of a CSV file the steps that ask nothing.

    Returns:
        The number of rows or transcripts.
    """
    file = Path(out).expanduser()
    if file.suffix.lower() not in (".csv", ".jsonl") or file.is_dir():
        raise UsageError(
            f"Cannot export to {file}. Give `out=` a file that ends in .csv, for trials, or in "
            ".jsonl, for transcripts."
        )
    from mnemogym.people.export import export as write

    folder: Any = getattr(run, "folder", run)
    return write(Path(folder).expanduser(), file, questions)


def remarks(run: Run) -> list[str]:
    """Return what an import assumed or left out, and whether its run can be fitted."""
    from mnemogym.people.private import Private

    unfit, notes = run.record["unfit"], run.record["notes"]
    if token := run.record["private"]:
        notes = Private(run.folder, token).entries.get("notes", notes)
    verdict = f"The run cannot be fitted. {unfit}" if unfit else "The run can be fitted."
    return [*notes, verdict]


def _headings(given: str | Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys(filter(None, (str(heading).strip() for heading in listed(given)))))


def _by_column(given: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """Here None is a value, that of an empty cell."""
    return {name: [None] if v is None else listed(v) for name, v in (given or {}).items()}
