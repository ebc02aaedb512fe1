"""Finds a thread's branches, and walks along one, without reading the steps that are not asked for."""

from __future__ import annotations

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import TYPE_CHECKING, NamedTuple

from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage
    from agentcore._journal.values.images import Image

_NEAR = 8
"""Passing this many checkpoints costs less than a new scan."""
_KEPT_IMAGES = 4


class SeekingReader(CheckpointReader):
    """Gets a namespace's checkpoints in any order. It keeps the latest states, so the next is one delta."""

    def __init__(self, storage: Storage, thread: str, namespace: str) -> None:
        super().__init__(storage, thread, namespace, lenient=True)
        self._images: OrderedDict[int, Image] = OrderedDict()
        self._scanned_to = 0
        """The ordinal at which the current scan stands, or 0."""

    def get(self, ordinal: int) -> StoredCheckpoint | None:
        return self._by_ordinal.get(ordinal) or (self.latest_upto(ordinal) and self._by_ordinal.get(ordinal))

    def latest_upto(self, ordinal: int) -> StoredCheckpoint | None:
        """The checkpoint with that ordinal, or the nearest before it. "exit" durability leaves some out."""
        if not 0 < self._scanned_to - ordinal <= _NEAR:
            self._records = self.storage.scan_records(self.thread, self.namespace, ordinal)
        while self._read_next():
            if self._scanned_to <= ordinal:
                return self._read[-1]
        return None

    def known_image(self, saved: StoredCheckpoint) -> Image | None:
        kept = self._images.get(saved.ordinal)
        return kept.copy() if kept else super().known_image(saved)

    def keep_image(self, saved: StoredCheckpoint, image: Image, *, made_from: StoredCheckpoint) -> None:
        super().keep_image(saved, image, made_from=made_from)
        self._images[saved.ordinal] = image.copy()
        if len(self._images) > _KEPT_IMAGES:
            self._images.popitem(last=False)

    def parent_of(self, saved: StoredCheckpoint) -> StoredCheckpoint | None:
        return self.require(saved.header.parent) if saved.header.parent else None

    def ancestry(self, saved: StoredCheckpoint | None) -> Iterator[StoredCheckpoint]:
        """The checkpoint, its parent, and so on."""
        while saved:
            yield saved
            saved = self.parent_of(saved)

    def _read_next(self) -> bool:
        has_read = super()._read_next()
        self._scanned_to = self._read[-1].ordinal if has_read else 0
        return has_read


class Stretch(NamedTuple):
    """The ordinals of checkpoints that were made one after another, between two forks."""

    first: int
    last: int
    origin: int
    """The ordinal of the first one's parent, or 0."""


class Branches:
    """The branches of a thread's root. Each is known by its head, the ordinal of its last checkpoint.

    A checkpoint names its branch's latest fork, so finding them all takes one read for each fork.
    """

    def __init__(self, reader: SeekingReader, newest: StoredCheckpoint) -> None:
        self._reader = reader
        self._stretches = list(self._stretches_from(newest))
        """The latest first."""
        continued = {stretch.origin for stretch in self._stretches}
        self.heads = [each.last for each in reversed(self._stretches) if each.last not in continued]
        """In the order in which they were last written."""

    def head_with(self, ordinal: int) -> int:
        """The head of the latest branch that has the checkpoint."""
        for head in reversed(self.heads):
            if any(each.first <= ordinal <= each.last for each in self._line_to(head)):
                return head
        return self.heads[-1]

    def forks_off(self, head: int) -> dict[int, list[int]]:
        """By the last checkpoint that they share with a branch, the heads of the other branches."""
        own = {each.first: each.last for each in self._line_to(head)}
        forks: dict[int, list[int]] = {}
        for other in self.heads:
            shared = next((each for each in self._line_to(other) if each.first in own), None)
            if shared and other != head:
                forks.setdefault(min(shared.last, own[shared.first]), []).append(other)
        return forks

    def back_from(self, head: int, ordinal: int) -> Iterator[StoredCheckpoint]:
        """A branch's checkpoints up to that ordinal, newest first."""
        for stretch in self._line_to(head):
            saved = self._reader.latest_upto(min(ordinal, stretch.last)) if stretch.first <= ordinal else None
            if saved and saved.ordinal >= stretch.first:
                return self._reader.ancestry(saved)
        return iter(())

    def after(self, head: int, ordinal: int, count: int) -> list[StoredCheckpoint]:
        """The first `count` of a branch's checkpoints after that ordinal, oldest first."""
        return list(islice(self._forward_from(head, ordinal, count), count))

    def _forward_from(self, head: int, ordinal: int, stride: int) -> Iterator[StoredCheckpoint]:
        """A namespace is read backwards, so this reads ever longer parts of each stretch."""
        for stretch in reversed(list(self._line_to(head))):
            passed = max(ordinal, stretch.first - 1)
            while passed < stretch.last:
                upto = min(passed + stride, stretch.last)
                earlier = self.back_from(head, upto)
                yield from reversed(list(takewhile(lambda each: each.ordinal > passed, earlier)))  # noqa: B023
                passed = upto
                stride *= 2

    def _line_to(self, head: int) -> Iterator[Stretch]:
        """The parts of stretches that make up a branch, the latest first."""
        while head:
            stretch = self._stretch_of(head)
            yield stretch._replace(last=head)
            head = stretch.origin

    def _stretch_of(self, ordinal: int) -> Stretch:
        return self._stretches[bisect_left(self._stretches, -ordinal, key=lambda each: -each.first)]

    def _stretches_from(self, saved: StoredCheckpoint) -> Iterator[Stretch]:
        last = saved.ordinal
        while (gap := saved.header.gap) and gap[0] <= gap[1] < saved.ordinal:
            origin, left_behind = gap
            if origin < left_behind:  # Otherwise the head was forked, and nothing was left behind.
                yield Stretch(left_behind + 1, last, origin)
                last = left_behind
            saved = self._reader.require(left_behind)
        yield Stretch(1, last, 0)
