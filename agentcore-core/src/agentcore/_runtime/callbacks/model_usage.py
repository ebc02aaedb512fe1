"""Puts the calls of langchain-core's chat models on record. Imported only if the program has that."""

from __future__ import annotations

import time
from collections import deque
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from agentcore._contract.langchain_models import COUNTED, provider_and_name
from agentcore._contract.messages import usage_from_langchain
from agentcore._contract.metering import open_meter
from agentcore._contract.model_calls import ModelCall
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest


class _NamedModel(Model):
    """Stands for a chat model in a call's record, and before a budget's prices."""

    def __init__(self, provider: str, name: str) -> None:
        self.provider = provider
        self.name = name

    def generate(self, request: ModelRequest) -> list[str]:
        raise TypeError(f"This only names {self.name}, which langchain-core calls.")


class UsageRecorder(BaseCallbackHandler):
    """Records each reply that reports its tokens, for the task in which it arrives."""

    run_inline = True
    ignore_chain = ignore_retriever = ignore_agent = ignore_custom_event = ignore_retry = True

    def __init__(self) -> None:
        self._calls: dict[UUID, tuple[dict[str, Any], int]] = {}
        """Of each call that is under way, its metadata and when it began."""
        self._recent: deque[tuple[object, int]] = deque(maxlen=64)
        """The latest counts that are on record, each with its time."""

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        metadata = details.get("metadata") or {}
        if COUNTED not in metadata:
            self._calls[run_id] = (metadata, time.monotonic_ns())

    def on_llm_end(self, response: Any, *, run_id: UUID, **details: Any) -> None:
        started = self._calls.pop(run_id, None)
        if started is None or not (response.generations and response.generations[0]):
            return
        reply = response.generations[0][0].message  # Each of several choices has the counts of all.
        counts = getattr(reply, "usage_metadata", None)
        if not counts or counts.get("total_cost") == 0:  # That is how a reply from its cache is marked.
            return
        metadata, began = started
        if any(other is counts and at >= began for other, at in self._recent.copy()):
            return  # It has passed on the reply of a model that it called.
        self._recent.append((counts, time.monotonic_ns()))
        call = ModelCall(_NamedModel(*provider_and_name(metadata)), ModelRequest(()), None)
        call.began = began
        call.usage = usage_from_langchain(counts)
        call.answered_by = reply.response_metadata.get("model_name") or ""
        if meter := open_meter(call):
            meter.close(None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self._calls.pop(run_id, None)


RECORDER = UsageRecorder()
