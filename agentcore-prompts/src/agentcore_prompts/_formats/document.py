"""A file that is front matter and then a body, as ours, Dotprompt's and Prompty's are."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._errors import Origin

if TYPE_CHECKING:
    from .._yaml import Item

MAX_CHARACTERS = 65_536
_RULE = re.compile(r"-{3,}\s*")
_KEY = re.compile(
    r"(?:model|settings|tools|defaults|variables|output|template_format|format_version|name|description"
    r"|inputs?|config|version|variant|metadata|authors|sample):"
)


@dataclass(frozen=True)
class Document:
    """The lines of a file's front matter and of its body, and where each of the two starts."""

    front_lines: list[str]
    front_origin: Origin
    body_lines: list[str]
    body_origin: Origin

    @classmethod
    def split(cls, lines: list[str], origin: Origin) -> "Document":
        """Cut a file at its lines of `---`. Comments, such as a licence, may stand above the first."""
        start = _opening_line(lines)
        first = lines[start].strip()
        end = next((index for index in range(start + 1, len(lines)) if _RULE.fullmatch(lines[index])), None)
        if not _RULE.fullmatch(first):
            if first == "+++" or (
                end and re.match(r"(?:model|settings|tools|defaults|template_format):", first)
            ):
                raise origin.down(start).error(
                    "Front matter is YAML between two lines of `---`. Start with one."
                )
            return cls([], origin, lines, origin)
        if end is None:
            raise origin.down(start).error("The front matter is never closed. End it with a line of `---`.")
        return cls(lines[start + 1 : end], origin.down(start + 1), lines[end + 1 :], origin.down(end + 1))

    @property
    def body(self) -> str:
        return "\n".join(self.body_lines)

    def front_matter(self) -> "Item":
        from .._yaml import read_yaml

        text = "\n".join([*self.front_lines, ""])
        if len(text) > MAX_CHARACTERS:
            raise self.front_origin.error(
                f"The front matter is longer than {MAX_CHARACTERS:,} characters. Move long text below it."
            )
        return read_yaml(text, self.front_origin)


def _opening_line(lines: list[str]) -> int:
    """The index of the line that opens the front matter, or else of the first that is not blank."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    uncommented = [index for index in filled if not lines[index].startswith("#")]
    # In Markdown, a rule below a heading is only a rule, unless keys follow.
    rules = [index for index in uncommented if _RULE.fullmatch(lines[index])]
    if len(rules) > 1 and rules[0] == uncommented[0] and _KEY.match(lines[uncommented[1]]):
        return rules[0]
    return filled[0] if filled else 0
