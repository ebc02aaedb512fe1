import json
import math
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from agentcore import ModelError, Registry
from agentcore_local import LocalEmbedder, LocalModel

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCE = "The cat sat on the mat."
# The first values of each vector, from onnxruntime on Xenova/all-MiniLM-L6-v2.
REFERENCE = {
    SENTENCE: [0.1302, -0.0158, -0.0367, 0.058],
    "Café déjà vu, naïve Zoë \N{EN DASH} “quoted” ÜBER straße": [0.035, 0.0311, 0.0409, 0.0021],
    "한국어 문장을 임베딩합니다": [-0.0162, 0.0962, 0.0242, -0.0272],
    "The quick brown fox jumps over the lazy dog. " * 100: [0.0623, -0.0579, 0.0723, -0.006],
    "नमस्ते दुनिया": [0.0089, 0.0305, 0.0298, -0.0593],
}
FIRST_TOKEN = [0.4872, -0.0088, -0.1637, 0.2088]  # Of SENTENCE, neither averaged nor scaled.


@pytest.fixture(scope="module")
def embedder(embedding_file):
    return LocalEmbedder(embedding_file, threads=1)


@pytest.fixture
def folder_with(embedding_file, tmp_path):
    """Makes a folder of the default model's weights, with other settings."""

    def make(settings):
        (tmp_path / "model" / "1_Pooling").mkdir(parents=True)
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            (tmp_path / "model" / name).symlink_to(
                Path(hf_hub_download(DEFAULT, name, local_files_only=True))
            )
        for name, content in settings.items():
            (tmp_path / "model" / name).write_text(json.dumps(content), "utf-8-sig")
        return tmp_path / "model"

    return make


def test_the_bare_spec_names_the_default_embedder_and_loads_nothing(cache):
    assert Registry().embedders.build("local:").name == DEFAULT
    assert not cache.exists()


def test_vectors_are_those_of_the_reference(embedder):
    for vector, start in zip(embedder.embed_documents(list(REFERENCE)), REFERENCE.values(), strict=True):
        assert vector[:4] == pytest.approx(start, abs=1e-3)
        assert (len(vector), math.hypot(*vector)) == (384, pytest.approx(1))


async def test_a_query_finds_its_document_in_a_later_batch(embedder):
    documents = [*(f"Invoice {number} is overdue." for number in range(20)), SENTENCE, "Rain is likely."]
    scores = np.dot(await embedder.aembed_documents(documents), await embedder.aembed_query("a kitten"))
    assert documents[scores.argmax()] == SENTENCE


def test_any_text_has_a_vector(embedder):
    for vector in embedder.embed_documents(["", " \n", "a\0b", "half \ud83d", "[SEP]", "long " * 2_000_000]):
        assert math.hypot(*vector) == pytest.approx(1)


def test_a_models_own_pooling_scale_length_and_prefixes_are_kept(folder_with):
    folder = folder_with(
        {
            "modules.json": [{"type": "models.Transformer"}, {"type": "models.Pooling"}],
            "1_Pooling/config.json": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
            "sentence_bert_config.json": {"max_seq_length": 9},
            "config_sentence_transformers.json": {"prompts": {"query": "The cat ", "document": "The "}},
        }
    )
    embedder = LocalEmbedder(folder)
    query = embedder.embed_query("sat on the mat. This is past the limit.")
    assert query[:4] == pytest.approx(FIRST_TOKEN, abs=5e-3)
    assert embedder.embed_documents(["cat sat on the mat."]) == [pytest.approx(query, abs=1e-3)]


def test_a_family_that_is_known_by_name_gets_its_prefixes(embedder, embedding_file, tmp_path):
    (file := tmp_path / "E5-small-v2.f16.gguf").symlink_to(embedding_file)
    e5 = LocalEmbedder(file)
    assert e5.embed_query("cats") == embedder.embed_query("query: cats")
    assert e5.embed_documents(["cats"]) == embedder.embed_documents(["passage: cats"])
    assert LocalEmbedder(file, query_prefix="").embed_query("cats") == embedder.embed_query("cats")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "has a Dense step"),
        ({"1_Pooling/config.json": {"pooling_mode_max_tokens": True}}, "pools by max_tokens"),
        ({"modules.json": {}}, "holds no JSON list"),
    ],
)
def test_a_model_whose_vectors_would_be_wrong_is_refused(folder_with, settings, cause):
    with pytest.raises(ModelError, match=cause):
        LocalEmbedder(folder_with(settings)).load()


def test_a_model_of_the_other_kind_is_named_as_such(gguf_file, safetensors_folder, embedding_file):
    for source in (gguf_file, safetensors_folder):
        with pytest.raises(ModelError, match="not an embedding model"):
            LocalEmbedder(source).load()
    with pytest.raises(ModelError, match="is an embedding model"):
        LocalModel(embedding_file).load()
