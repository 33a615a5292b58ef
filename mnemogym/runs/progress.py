"""Progress, as suits a terminal, a notebook or a log file."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

_LOG_SECONDS = 30.0
_NOTEBOOK_SECONDS = 0.25


def track(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield the items, and show how many of `total` have come."""
    if "ipykernel" in sys.modules and type(sys.stderr).__module__.startswith("ipykernel"):
        from IPython.display import Pretty, display

        line = display(Pretty(f"{description}: 0 of {total:,}"), display_id=True)
        for item, text in _lines(items, total, description, _NOTEBOOK_SECONDS):
            if text:
                line.update(Pretty(text))
            yield item
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True)) as progress:
            yield from progress.track(items, total, description=description)
    else:
        for item, text in _lines(items, total, description, _LOG_SECONDS):
            if text:
                print(text, file=sys.stderr, flush=True)
            yield item


def _lines(
    items: Iterable[T], total: int, description: str, seconds: float
) -> Iterator[tuple[T, str]]:
    """Pair each item with a line on the progress, which is empty unless one is due."""
    began = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        now, text = time.monotonic(), ""
        if done == total or now - shown >= seconds:
            shown = now
            text = f"{description}: {done:,} of {total:,} in {_clock(now - began)}"
            if done < total:
                text += f", about {_clock((now - began) * (total - done) / done)} left"
        yield item, text


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
