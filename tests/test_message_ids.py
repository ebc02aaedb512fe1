"""Messages' ids differ between threads, and equal runs still have equal proofs.

fixtures/message-ids-v1.db is what `fill` wrote with the first release, whose threads shared their ids.
"""

import asyncio
import shutil
from pathlib import Path

import pytest

from agentcore import ChatAgent, ContextWindow, Message, ToolCall, tool
from agentcore.cache.memory import InMemoryCache
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.func import task
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import MockModel
from agentcore.types import CachePolicy, Command, RetryPolicy, interrupt

from .workers.threads import ThreadRuntime

HELLO = {"messages": [Message("user", "Hello")]}


def on(thread):
    return {"configurable": {"thread_id": thread}}


def ids_of(messages):
    ids = [message.id for message in messages]
    assert ids and all(ids) and len(set(ids)) == len(ids)
    return set(ids)


def ids_on(graph, thread):
    return ids_of(graph.get_state(on(thread)).values["messages"])


def desk(saver=None, **options):
    """Asked to refund, it calls two tools, of which one waits for approval."""

    def look_up() -> str:
        """Look the order up."""
        return "Found."

    @tool(approve=saver is not None)
    def refund() -> str:
        """Refund the order."""
        return "Refunded."

    def answer(request):
        calls = [ToolCall(id="1", name="look_up"), ToolCall(id="2", name="refund")]
        return calls if request.messages[-1].text == "Refund" else "OK"

    return ChatAgent(MockModel(answer), tools=[look_up, refund], checkpointer=saver, **options)


class Ticket(MessagesState):
    notes: dict


def helpdesk():
    """Its nodes copy ids into texts and keys, and its second step ends half before a pause and half after."""

    def greet(state):
        return {"messages": [Message("ai", f"About {state['messages'][-1].id}")]}

    def note(state):
        return {
            "messages": [Message("ai", "Noted")],
            "notes": {each.id: each.role for each in state["messages"]},
        }

    def ask(state):
        return {"messages": [Message("user", interrupt("More?"))]}

    builder = StateGraph(Ticket).add_node(greet).add_node(note).add_node(ask)
    builder.add_node("thank", lambda state: {"messages": [Message("ai", "Thanks")]})
    builder.add_edge(START, "greet").add_edge("greet", "note").add_edge("greet", "ask")
    return builder.add_edge("ask", "thank")


def serve(graph, thread, **options):
    graph.invoke(HELLO, on(thread), **options)
    graph.invoke(Command(resume="No", update={"messages": [Message("user", "Also")]}), on(thread), **options)


def fill(path):
    with SqliteSaver(path) as saver:
        agent, graph = desk(saver), helpdesk().compile(saver)
        for thread in ("a", "b"):
            agent.chat("Hello", thread=f"chat {thread}", request_id="1")
            agent.chat("Refund", thread=f"chat {thread}")
        for durability in ("async", "exit"):
            graph.invoke(HELLO, on(durability), durability=durability)


@pytest.fixture
def saver():
    return InMemorySaver()


@pytest.fixture
def stored(tmp_path):
    with SqliteSaver(
        shutil.copy(Path(__file__).parent / "fixtures" / "message-ids-v1.db", tmp_path)
    ) as saver:
        yield saver


def test_equal_runs_have_other_ids_and_equal_proofs(saver):
    graph = helpdesk().compile(saver)
    for durability in ("async", "exit"):
        serve(graph, durability, durability=durability)
        assert graph.replay(on(durability)).departure is None
    assert ids_on(graph, "async").isdisjoint(ids_on(graph, "exit"))
    assert saver.verify("async").proof == saver.verify("exit").proof
    graph.invoke({"messages": [Message("user", "Bye")]}, on("other"))
    graph.invoke(HELLO, on("same"))
    assert saver.verify("other").proof != saver.verify("same").proof


def test_equal_chats_have_other_ids_and_equal_proofs(saver):
    agent = desk(saver)
    for thread in "ab":
        agent.chat("Hello", thread=thread, request_id="1")
        agent.approve(agent.chat("Refund", thread=thread).pending[0])
        agent.regenerate(thread)
        assert agent.graph.replay(on(thread)).departure is None
    assert ids_of(agent.history("a")).isdisjoint(ids_of(agent.history("b")))
    assert saver.verify("a").proof == saver.verify("b").proof


def test_a_request_that_is_sent_again_finds_its_message_also_outside_the_window(saver):
    agent = desk(saver, window=ContextWindow(400, 300))
    replies = [agent.chat(f"Note {turn}. " * 20, thread="t", request_id=f"1~{turn}") for turn in range(9)]
    assert len(replies[-1].history) < len(agent.history("t")) == 18
    for turn in (0, 8):
        again = agent.chat(f"Note {turn}. " * 20, thread="t", request_id=f"1~{turn}")
        assert again.messages == replies[turn].messages
    agent.chat("Another", thread="t", request_id="1")
    assert len(agent.history("t")) == 20


def test_a_thread_that_is_erased_and_begun_again_has_new_ids(saver):
    agent = desk(saver)
    before = ids_of(agent.chat("Hello", thread="t", request_id="1").history)
    saver.delete_thread("t")
    assert before.isdisjoint(ids_of(agent.chat("Hello", thread="t", request_id="1").history))


def test_calls_without_a_thread_have_other_ids_and_equal_proofs():
    agent = desk()
    assert ids_of(agent.chat("Refund").history).isdisjoint(ids_of(agent.chat("Refund").history))
    first, second = (agent.graph.invoke_with_metadata(HELLO) for _ in range(2))
    assert ids_of(first["state"]["messages"]).isdisjoint(ids_of(second["state"]["messages"]))
    assert first["proof"] == second["proof"] and first["proof"]["combined_digest"]


