"""A tool's result as MCP carries it, and back."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from typing import Any
from urllib.parse import quote, unquote

from mcp import types
from pydantic_core import to_jsonable_python

from agentcore import Attachment

_OUTCOME = "agentcore/outcome"
"""MCP knows only success and failure. Under this key of `_meta`, our servers tell our clients more."""
_ATTACHED = "(attached)"
_DISTINCT_LENGTH = 32
"""Base64 that is shorter may be a part of any text."""


def read_result(result: types.CallToolResult) -> Any:
    """Decode a result as text, plain data, an Attachment, or a list of texts and Attachments."""
    parts = [read_block(block) for block in result.content]
    data = result.structured_content
    if payloads := [payload for block in result.content if (payload := _payload_of(block))]:
        parts = [_without_payloads(part, payloads) for part in parts]
        data = None if _repeats_content(data, result) else _without_payloads(data, payloads)
    texts = [part for part in parts if isinstance(part, str)]
    has_attachments = len(texts) < len(parts)
    if data is not None:
        if not parts:  # As for None or an empty list, which the SDK's servers wrap.
            return data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
        # Servers repeat their data as text for older clients, and wrap what is no object in one.
        forms = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
        repeated = [form for form in forms if _is_text_of(texts, form)]
        if not repeated:
            parts.append(json.dumps(data, ensure_ascii=False))
        elif not has_attachments:
            return repeated[0]
    return join_parts(parts)


def join_parts(parts: list[str | Attachment]) -> Any:
    """Return the parts as one text, as one Attachment, or else as the list that they are."""
    if all(isinstance(part, str) for part in parts):
        return "\n".join(map(str, parts))
    return parts if len(parts) > 1 else parts[0]


def error_text(result: types.CallToolResult) -> str:
    value = read_result(result)
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=repr)


def is_outcome_unknown(result: types.CallToolResult) -> bool:
    return (result.meta or {}).get(_OUTCOME) == "unknown"


def _is_text_of(texts: list[str], data: Any) -> bool:
    """Whether the texts are just `data`, or each is one of its items."""
    if texts in ([data], data):
        return True
    try:
        return [json.loads(text) for text in texts] in ([data], data)
    except (ValueError, RecursionError):
        return False


def _payload_of(block: types.ContentBlock) -> str | None:
    """Return the base64 of a block that is binary."""
    return getattr(block, "data", None) or getattr(getattr(block, "resource", None), "blob", None)


def _repeats_content(data: Any, result: types.CallToolResult) -> bool:
    """Whether structured content is only the result's blocks again, or one of them."""
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    [inner] = data.values() if isinstance(data, dict) and len(data) == 1 else [data]
    return inner == blocks or inner in blocks


def _without_payloads(value: Any, payloads: list[str]) -> Any:
    """Return a value without the base64 of its result's attachments, which a model would read as text."""
    if isinstance(value, dict):
        return {key: _without_payloads(item, payloads) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_payloads(item, payloads) for item in value]
    if isinstance(value, str):
        for payload in payloads:
            if value == payload or len(payload) >= _DISTINCT_LENGTH:
                value = value.replace(payload, _ATTACHED).replace(payload.replace("/", "\\/"), _ATTACHED)
    return value


def read_block(block: types.ContentBlock) -> str | Attachment:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):  # As text: a provider would fetch an attachment's URL.
        return f"{block.name}: {block.uri}" + (f" ({block.description})" if block.description else "")
    if not isinstance(block, types.EmbeddedResource):
        return _read_bytes(block.data, block.mime_type, None)
    return read_contents(block.resource)


def read_contents(resource: types.TextResourceContents | types.BlobResourceContents) -> str | Attachment:
    if isinstance(resource, types.TextResourceContents):
        return resource.text
    _, _, file_name = resource.uri.rpartition("/")
    return _read_bytes(resource.blob, resource.mime_type, unquote(file_name) or None)


def _read_bytes(encoded: str, media_type: str | None, name: str | None) -> str | Attachment:
    try:
        return Attachment.from_bytes(b64decode(encoded), media_type, name=name)
    except ValueError:  # The tool has run, so the rest of its result still counts.
        return f"[The server sent a file ({media_type}) that is damaged or too large.]"


def write_result(value: Any) -> types.CallToolResult:
    """Encode a result. Text stays as it is, attachments become their kind of content, and the rest JSON."""
    parts = list(value) if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, Attachment) for part in parts):
        return types.CallToolResult(content=[_write_block(part) for part in parts])
    text = _as_text(value)
    data = json.loads(text) if not isinstance(value, str) and text.startswith("{") else None
    content: list[types.ContentBlock] = [types.TextContent(text=text)]
    if data is None:
        return types.CallToolResult(content=content)
    return types.CallToolResult(content=content, structured_content=data)


def write_error(text: str, *, is_unknown: bool = False) -> types.CallToolResult:
    meta = {_OUTCOME: "unknown"} if is_unknown else None
    return types.CallToolResult(content=[_write_block(text)], is_error=True, _meta=meta)


def _write_block(part: Any) -> types.ContentBlock:
    if not isinstance(part, Attachment):
        return types.TextContent(text=_as_text(part))
    name = part.name or "file"
    kind = part.media_type
    if (data := part.data) is None:
        return types.ResourceLink(name=name, uri=part.url, mime_type=kind)
    encoded = b64encode(data).decode()
    if part.is_image:
        return types.ImageContent(data=encoded, mime_type=kind)
    if kind.startswith("audio/"):
        return types.AudioContent(data=encoded, mime_type=kind)
    blob = types.BlobResourceContents(uri=f"attachment:///{quote(name)}", blob=encoded, mime_type=kind)
    return types.EmbeddedResource(resource=blob)


def _as_text(value: Any) -> str:
    """Write a value as text or JSON. The tool has run, so no value is refused."""
    if not isinstance(value, str):
        try:
            value = json.dumps(value, ensure_ascii=False, default=_as_plain_data)
        except (TypeError, ValueError, RecursionError):
            value = json.dumps(str(value), ensure_ascii=False)
    return str(value).encode(errors="replace").decode()  # Half a surrogate pair would end the connection.


def _as_plain_data(value: object) -> Any:
    return to_jsonable_python(value, fallback=str)
