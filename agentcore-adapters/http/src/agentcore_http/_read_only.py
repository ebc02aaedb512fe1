"""Finds the fields that belong to replies alone, and so are neither shown nor required in a request."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ._document import Document, UnusableError

Path = tuple[str | None, ...]
"""The names that lead to a field inside a value. None stands for the items of a list."""

_MAX_DEPTH = 4


class ReadOnlyFields:
    """The read-only fields of a document's schemas.

    Several schemas can describe one value, through `$ref`, `allOf`, `oneOf` and `anyOf`. One of them may
    require a field that another marks as read-only, so they are read together.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._known: dict[tuple[int, ...], tuple[Any, frozenset[Path]]] = {}

    def of(self, *nodes: Any, depth: int = 0) -> frozenset[Path]:
        """The read-only fields of a value that all these schemas describe.

        A field inside a field is listed only where several schemas describe the outer one. Otherwise it is
        found when that one schema is read.
        """
        nodes = tuple(node for node in nodes if isinstance(node, dict))
        key = (depth, *map(id, nodes))
        if key not in self._known:
            self._known[key] = nodes, frozenset(self._find(nodes, depth))  # Held, the nodes keep their ids.
        _, paths = self._known[key]
        return paths

    def mentioned_in(self, node: Any) -> set[str | None]:
        """The fields that a schema describes or requires, in any of its cases."""
        parts = self._parts([node], "allOf", "anyOf", "oneOf")
        required = [name for part in parts for name in _listed(part.get("required")) if isinstance(name, str)]
        return {*_members(parts), *required}

    def _find(self, nodes: tuple[Any, ...], depth: int) -> Iterator[Path]:
        common = _members(self._parts(nodes, "allOf"))
        for name, schemas in common.items():
            if name is not None and self._is_marked(schemas):
                yield (name,)
            elif len(schemas) > 1 and depth < _MAX_DEPTH:
                yield from ((name, *path) for path in self.of(*schemas, depth=depth + 1))
        cases = [_members(case) for case in self._cases(self._parts(nodes, "allOf", "anyOf", "oneOf"))]
        for name in {name for case in cases for name in case if name is not None}:
            # A field that only some of its cases mark stays open to the model, for the sake of the others.
            if all(self._is_marked(case.get(name, [])) for case in cases if name in case or name in common):
                yield (name,)

    def _is_marked(self, schemas: list[Any]) -> bool:
        """Whether one of a field's schemas says `readOnly`, or every case of it does."""
        parts = self._parts(schemas, "allOf")
        cases = self._cases(parts)
        return _says_read_only(parts) or (bool(cases) and all(map(_says_read_only, cases)))

    def _cases(self, parts: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
        """The cases of these schemas' unions, other than null, each as its own parts."""
        nodes = [node for part in parts for key in ("anyOf", "oneOf") for node in _listed(part.get(key))]
        cases = [self._parts([node], "allOf") for node in nodes]
        return [case for case in cases if not any(part.get("type") == "null" for part in case)]

    def _parts(self, nodes: Iterable[Any], *keywords: str) -> list[dict[str, Any]]:
        """These schemas, and each one that they lead to through `$ref` and the keywords."""
        found: dict[int, dict[str, Any]] = {}
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                waiting += [each for keyword in keywords for each in _listed(node.get(keyword))]
                # A broken reference is reported when it is converted, which a read-only field's never is.
                if "$ref" in node:
                    with suppress(UnusableError):
                        waiting.append(self._document.target(node["$ref"]))
        return list(found.values())


def inside(paths: frozenset[Path], name: str | None) -> frozenset[Path]:
    """Those of the paths that lead into one field, from there on."""
    return frozenset(path[1:] for path in paths if path[0] == name and len(path) > 1)


def _members(parts: list[dict[str, Any]]) -> dict[str | None, list[Any]]:
    """The schemas that the parts give for each field, and for a list's items."""
    members: dict[str | None, list[Any]] = {}
    for part in parts:
        if isinstance(part.get("properties"), dict):
            for name, schema in part["properties"].items():
                members.setdefault(name, []).append(schema)
        if "items" in part:
            members.setdefault(None, []).append(part["items"])
    return members


def _says_read_only(parts: list[dict[str, Any]]) -> bool:
    return any(part.get("readOnly") is True for part in parts)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
