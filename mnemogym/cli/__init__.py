"""The command line. Each command is a function named `main` in the module of its name."""

import io
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module

from mnemogym import __version__
from mnemogym.errors import AgentError, UsageError, unknown
from mnemogym.report.commands import as_flags

# The module of each command, and its line in the help. Only the one that is called is imported.
COMMANDS = {
    "train": ("train", "Play an agent through an experiment, into a run folder."),
    "evaluate": ("evaluate", "Hold runs to the published findings, and write a report."),
    "reproduce": ("reproduce", "Run a paper from end to end."),
    "compare": ("compare", "Rank agents by skill, likeness to people and prediction."),
    "sweep": ("sweep", "Search a grid of settings and options, or draw them at random."),
    "list": ("listing", "Show the environments, agents and papers, or one in detail."),
    "schedule": ("schedule", "Write participants' schedules as CSV."),
    "dataset": ("dataset", "Turn a public dataset of people into a run."),
    "import": ("importing", "Turn a table of people's trials into a run."),
    "export": ("export", "Write a run's trials as CSV, or its transcripts as JSON Lines."),
    "fit": ("fit", "Fit models to people's choices, and compare them."),
    "power": ("power", "Estimate how many participants an experiment needs."),
    "design": ("design", "Search for the curriculum that tells two models apart."),
    "serve": ("serve", "Run an experiment in participants' browsers."),
    "withdraw": ("withdraw", "Delete one person from a served run."),
    "play": ("play", "Take an experiment yourself."),
    "distill": ("distill", "Make a backbone for WiNN."),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows has no minus sign, and no α
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: mnemogym COMMAND [--help]\n")
        print("\n".join(f"  {command:<10} {line}" for command, (_, line) in COMMANDS.items()))
        return 0
    if name == "--version":
        print(f"mnemogym {__version__}")
        return 0
    try:
        if name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        with _as_a_program():
            _call(name, rest)
    except UsageError as error:
        return _stop(f"Error: {error}", 2)
    except AgentError as error:
        return _stop(f"Error: {error}", 1)
    except OSError as error:
        return _stop(f"Error: {error}. Finished work is kept: fix this and repeat the command.", 1)
    except MemoryError:
        return _stop("Error: Memory ran out. Finished work is kept: try fewer `jobs=`.", 1)
    except KeyboardInterrupt as stop:
        message = "Stopped. Finished work is kept, and the same command goes on from it."
        return _stop(message, 128 + (stop.args[0] if stop.args else signal.SIGINT))
    return 0


@contextmanager
def _as_a_program() -> Iterator[None]:
    """Stop on SIGTERM as on Ctrl-C, and show a warning without a line of source."""

    def terminate(number: int, frame: object) -> None:
        raise KeyboardInterrupt(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_: _stop(f"Warning: {message}", 0)  # type: ignore
        yield


def _call(name: str, arguments: list[str]) -> None:
    import tyro

    command = import_module(f"mnemogym.cli.{COMMANDS[name][0]}").main
    marks = (tyro.conf.OmitArgPrefixes, tyro.conf.UseAppendAction, tyro.conf.FlagCreatePairsOff)
    tyro.cli(command, prog=f"mnemogym {name}", args=arguments, config=marks)


def _stop(message: str, status: int) -> int:
    print(as_flags(message), file=sys.stderr)
    return status
