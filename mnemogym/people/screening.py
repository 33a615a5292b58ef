"""Screening an import for dropouts, duplicate sessions, and rows that are not trials."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.people.cells import place
from mnemogym.people.layout import Layout, Selection
from mnemogym.people.rebuild import Rebuilt, SessionRows, sessions, usual_counts
from mnemogym.people.session import questions_if_skipping
from mnemogym.runs.trials import SESSION

# A row of fixation before each trial makes half of a phase's questions look missed.
_MOST_MISSED, _FEWEST_MISSED = 0.4, 20


def _sessions(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the condition and participant of each `_session`."""
    return rows[["_session", *SESSION]].drop_duplicates("_session").set_index("_session")


def _names(rows: pd.DataFrame) -> str:
    pairs = _sessions(rows).to_numpy()
    return ", ".join(f"{participant!r} in {condition}" for condition, participant in pairs)


def who_answered(trials: pd.DataFrame, left_out: list[str]) -> pd.DataFrame:
    """Leave out the sessions that have no response, which would score 0 in their group."""
    responses = trials.filter(["action", "rating", "correct"])
    if responses.columns.empty:
        return trials
    if responses.isna().all(axis=None):
        raise UsageError("No row has a response. Give the responses' heading with `columns=`.")
    # An export has all three columns, whichever of them it knows.
    trials = trials.drop(columns=responses.columns[responses.isna().all()])
    chosen = trials.filter(["action", "rating"])
    given = (trials[["correct"]] if chosen.columns.empty else chosen).notna().any(axis=1)
    answered = given.groupby(trials["_session"]).transform("any")
    if answered.all():
        return trials
    left_out.append(f"Left out, for giving no response: {_names(trials[~answered])}.")
    return trials[answered]


def countable(trials: pd.DataFrame, paradigm: Paradigm, left_out: list[str]) -> pd.DataFrame:
    """Leave out the sessions that are too short for their test to be found by counting."""
    numbers = trials.get(paradigm.TRIAL_COLUMN, trials["trial"])
    needed = {
        name: (usual_counts(replace(paradigm, condition=name)) or (0, 0))[0]
        for name in trials["condition"].unique()
    }
    found = numbers.groupby(trials["_session"]).transform("nunique")
    short = found < trials["condition"].map(needed)
    if short.all() or not short.any():
        return trials
    left_out.append(f"Dropouts, who are left out: {_names(trials[short])}.")
    return trials[~short]


def dropouts(rebuilt: Rebuilt, paradigm: Paradigm, notes: list[str]) -> pd.Series:
    """Flag each `_session` that has no response in the test, or that stopped early."""
    table = rebuilt.table
    tested = table["asked"] & (table["phase"] == "test")
    if not tested.any():
        notes.append("No question has the phase test, so there is no test accuracy.")
        tested = table["asked"]
    answered = tested & table["action" if "action" in table else "correct"].notna()
    asked, answers = (flags.groupby(table["_session"]).sum() for flags in (tested, answered))
    condition = _sessions(table)["condition"]
    if paradigm.responds and rebuilt.unfit:  # without a replay, a short session may be a whole one
        return answers == 0
    paradigms = {name: replace(paradigm, condition=name) for name in condition.unique()}
    steps = table["_session"].value_counts().sort_index()
    ended = pd.Series(steps.index.isin(rebuilt.ended), steps.index)
    counts = {k: questions_if_skipping(each) for k, each in paradigms.items() if each.responds}
    if any(each is not None for each in counts.values()):  # then steps do not tell who finished
        if not all(each and len(each) == 1 for each in counts.values()):
            notes.append(
                "Choices decide how many questions a session has, so a short one may be whole. "
                "Only those who answered nothing in the test are taken for dropouts."
            )
            return answers == 0
        limits = condition.map({name: min(each or ()) for name, each in counts.items()})
        return _short(table["asked"].groupby(table["_session"]).sum(), limits, ended, condition)
    if rebuilt.ended:
        limits = condition.map({name: each.n_steps() for name, each in paradigms.items()})
        return _short(steps, limits, ended, condition)
    if paradigm.responds:  # a miss may leave a later step of its trial without a question
        asked = steps
    usual = asked.groupby(condition).transform("quantile", 0.5, interpolation="higher")
    # Where the number of questions is itself drawn, only a clear shortfall counts.
    fixed = (asked == usual).groupby(condition).transform("mean") >= 0.5
    return (answers == 0) | (asked < usual.where(fixed, 0.75 * usual))


def _short(lengths: pd.Series, limits: pd.Series, ended: pd.Series, groups: pd.Series) -> pd.Series:
    """Flag the sessions that neither `ended` at a criterion nor reached the limit on trials.

    If several participants of a group share the longest length, that is taken as the lab's limit.
    """
    longest = (lengths == lengths.groupby(groups).transform("max")) & ~ended
    shared = longest & (longest.groupby(groups).transform("sum") > 1)
    return ~(ended | shared | (lengths >= limits))


def name_dropouts(
    table: pd.DataFrame, dropped: pd.Series, layout: Layout, notes: list[str], left_out: list[str]
) -> pd.DataFrame:
    """Add a note that lists the dropouts, and drop their rows if the user asked for that."""
    if not dropped.any():
        return table
    rows = table["_session"].map(dropped)
    if layout.exclude_dropouts and not dropped.all():
        left_out.append(f"Dropouts, who are left out: {_names(table[rows])}.")
        return table[~rows]
    notes.append(
        f"Dropouts, with no test or part of one, who still count: {_names(table[rows])}. "
        "Leave them out with `exclude_dropouts=`."
    )
    return table


