"""Plain copies of the files that changed while a command ran, made before an undo takes those changes back.

Nothing tells a command's write from what a person has saved meanwhile, so any of them may be the person's.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path


class Backup:
    """One undo's copies. Its folder is made with the first of them, and stays until it is deleted."""

    def __init__(self, backups: Path, thread: str) -> None:
        self._parent = _folder_of(backups, thread)
        self.folder: Path | None = None

    def add(self, command: int, path: str, data: bytes) -> None:
        """Store a file as it was after the turn's command of that number. Raises OSError."""
        if self.folder is None:
            self._parent.mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M-"), dir=self._parent))
        copy = self.folder / f"command-{command}" / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def delete_backups(backups: Path, thread: str) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(_folder_of(backups, thread))


def _folder_of(backups: Path, thread: str) -> Path:
    return backups / sha256(thread.encode(errors="replace")).hexdigest()[:12]
