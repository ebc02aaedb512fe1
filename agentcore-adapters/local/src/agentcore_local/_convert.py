"""Writes safetensors as GGUF, a few rows at a time to spare memory. Each family adds its own part."""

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

Rows: TypeAlias = NDArray[np.uint8]
"""A tensor as the GGUF stores it. Each row is quantized by itself, so rows can still be moved."""

_ROWS_AT_ONCE = 4096  # As 32-bit values, the whole of a large vocabulary's table would take gigabytes.


@dataclass(frozen=True)
class _Tensor:
    """One tensor to convert: where it is saved, and its name and type in the GGUF."""

    file: Path
    saved_name: str
    name: str
    shape: list[int]
    kind: gguf.GGMLQuantizationType

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quant_shape_to_byte_shape(self.shape, self.kind)

    def quantized(self) -> Rows:
        """Read the tensor, and return it in its type in the GGUF."""
        count = self.shape[0]
        rows = np.empty(self.byte_shape, np.uint8).reshape(count, -1)
        for start in range(0, count, _ROWS_AT_ONCE):
            end = min(start + _ROWS_AT_ONCE, count)
            # The file is mapped into memory, and closing it releases the pages that were read.
            with safe_open(self.file, "numpy") as weights:
                values = weights.get_slice(self.saved_name)[start:end].astype(np.float32)
            rows[start:end] = gguf.quantize(values, self.kind).view(np.uint8).reshape(end - start, -1)
        return rows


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

    def reordered(self, saved_name: str, rows: Rows) -> Rows:
        """A tensor's rows, in the order in which llama.cpp expects them."""
        return rows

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
            shape = tensor.byte_shape
            writer.add_tensor_info(tensor.name, shape, np.dtype(np.uint8), math.prod(shape), tensor.kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        with ProgressBar(tensors, desc="Converting the model, once", unit="tensor") as progress:
            for tensor in progress:
                writer.write_tensor_data(self.reordered(tensor.saved_name, tensor.quantized()))
