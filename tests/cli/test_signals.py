"""A signal stops a command with one line, whatever the command is doing."""

import signal
import subprocess
import sys
import time

import pytest

from mnemogym.cli import output

TERM = "import signal; signal.raise_signal(signal.SIGTERM)"


@pytest.fixture
def stopped(cli, monkeypatch):
    """Run a function as a command's work, and check that a SIGTERM stopped it."""

    def run(work):
        monkeypatch.setattr(output, "function_of", lambda name: work)
        before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
        status, printed = cli("list")
        assert status == 143 and printed.startswith("Stopped.") and printed.count("\n") == 1
        assert before == (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT))

    return run


def linger():
    for _ in range(500):
        time.sleep(0.01)


def test_an_import_is_left_to_finish(stopped, module, monkeypatch, folder):
    module("heavy", f"{TERM}\nWHOLE = True")
    monkeypatch.syspath_prepend(folder)
    stopped(lambda: (__import__("heavy"), linger()))
    assert sys.modules["heavy"].WHOLE


def test_an_interrupt_that_a_library_wraps_is_still_a_stop(stopped):
    def work():
        try:
            exec(TERM)
        except KeyboardInterrupt:
            raise RuntimeError("A library's own error") from None

    stopped(work)


def test_an_interrupt_in_a_finalizer_is_not_lost(stopped):
    class Finalized:
        def __del__(self):
            exec(TERM)

    stopped(lambda: (Finalized() and None, linger()))


@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT])
def test_a_second_signal_does_not_cut_the_clean_up_short(stopped, second):
    cleaned = []

    def work():
        try:
            exec(TERM)
        finally:
            signal.raise_signal(second)
            cleaned.append(True)

    stopped(work)
    assert cleaned


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_does_not_cut_pythons_shutdown_short(name):
    program = f"""
import atexit, signal
from mnemogym.cli import main
atexit.register(lambda: signal.raise_signal(signal.{name}) or print("cleaned"))
raise SystemExit(main())
"""
    done = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"") and b"cleaned" in done.stdout
