"""Passes the tokens of langchain-core's chat models to a stream. Imported only if the program has done so."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from agentcore._kernel import current_task
from agentcore._runtime.tasks.scope import show_progress
from agentcore.constants import TAG_NOSTREAM

if TYPE_CHECKING:
    from agentcore._runtime.streams.stream import Stream

T = TypeVar("T")


class TokenHandler(BaseCallbackHandler):
    """Puts the tokens of the chat models that a run calls into its stream."""

    run_inline = True

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._calls: dict[UUID, tuple[tuple[str, ...], dict[str, Any]]] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        metadata = details.get("metadata") or {}
        tags = details.get("tags") or []
        if TAG_NOSTREAM in tags or "langgraph_checkpoint_ns" not in metadata:
            return
        namespace = tuple(metadata["langgraph_checkpoint_ns"].split("|")[:-1])
        if (task := current_task.get()) and self._stream not in task.run.outer_streams():
            reporters = [reporter for reporter in task.run.reporters if reporter.stream is self._stream]
            if not reporters:  # A subgraph that the stream does not follow.
                return
            namespace = reporters[0].namespace
        own_tags = [tag for tag in tags if not tag.startswith("seq:step")]
        self._calls[run_id] = namespace, {**metadata, "tags": own_tags} if own_tags else metadata

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **details: Any) -> None:
        if run_id in self._calls and hasattr(chunk, "message"):
            self._put(run_id, chunk.message)

    def on_llm_end(self, response: Any, *, run_id: UUID, **details: Any) -> None:
        if run_id in self._calls and response.generations and response.generations[0]:
            message = getattr(response.generations[0][0], "message", None)
            if message is not None and message.id not in self._stream.seen_messages:
                self._put(run_id, message)
        self._calls.pop(run_id, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self._calls.pop(run_id, None)

    # Having these two is what makes a model stream even under `invoke`.
    def tap_output_iter(self, run_id: UUID, output: T) -> T:
        return output

    def tap_output_aiter(self, run_id: UUID, output: T) -> T:
        return output

    def _put(self, run_id: UUID, message: Any) -> None:
        namespace, metadata = self._calls[run_id]
        if task := current_task.get():
            show_progress(task)
        self._stream.seen_messages.add(message.id)
        self._stream.put(namespace, "messages", (message, metadata))
        self._stream.wake()
