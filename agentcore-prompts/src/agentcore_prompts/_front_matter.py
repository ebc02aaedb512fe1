"""The keys in the front matter of our own prompt files."""

from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any

from ._folder import Folder
from ._schemas import checked_default, checked_schema
from ._yaml import Item

FORMAT_VERSION = 1


class FrontMatter:
    """The checked keys of a prompt file. `values` holds them under the names of `PromptFile`'s fields."""

    def __init__(self, document: Item, folder: Folder) -> None:
        self._items: dict[str, Item] = {}
        self.values: dict[str, Any] = {}
        # The version comes first: a later format may have keys that this one lacks.
        for item in sorted(document.members(), key=lambda item: item.name.lower() != "format_version"):
            self._read(item)
        self.values.pop("format_version", None)
        if self.values.pop("variables", None):
            self.values["input_schema"] = _input_schema(self._items["variables"])
        if self.values.pop("output", None) is not None:
            output = self._items["output"]
            if isinstance(output.value, str):
                output = output.holding(folder.read_data(output.value, output.origin))
            self.values["output_schema"] = checked_schema(output)

    def check_names(self, variables: Collection[str]) -> None:
        """Refuse a type that no variable has, and a default that is nearly the name of a variable."""
        for item in self._members("variables"):
            if item.name not in variables:
                raise item.error(
                    f"No message has the variable {item.name!r}. Correct its name, or remove it."
                )
        defaults = self.values.get("defaults", {})
        unfilled = {name.lower(): name for name in variables if name not in defaults}
        unused = [item for item in self._members("defaults") if item.name not in variables]
        for item in unused[:20]:  # Comparing every pair of a huge file would take minutes.
            if close := get_close_matches(item.name.lower(), list(unfilled)[:200], n=1, cutoff=0.8):
                meant = unfilled[close[0]]
                raise item.error(f"No variable is called {item.name!r}. Did you mean {meant!r}?")

    def typed_defaults(self) -> dict[str, Any]:
        """The defaults, each checked against its variable's type."""
        schema = self.values.get("input_schema")
        return {item.name: checked_default(item, schema) for item in self._members("defaults")}

    def _members(self, key: str) -> list[Item]:
        item = self._items.get(key)
        return item.members() if item and item.value else []

    def _read(self, item: Item) -> None:
        name = item.name.lower()
        if name not in _READERS:
            raise item.error(_unknown_key_problem(item.name))
        if name in self._items:
            raise item.error(f"The key {name!r} is given twice. Remove one.")
        self._items[name] = item
        if item.value is not None:
            read, expected = _READERS[name]
            self.values[name] = read(item.value)
            if self.values[name] is None:
                raise item.error(f"{name!r} must be {expected}.")


def _input_schema(variables: Item) -> dict[str, Any]:
    """The schema of an object that holds the variables. Each is given as a type's name or as a schema."""
    properties = {
        item.name: checked_schema(item.holding({"type": item.value.lower()}) if _text(item.value) else item)
        for item in variables.members()
    }
    return {"type": "object", "properties": properties}


def _unknown_key_problem(key: str) -> str:
    if close := get_close_matches(key.lower(), _READERS, n=1, cutoff=0.7):
        return f"Unknown key {key!r}. Did you mean {close[0]!r}?"
    return (
        f"Unknown key {key!r:.40}. The keys are {', '.join(_READERS)}. "
        "A model's options go under 'settings', and values for variables under 'defaults'."
    )


# Each reader gives the value to keep, or None for one of the wrong kind.


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def _named_values(value: object) -> dict[str, Any] | None:
    return value if isinstance(value, dict) and all(isinstance(key, str) for key in value) else None


def _specs(value: object) -> tuple[str, ...] | None:
    specs: list[Any] = value if isinstance(value, list) else [value]
    return tuple(specs) if all(map(_text, specs)) else None


def _schema_or_file(value: object) -> object:
    return _text(value) or _named_values(value)


def _template_format(value: object) -> str | None:
    return {"f-string": "f-string", "jinja2": "jinja2", "jinja": "jinja2"}.get(str(value).lower())


def _format_version(value: object) -> int | None:
    return FORMAT_VERSION if value == FORMAT_VERSION else None


_READERS: dict[str, tuple[Callable[[object], object], str]] = {
    "model": (_text, "a spec such as openai:MODEL, with no space after its colon"),
    "settings": (_named_values, "indented `name: value` lines"),
    "tools": (_specs, "a list of specs such as sqlite:shop.db, with no space after a spec's colon"),
    "defaults": (_named_values, "indented `variable: value` lines"),
    "variables": (_named_values, "indented `variable: type` lines"),
    "output": (_schema_or_file, "a JSON Schema, or the name of a file that holds one"),
    "template_format": (_template_format, "f-string or jinja2"),
    "name": (_text, "text"),
    "description": (_text, "text"),
    "format_version": (_format_version, f"{FORMAT_VERSION}. For a later one, upgrade agentcore-prompts"),
}
