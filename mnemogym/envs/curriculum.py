"""Curricula: the order in which two contexts are trained, written as blocks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from mnemogym.envs.batch import BatchParadigm, Streams, joined
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.settings import setting

MAX_TRIALS = 100_000
_HELP = (
    "Write blocks such as 'short=(A20 B20)x3 I40': A and B are the two contexts, I alternates "
    "them, R shuffles equal numbers of both, and (...)xN repeats. Separate curricula with ';'."
)
_BLOCK = r"[ABIR]\d{1,9}"


@dataclass(frozen=True)
class CurriculumParadigm(BatchParadigm):
    """A paradigm whose conditions are curricula, to which users can add their own."""

    CURRICULA: ClassVar[Mapping[str, str]]  # the blocks of each built-in condition

    curriculum: str = setting("", f"Custom curricula, added as conditions. {_HELP}")

    def conditions(self) -> tuple[str, ...]:
        own = _named(self.curriculum)
        if taken := [name for name in own if name in self.CURRICULA]:
            raise UsageError(f"The curriculum name {taken[0]!r} is built in. Choose another.")
        return (*own, *self.CONDITIONS)

    def blocks(self) -> list[tuple[str, int]]:
        """Return the condition's blocks, each as its letter and its number of trials."""
        return _blocks({**self.CURRICULA, **_named(self.curriculum)}[self.condition])

    @property
    def n_training(self) -> int:
        return sum(count for _, count in self.blocks())

    def draw_contexts(self, streams: Streams, contexts: int = 2) -> Array:
        """Return the context of each training trial, as a column of a batch.

        Where there are more than two, each new A or B block moves on by two.
        """
        parts, following = [], {"A": 0, "B": 1}
        for kind, count in self.blocks():
            if kind in following:
                part = np.full(count, following[kind] % contexts)
                following[kind] += 2
            else:
                part = np.arange(count) % contexts
            parts.append(streams.shuffled(part) if kind == "R" else part.astype(np.int8)[:, None])
        return joined(*parts)


@cache
def _named(curricula: str) -> dict[str, str]:
    named = {}
    for entry in filter(str.strip, curricula.split(";")):
        name, _, text = entry.rpartition("=")
        name = name.strip() or "custom"
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name) or name in named:
            raise UsageError(
                f"Cannot name a curriculum {name!r}. Give each its own name, of at most 40 "
                "lower-case letters, digits, '-' and '_'."
            )
        _blocks(text)
        named[name] = text
    return named


@cache
def _blocks(text: str) -> list[tuple[str, int]]:
    compact = re.sub(r"[\s,]+", "", text.upper())
    group = rf"({_BLOCK})|\(((?:{_BLOCK})+)\)[X*](\d{{1,9}})"
    if not re.fullmatch(rf"(?:{group})+", compact):
        raise UsageError(f"Cannot read the curriculum {text.strip()!r}. {_HELP}")
    groups = [
        ([(block[0], int(block[1:])) for block in re.findall(_BLOCK, one or many)], int(times or 1))
        for one, many, times in re.findall(group, compact)
    ]
    sizes = [count * times for blocks, times in groups for _, count in blocks]
    if min(sizes) < 1 or sum(sizes) > MAX_TRIALS:
        raise UsageError(
            f"The curriculum {text.strip()!r} has {sum(sizes):,} trials. Each block needs at "
            f"least 1, and the limit in all is {MAX_TRIALS:,}."
        )
    return [block for blocks, times in groups for block in blocks * times]
