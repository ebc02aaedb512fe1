"""A breakpoint is an approval: however a run ends, the next passes only one that a caller was told of."""

import asyncio
import shutil
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import GraphRecursionError, OutcomeUnknownError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Reconciled, Send, interrupt
from agentcore.workers import stop

from ..workers.test_workers_jobs import ByHand
from ..workers.test_workers_races import finish
from .dying import crashes, dying_after
from .test_resent_inputs import DURABILITIES, ORDER, THREAD, Log, Shop, fail_once, ship

BEFORE, AFTER = {"interrupt_before": ["step1"]}, {"interrupt_after": ["step0"]}
either_side = pytest.mark.parametrize("breakpoint", [BEFORE, AFTER], ids=["before", "after"])


def quote(state):
    return {"log": ["quoted"]}


def before(shop, **options):
    return shop.line(quote, shop.pay, **BEFORE, **options)


def after(shop, **options):
    return shop.line(quote, shop.pay, **AFTER, **options)


def after_sends(shop, **options):
    builder = StateGraph(Log).add_node(quote).add_node("pay", shop.pay).add_edge("quote", "pay")
    builder.add_conditional_edges(START, lambda state: [Send("quote", 1), Send("quote", 2)])
    return builder.compile(**{"checkpointer": shop.saver, **options}, interrupt_after=["quote"])


def waiting(shop, **options):
    def wait_once(state):
        return None if "asked" in state["log"] else Command(update={"log": ["asked"]}, wait=True)

    return shop.line(wait_once, shop.pay, **options)


def at_a_subgraphs_end(shop, **options):
    return shop.line(shop.line(quote, checkpointer=None, **AFTER), shop.pay, **options)


def at_the_root(build, shop):
    return build(shop)


def in_a_session(build, shop):
    return shop.line(build(shop, checkpointer=True))


def two_deep_in_code(build, shop):
    flows = {"refund": shop.line(build(shop, checkpointer=None), checkpointer=None)}
    return shop.line(lambda state: flows["refund"].invoke(state))


every_kind = pytest.mark.parametrize("build", [before, after, after_sends, waiting, at_a_subgraphs_end])
every_place = pytest.mark.parametrize("place", [at_the_root, in_a_session, two_deep_in_code])


def status(shop):
    return shop.saver.get_thread("t").status


def check_it_waits_for_one_approval(shop, graph):
    assert (status(shop), shop.paid) == ("paused", [])
    graph.invoke(None, THREAD)
    assert (status(shop), shop.paid) == ("finished", ["paid"])


def recover(shop, graph, **options):
    """As an operator would. A run that had saved nothing needs its input."""
    graph.invoke(None if shop.saver.last_record("t") else ORDER, THREAD, **options)


@every_kind
@every_place
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_crash_and_a_crash_of_its_recovery_pass_none(build, place, durability):
    for first in count(1):
        for second in count(1):
            graph = place(build, shop := Shop())
            if not crashes(shop.saver, first, partial(graph.invoke, ORDER, THREAD, durability=durability)):
                assert first > 3
                return
            if has_crashed := crashes(
                shop.saver, second, partial(recover, shop, graph, durability=durability)
            ):
                recover(shop, graph)
            check_it_waits_for_one_approval(shop, graph)
            if not has_crashed:
                break


@every_kind
@every_place
def test_an_approval_outlasts_a_crash(build, place):
    for writes in count(2):  # After the first, the thread has no sign of the approval.
        graph = place(build, shop := Shop())
        graph.invoke(ORDER, THREAD)
        if not crashes(shop.saver, writes, partial(graph.invoke, None, THREAD)):
            break
        shop.settle(graph, graph.invoke(None, THREAD))
        assert (status(shop), shop.paid) == ("finished", ["paid"])
    assert writes > 4


@every_kind
@every_place
def test_an_input_that_is_sent_again_approves_nothing(build, place):
    for writes in count(1):
        graph = place(build, shop := Shop())
        has_crashed = crashes(shop.saver, writes, partial(graph.invoke, ORDER, THREAD))
        assert graph.invoke(ORDER, THREAD) == graph.invoke(ORDER, THREAD)
        check_it_waits_for_one_approval(shop, graph)
        if not has_crashed:
            break


@either_side
@pytest.mark.parametrize("durability", DURABILITIES)
def test_the_breakpoints_of_a_call_hold_for_whoever_recovers_it(breakpoint, durability):
    for writes in count(2):
        shop = Shop()
        graph = shop.line(quote, shop.pay)
        call = partial(graph.invoke, ORDER, THREAD, durability=durability, **breakpoint)
        if not crashes(shop.saver, writes, call):
            break
        graph.invoke(None, THREAD)
        assert all(
            set(each.metadata) == {"source", "step", "parents"} for each in graph.get_state_history(THREAD)
        )
        check_it_waits_for_one_approval(shop, graph)
    assert writes > 3


def test_so_do_those_of_a_call_that_answers():
    for writes in count(2):
        shop = Shop()
        graph = shop.line(lambda state: {"log": [interrupt("How much?")]}, shop.pay)
        graph.invoke(ORDER, THREAD)
        if not crashes(shop.saver, writes, partial(graph.invoke, Command(resume=5), THREAD, **BEFORE)):
            break
        graph.invoke(None, THREAD)
        check_it_waits_for_one_approval(shop, graph)
    assert writes > 3


def test_they_outlast_a_failure_unless_the_next_call_gives_its_own():
    for options, paid in [({}, []), ({"interrupt_before": []}, ["paid"])]:
        shop = Shop()
        graph = shop.line(fail_once(ConnectionError()), shop.pay)
        with pytest.raises(ConnectionError):
            graph.invoke(ORDER, THREAD, **BEFORE)
        graph.invoke(None, THREAD, **options)
        assert shop.paid == paid


@pytest.mark.parametrize("build", [before, after, waiting])
@pytest.mark.parametrize("way", ["edit", "edit as the node", "config of the head", "command"])
def test_no_way_of_taking_up_a_crashed_thread_passes_one(build, way):
    for writes in count(3):  # Until then the input is not taken, and an edit replaces it.
        graph = build(shop := Shop())
        if not crashes(shop.saver, writes, partial(graph.invoke, ORDER, THREAD)):
            break
        if way == "edit as the node" and build is not before and writes == 3:
            continue  # The edit stands in for the node, which would have made the stop.
        if way.startswith("edit"):
            graph.update_state(THREAD, {"log": ["edited"]}, "step0" if way == "edit as the node" else None)
        config = graph.get_state(THREAD).config if way == "config of the head" else THREAD
        graph.invoke(Command(update={"log": ["steered"]}) if way == "command" else None, config)
        check_it_waits_for_one_approval(shop, graph)
    assert writes > 4


def test_an_edit_after_an_approved_node_has_failed_needs_no_second_approval():
    shop = Shop()
    graph = shop.line(quote, fail_once(ConnectionError()), shop.pay, **BEFORE)
    graph.invoke(ORDER, THREAD)
    with pytest.raises(ConnectionError):
        graph.invoke(None, THREAD)
    graph.update_state(THREAD, {"log": ["edited"]})
    graph.invoke(None, THREAD)
    assert shop.paid == ["paid"]


@every_kind
@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_that_is_closed_before_one_has_not_reported_it(build, is_async):
    async def read_one():
        await anext(chunks := graph.astream(ORDER, THREAD, subgraphs=True))
        await chunks.aclose()

    graph = build(shop := Shop())
    if is_async:
        asyncio.run(read_one())
    else:
        next(chunks := graph.stream(ORDER, THREAD, subgraphs=True))
        chunks.close()
    graph.invoke(None, THREAD)
    check_it_waits_for_one_approval(shop, graph)


@either_side
async def test_nor_has_a_run_that_is_cancelled_as_it_gets_there(breakpoint):
    async def cancel(state):
        running.cancel()

    shop = Shop()
    graph = shop.line(cancel, shop.pay, **breakpoint)
    await asyncio.wait([running := asyncio.ensure_future(graph.ainvoke(ORDER, THREAD))])
    assert running.cancelled()
    await graph.ainvoke(None, THREAD)
    check_it_waits_for_one_approval(shop, graph)


def test_nor_one_that_runs_out_of_steps_there():
    graph = before(shop := Shop())
    with pytest.raises(GraphRecursionError):
        graph.invoke(ORDER, {**THREAD, "recursion_limit": 1})
    graph.invoke(None, THREAD)
    check_it_waits_for_one_approval(shop, graph)


def beside(shop, sibling):
    builder = StateGraph(Log).add_node("flow", before(shop, checkpointer=None)).add_node("sibling", sibling)
    return builder.add_edge(START, "flow").add_edge(START, "sibling").compile(shop.saver)


def test_nor_one_that_fails_beside_it_and_then_asks_about_an_effect():
    def hang_up():
        raise OutcomeUnknownError("The mail server hung up.")

    graph = beside(shop := Shop(), lambda state, runtime: runtime.effect("mail", hang_up))
    with pytest.raises(OutcomeUnknownError):
        graph.invoke(ORDER, THREAD)
    [question] = graph.invoke(None, THREAD)["__interrupt__"]
    graph.invoke(Command(resume={question.id: Reconciled(done=True)}), THREAD)
    check_it_waits_for_one_approval(shop, graph)


def test_each_of_several_is_passed_by_its_own_call():
    shop = Shop()
    graph = shop.line(
        shop.line(quote, ship, shop.pay, checkpointer=None, interrupt_before=["step1", "step2"])
    )
    graph.invoke(ORDER, THREAD)
    assert crashes(shop.saver, 3, partial(graph.invoke, None, THREAD))  # Just after "ship" is saved.
    graph.invoke(None, THREAD)
    check_it_waits_for_one_approval(shop, graph)


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("place", ["root", "subgraph"])
@pytest.mark.parametrize("is_sent_again", [False, True])
def test_one_that_the_first_release_reported_is_passed_by_one_call(tmp_path, side, place, is_sent_again):
    thread, shop = {"configurable": {"thread_id": f"{side} {place}"}}, Shop()
    build = before if side == "before" else after
    fixture = Path(__file__).parent / "fixtures" / "breakpoints-v1.db"
    with SqliteSaver(shutil.copy(fixture, tmp_path)) as shop.saver:
        graph = build(shop) if place == "root" else shop.line(build(shop, checkpointer=None))
        if is_sent_again:
            graph.invoke({"log": []}, thread)
        assert shop.paid == []
        assert graph.invoke(None, thread) == {"log": ["quoted", "paid"]}


@every_kind
@every_place
def test_pruning_neither_reports_one_nor_takes_a_report_back(build, place):
    for writes in count(2):
        graph = place(build, shop := Shop())
        has_crashed = crashes(shop.saver, writes, partial(graph.invoke, ORDER, THREAD))
        shop.saver.prune_thread("t")
        if has_crashed:
            graph.invoke(None, THREAD)
        check_it_waits_for_one_approval(shop, graph)
        if not has_crashed:
            break


class Forgetful(ByHand):
    """A runtime that has lost its job."""

    def is_running(self, graph_name, thread):
        return False


@pytest.fixture
def shops(tmp_path):
    """Makes shops whose thread is new, in one database that workers can share."""
    with SqliteSaver(tmp_path / "db") as saver:

        def make():
            saver.reclaim_thread("t")
            saver.delete_thread("t")
            shop = Shop()
            shop.saver = saver
            return shop

        yield make


@every_kind
@every_place
@pytest.mark.parametrize("recovery", ["delivered again", "continued", "sent again"])
def test_a_worker_that_dies_passes_none(shops, build, place, recovery):
    for writes in count(1):
        graph, hand = place(build, shop := shops()), Forgetful()
        hand.start(graph, ORDER, THREAD)
        with dying_after(shop.saver, writes):
            finish(hand, graph)
        if status(shop) == "paused":
            break
        if recovery != "delivered again":
            hand.start(graph, ORDER if recovery == "sent again" else None, THREAD)
        finish(hand, graph)
        assert (status(shop), shop.paid) == ("paused", [])
        hand.start(graph, None, THREAD)
        assert (finish(hand, graph), shop.paid) == ("finished", ["paid"])
    assert writes > 3


def test_a_worker_that_dies_after_an_approval_does_not_pause_for_it_again(shops):
    shop, tries = shops(), []
    graph = shop.line(shop.line(quote, tries.append, checkpointer=None, **BEFORE))
    graph.invoke(ORDER, THREAD)
    (hand := ByHand()).start(graph, None, THREAD)
    with dying_after(shop.saver, 1):
        finish(hand, graph)
    assert (finish(hand, graph), len(tries)) == ("finished", 1)


def test_a_job_that_an_operator_pauses_has_not_reported_one(shops):
    graph = two_deep_in_code(before, shop := shops())
    (hand := ByHand()).start(graph, ORDER, THREAD)
    hand.perform(graph, *hand.plan(graph).tasks)
    stop(graph, hand.job, "paused")
    graph.invoke(None, THREAD)
    check_it_waits_for_one_approval(shop, graph)


def test_an_input_that_is_sent_again_takes_up_a_lost_job(shops):
    for writes in count(1):
        shop, hand = shops(), Forgetful()
        hand.start(graph := shop.line(shop.pay, ship), ORDER, THREAD)
        with dying_after(shop.saver, writes):
            finish(hand, graph)
        if status(shop) == "finished":
            break
        hand.start(graph, ORDER, THREAD)
        finish(hand, graph)
        assert shop.settle(graph, graph.invoke(None, THREAD)) == {"log": ["order 17", "paid", "shipped"]}
        assert shop.paid == ["paid"]
    assert writes > 6
