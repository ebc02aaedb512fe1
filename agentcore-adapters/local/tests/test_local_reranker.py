import os

import pytest

from agentcore import ModelError, Registry, UnavailableError
from agentcore_local import LocalReranker

QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "Berlin is well known for its museums.",
]


def test_the_scores_are_those_of_the_models_card(cache):
    reranker = Registry().rerankers.build("local:", threads=1)
    try:
        scores = reranker(QUERY, TEXTS)
    except UnavailableError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))
    assert scores == pytest.approx([8.607, -4.320], abs=0.02)
    assert len(reranker(QUERY * 100, [TEXTS[0] * 100])) == 1


def test_an_embedding_model_is_refused(embedding_file):
    with pytest.raises(ModelError, match="cross-encoder"):
        LocalReranker(embedding_file)(QUERY, TEXTS)
