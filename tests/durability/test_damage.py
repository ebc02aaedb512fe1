"""A flipped byte anywhere in a SQLite file gives an error or the right value, and never a second payment.

The test flips a seeded sample. To flip every byte in two ways: `SWEEP=1 pytest --timeout=0 THIS_FILE`.
"""

import os
import random
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt

# Numbers as names, which a column of another type would no longer match.
THREAD, TWIN = ({"configurable": {"thread_id": name}} for name in "12")
PAGE_SIZE = 512
"""Small, so that a few records make trees with inner pages."""
SAMPLE = 1500


class Shop:
    """Its threads have an answer, an effect and a session behind them, and wait for a second answer."""

    def __init__(self):
        self.payments = []

        def pay(state, runtime):
            amount = interrupt("how much?")
            receipt = runtime.effect("pay", lambda: self.payments.append(amount) or f"paid {amount}")
            return {"receipt": receipt, "mailed": interrupt("mail it?")}

        session = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(checkpointer=True)
        builder = StateGraph(dict).add_node("greet", lambda state: {"greeting": f"hello {state['name']}"})
        builder.add_node("checkout", session).add_edge(START, "greet").add_edge("greet", "checkout")
        self.graph = builder.compile()

    def create(self, path):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"PRAGMA page_size = {PAGE_SIZE}; VACUUM")
        with SqliteSaver(path) as saver:
            self.graph.checkpointer = saver
            for thread, name, amount in ((THREAD, "Ada", 5), (TWIN, "Bob", 7)):
                self.graph.invoke({"name": name}, {**thread, "metadata": {"user": name}})
                self.graph.invoke(Command(resume=amount), thread)
        self.payments.clear()
        return path.read_bytes()

    def readings(self, path):
        """Each is taken whether or not the others fail, so that no check hides the lack of another."""
        try:
            saver = self.graph.checkpointer = SqliteSaver(path)
        except JournalError:
            return {}
        readers = {
            "state": lambda: self.graph.get_state(THREAD, subgraphs=True),
            "checkpoints": lambda: list(saver.list(THREAD)),
            "resume": lambda: self.graph.invoke(Command(resume=True), THREAD),
        }
        readings = {}
        with saver:
            for name, read in readers.items():
                with suppress(JournalError):
                    readings[name] = read()
        return readings


def flips(content):
    """Offsets and masks. The sample leaves out free space, which is long runs of zeros."""
    masks = (0x01, 0xFF)
    if os.environ.get("SWEEP"):
        return [(offset, mask) for offset in range(len(content)) for mask in masks]
    chance = random.Random(0)
    used = [offset for offset in range(len(content)) if any(content[max(offset - 2, 0) : offset + 3])]
    # Each page's count of cells, and its first cell, where a search begins.
    delicate = [(page + at, 0x01) for page in range(0, len(content), PAGE_SIZE) for at in (4, *range(-6, 0))]
    sample = [(offset, chance.choice(masks)) for offset in chance.sample(used, SAMPLE)]
    return [(offset % len(content), mask) for offset, mask in delicate] + sample


@pytest.fixture
def folder():
    """In memory where the system offers that, since each flip would wait for the disk several times."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as name:
        yield Path(name)


def test_a_flipped_byte_gives_an_error_or_the_right_value(folder):
    shop, path = Shop(), folder / "db"
    content = shop.create(path)
    right = shop.readings(path)
    assert right["resume"] == {"name": "Ada", "greeting": "hello Ada", "receipt": "paid 5", "mailed": True}
    assert len(right) == 3

    wrong, outcomes = [], Counter()
    for offset, mask in flips(content):
        for file in folder.iterdir():
            file.unlink()
        path.write_bytes(content[:offset] + bytes([content[offset] ^ mask]) + content[offset + 1 :])
        readings = shop.readings(path)
        wrong += ((offset, mask, name) for name in readings if readings[name] != right[name])
        assert not shop.payments, (offset, mask)
        outcomes["harmless" if len(readings) == len(right) else "refused"] += 1
    print(len(content), outcomes)
    assert wrong == []
    assert outcomes["refused"] > SAMPLE / 4


def test_a_changed_entry_of_a_thread_is_an_error(tmp_path):
    path = tmp_path / "db"
    path.write_bytes(Shop().create(path).replace(b'paused{"user": "Ada"', b'paused{"user": "Eve"'))
    with SqliteSaver(path) as saver, pytest.raises(JournalError, match="entry of thread '1' is damaged"):
        list(saver.find_threads())


def test_a_payment_that_was_cut_off_is_not_repeated_when_damage_hides_its_record(tmp_path):
    path, payments = tmp_path / "db", []

    def pay():
        payments.append(5)
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(tmp_path / "crashed")) as copy:
            source.backup(copy)

    builder = StateGraph(dict).add_node("pay", lambda state, runtime: runtime.effect("pay", pay))
    with SqliteSaver(path) as saver:
        builder.add_edge(START, "pay").compile(saver).invoke({}, THREAD, durability="exit")

    path = tmp_path / "crashed"
    with closing(sqlite3.connect(path)) as connection:
        [[page]] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'agentcore_records'")
        [[page_size]] = connection.execute("PRAGMA page_size")
    content = bytearray(path.read_bytes())
    content[(page - 1) * page_size + 4] -= 1  # The page's count of cells.
    path.write_bytes(content)
    with SqliteSaver(path) as saver, pytest.raises(JournalError):
        builder.compile(saver).invoke(None, THREAD)
    assert payments == [5]
