"""Runs a command within limits, and leaves none of its processes behind."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

MAX_OUTPUT_BYTES = 64 * 2**20
_POLL_SECONDS = 0.02
_DYING_SECONDS = 2

# Standard input is a pipe that only the agent's process holds. So it ends when that dies, however it dies,
# and the first subshell then kills the process group.
_WATCHED = """exec 3<&0 </dev/null
(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 &
exec "$0" -c "$1" 3<&-"""


def shell_arguments(command: str) -> list[str]:
    """The program and the arguments that run a command, in bash if the system has it."""
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    return ["/bin/sh", "-c", _WATCHED, shell, command]


class _Output:
    """The start and the end of what a command prints."""

    def __init__(self, limit: int) -> None:
        self._half = max(limit // 2, 1)
        self._start = b""
        self._end = b""
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self._half - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-self._half :]

    def __str__(self) -> str:
        left_out = self.size - len(self._start) - len(self._end)
        gap = f"\n[{left_out:,} bytes are left out.]\n".encode() if left_out else b""
        return (self._start + gap + self._end).decode(errors="replace")


def run(
    arguments: Sequence[str],
    *,
    folder: Path,
    environment: Mapping[str, str],
    timeout: float,
    max_output: int,
    is_cancelled: Callable[[], bool],
) -> str:
    """Run a program, and return what it printed, with a last line that says how it ended."""
    output = _Output(max_output)
    deadline = time.monotonic() + timeout
    with subprocess.Popen(
        arguments,
        cwd=folder,
        env=environment,
        start_new_session=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout is not None
        ending = ""
        try:
            while not ending and not _has_ended(process.pid):
                if not _read(process.stdout, output):
                    time.sleep(_POLL_SECONDS / 10)
                if is_cancelled():
                    ending = "It was stopped."
                elif time.monotonic() > deadline:
                    ending = f"It was killed at the limit of {timeout:g} s."
                elif output.size > MAX_OUTPUT_BYTES:
                    ending = f"It was killed for printing more than {MAX_OUTPUT_BYTES // 2**20} MiB."
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            # The pipe ends once all of the tree has died, so that nothing writes to the folder any more.
            deadline = time.monotonic() + _DYING_SECONDS
            while _read(process.stdout, output) and time.monotonic() < deadline:
                pass
    lines = [str(output).removesuffix("\n"), f"[{ending or f'Exit status {process.returncode}.'}]"]
    return "\n".join(filter(None, lines))


def _has_ended(pid: int) -> bool:
    """Whether a child has ended. It is not reaped, so its id cannot go to another process before the kill."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _read(pipe: IO[bytes], output: _Output) -> bool:
    """Take what the pipe has within a moment. Returns whether it is still open."""
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        if not selector.select(_POLL_SECONDS):
            return True
    data = os.read(pipe.fileno(), 2**16)
    output.add(data)
    return bool(data)
