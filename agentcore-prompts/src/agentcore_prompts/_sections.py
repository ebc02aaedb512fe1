"""The body of a prompt file: role lines, and the messages below them.

The body is cut into messages before any value is filled in, so no value can start a message.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import groupby
from typing import Any, NamedTuple

from ._errors import Origin, PromptError
from ._folder import Folder, split_lines
from ._messages import Entry, MessageTemplate, placeholder_for
from ._parts import IMAGE_URL
from ._text import PromptTemplate, TemplateFormat

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "placeholder")},
    "human": "user",
    "ai": "assistant",
}
_HEADING = re.compile(r"(?P<escape>\\?)(?P<hashes>#{0,6})\s*(?P<word>[A-Za-z]{2,12})\s*(?P<colon>:?)")
_FENCE = re.compile(r" {0,3}(?P<marker>`{3,}(?=[^`]*$)|~{3,})")
_IMAGE = re.compile(r"!\[[^\[\]]*\]\((?P<url>.+)\)")
_JINJA = re.compile(r"\{%-? *(?:if|for|set) |\{\{ [^\W\d][\w.]* \}\}")
_OTHER_SYNTAX = re.compile(
    r"\{\{~?(?:#(?:if|each|unless|with) |> ?\w|(?:role|media|json) )"  # Handlebars
    r"|\{\{ ?[$.][A-Za-z]\w* ?\}\}|<message role="  # Semantic Kernel, Go
    r"|\$\{input:|<<<dotprompt:"  # VS Code, Dotprompt
)
_DOUBLED = re.compile(r"(?<!\{)\{\{[^\W\d][\w.]*\}\}")
_SINGLE = re.compile(r"(?<!\{)\{[^\W\d]\w*[:}]")
_INCLUDE = re.compile(r"(?P<escape>\\?)\{>(?P<name>[^{}]+)\}")
_ESCAPE_HINT = "If the line is only text, start it with a backslash."


class _Line(NamedTuple):
    """A line of the body. `is_code` says that it belongs to a fenced code block."""

    text: str
    origin: Origin
    is_code: bool


class _LineOrigins(Origin):
    """The origin of lines that may come from several files."""

    origins: list[Origin]

    @classmethod
    def of(cls, lines: list[_Line]) -> Origin:
        first = cls(*lines[0].origin)
        first.origins = [line.origin for line in lines]
        return first

    def down(self, lines: int) -> Origin:
        return self.origins[min(lines, len(self.origins) - 1)]


@dataclass
class _Section:
    """A role, and the lines up to the next role line."""

    role: str
    origin: Origin
    lines: list[_Line] = field(default_factory=list)


def read_messages(
    texts: list[str], origin: Origin, template_format: TemplateFormat | None, folder: Folder
) -> list[Entry]:
    """The messages of these lines, the first of which is at `origin`."""
    lines = _trimmed(list(_with_parts(texts, origin, folder)))
    if template_format is None:
        _refuse_other_syntax(lines)
    if lines and re.match(r"system: *\S", lines[0].text, re.IGNORECASE):
        raise lines[0].origin.error("A role stands alone on its line. Move the text to the next one.")
    return [_message(section, template_format or "f-string") for section in _sections(lines)]


def _refuse_other_syntax(lines: list[_Line]) -> None:
    """Raise if the text is a template of another language, whose variables would stay unfilled."""
    # Beside a {field}, doubled braces are the usual way to write single ones.
    has_fields = any(_SINGLE.search(line.text) for line in lines)
    for line in lines:
        if found := not line.is_code and _OTHER_SYNTAX.search(line.text):
            raise line.origin.error(
                f"{found[0].strip()!r} is another tool's syntax. Name a Dotprompt file NAME.prompt, rewrite "
                "it with {fields}, or write `template_format: f-string` in the front matter if it is text."
            )
        is_jinja = not line.is_code and _JINJA.search(line.text)
        if is_jinja or (not has_fields and _DOUBLED.search(line.text)):
            raise line.origin.error(
                "This looks like Jinja2. In the front matter, write `template_format: jinja2`, "
                "or `template_format: f-string` if it is only text."
            )


def _with_parts(texts: list[str], origin: Origin, folder: Folder) -> Iterator[_Line]:
    """The lines, with those of the file that it names in the place of each `{> FILE}`."""
    for line in _lines(texts, origin):
        include = None if line.is_code else _INCLUDE.fullmatch(line.text.strip())
        if not include:
            yield line
        elif include["escape"]:
            yield line._replace(text=line.text.replace("\\", "", 1))
        else:
            with folder.including(include["name"].strip(), line.origin) as (text, start):
                if re.match(r"---\s*\n\w+:", text):
                    raise start.error("A part has no front matter. Move these keys to the prompt's file.")
                yield from _with_parts(split_lines(text.rstrip("\n")), start, folder)


def _lines(texts: list[str], origin: Origin) -> Iterator[_Line]:
    """Each line, with whether it is in a fenced code block."""
    fence = ""  # The backticks or tildes that opened the block that we are in.
    opened_at = origin
    hides_role = False
    for number, text in enumerate(texts):
        here = origin.down(number)
        match = _FENCE.match(text)
        marker = match["marker"] if match else ""
        yield _Line(text, here, is_code=bool(fence or marker))
        if not fence:
            if marker:
                fence = marker
                opened_at = here
                hides_role = False
        elif marker.startswith(fence) and text.strip() == marker:
            fence = ""
        elif heading := _heading(text):
            hides_role |= heading["word"].lower() in _ROLES
    if fence and hides_role:
        raise opened_at.error("This code block is never closed, so it hides the roles below it. Close it.")


def _heading(text: str) -> re.Match[str] | None:
    """A line such as `user:` or `# User`, whatever its word. An indented one is text."""
    text = text.rstrip()
    if len(text) >= 40 or text[:1].isspace():
        return None
    heading = _HEADING.fullmatch(text)
    return heading if heading and (heading["hashes"] or heading["colon"]) else None


def _sections(lines: list[_Line]) -> list[_Section]:
    """Split the lines at each role line. A body that has none is one system section."""
    sections: list[_Section] = []
    style = None  # the hashes of the first role line, which the others must match
    for line in lines:
        heading = None if line.is_code else _heading(line.text)
        word = heading["word"].lower() if heading else ""
        if heading and heading["escape"]:
            if word in _ROLES or _misspelt_role(word):
                line = line._replace(text=line.text[1:])
        elif heading and word in _ROLES:
            if sections and style is None:
                raise sections[0].origin.error(
                    f"This text has no role, but line {line.origin.line} names one. Put a system line above "
                    f"it, or start line {line.origin.line} with a backslash if that is only text."
                )
            if style not in (None, heading["hashes"]):
                example = f"{style} {word}" if style else f"{word}:"
                raise line.origin.error(
                    f"Write every role as the first is written: `{example}`. {_ESCAPE_HINT}"
                )
            style = heading["hashes"]
            sections.append(_Section(_ROLES[word], line.origin))
            continue
        elif heading and (role := _misspelt_role(word)):
            raise line.origin.error(
                f"Unknown role {heading['word']!r}. Did you mean {role!r}? {_ESCAPE_HINT}"
            )
        if not sections:
            sections.append(_Section("system", line.origin))
        sections[-1].lines.append(line)
    return sections


def _misspelt_role(word: str) -> str | None:
    """The role of which `word` is a typo. Real words, like "users" and "assistance", end otherwise."""
    alike = [
        role
        for role in _ROLES
        if role[0] == word[0]
        and abs(len(role) - len(word)) < 2
        and (role[-1] == word[-1] or sorted(role) == sorted(word))
    ]
    close = get_close_matches(word, alike, n=1, cutoff=0.75) if alike else []
    return close[0] if close else None


def _message(section: _Section, template_format: TemplateFormat) -> Entry:
    """Make the entry for a section. In a user's section, a line that is an image becomes a part."""
    lines = _trimmed(section.lines)
    if not lines:
        raise section.origin.error(f"This {section.role} section is empty. Fill it or remove it.")
    if section.role == "placeholder":
        try:
            return placeholder_for(_text(lines))
        except PromptError as error:
            raise lines[0].origin.error(str(error)) from None

    parts: list[Any] = []
    for are_images, group in groupby(lines, lambda line: section.role == "user" and bool(_image_url(line))):
        if are_images:
            parts += [_image(line, template_format) for line in group]
        elif run := _trimmed(list(group)):
            origin = _LineOrigins.of(run)
            parts.append(PromptTemplate(_text(run), template_format=template_format, _origin=origin))
    is_text = len(parts) == 1 and isinstance(parts[0], PromptTemplate)
    return MessageTemplate(section.role, parts[0] if is_text else parts)


def _image_url(line: _Line) -> str:
    image = None if line.is_code else _IMAGE.fullmatch(line.text.strip())
    return image["url"].strip() if image else ""


def _image(line: _Line, template_format: TemplateFormat) -> dict[str, Any]:
    url = PromptTemplate(_image_url(line), template_format=template_format, _origin=line.origin)
    if not url.variables and not IMAGE_URL.match(url.format()):
        raise line.origin.error(
            "An image is a variable or a URL. A prompt reads no files: pass one as a variable."
        )
    return {"image_url": url}


def _text(lines: list[_Line]) -> str:
    return "\n".join(line.text for line in lines).rstrip()


def _trimmed(lines: list[_Line]) -> list[_Line]:
    """The lines without the blank ones at either end."""
    filled = [index for index, line in enumerate(lines) if line.text.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []
