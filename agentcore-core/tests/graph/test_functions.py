import asyncio
import threading

import pytest

from agentcore.cache.memory import InMemoryCache
from agentcore.errors import OutcomeUnknownError
from agentcore.func import entrypoint, task
from agentcore.graph import START, StateGraph
from agentcore.types import CachePolicy, Command, RetryPolicy, UnknownEffect, interrupt


def test_finished_tasks_are_neither_run_nor_streamed_again(driver, saver, thread):
    calls = []

    @task
    def double(number):
        calls.append(number)
        return 2 * number

    @entrypoint(checkpointer=saver)
    def workflow(number):
        return [double(number).result(), interrupt("and?")]

    first, pause = driver.stream(workflow, 4, thread)
    assert first == {"double": 8} and pause["__interrupt__"][0].value == "and?"
    assert driver.stream(workflow, Command(resume="this"), thread) == [{"workflow": [8, "this"]}]
    assert calls == [4]


def test_previous_is_what_the_thread_last_saved(saver, thread):
    @entrypoint(checkpointer=saver)
    def total(number, *, previous):
        return entrypoint.final(value=previous, save=(previous or 0) + number)

    assert [total.invoke(number, thread) for number in (1, 2, 3)] == [None, 1, 3]


def test_tasks_overlap():
    barrier = threading.Barrier(8, timeout=10)
    wait = task(barrier.wait)
    workflow = entrypoint()(
        lambda count: sorted(future.result() for future in [wait() for _ in range(count)])
    )
    assert workflow.invoke(8) == list(range(8))


async def test_a_pause_has_the_questions_of_all_tasks(saver, thread):
    @task
    async def ask_async(question):
        return interrupt(question)

    ask = task(interrupt)

    @entrypoint(checkpointer=saver)
    def sync_workflow(questions):
        return [future.result() for future in (ask(questions[0]), ask_async(questions[1]))]

    @entrypoint(checkpointer=saver)
    async def async_workflow(questions):
        return await asyncio.gather(ask(questions[0]), ask_async(questions[1]))

    for run in (lambda *call: asyncio.to_thread(sync_workflow.invoke, *call), async_workflow.ainvoke):
        saver.delete_thread("t")
        paused = await run("ab", thread)
        assert list(paused) == ["__interrupt__"]
        answers = {question.id: question.value.upper() for question in paused["__interrupt__"]}
        assert await run(Command(resume=answers), thread) == ["A", "B"]


def test_a_task_has_policies_and_works_in_a_node(driver):
    calls = []

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False), cache_policy=CachePolicy(key_func=len))
    def fetch(word):
        calls.append(word)
        if len(calls) == 1:
            raise ConnectionError
        return word

    builder = StateGraph(str).add_node("node", lambda word: fetch(word).result() + fetch("two").result())
    assert driver.invoke(builder.add_edge(START, "node").compile(cache=InMemoryCache()), "one") == "oneone"
    assert calls == ["one", "one"]


def test_a_task_that_is_not_safe_to_repeat_pauses_once_it_was_cut_off(saver, thread):
    @task(safe_to_repeat=False)
    def pay():
        raise OutcomeUnknownError("the bank hung up")

    workflow = entrypoint(checkpointer=saver)(lambda _: pay().result())
    for input in (0, None):
        assert isinstance(workflow.invoke(input, thread)["__interrupt__"][0].value, UnknownEffect)


def test_a_task_needs_a_run_and_an_entrypoint_a_result():
    with pytest.raises(RuntimeError, match="inside"):
        task(len)("abc")
    with pytest.raises(NotImplementedError, match="writer"):
        entrypoint()(lambda input: (yield))
