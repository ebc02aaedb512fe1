"""Where a server's token comes from."""

from __future__ import annotations

import os
import secrets
import stat
import sys

from agentcore._contract.errors import SettingError
from agentcore._contract.text import decode
from agentcore._toolkit.network.secrets import check_key

_MAX_FILE_BYTES = 4096


def find_token(variable: str, file: str | os.PathLike[str] | None = None) -> str:
    """Return a server's token. If the user has set none, make one and print it to stderr.

    Args:
        variable: The environment variable that may hold the token.
        file: A file that holds it, as for `read_token`. It wins over the variable.

    Raises:
        SettingError: The file or the variable holds no usable token.
    """
    if file is not None:
        return read_token(file)
    if token := check_key(os.environ.get(variable), variable):
        return token
    token = secrets.token_urlsafe(32)
    print(f"Token: {token}\nIt lasts until the server stops. To keep one, set {variable}.", file=sys.stderr)
    return token


def read_token(file: str | os.PathLike[str]) -> str:
    """Return the token in a file that only its owner can use.

    Raises:
        SettingError: The file cannot be read, is open to other users, or holds no token. The message quotes
            nothing of its content.
    """
    try:
        with open(os.path.expanduser(file), "rb") as opened:
            mode = os.fstat(opened.fileno()).st_mode
            data = opened.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingError(f"Cannot read the token in {file}: {error.strerror}. Check the path.") from None
    if os.name == "posix" and stat.S_ISREG(mode) and mode & 0o077:
        raise SettingError(f"Other users can read or change {file}. Run: chmod 600 {file}")
    if len(data) > _MAX_FILE_BYTES:
        raise SettingError(f"{file} is too large to be a token. Put the token alone in it.")
    if token := check_key(decode(data, "replace"), str(file)):
        return token
    raise SettingError(f"{file} is empty. Put the token in it.")
