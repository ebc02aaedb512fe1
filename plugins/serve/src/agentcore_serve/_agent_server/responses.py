"""The API's JSON responses, server-sent events and errors."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any, TypeAlias

from starlette.requests import Request
from starlette.responses import Response

from .._caller import Caller
from .._failures import Failure
from .._site import Site
from .requests import Page

Json: TypeAlias = dict[str, Any]
Routes: TypeAlias = Sequence[tuple[str, str, Callable[[Site, Request, Caller], Awaitable[Response]]]]
"""The method, the path and the handler of each route."""

to_json = json.JSONEncoder(separators=(",", ":")).encode


def json_response(data: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(data), headers=headers, media_type="application/json")


def no_content() -> Response:
    return Response(status_code=204)


def error_response(failure: Failure) -> Response:
    """Render a failure. This API has 422 for a bad request."""
    status = 422 if failure.status == 400 else failure.status
    body = to_json({"detail": failure.message, "code": failure.code})
    return Response(body, status, failure.headers, media_type="application/json")


def error_json(failure: Failure) -> Json:
    """A failure as the clients read it in a stream, or in the result of a run."""
    return {"error": failure.code, "message": failure.message}


def frame(event: str, data: object) -> str:
    """A server-sent event without the blank line that ends it, so that an id can still follow."""
    return f"event: {event}\ndata: {to_json(data)}\n"


def sent_together(frames: Sequence[str], id: str | None) -> bytes:
    """Join some frames. Only the last has the id, so that a client which rejoins misses none of them."""
    ending = "\n" if id is None else f"id: {id}\n\n"
    return ("\n".join(frames) + ending).encode()


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="microseconds")


def selected(item: Json, fields: Sequence[str] | None) -> Json:
    """The fields that a client has asked for, or else all."""
    return {field: item.get(field) for field in fields} if fields else item


def page_response(items: Sequence[Json], page: Page) -> Response:
    """Respond with one page of a search, and with the offset of the next if there is one."""
    if field := page.sort_by:
        items = sorted(items, key=lambda item: item[field] or "", reverse=page.sort_order != "asc")
    end = page.offset + page.limit
    headers = {"x-pagination-next": str(end)} if end < len(items) else {}
    return json_response([selected(item, page.select) for item in items[page.offset : end]], headers)


def contains(whole: Any, wanted: Mapping[str, Any]) -> bool:
    """Whether a dict has each of the wanted keys, with an equal value."""
    given = whole if isinstance(whole, dict) else {}
    return all(key in given and given[key] == value for key, value in wanted.items())
