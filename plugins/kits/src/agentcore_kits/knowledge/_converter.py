"""Runs loaders in a process of their own, so that no file can hang the program or use up its memory."""

from __future__ import annotations

import faulthandler
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pkgutil import resolve_name
from typing import Any

from ._records import KnowledgeError, Part

Loader = Callable[[bytes], str | Iterable[Part]]

_MAX_MEMORY = 2 * 1024**3
_MAX_RECURSION = 10_000  # An old page may leave a thousand tags open.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_OUR_EXTRA = (
    "It needs the extra 'documents'. In a checkout of AgentCore, run: pip install './plugins/kits[documents]'"
)


def parts_from(loader: Loader | str, data: bytes, max_length: int) -> list[Part]:
    """Call a loader in this process. Whatever goes wrong is a KnowledgeError that is fit to show."""
    parts = []
    length = 0
    try:
        loaded = (resolve_name(loader) if isinstance(loader, str) else loader)(data)
        for part in [Part(loaded)] if isinstance(loaded, str) else loaded:
            length += len(part.text)
            if length > max_length:
                raise KnowledgeError(f"Its text is larger than {max_length:,} bytes. Split it.")
            parts.append(part)
    except KnowledgeError:
        raise
    except Exception as error:
        raise KnowledgeError(_reason(error, loader)) from error
    return parts


def _reason(error: Exception, loader: Loader | str) -> str:
    """Say why a loader failed. Its exception's own text is left out, since that may quote the file."""
    if isinstance(error, ImportError):
        is_ours = str(loader).startswith("agentcore_kits.")
        return _OUR_EXTRA if is_ours else f"Its loader needs the module {error.name!r}. Install that."
    if isinstance(error, MemoryError) or isinstance(error.__context__, MemoryError):
        return "Reading it takes too much memory. Split it."
    if isinstance(error, RecursionError):
        return "It is nested too deeply."
    return f"It is damaged, or not what its name says ({type(error).__name__}). Open it, and save it again."


class Converter:
    """The process that runs loaders. It starts with the first file, and again after a file has ended it."""

    def __init__(self, *, max_seconds: float, max_length: int) -> None:
        self._max_seconds = max_seconds
        self._max_length = max_length
        self._process: subprocess.Popen[bytes] | None = None

    def convert(self, loader: str, data: bytes) -> list[Part]:
        """Call the loader "module:function". Raises KnowledgeError if it fails or passes a limit."""
        request = {
            "loader": loader,
            "size": len(data),
            "seconds": self._max_seconds,
            "length": self._max_length,
        }
        started = time.monotonic()
        reply = self._exchange(json.dumps(request).encode() + b"\n" + data)
        if reply is None:
            self.close()
            if time.monotonic() - started >= self._max_seconds:
                raise KnowledgeError(
                    f"Reading it took over {self._max_seconds:g} seconds. Split it, or raise max_seconds."
                )
            raise KnowledgeError("Its loader crashed. Open it, and save it again.")
        if "reason" in reply:
            raise KnowledgeError(reply["reason"])
        return [Part(**part) for part in reply["parts"]]

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(BrokenPipeError), self._process:
                self._process = None

    def _exchange(self, request: bytes) -> Any:
        """Send a request, and return the reply, or None if the process has ended."""
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # A Ctrl-C for the program must not look like a file's crash.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy would reserve memory for each core.
        )
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            return json.loads(self._process.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError):
            return None


def serve() -> None:
    """Answer requests from the standard input, until that ends."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not get among the replies.
    with suppress(ImportError, ValueError):  # Windows has no such limit, and a lower one may be in force.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    sys.setrecursionlimit(_MAX_RECURSION)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        data = sys.stdin.buffer.read(request["size"])
        # This ends the process even inside native code, and even if its parent has died.
        faulthandler.dump_traceback_later(request["seconds"], exit=True)
        try:
            parts = parts_from(request["loader"], data, request["length"])
            reply = json.dumps({"parts": list(map(asdict, parts))})
        except KnowledgeError as error:
            reply = json.dumps({"reason": str(error)})
        faulthandler.cancel_dump_traceback_later()
        print(reply, file=replies, flush=True)
