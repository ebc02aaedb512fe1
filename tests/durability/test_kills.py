"""SIGKILL at random moments: the state is right, only running tasks repeat, and no effect does."""

import ctypes
import itertools
import random
import signal
import struct
import sys

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver

from .forking import MARKS, in_child
from .shop import FINAL_STATE, PAYMENTS, ROUNDS, STAGES, World, build, carry_on

pytestmark = [
    *MARKS,
    pytest.mark.skipif(sys.platform != "linux", reason="The kills come from a Linux timer."),
]

TRIALS = 35
"""For each of three profiles and two drivers."""


def kill_in(microseconds):
    """Have the kernel send SIGKILL. Unlike another process, it is on time however busy the cores are."""
    if microseconds == 0:
        signal.raise_signal(signal.SIGKILL)
    library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    event = struct.pack("Pii", 0, signal.SIGKILL, 0).ljust(64, b"\0")
    assert library.timer_create(1, event, ctypes.byref(timer)) == 0
    assert library.timer_settime(timer, 0, struct.pack("4l", 0, 0, 0, microseconds * 1000), None) == 0


def work(world, options, is_guarded=True):
    graph = build(world, SqliteSaver(world.database), is_async=options["is_async"], is_guarded=is_guarded)
    return carry_on(world, graph, **options)


def work_until_killed(world, options, events, microseconds, is_guarded=True):
    """Dies a while after so many events, or after it starts if that is 0."""
    counter = itertools.count(1)
    world.on_event = lambda event: next(counter) == events and kill_in(microseconds)
    if events == 0:
        kill_in(microseconds)
    work(world, options, is_guarded)
    signal.raise_signal(signal.SIGKILL)


def must_not_repeat(events, *, is_async, durability):
    """The tasks that the trace alone shows to have been over when the kill came."""
    # Under "exit", finished work is written when an effect starts.
    stages = [event.stage for event in events if durability != "exit" or event.what == "paying"]
    over = {event.task for event in events if stages and event.stage < max(stages)}
    if durability != "exit" and not is_async:  # A worker records a task before it starts its next.
        for at, event in enumerate(events):
            if event.what == "end" and any(later.worker == event.worker for later in events[at + 1 :]):
                over.add(event.task)
    return over


def trial(world, options, kills, is_guarded=True):
    """Kills a process for each of `kills`, lets one finish, and returns each one's last event."""
    over, seen, last_events = set(), 0, []
    for kill in (*kills, None):
        if kill:
            assert in_child(work_until_killed, world, options, *kill, is_guarded) is signal.SIGKILL
        else:
            assert in_child(work, world, options, is_guarded) == FINAL_STATE
        events = world.events()[seen:]
        assert not over & {event.task for event in events}, f"A finished task ran again after {kills}."
        over |= must_not_repeat(events, **options)
        seen += len(events)
        last_events.append(events[-1] if events else None)
    assert world.payments() == sorted(PAYMENTS), f"The ledger is wrong after {kills}."
    return last_events[:-1]


@pytest.fixture
def undisturbed(tmp_path):
    """The events of a whole run. Running it also imports all that the children need."""
    world = World(tmp_path / "undisturbed")
    assert carry_on(world, build(world, InMemorySaver(), is_async=True), is_async=True) == FINAL_STATE
    return world.events()


@pytest.mark.parametrize("is_async", [False, True], ids=["invoke", "ainvoke"])
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_run_that_is_killed_anywhere_ends_right_and_pays_once(tmp_path, undisturbed, durability, is_async):
    chance, options = (
        random.Random(f"{durability} {is_async}"),
        {"is_async": is_async, "durability": durability},
    )
    landings = []
    for number in range(TRIALS):
        events = int((number + chance.random()) / TRIALS * len(undisturbed))
        kills = [(events, int(2 ** chance.uniform(0, 10 if events else 13)))]
        if number % 3 == 0:  # The process that recovers dies too.
            kills.append((chance.randrange(5), int(2 ** chance.uniform(0, 12))))
        landings += filter(None, trial(World(tmp_path / str(number)), options, kills)[:1])

    assert {event.round for event in landings} == {*range(1, ROUNDS + 1)}
    assert len({event.node for event in landings}) > len(STAGES) / 2
    assert {event.what for event in landings} >= {"start", "end"}
    assert {event.what for event in landings} & {"paying", "paid"}


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_the_same_trial_finds_a_double_payment_when_the_effect_is_not_guarded(
    tmp_path, undisturbed, durability
):
    options = {"is_async": False, "durability": durability}
    just_paid = [(event.what, event.node) for event in undisturbed].index(("paid", "confirm")) + 1
    trial(World(tmp_path / "guarded"), options, [(just_paid, 0)])
    with pytest.raises(AssertionError, match="The ledger is wrong"):
        trial(World(tmp_path / "unguarded"), options, [(just_paid, 0)], is_guarded=False)
