"""GitHub's `.prompt.yml`. Its maker's reader is in Go, and the format is plain YAML."""

import re
from typing import Any

from .._errors import Origin
from .._folder import read_json
from .._messages import MessageTemplate
from .._syntax import escape
from .._yaml import Item, read_yaml
from .models import ModelChoice, response_schema

_ROLES = ("system", "developer", "user", "assistant")
_VARIABLE = re.compile(r"\{\{ *([^\W\d]\w*) *\}\}")
_OTHER_TAG = re.compile(r"\{\{ *[#/]?[\w.-]+(?: [\w. -]*)?\}\}")


def read_github(text: str, origin: Origin) -> dict[str, Any]:
    keys = read_yaml(text, origin).keys()
    messages = keys.take("messages")
    if not messages or not messages.value:
        raise origin.error("A .prompt.yml needs `messages`, each with a `role` and a `content`.")
    model = ModelChoice(keys.take_text("model"))
    for setting in keys.take_keys("modelParameters").rest():
        model.add(setting)
    test_data = keys.take("testData")
    rows = test_data.elements() if test_data else []
    fields = {
        "messages": tuple(map(_message, messages.elements())),
        "name": keys.take_text("name"),
        "description": keys.take_text("description"),
        "model": model.spec,
        "settings": model.settings,
        "output_schema": _output_schema(keys.take("responseFormat"), keys.take("jsonSchema")),
        "sample": {item.name: item.value for item in rows[0].members()} if rows else None,
    }
    keys.take("evaluators")  # They judge replies afterwards, and change no request.
    keys.refuse_rest()
    return fields


def _message(item: Item) -> MessageTemplate:
    keys = item.keys()
    role = keys.take("role")
    content = keys.take("content")
    keys.refuse_rest()
    if not role or not content:
        raise item.error("A message needs a `role` and a `content`.")
    if role.text().strip().lower() not in _ROLES:
        raise role.error(f"Unknown role {role.value!r:.40}. The roles are {', '.join(_ROLES)}.")
    return MessageTemplate(role.text().strip().lower(), _template(content))


def _template(content: Item) -> str:
    """The content in our own syntax. Only `{{name}}` means anything in it."""
    template = ""
    for index, piece in enumerate(_VARIABLE.split(content.text())):
        if index % 2:
            template += f"{{{piece}}}"
        elif tag := _OTHER_TAG.search(piece):
            raise content.error(f"{tag[0]:.60} is not supported. A variable is letters, digits and _ alone.")
        else:
            template += escape(piece)
    return template


def _output_schema(kind: Item | None, json_schema: Item | None) -> dict[str, Any] | None:
    if json_schema and not kind:
        raise json_schema.error("jsonSchema has no effect alone. Add `responseFormat: json_schema`.")
    if json_schema and isinstance(json_schema.value, str):
        start = json_schema.origin.down(1 if "\n" in json_schema.value else 0)
        json_schema = json_schema.holding(read_json(json_schema.value, start))
    return response_schema(kind, json_schema) if kind else None
