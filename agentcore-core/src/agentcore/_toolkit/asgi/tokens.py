"""Where a server's token comes from."""

from __future__ import annotations

import os
import secrets
import stat
import sys

from agentcore._contract.errors import SettingError
from agentcore.network import check_key
from agentcore.text import decode

_LARGEST_FILE = 4096


def find_token(variable: str, file: str | os.PathLike[str] | None = None) -> str:
    """The token in `file`, else in the environment `variable`, else a new one, printed once to stderr."""
    if file is not None:
        return read_token(file)
    if token := check_key(os.environ.get(variable), variable):
        return token
    token = secrets.token_urlsafe(32)
    print(f"Token: {token}\nIt lasts until the server stops. To keep one, set {variable}.", file=sys.stderr)
    return token


def read_token(file: str | os.PathLike[str]) -> str:
    """The token in a file that only its owner can use. Any other file is a SettingError that quotes none."""
    try:
        with open(os.path.expanduser(file), "rb") as opened:
            mode, data = os.fstat(opened.fileno()).st_mode, opened.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise SettingError(f"Cannot read the token in {file}: {error.strerror}. Check the path.") from None
    if os.name == "posix" and stat.S_ISREG(mode) and mode & 0o077:
        raise SettingError(f"Other users can read or change {file}. Run: chmod 600 {file}")
    if len(data) > _LARGEST_FILE:
        raise SettingError(f"{file} is too large to be a token. Put the token alone in it.")
    if token := check_key(decode(data, "replace"), str(file)):
        return token
    raise SettingError(f"{file} is empty. Put the token in it.")
