"""Holds many async chats in one process, and times them with the event loop's longest stall.

usage: chats.py ENGINE CHATS DATABASE

DATABASE is a SQLite file or a PostgreSQL URL. It prints turns a second, and the stall in milliseconds.
"""

import asyncio
import random
import sys
import time
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import Any

TURNS = 3
MODEL_SECONDS = 0.2
PAYMENT_SECONDS = 0.02
ARRIVAL_SECONDS = 0.5
"""Each chat starts at a random moment within this time."""
HEARTBEAT_SECONDS = 0.005
ANSWER = "Order 17 is refunded."

TakeTurn = Callable[[str], Awaitable[str]]
"""Sends one message on a thread, and returns the answer."""

refunds: list[int] = []


async def refund(order: int) -> str:
    """Refund an order."""
    await asyncio.sleep(PAYMENT_SECONDS)
    refunds.append(order)
    return f"Order {order} is refunded."


@asynccontextmanager
async def agentcore_chats(database: str) -> AsyncIterator[TakeTurn]:
    """A ChatAgent whose model takes its time."""
    from agentcore import ChatAgent, Model, ModelRequest, ToolCall

    class Waiting(Model):
        def generate(self, request: ModelRequest) -> Iterator[str]:
            raise NotImplementedError

        async def agenerate(self, request: ModelRequest) -> AsyncIterator[str | ToolCall]:
            await asyncio.sleep(MODEL_SECONDS)
            last = request.messages[-1]
            call_id = str(len(request.messages))
            yield (
                last.text if last.role == "tool" else ToolCall(id=call_id, name="refund", args={"order": 17})
            )

    spec = database if "://" in database else f"sqlite:{database}"
    agent: ChatAgent[str] = ChatAgent(Waiting(), tools=[refund], checkpointer=spec)

    async def take_turn(thread: str) -> str:
        return (await agent.achat("Refund order 17.", thread=thread)).text

    with agent:
        yield take_turn


@asynccontextmanager
async def langgraph_chats(database: str) -> AsyncIterator[TakeTurn]:
    """The same loop as a LangGraph graph, whose model is a plain node."""
    graphs = import_module("langgraph.graph")
    prebuilt = import_module("langgraph.prebuilt")
    reply = import_module("langchain_core.messages").AIMessage

    async def model(state: Any) -> Any:
        await asyncio.sleep(MODEL_SECONDS)
        last = state["messages"][-1]
        call = {"id": str(len(state["messages"])), "name": "refund", "args": {"order": 17}}
        return {"messages": [reply(last.content) if last.type == "tool" else reply("", tool_calls=[call])]}

    builder = graphs.StateGraph(graphs.MessagesState)
    builder.add_node("model", model).add_node("tools", prebuilt.ToolNode([refund]))
    builder.set_entry_point("model").add_conditional_edges("model", prebuilt.tools_condition)
    builder.add_edge("tools", "model")

    async def take_turn(thread: str) -> str:
        question = {"messages": [("user", "Refund order 17.")]}
        state = await graph.ainvoke(question, {"configurable": {"thread_id": thread}})
        return str(state["messages"][-1].content)

    async with AsyncExitStack() as stack:
        graph = builder.compile(await _langgraph_saver(database, stack))
        yield take_turn


async def _langgraph_saver(database: str, stack: AsyncExitStack) -> Any:
    """Its async checkpointer. On PostgreSQL it gets four connections, which is AgentCore's default too."""
    if "://" not in database:
        opener = import_module("langgraph.checkpoint.sqlite.aio").AsyncSqliteSaver.from_conn_string
        return await stack.enter_async_context(opener(database))
    settings = {
        "autocommit": True,
        "prepare_threshold": 0,
        "row_factory": import_module("psycopg.rows").dict_row,
    }
    pool = import_module("psycopg_pool").AsyncConnectionPool(
        database, min_size=4, kwargs=settings, open=False, timeout=600
    )
    await stack.enter_async_context(pool)
    saver = import_module("langgraph.checkpoint.postgres.aio").AsyncPostgresSaver(pool)
    await saver.setup()
    return saver


async def measure(engine: AbstractAsyncContextManager[TakeTurn], chats: int) -> tuple[float, float]:
    """Turns a second, and the longest time in milliseconds for which the loop ran nothing else."""
    arrivals = random.Random(0)
    longest_stall = 0.0

    async def beat() -> None:
        nonlocal longest_stall
        while True:
            due = time.perf_counter() + HEARTBEAT_SECONDS
            await asyncio.sleep(HEARTBEAT_SECONDS)
            longest_stall = max(longest_stall, time.perf_counter() - due)

    async def chat(thread: str) -> None:
        await asyncio.sleep(arrivals.uniform(0, ARRIVAL_SECONDS))
        for _ in range(TURNS):
            assert await take_turn(thread) == ANSWER

    async with engine as take_turn:
        await take_turn("warming up")
        refunds.clear()
        heartbeat = asyncio.create_task(beat())
        start = time.perf_counter()
        await asyncio.gather(*(chat(f"customer {number}") for number in range(chats)))
        seconds = time.perf_counter() - start
        heartbeat.cancel()
    assert len(refunds) == chats * TURNS
    return chats * TURNS / seconds, longest_stall * 1000


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, count, place = sys.argv[1:]
    open_chats = {"agentcore": agentcore_chats, "langgraph": langgraph_chats}[name]
    print(*asyncio.run(measure(open_chats(place), int(count))))
