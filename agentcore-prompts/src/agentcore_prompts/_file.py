"""Prompt files, in our own format or another tool's."""

import os
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from ._chat import ChatPromptTemplate
from ._errors import Origin, PromptError
from ._folder import MAX_SIZE, TOO_LARGE, Folder, Resource, read_text, split_lines
from ._formats import read_fields
from ._messages import MessageFactory
from ._mistakes import find_mistakes
from ._schemas import typed_values
from ._variables import Values, changed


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
    input_schema: Values | None = field(default=None, hash=False, repr=False)
    """The JSON Schema of an object that holds the variables. Their values are checked against it."""
    output_schema: Values | None = field(default=None, hash=False, repr=False)
    """The JSON Schema of the model's answer."""
    tool_names: tuple[str, ...] = ()
    """The names of tools that the program must supply."""
    sample: Values | None = field(default=None, hash=False, repr=False)
    """Example values for trying the prompt out. Unlike defaults, they never fill a variable unasked."""
    history_variable: str | None = None
    """The placeholder for an agent's conversation, where the file's format marks one."""
    message_variable: str | None = None
    """The variable that an agent fills with the user's latest message, unless it has a value."""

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
        """Read a prompt file's text. `source` is its name, which tells the format. Raises `PromptError`."""
        if not isinstance(text, str):
            raise TypeError(
                f"from_text takes a string, not {type(text).__name__}. For a file, use load_prompt."
            )
        return cls._read(text, None if source is None else str(source), Folder(None))

    @classmethod
    def mistakes_in(cls, path: str | os.PathLike[str]) -> list[PromptError]:
        """List a file's mistakes by line, where `load_prompt` raises only the first. Raises `OSError`.

        A mistake that leaves the rest unclear, such as broken YAML or an unclosed block, ends the search.
        """
        file = Path(path)
        source = os.fspath(path)
        try:
            lines = split_lines(read_text(file, source))
        except PromptError as error:
            return [error]
        return find_mistakes(
            lambda kept: cls._read("\n".join(kept), source, Folder(file.parent)), lines, source
        )

    @classmethod
    def _read(cls, text: str, source: str | None, folder: Folder) -> "PromptFile":
        if len(text) > MAX_SIZE:
            raise PromptError(TOO_LARGE, source)
        origin = Origin(source)
        lines = split_lines(text.lstrip("\ufeff").removesuffix("\x1a"))
        for number, line in enumerate(lines):
            if "\0" in line:
                raise origin.down(number).error("This is not text: it holds a NUL. Save the file as UTF-8.")
        return cls(source=source, **read_fields(lines, origin, folder))

    def partial(self, /, **defaults: Any) -> "PromptFile":
        """A copy with more defaults."""
        defaults = dict(typed_values(defaults, self.input_schema))
        return changed(super().partial(**defaults), defaults={**self.defaults, **defaults})

    def _shared_defaults(self) -> Values:
        return {**self.defaults, **super()._shared_defaults()}

    def _fill(self, values: Values, make: MessageFactory) -> list[Any]:
        return super()._fill(typed_values(values, self.input_schema), make)


def load_prompt(path: str | os.PathLike[str] | Resource) -> PromptFile:
    """Read a prompt file: one of ours, a Dotprompt, a Prompty or GitHub's `.prompt.yml`.

    The file may be UTF-8, UTF-16 or Windows-1252, and its roles and keys may be in any letter case. Its front
    matter may have 65,536 characters and 32 levels. It may include 1,000 parts, of 1 MiB together and 16
    deep, which are read anew at each call. A `.prompt` file is one of ours if it has our keys, or has neither
    Dotprompt's keys nor its tags.

    Example:
        agent = ChatAgent(prompt=load_prompt("support.md"))

    Args:
        path: The file's path, or a package's resource.

    Raises:
        PromptError: The file has a mistake, asks for what can't be done, is not text, or is over 1 MiB.
        OSError: The file can't be read.
    """
    source = os.fspath(path) if isinstance(path, os.PathLike) else str(path)
    file: Resource = Path(source) if isinstance(path, (str, os.PathLike)) else path
    return PromptFile._read(read_text(file, source), source, Folder(getattr(file, "parent", None)))
