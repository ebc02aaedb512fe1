import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from decimal import Decimal
from types import MappingProxyType

import pytest

from agentcore.errors import UnstorableValueError
from agentcore.store.base import BaseStore, GetOp, InvalidNamespaceError, Item, PutOp, SearchOp
from agentcore.store.memory import InMemoryStore

NOTES = ("users", "ada")


def keys(items):
    return sorted(item.key for item in items)


def test_an_item_is_put_replaced_and_deleted(store):
    assert store.get(NOTES, "k") is None
    store.put(NOTES, "k", {"n": 1})
    first = store.get(NOTES, "k")
    store.put(NOTES, "k", {})
    second = store.get(NOTES, "k")

    assert (first.namespace, first.key, first.value, second.value) == (NOTES, "k", {"n": 1}, {})
    assert first.created_at == second.created_at < second.updated_at
    assert first.created_at.utcoffset() == timedelta(0)

    store.delete(NOTES, "k")
    store.delete(NOTES, "k")
    assert (store.get(NOTES, "k"), store.list_namespaces()) == (None, [])


async def test_the_async_twins_do_the_same(store):
    await store.aput(NOTES, 1, {"n": 1})
    item = await store.aget([*NOTES], "1")

    assert item.value == {"n": 1}
    assert await store.asearch(("users",), filter={"n": 1}) == [item] == [store.get(NOTES, 1)]
    assert await store.alist_namespaces(suffix=("ada",)) == [NOTES]
    await store.adelete(NOTES, "1")
    assert await store.asearch(()) == []


def test_an_item_survives_a_trip_through_its_dict(store):
    store.put(NOTES, "k", {"n": 1})
    item = store.get(NOTES, "k")

    assert {Item(**item.dict()), item, *store.search(NOTES)} == {item}
    assert store.search(NOTES)[0].dict() == {**item.dict(), "score": None}


def test_changing_a_dict_does_not_change_the_store(store):
    value = {"tags": ["a"]}
    store.put(NOTES, "k", value)
    value["tags"].append("after put")
    store.get(NOTES, "k").value["tags"].append("after get")
    store.search(NOTES)[0].value["tags"].append("after search")

    assert store.get(NOTES, "k").value == {"tags": ["a"]}


def test_values_keep_their_types(store):
    value = {"pair": (1, 2), "day": date(2024, 2, 29), "price": Decimal("1.10"), 7: Counter("aab")}
    store.put(NOTES, "k", MappingProxyType(value))

    assert repr(store.get(NOTES, "k").value) == repr(value)


@pytest.mark.parametrize(("value", "error"), [({"x": object()}, UnstorableValueError), ("text", TypeError)])
def test_a_refused_value_is_named_and_nothing_of_its_batch_is_stored(store, value, error):
    with pytest.raises(error, match=r"'bad' in \('users', 'ada'\)"):
        store.batch([PutOp(NOTES, "good", {}), PutOp(NOTES, "bad", value)])

    assert store.search(()) == []


def test_a_batch_reads_before_it_writes_and_its_last_write_wins(store):
    ops = [PutOp(NOTES, "k", {"n": 1}), GetOp(NOTES, "k"), SearchOp(NOTES), PutOp(NOTES, "k", {"n": 2})]

    assert store.batch(iter(ops)) == [None, None, [], None]
    assert store.get(NOTES, "k").value == {"n": 2}


@pytest.mark.parametrize("namespace", [(), ("",), ("a.b",), ("a\0",), ("a", 1), "users", None])
def test_a_bad_namespace_is_refused(store, namespace):
    with pytest.raises(InvalidNamespaceError):
        store.put(namespace, "k", {})
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(namespace, "k", {})])


def test_a_prefix_matches_whole_labels_literally(store):
    labels = ["a", "ab", "a-", "a/", "A", "%", "_", "*", "'", "é"]
    for label in labels:
        store.put((label,), label, {})
        store.put((label, "inner"), label, {})

    for label in labels:
        assert keys(store.search((label,))) == [label, label]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"n": {"$gt": 1}}, ["numeral", "two"]),
        ({"n": {"$gte": 1, "$lt": 2}}, ["one"]),
        ({"n": {"$ne": 1}}, ["bare", "numeral", "two", "word"]),
        ({"n": None}, ["bare"]),
        ({"day": {"$lte": "2024-06-01"}}, ["one"]),
        ({"by": {"name": "ada"}}, ["one"]),
        ({"by.name": "ada"}, ["one"]),
        ({"tags": ("x", "y"), "n": 2}, ["two"]),
        ({"tags": ["x"]}, []),
    ],
)
def test_filters(store, filter, expected):
    store.put(NOTES, "one", {"n": 1, "day": "2024-01-05", "by": {"name": "ada", "age": 36}})
    store.put(NOTES, "two", {"n": 2, "day": "2024-11-05", "tags": ["x", "y"]})
    store.put(NOTES, "numeral", {"n": "10"})
    store.put(NOTES, "word", {"n": "many"})
    store.put(NOTES, "bare", {})

    assert keys(store.search(NOTES, filter=filter)) == expected


def test_a_bad_search_is_refused_even_by_an_empty_store(store):
    with pytest.raises(ValueError, match=r"'\$in'.*\$gte"):
        store.search(NOTES, filter={"n": {"$in": [1]}})
    with pytest.raises(ValueError, match="negative"):
        store.search(NOTES, limit=-1)


def test_pages_cover_every_item_once(store):
    store.batch([PutOp(NOTES, str(n), {}) for n in range(25)])
    pages = [store.search(NOTES, offset=offset) for offset in (0, 10, 20)]

    assert [item for page in pages for item in page] == store.search(NOTES, limit=sys.maxsize)
    assert [len(page) for page in pages] == [10, 10, 5]


def test_namespaces_are_listed_by_their_ends(store):
    for namespace in [("b", "x", "notes"), ("a", "y", "notes"), ("a", "x"), ("notes",)]:
        store.put(namespace, "k", {})

    assert store.list_namespaces(prefix=("*", "x")) == [("a", "x"), ("b", "x", "notes")]
    assert store.list_namespaces(suffix=("*", "notes"), max_depth=1) == [("a",), ("b",)]
    assert store.list_namespaces(max_depth=1, offset=1, limit=1) == [("b",)]


def test_threads_share_a_store(store):
    def work(n):
        store.put(("n", str(n)), "k", {"n": n})
        return len(store.search(("n",), filter={"n": n}))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(100))) == {1}


def test_the_memory_store_refuses_a_ttl():
    with pytest.raises(NotImplementedError, match="SqliteStore"):
        InMemoryStore().put(NOTES, "k", {}, ttl=5)


class Recorder(BaseStore):
    def __init__(self):
        self.ops = []

    def batch(self, ops):
        self.ops += ops
        return [None] * len(ops)


async def test_a_store_of_ones_own_needs_only_batch():
    store = Recorder()
    store.put(NOTES, "k", {"n": 1})
    await store.aget(NOTES, "k")

    assert store.ops == [PutOp(NOTES, "k", {"n": 1}), GetOp(NOTES, "k")]


async def test_async_calls_use_a_subclasses_abatch():
    class Remote(Recorder):
        async def abatch(self, ops):
            return ["from abatch"]

    assert await Remote().aget(NOTES, "k") == "from abatch"


def test_importing_the_stores_loads_nothing_heavy():
    code = "import sys, agentcore.store.memory, agentcore.store.sqlite; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert not {"asyncio", "sqlite3", "pydantic", "numpy", "langchain_core"} & set(loaded.split())
