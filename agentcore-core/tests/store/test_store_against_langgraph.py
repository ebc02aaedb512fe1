"""Random calls give the same results here as on LangGraph's memory store."""

import random

import pytest

from agentcore.store.memory import InMemoryStore

theirs = pytest.importorskip("langgraph.store.memory")


def embed(texts):
    return [[random.Random(f"{n}{text}").uniform(-1, 1) for n in range(4)] for text in texts]


@pytest.mark.parametrize("seed", range(10))
def test_random_calls_agree(make_store, seed):
    rng = random.Random(seed)
    ours, oracle = make_store(index={"embed": embed}), theirs.InMemoryStore(index={"embed": embed})

    def labels(least, among="ab"):
        return tuple(rng.choices(among, k=rng.randint(least, 3)))

    def both(method, *args, **options):
        return [getattr(store, method)(*args, **options) for store in (ours, oracle)]

    for serial in range(60):
        value = {"serial": serial, "n": rng.randrange(4), "by": {"name": rng.choice("xy")}}
        place = labels(1), rng.choice("klm")
        both("put", *place, value)
        if rng.random() < 0.2:
            both(
                "put", place[0], "other", {**value, "serial": -serial - 1}
            )  # LangGraph lists empty namespaces.
            both("delete", *place)

        comparison = {rng.choice(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]): rng.randrange(4)}
        filter = rng.choice([None, {"n": 2}, {"n": comparison}, {"by": {"name": "x"}, "n": comparison}])
        page = {"limit": rng.randrange(8), "offset": rng.randrange(3)}
        prefix = labels(0)

        mine, expected = both("search", prefix, filter=filter, query=f"query {serial}", **page)
        assert [item.value for item in mine] == [item.value for item in expected]
        assert [item.score for item in mine] == pytest.approx([item.score for item in expected], abs=2e-6)

        found = both("search", prefix, filter=filter, limit=100)
        mine, expected = ([(item.namespace, item.key, item.value) for item in items] for items in found)
        assert mine == expected if isinstance(ours, InMemoryStore) else sorted(mine) == sorted(expected)

        ends = {"prefix": labels(0, "ab*"), "suffix": labels(0, "ab*"), "max_depth": rng.choice([None, 1, 2])}
        mine, expected = both("list_namespaces", **ends, **page)
        assert mine == expected


@pytest.mark.parametrize(
    "path",
    ["$", "title", "n", "none", "missing", "by", "by.name", "by.*", "{title, by.name}", "tags", "tags[0]"]
    + [f"parts[{position}].text" for position in ("*", 1, -1, 2, -3, "x")],
)
def test_a_path_picks_the_same_texts(path):
    value = {"title": "Thé", "n": 1.5, "none": None, "by": {"name": "Ada", "age": 36}, "tags": ["x", "y"]}
    value["parts"] = [{"text": "one"}, {"text": "two"}]

    def texts(store_class):
        seen = []
        index = {"embed": lambda texts: seen.extend(texts) or embed(texts), "fields": [path]}
        store_class(index=index).put(("docs",), "k", value)
        return seen

    assert texts(InMemoryStore) == texts(theirs.InMemoryStore)
