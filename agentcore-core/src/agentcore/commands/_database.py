"""What `--db` names: a SQLite file, a checkpointer's spec, or by default the user's own file."""

from __future__ import annotations

import os
import re

from agentcore._contract.errors import SettingError

_OTHER_SPEC = re.compile(r"(?!sqlite:.)[\w-]{2,}:")  # One letter is a drive.
_ADDRESS = re.compile(r"://|\b(host|dbname|password)\s*=", re.IGNORECASE)


def checkpointer_spec(db: str | None, *, may_create: bool = False) -> str:
    """The checkpointer's spec for the value of a --db flag: a SQLite file, a spec, or None.

    None is the user's own file, `agentcore/chats.db` under XDG_DATA_HOME, else LOCALAPPDATA, else
    ~/.local/share. Unless `may_create`, a file that is missing or empty is a SettingError, so that a mistyped
    path does not become a new database. No error quotes what may hold a password.
    """
    file = _users_file() if db is None else _file_in(db)
    if file is None:
        return str(db)
    if not (may_create or (os.path.isfile(file) and os.path.getsize(file))):
        place = "that address" if re.search("[=@]", db or "") else file
        raise SettingError(f"There are no threads at {place}. Check the path, or pass another with --db.")
    if db is None:
        try:
            os.makedirs(folder := os.path.dirname(file), mode=0o700, exist_ok=True)
        except OSError as error:
            raise SettingError(f"Cannot make {folder}: {error.strerror}. Pass --db PATH.") from None
    return f"sqlite:{file}"


def _users_file() -> str:
    base = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/share"
    return os.path.join(os.path.expanduser(base), "agentcore", "chats.db")


def _file_in(db: str) -> str | None:
    """None for the spec of another kind of checkpointer."""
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
