"""Views of toolsets, timeouts, approval rules and the ToolContext."""

import asyncio
import threading
import time
from types import SimpleNamespace
from typing import Annotated

import pytest

from agentcore import (
    FromContext,
    MissingSettingError,
    OutcomeUnknownError,
    ToolContext,
    ToolDefinitionError,
    ToolError,
    Toolset,
    tool,
)


def read(key: str) -> str:
    return f"read {key}"


def write(key: str) -> str:
    return f"wrote {key}"


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda tool, *arguments: tool.run(*arguments)
    return lambda tool, *arguments: asyncio.run(tool.arun(*arguments))


# Views


@pytest.fixture
def events():
    return []


@pytest.fixture
def files(events):
    return Toolset(
        [read, write], on_open=lambda: events.append("open"), on_close=lambda: events.append("close")
    )


def test_views_choose_and_rename_and_leave_the_original_alone(files):
    def names(toolset):
        return [each.name for each in toolset]

    assert names(files.only("write")) == names(files.filter(lambda each: "w" in each.name)) == ["write"]
    assert names(Toolset([files.prefixed("a_"), files])) == ["a_read", "a_write", "read", "write"]
    assert files.prefixed("a_").get("a_read").run({"key": "k"}) == "read k"


def test_an_override_changes_the_named_tools_or_all(files):
    guarded = files.override(timeout=5).override("write", approve=True, timeout=None, description="Careful.")
    options = [(each.needs_approval, each.timeout, each.description) for each in guarded]
    assert options == [(False, 5, ""), (True, None, "Careful.")]
    assert files.get("write").needs_approval is False


def test_views_share_one_opening(files, events):
    with files.only("read").prefixed("a_"):
        with files.override(approve=True):
            pass
        assert events == ["open"]
    assert events == ["open", "close"]


def test_a_toolset_made_of_another_opens_it(files, events):
    with Toolset(files):
        assert events == ["open"]


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (lambda files: files.only("raed"), "no tool 'raed'. The tools are: read, write"),
        (lambda files: files.override("wirte", approve=True), "no tool 'wirte'"),
        (lambda files: files.override(aprove=True), "no option 'aprove'"),
        (lambda files: files.override(name="same"), "Two tools are named"),
        (lambda files: files.override(timeout=0), "above 0"),
        (lambda files: files.override(max_output=-1), "above 0"),
        (lambda files: files.prefixed("my files "), "cannot name a tool"),
    ],
)
def test_a_mistake_in_a_view_is_named(files, view, message):
    with pytest.raises(ToolDefinitionError, match=message):
        view(files)


# Timeouts


@pytest.mark.parametrize(("is_safe", "error"), [(True, ToolError), (False, OutcomeUnknownError)])
def test_a_blocking_tool_that_times_out_is_told(run, is_safe, error):
    told = threading.Event()

    @tool(timeout=0.02, safe_to_repeat=is_safe)
    def slow(call: ToolContext):
        while not call.is_cancelled:
            time.sleep(0.005)
        told.set()

    with pytest.raises(error, match=r"slow did not finish within 0\.02 s"):
        run(slow, {})
    assert told.wait(30)


def test_an_async_tool_that_times_out_is_cancelled(run):
    stopped = threading.Event()

    @tool(timeout=0.02)
    async def slow():
        try:
            await asyncio.sleep(3600)
        finally:
            stopped.set()

    with pytest.raises(OutcomeUnknownError):
        run(slow, {})
    assert stopped.wait(30)


def test_within_its_time_a_tool_returns_or_raises_as_ever(run):
    def fail():
        raise TimeoutError("Its own.")

    assert run(tool(read, timeout=60), {"key": "k"}) == "read k"
    with pytest.raises(TimeoutError, match="Its own"):
        run(tool(fail, timeout=60), {}, context := ToolContext())
    assert not context.is_cancelled


async def test_cancelling_a_call_tells_its_thread():
    started, context = threading.Event(), ToolContext()

    @tool
    def slow(call: ToolContext):
        started.set()
        while not call.is_cancelled:
            time.sleep(0.005)

    task = asyncio.ensure_future(slow.arun({}, context))
    await asyncio.to_thread(started.wait)
    task.cancel()
    await asyncio.wait([task])
    assert context.is_cancelled


# Approval rules


def pay(amount: int, limit: Annotated[int, FromContext("limit")]) -> tuple:
    return amount, limit


def test_a_rule_sees_the_parsed_arguments_and_the_contexts():
    paying, context = tool(pay, approve=lambda a: a["amount"] > a["limit"]), ToolContext({"limit": 10})
    assert [paying.asks_approval(paying.parse({"amount": n}), context) for n in ("10", "11")] == [False, True]


def test_a_rule_that_fails_asks_and_logs_no_value(caplog):
    assert tool(read, approve=lambda arguments: int(arguments["key"])).asks_approval({"key": "secret"})
    assert "ValueError" in caplog.text and "secret" not in caplog.text


def test_a_rule_cannot_change_the_call():
    arguments = {"key": "k"}
    assert not tool(read, approve=lambda given: given.pop("key") != "k").asks_approval(arguments)
    assert arguments == {"key": "k"}


def test_an_async_rule_is_refused():
    async def rule(arguments):
        return False

    with pytest.raises(ToolDefinitionError, match="plain function"):
        tool(read, approve=rule)


# The context


@pytest.mark.parametrize("context", [{"limit": 0}, SimpleNamespace(limit=0)])
def test_a_value_from_the_context_is_neither_shown_nor_set_by_the_model(run, context):
    paying = tool(pay)
    assert list(paying.parameters["properties"]) == ["amount"]
    assert run(paying, paying.parse({"amount": 5, "limit": 999}), ToolContext(context)) == (5, 0)


@pytest.mark.parametrize("context", [None, ToolContext({"limit": None})])
def test_without_its_value_from_the_context_a_tool_does_not_run(run, context):
    with pytest.raises(MissingSettingError, match="'limit'"):
        run(tool(pay), {"amount": 5, "limit": 999}, context)


def test_a_tool_reads_its_call_and_reports_progress(run):
    @tool
    def work(call: ToolContext[dict]):
        call.progress("Half", 0.5)
        return call.context, call.call_id, call.thread, call.idempotency_key

    reports = []
    context = ToolContext(
        {"a": 1}, call_id="c", thread="t", idempotency_key="k", on_progress=lambda *r: reports.append(r)
    )
    assert (run(work, {}, context), reports) == (({"a": 1}, "c", "t", "k"), [("Half", 0.5)])


def test_each_call_has_one_idempotency_key_of_its_own():
    first, second = ToolContext(), ToolContext()
    assert first.idempotency_key == first.idempotency_key != second.idempotency_key
