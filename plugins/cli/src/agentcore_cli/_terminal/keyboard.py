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


@contextmanager
def unechoed() -> Iterator[None]:
    """An echoed key would move the cursor, and the next redraw would then erase the wrong lines."""
    if sys.platform == "win32" or not _is_ours():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    try:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def discard_typed() -> None:
    if sys.platform == "win32":
        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _is_ours() -> bool:
    """A job in the background is stopped if it changes the terminal."""
    try:
        return has_terminal() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False
