"""Reads a server's lists, page by page. A tool that is described oddly is mended or left out."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import types
from mcp.shared.exceptions import MCPError
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from agentcore.schemas import mend_keywords

PageT = TypeVar("PageT", bound=types.PaginatedResult)

_MAX_PAGES = 1000
_HINTS = ("readOnlyHint", "idempotentHint")


async def all_pages(fetch: Callable[..., Awaitable[PageT]], *, is_optional: bool = False) -> list[PageT]:
    """Call one of the client's `list_` methods until its last page. The server may lack an optional one."""
    pages = []
    cursor = None
    for _ in range(_MAX_PAGES):
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if is_optional and error.code == types.METHOD_NOT_FOUND:
                return []
            raise
        pages.append(page)
        if not page.next_cursor:
            return pages
        if page.next_cursor == cursor:
            break
        cursor = page.next_cursor
    raise MCPError(types.INTERNAL_ERROR, "its list has no last page")


class ToolSieve:
    """Middleware for the SDK's client, which would refuse a whole list of tools over one of them."""

    def __init__(self) -> None:
        self.left_out: list[tuple[str, str]] = []
        """The name of each tool that cannot be used, and the reason."""

    async def __call__(self, message: Any, send: Callable[[Any], Any]) -> Any:
        page = await send(message)
        if message.method != "tools/list" or not isinstance(listed := page.get("tools") or [], list):
            return page
        kept = []
        for given in map(_as_object, listed):
            tool = _mended(given)
            if _as_object(given.get("execution")).get("taskSupport") == "required":
                self.left_out.append((str(tool["name"]), "it runs only as a task"))
            elif problem := _problem_of(tool, page, message.context.protocol_version):
                self.left_out.append((str(tool["name"]), problem))
            else:
                kept.append(tool)
        return {**page, "tools": kept}


def _mended(tool: dict[str, Any]) -> dict[str, Any]:
    """Return just the parts of a tool that are used, so that no other can spoil it."""
    annotations = _as_object(tool.get("annotations"))
    schema = tool.get("inputSchema") or {}
    if isinstance(schema, dict):
        given = mend_keywords(schema)  # The SDK checks the root's keywords.
        if isinstance(given.get("type"), list) and "object" in given["type"]:
            del given["type"]
        schema = {"type": "object", **given}
    descriptions = (tool.get("description"), tool.get("title"), annotations.get("title"))
    return {
        "name": tool.get("name"),
        "description": next((text for text in descriptions if text and isinstance(text, str)), ""),
        "inputSchema": schema,
        "annotations": {hint: annotations.get(hint) is True for hint in _HINTS},
    }


def _problem_of(tool: dict[str, Any], page: dict[str, Any], version: str) -> str | None:
    """Say why the SDK would refuse the page if it had only this tool."""
    try:
        validate_server_result("tools/list", version, {**page, "tools": [tool]})
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"][:1] == ("tools",):
                return f"{'.'.join(map(str, problem['loc'][2:]))}: {problem['msg']}"
    return None


def _as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
