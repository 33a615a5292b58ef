"""Ctrl-C and SIGTERM stop a command in the same way, whenever they come."""

import _thread
import atexit
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from traceback import walk_stack
from types import FrameType
from typing import Any

PATIENCE = 10.0  # seconds for which an import, or the clean-up after a signal, is left to finish


class _Stopper:
    """Turns a signal into one KeyboardInterrupt, at a moment when that is safe."""

    def __init__(self) -> None:
        self.number, self.first = 0, math.inf  # the first signal, and when it came
        self.deaf_until = math.inf
        self.retry: threading.Timer | None = None
        self.report_unraisable = sys.unraisablehook

    def handle(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        self.number, self.first = self.number or number, min(self.first, now)
        if now < self.deaf_until:
            return
        # An import that is cut short can print, fail as another error, or swallow the interrupt.
        files = (each.f_code.co_filename for each, _ in walk_stack(frame))
        if now < self.first + PATIENCE and any(f.startswith("<frozen importlib") for f in files):
            self._later()
            return
        self.deaf_until = now + PATIENCE
        raise KeyboardInterrupt(self.number)

    def unraisable(self, details: Any) -> None:
        """Python only prints what a finalizer or a callback raises, and then goes on."""
        if self.number and isinstance(details.exc_value, KeyboardInterrupt):
            self.deaf_until = time.monotonic() + 0.01  # until this hook has returned
            self._later()
        else:
            self.report_unraisable(details)

    def _later(self) -> None:
        self._cancel()
        self.retry = threading.Timer(0.05, _thread.interrupt_main, [self.number])
        self.retry.start()

    def _cancel(self) -> None:
        if self.retry:
            self.retry.cancel()

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            self.deaf_until = 0
            if self.number:
                self.handle(self.number, None)
            yield
        except Exception as error:
            if not self.number:
                raise
            raise KeyboardInterrupt(self.number) from error  # a library had wrapped it
        finally:
            self.deaf_until = time.monotonic() + PATIENCE
            self._cancel()


@contextmanager
def stoppable(until_exit: bool) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Take over both signals, and yield the context in which they raise KeyboardInterrupt.

    Args:
        until_exit: Keep the handlers afterwards, so that Python's own shutdown is not cut short.
    """
    stopper = _Stopper()
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
            sys.unraisablehook = stopper.unraisable
            # A shell makes its background jobs ignore Ctrl-C.
            background = signal.getsignal(signal.SIGINT) is signal.SIG_IGN
            for number in [signal.SIGTERM] if background else [signal.SIGTERM, signal.SIGINT]:
                restore.callback(signal.signal, number, signal.signal(number, stopper.handle))
                if until_exit:  # Python drops its handlers some time before it ends
                    atexit.register(signal.signal, number, signal.SIG_IGN)
        if until_exit:
            restore.pop_all()
        yield stopper.working
