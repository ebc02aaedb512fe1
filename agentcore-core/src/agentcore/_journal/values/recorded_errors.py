"""Errors as records keep them: encoded apart, so that a record can be read without its error's class."""

from __future__ import annotations

from agentcore._contract.errors import AgentCoreError
from agentcore._journal.values.class_names import class_name
from agentcore._journal.values.codec import decode, encode
from agentcore._journal.values.exceptions import plain_exception
from agentcore._journal.values.kinds import StoredObject
from agentcore._toolkit.network.secrets import hide_url_secrets


def class_and_text(error: Exception) -> bytes:
    """An error's class and text, encoded. Its attributes are left out, since they may hold a key."""
    return encode(StoredObject(class_name(type(error)), [[hide_url_secrets(str(error))], {}]))


def class_and_plain_parts(error: Exception) -> bytes:
    """The same with its plain attributes, such as a status code, for code that will be given the error."""
    return encode(plain_exception(error))


def error_from(stored: bytes) -> Exception:
    """The error, or one that names it if this process lacks its class."""
    error = decode(stored, lenient=True)
    if isinstance(error, Exception):
        return error
    arguments, _ = error.data
    return AgentCoreError(f"{error.name}: {', '.join(map(str, arguments))}")
