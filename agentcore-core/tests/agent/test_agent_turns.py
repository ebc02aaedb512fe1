import dataclasses
import datetime
import json
import threading
from typing import Annotated

import pytest

from agentcore import (
    START,
    Budget,
    BudgetError,
    ChatAgent,
    ChatPromptTemplate,
    Command,
    Injected,
    MessagesState,
    MissingVariablesError,
    PromptTemplate,
    Registry,
    SettingError,
    StateGraph,
    ToolCall,
    ToolDefinitionError,
    ToolError,
    ToolResult,
    Toolset,
    Usage,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.types import interrupt


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_a_plain_function_is_a_tool(model, send):
    model.calls(("add", {"a": 2, "b": 3}), text="Let me see.").says("It is ", "5.")
    reply = send(ChatAgent(model, tools=[add]), "2 + 3?")
    assert (reply.text, reply.usage, reply.pending) == ("It is 5.", Usage(20, 10), ())
    assert model.heard == [("user", "2 + 3?"), ("assistant", "Let me see."), ("tool", "5")]
    assert [message.role for message in reply.messages] == ["assistant", "tool", "assistant"]


def test_an_async_tool_serves_every_kind_of_call(model, send):
    async def shout(text: str) -> str:
        return text.upper()

    send(ChatAgent(model.calls(("shout", {"text": "hi"})).says("Done."), tools=[shout]), "Go")
    assert model.heard[-1] == ("tool", "HI")


def test_a_call_without_a_thread_stands_alone_and_leaves_no_thread(model, send):
    saver = InMemorySaver()
    agent = ChatAgent(model.says("One").says("Two"), checkpointer=saver)
    send(agent, "First")
    assert send(agent, "Second").thread is None
    assert model.heard == [("user", "Second")]
    assert list(saver.list_threads()) == []


def test_threads_live_in_memory_and_keep_apart(model, send):
    agent = ChatAgent(model.says("Hi Ada").says("Hi Bo").says("Ada"), prompt="Be {brief}.")
    send(agent, "I am Ada", thread="a")
    send(agent, "I am Bo", thread="b")
    assert send(agent, "Who am I?", thread="a").usage == Usage(10, 5)
    assert [text for _, text in model.heard] == ["Be {brief}.", "I am Ada", "Hi Ada", "Who am I?"]


@pytest.mark.parametrize(
    "prompt",
    [PromptTemplate("{shop}, {tone}"), ChatPromptTemplate.from_messages([("system", "{shop}, {tone}")])],
)
def test_a_thread_remembers_its_variables(model, prompt):
    agent = ChatAgent(model.says("1").says("2"), prompt=prompt)
    agent.chat("Hi", thread="t", variables={"shop": "Acme", "tone": "warm"})
    agent.chat("Hi", thread="t", variables={"tone": "dry"})
    assert model.heard[0] == ("system", "Acme, dry")


def test_a_missing_variable_fails_before_anything_is_stored(model, send):
    saver = InMemorySaver()
    agent = ChatAgent(model, prompt=PromptTemplate("{shop} {tone}"), checkpointer=saver)
    with pytest.raises(MissingVariablesError, match="'tone'"):
        send(agent, "Hi", thread="t", variables={"shop": "Acme"})
    assert list(saver.list_threads()) == []


def test_variables_for_a_plain_text_are_not_silently_ignored(model):
    with pytest.raises(SettingError, match="PromptTemplate"):
        ChatAgent(model, prompt="You work for {shop}.").chat("Hi", variables={"shop": "Acme"})


def test_calls_run_at_once_and_answer_in_order(model, send):
    together = threading.Barrier(3, timeout=20)

    def meet(name: str) -> str:
        together.wait()
        return name

    model.calls(*(("meet", {"name": name}) for name in "abc")).says("Met.")
    send(ChatAgent(model, tools=[meet]), "Go")
    assert model.heard[2:] == [("tool", name) for name in "abc"]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (ToolCall(id="1", name="ad"), "no tool named 'ad'. The tools are: add, find"),
        (ToolCall(id="1", name="add", args={"a": "two", "b": 3}), "Bad arguments for add"),
        (ToolCall.from_json('{"a": 12', id="1", name="add"), "not a JSON object"),
        (ToolCall(id="1", name="find"), "Nothing there."),
    ],
)
def test_a_call_that_cannot_succeed_goes_back_to_the_model(model, send, call, told):
    def find():
        raise ToolError("Nothing there.")

    assert send(ChatAgent(model.says(call).says("Sorry."), tools=[add, find]), "Go").text == "Sorry."
    result = model.requests[-1].messages[-1]
    assert (result.status, result.tool_call_id) == ("error", "1")
    assert told in result.text


@dataclasses.dataclass
class Order:
    day: datetime.date


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (None, "null"),
        ({"é": [1, True]}, '{"é": [1, true]}'),
        ([Order(datetime.date(2024, 1, 2))], json.dumps([{"day": "2024-01-02"}])),
        ({(1, 2): 3}, "{(1, 2): 3}"),
        (b"\xff", "b'\\xff'"),
    ],
)
def test_no_result_is_lost_for_its_type(model, result, text):
    def get():
        return result

    ChatAgent(model.calls(("get", {})).says("OK"), tools=[get]).chat("Go", thread="t")
    assert model.heard[-1] == ("tool", text)


