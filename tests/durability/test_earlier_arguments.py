"""A payment that the first release recorded is found again, although its arguments are storable only now.

fixtures/arguments-v1.db is what `fill` wrote with that release.
"""

import asyncio
import shutil
from pathlib import Path

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.func import entrypoint, task
from agentcore.types import Command, interrupt


class Order(str):
    pass


def checkout(saver, paid):
    @task(safe_to_repeat=False)
    async def pay(order):
        paid.append(order)
        return f"Paid {order}"

    async def in_a_coroutine(order):
        return await pay(order)

    @entrypoint(checkpointer=saver)
    async def workflow(way):
        start = pay if way == "direct" else in_a_coroutine
        receipts = await asyncio.gather(*map(start, ["plain", Order("17"), Order("18")]))
        return [*receipts, interrupt("Ship?")]

    return workflow


def on(way):
    return {"configurable": {"thread_id": way}}


def fill(path):
    with SqliteSaver(path) as saver:
        for way in ("direct", "coroutines"):
            asyncio.run(checkout(saver, []).ainvoke(way, on(way)))


@pytest.mark.parametrize("way", ["direct", "coroutines"])
async def test_the_paused_workflow_goes_on_without_paying_again(tmp_path, way):
    paid = []
    with SqliteSaver(shutil.copy(Path(__file__).parent / "fixtures/arguments-v1.db", tmp_path)) as saver:
        result = await checkout(saver, paid).ainvoke(Command(resume="yes"), on(way))
    assert (result, paid) == (["Paid plain", "Paid 17", "Paid 18", "yes"], [])
