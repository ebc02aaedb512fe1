"""The activations of a checkpoint's tasks, for readers that have no graph and so no machine.

This mirrors `Run::activation` and `Id::derive` of the kernel, which can never change.
"""

from __future__ import annotations

from functools import lru_cache
from uuid import UUID

_MASK = (1 << 64) - 1

_Id = tuple[int, int]
"""Its high and its low 64 bits."""


def activation_of(lineage: bytes, node: str, serial: int | None) -> str:
    """The activation of a node's task, or with a `serial` of a Send's."""
    start = (int.from_bytes(lineage[:8], "big"), int.from_bytes(lineage[8:], "big"))
    high, low = _derive(start, *_name_id(node), *([] if serial is None else [serial]))
    return str(UUID(int=high << 64 | low))


def steered_serial(step: int, send_index: int) -> int:
    """The serial of a Send that a Command has added to the step after a checkpoint."""
    return (2 * (step + 2)) << 32 | send_index


@lru_cache(maxsize=1024)
def _name_id(name: str) -> _Id:
    data = name.encode()
    words = (int.from_bytes(data[start : start + 8], "big") for start in range(0, len(data), 8))
    return _derive((0, 0), len(data), *words)


def _derive(id: _Id, *parts: int) -> _Id:
    high, low = id
    for part in parts:
        first = low ^ _mix(high + _mix(part + 0x9E3779B97F4A7C15))
        high, low = first, high ^ _mix(first + part)
    return high, low


def _mix(bits: int) -> int:
    bits &= _MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
    return bits ^ bits >> 31
