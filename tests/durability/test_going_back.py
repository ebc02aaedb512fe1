"""A process is killed while it goes back into a subgraph, and the new branch still pays once."""

import asyncio
import itertools
import operator
import signal
from typing import Annotated, TypedDict

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Reconciled, UnknownEffect, interrupt
from agentcore_postgres import PostgresSaver

from .forking import MARKS, in_child

pytestmark = MARKS

STRIDE = 5
"""It is odd, so kills come both before and after appends. With 1, every moment is tried."""
ONCE = ["deposit", "before", "sibling"]
ON_EACH_BRANCH = ["after", "middle", "last"]


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Shop:
    """One thread of a graph that pays at three depths, around a question at the deepest."""

    def __init__(self, saver, ledger, thread, durability, is_async):
        self.ledger = ledger
        self.thread = {"configurable": {"thread_id": thread}}
        self.durability = durability
        self.is_async = is_async
        inner = chain(self.payer("before"), lambda _: {"log": [interrupt("Go on?")]}, self.payer("after"))

        def call(state, runtime):
            self.payer("deposit")(state, runtime)
            return inner.invoke({"log": []})

        builder = StateGraph(Log).add_node("middle", chain(call, self.payer("middle")))
        builder.add_node("sibling", self.payer("sibling")).add_node("last", self.payer("last"))
        builder.add_edge(START, "middle").add_edge(START, "sibling").add_edge("middle", "last")
        self.graph = builder.compile(saver)

    def payer(self, name):
        def pay(state, runtime):
            def transfer():
                with self.ledger.open("a") as file:
                    file.write(f"{name} {runtime.idempotency_key}\n")

            runtime.effect(name, transfer)
            return {"log": [name]}

        return pay

    def run(self, input, config=None):
        arguments = (input, config or self.thread)
        if self.is_async:
            return asyncio.run(self.graph.ainvoke(*arguments, durability=self.durability))
        return self.graph.invoke(*arguments, durability=self.durability)

    def finish_once(self):
        """Run to the end, and return the config of the subgraph's checkpoint at which it asked."""
        self.run({"log": []})
        state = self.graph.get_state(self.thread, subgraphs=True)
        while below := [task.state for task in state.tasks if task.state and task.state.next]:
            [state] = below
        self.run(Command(resume="first"))
        return state.config

    def carry_on(self, asked):
        """Go back unless the thread has done so, and then answer whatever it asks."""
        history = self.graph.get_state_history(self.thread)
        has_gone_back = any(state.metadata["source"] == "fork" for state in history)
        result = self.run(None, None if has_gone_back else asked)
        while questions := result.get("__interrupt__"):
            result = self.run(Command(resume={each.id: self.answer_to(each.value) for each in questions}))
        return result

    def answer_to(self, question):
        if isinstance(question, UnknownEffect):
            return Reconciled(done=question.idempotency_key in self.ledger.read_text())
        return "second"


def chain(*actions):
    builder = StateGraph(Log).add_sequence([(f"n{index}", action) for index, action in enumerate(actions)])
    return builder.add_edge(START, "n0").compile()


def kill_at(saver, moment):
    """Have the process killed at that moment, counting one before and one after each append."""
    moments = itertools.count()

    def mortal(write):
        def guarded(*arguments, **keywords):
            if next(moments) == moment:
                signal.raise_signal(signal.SIGKILL)
            result = write(*arguments, **keywords)
            if next(moments) == moment:
                signal.raise_signal(signal.SIGKILL)
            return result

        return guarded

    saver.commit_together = lambda commits: False  # So that it can die between any two appends.
    saver.append_records = mortal(saver.append_records)


@pytest.mark.parametrize(
    ("database", "durability", "is_async"),
    [("sqlite", "exit", False), ("postgres", "async", True)],
)
def test_a_kill_between_writes_repeats_and_loses_no_payment(
    request, tmp_path, database, durability, is_async
):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None

    def with_shop(action, moment, *arguments):
        with PostgresSaver(url) if url else SqliteSaver(tmp_path / "threads.db") as saver:
            shop = Shop(saver, tmp_path / f"ledger {moment}", str(moment), durability, is_async)
            return action(shop, *arguments)

    def go_back_until_killed(shop, asked, moment):
        kill_at(shop.graph.checkpointer, moment)
        return shop.carry_on(asked)

    def recover(shop, asked):
        return shop.carry_on(asked), shop.graph.replay(shop.thread).departure

    for moment in itertools.count(0, STRIDE):
        asked = with_shop(Shop.finish_once, moment)
        ending = in_child(with_shop, go_back_until_killed, moment, asked, moment)
        result, departure = with_shop(recover, moment, asked)

        assert result == {"log": ["before", "second", "after", "middle", "sibling", "last"]}, moment
        assert departure is None, moment
        paid = [line.split()[0] for line in (tmp_path / f"ledger {moment}").read_text().splitlines()]
        assert sorted(paid) == sorted(ONCE + ON_EACH_BRANCH * 2), moment
        if ending is not signal.SIGKILL:
            break
    assert moment > 10
