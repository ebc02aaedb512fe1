"""Files that only their owner may read: tokens, backups and reports."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from agentcore.text import decode

from ._errors import GovernanceError

File = str | os.PathLike[str]


@contextmanager
def new_private_file(path: File) -> Iterator[TextIO]:
    """Create a file that only its owner may read. It replaces none, and is removed if writing fails."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise GovernanceError(f"Cannot create {path}: {error.strerror}. Choose another path.") from None
    try:
        with open(descriptor, "w", encoding="utf-8", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        os.unlink(path)
        raise


def read_text(path: File) -> str:
    """Read a text file."""
    try:
        return decode(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise GovernanceError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise GovernanceError(f"Cannot read {path}, whose encoding is unclear. Save it as UTF-8.") from None
