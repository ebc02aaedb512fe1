import asyncio
import contextvars
import os
import queue
import signal
import subprocess
import sys
import threading

import pytest

from agentcore._concurrency import os_threads
from agentcore._concurrency.event_loops import wait_for
from agentcore._concurrency.os_threads import in_thread, spawn

who = contextvars.ContextVar("who")


class Pause(BaseException): ...


def throw(error):
    raise error


def test_blocking_jobs_all_overlap():
    everyone = threading.Barrier(51, timeout=30)
    for _ in range(50):
        spawn(everyone.wait)
    everyone.wait()
    assert not everyone.broken


def test_idle_workers_retire_without_losing_a_job(monkeypatch):
    monkeypatch.setattr(os_threads, "_IDLE_SECONDS", 1e-5)
    workers = queue.SimpleQueue()
    for _ in range(500):
        spawn(lambda: workers.put(threading.current_thread()))
        worker = workers.get(timeout=30)
    worker.join(30)
    assert not worker.is_alive()


async def test_a_thread_works_in_a_copy_of_the_callers_context():
    who.set("caller")
    assert await in_thread(who.get) == "caller"
    await in_thread(who.set, "worker")
    assert who.get() == "caller"


@pytest.mark.parametrize(
    ("error", "seen"), [(Pause, Pause), (SystemExit, SystemExit), (StopIteration, RuntimeError)]
)
async def test_any_error_crosses_both_bridges(error, seen):
    with pytest.raises(seen):
        await in_thread(throw, error)
    with pytest.raises(seen):
        wait_for(in_thread(throw, error))
    assert wait_for(asyncio.sleep(0, "still running")) == "still running"


async def test_cancelling_does_not_wait_for_the_thread():
    release = threading.Event()
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(in_thread(release.wait), 0.01)
    release.set()


def test_a_coroutine_sees_the_callers_context_even_when_nested():
    async def inner():
        return who.get()

    async def outer():
        return who.get(), wait_for(inner())

    who.set("caller")
    assert wait_for(outer()) == ("caller", "caller")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_cancels_the_coroutine():
    cancelled = threading.Event()

    async def forever():
        try:
            await asyncio.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    try:
        with pytest.raises(KeyboardInterrupt):
            wait_for(forever())
    finally:
        signal.signal(signal.SIGINT, previous)
    assert cancelled.wait(30)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_its_own_threads():
    program = """
import os, signal
from agentcore._concurrency.event_loops import wait_for
from agentcore._concurrency.os_threads import in_thread
wait_for(in_thread(int))
if os.fork() == 0:
    signal.alarm(30)
    print(wait_for(in_thread(str, "child")))
else:
    os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "child\n"
