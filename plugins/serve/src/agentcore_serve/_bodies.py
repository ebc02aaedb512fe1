"""Reads a request's JSON and its attachments, within the limits that all protocols share."""

from __future__ import annotations

import re
from base64 import b64decode
from itertools import islice
from typing import Any, TypeVar

import pydantic

from agentcore import Attachment

from ._failures import Failure, invalid_request

_MAX_JSON_ITEMS = 100_000
"""Of the keys and values in a body, at any depth. Parsed, each takes many times the memory of its text."""
# One key or value and the punctuation after it, in JSON without escaped quotes. It matches at any position,
# so that a search never backtracks.
_JSON_ITEM = re.compile(rb'(?:"[^"]*"?|[\[{]|[^"\[{][^"\[{,]*)[\s\]},:]*')
_DATA_URL = re.compile(r"data:[\w.+-]{1,60}/[\w.+-]{1,100}(?:;[\w-]+=[\w.-]+){0,3};base64,", re.ASCII)

_BodyT = TypeVar("_BodyT", bound=pydantic.BaseModel)


def read_body(kind: type[_BodyT], data: bytes) -> _BodyT:
    """Parse a request's JSON. Raises a Failure that names the first invalid field."""
    if _has_too_many_items(data):
        message = (
            f"The body has more than {_MAX_JSON_ITEMS:,} JSON keys and values. "
            "Send fewer messages, parts and fields."
        )
        raise invalid_request(message)
    try:
        return kind.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:100] or None
        raise invalid_request(f"{place or 'The body'}: {problem['msg']}.", place) from None


def _has_too_many_items(data: bytes) -> bool:
    """Count a body's keys and values as far as the limit, without building any."""
    if len(data) <= _MAX_JSON_ITEMS:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    return any(islice(_JSON_ITEM.finditer(unescaped), _MAX_JSON_ITEMS, None))


def read_attachment(url: str, name: str | None, place: str) -> dict[str, Any]:
    """Read an attachment from a data URL.

    A link is refused: it would be fetched from inside the server's network, or with its provider account.
    """
    try:
        head = _DATA_URL.match(url)
        if head and b64decode(url[head.end() :], validate=True):
            return Attachment.from_url(url, name=name).to_dict()
    except ValueError:
        pass
    message = "Send an image or a file itself, as data:TYPE;base64,DATA. Links are not fetched."
    raise Failure(400, "unsupported_parameter", message, place)
