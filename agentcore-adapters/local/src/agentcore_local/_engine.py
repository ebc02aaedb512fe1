"""llama.cpp's server, called directly: its blocking callback becomes a generator that can be cancelled."""

import atexit
import json
import os
import secrets
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias
from weakref import WeakSet

from agentcore import ModelError, SettingError, UnavailableError
from agentcore.chat_completions import decode_error

THREADS_VARIABLE = "AGENTCORE_LOCAL_THREADS"

_SILENT = 0
_BATCH_TOKENS = 128  # A prompt is read, and can be cancelled, this many tokens at a time.
_PROMPT_CACHE_MIB = 1024
_LONGEST_WAIT = 1e6  # Seconds. A queue refuses an infinite timeout.

_Deliver: TypeAlias = Callable[[Any], bool]


class Engine:
    """One loaded GGUF file. Requests from several OS threads take turns."""

    def __init__(self, path: Path, threads: int | None, **settings: Any) -> None:
        import xllamacpp  # type: ignore[import-untyped]

        self._key = secrets.token_hex()
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.verbosity = _SILENT
        # The server can't be kept from listening on loopback, so it gets a key that nobody else has.
        params.api_keys = [self._key]
        params.ui = False
        params.n_threads_http = 1
        # A trial run, and working out what fits on a GPU when there is none, would double a short load.
        cpu = xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_CPU
        params.fit_params = any(device["type"] != cpu for device in xllamacpp.get_device_info())
        params.warmup = False
        for name, value in settings.items():
            setattr(params, name, value)
        if threads:
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        try:
            [self._server] = _deliveries(lambda deliver: deliver(xllamacpp.Server(params)))
        except RuntimeError as error:
            raise ModelError(
                f"{path} could not be loaded. If it is damaged or cut short, delete it and fetch it again. "
                "Otherwise it needs a newer xllamacpp, or a smaller context_size to fit in memory."
            ) from error
        # Freed before its task loop has started, a server blocks forever. Only that loop answers this.
        self._http_request("GET", "/lora-adapters")
        _engines.add(self)

    @classmethod
    def for_chat(cls, path: Path, context_size: int, threads: int | None, template: str = "") -> "Engine":
        return cls(
            path,
            threads,
            n_ctx=context_size,
            n_batch=_BATCH_TOKENS,
            cache_ram_mib=_PROMPT_CACHE_MIB,
            chat_template=template,
            prefill_assistant=False,  # Like a hosted model, answer after an assistant's message.
        )

    @classmethod
    def for_embedding(cls, path: Path, length: int, threads: int | None) -> "Engine":
        # Every token attends to every other, so a text must fit in one batch.
        return cls(
            path, threads, embedding=True, n_ctx=length, n_batch=length, n_ubatch=length, cache_ram_mib=0
        )

    def properties(self) -> Any:
        """The chat template, what it can show, and the sampling defaults."""
        return self._http_request("GET", "/props")

    def tokenize(self, text: str) -> list[int]:
        """The text's tokens, between the model's special tokens. One that is spelt out in it stays text."""
        body = {"content": text, "add_special": True, "parse_special": False}
        return list(self._http_request("POST", "/tokenize", body)["tokens"])

    def embed(self, texts: list[list[int]], *, normalize: bool) -> list[list[float]]:
        """The pooled vector of each list of tokens."""
        body = {"input": texts, "embd_normalize": 2 if normalize else -1}
        [reply] = _replies(lambda deliver: deliver(self._server.handle_embeddings(body)))
        if "data" not in reply:
            raise decode_error(reply, "The local embedder")
        return [item["embedding"] for item in reply["data"]]

    def stream(self, body: dict[str, Any], timeout: float | None) -> Generator[dict[str, Any], None, None]:
        """Yield the Chat Completions chunks of a reply. Closing the generator cancels it."""
        body = {**body, "stream": True, "return_progress": True}
        return _replies(lambda deliver: self._server.handle_chat_completions(body, deliver), timeout)

    def shut_down(self) -> None:
        """Free the server, which stops its own OS threads and waits for them."""
        del self._server

    def _http_request(self, method: str, path: str, body: object = None) -> Any:
        """Ask the server over loopback, for what no direct call gives."""
        # http.client, unlike urllib, never sends the key through a proxy.
        address = self._server.listening_address.removeprefix("http://")
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        with closing(HTTPConnection(address, timeout=60)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            return json.load(connection.getresponse())


def choose_threads(threads: int | None) -> int | None:
    """The number of OS threads: the setting, else the environment's, else None for the engine's choice."""
    text = os.environ.get(THREADS_VARIABLE, "").strip()
    if threads is None and text:
        if not text.isdecimal():
            raise SettingError(f"{THREADS_VARIABLE} must be a whole number, such as 4.")
        threads = int(text)
    check_count("threads", threads)
    return threads


def check_count(setting: str, count: int | None) -> None:
    """Refuse a count that the engine would misread: 0 and less as "no limit", or one past 32 bits."""
    if count is not None and not 0 < count < 2**31:
        raise SettingError(f"The setting {setting} of 'local' must be from 1 to {2**31 - 1}.")


def _replies(call: Callable[[_Deliver], object], timeout: float | None = None) -> Generator[Any, None, None]:
    """`_deliveries`, with the engine's failures and a timeout raised as AgentCore's errors."""
    try:
        yield from _deliveries(call, timeout)
    except Empty:
        raise UnavailableError(
            f"The local model was silent for {timeout:g} s. It may be busy with another request: "
            "raise the timeout, or choose a smaller model."
        ) from None
    except (RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[-300:]
        raise ModelError(f"The local model rejected the request: {cause}") from error


_engines: WeakSet[Engine] = WeakSet()
_running: dict[threading.Thread, threading.Event] = {}


def _deliveries(
    call: Callable[[_Deliver], object], timeout: float | None = None
) -> Generator[Any, None, None]:
    """Run `call(deliver)` on an OS thread, and yield what it delivers. `deliver` returns True to stop it."""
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
            # Cancelled at exit, the reader is left waiting: woken, it would report a broken reply.
            if not cancelled.is_set():
                arrivals.put(None)

    try:
        threading.Thread(target=run, name="agentcore-local", daemon=True).start()
        wait = timeout and min(timeout, _LONGEST_WAIT)
        while (arrival := arrivals.get(timeout=wait)) is not None:
            if isinstance(arrival, Exception):
                raise arrival
            (item,) = arrival
            yield item
    finally:
        cancelled.set()


@atexit.register
def _stop_running() -> None:
    """Cancel every call, and wait. An OS thread that is inside the engine at shutdown aborts the process."""
    running = _running.copy()
    for cancelled in running.values():
        cancelled.set()
    for thread in running:
        thread.join()
    if running:  # A server works on after a cancel, and one that a daemon thread holds is never freed.
        for engine in list(_engines):
            engine.shut_down()
