"""Searches run in the database, and give what the other stores give."""

import enum
import math
import random
from collections import OrderedDict
from datetime import date
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from agentcore.store.base import PutOp
from agentcore.store.memory import InMemoryStore
from agentcore_postgres import AsyncPostgresStore, PostgresStore

FIXTURES = Path(__file__).parent / "fixtures"


class Colour(str, enum.Enum):
    RED = "red"


NUMBERS = [0, 1, 1.0, True, False, -0.0, 2, 10, 9.5, 0.1, 5e-324, 2**53, 1e23, 10**23, math.inf, math.nan]
TEXTS = [
    "",
    "a",
    "A",
    "ab",
    "red",
    "é",
    "\uffff",
    "\U0001f600",
    "\ud800",
    "a\0",
    "'",
    "10",
    " 9",
    "1e1",
    "nan",
]
LONG_TEXTS = ["x" * 47, "x" * 48, "x" * 49, "x" * 48 + "a", "x" * 48 + "y" * 3000]
OTHERS = [None, Decimal(1), Decimal("9.5"), date(2030, 1, 1), Colour.RED, b"a", [], [1, "a"], (1.0, "a")]
LEAVES = [*NUMBERS, *TEXTS, *LONG_TEXTS, *OTHERS]
OPERATORS = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]


@pytest.fixture(params=["plain", "pgvector"])
def url(request):
    if request.param == "plain":
        return request.getfixturevalue("postgres_url")
    url = request.getfixturevalue("pgvector_url")
    with psycopg.connect(url) as connection:  # Off the search path, where hosted services have it.
        connection.execute('CREATE SCHEMA "Add-ons"; CREATE EXTENSION vector SCHEMA "Add-ons"')
    return url


def embed(texts):
    """A text "SEED/NOISE" is near to those with the same seed. Many are too near for 32 bits to rank."""

    def vector(text):
        seed, _, noise = text.partition("/")
        chance = random.Random(seed)
        return [chance.gauss(0, 1) + index * float(noise or 0) for index in range(8)] if seed else [0] * 8

    return [vector(text) for text in texts]


INDEX = {"embed": embed, "fields": ["texts[*]"]}


def any_text(chance):
    return chance.choice([str(chance.random()), f"{chance.randrange(3)}/{chance.randrange(9)}e-7", "0", ""])


def any_dict(chance, depth=0):
    keys = chance.choices(["a", "b", "c", "a.b", 1], [20, 20, 20, 1, 1], k=chance.randint(1, 3))
    kind = chance.choice([dict] * 9 + [OrderedDict])
    is_leaf = depth == 2 or chance.random() < 0.6
    return kind((key, chance.choice(LEAVES) if is_leaf else any_dict(chance, depth + 1)) for key in keys)


def any_filter(chance):
    def any_test():
        leaf = chance.choice(LEAVES)
        comparison = {chance.choice(OPERATORS): leaf}
        return chance.choice([leaf, comparison, comparison, comparison, {chance.choice("ab"): comparison}])

    return {name: any_test() for name in chance.choices(["a", "b", "a.b"], k=chance.choice([1, 1, 2]))}


def outcome(store, **search):
    try:
        return [(item.key, item.score) for item in store.search(("items",), **search)]
    except ArithmeticError as error:  # Python refuses to order a Decimal and a NaN.
        return type(error)


def test_filters_and_queries_give_what_the_memory_store_gives(url):
    chance = random.Random(0)
    puts = []
    for key in range(250):
        texts = [any_text(chance) for _ in range(chance.choice([0, 1, 1, 1, 3]))]
        puts.append(PutOp(("items",), str(key), {**any_dict(chance), "texts": texts}))
    oracle = InMemoryStore(index=INDEX)
    oracle.batch(reversed(puts))  # It lists the first put first.
    compared = 0
    with PostgresStore(url, index=INDEX) as store:
        store.batch(puts)
        for _ in range(200):
            search = {
                "filter": any_filter(chance) if chance.random() < 0.8 else None,
                "query": chance.choice([None, any_text(chance), "/"]),
                "limit": chance.choice([0, 1, 5, 5, 1000, 1000]),
                "offset": chance.choice([0, 0, 0, 3, 200]),
            }
            expected = outcome(oracle, **search)
            if isinstance(expected, list):
                assert outcome(store, **search) == expected, search
                compared += bool(expected)
    assert compared > 70


