"""A session in words: what a participant saw on each step, and no more."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mnemogym.envs.paradigm import Paradigm, View
from mnemogym.interface import MAX_OPTIONS

Row = Mapping[str, Any]
"""One step's `info`, as a single environment or `Sessions.row` gives it."""

END = View("The session is over.")
_KEYS = "BCDFGHJKLMNPQRSTVWXZ"  # no letter that is a word, nor Y beside N


class Narrator:
    """Describes one session in text, with random names for the stimuli and random answer keys.

    The text holds only what a participant saw. `narrator.text(*env.unwrapped.rows())` describes an
    environment's current step.

    Args:
        paradigm: The experiment, such as `env.unwrapped.paradigm`.
        rng: Samples the names and the keys. Do not pass the environment's generator.

    Attributes:
        keys: The letters that stand for the actions.
        instructions: What a participant reads before the first step.
    """

    def __init__(self, paradigm: Paradigm, rng: np.random.Generator):
        self.paradigm = paradigm
        task = paradigm.task()
        self.keys = tuple(_KEYS[i] for i in rng.choice(len(_KEYS), task.n_options, replace=False))
        *others, last = self.keys
        how = f"{others[0]} for the first option or {last} for the second"
        if len(others) > 1:
            how = f"the key of an option: {', '.join(others)} or {last}"
        self.instructions = _unmarked(
            f"{paradigm.instructions()} Answer each question by pressing {how}.\n"
        )
        self._earns = task.goal == "earn"
        self._names = {"names": int(rng.integers(2**32))}

    def view(self, row: Row | None, before: Row | None, missed: bool = False) -> View:
        """Return what is on the screen before the answer to a step. No image is drawn.

        As in an observation, its `feedback` is what followed the step before. Its `notice` is
        empty unless it is new.

        Args:
            row: The step; None after the last.
            before: The step before, read after its action was taken; None on the first.
            missed: Whether a person gave no response there. A choice not made has no outcome.
        """
        view = on_screen(self.paradigm, row, before, self._names)
        return replace(view, feedback=None) if missed and self._earns else view

    def text(self, row: Row | None, before: Row | None, missed: bool = False) -> str:
        """Return the same `view` as lines of text."""
        return as_text(self.view(row, before, missed), self.keys)


def view_of(paradigm: Paradigm, row: Row) -> View:
    """Return a step's view. In a session that responds, only an answer brings feedback."""
    view = paradigm.view(row)
    return replace(view, feedback=None) if paradigm.responds and row["action"] < 0 else view


def on_screen(paradigm: Paradigm, row: Row | None, before: Row | None, names: Row) -> View:
    """Return a step's view, with the feedback on the step before, and its notice if that is new."""
    view = END if row is None else paradigm.view({**row, **names})
    last = View("") if before is None else view_of(paradigm, {**before, **names})
    notice = "" if view.notice == last.notice else view.notice
    return replace(view, feedback=last.feedback, notice=notice)


def render(paradigm: Paradigm, row: Row | None, before: Row | None, action: int, mode: str) -> Any:
    """Return a step as Gymnasium's `render` does. `action` was taken on the step before."""
    view = on_screen(paradigm, row, before, {})
    if mode == "ansi":
        return as_text(view)
    from mnemogym.envs import screen  # Pillow is slow to import

    return screen.as_image(view, None if before is None else view_of(paradigm, before), action)


def as_text(view: View, keys: Sequence[object] = range(MAX_OPTIONS)) -> str:
    """Describe a step, after the feedback on the step before it."""
    lines = [f"Feedback: {view.feedback.text}"] if view.feedback else []
    if view.notice:
        lines.append(view.notice)
    if view.stimulus is None:
        lines.append(view.prompt)
    elif view.options:
        lines += [f"You see: {view.stimulus.text}", view.prompt]
    else:
        lines.append(f"{view.prompt} {view.stimulus.text}")
    if view.options:
        lines.append("    ".join(f"[{keys[i]}] {tile.text}" for i, tile in enumerate(view.options)))
    return _unmarked("\n".join(lines) + "\n")


def _unmarked(text: str) -> str:
    """Break up any << or >>, which in a transcript are the marks of a choice."""
    return re.sub(r"<(?=<)|>(?=>)", r"\g<0> ", text)
