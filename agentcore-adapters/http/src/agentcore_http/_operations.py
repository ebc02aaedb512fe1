"""An OpenAPI document's operations: their names, and which of their values are the model's."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, unquote_plus

from agentcore import SettingError, Tool

from ._document import Document, UnusableError
from ._endpoint import FORM, JSON, Endpoint
from ._schemas import Schema, Schemas, described, unique
from ._service import SAFE_METHODS, Place, Policy, Preset, check_header_name
from ._styles import PLACEHOLDER, STYLES, Field, fill_path

_METHODS = ("get", "head", "options", "post", "put", "patch", "delete")
_MANAGED_HEADERS = {"accept", "authorization", "content-type"}  # OpenAPI says to ignore such parameters.
_MAX_DESCRIPTION = 1024


@dataclass(frozen=True, slots=True)
class Operation:
    """One method of one of a document's paths. `name` is the name of its tool."""

    name: str
    method: str
    path: str
    details: dict[str, Any]
    shared: dict[str, Any]
    """What its path says for all methods."""

    def matches(self, pattern: str) -> bool:
        tags = self.details["tags"] if isinstance(self.details.get("tags"), list) else []
        labels = [self.name, self.details.get("operationId", self.name), f"{self.method} {self.path}"]
        labels += [f"tag:{tag}" for tag in tags]
        return any(fnmatchcase(str(label).casefold(), pattern.casefold()) for label in labels)


def operations_of(document: Document, left_out: dict[str, str]) -> Iterator[Operation]:
    """Yield every operation, and note in `left_out` each path or method that can't be read.

    All are named before any is chosen, so that a tool's name does not depend on the choice.
    """
    taken: set[str] = set()
    for path, item in document.object(document.root.get("paths")).items():
        if path.startswith("x-"):
            continue
        try:
            shared = document.object(item)
        except UnusableError as error:
            left_out[repr(path)] = str(error)
            continue
        for method in (key for key in shared if key.lower() in _METHODS):
            try:
                details = document.object(shared[method])
            except UnusableError as error:
                left_out[f"{method.upper()} {path!r}"] = str(error)
                continue
            name = _identifier(str(details.get("operationId") or "")) or _identifier(f"{method} {path}")
            name = name if name[0].isalpha() else f"{method}_{name}"
            if name[:64] in taken:
                name = _identifier(f"{name[:30]} {method} {path}")
            name = unique(name, taken)
            taken.add(name)
            yield Operation(name, method.upper(), path, details, shared)


def _identifier(text: str) -> str:
    """Turn text into a name, in the characters that every provider takes."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^\w-]+", "_", letters, flags=re.A).strip("_-")


@dataclass(frozen=True, slots=True)
class _PathQuery:
    """The query that a document has written into a path, as in /jobs?beta=true&q={text}."""

    constants: tuple[tuple[str, str], ...]
    """The name of each constant, and its text in a URL, such as "beta=true"."""
    placeholders: dict[str, str]
    """The placeholder that stands for each other parameter, by the parameter's name."""


def _split_path(written: str) -> tuple[str, _PathQuery]:
    """Split one of a document's paths into the path proper and its query."""
    written = written.partition("#")[0]  # Some documents tell operations apart by a fragment.
    written = re.sub(r"\{[?&][^{}]*\}", "", written)  # A URI template's {?page} only repeats the parameters.
    path, _, query = written.partition("?")
    constants = []
    placeholders = {}
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if placeholder := PLACEHOLDER.fullmatch(value):
            placeholders[unquote_plus(name)] = placeholder[1]
        elif PLACEHOLDER.search(pair):
            raise UnusableError(f"a placeholder is only a part of {pair[:60]!r} in its query")
        else:
            constants.append((unquote_plus(name), quote(pair, safe="=%/:@!$'()*+,;", errors="replace")))
    return path, _PathQuery(tuple(constants), placeholders)


