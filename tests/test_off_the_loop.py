"""Async methods of the core and of plugins leave every wait for storage to an OS thread."""

import asyncio
import threading

import pytest

from agentcore.cache.base import BaseCache
from agentcore.checkpoint.memory import InMemorySaver
from agentcore_kits.interaction import confirm
from agentcore_kits.tasks import PersistentTask, TaskPausedError
from agentcore_swarm import Agent, RunStatus, StateUpdate, Swarm

STORAGE_METHODS = [
    "append_records",
    "replace_records",
    "last_record",
    "scan_records",
    "read_records",
    "put_thread",
    "get_thread",
    "find_threads",
    "try_lock",
    "unlock",
    "close",
]


def is_on_loop():
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class RemoteSaver(InMemorySaver):
    """Stands for a database: it keeps locks, and notes each call that would hold up an event loop."""

    def __init__(self):
        super().__init__()
        self.locked = set()
        self.calls_on_loop = []
        for name in STORAGE_METHODS:
            setattr(self, name, self._watched(getattr(self, name)))

    def _watched(self, method):
        def call(*arguments, **keywords):
            if is_on_loop():
                self.calls_on_loop.append(method.__name__)
            return method(*arguments, **keywords)

        return call

    def try_lock(self, thread):
        self.locked.add(thread)
        return True

    def unlock(self, thread):
        self.locked.remove(thread)


class Doubter(Agent):
    async def think(self, state):
        return StateUpdate(content="Hm.", trust_delta=-0.9)


def swarm_on(saver):
    swarm = Swarm("Refund order 17 to its customer", repository=saver)
    swarm.add(Doubter("a", role="a", hitl_threshold=0.5))
    swarm.add(Agent("b", role="b"))
    return swarm.edges([("a", "b")])


async def test_a_swarm_runs_pauses_and_resumes():
    saver = RemoteSaver()
    swarm = swarm_on(saver)
    for run_id in "rs":
        assert (await swarm.arun(run_id=run_id)).status is RunStatus.PAUSED
    assert (await swarm.aresume("r")).status is RunStatus.COMPLETED
    assert (await swarm.aedit_resume("s", trust_delta=0.5)).status is RunStatus.COMPLETED
    assert saver.calls_on_loop == []


async def test_a_swarm_that_is_cancelled_as_it_claims_its_id_leaves_the_id_free():
    is_locking, may_lock = threading.Event(), threading.Event()

    class SlowToLock(RemoteSaver):
        def try_lock(self, thread):
            is_locking.set()
            may_lock.wait(30)
            return super().try_lock(thread)

    saver = SlowToLock()
    starting = asyncio.create_task(swarm_on(saver).arun(run_id="r"))
    await asyncio.to_thread(is_locking.wait, 30)
    starting.cancel()
    asyncio.get_running_loop().call_later(0.05, may_lock.set)
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert saver.locked == set()
    assert (await swarm_on(saver).arun(run_id="r")).status is RunStatus.PAUSED


async def test_a_persistent_task_runs_and_resumes_and_its_checkpointer_closes():
    async def ask(input, runtime):
        return confirm("Done?")

    async with RemoteSaver() as saver:
        task = PersistentTask(ask, saver)
        with pytest.raises(TaskPausedError) as caught:
            await task.arun("a")
        assert await task.aresume("a", {caught.value.interrupts[0].id: True}) is True
    assert saver.calls_on_loop == []


async def test_a_cache_with_only_blocking_methods():
    on_loop = []

    class Blocking(BaseCache):
        def get(self, *arguments):
            on_loop.append(is_on_loop())

        set = clear = get

    cache = Blocking()
    await cache.aset({})
    await cache.aget([])
    await cache.aclear()
    assert on_loop == [False] * 3
