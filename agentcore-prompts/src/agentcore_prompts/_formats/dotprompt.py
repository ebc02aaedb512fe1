"""Dotprompt's front matter. Its maker's library reads the schemas, and renders the body."""

from typing import Any

from .._errors import needing_extra
from .._folder import Folder
from .._schemas import checked_default, checked_schema
from .._yaml import Item, Keys
from .document import Document
from .marks import MarkedTemplate
from .models import ModelChoice


def read_dotprompt(document: Document, folder: Folder) -> dict[str, Any]:
    with needing_extra("dotprompt"):
        from .handlebars import HandlebarsText

    # A key with a dot belongs to some other tool, and the format says to pass over it.
    keys = Keys([item for item in document.front_matter().members() if "." not in item.name])
    model = ModelChoice(keys.take_text("model"))
    for setting in keys.take_keys("config").rest():
        model.add(setting)
    inputs = keys.take_keys("input")
    input_schema = _schema(inputs.take("schema"))
    defaults = inputs.take("default")
    inputs.refuse_rest()
    tools = keys.take("tools")
    fields = {
        "name": keys.take_text("name"),
        "description": keys.take_text("description"),
        "model": model.spec,
        "settings": model.settings,
        "defaults": {item.name: checked_default(item, input_schema) for item in defaults.members()}
        if defaults
        else {},
        "input_schema": input_schema,
        "output_schema": _output_schema(keys.take_keys("output")),
        "tool_names": tuple(tool.text() for tool in tools.elements()) if tools else (),
    }
    keys.take("variant", "version", "metadata")  # They change no request.
    keys.refuse_rest()
    if not document.body.strip():
        raise document.body_origin.error("The prompt is empty. Write its text here.")

    text = HandlebarsText(document.body, document.body_origin, folder, input_schema or {})
    placeholders = ("history",) if text.has_history else ()
    return {"messages": (MarkedTemplate(text.sources, text, text.marks, "user", placeholders),), **fields}


def _output_schema(output: Keys) -> dict[str, Any] | None:
    kind = output.take("format")
    schema = _schema(output.take("schema"))
    output.refuse_rest()
    if kind is None:
        return schema
    if kind.text().lower() == "json":
        return schema or {"type": "object"}
    if kind.text().lower() != "text" or schema:
        raise kind.error(f"The output format {kind.value!r:.40} is not supported here. Use json.")
    return None


def _schema(item: Item | None) -> dict[str, Any] | None:
    """The JSON Schema of an item in Picoschema or in JSON Schema."""
    if item is None or not item.value:
        return None
    with needing_extra("dotprompt"):
        from dotpromptz import picoschema_to_json_schema

    # It is a coroutine only to look up schemas by name. Without those it never waits, and needs no loop.
    try:
        picoschema_to_json_schema(item.value).send(None)
    except StopIteration as finished:
        return checked_schema(item.holding(finished.value))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise item.error(
            f"This schema can't be read. {error!s:.200} Write out any schema that the program defines."
        ) from None
    raise AssertionError("Picoschema waited for something.")