def test_a_streamed_reply_has_the_id_that_its_thread_keeps(saver):
    graph, streamed = desk(saver).graph, {}
    for thread in "ab":
        [streamed[thread]] = {
            chunk.id for chunk, _ in graph.stream(HELLO, on(thread), stream_mode="messages")
        }
        assert streamed[thread] in ids_on(graph, thread)
    assert streamed["a"] != streamed["b"]
    assert saver.verify("a").proof == saver.verify("b").proof


def test_edits_give_other_ids_also_inside_a_subgraph(saver):
    graph = StateGraph(Ticket).add_node("inner", helpdesk().compile()).add_edge(START, "inner").compile(saver)
    edit = {"messages": [Message("user", "Edit")]}
    for thread in "ab":
        graph.update_state(on(thread), edit, as_node=START)
        graph.invoke(None, on(thread))
        graph.update_state(graph.get_state(on(thread)).tasks[0].state, edit, as_node="ask")
        graph.invoke(None, on(thread))
        assert [each.text for each in graph.get_state(on(thread)).values["messages"]].count("Edit") == 2
    assert ids_on(graph, "a").isdisjoint(ids_on(graph, "b"))
    assert saver.verify("a").proof == saver.verify("b").proof


def test_ids_stay_the_same_through_a_retry_a_failure_and_a_resume(tmp_path):
    inner = StateGraph(MessagesState).add_node("say", lambda state: {"messages": [Message("ai", "Hi")]})
    inner, seen = inner.add_edge(START, "say").compile(checkpointer=False), []

    def work(state):
        seen.append(inner.invoke(state)["messages"][-1].id)
        if len(seen) < 3:
            raise ConnectionError
        interrupt("Go on?")

    def run(input):
        builder = StateGraph(MessagesState)
        builder.add_node(work, retry_policy=RetryPolicy(0, max_attempts=2, jitter=False))
        with SqliteSaver(tmp_path / "threads.db") as saver:
            builder.add_edge(START, "work").compile(saver).invoke(input, on("t"))

    with pytest.raises(ConnectionError):
        run(HELLO)
    run(None)
    run(Command(resume=True))
    assert len(seen) == 4 and len(set(seen)) == 1


def test_workers_give_the_ids_that_one_process_would(tmp_path):
    with SqliteSaver(tmp_path / "threads.db") as saver:
        graph = helpdesk().compile(saver)
        serve(graph, "here")
        serve(ThreadRuntime(stutters=True).serve(graph), "there")
        assert ids_on(graph, "here").isdisjoint(ids_on(graph, "there"))
        assert saver.verify("here").proof == saver.verify("there").proof
        assert graph.replay(on("there")).departure is None


async def test_concurrent_tasks_that_are_given_messages_keep_proofs_equal(saver):
    echo = StateGraph(MessagesState).add_node("echo", lambda state: {"messages": [Message("ai", "Echo")]})
    echo = echo.add_edge(START, "echo").compile()

    @task
    async def answer(message):
        return (await echo.ainvoke({"messages": [message]}))["messages"][-1]

    async def beside(message):
        return await answer(message)

    async def answer_all(state):
        return {"messages": await asyncio.gather(*map(beside, state["messages"]))}

    graph = StateGraph(MessagesState).add_node(answer_all).add_edge(START, "answer_all").compile(saver)
    for thread in "ab":
        await graph.ainvoke(HELLO, on(thread))
    assert saver.verify("a").proof == saver.verify("b").proof


def test_a_message_from_a_cache_gets_an_id_of_the_thread_that_reuses_it(saver):
    agent, asked = desk(), []

    def consult(state):
        asked.append(state)
        return {"messages": [agent.chat("Hello").message]}

    builder = StateGraph(MessagesState).add_node(consult, cache_policy=CachePolicy(key_func=bool))
    graph = builder.add_edge(START, "consult").compile(saver, cache=InMemoryCache())
    for thread in "ab":
        graph.invoke(HELLO, on(thread))
    assert len(asked) == 1 and ids_on(graph, "a").isdisjoint(ids_on(graph, "b"))
    assert saver.verify("a").proof == saver.verify("b").proof


def test_an_id_of_the_callers_is_kept(saver):
    assert desk(saver).chat(Message("user", "Hello", id="mine"), thread="t").history[0].id == "mine"


def test_stored_chats_replay_and_go_on_with_ids_of_their_own(stored):
    agent, threads = desk(stored), ("chat a", "chat b")
    for thread in threads:
        assert agent.graph.replay(on(thread)).departure is None
        agent.approve(agent.pending(thread)[0])
        assert agent.chat("Hello", thread=thread, request_id="1").messages == (agent.history(thread)[1],)
        agent.chat("Hello", thread=thread, request_id="2")
        assert agent.graph.replay(on(thread)).departure is None
    first, second = map(agent.history, threads)
    assert len(ids_of(first)) == 9 and ids_of(first[6:]).isdisjoint(ids_of(second))
    assert stored.verify("chat a").proof == stored.verify("chat b").proof


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_step_that_the_first_release_began_ends_and_replays(stored, durability):
    graph = helpdesk().compile(stored)
    for thread in ("async", "exit"):
        graph.invoke(Command(resume="No"), on(thread), durability=durability)
        assert graph.replay(on(thread)).departure is None
    assert len(ids_on(graph, "async") - ids_on(graph, "exit")) == 1
