"""Writes safetensors as GGUF, a tensor at a time to spare memory. Each family adds its own part."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import gguf
import ml_dtypes  # noqa: F401 (importing it lets NumPy read bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from agentcore import ModelError

from ._formats import SavedModel
from ._progress import ProgressBar

Values: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class _Tensor:
    """One tensor to convert: where it is saved, and its name and type in the GGUF."""

    file: Path
    saved_name: str
    name: str
    shape: list[int]
    kind: gguf.GGMLQuantizationType


class Converter(ABC):
    """The conversion of one model. A subclass refuses another family's before the weights are fetched."""

    architecture: gguf.MODEL_ARCH
    matrix_type: gguf.GGMLQuantizationType
    """How its matrices are stored. Other tensors keep 32 bits."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved = saved
        self.config = saved.json("config.json")

    @abstractmethod
    def add_settings(self, writer: gguf.GGUFWriter) -> None:
        """Write all that is neither a tensor nor a size that every family has."""

    def keeps(self, saved_name: str) -> bool:
        """Whether a saved tensor belongs in the GGUF."""
        return True

    def adjusted(self, saved_name: str, values: Values) -> Values:
        """A tensor's values, rearranged if llama.cpp lays them out differently."""
        return values

    def write(self, weights: list[Path], target: Path) -> None:
        """Convert these safetensors files into the GGUF file `target`."""
        try:
            with closing(gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[self.architecture])) as writer:
                writer.add_context_length(self.config["max_position_embeddings"])
                writer.add_embedding_length(self.config["hidden_size"])
                writer.add_block_count(self.config["num_hidden_layers"])
                writer.add_feed_forward_length(self.config["intermediate_size"])
                writer.add_head_count(self.config["num_attention_heads"])
                self.add_settings(writer)
                self._write_tensors(writer, [tensor for file in weights for tensor in self._tensors(file)])
        except (AttributeError, LookupError, SafetensorError, TypeError, ValueError) as error:
            raise ModelError(
                f"{self.saved.source} could not be converted ({type(error).__name__}: {error}). "
                f"Its files in {weights[0].parent} may be damaged or cut short: fetch them again."
            ) from error

    def _tensors(self, file: Path) -> Iterator[_Tensor]:
        names = gguf.get_tensor_name_map(self.architecture, self.config["num_hidden_layers"])
        with safe_open(file, "numpy") as weights:
            for saved_name in filter(self.keeps, weights.keys()):
                stem, _, suffix = saved_name.removeprefix("bert.").rpartition(".")
                shape = weights.get_slice(saved_name).get_shape()
                # The engine adds these two tables to 32-bit values as they are.
                is_matrix = len(shape) == 2 and names[stem] not in ("position_embd", "token_types")
                kind = self.matrix_type if is_matrix else gguf.GGMLQuantizationType.F32
                yield _Tensor(file, saved_name, f"{names[stem]}.{suffix}", shape, kind)

    def _write_tensors(self, writer: gguf.GGUFWriter, tensors: list[_Tensor]) -> None:
        for tensor in tensors:
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.kind)
            writer.add_tensor_info(tensor.name, shape, np.dtype(np.uint8), math.prod(shape), tensor.kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        with ProgressBar(tensors, desc="Converting the model, once", unit="tensor") as progress:
            for tensor in progress:
                with safe_open(tensor.file, "numpy") as weights:
                    values = weights.get_tensor(tensor.saved_name).astype(np.float32)
                writer.write_tensor_data(gguf.quantize(self.adjusted(tensor.saved_name, values), tensor.kind))
