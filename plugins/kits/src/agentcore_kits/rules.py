"""Declarative checks that return a report of issues, each with its path and reason."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from agentcore import AgentCoreError

__all__ = ["CheckError", "Issue", "Report", "Rule", "Rules"]

_INDEX = r"\[(?:\d+|\*)\]"
_NAME = r"[^.\[\]]+"
_PATH = re.compile(rf"(?:(?:{_NAME}|{_INDEX})(?:\.{_NAME}|{_INDEX})*)?")
_STEP = re.compile(f"{_NAME}|{_INDEX}")


@dataclass(frozen=True)
class Issue:
    """One thing that is wrong with a value."""

    path: str
    """Where, as in "lines[2].price". It is empty for the value as a whole."""
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


@dataclass(frozen=True, init=False)
class Report:
    """What a check found.

    `bool(report)` raises, so that `if rules.check(value):` cannot let everything pass. Use `is_ok`.
    """

    issues: tuple[Issue, ...]

    def __init__(self, issues: Iterable[Issue] = ()) -> None:
        object.__setattr__(self, "issues", tuple(issues))

    @property
    def is_ok(self) -> bool:
        """Whether it found nothing."""
        return not self.issues

    def assert_ok(self) -> None:
        """Raise `CheckError` if it found anything."""
        if self.issues:
            raise CheckError(self)

    def __bool__(self) -> NoReturn:
        # Else `if rules.check(value):` would let everything pass.
        raise TypeError("A report is neither true nor false. Read its `is_ok`, or its `issues`.")

    def __str__(self) -> str:
        return "\n".join(map(str, self.issues)) or "No issues."


class CheckError(AgentCoreError, ValueError):
    """A value has the issues in `report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class Rule:
    """A test that one part of a value must pass.

    A test that raises TypeError, ValueError, LookupError, AttributeError or ArithmeticError has failed.

    Example:
        Rule("lines[*].price", lambda price: price > 0, "must be above 0")
    """

    def __init__(
        self, path: str, test: Callable[..., object], reason: str, *, optional: bool = False
    ) -> None:
        """Make a rule.

        Args:
            path: The part to test, in names and indexes, as in "lines[0].price". `[*]` is every item, and ""
                is the whole value.
            test: A function of that part, which is true if the part is right. If it has a parameter named
                `context`, that gets the check's context.
            reason: What the issue says when the test fails.
            optional: Whether the part may be absent or None. Otherwise that is an issue.

        Raises:
            ValueError: The path is malformed.
            TypeError: The test is async, or takes other parameters.
        """
        if not _PATH.fullmatch(path):
            raise ValueError(f"{path!r} is not a path. Write one like 'total', 'by.name' or 'lines[*].sku'.")
        if inspect.iscoroutinefunction(test):
            raise TypeError(f"The test of {path!r} is async. Fetch what it needs first, as the context.")
        self._steps = _STEP.findall(path)
        self._test = test
        self._reason = reason
        self._is_optional = optional
        try:
            signature = inspect.signature(test)
        except ValueError:  # Some built-ins, such as `bool`, have no signature.
            self._takes_context = False
            return
        self._takes_context = "context" in signature.parameters
        try:  # Else its TypeError would later be blamed on every value.
            signature.bind(None, **self._keywords(None))
        except TypeError:
            raise TypeError(
                f"The test of {path!r} takes {signature}. It must take (value) or (value, context)."
            ) from None

    def _keywords(self, context: Any) -> dict[str, Any]:
        return {"context": context} if self._takes_context else {}

    def _issues(self, value: Any, context: Any) -> Iterator[Issue]:
        for path, found in _walk(value, self._steps, ""):
            if isinstance(found, Issue):
                yield found
            elif found is None:
                if not self._is_optional:
                    yield Issue(path, "is missing")
            elif (reason := self._failure(found, context)) is not None:
                yield Issue(path, reason)

    def _failure(self, value: Any, context: Any) -> str | None:
        """Run the test, and return why the value fails it, or None if it passes."""
        try:
            verdict = self._test(value, **self._keywords(context))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            if self._takes_context and context is None:
                return "cannot be checked without a context"
            # The value has another shape than the test expects, such as text for a number.
            return self._reason
        return None if verdict else self._reason


class Rules:
    """Rules that are checked together."""

    def __init__(self, *rules: Rule) -> None:
        if strays := [rule for rule in rules if not isinstance(rule, Rule)]:
            raise TypeError(f"Rules takes each Rule as an argument, and got a {type(strays[0]).__name__}.")
        self._rules = rules

    def check(self, value: Any, context: Any = None) -> Report:
        """Check a value, and report each of its issues once, in the order of the rules.

        Args:
            value: What to check. It may be made of mappings or of objects.
            context: What a test with a `context` parameter gets.
        """
        return Report(dict.fromkeys(issue for rule in self._rules for issue in rule._issues(value, context)))


def _walk(value: Any, steps: Sequence[str], path: str) -> Iterator[tuple[str, Any]]:
    """Yield the path and the value of each part that the steps reach.

    The walk ends early at a None. Where a list is needed and there is none, the value is an Issue.
    """
    if not steps or value is None:
        yield path, value
        return
    step, *rest = steps
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    if not step.startswith("["):
        found = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
        yield from _walk(found, rest, f"{path}.{step}" if path else step)
    elif not is_list:
        yield path, Issue(path, "must be a list")
    else:
        indexes = range(len(value)) if step == "[*]" else [int(step[1:-1])]
        for index in indexes:
            yield from _walk(value[index] if index < len(value) else None, rest, f"{path}[{index}]")