@pytest.mark.parametrize("id", ["", "same"])
def test_calls_without_distinct_ids_get_them(model, id):
    model.says(*(ToolCall(id=id, name="add", args={"a": a, "b": 1}) for a in (1, 2))).says("OK")
    ChatAgent(model, tools=[add]).chat("Go")
    first, second = model.requests[-1].messages[-2:]
    assert (first.text, second.text) == ("2", "3")
    assert "" != first.tool_call_id != second.tool_call_id


def test_a_model_that_loops_is_stopped_and_the_thread_goes_on(model, send):
    for _ in range(3):
        model.calls(("add", {"a": 1, "b": 1}))
    agent = ChatAgent(model, tools=[add], budget=Budget(steps=3))
    with pytest.raises(BudgetError, match="3 times"):
        send(agent, "Go", thread="t")
    model.says("2")
    assert send(agent, "Go", thread="t").text == "2"


def test_a_stream_gives_text_calls_results_and_then_the_reply(model):
    model.calls(("add", {"a": 2, "b": 3}), text="Hm.").says("It is ", "5.")
    *events, reply = ChatAgent(model, tools=[add]).stream("2 + 3?")
    call = ToolCall(id="c1", name="add", args={"a": 2, "b": 3})
    result, usage = ToolResult(call_id="c1", name="add", text="5"), Usage(10, 5)
    assert events == ["Hm.", usage, call, result, "It is ", "5.", usage]
    assert reply.text == "It is 5."


def test_text_is_streamed_while_the_model_writes(model):
    seen = threading.Event()
    events = ChatAgent(model.says("One", lambda: "Two" if seen.wait(20) else "Late")).stream("Go")
    assert next(events) == "One"
    seen.set()
    assert next(events) == "Two"


def test_an_agent_inside_a_tool_stays_out_of_the_stream(model):
    inner = ChatAgent(model)

    def consult() -> str:
        return inner.chat("Psst").text

    model.calls(("consult", {})).says("Secret").says("Public")
    events = list(ChatAgent(model, tools=[consult]).stream("Go", thread="t"))
    assert [event for event in events if isinstance(event, str)] == ["Public"]
    assert model.heard[-1] == ("tool", "Secret")


def test_a_tool_may_ask_a_question_and_its_finished_sibling_does_not_repeat(model, send, refund, paid):
    def ask_size() -> str:
        return interrupt("Which size?")

    model.calls(("refund", {"order": 1}), ("ask_size", {})).says("Done.")
    agent = ChatAgent(model, tools=[refund.function, ask_size])
    [question] = send(agent, "Go", thread="t").interrupts
    assert question.value == "Which size?"
    assert send(agent, Command(resume="M"), thread="t").text == "Done."
    assert (paid, model.heard[-2:]) == ([1], [("tool", "Refunded 1."), ("tool", "M")])


def test_the_graph_runs_alone_and_as_a_node(model):
    agent = ChatAgent(model.says("One").calls(("add", {"a": 1, "b": 1})).says("Two"), tools=[add])
    assert agent.graph.invoke({"messages": [("user", "Hi")]})["messages"][-1].content == "One"
    outer = StateGraph(MessagesState).add_node("agent", agent.graph).add_edge(START, "agent").compile()
    assert [m.content for m in outer.invoke({"messages": ["Hi"]})["messages"]] == ["Hi", "", "2", "Two"]


def test_specs_come_from_the_registry_and_toolsets_open_and_close(model):
    log, registry = [], Registry(plugins=False)
    registry.models.add("test", lambda name: model)
    registry.tools.add(
        "math",
        lambda: Toolset([add], on_open=lambda: log.append("open"), on_close=lambda: log.append("close")),
    )
    with ChatAgent("test:x", tools=["math:"], registry=registry) as agent:
        assert (agent.model, "add" in agent.tools, log) == (model, True, ["open"])
    assert log == ["open", "close"]


def test_mistakes_in_making_an_agent_are_named(model):
    def whoami(user: Annotated[str, Injected]):
        return user

    with pytest.raises(TypeError, match=r"agentcore\.Model"):
        ChatAgent(type(model))
    with pytest.raises(TypeError, match="from_messages"):
        ChatAgent(model, prompt=[("system", "Hi")])
    with pytest.raises(ToolDefinitionError, match="injected parameter user"):
        ChatAgent(model, tools=[whoami])


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"tools": add}, r"tools=\[add\]"),
        ({"prompt": "support.md"}, "load_prompt"),
        ({"prompt": lambda: "Hi"}, "one argument"),
        ({"budget": 5}, "Budget"),
        ({"sinks": print}, "takes a list"),
        ({"handoffs": ["biling"]}, "'biling'"),
    ],
)
def test_a_usual_slip_says_what_to_write(model, options, advice):
    with pytest.raises((TypeError, SettingError), match=advice):
        ChatAgent(model, **options).chat("Hi")
