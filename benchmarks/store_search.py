"""Searches of a PostgreSQL store with many items.

    python benchmarks/store_search.py [--items 100000] [--dimensions 384] [--url URL]

Without a URL it starts a server. Given one, it uses the schema `store_search`, and pgvector if that is there.
"""

import argparse
import random
import time
from contextlib import nullcontext
from functools import partial
from typing import Any

import psycopg
from databases import local_postgres

from agentcore.store.base import PutOp
from agentcore_postgres import PostgresStore

SEARCHES: dict[str, dict[str, Any]] = {
    "A filter that 1 in 10,000 passes": {"filter": {"customer": "customer 7"}, "limit": 20},
    "A query": {"query": "tea"},
    "A query, and a filter that 1 in 100 passes": {"query": "tea", "filter": {"rating": {"$gte": 99}}},
}


def embed(dimensions: int, texts: list[str]) -> list[list[float]]:
    return [[byte - 127.5 for byte in random.Random(text).randbytes(dimensions)] for text in texts]


def fill(store: PostgresStore, items: int) -> None:
    for start in range(0, items, 1000):
        store.batch(
            PutOp(
                ("notes",),
                str(n),
                {"text": f"Note {n}", "customer": f"customer {n % 10_000}", "rating": n % 100},
            )
            for n in range(start, min(start + 1000, items))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--dimensions", type=int, default=384)
    parser.add_argument("--url")
    options = parser.parse_args()
    index: Any = {"embed": partial(embed, options.dimensions), "fields": ["text"]}
    with (
        nullcontext(options.url) if options.url else local_postgres() as url,
        PostgresStore(url, index=index, schema="store_search") as store,
    ):
        if not store.get(("notes",), str(options.items - 1)):
            started = time.perf_counter()
            fill(store, options.items)
            print(f"Putting the items: {time.perf_counter() - started:.0f} s")
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute("VACUUM ANALYZE store_search.agentcore_items")
        for name, search in SEARCHES.items():
            seconds = []
            for _ in range(3):
                started = time.perf_counter()
                store.search(("notes",), **search)
                seconds.append(time.perf_counter() - started)
            print(f"{name}: {min(seconds) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
