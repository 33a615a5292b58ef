"""Reading a user's custom schedule, with the same code that reads people's trials."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from mnemogym.core.design import UNNAMED, Schedules
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.people.cells import convert, key, label, listing, plain, refuse
from mnemogym.people.layout import Layout, clues
from mnemogym.people.rebuild import counted_on, schedule_columns, sessions
from mnemogym.people.session import leaves_rows
from mnemogym.people.sheet import WHO, Source, Wanted, read_source
from mnemogym.people.trials import in_order, read_column
from mnemogym.people.trialwise import form_of
from mnemogym.runs.trials import SESSION

_PART = re.compile("run|session")  # headings that may also number the parts of one session


def read_schedule(
    source: Source, paradigm: Paradigm, condition: str | None, notes: list[str]
) -> Schedules:
    """Return a design, or only the `options` that it needs first. Assumptions go into `notes`.

    Args:
        condition: That of every row, whatever the table says.
    """
    names = [*SESSION, "trial", *paradigm.COLUMNS]
    marks = ["drawn"] if form_of(paradigm) else []
    sheet = read_source(source, Wanted([*names, *marks]), Layout())
    if "action" in map(key, sheet.unused) and leaves_rows(paradigm):
        raise UsageError(
            "This schedule has a column action, so it seems to hold only the rows that someone "
            "reached, and other choices would need the rest. Start from `mnemogym schedule`, or "
            "delete that column if these rows are the whole design."
        )
    notes += sheet.notes + [f"Columns left out: {listing(sheet.unused)}."] * bool(sheet.unused)
    table = pd.DataFrame(
        {
            name: convert(cells, label)
            if name in SESSION
            else read_column(cells, paradigm, Layout(), notes)
            for name, cells in sheet.cells.filter(names).items()
        }
    )
    _check_sessions(table, clues(sheet.cells, WHO), bool(sheet.unused))
    if "participant" not in table:
        table["participant"] = "0"
    if condition or "condition" not in table:
        table["condition"] = condition or UNNAMED
    table["condition"] = table["condition"].str.strip().str.lower()
    table["_row"] = np.arange(len(table))
    ordered = in_order(table, paradigm, notes if "trial" in table else [])
    if "trial" in table and not ordered["trial"].reindex(table.index).equals(table["trial"]):
        # Numbers that restart do not order the phases, and a design may begin with a test.
        starts = ordered.groupby(["_session", "phase"])["_row"].transform("min")
        refuse(
            starts.groupby(ordered["_session"]).diff() < 0,
            "begins a phase that usually comes later, and trial numbers restart in each phase. "
            "Number the steps through the whole session, in the order in which they are played.",
        )
    table = counted_on(ordered, paradigm, notes)
    columns, rows = schedule_columns(table, paradigm), table["_row"].to_numpy()
    if needed := paradigm.needed_options(columns):
        return Schedules({}, needed)
    design = defaultdict(list)
    for session in sorted(sessions(table), key=lambda session: rows[session.rows].min()):
        design[session.condition].append(session.checked(paradigm.checked, columns, table.index))
    drawn = "drawn" in sheet.cells and bool({"true", "1"} & {*convert(sheet.cells["drawn"], plain)})
    return Schedules(dict(design), drawn=drawn)


def _check_sessions(table: pd.DataFrame, people: Mapping[str, pd.Series], unused: bool) -> None:
    """Refuse a schedule in which a column that is not read may tell sessions apart."""
    within = [table.get(name, pd.Series("", table.index)) for name in SESSION]
    steps = table.filter([*SESSION, "phase", "trial"])
    numbered = "trial" in table and not steps.duplicated().any()
    fix = "Give the heading participant or condition to the column that tells sessions apart."
    for heading, cells in people.items():
        if numbered and ("participant" in table or _PART.match(key(heading))):
            continue
        codes = pd.Series(cells.factorize()[0], table.index).groupby(within)
        if (codes.nunique().between(2, codes.size() / 2)).any():
            raise UsageError(
                f"The schedule has several values of {heading} in one session. {fix} If it is one "
                "session, delete that column."
            )
    if unused and "phase" in table and "trial" not in table:
        tested = table["phase"] == "test"
        refuse(
            ~tested & tested.groupby(within).shift(fill_value=False),
            f"follows a test, and may begin another session. {fix} If they are one, number its "
            "steps in a column trial.",
        )
