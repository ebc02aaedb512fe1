"""Calls to a server that is built on the SDK, over both transports."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcore import (
    ChatAgent,
    OutcomeUnknownError,
    ToolArgumentsError,
    ToolCall,
    ToolContext,
    ToolError,
    ToolProgress,
    default_registry,
)
from agentcore.testing import MockModel, ToolsetSuite
from agentcore_mcp import mcp_tools

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request, servers, listening):
    if request.param == "stdio":
        with mcp_tools([sys.executable, servers / "sdk_server.py"]) as tools:
            yield tools
    else:
        with (
            listening(servers / "sdk_server.py", "--http") as (url, _),
            default_registry.tools.build(f"mcp:{url}", timeout="30") as tools,
        ):
            yield tools


class TestConformance(ToolsetSuite):
    @pytest.fixture
    def toolset(self, tools):
        return tools

    @pytest.fixture
    def calls(self):
        return [("add", {"a": 1, "b": 2}), ("refund", {"order": 1}), ("screenshot", {"size": 1})]


def test_results_come_as_plain_values(tools):
    assert tools.get("add").run({"a": 2, "b": 3}) == 5
    assert tools.get("set_price").run({"item": "thé", "cents": 250}) == {"thé": 250}
    assert tools.get("refund").run({"order": 7}) == "Refunded 7."
    assert tools.get("tidy").run({}) is None


def test_only_what_is_marked_as_reading_runs_unapproved(tools):
    policy = {tool.name: (tool.needs_approval, tool.safe_to_repeat) for tool in tools}
    assert policy["add"] == (False, True)
    assert policy["set_price"] == (True, True)
    assert policy["refund"] == (True, False)


def test_a_large_image_is_an_attachment(tools):
    text, image = tools.get("screenshot").run({"size": 2**20})
    assert (text, image.media_type, image.data) == ("The screen:", "image/png", b"\x89PNG" + bytes(2**20))


def test_the_servers_error_is_a_tool_error(tools):
    with pytest.raises(ToolError, match="No such order"):
        tools.get("refund").run({"order": -1})


@pytest.mark.parametrize("value", ["\ud800", float("nan"), object()], ids=["surrogate", "nan", "object"])
def test_what_json_cannot_carry_is_refused_unsent(tools, value):
    with pytest.raises(ToolArgumentsError, match="plain JSON"):
        tools.get("set_price").run({"item": value, "cents": 1})


def test_calls_from_threads_and_loops_are_at_the_server_at_once(tools):
    meet = tools.get("meet")

    async def two():
        return await asyncio.gather(meet.arun({"party": 6}), meet.arun({"party": 6}))

    with ThreadPoolExecutor(4) as pool:
        looped = [pool.submit(asyncio.run, two()) for _ in range(2)]
        plain = [pool.submit(meet.run, {"party": 6}) for _ in range(2)]
    assert len({*(pid for each in looped for pid in each.result()), *(each.result() for each in plain)}) == 1


def test_progress_arrives_before_the_result(tools):
    heard = []
    tools.get("count").run({}, ToolContext(on_progress=lambda *report: heard.append(report)))
    assert heard == [("one", 0.25), ("two", None)]


async def test_cancelling_stops_the_servers_work(tools, tmp_path, eventually):
    call = asyncio.create_task(tools.get("hang").arun({"folder": str(tmp_path)}))
    await asyncio.to_thread(eventually, (tmp_path / "started").exists)
    call.cancel()
    await asyncio.to_thread(eventually, (tmp_path / "stopped").exists)
    assert await tools.get("add").arun({"a": 1, "b": 1}) == 2


@pytest.mark.parametrize(("is_safe", "failure"), [(False, OutcomeUnknownError), (True, ToolError)])
def test_a_timeout_leaves_the_outcome_unknown_unless_it_is_safe(tools, tmp_path, is_safe, failure):
    with pytest.raises(failure, match="did not finish"):
        tools.override(timeout=0.05, safe_to_repeat=is_safe).get("hang").run({"folder": str(tmp_path)})
    assert tools.get("add").run({"a": 1, "b": 1}) == 2


def test_an_agent_streams_progress_and_waits_for_approval(tools):
    calls = [ToolCall(id="1", name="count"), ToolCall(id="2", name="refund", args={"order": 7})]
    model = MockModel([*calls, "Done."])
    with ChatAgent(model, tools=[tools]) as agent:
        events = list(agent.stream("Refund 7", thread="t"))
        assert [event.message for event in events if isinstance(event, ToolProgress)] == ["one", "two"]
        (pending,) = agent.pending("t")
        assert agent.approve(pending, thread="t").text == "Done."
    assert model.requests[-1].messages[-1].text == "Refunded 7."
