"""A graph with a loop, branches, Sends, a subgraph, a session, a question and effects, and its world.

Each round: plan -> (stock | session: count) -> split -> 3 x pay -> checkout: (quote -> confirm -> mail).
"""

import asyncio
import json
import operator
import os
import threading
from typing import Annotated, NamedTuple, TypedDict

from agentcore.graph import END, START, StateGraph
from agentcore.types import Command, Reconciled, Send, UnknownEffect, interrupt

THREAD = {"configurable": {"thread_id": "t"}}
ROUNDS, ITEMS = 2, "abc"
STAGES = {"plan": 0, "stock": 1, "count": 1, "split": 2, "pay": 3, "quote": 4, "confirm": 5, "mail": 6}
"""Within a round, a node starts only when those of lower stages have been committed."""

PAYMENTS = [f"{what} {round}" for round in range(1, ROUNDS + 1) for what in (*ITEMS, "postage")]
FINAL_STATE = {
    "round": ROUNDS,
    "visits": ROUNDS,
    "letter": f"quote {ROUNDS}, yes to quote {ROUNDS}, receipt for postage {ROUNDS}, mailed",
    "log": [
        line
        for round in range(1, ROUNDS + 1)
        for line in (f"plan {round}", f"stock {round}", *(f"receipt for {item} {round}" for item in ITEMS))
    ],
}


class Event(NamedTuple):
    what: str
    """"start", "paying", "paid" or "end"."""
    node: str
    round: int
    item: str
    worker: int

    @property
    def task(self):
        return self.node, self.round, self.item

    @property
    def stage(self):
        return self.round, STAGES[self.node]


class World:
    """A bank's ledger and a trace of the nodes, in files that outlive any process."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.database = folder, folder / "db"
        self.on_event = lambda event: None

    def note(self, what, node, round, item=""):
        event = Event(what, node, round, item, threading.get_ident())
        self._append("trace", event)
        self.on_event(event)

    def transfer(self, key, node, round, item):
        self.note("paying", node, round, item)
        self._append("ledger", [key, f"{item} {round}"])
        self.note("paid", node, round, item)
        return f"receipt for {item} {round}"

    def reconcile(self, unknown):
        payment = dict(self._read("ledger")).get(unknown.idempotency_key)
        return Reconciled(done=True, result=f"receipt for {payment}") if payment else Reconciled(done=False)

    def payments(self):
        return sorted(payment for _, payment in self._read("ledger"))

    def events(self):
        return [Event(*fields) for fields in self._read("trace")]

    def _append(self, name, fields):
        # Padded so that no line crosses a page, where a kill could cut the write short.
        file = os.open(self.folder / name, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(file, f"{json.dumps(fields):63}\n".encode())
        os.close(file)

    def _read(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class Order(TypedDict):
    round: int
    visits: int
    letter: str
    log: Annotated[list, operator.add]


class Visits(TypedDict):
    round: int
    visits: int
    seen: Annotated[int, operator.add]


class Letter(TypedDict):
    round: int
    letter: str


def build(world, saver, *, is_async=False, is_guarded=True):
    def add(builder, function):
        name = function.__name__

        def node(state, runtime):
            place = (name, state["round"] + (name == "plan"), state.get("item", ""))
            world.note("start", *place)
            update = function(state, runtime)
            world.note("end", *place)
            return update

        async def async_node(state, runtime):
            await asyncio.sleep(0)
            return node(state, runtime)

        # "stock" stays sync, so that the asyncio driver uses a worker too.
        builder.add_node(name, async_node if is_async and name != "stock" else node)

    def transfer(runtime, *place):
        return runtime.effect(
            "transfer", lambda: world.transfer(runtime.idempotency_key, *place), safe_to_repeat=not is_guarded
        )

    def plan(state, runtime):
        return {"round": state["round"] + 1, "log": [f"plan {state['round'] + 1}"]}

    def stock(state, runtime):
        return {"log": [f"stock {state['round']}"]}

    def count(state, runtime):
        return {"seen": 1, "visits": state["seen"] + 1}

    def split(state, runtime):
        return [Command(goto=[Send("pay", {"round": state["round"], "item": item}) for item in ITEMS])]

    def pay(state, runtime):
        return {"log": [transfer(runtime, "pay", state["round"], state["item"])]}

    def quote(state, runtime):
        return {"letter": f"quote {state['round']}"}

    def confirm(state, runtime):
        answer = interrupt(state["letter"])
        receipt = transfer(runtime, "confirm", state["round"], "postage")
        return {"letter": f"{state['letter']}, {answer}, {receipt}"}

    def mail(state, runtime):
        return {"letter": f"{state['letter']}, mailed"}

    session, checkout, shop = StateGraph(Visits), StateGraph(Letter), StateGraph(Order)
    add(session, count)
    for function in (quote, confirm, mail):
        add(checkout, function)
    for function in (plan, stock, split, pay):
        add(shop, function)
    checkout.add_edge(START, "quote").add_edge("quote", "confirm").add_edge("confirm", "mail")
    shop.add_node("session", session.add_edge(START, "count").compile(checkpointer=True))
    shop.add_node("checkout", checkout.compile())
    shop.add_edge(START, "plan").add_edge("plan", "stock").add_edge("plan", "session")
    shop.add_edge(["stock", "session"], "split").add_edge("pay", "checkout")
    shop.add_conditional_edges("checkout", lambda state: "plan" if state["round"] < ROUNDS else END)
    return shop.compile(saver)


def carry_on(world, graph, *, is_async=False, durability=None):
    """Take the thread to its end from wherever it is, knowing only what the journal and the bank say."""
    while (state := graph.get_state(THREAD)).tasks or state.created_at is None:
        answers = {
            question.id: world.reconcile(question.value)
            if isinstance(question.value, UnknownEffect)
            else f"yes to {question.value}"
            for question in state.interrupts
        }
        input = {"round": 0} if state.created_at is None else Command(resume=answers) if answers else None
        if is_async:
            asyncio.run(graph.ainvoke(input, THREAD, durability=durability))
        else:
            graph.invoke(input, THREAD, durability=durability)
    return state.values
