"""Reads a langgraph.json, and refuses by name what this server cannot honour."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from agentcore import SettingError
from agentcore.text import decode

PROJECT_FILE = "langgraph.json"

_HARMLESS = {
    # These describe the project, or the image that it is shipped in.
    "_INTERNAL_docker_tag",
    "api_version",
    "base_image",
    "description",
    "dockerfile_lines",
    "image_distro",
    "keep_pkg_tools",
    "name",
    "node_version",
    "pip_config_file",
    "pip_installer",
    "python_version",
    "source",
    "version",
    # These turn off what this server does not have.
    "http.disable_a2a",
    "http.disable_mcp",
    "http.disable_ui",
    "http.disable_webhooks",
    "http.logging_headers",
}
_COMMENT_PREFIXES = ("$", "//", "_comment")
_MOUNTING = "Mount agentcore_serve.create_app() in an app of your own."
_WAYS_OUT = {
    "auth": "Sign users in with --identify MODULE:ATTRIBUTE.",
    "checkpointer": "Choose the database with --db. Threads do not expire, so delete or prune them.",
    "encryption": "Encrypt the database or its disk.",
    "http.app": _MOUNTING,
    "http.configurable_headers": "Read the headers in an --identify hook, which gives a run its context.",
    "http.cors": "Name each site with --allow-origin.",
    "http.mount_prefix": _MOUNTING,
    "ui": "Bundle the components with your page.",
    "webhooks": "Follow a run with runs.join.",
}


class _Section(pydantic.BaseModel, extra="forbid", allow_inf_nan=False):
    """An object in the file. A key that is unknown might matter, so it is an error."""


class GraphEntry(_Section):
    path: str
    description: str | None = None


class IndexSection(_Section):
    embed: str
    dims: PositiveInt
    fields: list[str] | None = None


class TtlSection(_Section):
    default_ttl: PositiveFloat | None = None
    refresh_on_read: bool = True
    sweep_interval_minutes: PositiveFloat | None = None


class StoreSection(_Section):
    index: IndexSection | None = None
    ttl: TtlSection | None = None

    @property
    def is_set(self) -> bool:
        return bool(self.index or self.ttl)


def _as_entry(given: object) -> object:
    return given if isinstance(given, dict) else {"path": given}


class ProjectSettings(_Section):
    """The entries that this server acts on."""

    graphs: dict[str, Annotated[GraphEntry, BeforeValidator(_as_entry)]]
    dependencies: list[str] = []
    env: str | dict[str, str] = {}
    store: StoreSection = StoreSection()


@dataclass(frozen=True)
class Project:
    """A langgraph.json that has been read and checked."""

    file: Path
    settings: ProjectSettings

    @property
    def folder(self) -> Path:
        """What the file's paths are relative to."""
        return self.file.absolute().parent


def read_project(file: Path) -> Project:
    """Read the file, and run none of the project's code. No error shows a value, which may be a key."""
    try:
        given = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{file} is not JSON: {error}.") from None
    if not (isinstance(given, dict) and isinstance(given.get("graphs"), dict) and given["graphs"]):
        raise SettingError(f'{file} names no graph. Add "graphs": {{"agent": "./agent.py:graph"}}.')
    own = {key: given.pop(key) for key in ProjectSettings.model_fields if given.get(key) is not None}
    if refused := list(_unhonoured(given)):
        lines = (f'  "{key}"' + (f": {_WAYS_OUT[key]}" if key in _WAYS_OUT else "") for key in refused)
        heading = f"This server cannot honour these entries of {file}. Remove them to serve without them."
        raise SettingError("\n".join([heading, *lines]))
    try:
        return Project(file, ProjectSettings.model_validate(own))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if first["loc"][0] == "env":
            raise SettingError(f'"env" in {file} is the path of a file, or an object of texts.') from None
        place = ".".join(map(str, first["loc"]))
        raise SettingError(f'Check "{place}" in {file}: {first["msg"]}.') from None


def read_text(file: Path) -> str:
    """The text of one of the project's files."""
    try:
        return decode(file.read_bytes())
    except OSError as error:
        raise SettingError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise SettingError(f"Cannot tell the encoding of {file}. Save it as UTF-8.") from None


def _unhonoured(entries: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """The dotted names of the entries that ask for something, and that are not known to be harmless."""
    for key, value in entries.items():
        name = prefix + key
        if name == "http" and isinstance(value, dict):
            yield from _unhonoured(value, "http.")
        elif value and name not in _HARMLESS and not key.startswith(_COMMENT_PREFIXES):
            yield name
