"""Reads an OpenAPI document from a URL or a file, in JSON or YAML, and finds what its references point to."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml

from agentcore import SettingError, ToolContext, ToolError, run_blocking
from agentcore.schemas import resolve_reference
from agentcore.text import decode

from ._sending import Request, send
from ._service import Policy, Preset, without_secrets

_MAX_BYTES = 20_000_000
_MAX_YAML_DEPTH = 200
_MAX_YAML_VALUES = 2_000_000
_MAX_REFERENCE_CHAIN = 50


class UnusableError(Exception):
    """One operation can't be a tool, for the reason given. The others still can."""


class Document:
    """A parsed OpenAPI 3.0 or 3.1 document. `name` is what errors call it."""

    def __init__(self, data: object, name: str) -> None:
        if isinstance(data, dict) and "swagger" in data:
            raise SettingError(f"{name} is Swagger 2. Convert it to OpenAPI 3.")
        if not isinstance(data, dict) or not re.match(r"3\.[01]\b", str(data.get("openapi"))):
            raise SettingError(f"{name} is no OpenAPI 3.0 or 3.1 document: it must state such an `openapi`.")
        self.root: dict[str, Any] = data
        self.name = name

    def target(self, reference: object) -> Any:
        """What one `$ref` points to."""
        if not isinstance(reference, str) or not reference.startswith("#/"):
            raise UnusableError(
                f"{str(reference)[:100]!r} is outside the document, so bundle it into one file"
            )
        node = resolve_reference(self.root, reference)
        if node is None:
            raise UnusableError(f"{reference[:100]!r} points to nothing")
        return node

    def object(self, node: Any) -> dict[str, Any]:
        """Return the object that a node is or refers to. A missing one reads as empty."""
        for _ in range(_MAX_REFERENCE_CHAIN):
            if node is None or node is True:
                return {}
            if not isinstance(node, dict):
                raise UnusableError(f"{str(node)[:40]!r} stands where an object should")
            if "$ref" not in node:
                return node
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            target = self.target(node["$ref"])
            node = {**target, **siblings} if isinstance(target, dict) else target
        raise UnusableError("its references go round in a circle")

    def objects(self, nodes: Any) -> list[dict[str, Any]]:
        return [self.object(node) for node in self.listed(nodes)]

    def listed(self, nodes: Any) -> list[Any]:
        """Return a node that should be a list. A missing one reads as empty."""
        if not isinstance(nodes, list | None):
            raise UnusableError(f"{str(nodes)[:40]!r} stands where a list should")
        return nodes or []


def from_mapping(data: Mapping[str, Any]) -> Document:
    try:
        return Document(_as_json(dict(data)), "The document")
    except (TypeError, RecursionError) as error:
        raise SettingError(f"The document can't be written as JSON ({error}). Give plain data.") from None


def from_file(path: str | os.PathLike[str]) -> Document:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return _parse(file.read(_MAX_BYTES + 1), os.fspath(path))
    except OSError as error:
        raise SettingError(
            f"{os.fspath(path)!r} can't be read ({error.strerror}). "
            "Give the path or the URL of an OpenAPI document, as in http:./api.yaml."
        ) from None


def from_url(url: str, presets: tuple[Preset, ...], policy: Policy) -> Document:
    """Fetch a document, sending the presets with the request."""
    texts = {preset: preset.prefix + preset.resolve(ToolContext()) for preset in presets}
    headers = {preset.name.lower(): text for preset, text in texts.items() if preset.place == "header"}
    query = {preset.name: text for preset, text in texts.items() if preset.place == "query"}
    request = Request("GET", url, headers, query)
    try:
        reply = run_blocking(send(request, replace(policy, max_bytes=_MAX_BYTES + 1), ToolContext()))
    except ToolError as error:
        raise SettingError(f"{without_secrets(url)} can't be fetched. {error}") from None
    if reply.status != 200 or (reply.flaw and len(reply.body) <= _MAX_BYTES):
        advice = "Pass its key in headers." if reply.status in (401, 403) else "Check the address."
        raise SettingError(
            f"{without_secrets(url)} can't be fetched: {reply.flaw or reply.status_line}. {advice}"
        )
    return _parse(bytes(reply.body), without_secrets(url))


def _parse(data: bytes, name: str) -> Document:
    """Read a document's bytes as JSON or YAML."""
    if len(data) > _MAX_BYTES:
        raise SettingError(f"{name} is over the limit of {_MAX_BYTES:,} bytes. Cut it to the paths you need.")
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        raise SettingError(f"{name} is not Unicode, at byte {error.start}. Save it as UTF-8.") from None
    if text.lstrip().startswith("<"):
        raise SettingError(f"{name} is a web page. Give the document itself, such as /openapi.json.")
    try:
        parsed = json.loads(text) if text.lstrip().startswith("{") else _read_yaml(text)
    except RecursionError:
        raise SettingError(f"{name} is nested too deeply. Use $ref for its inner schemas.") from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise SettingError(f"{name} can't be read as JSON or YAML: {' '.join(str(error).split())}") from None
    return Document(parsed, name)


def _as_json(data: object) -> Any:
    """Copy data as JSON has it: with text for keys, as in `200:`, and with no value shared."""
    try:
        return json.loads(json.dumps(data))
    except ValueError as error:
        raise TypeError(error) from None


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """YAML 1.2, as OpenAPI asks. To PyYAML's own 1.1, NO is false, 12:30 is 750 and 2024-01-02 is no text."""

    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def _read_yaml(text: str) -> Any:
    """Parse YAML, once it is known to be within the limits of depth and size.

    It is measured before it is built: depth would overflow the C loader's stack, and aliases multiply.
    """
    count = 0
    sizes: dict[str | None, int] = {}  # How many values each anchor stands for.
    opened: list[tuple[str | None, int]] = []  # The anchor of each open collection, and the count before it.
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 20
            count += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 1)
        if len(opened) > _MAX_YAML_DEPTH:
            raise RecursionError
        if count > _MAX_YAML_VALUES:
            raise ValueError(f"with its aliases it has over {_MAX_YAML_VALUES:,} values. Use $ref for them.")
    return _as_json(yaml.load(text, _Loader))