def no_trials(silent: Sequence[tuple[pd.Index, str]]) -> str:
    """Return a hint on which rows may not be trials, and how to leave them out."""
    return (
        "Some rows seldom or never have a response or a right answer: "
        f"{'; '.join(words for _, words in silent)}. If they are no trials, leave them out with "
        "`where=`: name the values of the trials, with any that stands for a missed response."
    )


def check_silent(table: pd.DataFrame, selected: Selection, allow_missed: bool) -> None:
    """Refuse rows such as fixations, if they would be scored as errors."""
    counted = table["asked"] & (table["correct"].notna() | ("action" in table))
    if silent := [kind for kind in selected.silent if counted[table.index.isin(kind[0])].any()]:
        raise UsageError(no_trials(silent))
    if allow_missed or "p_action_1" in table:  # a missed rating is no error
        return
    missed = table["action"].isna() & counted if "action" in table else counted & False
    if len(selected.missed):
        missed |= table.index.isin(selected.missed) & counted
    if missed.sum() < _FEWEST_MISSED:
        return
    counts = pd.DataFrame({"missed": missed, "asked": counted}).groupby(table["phase"]).sum()
    for phase, count, asked in counts.itertuples():
        if count >= max(_FEWEST_MISSED, _MOST_MISSED * asked):
            first = (missed & (table["phase"] == phase)).idxmax()
            raise UsageError(
                f"In the phase {phase}, {count:,} of {asked:,} questions have no response, the "
                f"first in row {place(first)}. If they are fixations or other rows that are no "
                "trials, leave them out with `where=`. If another column has their responses, add "
                "it in `columns=`. If people did miss them, give `allow_missed=`."
            )


def check_copies(
    table: pd.DataFrame, paradigm: Paradigm, covariates: Sequence[str], notes: list[str]
) -> None:
    """Refuse a duplicate session, or only note it if the match could be a coincidence."""
    given = table.filter(["action", "correct", "response_time"])
    responses = given.to_numpy(float)
    answered = table.filter(["action", "correct"]).notna().any(axis=1).to_numpy()
    parts = []
    for session in sessions(table):
        if np.count_nonzero(answered[session.rows]) < 5:
            continue
        start, stop = session.rows.start, session.rows.stop
        middle = (start + stop) // 2
        halves = [slice(start, middle), slice(middle, stop)]  # a file that was joined to itself
        doubled = responses[halves[0]].tobytes() == responses[halves[1]].tobytes()
        parts += [replace(session, rows=rows) for rows in halves] if doubled else [session]
    if not _repeats(parts, responses):  # which spares most imports the hashing
        return
    shown = [name for name, column in paradigm.COLUMNS.items() if not column.derived]
    compared = table.filter(dict.fromkeys(["phase", *shown, *given, "p_action_1", *covariates]))
    hashes, twins = pd.util.hash_pandas_object(compared, index=False).to_numpy(), []
    for first, session in _repeats(parts, hashes):
        if _beyond_coincidence(table.iloc[session.rows]):
            starts = [place(table.index[each.rows.start]) for each in (session, first)]
            raise UsageError(
                f"From row {starts[0]}, {session} repeats what {first} did from row {starts[1]}. "
                "Delete the copy. If it is none, `keep=` a column in which they differ."
            )
        if answered[session.rows].sum() >= 20 and first.participant != session.participant:
            twins.append(f"{session.participant!r} and {first.participant!r}")
    if twins:
        notes.append(f"Identical sessions, which may be copies: {', '.join(twins[:20])}.")


def _repeats(parts: Sequence[SessionRows], values: Array) -> list[tuple[SessionRows, SessionRows]]:
    """Return the pairs of sessions in which the second's values are a prefix of the first's."""
    contents = [(values[part.rows].tobytes(), part) for part in parts]
    pairs = pairwise(sorted(contents, key=lambda each: each[0], reverse=True))
    return [(first, second) for (long, first), (short, second) in pairs if long.startswith(short)]


def _beyond_coincidence(rows: pd.DataFrame) -> bool:
    """Whether these responses vary too much for two people to share them by coincidence."""
    if "response_time" in rows and rows["response_time"].nunique() >= 5:
        return True
    varied = rows.filter(["action", "correct"]).dropna(axis=1, how="all").dropna()
    return bool((varied.diff().abs() > 0).sum().min() >= 20)


def on_responses(table: pd.DataFrame) -> list[str]:
    """Return the notes on missed and unscored questions, and on uneven sessions."""
    notes, asked = [], table["asked"]
    if "action" in table and (missed := (asked & table["action"].isna()).sum()):
        fate = "are left out" if "p_action_1" in table else "count as errors"
        notes.append(f"Missed responses, which {fate}: {missed:,}.")
    if unscored := (asked & table["correct"].isna()).sum():
        notes.append(f"Questions without a score, which accuracy leaves out: {unscored:,}.")
    sessions, lengths = _sessions(table), table["_session"].value_counts()
    if (lengths.groupby(sessions["condition"]).nunique() > 1).any():
        notes.append(f"Sessions differ in length: {lengths.min():,} to {lengths.max():,} rows.")
    if shared := (sessions["participant"].value_counts() > 1).sum():
        notes.append(
            f"Labels in several conditions, each taken as one person: {shared:,}. "
            "If they are different people, import with `between=`."
        )
    return notes
