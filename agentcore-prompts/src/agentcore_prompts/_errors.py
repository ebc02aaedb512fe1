"""What reading and rendering a prompt raise."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_EXTRAS = {
    "jinja": ("A Jinja2 template", "jinja2", "jinja2>=3.1.6"),
    "dotprompt": ("A Dotprompt file", "dotpromptz", "dotpromptz>=0.2,<0.3"),
}


class PromptError(ValueError):
    """A mistake in a template or prompt file, or a value that doesn't suit its place.

    `source` is the file and `line` counts from 1. Each is None where it isn't known.
    """

    def __init__(self, problem: str, source: str | None = None, line: int | None = None) -> None:
        super().__init__(problem)
        self.source = source
        self.line = line

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.source, f"line {self.line}" if self.line else None]))
        return f"{place}: {self.args[0]}" if place else str(self.args[0])


class Origin(NamedTuple):
    """Where a piece of text starts."""

    source: str | None = None
    line: int = 1

    def down(self, lines: int) -> "Origin":
        """The place that is so many lines below this one."""
        return Origin(self.source, self.line + lines)

    def error(self, problem: str) -> PromptError:
        return PromptError(problem, self.source, self.line)


class MissingVariablesError(KeyError):
    """A template was rendered without a value for some of its variables."""

    def __init__(self, *names: str) -> None:
        super().__init__(*dict.fromkeys(names))

    @property
    def names(self) -> tuple[str, ...]:
        """Every variable that lacks a value, in the template's order."""
        return self.args

    def __str__(self) -> str:
        # KeyError would print the repr of its arguments.
        *others, last = map(repr, self.names)
        if others:
            return f"The prompt needs values for the variables {', '.join(others)} and {last}."
        return f"The prompt needs a value for the variable {last}."


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Say what to install, if an import in the block fails for want of this extra."""
    subject, module, requirement = _EXTRAS[extra]
    try:
        yield
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith(module):
            raise
        raise ModuleNotFoundError(
            f"{subject} needs the extra agentcore-prompts[{extra}]. Run: pip install '{requirement}'",
            name=module,
        ) from None
