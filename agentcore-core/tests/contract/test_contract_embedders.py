from fractions import Fraction

import pytest

from agentcore import Embedder, ModelError, QuotaError, RateLimitError
from agentcore.store.memory import InMemoryStore


class Letters(Embedder):
    name, batch_size = "letters", 2

    def __init__(self, *errors):
        self.errors, self.batches = list(errors), []

    def compute(self, texts, *, is_query):
        self.batches.append((list(texts), is_query))
        if self.errors and (error := self.errors.pop(0)):
            raise error
        return [(Fraction(text.count("a")), Fraction(text.count("b"))) for text in texts]


def test_documents_go_in_batches_and_come_back_in_order_as_floats():
    vectors = (embedder := Letters()).embed_documents(["a", "b", "aab"])
    assert repr(vectors) == "[[1.0, 0.0], [0.0, 1.0], [2.0, 1.0]]"
    assert embedder.embed_documents([]) == []
    assert embedder.batches == [(["a", "b"], False), (["aab"], False)]


async def test_async_calls_tell_queries_from_documents():
    embedder = Letters()
    assert [await embedder.aembed_query("ab")] == await embedder.aembed_documents(["ba"])
    assert embedder.batches == [(["ab"], True), (["ba"], False)]


def test_only_the_batch_that_failed_is_tried_again():
    embedder = Letters(None, RateLimitError(retry_after=0))
    assert len(embedder.embed_documents(["a", "b", "c"])) == 3
    assert [texts for texts, _ in embedder.batches] == [["a", "b"], ["c"], ["c"]]


@pytest.mark.parametrize(("error", "tries"), [(RateLimitError(retry_after=0), 3), (QuotaError(), 1)])
def test_retries_end(error, tries):
    embedder = Letters(*[error] * 9)
    with pytest.raises(type(error)):
        embedder.embed_query("a")
    assert len(embedder.batches) == tries


def test_a_missing_vector_is_an_error():
    class Lossy(Letters):
        def compute(self, texts, *, is_query):
            return [[1.0]]

    with pytest.raises(ModelError, match="letters gave 1 vectors for 2 texts"):
        Lossy().embed_documents(["a", "b"])


def test_a_text_is_not_taken_for_a_list_of_letters():
    with pytest.raises(TypeError, match="embed_query"):
        Letters().embed_documents("ab")


def test_a_store_searches_with_it():
    store = InMemoryStore(index={"embed": Letters(), "dims": 2, "fields": ["text"]})
    for key in ("aa", "bb"):
        store.put(("notes",), key, {"text": key})
    assert [item.key for item in store.search(("notes",), query="b")] == ["bb", "aa"]
