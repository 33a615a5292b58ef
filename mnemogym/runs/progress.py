"""Progress, as suits a terminal, a notebook or a log file."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_LOG_SECONDS = 30.0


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
        return tqdm(items, description, total, miniters=1, smoothing=0, dynamic_ncols=True)
    line = "{desc}: {n:,} of {total:,} in {elapsed}, about {remaining} left"
    slowly = {"mininterval": _LOG_SECONDS, "miniters": 1, "smoothing": 0}
    return tqdm(items, description, total, file=_Log(), bar_format=line, **slowly)
