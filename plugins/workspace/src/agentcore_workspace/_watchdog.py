"""Disarms what a command has left, if the agent's process dies before it can do that itself."""

from __future__ import annotations

import math
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agentcore_workspace._folder import Access, Entry, Folder
from agentcore_workspace._sandbox import disarm

# Standard input ends when the agent's process does. Until then, the watchdog is only a waiting shell.
_WAIT = 'read -r _; exec "$0" -m agentcore_workspace._watchdog "$1"'


@contextmanager
def watchdog(folder: Folder, before: Sequence[Entry], lock: int) -> Iterator[None]:
    """Watch over a block. After a death in it, the folder's `lock` stays held until the folder is safe."""
    with tempfile.TemporaryFile() as orders:
        pickle.dump((folder, [entry for entry in before if entry.access is not Access.WRITE]), orders)
        orders.seek(0)
        with subprocess.Popen(
            ["/bin/sh", "-c", _WAIT, sys.executable, str(orders.fileno())],
            cwd="/",  # Python imports from there, and the command may have written to the current folder.
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=(orders.fileno(), lock),
            start_new_session=True,
        ) as process:
            try:
                yield
            finally:
                process.kill()


def _main(descriptor: int) -> None:
    with open(descriptor, "rb") as orders:
        folder, before = pickle.load(orders)
    disarm(folder, before, list(folder.walk(limit=math.inf)))


if __name__ == "__main__":
    _main(int(sys.argv[1]))
