"""llama.cpp's server, called directly: its blocking callback becomes a generator that can be cancelled."""

import atexit
import json
import secrets
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeAlias

from agentcore import ModelError

_SILENT = 0
_BATCH_TOKENS = 128  # A prompt is read, and can be cancelled, this many tokens at a time.
_PROMPT_CACHE_MIB = 1024

_Deliver: TypeAlias = Callable[[Any], bool]


class Engine:
    """One loaded GGUF file. Requests from several threads take turns."""

    def __init__(self, path: Path, context_size: int, threads: int | None, template: str = "") -> None:
        import xllamacpp  # type: ignore[import-untyped]

        _check_is_gguf(path)
        key = secrets.token_hex()
        params = xllamacpp.CommonParams()
        params.model.path, params.chat_template, params.n_ctx = str(path), template, context_size
        params.verbosity, params.n_batch, params.cache_ram_mib = _SILENT, _BATCH_TOKENS, _PROMPT_CACHE_MIB
        # The server can't be kept from listening on loopback, so it gets a key that nobody else has.
        params.api_keys, params.ui, params.n_threads_http = [key], False, 1
        params.prefill_assistant = False  # Like a hosted model, answer after an assistant's message.
        if threads:
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        try:
            [self._server] = _deliveries(lambda deliver: deliver(xllamacpp.Server(params)))
        except RuntimeError as error:
            raise ModelError(
                f"{path} could not be loaded. If it is damaged or cut short, delete it and fetch it again. "
                "Otherwise it needs a newer xllamacpp, or a smaller context_size to fit in memory."
            ) from error
        properties = _properties(self._server.listening_address, key)
        self.path = path
        self.supports_tools: bool = bool(template) or properties["chat_template_caps"]["supports_tools"]
        self._template: str = properties["chat_template"]

    def template_with_tools(self) -> str:
        """The model's own chat template, taught to show tools, which it would otherwise drop in silence."""
        return Path(__file__).with_name("tools.jinja").read_text("utf-8").rstrip() + self._template

    def stream(self, body: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
        """Yield the Chat Completions chunks of a reply. Closing the generator cancels it."""
        body = {**body, "return_progress": True}
        try:
            yield from _deliveries(lambda deliver: self._server.handle_chat_completions(body, deliver))
        except (RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())[-300:]
            raise ModelError(f"The local model rejected the request: {cause}") from error


def _check_is_gguf(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise ModelError(f"{path} can't be read: {error.strerror}.") from error
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull` to fetch it.")
    if not start.startswith(b"GGUF"):
        raise ModelError(f"{path} is not a GGUF file. Fetch the model's GGUF build, and name that.")


def _properties(address: str, key: str) -> Any:
    # No direct call gives these. http.client, unlike urllib, never sends the key through a proxy.
    with closing(HTTPConnection(address.removeprefix("http://"), timeout=60)) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
        return json.load(connection.getresponse())


_running: dict[threading.Thread, threading.Event] = {}


def _deliveries(call: Callable[[_Deliver], object]) -> Generator[Any, None, None]:
    """Run `call(deliver)` on a thread, and yield what it delivers. `deliver` returns True to say stop."""
    arrivals: SimpleQueue[tuple[Any] | Exception | None] = SimpleQueue()
    cancelled = threading.Event()

    def deliver(item: Any) -> bool:
        arrivals.put((item,))
        return cancelled.is_set()

    def run() -> None:
        _running[threading.current_thread()] = cancelled
        try:
            call(deliver)
        except Exception as error:
            arrivals.put(error)
        finally:
            del _running[threading.current_thread()]
            # Cancelled at exit, a daemon thread is left waiting: woken, it would report a broken reply.
            if not cancelled.is_set():
                arrivals.put(None)

    try:
        threading.Thread(target=run, name="agentcore-local", daemon=True).start()
        while (arrival := arrivals.get()) is not None:
            if isinstance(arrival, Exception):
                raise arrival
            yield arrival[0]
    finally:
        cancelled.set()


@atexit.register
def _stop_running() -> None:
    """A thread that is still inside the engine when Python shuts down would abort the process."""
    running = _running.copy()
    for cancelled in running.values():
        cancelled.set()
    for thread in running:
        thread.join()
