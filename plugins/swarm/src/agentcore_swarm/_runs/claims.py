"""Who is starting or driving a run. The repository's locks tell only of other processes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager

from agentcore.checkpoint.base import BaseCheckpointSaver

from .._errors import ValidationError

_Place = tuple[Hashable, str]

_starting: dict[_Place, object] = {}
_driven: list[_Place] = []


@contextmanager
def claim_new_id(saver: BaseCheckpointSaver, run_id: str) -> Iterator[None]:
    """Of two starts with one id, lets one in. The thread's own lock would let the second in afterwards."""
    taken = ValidationError(f"The id {run_id!r} is taken. Choose another, or use result or resume.")
    place = (saver.location, run_id)
    claim = object()
    lock = f"agentcore-swarm/1/start/{run_id}"
    if _starting.setdefault(place, claim) is not claim:
        raise taken
    with ExitStack() as held:
        held.callback(_starting.pop, place)
        if not saver.try_lock(lock):
            raise taken
        held.callback(saver.unlock, lock)
        if saver.last_record(run_id):
            raise taken
        yield


@contextmanager
def driving(saver: BaseCheckpointSaver, run_id: str) -> Iterator[None]:
    _driven.append(place := (saver.location, run_id))
    try:
        yield
    finally:
        _driven.remove(place)


def is_driven(saver: BaseCheckpointSaver, run_id: str) -> bool:
    return (saver.location, run_id) in _driven or bool(saver.is_locked(run_id))
