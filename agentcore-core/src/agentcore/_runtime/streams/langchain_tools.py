"""Passes the calls of langchain-core's tools to streams. Imported only if the program has done so."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from agentcore._runtime.streams.tool_calls import ToolCallReport, reporting_task
from agentcore.constants import TAG_NOSTREAM


class ToolHandler(BaseCallbackHandler):
    """Reports the tools that nodes call. One serves all runs: the running task says whose a call is."""

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._reports: dict[UUID, ToolCallReport] = {}

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any) -> None:
        if TAG_NOSTREAM not in (details.get("tags") or ()) and (task := reporting_task()):
            call_id = details.get("tool_call_id") or str(run_id)
            name = (serialized or {}).get("name") or details.get("name") or ""
            self._reports[run_id] = ToolCallReport(task, call_id, name, details.get("inputs"))

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        if report := self._reports.pop(run_id, None):
            report.finish(output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if report := self._reports.pop(run_id, None):
            report.fail(error)


TOOL_HANDLER = ToolHandler()
