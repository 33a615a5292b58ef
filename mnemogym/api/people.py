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
    """Import your participants' trials as a run, for use with `evaluate`, `fit` and `power`.

    The data need the columns `participant` and `condition`, and one of two sets of others: `phase`
    and `correct`, which are enough for `evaluate`; or `action` and the columns of the schedule,
    which `fit` needs and `mnemogym list ENV` lists.

    File names and participant labels that could identify someone are never stored in the run. They
    are printed, and kept beside it in the folder `RUN.private/`.

    In Python, the run's `record["notes"]` lists what the import assumed or left out. If models
    cannot be fitted to the run, `record["unfit"]` says why.

    Args:
        trials: CSV, TSV or JSON files (also gzipped), xlsx or Parquet files, or folders of them. In
            Python, also a DataFrame.
        env: The ID of the experiment that the participants took, such as `EGO-Flesch-v0`.
        columns: Map a mnemogym column to the heading in your file, as in `{"action": "accepted"}`.
            If a column has several headings, each row uses the one that is filled in. An empty
            heading makes the import ignore that column.
        conditions: Map your condition labels to mnemogym's, as in `{"INT": "interleaved"}`. A
            single name without a label sets the condition of every row.
        recode: Map your values in a column to mnemogym's, as in `{"action": {"f": 0, "j": 1}}`.
        name: A file name pattern from which columns are read, as in
            `"sub-{participant}_{condition}.csv"`. `*` matches any text.
        where: Keep only the rows that match in every named column. A column may have several
            accepted values.
        exclude: Drop the rows that match in any named column. A column may have several rejected
            values.
        constant: Set a mnemogym column to the same value in every row, as in `{"phase": "test"}`.
        keep: Extra columns of your file to keep as covariates, such as age.
        keep_labels: Store all participant labels unchanged. By default a label that could identify
            someone, such as a recruitment ID, is replaced by a pseudonym, and `RUN.key.csv` maps
            one to the other.
        pseudonyms: Replace every participant label by a pseudonym. Use it for labels such as
            initials or SONA codes.
        exclude_dropouts: Drop participants who did not finish. By default they are kept, and listed
            in a note.
        allow_missed: Accept a phase in which 40% or more of the trials have no response. By default
            that is an error, because such rows are usually fixation screens.
        options: The environment options in which your design differs from the default.
        rating_scale: For revaluation (`EGO-Momennejad-v0`), the ends of your rating scale: the
            ratings that mean a definite preference for action 0 and for action 1.
        time_unit: The unit of your response times, if it cannot be inferred from their size. The
            run stores seconds.
        between: Treat the same participant label in two conditions as two different people (a
            between-subjects design).
        sheet: The worksheet to read, if several in a workbook contain trials.
        encoding: The text encoding, such as `cp1250`, if it is not UTF-8, UTF-16 or Windows-1252.
        out: The run's folder; a temporary one if left out.
        progress: Print notes on what the import assumed or left out.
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
    """Import a public dataset of human choices as a run, for `evaluate`, `fit` and `power`.

    Args:
        name: The dataset: `beukers2024`, `beukers2024-all`, `flesch2018-1a`, `flesch2018-1b`,
            `zhou2023`, `collins2012`, `collins2014`, `eisenberg2019` or `kool2016`.
        source: A local copy of the authors' repository, whose files may be gzipped. By default the
            files are downloaded once and cached.
        seed: Random seed for filling in what the dataset does not record: stories that had no
            question, and the payoffs of unchosen options.
        out: The run's folder; a temporary one if left out.
        progress: Show the download's progress, the credit, the licence and the import's notes.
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
    """Export the trials of a run or a sweep to a single file.

    Response times are in seconds.

    Args:
        run: The folder of a run or a sweep. In Python, also what `train` or `sweep` returned.
        out: The file to create. A `.csv` file gets one row per step. A `.jsonl` file gets a text
            transcript of each session, with every choice between `<<` and `>>`.
        questions: In a CSV file, keep only the steps that ask for a response.

    Returns:
        The number of rows or transcripts written.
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
    """Return a list of values for each column. None is a value here: it matches an empty cell."""
    return {name: [None] if v is None else listed(v) for name, v in (given or {}).items()}
