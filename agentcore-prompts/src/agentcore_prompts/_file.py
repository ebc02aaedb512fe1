"""Prompt files: front matter, then role sections."""

import math
import os
import re
from dataclasses import KW_ONLY, dataclass, field
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol

from ._chat import ChatPromptTemplate
from ._errors import Origin, PromptError
from ._sections import read_messages
from ._variables import Values, changed

if TYPE_CHECKING:
    from ._front_matter import FrontMatter

MAX_SIZE = 1_048_576
_TOO_LARGE = "A prompt file holds at most 1 MiB. Pass long text in as a variable."
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_MAX_CHAOS = 0.2
_RULE = re.compile(r"-{3,}\s*")


class _Resource(Protocol):
    """A file in a package, such as the Traversable that `importlib.resources.files` gives."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


@dataclass(frozen=True)
class PromptFile(ChatPromptTemplate):
    """A chat template, with what its file says about the model and tools to run it with."""

    _: KW_ONLY
    model: str | None = None
    """A spec, such as "openai:MODEL"."""
    settings: Values = field(default_factory=dict, hash=False, repr=False)
    """Keywords for the model's factory. They may hold a key, so they don't print."""
    tools: tuple[str, ...] = ()
    """Specs, such as "sqlite:shop.db"."""
    defaults: Values = field(default_factory=dict, hash=False)
    description: str | None = None
    source: str | None = field(default=None, compare=False)
    """The file's path."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # Each message gets only the defaults that it uses, or memory would grow with their product.
        messages = [
            entry.partial(**{name: self.defaults[name] for name in entry.variables if name in self.defaults})
            for entry in self.messages
        ]
        object.__setattr__(self, "messages", tuple(messages))

    @classmethod
    def from_text(cls, text: str, source: str | os.PathLike[str] | None = None) -> "PromptFile":
        """Read a prompt file's text. `source` names it in errors. Raises `PromptError`."""
        if not isinstance(text, str):
            raise TypeError(
                f"from_text takes a string, not {type(text).__name__}. For a file, use load_prompt."
            )
        origin = Origin(None if source is None else str(source))
        if len(text) > MAX_SIZE:
            raise PromptError(_TOO_LARGE, origin.source)
        lines = _lines(text.lstrip("\ufeff").removesuffix("\x1a"))
        for number, line in enumerate(lines):
            if "\0" in line:
                raise origin.down(number).error("This is not text: it holds a NUL. Save the file as UTF-8.")

        front, body_start = _front_matter(lines, origin)
        keys = dict(front.values) if front else {}
        keys.pop("format_version", None)
        template_format = keys.pop("template_format", None)
        messages = read_messages(lines[body_start:], origin.down(body_start), template_format)
        if not messages and not keys:
            raise origin.error("The prompt is empty. Write its text here.")
        prompt = cls(tuple(messages), source=origin.source, **keys)
        if front:
            front.check_defaults(dict.fromkeys(prompt.variables))
        return prompt

    def partial(self, /, **defaults: Any) -> "PromptFile":
        """A copy with more defaults."""
        return changed(super().partial(**defaults), defaults={**self.defaults, **defaults})

    def _shared_defaults(self) -> Values:
        return {**self.defaults, **super()._shared_defaults()}


def load_prompt(path: str | os.PathLike[str] | _Resource) -> PromptFile:
    """Read a prompt file.

    Example:
        agent = ChatAgent(prompt=load_prompt("support.md"))

    Args:
        path: The file's path, or a package's resource.

    Raises:
        PromptError: The file has a mistake, is not text, or is over 1 MiB.
        OSError: The file can't be read.
    """
    is_path = isinstance(path, (str, os.PathLike))
    source = os.fspath(path) if isinstance(path, os.PathLike) else str(path)
    with open(source, "rb") if is_path else path.open("rb") as file:  # type: ignore[union-attr]
        data = file.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise PromptError(_TOO_LARGE, source)
    return PromptFile.from_text(_decode(data, source), source)


def _decode(data: bytes, source: str) -> str:
    """The call that `agentcore.text.decode` makes. This package does not depend on the core."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _MAX_CHAOS):
        raise PromptError(
            "This is not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.", source
        )
    return str(match)


def _lines(text: str) -> list[str]:
    # Not splitlines, which also breaks at form feeds and other characters that an editor shows in a line.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _front_matter(lines: list[str], origin: Origin) -> tuple["FrontMatter | None", int]:
    """The front matter, if there is any, and the index of the line after it."""
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    first = lines[start].strip()
    end = next((index for index in range(start + 1, len(lines)) if _RULE.fullmatch(lines[index])), None)
    if not _RULE.fullmatch(first):
        lacks_opening_rule = end and re.match(r"(model|settings|tools|defaults|template_format):", first)
        if first == "+++" or lacks_opening_rule:
            raise origin.down(start).error("Front matter is YAML between two lines of `---`. Start with one.")
        return None, 0
    if end is None:
        raise origin.down(start).error("The front matter is never closed. End it with a line of `---`.")

    from ._front_matter import FrontMatter  # It imports YAML.

    return FrontMatter("\n".join([*lines[start + 1 : end], ""]), origin.down(start + 1)), end + 1
