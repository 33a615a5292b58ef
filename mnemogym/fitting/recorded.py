"""A run's sessions, as a model needs them to walk in a participant's steps."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.parquet as pq

from mnemogym.envs.paradigm import Schedule
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.runs.run import Run

MAX_STEPS = 5_000_000  # of all sessions together


@dataclass(frozen=True)
class Recorded:
    """One session. Each array has one entry a step.

    Attributes:
        trials: The numbers that the run gives the steps.
        actions: What the participant did; NaN where they did nothing.
        responses: What a model must predict: the action, or a rating of action 1 from 0 to 1.
        correct: The right action, or -1 where there is none.
    """

    participant: str
    condition: str
    schedule: Schedule
    trials: Array
    actions: Array
    responses: Array
    correct: Array

    @cached_property
    def answered(self) -> Array:
        """The steps that have a response."""
        return np.flatnonzero(~np.isnan(self.responses))

    @cached_property
    def choices(self) -> Array:
        """The responses on those steps."""
        return self.responses[self.answered]

    def first(self, choices: int) -> Self:
        """Return the session as far as this many responses."""
        end = self.answered[choices - 1] + 1
        return replace(
            self,
            schedule={name: values[:end] for name, values in self.schedule.items()},
            trials=self.trials[:end],
            actions=self.actions[:end],
            responses=self.responses[:end],
            correct=self.correct[:end],
        )


def read_sessions(run: Run) -> list[Recorded]:
    """Return every session that has a response, without any probes."""
    if unfit := run.record.get("unfit"):
        raise UsageError(f"{run.folder} cannot be fitted. {unfit} Import a fuller table.")
    if (steps := sum(map(_rows, run.trial_files()))) > MAX_STEPS:
        raise UsageError(
            f"{run.folder} has {steps:,} steps, and the limit for a fit is {MAX_STEPS:,}. "
            "Fit a run with fewer participants."
        )
    table = run.table()
    if "probe" in table:
        table = table[table["probe"] < 0]
    spanning = run.people or run.record["paired"]
    sessions = []
    for (condition, participant), rows in table.groupby(["condition", "participant"], sort=False):
        actions = rows["action"].where(rows["asked"]).to_numpy(float)
        ratings = rows["p_action_1"].to_numpy(float) if run.people else actions
        session = Recorded(
            str(participant) if spanning else f"{condition}/{participant}",
            condition,
            run.paradigm(condition).checked(rows),
            rows["trial"].to_numpy(),
            actions,
            np.where(np.isnan(ratings), actions, ratings),
            rows["correct_action"].to_numpy(),
        )
        if session.answered.size:
            sessions.append(session)
    if not sessions:
        raise UsageError(f"{run.folder} holds no response. Fit a run that does.")
    return sessions


def given_options(run: Run) -> dict[str, Any]:
    """Return the options that describe the design. The others are for a model's preset to set."""
    options = run.record["given_options"] if run.people else run.record["job"]["options"]
    return {name: value for name, value in options.items() if name != "condition"}


def odd_numbered(sessions: Sequence[Recorded]) -> Array:
    """Return whether each session's participant is odd-numbered.

    The number ends their label. Where a label ends otherwise, all are counted in order, from 0.
    """
    labels = list(dict.fromkeys(session.participant for session in sessions))
    ends = [re.search(r"\d$", label) for label in labels]
    numbers = [int(end[0]) for end in ends if end] if all(ends) else range(len(labels))
    odd = {label: number % 2 == 1 for label, number in zip(labels, numbers, strict=True)}
    return np.array([odd[session.participant] for session in sessions])


def fingerprint(sessions: Sequence[Recorded]) -> str:
    digest = hashlib.sha256()
    for session in sessions:
        digest.update(repr((session.participant, session.condition)).encode())
        for values in (*session.schedule.values(), np.nan_to_num(session.responses, nan=-1)):
            digest.update(values.tobytes())
    return digest.hexdigest()[:16]


def _rows(path: Path) -> int:
    return pq.read_metadata(path).num_rows
