"""Compares a model's tool calls with a case's, and answers them in the tools' place."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentcore import Message, OutcomeUnknownError, ToolCall, ToolError
from agentcore.chat_state import effect_key, is_invalid_call
from agentcore_evals._cases import CallPattern, Expectation

_LONGEST_VALUE = 160


def show(value: object) -> str:
    """A value as JSON on one line, cut to what a report has room for."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def show_call(call: ToolCall | CallPattern) -> str:
    """A call as one would write it in a program. A pattern that takes any arguments is only its name."""
    if isinstance(call, ToolCall):
        return f"{call.name}({_show_arguments(call.args)})"
    if call.args is not None:
        return f"{call.tool}({_show_arguments(call.args)})"
    return f"{call.tool}({_show_arguments(call.has_args)}, ...)" if call.has_args else call.tool


def _show_arguments(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in arguments.items())


def is_same(expected: Any, found: Any) -> bool:
    """Whether two JSON values are equal. 7 is 7.0, but unlike in Python, 1 is not true."""
    if isinstance(expected, Mapping) and isinstance(found, Mapping):
        return expected.keys() == found.keys() and all(is_same(expected[key], found[key]) for key in expected)
    if isinstance(expected, list) and isinstance(found, list):
        return len(expected) == len(found) and all(map(is_same, expected, found))
    return bool(expected == found) and isinstance(expected, bool) == isinstance(found, bool)


@dataclass(frozen=True, slots=True)
class Matcher:
    """Says whether a call fits a pattern."""

    free_text: Collection[str]
    """Each TOOL.ARGUMENT whose wording may differ."""

    def fits(self, pattern: CallPattern, call: ToolCall) -> bool:
        return pattern.tool == call.name and not self.differing_arguments(pattern, call)

    def differing_arguments(self, pattern: CallPattern, call: ToolCall) -> list[str]:
        expected = {**(pattern.args or {}), **pattern.has_args}
        names = expected if pattern.args is None else {**expected, **call.args}
        return [name for name in names if not self._is_alike(name, expected, call)]

    def _is_alike(self, name: str, expected: Mapping[str, Any], call: ToolCall) -> bool:
        if f"{call.name}.{name}" in self.free_text:
            return True
        return name in expected and name in call.args and is_same(expected[name], call.args[name])

    def pair(self, patterns: Sequence[CallPattern], calls: Sequence[ToolCall]) -> dict[int, int]:
        """Give as many calls as possible a pattern of their own. Returns each call's index by its pattern's.

        A loose pattern may take the only call that fits a strict one, and must then give way.
        """
        paired: dict[int, int] = {}

        def place(call: int, tried: set[int]) -> bool:
            fitting = [index for index, each in enumerate(patterns) if self.fits(each, calls[call])]
            for index in sorted(fitting, key=paired.__contains__):
                if index not in tried:
                    tried.add(index)
                    if index not in paired or place(paired[index], tried):
                        paired[index] = call
                        return True
            return False

        for call in range(len(calls)):
            place(call, set())
        return paired


class StandIn:
    """Answers one turn's calls from its case, and notes those for which the case has no answer."""

    def __init__(self, matcher: Matcher, expected: Sequence[CallPattern], standing: Sequence[CallPattern]):
        """Each of the `expected` calls answers once, and each `standing` result any number of times."""
        self._matcher = matcher
        self._unused = [each for each in expected if each.has_answer]
        self._standing = standing
        self._answered: list[tuple[ToolCall, CallPattern]] = []
        self._unanswered: list[ToolCall] = []
        self.calls: list[ToolCall] = []
        """All that have reached it, also those of a script or an inner agent."""

    def answer(self, call: ToolCall) -> object:
        self.calls.append(call)
        pattern = self._find(call)
        if pattern is None:
            self._unanswered.append(call)
            raise ToolError("This call is not available now, and did not run. Do not try it again.")
        if pattern.cut_off:
            raise OutcomeUnknownError(f"The case has {call.name} cut off.")
        if pattern.error is not None:
            raise ToolError(pattern.error)
        return (
            pattern.result
            if pattern.message is None
            else Message.from_dict({**pattern.message, "role": "tool"})
        )

    def differences(self, messages: Sequence[Message]) -> Iterator[str]:
        """Each call that lacked an answer, and each that was refused before it could get the one it has."""
        for call in self._unanswered:
            yield f"The case has no result for {show_call(call)}, which did not run."
        answered = [call for call, _ in self._answered]
        successes = [each for each in self._unused if each.error is None and not each.cut_off]
        for call, result in (pair for reply in replies_of(messages) for pair in reply):
            if result is None or result.status != "error" or not is_valid(result) or call in answered:
                continue
            if any(self._matcher.fits(each, call) for each in successes):
                yield f"{show_call(call)} did not reach its tool: {show(result.text)}"

    def _find(self, call: ToolCall) -> CallPattern | None:
        for earlier, pattern in self._answered:
            if earlier is call:  # Middleware tries it again.
                return pattern
        for index, pattern in enumerate(self._unused):
            if self._matcher.fits(pattern, call):
                self._answered.append((call, self._unused.pop(index)))
                return pattern
        return next((each for each in self._standing if self._matcher.fits(each, call)), None)


