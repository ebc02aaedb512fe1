"""The `model` of a Prompty file: its name, its connection and its settings."""

import os
import re
from typing import Any, NamedTuple

from .._yaml import Item, Keys
from .models import ModelChoice, response_schema

_ENVIRONMENT = re.compile(r"\$\{env:(?P<name>[^:}]*)(?::(?P<default>.*))?\}", re.IGNORECASE)
_NAMES_A_MODEL = re.compile(r"\w*(?:MODEL|DEPLOYMENT)(?:_NAME|_ID)?", re.IGNORECASE)
_ADDRESS_VARIABLES = {"azure": "AZURE_OPENAI_ENDPOINT"}
_KEY_VARIABLES = {"azure": "AZURE_OPENAI_API_KEY"}


class PromptyModel(NamedTuple):
    """What `model` holds. In version 1, that includes the output's schema and the tools."""

    choice: ModelChoice
    output_schema: dict[str, Any] | None = None
    tools: Item | None = None


def read_model(item: Item | None) -> PromptyModel:
    if item is None or not isinstance(item.value, dict):
        return PromptyModel(ModelChoice(_model_name(item)))
    keys = item.keys()
    api = keys.take("api", "apiType")
    if api and api.text().lower() not in ("chat", "responses", "agent"):
        raise api.error(f"The API {api.value!r:.40} is not supported. A prompt is for `chat`.")
    connection = keys.take_keys("configuration", "connection")
    provider = keys.take_text("provider") or connection.take_text("type")
    deployment = connection.take("azure_deployment")
    name = keys.take("id") or deployment or connection.take("name", "model")
    choice = ModelChoice(_model_name(name), provider or ("azure" if deployment else None))
    _read_connection(connection, choice)

    options = keys.take_keys("parameters", "options")
    for each in options.rest():
        refuse_environment(each)
    output_schema = None
    if response_format := options.take("response_format"):
        parts = response_format.keys()
        output_schema = response_schema(parts.take("type") or response_format, parts.take("json_schema"))
    tools = options.take("tools")
    # These say how a reply is handed over, which the caller chooses here.
    options.take("stream")
    keys.take("response")
    for setting in [*options.take_keys("additionalProperties").rest(), *options.rest()]:
        choice.add(setting)
    keys.refuse_rest()
    return PromptyModel(choice, output_schema, tools)


def _model_name(item: Item | None) -> str | None:
    """The model's name. It may come from a variable whose own name shows that it holds no secret."""
    variable = _ENVIRONMENT.fullmatch(item.text()) if item else None
    if item is None or variable is None:
        return item.text() if item else None
    if not _NAMES_A_MODEL.fullmatch(variable["name"]):
        raise item.error(
            f"The environment variable {variable['name']} is not read. "
            "Write the model's name, or use a variable that ends in MODEL or DEPLOYMENT."
        )
    if name := os.environ.get(variable["name"]) or variable["default"]:
        return name
    raise item.error(f"The environment variable {variable['name']} is not set. Set it to the model's name.")


def _read_connection(keys: Keys, choice: ModelChoice) -> None:
    """Take over an address or a key. One from the environment is left for the adapter to read."""
    kind = keys.take("kind")
    if kind and kind.text().lower() not in ("key", "apikey", "anonymous"):
        raise kind.error(f"A connection of the kind {kind.value!r:.40} is not supported. Use `key`.")
    provider = choice.provider
    address = keys.take("azure_endpoint", "endpoint", "base_url")
    for setting, item, usual in (
        ("base_url", address, _ADDRESS_VARIABLES.get(provider, f"{provider.upper()}_BASE_URL")),
        ("api_key", keys.take("api_key"), _KEY_VARIABLES.get(provider, f"{provider.upper()}_API_KEY")),
    ):
        variable = _ENVIRONMENT.fullmatch(item.text()) if item else None
        if item and not variable:
            choice.settings[setting] = item.text()
        elif item and variable and variable["name"] != usual:
            raise item.error(
                f"The environment variable {variable['name']} is not read. "
                f"Remove this line, and set {usual if provider else 'the usual one of the provider'}."
            )
    keys.take("api_version")  # Azure's current API has no versions.
    keys.refuse_rest()


def refuse_environment(item: Item) -> None:
    """Raise if the item reads the environment anywhere, from where a secret could reach a message."""
    if isinstance(item.value, (dict, list)):
        for each in item.members() if isinstance(item.value, dict) else item.elements():
            refuse_environment(each)
    elif isinstance(item.value, str) and (variable := _ENVIRONMENT.search(item.value)):
        raise item.error(
            f"The environment variable {variable['name']} is not read. Pass its value in from the program."
        )
