"""Running a coroutine from blocking code, whether or not an event loop is running."""

import asyncio
import contextvars
import signal
import sys
import threading

import pytest

from agentcore import run_blocking

who = contextvars.ContextVar("who")


@pytest.fixture(params=["plain code", "running loop"])
def run(request):
    async def inside(coroutine):
        return run_blocking(coroutine)

    loop = asyncio.new_event_loop()  # As a notebook's, which has no handler of its own for Ctrl-C.
    if request.param == "plain code":
        yield run_blocking
    else:
        yield lambda coroutine: loop.run_until_complete(inside(coroutine))
    loop.close()


def test_it_returns_the_result_and_sees_the_callers_context(run):
    async def greet():
        await asyncio.sleep(0)
        return f"Hello, {who.get()}."

    who.set("Ada")
    assert run(greet()) == "Hello, Ada."


def test_it_raises_the_coroutines_own_error(run):
    async def fail():
        raise KeyError("order")

    with pytest.raises(KeyError, match="order") as raised:
        run(fail())
    assert raised.value.__context__ is None


def test_without_a_loop_it_stays_on_the_callers_os_thread():
    async def where():
        return threading.current_thread()

    assert run_blocking(where()) is threading.current_thread()


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 has only asyncio.run, which unsets it.")
def test_the_loop_that_the_program_has_set_stays_set():
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        run_blocking(asyncio.sleep(0))
        assert asyncio.get_event_loop() is loop
    finally:
        asyncio.set_event_loop(None)
        loop.close()


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_is_raised_after_the_coroutine_has_cleaned_up(run):
    cleaned = []
    ctrl_c = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))

    async def work():
        try:
            ctrl_c.start()
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)
            cleaned.append(True)
            raise

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            run(work())
    finally:
        signal.signal(signal.SIGINT, handler)
    assert cleaned == [True]