def replies_of(messages: Sequence[Message]) -> Iterator[list[tuple[ToolCall, Message | None]]]:
    """For each of the model's messages that calls tools, its calls with their results so far."""
    for index, message in enumerate(messages):
        if message.tool_calls:
            following = messages[index + 1 : index + 1 + len(message.tool_calls)]
            results = {effect_key(each): each for each in following if each.role == "tool"}
            yield [(call, results.get(effect_key(call))) for call in message.tool_calls]


def is_valid(result: Message | None) -> bool:
    """Whether the call with this result counts. One that the model got wrong is a slip, which it may mend."""
    return result is None or not is_invalid_call(result)


def call_differences(
    matcher: Matcher, expect: Expectation, messages: Sequence[Message], reached: Sequence[ToolCall]
) -> Iterator[str]:
    """How a turn's calls depart from what is expected. `reached` has the inner ones, which messages lack."""
    replies = list(replies_of(messages))
    batches = [[call for call, result in reply if is_valid(result)] for reply in replies]
    calls = [call for batch in batches for call in batch]
    forbidden = [show_call(call) for call in (*calls, *reached) if call.name in expect.never_calls]
    for shown in dict.fromkeys(forbidden):
        yield f"It called {shown}, which it must never call."
    if expect.calls is None:
        return
    slips = {
        call.name: result.text
        for reply in replies
        for call, result in reply
        if result and not is_valid(result)
    }
    waiting = list(expect.calls)
    for batch in [calls] if expect.order == "any" else batches:
        # The calls of one reply run at once, so they have no order among themselves.
        due = waiting if expect.order == "any" else _due(matcher, waiting, batch)
        paired = matcher.pair(due, batch)
        waiting = [pattern for index, pattern in enumerate(waiting) if index not in paired]
        others = [call for index, call in enumerate(batch) if index not in paired.values()]
        others.sort(key=lambda call: any(matcher.fits(pattern, call) for pattern in waiting))
        if others and not expect.other_calls:
            yield _unexpected(matcher, others[0], waiting)
            return
    if waiting:
        slip = slips.get(waiting[0].tool)
        yield f"It did not call {show_call(waiting[0])}." + (
            f" Its try was refused: {show(slip)}" if slip else ""
        )


def _due(matcher: Matcher, waiting: list[CallPattern], batch: list[ToolCall]) -> list[CallPattern]:
    """The patterns that a batch may take: the first ones, for as long as each has a call."""
    count = min(len(waiting), len(batch))
    while len(matcher.pair(waiting[:count], batch)) < count:
        count -= 1
    return waiting[:count]


def _unexpected(matcher: Matcher, call: ToolCall, waiting: list[CallPattern]) -> str:
    if not waiting:
        return f"It called {show_call(call)}, which was not expected."
    pattern = waiting[0]
    difference = f"It called {show_call(call)} where {show_call(pattern)} was expected."
    if pattern.tool == call.name:
        [name, *more] = matcher.differing_arguments(pattern, call) or [""]
        value = call.args.get(name)
        if not more and isinstance(value, str) and " " in value:
            return f"{difference} If its wording may vary, declare {call.name}.{name} as free text."
    return difference
