"""Templates that write a whole conversation, with roles inside their loops and conditions.

Such a template renders to one text, with marks where a role, an image or the history begins. Each mark
holds a random number that no value can know. So a value can't start a message, whatever it looks like.
"""

import json
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from .._messages import MessageFactory, MessagesPlaceholder
from .._parts import image_part
from .._variables import Values, changed, with_defaults

_BLANK_LINES = re.compile(r"\A\s*\n")


class Marks:
    """Writes one template's marks, and finds them again in what it renders."""

    def __init__(self) -> None:
        self._edge = f"({secrets.randbits(128)})"

    def role(self, role: str, name: str | None = None) -> str:
        return self._mark("role", [role, name])

    def history(self) -> str:
        return self._mark("history", None)

    def image(self, image: object, label: str) -> str:
        return self._mark("part", image_part(image, label, {}))

    def split(self, text: str) -> Iterator[tuple[str, Any]]:
        """Each text and mark in turn, as its kind and its data."""
        for index, piece in enumerate(text.split(self._edge)):
            if index % 2:
                kind, data = json.loads(bytes.fromhex(piece))
                yield kind, data
            elif piece.strip():
                yield "text", _BLANK_LINES.sub("", piece).rstrip()

    def _mark(self, kind: str, data: object) -> str:
        # In hex, it comes through a template's syntax and filters as it is.
        return self._edge + json.dumps([kind, data]).encode().hex() + self._edge


class MarkedText(Protocol):
    """A parsed template that writes marks."""

    variables: tuple[str, ...]

    def fill(self, values: Values) -> str: ...


@dataclass(frozen=True)
class MarkedTemplate:
    """The entry of a chat template that renders all of a file's messages."""

    source: tuple[str, ...] = field(repr=False)
    """The text of the template and of its parts, by which two are compared."""
    text: MarkedText = field(compare=False, repr=False)
    marks: Marks = field(compare=False, repr=False)
    first_role: str
    placeholders: tuple[str, ...] = ()
    """The variable that holds the history, if the template has a place for it."""
    images: tuple[str, ...] = ()
    """The variables that hold images."""
    defaults: Values = field(default_factory=dict, hash=False)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.text.variables, *self.placeholders)))

    def partial(self, /, **defaults: Any) -> "MarkedTemplate":
        return changed(self, defaults={**self.defaults, **defaults})

    def _add_to(self, messages: list[Any], values: Values, make: MessageFactory) -> None:
        values = dict(with_defaults(values, self.defaults, self.variables))
        for variable in self.images:
            if values.get(variable):
                values[variable] = self.marks.image(values[variable], f"The image {variable!r}")
        history: list[Any] = []
        for variable in self.placeholders:
            MessagesPlaceholder(variable, optional=True)._add_to(history, values, make)

        role = self.first_role
        name = None
        parts: list[dict[str, Any]] = []
        for kind, data in self.marks.split(self.text.fill(values)):
            if kind in ("text", "part"):
                parts.append({"type": "text", "text": data} if kind == "text" else data)
                continue
            messages += _message(role, parts, name, make)
            parts = []
            if kind == "role":
                role, name = data
            else:
                messages += history
                history = []
        messages += _message(role, parts, name, make)
        messages += history  # Its place may be in a branch that was not taken.


def _message(role: str, parts: list[dict[str, Any]], name: str | None, make: MessageFactory) -> list[Any]:
    """The message of these parts, or none if there are none."""
    if not parts:
        return []
    is_text = len(parts) == 1 and parts[0]["type"] == "text"
    return [make(role, parts[0]["text"] if is_text else parts, name)]
