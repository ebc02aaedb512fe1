"""The embedder, through the real SDK."""

import httpx
import pytest

import agentcore


@pytest.fixture
def embedder(gemini):
    return lambda name, **settings: agentcore.default_registry.embedders.build(f"gemini:{name}", **settings)


def vectors(*values):
    return httpx.Response(200, json={"embeddings": [{"values": each} for each in values]})


def test_each_text_gets_its_own_vector_and_its_prefix(gemini, embedder):
    model = embedder("gemini-embedding-2")
    gemini.answers(vectors([1, 0], [0, 1])).answers(vectors([0, 0]))
    assert model.embed_documents(["a", "b"]) == [[1, 0], [0, 1]]
    assert [request["content"]["parts"] for request in gemini.body["requests"]] == [
        [{"text": "title: none | text: a"}],
        [{"text": "title: none | text: b"}],
    ]
    assert model.embed_query("c") == [0, 0]
    assert gemini.body["requests"][0]["content"]["parts"] == [{"text": "task: search result | query: c"}]


async def test_an_older_model_gets_a_task_type_and_its_short_vectors_are_scaled(gemini, embedder):
    model = embedder("models/gemini-embedding-001", dimensions="2")
    gemini.answers(vectors([3, 4]))
    assert await model.aembed_query("a") == [0.6, 0.8]
    [request] = gemini.body["requests"]
    assert (request["taskType"], request["outputDimensionality"]) == ("RETRIEVAL_QUERY", 2)
    assert (request["content"]["parts"], model.name) == ([{"text": "a"}], "gemini-embedding-001/2")


def test_batches_hold_a_hundred_texts_and_are_retried(gemini, embedder):
    gemini.answers(vectors(*[[1]] * 100)).fails(429, "Wait", {"retryDelay": "0s"}).answers(vectors([-1]))
    assert embedder("gemini-embedding-2").embed_documents(["a"] * 101) == [[1]] * 100 + [[-1]]


def test_vertex_embeds_one_text_at_a_time(gemini, embedder):
    for values in ([1, 0], [0, 1]):
        gemini.answers(httpx.Response(200, json={"embedding": {"values": values}}))
    model = embedder("gemini-embedding-2", vertex=True, api_key="express", base_url=gemini.base_url)
    assert model.embed_documents(["a", "b"]) == [[1, 0], [0, 1]]


def test_failures_are_model_errors(gemini, embedder):
    model = embedder("gemini-embedding-2")
    gemini.fails(400, f"API key not valid: {gemini.key}").answers(httpx.Response(200, json={}))
    with pytest.raises(agentcore.AuthenticationError, match=r"not valid: \*\*\*"):
        model.embed_query("a")
    with pytest.raises(agentcore.ModelError, match="0 vectors for 1"):
        model.embed_query("a")
