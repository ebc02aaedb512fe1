import asyncio
import math

import pytest
from langchain_core.embeddings import Embeddings

import agentcore
from agentcore.store.base import PutOp

DOCS = ("docs",)


def embed(texts):
    return [[text.count(word) for word in ("cat", "dog", "fish")] for text in texts]


async def aembed(texts):
    await asyncio.sleep(0)
    return embed(texts)


class Asymmetric(Embeddings):
    def embed_documents(self, texts):
        assert "cat?" not in texts
        return embed(texts)

    def embed_query(self, text):
        return embed([text])[0]


def ranking(items):
    return [(item.key, item.score) for item in items]


@pytest.mark.parametrize("embedder", [embed, aembed, lambda texts: aembed(texts), Asymmetric()])
async def test_any_embedder_serves_sync_and_async_calls(make_store, embedder):
    store = make_store(index={"dims": 3, "embed": embedder})
    store.put(DOCS, "both", {"text": "cat dog"})
    await store.aput(DOCS, "cat", {"text": "cat"})
    store.put(DOCS, "none", {"text": "bird"})
    expected = [("cat", 1), ("both", pytest.approx(math.sqrt(0.5))), ("none", 0)]

    assert ranking(store.search(DOCS, query="cat?")) == expected
    assert ranking(await store.asearch(DOCS, query="cat?")) == expected


async def test_an_async_embedder_runs_on_the_callers_loop(make_store):
    loops = []

    async def note_loop(texts):
        loops.append(asyncio.get_running_loop())
        return embed(texts)

    await make_store(index={"embed": note_loop}).aput(DOCS, "k", {"text": "cat"})
    assert loops == [asyncio.get_running_loop()]


def test_an_embedder_can_be_a_spec(make_store, monkeypatch):
    registry = agentcore.Registry()
    registry.embedders.add("pets", lambda argument: embed)
    monkeypatch.setattr("agentcore._contract.registry.default_registry", registry)
    store = make_store(index={"embed": "pets:v1"})
    store.put(DOCS, "k", {"text": "cat"})

    assert ranking(store.search(DOCS, query="cat")) == [("k", 1)]


def test_an_item_scores_by_its_best_field_and_unindexed_ones_come_last(make_store):
    store = make_store(index={"embed": embed, "fields": ["title", "parts[*]"]})
    store.put(DOCS, "unindexed", {"title": "cat"}, index=False)
    store.put(DOCS, "part", {"title": "dog", "parts": ["fish", "cat"]})
    store.put(DOCS, "other field", {"title": "cat", "body": "dog"}, index=["body"])
    expected = [("part", 1), ("other field", 0), ("unindexed", None)]

    assert ranking(store.search(DOCS, query="cat")) == expected
    assert ranking(store.search(DOCS, query="cat", filter={"title": "cat"})) == expected[1:]
    for offset in range(4):
        assert ranking(store.search(DOCS, query="cat", offset=offset, limit=1)) == expected[offset:][:1]


def test_a_put_drops_the_old_values_vectors(make_store):
    store = make_store(index={"embed": embed, "fields": ["a", "b"]})
    store.put(DOCS, "k", {"a": "cat"})
    store.put(DOCS, "k", {"b": "dog"})

    assert ranking(store.search(DOCS, query="cat")) == [("k", 0)]


def test_a_batch_embeds_each_text_once_in_one_call(make_store):
    calls = []
    store = make_store(index={"embed": lambda texts: calls.append(texts) or embed(texts), "fields": ["t"]})
    store.batch([PutOp(DOCS, key, {"t": text}) for key, text in [("a", "cat"), ("b", "cat"), ("c", "dog")]])

    assert calls == [["cat", "dog"]]
    assert dict(ranking(store.search(DOCS, query="cat"))) == {"a": 1, "b": 1, "c": 0}


def test_without_an_index_a_query_is_ignored(store):
    store.put(DOCS, "k", {"text": "dog"}, index=["text"])

    assert ranking(store.search(DOCS, query="cat")) == [("k", None)]


@pytest.mark.parametrize("reply", [[], [[1.0], [1.0]], [[math.nan]], [1.0], [["1"]]])
def test_a_bad_reply_from_the_embedder_stores_nothing(make_store, reply):
    store = make_store(index={"embed": lambda texts: reply})
    with pytest.raises(ValueError, match="embedder must return"):
        store.put(DOCS, "k", {"text": "cat"})

    assert store.get(DOCS, "k") is None


@pytest.mark.parametrize("index", [{"dims": 3}, {"embed": embed, "distance_type": "l2"}])
def test_a_bad_index_is_refused(make_store, index):
    with pytest.raises(ValueError, match=r"'embed'|cosine"):
        make_store(index=index)
