"""What an agent gives its toolsets: a store, the user, a place in the prompt, and results that are kept."""

import itertools
from dataclasses import replace

import pytest

from agentcore import (
    ChatAgent,
    ContextTooLongError,
    ContextWindow,
    Middleware,
    Registry,
    Tool,
    ToolContext,
    Toolset,
    tool,
)
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.store.memory import InMemoryStore


@pytest.fixture
def seen():
    return []


@pytest.fixture
def look(seen):
    @tool
    def look(call: ToolContext) -> str:
        seen.append((call.user, call.store))
        return "Seen."

    return look


def prompts(model):
    return [request.messages[0].text for request in model.requests]


def test_tools_middleware_and_instructions_get_the_store_and_the_user(model, send, look, seen):
    class Watch(Middleware):
        def before_turn(self, message, turn):
            seen.append((turn.user, turn.store))

    store = InMemoryStore()
    tools = Toolset([look], instructions=lambda turn: seen.append((turn.user, turn.store)))
    agent = ChatAgent(model.calls(("look", {})).says("Done."), tools=tools, store=store, middleware=[Watch()])
    send(agent, "Look", user="ada")
    assert seen == [("ada", store)] * 3


def test_a_reviewer_continues_as_the_threads_user(model, look, seen):
    model.calls(("look", {})).says("Done.")
    agent = ChatAgent(model, tools=Toolset([look]).override(approve=True), store=InMemoryStore())
    [approval] = agent.chat("Look", thread="t", user="ada").pending
    agent.variant(prompt="Be brief.").approve(approval, by="bob")
    assert seen == [("ada", agent.store)]


@pytest.mark.parametrize("own", [None, InMemoryStore()])
def test_an_inner_agent_and_a_handoff_have_their_own_store_or_else_the_callers(model, look, seen, own):
    inner = ChatAgent(model, tools=[look], name="inner", store=own)
    outer = ChatAgent(model, tools=[inner.as_tool()], handoffs=[inner], store=InMemoryStore())
    model.calls(("inner", {"request": "Look"})).calls(("look", {})).says("Seen.")
    model.calls(("transfer_to_inner", {})).calls(("look", {})).says("Done.")
    outer.chat("Look", thread="t", user="ada")
    assert seen == [("ada", own or outer.store)] * 2


def test_an_agent_in_a_graph_has_the_graphs_store(model, look, seen):
    agent = ChatAgent(model.calls(("look", {})).says("Done."), tools=[look])
    graph = StateGraph(MessagesState).add_node("agent", agent.graph).add_edge(START, "agent")
    store = InMemoryStore()
    graph.compile(store=store).invoke({"messages": ["Look"]})
    assert seen == [(None, store)]


def test_a_store_from_a_spec_outlasts_its_agent(model, tmp_path):
    spec = f"sqlite:{tmp_path / 'memory.db'}"
    with ChatAgent(model, store=spec) as agent:
        agent.store.put(("notes",), "tea", {"likes": True})
    with ChatAgent(model, store=spec) as agent:
        assert agent.store.get(("notes",), "tea").value == {"likes": True}


def test_what_is_no_store_or_no_instruction_is_refused(model):
    with pytest.raises(TypeError, match="store= takes a store"):
        ChatAgent(model, store={})
    with pytest.raises(TypeError, match="instructions= takes text"):
        Toolset(instructions=3)
    with pytest.raises(TypeError, match="must give text, not int"):
        ChatAgent(model, tools=Toolset(instructions=lambda turn: 3)).chat("Hi")


def test_instructions_survive_views_nesting_and_specs_and_stand_once(model, look):
    toolset = Toolset([look], instructions="Look first.")
    registry = Registry()
    registry.tools.add("eyes", lambda _: Toolset([toolset.prefixed("my_")], instructions="Use your eyes."))
    tools = ["eyes:", toolset.only("look").override(approve=True)]
    ChatAgent(model.says("Hi."), prompt="Be brief.", tools=tools, registry=registry).chat("Hi")
    assert prompts(model) == ["Be brief.\n\nUse your eyes.\n\nLook first."]


def test_a_functions_text_holds_for_a_turn_across_a_pause_and_in_a_replay(model, send, refund):
    visits = itertools.count(1)

    async def greet(turn):
        return f"Visit {next(visits)} of {turn.user}."

    agent = ChatAgent(model, tools=Toolset([refund], instructions=greet), checkpointer="memory:")
    model.calls(("refund", {"order": 17})).says("Done.").says("Hello.")
    [approval] = send(agent, "Refund 17", thread="t", user="ada").pending
    send(agent, approval.approved())
    send(agent, "Hi", thread="t")

    assert prompts(model) == ["Visit 1 of ada.", "Visit 1 of ada.", "Visit 2 of ada."]
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None
    assert next(visits) == 3


