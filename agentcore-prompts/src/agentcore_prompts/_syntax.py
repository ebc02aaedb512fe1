"""The template language: `{name}`, `{name:spec}` and doubled braces. Everything else is text."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ._errors import MissingVariablesError
from ._values import as_text, formatted

# A spec is Python's format mini-language or a date format, so `{color: red}` stays text.
# Sizes stop at four digits: `{id:123456789}` is pasted data, not a request for padding.
_STANDARD_SPEC = r"(?:[^{}]?[<>=^])?[-+ ]?z?\#?0?\d{0,4}[_,]?(?:\.\d{1,4})?[bcdeEfFgGnosxX%]?"
_DATE_SPEC = r"%-?[A-Za-z][^{}\n]*"
_TOKEN = re.compile(
    rf"\{{(?P<name>[^\W\d]\w*)(?::(?P<spec>{_STANDARD_SPEC}|{_DATE_SPEC}))?\}}|\{{\{{?|\}}\}}?"
)


class Field(NamedTuple):
    """A place where a value goes."""

    name: str
    spec: str


class FieldText:
    """A parsed template. Every string is a valid one."""

    def __init__(self, template: str) -> None:
        texts: list[list[str]] = [[]]
        fields = []
        for part in _parse(template):
            if isinstance(part, Field):
                fields.append(part)
                texts.append([])
            else:
                texts[-1].append(part)
        self._head, *tails = map("".join, texts)
        self._fields = tuple((*field, tail) for field, tail in zip(fields, tails, strict=True))
        self.variables = tuple(dict.fromkeys(field.name for field in fields))

    def fill(self, values: Mapping[str, Any]) -> str:
        text = self._head
        for name, spec, tail in self._fields:
            if name not in values:
                raise MissingVariablesError(*(name for name in self.variables if name not in values))
            value = values[name]
            if spec:
                value = formatted(value, name, spec)
            elif type(value) is not str:
                value = as_text(value)
            text += value + tail
        return text


def escape(text: str) -> str:
    """The template that renders as `text`."""
    return text.replace("{", "{{").replace("}", "}}")


def _parse(template: str) -> list[str | Field]:
    """Split a template into text and fields, in one pass."""
    parts: list[str | Field] = []
    opened: list[int] = []  # where in `parts` each unclosed brace is
    has_single_brace = False
    position = 0
    while token := _TOKEN.search(template, position):
        parts.append(template[position : token.start()])
        position = token.end()
        brace = token[0]
        innermost = parts[opened[-1]] if opened else None
        if token["name"]:
            parts.append(Field(token["name"], token["spec"] or ""))
        elif brace[0] == "{":
            has_single_brace |= brace == "{"
            opened.append(len(parts))
            parts.append(brace)
        elif innermost == "{":
            # The `}}` that ends nested JSON is two braces, so take just the first.
            position = token.start() + 1
            opened.pop()
            parts.append("}")
        elif innermost == "{{" and brace == "}}":
            parts[opened.pop()] = "{"
            parts.append("}")
        else:
            has_single_brace |= brace == "}"
            parts.append(brace)
    parts.append(template[position:])

    if not has_single_brace:
        # Written for str.format, where a doubled brace needs no partner.
        parts = [part[0] if part in ("{{", "}}") else part for part in parts]
    return parts
