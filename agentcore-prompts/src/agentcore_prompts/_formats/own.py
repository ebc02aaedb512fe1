"""Our own format: front matter, then role sections."""

from typing import Any

from .._errors import Origin
from .._folder import Folder
from .._sections import read_messages
from .._variables import variables_of
from .document import Document


def read_own(lines: list[str], origin: Origin, folder: Folder) -> dict[str, Any]:
    document = Document.split(lines, origin)
    front = None
    if document.front_lines:
        from .._front_matter import FrontMatter  # It imports YAML.

        front = FrontMatter(document.front_matter(), folder)
    fields = dict(front.values) if front else {}
    template_format = fields.pop("template_format", None)
    messages = read_messages(document.body_lines, document.body_origin, template_format, folder)
    if not messages and not fields:
        raise origin.error("The prompt is empty. Write its text here.")
    if front:
        front.check_names(dict.fromkeys(variables_of(messages)))
        fields["defaults"] = front.typed_defaults()
    return {"messages": tuple(messages), **fields}
