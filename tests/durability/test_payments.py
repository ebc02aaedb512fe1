"""Kills a paying agent and a paying graph after each write in turn, and recovers in each documented way.

The recovery is killed too, at a seeded point. The model pays for each message that it gets, and tries again
after any error, so only the journal stands between a crash and a second payment.
"""

import os
import random
import signal
from contextlib import suppress
from itertools import count
from typing import Annotated

import pytest
from starlette.testclient import TestClient

from agentcore import ChatAgent, FromContext, ToolCall, tool
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import ResumeError
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, Reconciled, UnknownEffect, interrupt
from agentcore_serve import Caller, create_app

from .forking import MARKS, in_child

pytestmark = MARKS

THREAD = {"configurable": {"thread_id": "t"}}


class World:
    """The database, the bank and the reviewer of one order. Each process makes its own from their files."""

    def __init__(self, folder, dies_after=0, *, may_lose_the_reply=False):
        self._diary, self._writes_left = folder / "diary", dies_after
        self._diary.touch()
        self.saver = SqliteSaver(folder / "threads.db")
        self.saver.commit_together = lambda commits: False  # So that it can die between any two writes.
        self.saver.append_records = self._mortal(self.saver.append_records)
        put, put_and_perhaps_die = self.saver.put_thread, self._mortal(self.saver.put_thread)

        def put_thread(info):
            # With its status, a run has ended. Only a key tells a reply that is lost then from one that came.
            (put_and_perhaps_die if info.status == "running" or may_lose_the_reply else put)(info)

        self.saver.put_thread = put_thread
        self.pay = self._mortal(lambda: self.note("paid") or "Paid.")

    def _mortal(self, write):
        def write_and_perhaps_die(*arguments, **keywords):
            result = write(*arguments, **keywords)
            self._writes_left -= 1
            if self._writes_left == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return write_and_perhaps_die

    def note(self, event):
        with self._diary.open("a") as diary:
            print(event, file=diary)

    @property
    def events(self):
        return self._diary.read_text().split()

    @property
    def is_paid(self):
        return "paid" in self.events

    def approves(self, note=""):
        """The reviewer asks the bank only if they are warned to."""
        is_approved = not (note and self.is_paid)
        if is_approved:
            self.note("approved")
        return is_approved


def clerk(request):
    last = request.messages[-1]
    if last.role == "user" or (last.status == "error" and "rejected" not in last.text):
        return ToolCall(id=f"call{len(request.messages)}", name="pay")
    return "Done."


def agent_of(world, needs_approval):
    @tool(approve=needs_approval)
    def pay(customer: Annotated[str, FromContext("customer")]) -> str:
        assert customer == "bob"
        return world.pay()

    return ChatAgent(
        MockModel(clerk), tools=[pay], checkpointer=world.saver, context_for=lambda user: {"customer": user}
    )


def decide(world, agent, pending):
    while pending:
        [approval] = pending
        pending = (agent.approve if world.approves(approval.note) else agent.reject)(approval).pending


def chat_again(world, needs_approval, **options):
    agent = agent_of(world, needs_approval)
    decide(world, agent, agent.chat("Pay", thread="t", user="bob", **options).pending)


def chat_again_with_its_id(world, needs_approval):
    chat_again(world, needs_approval, request_id="r")


def continue_the_chat(world, needs_approval):
    agent = agent_of(world, needs_approval)
    if not agent.history("t"):
        chat_again(world, needs_approval)
    else:
        decide(world, agent, agent.pending("t") or agent.regenerate("t").pending)


def approve_again(world, needs_approval):
    """The reviewer clicks once more on all that they were ever shown."""
    agent = agent_of(world, needs_approval)
    for checkpoint in world.saver.read_checkpoints("t") if agent.history("t") else ():
        for decision in checkpoint.answers:
            with suppress(ResumeError):
                agent.chat(decision)
    continue_the_chat(world, needs_approval)


