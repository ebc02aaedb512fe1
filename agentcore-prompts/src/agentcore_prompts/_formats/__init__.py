"""Tells which format a prompt file is in, and reads it. Only that format's module is imported."""

import re
from typing import Any

from .._errors import Origin
from .._folder import Folder
from .._variables import variables_of
from .document import Document

_OWN_KEY = re.compile(
    r"(?:settings|defaults|variables|template_format|format_version) *:|model *: *['\"]?[\w-]+:\S",
    re.IGNORECASE,
)
_DOTPROMPT_KEY = re.compile(r"(?:input|output|config) *:|model *: *['\"]?[\w-]+/", re.IGNORECASE)
_HANDLEBARS = re.compile(r"\{\{[~{]? *[#>!@\w]|<<<dotprompt:")
_FIELD_OR_JINJA = re.compile(r"(?<!\{)\{[^\W\d]\w*\}|\{%")
_MESSAGES = re.compile(r"^messages *: *(?:$|[#\[])", re.IGNORECASE | re.MULTILINE)
_TEMPLATE_KEY = re.compile(r"^(?:_type|template|prompts?|input_variables) *:", re.MULTILINE)
_ROLE_LABEL = re.compile(r"(?:system|developer|user|human|assistant|ai|placeholder) *:\s*", re.IGNORECASE)


def read_fields(lines: list[str], origin: Origin, folder: Folder) -> dict[str, Any]:
    """Read a file's lines as the fields of a `PromptFile`."""
    name = (origin.source or "").lower()
    if name.endswith((".prompt.yml", ".prompt.yaml")) or _is_github(lines):
        from .github import read_github

        return _with_message_variable(read_github("\n".join(lines), origin))
    if name.endswith(".prompty"):
        from .prompty import read_prompty

        return _with_message_variable(read_prompty(Document.split(lines, origin), folder))
    if name.endswith(".prompt") and _is_dotprompt(document := Document.split(lines, origin)):
        from .dotprompt import read_dotprompt

        return _with_message_variable(read_dotprompt(document, folder))
    if _is_data(name, lines):
        raise origin.error(
            "This is data in a format that is not read. The formats are Markdown or text, Dotprompt "
            "(.prompt), Prompty (.prompty) and GitHub's (.prompt.yml)."
        )
    from .own import read_own

    return read_own(lines, origin, folder)


def _with_message_variable(fields: dict[str, Any]) -> dict[str, Any]:
    """Add the variable that by the other tools' custom holds what the user says, if it takes any text."""
    types = (fields.get("input_schema") or {}).get("properties", {})
    variables = set(variables_of(fields["messages"]))
    for name in ("input", "question"):
        if name in variables and _takes_any_text(types.get(name, {})):
            return {**fields, "message_variable": name}
    return fields


def _takes_any_text(schema: object) -> bool:
    if not isinstance(schema, dict):
        return False
    return schema.keys() <= {"type", "title", "description"} and "string" in schema.get("type", "string")


def _is_dotprompt(document: Document) -> bool:
    """Whether a `.prompt` file is a Dotprompt. One of ours may have that name too."""
    keys = document.front_lines
    if any(map(_OWN_KEY.match, keys)):
        return False
    if any(map(_DOTPROMPT_KEY.match, keys)):
        return True
    if not _HANDLEBARS.search(document.body):
        return False
    for number, line in enumerate(document.body_lines):
        if _FIELD_OR_JINJA.search(line) or _ROLE_LABEL.fullmatch(line):
            raise document.body_origin.down(number).error(
                "This line is not Dotprompt's syntax, though others are. In the front matter, "
                "write `template_format: f-string` or `jinja2`, or for a Dotprompt add `config: {}`."
            )
    return True


def _is_github(lines: list[str]) -> bool:
    text = "\n".join(lines)
    return _is_yaml(lines) and bool(_MESSAGES.search(text)) and bool(re.search(r"\brole *:", text))


def _is_data(name: str, lines: list[str]) -> bool:
    """Whether the whole file is some tool's settings, such as LangChain's or Semantic Kernel's."""
    if name.endswith((".json", ".jsonl", ".toml", ".poml", ".baml")):
        return True
    has_template = bool(_TEMPLATE_KEY.search("\n".join(lines)))
    return _is_yaml(lines) and (has_template or name.endswith((".yml", ".yaml")))


def _is_yaml(lines: list[str]) -> bool:
    """Whether it starts as one YAML mapping, and not with front matter or a role."""
    unindented = [line for line in lines if line[:1].strip()]
    filled = [line for line in unindented if not line.startswith("#")]
    if filled and filled[0].strip() == "---":
        del filled[0]
    if not filled or any(line.startswith("---") or _ROLE_LABEL.fullmatch(line) for line in filled):
        return False
    return all(re.match(r"[\w.-]+ *:(?:\s|$)|- |[\]}.]", line) for line in filled)
