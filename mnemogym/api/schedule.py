"""`mnemogym.schedule`, and the reading of a user's own schedule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mnemogym.api import PathArgument, listed
from mnemogym.core.design import UNNAMED, Design, Drawer, Schedules
from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.files import as_csv, write_new
from mnemogym.settings import check_whole

if TYPE_CHECKING:
    import pandas as pd

ScheduleArgument: TypeAlias = "PathArgument | pd.DataFrame | Drawer | Mapping[str, Any]"

MAX_ROWS = 5_000_000


def schedule(
    env: str,
    *,
    participants: int | None = None,
    participant: int = 0,
    conditions: str | Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    out: PathArgument | None = None,
) -> pd.DataFrame:
    """List the trial sequence (schedule) that each participant gets, with one row per step.

    To run a design of your own, edit the table and pass it to `train`, `power` or `serve` as
    `schedule=`. In a task that adapts to the participant's choices, a session may end before its
    last row.

    Args:
        env: The environment ID, such as `EGO-Flesch-v0`.
        participants: Number of participants per condition. Default: one. If you give this, or
            several conditions, the table starts with the columns `condition`, `participant` and
            `trial`.
        participant: The index of the first participant to list.
        conditions: The conditions to list. Default: the experiment's first condition.
        options: Environment options; `mnemogym list ENV` lists them.
        seed: Random seed. A run with the same seed and options gets these schedules.
        out: The CSV file to create. In Python it is optional.
    """
    check_whole("participant", participant, 0, 2**31)
    names = listed(conditions) or [make_paradigm(env, options or {}).condition]
    count = 1 if participants is None else participants
    design = Design(env, options or {}, names, count, seed)
    design.check()
    if design.steps > MAX_ROWS:
        raise UsageError(
            f"These schedules would have {design.steps:,} rows, and the limit is {MAX_ROWS:,}. "
            "Ask for fewer `participants=`."
        )

    import pandas as pd

    numbers = range(participant, participant + count)
    sessions = {
        (condition, number): pd.DataFrame(session)
        for condition in design.conditions
        for number, session in zip(numbers, design.schedules(condition, numbers), strict=True)
    }
    table = pd.concat(sessions, names=["condition", "participant", "trial"])
    table = table.reset_index(drop=participants is None and len(sessions) == 1)
    if out is not None:
        write_new(Path(out).expanduser(), as_csv(table))
    return table


def hand_made(
    given: ScheduleArgument | None,
    env: str,
    options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Schedules | None:
    """Check the `schedule` argument of a function. With `progress`, print what was assumed."""
    if given is None or isinstance(given, Schedules):
        return given
    paradigm = make_paradigm(env, options or {})
    by_condition = isinstance(given, Mapping) and "phase" not in given
    sources: dict[str, Any] = {}
    notes: list[str] = []
    drawn = False
    for name, each in given.items() if by_condition else [(UNNAMED, given)]:  # type: ignore[union-attr]
        if callable(each):
            sources[name] = each
            continue
        read = _read(each, paradigm, str(name) if by_condition else None, notes)
        if read.options:
            return _widened(given, env, options or {}, read.options, progress)
        sources, drawn = {**sources, **read.sources}, drawn or read.drawn
    if not sources:
        raise UsageError("`schedule=` names no condition. Give it at least one.")
    for note in dict.fromkeys(notes) if progress else ():
        print(f"Schedule: {note}")
    return Schedules(sources, drawn=drawn)


def _widened(
    given: Any, env: str, options: Mapping[str, Any], needed: Mapping[str, Any], progress: bool
) -> Schedules:
    """Read a schedule again, with the environment options that it turned out to need."""
    words = ", ".join(f"{name}={value}" for name, value in needed.items())
    if progress:
        print(f"Schedule: It needs {words}, and the run has that option.")
    made = hand_made(given, env, {**options, **needed}, progress)
    assert made is not None
    return replace(made, options={**needed, **made.options})


def _read(given: Any, paradigm: Paradigm, condition: str | None, notes: list[str]) -> Schedules:
    import pandas as pd

    from mnemogym.people.schedules import read_schedule

    if hasattr(given, "record"):
        raise UsageError(
            "`schedule=` takes a table, not a run. Export the run, and give that file."
        )
    source = Path(given).expanduser() if isinstance(given, str | PathLike) else pd.DataFrame(given)
    return read_schedule(source, paradigm, condition, notes)