def request_again(world, needs_approval, **headers):
    app = create_app(
        agent_of(world, needs_approval), identify=lambda request: Caller("bob", may_approve=True)
    )
    with TestClient(app, "http://localhost/v1") as client:
        body = {"messages": [{"role": "user", "content": "Pay"}]}
        response = client.post("chat/completions", json=body, headers=headers)
        while pending := response.raise_for_status().json()["agentcore"]["pending"]:
            [approval] = pending
            route = f"threads/{approval['thread']}/approvals/{approval['id']}"
            response = client.post(route, json={"approved": world.approves(approval["note"])})


def request_again_with_a_key(world, needs_approval):
    request_again(world, needs_approval, **{"Idempotency-Key": "k"})


def request_again_on_a_thread(world, needs_approval):
    request_again(world, needs_approval, **{"X-Thread-Id": "t"})


def graph_of(world, approval):
    def pay(state, runtime):
        if approval == "question":
            assert interrupt("Pay?") is True
        return {"receipt": runtime.effect("pay", world.pay)}

    nodes = [("quote", lambda state: {"price": 5}), pay, ("ship", lambda state: {"is_shipped": True})]
    builder = StateGraph(dict).add_sequence(nodes).add_edge(START, "quote")
    order = builder.compile(interrupt_before=["pay"] if approval == "breakpoint" else [])
    return StateGraph(dict).add_node("order", order).add_edge(START, "order").compile(world.saver)


def see_through(world, graph, result):
    while not result.get("is_shipped"):
        if not (questions := result.get("__interrupt__")):
            world.approves()  # It is at the breakpoint.
            result = graph.invoke(None, THREAD)
            continue
        [question] = questions
        is_unknown = isinstance(question.value, UnknownEffect)
        answer = Reconciled(done=world.is_paid) if is_unknown else world.approves()
        result = graph.invoke(Command(resume={question.id: answer}), THREAD)


def invoke_again(world, approval):
    graph = graph_of(world, approval)
    see_through(world, graph, graph.invoke({"order": 17}, THREAD))


def continue_the_run(world, approval):
    graph = graph_of(world, approval)
    if not graph.get_state(THREAD).created_at:
        invoke_again(world, approval)
        return
    for effect in world.saver.read_thread("t").unknown_effects:
        world.saver.reconcile("t", effect, done=world.is_paid)
    see_through(world, graph, graph.invoke(None, THREAD))


CHATS = [chat_again, chat_again_with_its_id, continue_the_chat, approve_again]
REQUESTS = [request_again, request_again_with_a_key, request_again_on_a_thread]
SAFE_AFTER_THE_END = {chat_again_with_its_id, continue_the_chat, approve_again, request_again_with_a_key}
CASES = [
    *((way, needs_approval) for way in (*CHATS, *REQUESTS) for needs_approval in (False, True)),
    *((way, kind) for way in (invoke_again, continue_the_run) for kind in (None, "question", "breakpoint")),
]


def was_killed(folder, dies_after, way, approval):
    def live():
        way(World(folder, dies_after, may_lose_the_reply=way in SAFE_AFTER_THE_END), approval)

    return in_child(live) == signal.SIGKILL


@pytest.mark.parametrize(("way", "approval"), CASES)
def test_an_order_is_paid_once_and_never_unapproved(tmp_path, way, approval):
    world = World(tmp_path)
    with world.saver:
        way(world, approval)  # This also imports all that the children need.
    assert world.events.count("paid") == 1

    chance = random.Random(f"{way.__name__} {approval}")
    for writes in count(1):
        folder = tmp_path / str(writes)
        folder.mkdir()
        if not was_killed(folder, writes, way, approval):
            break
        if was_killed(folder, chance.randint(1, 12), way, approval):
            assert not was_killed(folder, 0, way, approval)

        events = (folder / "diary").read_text().split()
        assert events.count("paid") == 1, f"after write {writes}: {events}"
        assert not approval or events[0] == "approved", f"after write {writes}: {events}"
    assert writes > 10
