"""Reads a journal in which one record has a given body and a valid digest, as a faulty writer might leave."""

from contextlib import suppress

from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.log.records import digest_of
from agentcore._journal.values.codec import decode
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Send, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


def _build():
    def pay(state, runtime):
        amount = interrupt("how much?")
        return {"receipt": runtime.effect("pay", lambda: amount), "mailed": interrupt("mail it?")}

    def greet(state):
        return {"chat": [*state["chat"], "hello " * 20]}

    session = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(checkpointer=True)
    builder = StateGraph(dict).add_node(greet).add_node("checkout", session).add_node("again", greet)
    builder.add_node("ship", lambda state: None).add_edge(["greet", "checkout"], "ship")
    builder.add_conditional_edges("greet", lambda state: [Send("checkout", {}), "again"])
    return builder.add_edge(START, "greet").compile(InMemorySaver())


_graph = _build()
_graph.invoke({"chat": ["hi " * 40], "size": (1, 2)}, THREAD)
_graph.invoke(Command(resume=5, update={"note": "gift"}), THREAD)
RECORDS = list(_graph.checkpointer.read_records("t"))
"""Snapshots, splices, tasks, a command, an answer and an effect, in two namespaces."""


def journal_with(index, body):
    saver, changed = InMemorySaver(), RECORDS[index]._replace(body=body)
    changed = changed._replace(digest=digest_of(*changed[:-1]))
    saver.append_records("t", [*RECORDS[:index], changed, *RECORDS[index + 1 :]], durable=False)
    return saver


def read_value(data):
    with suppress(JournalError):
        decode(data)


def read_journal(index, body):
    """Only a JournalError is suppressed, so anything else that comes out is a fault."""
    saver = journal_with(index, body)
    with suppress(JournalError):
        for saved in CheckpointReader(saver, "t", RECORDS[index].namespace):
            for part in ("entry", "agenda", "notes"):
                with suppress(JournalError):
                    getattr(saved, part)
            with suppress(JournalError):
                saved.settled_tasks()
            with suppress(JournalError):
                saved.image().values()
    with suppress(JournalError):
        list(saver.list(THREAD))
    # The graph may object in its own ways, such as to a node that it lacks. The kernel must not crash.
    _graph.checkpointer = saver
    with suppress(Exception):
        _graph.get_state(THREAD, subgraphs=True)
