"""Reads a SKILL.md: YAML front matter, and then instructions.

It takes all that the Agent Skills format allows, and the slips that other agents forgive too.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

_MAX_NAME = 64
_MAX_DESCRIPTION = 1024
_MAX_FRONT_MATTER = 20_000
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_PLAIN_FIELD = re.compile(r"^([\w-]+):[ \t]*(?![ \t>|])(.+(?:\n[ \t]+.+)*)", re.MULTILINE)


class SkillError(Exception):
    """A skill, or one of its files, cannot be used. The text is fit to show a user or a model."""


@dataclass(frozen=True, slots=True)
class SkillFile:
    """What a SKILL.md says."""

    name: str
    description: str
    instructions: str
    is_for_model: bool
    """False if its author wants only people to invoke it."""


def parse_skill_file(text: str, folder_name: str) -> SkillFile:
    """Read a SKILL.md whose lines end in LF. A skill without a name has its folder's."""
    parts = _FENCE.split(text.lstrip(), maxsplit=2)
    if len(parts) < 3 or parts[0]:
        raise SkillError("It must begin with a name and a description, between two lines of ---.")
    _, front_matter, instructions = parts
    fields = _fields(front_matter)
    name = _one_line(fields, "name") or folder_name
    description = _one_line(fields, "description")
    if not description:
        raise SkillError("It has no description. Add one that says when to use the skill.")
    if len(name) > _MAX_NAME:
        raise SkillError(f"Its name has more than {_MAX_NAME} characters. Shorten it.")
    is_for_model = _one_line(fields, "disable-model-invocation").lower() not in ("true", "yes", "on")
    return SkillFile(name, description[:_MAX_DESCRIPTION], instructions.strip(), is_for_model)


def _fields(front_matter: str) -> dict[str, Any]:
    """Read the front matter, with its keys in lower case and every scalar as text."""
    import yaml

    if len(front_matter) > _MAX_FRONT_MATTER:
        raise SkillError(f"Its front matter has more than {_MAX_FRONT_MATTER:,} characters. Shorten it.")
    try:
        try:
            fields = yaml.load(front_matter, yaml.BaseLoader)
        except yaml.YAMLError:  # Most often a colon in a value, as in "description: Use when: ...".
            fields = yaml.load(_PLAIN_FIELD.sub(_quoted, front_matter), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise SkillError(
            f"Its front matter is not YAML{f', near line {mark.line + 1}' if mark else ''}."
        ) from None
    if not isinstance(fields, dict):
        raise SkillError("Its front matter must have lines such as `description: When to use the skill.`")
    return {key.lower(): value for key, value in fields.items()}


def _quoted(field: re.Match[str]) -> str:
    """Put a field's value in quotes, unless it has them."""
    key = field[1]
    value = field[2].strip()
    if value.startswith(("'", '"')) and value.endswith(value[0]):
        value = value[1:-1]
    return f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _one_line(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise SkillError(f"Its {key} is a list or a mapping. Put it in quotes.")
    return " ".join(value.split())