class CountingStore(PostgresStore):
    """Counts the rows that the database has not ruled out."""

    rows_read = 0

    def _candidates(self, search):
        for row in super()._candidates(search):
            self.rows_read += 1
            yield row

    def rows_read_by(self, **search):
        self.rows_read = 0
        assert self.search(("items",), **search)
        return self.rows_read


def numbered(count):
    values = ({"n": n, "by": {"name": f"user {n}"}, "on": date.min, "texts": [str(n)]} for n in range(count))
    return [PutOp(("items",), str(value["n"]), value) for value in values]


def test_only_the_rows_that_may_be_in_the_answer_leave_the_database(url):
    with CountingStore(url, index=INDEX) as store:
        store.batch(numbered(200))
        assert store.rows_read_by(filter={"by.name": "user 7"}) == 1
        assert store.rows_read_by(filter={"n": {"$gte": 3, "$lt": 6}}) == 3
        assert store.rows_read_by(filter={"by": {"name": {"$lt": "user 1"}}}) == 1
        assert store.rows_read_by(query="7", limit=1) < 40


def test_pgvector_does_the_ranking_where_it_is_installed(pgvector_url):
    with psycopg.connect(pgvector_url, autocommit=True) as admin:
        admin.execute("CREATE EXTENSION vector")
        with PostgresStore(pgvector_url, index=INDEX) as store:
            store.batch(numbered(3))
            store.search(("items",), query="1")
            others = "SELECT query FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
            assert any("inner_product" in query for (query,) in admin.execute(others))


def test_an_item_of_another_embedder_is_reported(url):
    with PostgresStore(url, index={"embed": lambda texts: [[1, 2]] * len(texts)}) as store:
        store.put(("items",), "other", {"n": 1})
    with PostgresStore(url, index=INDEX) as store:
        store.batch(numbered(50))
        with pytest.raises(ValueError, match="8 dimensions, and an item's has 2"):
            store.search(("items",), query="7")


def as_release_0_1(url, statement):
    with psycopg.connect(url) as connection:
        connection.execute(statement)


async def test_setup_lets_the_database_search_what_release_0_1_has_stored(postgres_url):
    as_release_0_1(postgres_url, (FIXTURES / "format-1.sql").read_text())
    with CountingStore(postgres_url, index=INDEX) as earlier:
        earlier.batch(numbered(100))
        assert earlier.rows_read_by(filter={"n": 7}) == 100
        async with AsyncPostgresStore(postgres_url) as store:
            await store.setup()
        # A process that knows nothing of the new columns goes on writing, as release 0.1 does.
        earlier.put(("items",), "8", {"n": 7, "texts": ["new"]})
    with CountingStore(postgres_url, index=INDEX) as store:
        assert store.rows_read_by(filter={"n": 7}) == 2
        assert [item.key for item in store.search(("items",), query="new", limit=1)] == ["8"]
        assert store.rows_read_by(filter={"n": 9}) == 2
        store.setup()
        assert store.rows_read_by(filter={"n": 9}) == 1
        assert [item.key for item in store.search(("users",), filter={"limit": 20})] == ["card"]


@pytest.mark.parametrize("option", ["default_transaction_read_only%3Don", "role%3Dpg_read_all_data"])
def test_setup_leaves_a_table_that_it_may_not_change(postgres_url, option):
    as_release_0_1(postgres_url, (FIXTURES / "format-1.sql").read_text())
    with PostgresStore(f"{postgres_url}&options=-c{option}") as store:
        store.setup()
        assert [item.key for item in store.search(("users",), filter={"limit": 20})] == ["card"]


def test_the_stored_search_columns_are_read(url):
    as_release_0_1(url, (FIXTURES / "search-1.sql").read_text())
    with CountingStore(url, index={"embed": lambda texts: [[1, 0]] * len(texts)}) as store:
        for filter in (
            {"n": 1},
            {"by.name": "Ada"},
            {"zip": "1011"},
            {"note": "x" * 60},
            {"tags": {"$ne": None}},
        ):
            assert store.rows_read_by(filter=filter) == 1
        found = store.search(("items",), query="anything")
        assert [(item.key, item.score) for item in found] == [("ada", 0.8), ("bob", 0.6)]
