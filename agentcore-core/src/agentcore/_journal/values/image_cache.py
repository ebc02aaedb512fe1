"""The images where recent runs ended, so that a thread's next turn replays and decodes nothing."""

from __future__ import annotations

import threading
from collections import OrderedDict
from contextlib import suppress

from agentcore._journal.values.images import Image
from agentcore.errors import JournalError

_MAX_COUNT = 8192
_SMALL_BYTES = 32 << 20
_LARGE_BYTES = 256 << 20
_LARGE_IMAGE = 1 << 20


class _Shelf:
    """Images within a number of bytes. The oldest go first, and the newest stays whatever its size."""

    def __init__(self, max_bytes: int) -> None:
        self.images: OrderedDict[bytes, Image] = OrderedDict()
        self._threads: dict[bytes, str] = {}
        self._digests: dict[str, set[bytes]] = {}
        self._bytes = 0
        self._max_bytes = max_bytes

    def add(self, thread: str, digest: bytes, image: Image) -> None:
        self.images[digest] = image
        self._threads[digest] = thread
        self._digests.setdefault(thread, set()).add(digest)
        self._bytes += image.size
        while len(self.images) > _MAX_COUNT or (self._bytes > self._max_bytes and len(self.images) > 1):
            self.remove(next(iter(self.images)))

    def remove(self, digest: bytes) -> None:
        self._bytes -= self.images.pop(digest).size
        thread = self._threads.pop(digest)
        self._digests[thread].remove(digest)
        if not self._digests[thread]:
            del self._digests[thread]

    def forget(self, thread: str) -> None:
        for digest in list(self._digests.get(thread, ())):
            self.remove(digest)


class ImageCache:
    """Images by their checkpoint's digest. Large ones are kept apart, or one would evict all the others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._small = _Shelf(_SMALL_BYTES)
        self._large = _Shelf(_LARGE_BYTES)

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._small.images or digest in self._large.images

    def get(self, digest: bytes) -> Image | None:
        image = self._small.images.get(digest) or self._large.images.get(digest)
        return image.copy() if image else None

    def put(self, thread: str, digest: bytes, image: Image, *, replacing: bytes) -> None:
        with self._lock:
            for shelf in (self._small, self._large):
                for stale in (replacing, digest):
                    if stale in shelf.images:
                        shelf.remove(stale)
            shelf = self._large if image.size >= _LARGE_IMAGE else self._small
            shelf.add(thread, digest, image)

    def keep_if_large(self, thread: str, digest: bytes, image: Image, *, replacing: bytes) -> None:
        """Keep a copy of an image that was read from the storage, if reading it again would be slow."""
        if image.size >= _LARGE_IMAGE:
            with suppress(JournalError):  # Whoever needs the values hears of it.
                image.values()  # Decoded now, so that no event loop has to.
            self.put(thread, digest, image.copy(), replacing=replacing)

    def forget(self, thread: str) -> None:
        """Drop a thread's images, once its records are erased."""
        with self._lock:
            self._small.forget(thread)
            self._large.forget(thread)
