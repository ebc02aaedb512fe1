"""Prompty's front matter, of versions 1 and 2.

Its maker's library is not used. It reads any environment variable into any key, and by default it looks
for roles after the values are filled in.
"""

import re
from typing import Any

from .._folder import Folder
from .._schemas import checked_default, checked_schema
from .._yaml import Item, Keys
from .document import Document
from .prompty_body import read_body
from .prompty_model import read_model, refuse_environment

_FILE = re.compile(r"\$\{file:(.+)\}", re.IGNORECASE)
_TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object")},
    "float": "number",
    "double": "number",
    "int": "integer",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
    "str": "string",
}


def read_prompty(document: Document, folder: Folder) -> dict[str, Any]:
    front = document.front_matter()
    keys = front.holding(_with_files(front, folder)).keys()
    model, output_schema, tools = read_model(keys.take("model"))
    keys.take("authors", "tags", "version", "metadata", "displayName", "$schema")  # They change no request.
    for item in keys.rest():
        refuse_environment(item)
    _check_template(keys.take("template"))

    inputs = _Inputs(keys.take("inputs", "inputSchema"))
    if sample := keys.take("sample"):
        inputs.sample.update((item.name, item.value) for item in sample.members())
    outputs = keys.take("outputs", "outputSchema")
    if outputs and outputs.value and not output_schema:
        output_schema = checked_schema(outputs.holding(_object_schema(outputs, is_output=True)))
    name = keys.take_text("name")
    description = keys.take_text("description")
    tools = keys.take("tools") or tools
    keys.refuse_rest()

    template = read_body(document.body_lines, document.body_origin, inputs.threads, inputs.images)
    return {
        "messages": (template,),
        "name": name,
        "description": description,
        "model": model.spec,
        "settings": model.settings,
        "defaults": inputs.defaults,
        "input_schema": inputs.schema_without(template.placeholders + template.images),
        "output_schema": output_schema,
        "tool_names": tuple(map(_tool_name, tools.elements())) if tools else (),
        "sample": inputs.sample or None,
        "history_variable": next(iter(template.placeholders), None),
    }


class _Inputs:
    """What a file says of its variables."""

    def __init__(self, item: Item | None) -> None:
        self.schema: dict[str, Any] = {"type": "object", "properties": {}}
        self.defaults: dict[str, Any] = {}
        self.sample: dict[str, Any] = {}
        self.threads: list[str] = []
        self.images: list[str] = []
        for name, each in _properties(item) if item else ():
            if isinstance(each.value, dict) and each.value.keys() & {
                "kind",
                "type",
                "default",
                "description",
            }:
                self._read(name, each)
            else:
                self.sample[name] = each.value

    def schema_without(self, names: tuple[str, ...]) -> dict[str, Any] | None:
        """The variables' schema, without those that hold messages or images."""
        properties = {name: each for name, each in self.schema["properties"].items() if name not in names}
        return {"type": "object", "properties": properties} if properties else None

    def _read(self, name: str, item: Item) -> None:
        keys = item.keys()
        kind = (keys.take_text("kind", "type") or "").lower()
        if kind == "thread":
            self.threads.append(name)
        elif kind == "image":
            self.images.append(name)
        elif kind:
            self.schema["properties"][name] = checked_schema(item.holding(_schema(item, is_output=False)))
        if example := keys.take("example", "sample"):
            self.sample[name] = example.value
        is_optional = item.value.get("required") is False or item.value.get("optional") is True
        if default := keys.take("default"):
            self.defaults[name] = checked_default(default.named(name), self.schema)
        elif is_optional and kind == "string":
            self.defaults[name] = ""


def _properties(item: Item) -> list[tuple[str, Item]]:
    """The named members of a mapping, of a list whose items have names, or of a `properties` key."""
    if isinstance(item.value, dict) and item.value.keys() <= {"properties", "strict", "examples"}:
        item = item.keys().take("properties") or item
    if not isinstance(item.value, list):
        return [(each.name, each) for each in item.members()]
    named = [(each.keys().take_text("name") or "", each) for each in item.elements()]
    for name, each in named:
        if not name:
            raise each.error(f"Each item of {item.name!r} needs a `name`.")
    return named


def _schema(item: Item, *, is_output: bool) -> dict[str, Any]:
    """The JSON Schema of one property."""
    keys = item.keys()
    kind = keys.take_text("kind", "type") or ""
    if kind.lower() not in _TYPES:
        raise item.error(
            f"The kind {kind!r:.40} is not supported. Use {', '.join(dict.fromkeys(_TYPES.values()))}."
        )
    schema: dict[str, Any] = {"type": _TYPES[kind.lower()]}
    if properties := keys.take("properties"):
        schema = _object_schema(properties, is_output=is_output)
    if items := keys.take("items"):
        schema["items"] = _schema(items, is_output=is_output)
    if choices := keys.take("enumValues", "enum"):
        schema["enum"] = choices.value
    if description := keys.take_text("description"):
        schema["description"] = description
    if (nullable := keys.take("nullable")) and nullable.value is True:
        schema["type"] = [schema["type"], "null"]
    keys.take(
        "name", "required", "optional", "default", "example", "sample", "is_chat_history", "is_chat_input"
    )
    keys.refuse_rest()
    return schema


def _object_schema(item: Item, *, is_output: bool) -> dict[str, Any]:
    """The schema of an object. Unless it says otherwise, a field is required only of an output."""
    properties = _properties(item)
    schemas = {name: _schema(each, is_output=is_output) for name, each in properties}
    required = [name for name, each in properties if each.value.get("required", is_output)]
    closed = {"additionalProperties": False} if is_output else {}
    return {"type": "object", "properties": schemas, "required": required, **closed}


def _with_files(item: Item, folder: Folder) -> Any:
    """The item's value, with each `${file:NAME}` replaced by that file's data."""
    if isinstance(item.value, dict):
        return {each.name: _with_files(each, folder) for each in item.members()}
    if isinstance(item.value, list):
        return [_with_files(each, folder) for each in item.elements()]
    file = _FILE.fullmatch(item.value) if isinstance(item.value, str) else None
    return folder.read_data(file[1].strip(), item.origin) if file else item.value


def _check_template(item: Item | None) -> None:
    if item is None:
        return
    keys = item.keys() if isinstance(item.value, dict) else Keys([item.named("format")])
    for part, known in ((keys.take("format", "type"), "jinja2"), (keys.take("parser"), "prompty")):
        kind = part.keys().take("kind") if part and isinstance(part.value, dict) else part
        if kind and kind.text().lower() != known:
            raise kind.error(f"A template in {kind.value!r:.40} is not supported. Use {known}.")


def _tool_name(item: Item) -> str:
    """The name of a function that the program must supply. That function describes itself to the model."""
    keys = item.keys()
    kind = keys.take_text("kind", "type") or "function"
    name = keys.take_keys("function").take_text("name") or keys.take_text("name", "id")
    if kind.lower() != "function" or not name:
        raise item.error(f"A tool of the kind {kind!r:.40} is not supported. Give it to the agent instead.")
    if bindings := keys.take("bindings"):
        raise bindings.error("A tool's `bindings` are not supported. Use FromContext in its function.")
    return name
