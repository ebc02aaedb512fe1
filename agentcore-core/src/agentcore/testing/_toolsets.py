"""What every toolset must do, as tests."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic_core import to_json

from agentcore import Tool, ToolArgumentsError, ToolCall, ToolContext, ToolError, Toolset
from agentcore._contract.schema_references import resolve_reference
from agentcore.testing._fixtures import optional_fixture


@dataclass(frozen=True)
class _SampleCall:
    """One item of the fixture `calls`, which runs as a model's call would."""

    tool: Tool
    arguments: Mapping[str, Any]
    context: object

    def run(self) -> object:
        return self.tool.run(*self._parsed())

    async def arun(self) -> object:
        return await self.tool.arun(*self._parsed())

    def _parsed(self) -> tuple[dict[str, Any], ToolContext[Any]]:
        call = ToolCall.from_json(json.dumps(self.arguments), id="call_1", name=self.tool.name)
        return self.tool.parse(call), ToolContext(self.context, call_id=call.id)


class ToolsetSuite:
    """The tests that every toolset must pass.

    Subclass it under a name that starts with `Test`, and give it the fixtures `toolset` and `calls`. `calls`
    is a list of `(tool name, valid arguments)`. Each test runs them in order, without asking for approval,
    and all must succeed. The optional fixture `request_context` is what the application would pass as
    `context=`.
    """

    @pytest.fixture
    def _calls(
        self, request: pytest.FixtureRequest, toolset: Toolset, calls: Sequence[tuple[str, Mapping[str, Any]]]
    ) -> list[_SampleCall]:
        assert calls, "the fixture calls needs at least one (tool name, arguments)"
        tools = {tool.name: tool for tool in toolset}
        context = optional_fixture(request, "request_context")
        assert {name for name, _ in calls} <= tools.keys()
        return [_SampleCall(tools[name], arguments, context) for name, arguments in calls]

    # What the model is told

    def test_it_lists_its_tools_before_it_is_opened(self, toolset: Toolset) -> None:
        assert isinstance(toolset, Toolset)
        assert len(toolset) > 0

    def test_each_tool_is_described(self, toolset: Toolset) -> None:
        assert not [tool.name for tool in toolset if not tool.description.strip()]

    def test_each_schema_is_a_whole_json_object(self, toolset: Toolset) -> None:
        for tool in toolset:
            schema = json.loads(json.dumps(tool.parameters, allow_nan=False))
            assert schema.get("type") == "object", tool.name
            assert set(schema.get("required", ())) <= set(schema.get("properties", ())), tool.name
            for reference in _references(schema):
                assert resolve_reference(schema, reference) is not None, tool.name

    def test_hidden_parameters_stay_hidden(self, toolset: Toolset) -> None:
        for tool in toolset:
            assert not tool.injected.keys() & tool.parameters.get("properties", {}).keys(), tool.name

    # What the model gets wrong

    def test_a_missing_argument_is_refused(self, _calls: list[_SampleCall]) -> None:
        for call in _calls:
            for name in call.tool.parameters.get("required", ()):
                with pytest.raises(ToolArgumentsError, match=re.escape(name)):
                    call.tool.parse({key: value for key, value in call.arguments.items() if key != name})

    def test_an_argument_of_another_type_is_refused(self, _calls: list[_SampleCall]) -> None:
        for call in _calls:
            for name, schema in call.tool.parameters.get("properties", {}).items():
                if isinstance(schema, Mapping) and isinstance(schema.get("type"), str):
                    wrong = 7 if schema["type"] == "object" else {"not": "expected"}
                    with pytest.raises(ToolArgumentsError, match=re.escape(name)):
                        call.tool.parse({**call.arguments, name: wrong})

    # Running

    def test_each_result_can_be_shown_to_a_model(self, toolset: Toolset, _calls: list[_SampleCall]) -> None:
        with toolset:
            for call in _calls:
                result = call.run()
                assert not isinstance(result, (Iterator, AsyncIterator)), call.tool.name
                to_json(result, bytes_mode="base64")

    def test_calls_work_on_any_event_loop(self, toolset: Toolset, _calls: list[_SampleCall]) -> None:
        with toolset:
            for call in _calls:
                asyncio.run(call.arun())

    def test_it_opens_again_after_closing(self, toolset: Toolset, _calls: list[_SampleCall]) -> None:
        toolset.open()
        toolset.close()
        with toolset:
            for call in _calls:
                call.run()

    def test_what_is_safe_to_repeat_runs_on_several_threads(
        self, toolset: Toolset, _calls: list[_SampleCall]
    ) -> None:
        with toolset, ThreadPoolExecutor(3) as pool:
            for call in _calls:
                call.run()
                if not call.tool.safe_to_repeat:
                    continue
                repeats = [pool.submit(call.run) for _ in range(3)]
                for repeat in repeats:
                    with suppress(ToolError):  # A second delete may find nothing.
                        repeat.result()


def _references(schema: object) -> Iterator[str]:
    """Yield every "$ref" in a JSON Schema."""
    if isinstance(schema, dict):
        if isinstance(schema.get("$ref"), str):
            yield schema["$ref"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from _references(part)
