"""The command line: it reads flags, calls the command's function, and prints."""

import io
import signal
import sys
import warnings
from collections.abc import Sequence

from mnemogym import __version__
from mnemogym.cli.signals import stoppable
from mnemogym.commands import COMMANDS
from mnemogym.errors import AgentError, NotInstalledError, UsageError, require, unknown
from mnemogym.flags import as_flags


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status. Without arguments, it is the whole program."""
    with stoppable(until_exit=arguments is None) as working, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _stop(f"Warning: {message}", 0)  # type: ignore
        try:
            with working():
                _run(*(sys.argv[1:] if arguments is None else arguments))
        except (UsageError, NotInstalledError) as error:
            return _stop(f"Error: {error}", 2)
        except AgentError as error:
            return _stop(f"Error: {error}", 1)
        except OSError as error:
            advice = "Finished work is kept: fix this and repeat the command."
            return _stop(f"Error: {error}. {advice}", 1)
        except MemoryError:
            return _stop("Error: Memory ran out. Finished work is kept: try fewer `jobs=`.", 1)
        except KeyboardInterrupt as stop:
            message = "Stopped. Finished work is kept, and the same command goes on from it."
            return _stop(message, 128 + (stop.args[0] if stop.args else signal.SIGINT))
    return 0


def _run(name: str = "--help", *words: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows has no minus sign, and no α
    if name != "--version":
        require("The command line")
    if name in ("-h", "--help"):
        print("usage: mnemogym COMMAND [--help]\n")
        print("\n".join(f"  {each:<14} {command.summary}" for each, command in COMMANDS.items()))
    elif name == "--version":
        print(f"mnemogym {__version__}")
    elif name in COMMANDS:
        from mnemogym.cli import output, parser

        output.function_of(name)(**parser.parse(name, words))
    else:
        raise unknown("command", name, COMMANDS)


def _stop(message: str, status: int) -> int:
    print(as_flags(message), file=sys.stderr)
    return status
