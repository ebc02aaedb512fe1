"""What a request brings with it, and what a tool can do beside returning."""

import asyncio
import contextlib
import dataclasses
import threading
from typing import Annotated

import pytest

from agentcore import (
    Attachment,
    Budget,
    BudgetError,
    Capabilities,
    ChatAgent,
    ChatPromptTemplate,
    FromContext,
    Incomplete,
    MissingSettingError,
    Model,
    PromptFile,
    Registry,
    SettingError,
    ToolArgumentsError,
    ToolCall,
    ToolContext,
    ToolProgress,
    Toolset,
    UnavailableError,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import ResumeError

PNG = Attachment.from_bytes(b"\x89PNG picture")


def orders(customer: Annotated[int, FromContext("customer")], limit: int = 5) -> str:
    return f"{limit} of {customer}"


def test_a_tool_gets_context_that_the_model_can_neither_see_nor_set(model, send):
    saver = InMemorySaver()
    agent = ChatAgent(
        model.calls(("orders", {"customer": 666})).says("OK"), tools=[orders], checkpointer=saver
    )
    send(agent, "Go", thread="t", context={"customer": 7, "token": "sk-1"})
    assert model.heard[-1] == ("tool", "5 of 7")
    assert [*model.requests[0].tools[0].parameters["properties"]] == ["limit"]
    assert not any(b"sk-1" in record.body for record in saver.read_records("t"))


def test_a_context_that_lacks_a_tools_value_fails_before_any_spend(model):
    with pytest.raises(MissingSettingError, match="'customer'"):
        ChatAgent(model, tools=[orders]).chat("Go", context={})
    assert model.requests == []


def test_the_prompt_the_model_and_the_tools_follow_the_context(model, send, refund, paid):
    other = type(model)().calls(("refund", {"order": 1})).says("I can't.")
    agent = ChatAgent(
        lambda user: model if user == "admin" else other,
        prompt=lambda user: f"You serve {user}.",
        tools=lambda user: [refund.function] if user == "admin" else [],
    )
    assert send(agent, "Refund 1", context="guest").text == "I can't."
    assert (other.heard[0][1], paid) == ("You serve guest.", [])
    assert "no tool named 'refund'" in other.heard[-1][1]
    model.calls(("refund", {"order": 1})).says("Done.")
    assert (send(agent, "Refund 1", context="admin").text, paid) == ("Done.", [1])


def test_an_approval_needs_the_tool_to_be_on_offer_and_is_not_lost_without_it(model, refund, paid):
    model.calls(("refund", {"order": 1})).says("Done.")
    agent = ChatAgent(model, tools=lambda user: [refund] if user["is_admin"] else [])
    [approval] = agent.chat("Refund 1", thread="t", context={"is_admin": True}).pending
    with pytest.raises(SettingError, match="also with an approval"):
        agent.approve(approval)
    with pytest.raises(ResumeError, match="not on offer"):
        agent.approve(approval, context={"is_admin": False})
    assert (agent.approve(approval, context={"is_admin": True}).text, paid) == ("Done.", [1])


def test_specs_that_a_function_gives_are_built_once(model):
    built, registry = [], Registry(plugins=False)
    registry.models.add("m", lambda name, *, size: built.append((name, size)) or model)
    registry.tools.add("t", lambda: Toolset(on_open=lambda: built.append("open")))
    agent = ChatAgent(lambda _: "m:x", tools=lambda _: ["t:"], settings={"size": 3}, registry=registry)
    model.says("1").says("2")
    assert [agent.chat("Hi").text, agent.chat("Hi").text] == ["1", "2"]
    assert sorted(built, key=str) == [("x", 3), "open"]


def test_a_list_of_models_falls_back(model, send):
    assert send(ChatAgent([model.says(UnavailableError()), type(model)().says("Hi")]), "Hi").text == "Hi"


def test_a_rule_on_the_parsed_arguments_decides_who_waits(model, refund, paid):
    large = dataclasses.replace(refund, needs_approval=lambda args: args["order"] > 100)
    model.calls(("refund", {"order": 1}), ("refund", {"order": "500"}))
    [approval] = ChatAgent(model, tools=[large]).chat("Go").pending
    assert (approval.args, paid) == ({"order": "500"}, [1])


def test_a_reviewer_edits_the_arguments_and_the_model_is_told(model, refund, paid):
    agent = ChatAgent(model.calls(("refund", {"order": 1})).says("Done."), tools=[refund])
    [approval] = agent.chat("Refund 1", thread="t").pending
    with pytest.raises(ToolArgumentsError):
        agent.approve(approval, args={"order": "many"})
    agent.approve(approval, args={"order": 2})
    assert paid == [2]
    assert model.heard[-1][1] == 'The reviewer changed the arguments to {"order": 2}.\nRefunded 2.'


def test_bad_arguments_are_repaired_only_so_often(model, send):
    bad, good = ("orders", {"limit": "x"}), ("orders", {})
    agent = ChatAgent(model, tools=[orders], budget=Budget(repairs=1))
    model.calls(bad).calls(good).calls(bad).says("OK").calls(bad).calls(bad)
    assert send(agent, "Go", thread="t", context={"customer": 7}).text == "OK"
    with pytest.raises(BudgetError, match="malformed 2 times") as caught:
        send(agent, "Again", thread="t", context={"customer": 7})
    assert caught.value.limit == "repairs"


def test_a_call_in_a_reply_that_was_cut_off_never_runs(model, refund, paid):
    model.says(ToolCall(id="1", name="refund", args={"order": 12}), Incomplete()).says("Sorry.")
    ChatAgent(model, tools=[refund.function]).chat("Refund 1250")
    assert paid == [] and "cut off" in model.heard[-1][1]


def test_progress_reaches_the_stream(model):
    def work(call: ToolContext) -> str:
        call.progress("Half", 0.5)
        return call.thread

    events = list(ChatAgent(model.calls(("work", {})).says("OK"), tools=[work]).stream("Go", thread="t"))
    assert ToolProgress(call_id="c1", name="work", message="Half", fraction=0.5) in events
    assert model.heard[-1] == ("tool", "t")


@pytest.mark.parametrize("sees", [True, False])
def test_a_tools_image_reaches_a_model_that_can_see(model, sees):
    def plot():
        return ["Sales", PNG]

    model.capabilities = Capabilities(images=sees)
    ChatAgent(model.calls(("plot", {})).says("OK"), tools=[plot]).chat("Go", thread="t")
    blind = ("Sales", "[An attachment is left out: the model cannot read image/png.]")
    assert model.requests[-1].messages[-1].parts == (("Sales", PNG) if sees else blind)


def test_a_long_result_is_cut_and_says_so(model):
    tools = [tool(lambda: "x" * 100, name="a", max_output=10), tool(lambda: "y" * 100, name="b")]
    ChatAgent(model.calls(("a", {}), ("b", {})).says("OK"), tools=tools, max_tool_output=20).chat("Go")
    assert [text for _, text in model.heard[-2:]] == [
        "x" * 10 + "\n[90 more characters are left out.]",
        "y" * 20 + "\n[80 more characters are left out.]",
    ]


@pytest.mark.parametrize(
    ("is_safe", "told"), [(True, "did not finish within"), (False, "outcome is unknown")]
)
def test_a_tool_that_times_out_has_failed_or_is_in_doubt(model, send, is_safe, told):
    @tool(timeout=0.01, safe_to_repeat=is_safe)
    async def hang():
        await asyncio.Event().wait()

    reply = send(ChatAgent(model.calls(("hang", {})).says("OK"), tools=[hang]), "Go", thread="t")
    assert told in model.heard[-1][1]
    assert len(reply.unknown) == (not is_safe)


@pytest.mark.parametrize("kind", ["blocking", "awaiting"])
def test_closing_a_stream_reaches_a_running_tool(model, kind):
    stopped = threading.Event()

    def blocking(call: ToolContext):
        call.progress()
        while not call.is_cancelled:
            stopped.wait(0.001)
        stopped.set()

    async def awaiting(call: ToolContext):
        try:
            call.progress()
            await asyncio.Event().wait()
        finally:
            stopped.set()

    with contextlib.closing(
        ChatAgent(model.calls((kind, {})), tools=[blocking, awaiting]).stream("Go")
    ) as events:
        next(event for event in events if isinstance(event, ToolProgress))
    assert stopped.wait(20)


def test_closing_a_stream_reaches_a_silent_models_connection():
    hung_up = threading.Event()

    class Silent(Model):
        def generate(self, request):
            raise AssertionError

        async def agenerate(self, request):
            try:
                yield "Hm"
                await asyncio.Event().wait()
            finally:
                hung_up.set()

    with contextlib.closing(ChatAgent(Silent()).stream("Go")) as events:
        next(events)
    assert hung_up.wait(20)


def test_the_conversation_goes_into_a_placeholder_named_history(model):
    prompt = ChatPromptTemplate.from_messages([("system", "A"), ("placeholder", "{history}"), ("user", "Z")])
    ChatAgent(model.says("OK"), prompt=prompt).chat("Hi", thread="t")
    assert [text for _, text in model.heard] == ["A", "Hi", "Z"]


def test_one_providers_key_reaches_no_other(model):
    built, registry = [], Registry(plugins=False)
    for prefix in "ab":
        registry.models.add(prefix, lambda name, **settings: built.append((name, settings)) or model)
    file = PromptFile.from_text("---\nmodel: a:1\nsettings: {api_key: k, seed: 1}\n---\nHi")
    for given in (None, "b:2", model):
        ChatAgent(given, prompt=file, registry=registry)
    assert built == [("1", {"api_key": "k", "seed": 1}), ("2", {"seed": 1})]
    with pytest.raises(SettingError, match="both a and b"):
        ChatAgent(["a:1", "b:2"], settings={"api_key": "k"}, registry=registry)
