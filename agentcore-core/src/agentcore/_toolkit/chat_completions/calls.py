"""Puts a reply's tool calls together from their fragments.

Servers omit or reuse `index`, and omit, repeat or change `id`. Some send a whole call again at the end.
So neither field alone says where a call begins, or whether it is a new one.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from agentcore._contract.messages import ToolCall


@dataclass(slots=True)
class _PartialCall:
    """A tool call whose fragments are still arriving."""

    index: int | None
    ids: list[str] = field(default_factory=list)
    """The ids that its fragments have carried, in order."""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    provider_data: dict[str, Any] = field(default_factory=dict)
    fragment_count: int = 0

    def read(self) -> ToolCall:
        id = self.ids[0] if self.ids else ""
        text = "".join(self.arguments)
        return ToolCall.from_json(text, id=id, name=self.name, provider_data=self.provider_data)

    @property
    def is_whole(self) -> bool:
        """Whether its arguments so far are a complete JSON object."""
        last_piece = next(filter(str.strip, reversed(self.arguments)), "")
        return last_piece.rstrip().endswith("}") and self.read().invalid_args is None


class CallCollector:
    """The tool calls of one reply. `add` each item of `delta.tool_calls`, and then read `calls`."""

    def __init__(self) -> None:
        self._calls: list[_PartialCall] = []
        self._by_id: dict[str, _PartialCall] = {}
        self._by_index: dict[int, _PartialCall] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, fragment: Mapping[str, Any]) -> None:
        """Add a fragment to the call that it continues, or begin a new call with it."""
        id = fragment.get("id") or ""
        index = fragment.get("index")
        function = fragment.get("function") or {}
        name = function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)

        call = self._call_at(id, index)
        if call is None or _begins_another(call, id, name, arguments):
            call = _PartialCall(index)
            self._calls.append(call)
        elif _restates(call, arguments):
            arguments = ""

        call.fragment_count += 1
        if id:
            call.ids.append(id)
            self._by_id[id] = call
        if index is not None:
            self._by_index[index] = call
        if name != call.name:
            call.name += name
        if arguments:
            call.arguments.append(arguments)
        if fragment.get("extra_content"):
            call.provider_data["extra_content"] = fragment["extra_content"]

    def calls(self) -> Iterator[ToolCall]:
        """Yield each call once, with an id of its own, since a result finds its call by id."""
        kept: list[tuple[_PartialCall, ToolCall]] = []
        taken_ids = {""}
        for partial in self._calls:
            call = partial.read()
            # Some servers close a call with one more fragment, which has only its name.
            is_bare = not partial.arguments
            if any(
                call.name == earlier.name
                and (_same_arguments(call, earlier) or (is_bare and partial.index == first.index))
                and self._is_same_call(partial, first)
                for first, earlier in kept
            ):
                continue
            kept.append((partial, call))
            yield replace(call, id=f"call_{os.urandom(12).hex()}") if call.id in taken_ids else call
            taken_ids.add(call.id)

    def _call_at(self, id: str, index: int | None) -> _PartialCall | None:
        """Return the call that a fragment with this id and index would continue, if any."""
        if index is None:
            return self._by_id.get(id) or next(reversed(self._calls), None)
        call = self._by_index.get(index)
        if call and id and id not in call.ids:
            return self._by_id.get(id, call)
        return call

    def _is_same_call(self, later: _PartialCall, first: _PartialCall) -> bool:
        """Whether two calls that say the same are one. A model may well ask for the same thing twice."""
        if later.ids:
            return later.ids[0] in first.ids
        if later.index not in (None, first.index):
            return False
        # A second call would have come as the first did: with an id, under a new index, or in pieces.
        numbers_its_calls = len(self._by_index) > 1
        sums_up = later.fragment_count == 1 and (first.fragment_count > 1 or not later.arguments)
        return bool(first.ids) or numbers_its_calls or sums_up


def _begins_another(call: _PartialCall, id: str, name: str, arguments: str) -> bool:
    """Whether a fragment begins a new call, and does not continue `call`.

    Only a fragment with a name can. A name is no proof, since some servers repeat it on every fragment.
    """
    if not (name and call.name):
        return False
    opens_object = arguments.lstrip().startswith("{")
    if id and id not in call.ids:
        continues = name == call.name and arguments and not (opens_object and call.arguments)
        return not continues or call.is_whole
    return (opens_object or not arguments) and call.is_whole


def _restates(call: _PartialCall, arguments: str) -> bool:
    """Whether a fragment only gives again the arguments that the call has."""
    if not (arguments.lstrip().startswith("{") and call.is_whole):
        return False
    return _same_arguments(ToolCall.from_json(arguments, id="", name=""), call.read())


def _same_arguments(one: ToolCall, other: ToolCall) -> bool:
    return one.args == other.args and one.invalid_args == other.invalid_args
