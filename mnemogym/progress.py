"""Progress, as suits a terminal, a notebook or a log file."""

import sys
from collections.abc import Iterable
from shutil import get_terminal_size
from typing import TypeVar

T = TypeVar("T")

_LOG_SECONDS = 30.0
_EVERY_ITEM = {"miniters": 1, "smoothing": 0}  # can update the line, and counts in the estimate


class _Log:
    """A file cannot redraw a line, so each update gets a new one."""

    def write(self, text: str) -> None:
        line = text.strip().removesuffix(", about 00:00 left")
        if line and not line.endswith("? left"):  # there is no estimate before the first item
            print(line, file=sys.stderr, flush=True)


def track(items: Iterable[T], total: int, description: str) -> Iterable[T]:
    """Yield the items, and show how many of `total` have come."""
    from tqdm import tqdm

    if sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"):
        width, height = get_terminal_size()  # tqdm draws nothing where a terminal reports 0 by 0
        return tqdm(items, description, total, ncols=width - 1, nrows=height, **_EVERY_ITEM)
    line = "{desc}: {n:,} of {total:,} in {elapsed}, about {remaining} left"
    slowly = {"mininterval": _LOG_SECONDS, **_EVERY_ITEM}
    return tqdm(items, description, total, file=_Log(), bar_format=line, **slowly)
