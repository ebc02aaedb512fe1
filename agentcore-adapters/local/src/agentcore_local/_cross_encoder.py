"""Converts a BERT cross-encoder, which reads a query and a text together and scores how well they fit."""

from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save, save_file

from agentcore import ModelError

from . import _metadata
from ._bert import Bert
from ._formats import SavedModel, unsupported

_WORDS = "bert.embeddings.word_embeddings.weight"
_SEGMENTS = "bert.embeddings.token_type_embeddings.weight"
_HEAD = ("bert.pooler.dense.weight", "bert.pooler.dense.bias", "classifier.weight", "classifier.bias")


class CrossEncoder(Bert):
    """Converts a `BertForSequenceClassification` that has one label.

    The model tells the query from the text by a segment embedding, but the engine gives every token the
    first segment's. So the vocabulary is written twice, and its second half carries the difference.
    """

    def __init__(self, saved: SavedModel) -> None:
        config = saved.json("config.json")
        is_classifier = config.get("architectures") == ["BertForSequenceClassification"]
        if not is_classifier or len(config.get("id2label", ())) != 1:
            raise ModelError(f"{saved.source} is not a BERT cross-encoder, so it cannot rerank.")
        super().__init__(saved)
        if self.config.get("type_vocab_size") != 2:
            raise unsupported(saved.source, "does not have two segments")
        self._pooling = gguf.PoolingType.CLS
        self._second_half = self.config["vocab_size"]
        self.config["vocab_size"] *= 2
        self._head = b""

    def write(self, weights: list[Path], target: Path) -> None:
        try:
            tensors = {name: tensor for file in weights for name, tensor in load_file(file).items()}
            self._head = save({name: tensors.pop(name).astype(np.float32) for name in _HEAD})
            first, second = tensors[_SEGMENTS]
            tensors[_WORDS] = np.concatenate([tensors[_WORDS], tensors[_WORDS] + (second - first)])
        except (KeyError, SafetensorError) as error:
            raise ModelError(
                f"{self.saved.source} could not be converted: {error}. Fetch it again."
            ) from error
        with TemporaryDirectory(dir=target.parent) as folder:
            doubled = Path(folder, "model.safetensors")
            save_file(tensors, doubled)
            super().write([doubled], target)

    def add_settings(self, writer: gguf.GGUFWriter) -> None:
        super().add_settings(writer)
        writer.add_uint32(_metadata.SECOND_SEGMENT, self._second_half)
        writer.add_string(_metadata.SCORING_HEAD, b64encode(self._head).decode())