class ToolMaker:
    """Sorts one operation's values into the model's and the application's, and makes its tool."""

    def __init__(
        self,
        document: Document,
        operation: Operation,
        presets: tuple[Preset, ...],
        fixed: Mapping[str, Any],
        policy: Policy,
    ) -> None:
        self._document = document
        self._operation = operation
        self._presets = presets
        self._policy = policy
        self._fixed_values = {fold_name(name): value for name, value in fixed.items()}
        self._schemas = Schemas(document)
        self._arguments: dict[str, Field] = {}
        self._properties: dict[str, Schema] = {}
        self._required: list[str] = []
        self._fixed: dict[Field, Any] = {}
        self.fixed_names: set[str] = set()
        """The names in `fixed` that this operation has, as `fold_name` gives them."""

    def make(self, base_url: str) -> Tool:
        """Return the operation's tool, or raise UnusableError."""
        operation = self._operation
        path, query = _split_path(operation.path)
        try:
            fill_path(path, dict.fromkeys(PLACEHOLDER.findall(path), "x"))
        except ValueError as error:
            raise UnusableError(str(error)) from None
        if not path.startswith("/"):
            raise UnusableError("its path must start with '/'")
        self._add_parameters(path, query)
        media_type, needs_body = self._add_body()
        schema: Schema = {"type": "object", "properties": self._properties, "additionalProperties": False}
        if self._required:
            schema["required"] = self._required
        if definitions := self._schemas.definitions():
            schema["$defs"] = definitions
        if nested := [name for name in self._schemas.property_names if fold_name(name) in self._fixed_values]:
            self.fixed_names.update(map(fold_name, nested))
            raise UnusableError(f"the model could set the fixed {min(nested)!r} inside one of its values")
        optional = {name for name, field in self._arguments.items() if field.place != "body"}
        texts = [str(operation.details.get(key) or "").strip() for key in ("summary", "description")]
        description = "\n\n".join(dict.fromkeys(filter(None, texts))) or f"{operation.method} {path}"
        endpoint = Endpoint(
            operation.method,
            base_url,
            path,
            self._arguments,
            self._presets,
            self._policy,
            self._fixed,
            media_type,
            needs_body,
            constant_query=query.constants,
        )
        checked = Tool(
            endpoint.call, name=operation.name, description=description[:_MAX_DESCRIPTION], parameters=schema
        )

        def validate(arguments: dict[str, Any]) -> dict[str, Any]:
            """Models write null to mean nothing, and only in a body can it mean more."""
            return checked.parse({k: v for k, v in arguments.items() if v is not None or k not in optional})

        return endpoint.as_tool(replace(checked, validate=validate))

    def _add_parameters(self, path: str, query: _PathQuery) -> None:
        """Add the operation's parameters. The model gets only those of the path and the query."""
        document = self._document
        in_path = PLACEHOLDER.findall(path)
        parameters: dict[tuple[Any, str], dict[str, Any]] = {
            ("path", name): {"schema": {"type": "string"}} for name in in_path
        }
        for owner in (self._operation.shared, self._operation.details):
            for each in document.objects(owner.get("parameters")):
                has_name = each.get("name") not in (None, "")
                if not has_name or each.get("in") not in ("path", "query", "header", "cookie"):
                    raise UnusableError("each parameter needs a name, and a path, query, header or cookie")
                parameters[each["in"], str(each["name"])] = each
        for name, placeholder in query.placeholders.items():
            declared = parameters.get(("path", placeholder)) or parameters.pop(("query", placeholder), None)
            implied = {"schema": {"type": "string"}, "required": True}
            parameters["query", name] = declared or parameters.get(("query", name)) or implied
        for name, _ in query.constants:
            if fold_name(name) in self._fixed_values:
                self.fixed_names.add(fold_name(name))
                raise UnusableError(f"its path sets the fixed {name!r}")
            parameters.pop(("query", name), None)
        for (place, name), parameter in parameters.items():
            if (place == "path" and name not in in_path) or self._is_supplied(place, name):
                continue
            field = _field(place, name, parameter)
            node = parameter.get("schema")
            if content := document.object(parameter.get("content")):
                field = Field(place, name, "json")
                node = document.object(next(iter(content.values()))).get("schema")
            is_required = place == "path" or parameter.get("required") is True
            if place in ("path", "query") or fold_name(name) in self._fixed_values:
                self._add(field, node, is_required, parameter.get("description"))
            elif is_required:
                raise UnusableError(f"it needs the {place} {name!r}, so give that in fixed")

    def _is_supplied(self, place: Place, name: str) -> bool:
        """Whether the application's settings or the adapter already send this parameter."""
        if fold_name(name) in self._fixed_values:
            return False
        supplied = {preset.name.lower() for preset in self._presets if preset.place == place}
        if place == "header":
            supplied |= _MANAGED_HEADERS
            if self._policy.idempotency_header and self._operation.method not in SAFE_METHODS:
                supplied.add(self._policy.idempotency_header.lower())
        has_cookies = any((p.place, p.name.lower()) == ("header", "cookie") for p in self._presets)
        return name.lower() in supplied or (place == "cookie" and has_cookies)

    def _add_body(self) -> tuple[str, bool]:
        """Add the body's values, and return its media type and whether it is required.

        A plain object's fields become arguments, and any other body is one, called `body`.
        """
        document = self._document
        body = document.object(self._operation.details.get("requestBody"))
        content = {
            k.partition(";")[0].strip().lower(): v for k, v in document.object(body.get("content")).items()
        }
        usable = [kind for kind in content if re.fullmatch(r"application/([\w.-]+\+)?json", kind, re.A)]
        usable += [kind for kind in (FORM, "application/*+json", "*/*") if kind in content]
        if not content:
            return JSON, False
        if not usable:
            raise UnusableError(f"its body is {next(iter(content))[:60]!r}, and not JSON or a form")
        kind = JSON if JSON in usable else usable[0]
        media = document.object(content[kind])
        is_required = body.get("required") is True
        properties, required = self._schemas.flatten(media.get("schema")) or ({}, [])
        encodings = document.object(media.get("encoding")) if kind == FORM else {}
        if properties and "" not in properties:
            for name, node in properties.items():
                field = _field("body", name, document.object(encodings.get(name)))
                self._add(field, node, name in required, None)
        else:
            self._add(Field("body", ""), media.get("schema"), is_required, body.get("description"))
        return JSON if "*" in kind else kind, is_required

    def _add(self, field: Field, node: Any, is_required: bool, description: Any) -> None:
        """Add one value: as a fixed one if `fixed` names it, or else as an argument for the model."""
        key = fold_name(field.name)
        if key in self._fixed_values:
            self.fixed_names.add(key)
            if field.place in ("header", "cookie"):
                try:
                    check_header_name(field.name)
                except SettingError:
                    raise UnusableError(f"{field.name[:60]!r} can't name a {field.place}") from None
            self._fixed[field] = self._fixed_values[key]
            return
        name = _identifier(field.name) or field.place
        name = unique(f"{field.place}_{name}" if name in self._arguments else name, self._arguments)
        self._arguments[name] = field
        self._properties[name] = described(self._schemas.convert(node), description)
        if is_required:
            self._required.append(name)


def fold_name(name: str) -> str:
    """A name without its case, `-` and `_`.

    A document may spell one thing customer_id here and customerId there. Fixing it must fix both.
    """
    return re.sub(r"[-_]", "", name).casefold()


def _field(place: Place, name: str, details: Mapping[str, Any]) -> Field:
    style = details.get("style", STYLES[place][0])
    if style not in STYLES[place]:
        raise UnusableError(f"{name!r} has a style that a {place} parameter can't have")
    return Field(place, name, style, details.get("explode", style == "form") is True)
