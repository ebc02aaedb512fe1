import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from agentcore import default_registry
from agentcore.errors import JournalError
from agentcore.store.base import GetOp, ListNamespacesOp, PutOp, SearchOp
from agentcore.store.postgres import PostgresStore
from agentcore.store.postgres.aio import AsyncPostgresStore
from agentcore.store.sqlite import SqliteStore


def embed(texts):
    return [[1, sum(text.encode()) % 97] for text in texts]


def test_it_answers_as_the_sqlite_store_does(url):
    chance = random.Random(0)
    labels = ["a", "ab", "A", "a-", "a/", "%", "_", "'", "\\", "\U0001f600"]

    def any_op():
        namespace = tuple(chance.choices(labels, [20] + [1] * 9, k=chance.randint(1, 3)))
        key, prefix = chance.choice(["", "k", "k\0", "K", "k" * 5000]), namespace[: chance.randint(0, 2)]
        value = {"n": chance.randrange(5), "exact": (Decimal("1.10"), b"\0"), "text": str(chance.random())}
        return chance.choice(
            [
                *[PutOp(namespace, key, value, chance.choice([None, False]))] * 4,
                PutOp(namespace, key, None),
                GetOp(namespace, key),
                SearchOp(prefix, chance.choice([None, {"n": {"$gt": 2}}]), 40, chance.randrange(40)),
                SearchOp(prefix, query="near"),
                ListNamespacesOp(max_depth=2),
            ]
        )

    def timeless(result):
        if isinstance(result, list):
            return [*map(timeless, result)]
        return {**result.dict(), "created_at": 0, "updated_at": 0} if hasattr(result, "dict") else result

    index = {"embed": embed, "fields": ["text"]}
    with PostgresStore(url, index=index) as store, SqliteStore(":memory:", index=index) as oracle:
        for _ in range(200):
            ops = [any_op() for _ in range(4)]
            assert timeless(store.batch(ops)) == timeless(oracle.batch(ops))
        assert len(store.search((), limit=1000)) > 100


def test_a_put_keeps_the_time_of_creation(url):
    with PostgresStore(url) as store:
        store.put(("a",), "k", {"n": 1})
        first = store.get(("a",), "k")
        store.put(("a",), "k", {"n": 2})
        second = store.get(("a",), "k")
    assert first.created_at == second.created_at < second.updated_at


def test_a_batch_that_the_server_refuses_stores_nothing(url, sql):
    with PostgresStore(url) as store:
        sql("ALTER TABLE agentcore_items ADD CHECK (key <> '7')")
        with pytest.raises(JournalError, match="Cannot write to schema 'public'"):
            store.batch([PutOp(("a",), str(n), {}) for n in range(20)])
        assert store.search(()) == []


def test_batches_in_opposite_orders_do_not_deadlock(url):
    def write(writer):
        for _ in range(5):
            store.batch([PutOp(("a",), str(n), {"by": writer}) for n in range(20)][:: (-1) ** writer])

    with PostgresStore(url) as store, ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
        assert len({item.value["by"] for item in store.search((), limit=20)}) == 1


async def test_items_expire_unless_they_are_read(url, sql):
    settings = {"ttl": {"default_ttl": 10}, "pool_config": {"min_size": 1, "max_size": 2, "kwargs": {}}}
    async with AsyncPostgresStore.from_conn_string(url, **settings) as store:
        await store.setup()
        await store.aput(("a",), "kept", {}, ttl=None)
        for key in ("read", "unread"):
            await store.aput(("a",), key, {})
        for _ in range(2):
            sql("UPDATE agentcore_items SET expires_at = expires_at - 6 * 60")
            assert await store.aget(("a",), "read")
        assert [item.key for item in await store.asearch(())] == ["read", "kept"]
        assert await store.sweep_ttl() == 1


def test_a_url_is_a_spec_and_a_lost_connection_is_replaced(url, cut_connections):
    store = default_registry.stores.build(url)
    cut_connections()
    store.put(("notes",), "k", {"n": 1})
    assert PostgresStore(url).get(("notes",), "k").value == {"n": 1}
