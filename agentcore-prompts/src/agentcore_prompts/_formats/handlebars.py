"""The body of a Dotprompt file, on the Handlebars engine of Dotprompt's maker.

The helpers are ours. Dotprompt's own write fixed marks, which a value could hold too.
"""

import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from dotpromptz_handlebars import Handlebars, HelperOptions

from .._errors import MissingVariablesError, Origin, PromptError
from .._folder import Folder
from .._schemas import as_data
from .._variables import Values
from .handlebars_tags import ROLES, TagReader
from .marks import Marks

_BYTES = (bytes, bytearray)
_MAX_STEPS = 100_000
_steps: ContextVar[Iterator[int]] = ContextVar("steps")


class HandlebarsText:
    """A Dotprompt template with its partials."""

    def __init__(self, body: str, origin: Origin, folder: Folder, schema: Values) -> None:
        tags = TagReader(folder)
        self._body = tags.read(body, origin)
        self._partials = tags.partials
        self._origin = origin
        self.marks = Marks()
        self.sources = (self._body, *self._partials.values())
        self.has_history = tags.has_history
        declared = schema.get("properties", {})
        self.variables = tuple(dict.fromkeys([*tags.variables, *declared]))
        undeclared = [name for name in tags.always_written if name not in declared]
        self._required = (*undeclared, *schema.get("required", ()))
        try:
            self._render  # noqa: B018
        except ValueError as error:
            raise origin.error(f"This is not valid Handlebars: {error}.") from None

    def fill(self, values: Values) -> str:
        if missing := [name for name in self._required if name not in values]:
            raise MissingVariablesError(*missing)
        context = {name: self._as_data(name, value) for name, value in values.items()}
        _steps.set(itertools.count(1))
        try:
            return self._render(context)
        except PromptError as error:
            raise PromptError(str(error), self._origin.source) from None
        except (ValueError, TypeError, LookupError) as error:
            raise PromptError(f"The template failed: {error}", self._origin.source) from error

    def _as_data(self, name: str, value: Any) -> Any:
        """A value as the engine can read it. An image's bytes and the conversation stay as they are."""
        is_history = self.has_history and name == "history"
        return value if is_history or isinstance(value, _BYTES) else as_data(value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_render"}

    @cached_property
    def _render(self) -> Callable[..., str]:
        engine = Handlebars(escape_html=False)
        helpers = {
            "role": self._role,
            "history": self._history,
            "media": self._media,
            "json": _json,
            "ifEquals": _if_equals,
            "unlessEquals": _unless_equals,
            "_length": _length,
            "_step": _step,
        }
        for name, helper in helpers.items():
            engine.register_helper(name, helper)
        engine.unregister_helper("log")
        for name, source in self._partials.items():
            engine.register_partial(name, source)
        return engine.compile(self._body)

    def _role(self, args: list[Any], options: HelperOptions) -> Any:
        # Alone, it is a field of that name, as in a list of people.
        return self.marks.role(ROLES[args[0].lower()]) if args else options.context.get("role")

    def _history(self, args: list[Any], options: HelperOptions) -> str:
        return self.marks.history() + self.marks.role("assistant")

    def _media(self, args: list[Any], options: HelperOptions) -> str:
        url = options.hash_value("url")
        if not url:
            return ""
        kind = str(options.hash_value("contentType"))
        if isinstance(url, str) and (declared := re.match(r"data:([^;,]*)", url)):
            kind = kind or declared[1]
        if not kind or kind.startswith("image/"):
            return self.marks.image(url, "The `url` of {{media}}")
        file = {"type": "file", "url": url, "mime_type": kind}
        return self.marks.image(file, "The `url` of {{media}}")


def _json(args: list[Any], options: HelperOptions) -> str:
    indent = min(int(options.hash_value("indent") or 0), 10)  # JavaScript has that limit.
    separators = (",", ": " if indent else ":")
    return json.dumps(args[0], indent=indent or None, separators=separators, ensure_ascii=False, default=str)


def _if_equals(args: list[Any], options: HelperOptions) -> str:
    return options.fn() if args[0] == args[1] else options.inverse()


def _unless_equals(args: list[Any], options: HelperOptions) -> str:
    return options.fn() if args[0] != args[1] else options.inverse()


def _step(args: list[Any], options: HelperOptions) -> str:
    """Count a block that is entered, since the engine has no limit of its own."""
    if next(_steps.get()) > _MAX_STEPS:
        raise PromptError(f"The template enters over {_MAX_STEPS:,} blocks. Loop over less.")
    return ""


def _length(args: list[Any], options: HelperOptions) -> Any:
    """JavaScript's `x.length`, which the engine lacks."""
    [value] = args
    if isinstance(value, Mapping):
        return value.get("length")
    return len(value) if isinstance(value, (str, list)) else None
