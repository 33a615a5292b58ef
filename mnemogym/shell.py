"""Commands that are printed for a user to paste into a shell."""

import shlex
import sys
from collections.abc import Iterable


def shell_line(words: Iterable[object]) -> str:
    """Join words into a command, quoted for cmd.exe on Windows and for a POSIX shell elsewhere."""
    if sys.platform == "win32":
        import mslex  # subprocess.list2cmdline would leave &, ^ and % for cmd.exe to act on

        return mslex.join([*map(str, words)])
    return shlex.join(map(str, words))