def test_the_window_counts_instructions(model):
    tools = Toolset(instructions=["a" * 600, lambda turn: "b" * 600])
    agent = ChatAgent(model.says("Yes.").says("No."), tools=tools, window=ContextWindow(550))
    agent.chat("c" * 300, thread="t")
    agent.chat("d" * 300, thread="t")
    assert model.heard[1:] == [("user", "d" * 300)]


def keep(key: str, text: str, call: ToolContext) -> str:
    call.keep_result(key)
    return text


def results(model):
    return [text for role, text in model.heard if role == "tool"]


def test_the_latest_result_of_each_key_survives_the_window(model):
    agent = ChatAgent(model, tools=[keep], window=ContextWindow(600))
    for key, text in [("plan", "Old plan"), ("skill", "A skill"), ("plan", "New plan")]:
        model.calls(("keep", {"key": key, "text": text})).says("Kept.")
        agent.chat("Keep it", thread="t")
    for _ in range(6):
        model.says("Yes.")
        agent.chat("Chatter. " * 50, thread="t")
    assert results(model) == ["A skill", "New plan"]


def test_kept_results_give_way_before_they_fill_the_window(model):
    agent = ChatAgent(model, tools=[keep], window=ContextWindow(900))
    for key in "abcdef":
        model.calls(("keep", {"key": key, "text": key * 400})).says("Kept.")
        agent.chat("Keep it", thread="t")
    assert results(model)[-1] == "f" * 400
    assert "c" * 400 not in results(model)


class FirstTools(Middleware):
    """Sends only as many tools as the context says."""

    def around_step(self, step, proceed, turn):
        request = replace(step.request, tools=step.request.tools[: turn.context])
        return proceed(replace(step, request=request))


def test_the_window_counts_only_the_tools_that_middleware_sends(model, send):
    tools = [Tool(print, name=f"service_{n}", description="Look it up. " * 20) for n in range(50)]
    agent = ChatAgent(model, tools=tools, middleware=[FirstTools()], window=ContextWindow(1000))

    def messages_sent_with(tool_count):
        model.says("Yes.")
        send(agent, "Chatter. " * 30, thread="t", context=tool_count)
        return len(model.requests[-1].messages)

    assert [messages_sent_with(1) for _ in range(4)] == [1, 3, 5, 7]
    assert messages_sent_with(7) == 1
    with pytest.raises(ContextTooLongError):
        send(agent, "And now?", thread="t", context=50)
    assert messages_sent_with(1) > 1


@pytest.mark.parametrize(("tool_count", "messages_sent"), [(1, 11), (8, 1)])
def test_a_callers_history_is_cut_only_for_tools_that_are_sent(model, tool_count, messages_sent):
    tools = [Tool(print, name=f"service_{n}", description="Look it up. " * 20) for n in range(8)]
    agent = ChatAgent(model.says("Yes."), tools=tools, middleware=[FirstTools()], window=ContextWindow(1000))
    agent.chat("Hi", history=[("user", "Chatter. " * 30), ("assistant", "Yes.")] * 5, context=tool_count)
    assert len(model.requests[0].messages) == messages_sent


def test_a_step_that_starts_again_for_its_tools_counts_nothing_twice_and_replays(model):
    class MoreAfterAResult(Middleware):
        def around_step(self, step, proceed, turn):
            tools = step.request.tools if step.number > 1 else step.request.tools[:1]
            return proceed(replace(step, request=replace(step.request, tools=tools)))

    inner = ChatAgent(model, name="inner").as_tool()
    tools = [inner, Tool(print, name="large", description="Look it up. " * 150)]
    window = ContextWindow(1000)
    agent = ChatAgent(
        model, tools=tools, middleware=[MoreAfterAResult()], window=window, checkpointer="memory:"
    )
    model.says("Yes.").calls(("inner", {"request": "Hi"})).says("Hello.").says("Done.")
    agent.chat("Chatter. " * 150, thread="t")

    assert agent.chat("Ask", thread="t").usage.input_tokens == 30
    assert model.heard[0] == ("user", "Ask")
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None


def test_in_a_long_turn_a_kept_call_and_its_result_stay_whole(model):
    def read(page: int) -> str:
        return "Words. " * 100

    model.calls(("keep", {"key": "plan", "text": "Step. " * 60}))
    for page in range(8):
        model.calls(("read", {"page": page}))
    ChatAgent(model.says("Done."), tools=[keep, read], window=ContextWindow(1000)).chat("Work")
    _, call, result, *_ = model.requests[-1].messages
    assert call.tool_calls[0].args["text"] == result.text == "Step. " * 60
