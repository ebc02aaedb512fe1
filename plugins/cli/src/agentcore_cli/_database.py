"""What `--db` names: a SQLite file, a checkpointer's spec, or by default the user's own file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from agentcore import AgentCoreError, default_registry

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver

DB_HELP = "the threads' SQLite file, or a checkpointer's spec (default: one file per user)"

_SPEC = re.compile(r"[\w-]{2,}:")  # One letter is a drive.
_ADDRESS = re.compile(r"://|\b(host|dbname|password)\s*=", re.IGNORECASE)


def checkpointer_spec(given: str | None, *, may_create: bool) -> str:
    file = _file_of(given)
    if file is None:
        return str(given)
    if not may_create and is_missing(given):
        raise AgentCoreError(f"There are no threads at {file}. Check the path, or pass another with --db.")
    if given is None:
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise AgentCoreError(f"Cannot make {file.parent}: {error.strerror}. Pass --db PATH.") from None
    return f"sqlite:{file}"


def is_missing(given: str | None) -> bool:
    """Opening it would make a new database."""
    file = _file_of(given)
    return file is not None and not (file.exists() and file.stat().st_size)


@contextmanager
def opened(given: str | None, *, may_create: bool = False) -> Iterator[BaseCheckpointSaver]:
    with default_registry.checkpointers.build(checkpointer_spec(given, may_create=may_create)) as saver:
        yield saver


def _file_of(given: str | None) -> Path | None:
    if given is None:
        base = (
            os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".local/share"
        )
        return Path(base, "agentcore", "chats.db")
    is_spec = _SPEC.match(given) and not os.path.exists(given)
    path = (
        given.partition("sqlite:")[2] if is_spec and given.startswith("sqlite:") else "" if is_spec else given
    )
    if _ADDRESS.search(path) and not os.path.exists(path):  # Not quoted, since it may hold a password.
        raise AgentCoreError(
            "--db looks like a server's address, but does not start as a checkpointer's spec does. Write "
            "postgres://USER@HOST/DATABASE, or 'postgres:host=HOST dbname=DATABASE'."
        )
    return Path(os.path.expanduser(path)) if path else None
