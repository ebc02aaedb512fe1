"""What `--db` names: a SQLite file, a checkpointer's spec, or by default the user's own file."""

from __future__ import annotations

import os
import re

from agentcore._contract.errors import SettingError

_OTHER_SPEC = re.compile(r"(?!sqlite:.)[\w-]{2,}:")  # One letter is a drive.
_ADDRESS = re.compile(r"://|\b(host|dbname|password)\s*=", re.IGNORECASE)


def checkpointer_spec(db: str | None, *, may_create: bool = False) -> str:
    """Return the checkpointer's spec for the value of a --db flag.

    Args:
        db: A SQLite file, a spec, or None for the user's own file. That is `agentcore/chats.db` under
            XDG_DATA_HOME, else LOCALAPPDATA, else ~/.local/share.
        may_create: Whether the file may be missing or empty. By default it may not, so that a mistyped path
            does not become a new database.

    Raises:
        SettingError: The value is empty or malformed, or the file has no threads. No message quotes what may
            hold a password.
    """
    file = _default_file() if db is None else _file_in(db)
    if file is None:
        return str(db)
    has_content = os.path.isfile(file) and os.path.getsize(file) > 0
    if not (may_create or has_content):
        place = "that address" if re.search("[=@]", db or "") else file
        raise SettingError(f"There are no threads at {place}. Check the path, or pass another with --db.")
    if db is None:
        folder = os.path.dirname(file)
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError as error:
            raise SettingError(f"Cannot make {folder}: {error.strerror}. Pass --db PATH.") from None
    return f"sqlite:{file}"


def _default_file() -> str:
    base = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/share"
    return os.path.join(os.path.expanduser(base), "agentcore", "chats.db")


def _file_in(db: str) -> str | None:
    """Return the SQLite file that --db names, or None if it is the spec of another kind of checkpointer."""
    if not db.strip():  # Likely an unset shell variable.
        raise SettingError("--db is empty. Give a SQLite file or a checkpointer's spec, or leave it out.")
    if os.path.exists(db):
        return db
    if _OTHER_SPEC.match(db):
        return None
    path = os.path.expanduser(db.removeprefix("sqlite:"))
    if _ADDRESS.search(path) and not os.path.exists(path):
        raise SettingError(
            "--db looks like a server's address, but does not start as a checkpointer's spec does. Write "
            "postgres://USER@HOST/DATABASE, or 'postgres:host=HOST dbname=DATABASE'."
        )
    return path
