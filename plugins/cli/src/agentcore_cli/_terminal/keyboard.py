"""What becomes of keys that are pressed while nothing is asked. Windows echoes none of them anyway."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from agentcore_cli._input import has_terminal

if sys.platform == "win32":
    import msvcrt
else:
    import os
    import termios
    import tty


@contextmanager
def unechoed() -> Iterator[None]:
    """Turn the terminal's echo off.

    An echoed key would move the cursor, and the next redraw would then erase the wrong lines.
    """
    if sys.platform == "win32" or not _is_in_foreground():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    silent = list(before)
    silent[tty.LFLAG] &= ~termios.ECHO
    try:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, silent)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def discard_typed() -> None:
    """Drop the keys that were pressed and not yet read."""
    if sys.platform == "win32":
        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _is_in_foreground() -> bool:
    """Whether this is the terminal's foreground job. Any other is stopped if it changes the terminal."""
    try:
        return has_terminal() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False
