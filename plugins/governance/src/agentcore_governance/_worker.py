"""The worker: it holds the tools and their credentials, and runs each workload that it claims once."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any, Literal

from agentcore import (
    AgentCoreError,
    MissingSettingError,
    OutcomeUnknownError,
    Registry,
    Tool,
    ToolContext,
    ToolError,
    Toolset,
    default_registry,
)
from agentcore.errors import is_outcome_unknown

from ._arguments import arguments_of
from ._client import Client, pauses
from ._errors import GovernanceError
from ._policies.fields import with_defaults
from ._policies.schemas import Schema
from ._records import Receipt, Workload

ToolLike = Tool | Toolset | Callable[..., Any] | str
Outcome = Literal["succeeded", "failed", "unknown"]

_REPORT_SECONDS = 60
_OUTAGES = ("UNAVAILABLE", "DATABASE")
_log = logging.getLogger("agentcore")


def toolset_of(tools: ToolLike | Iterable[ToolLike], registry: Registry = default_registry) -> Toolset:
    items = [tools] if isinstance(tools, str | Toolset) or callable(tools) else tools
    return Toolset(registry.tools.build(each) if isinstance(each, str) else each for each in items)


class Worker:
    """Runs a tenant's workloads with these tools: functions, tools, toolsets or specs.

    Its client needs the role `worker`. Tools read `context` over the action's own, so put credentials there.
    It serves every operation that names one of its tools, or only those of these `capabilities`.
    Inside `with`, it works in the background, on `concurrency` workloads at a time.
    """

    def __init__(
        self,
        client: Client,
        tools: ToolLike | Iterable[ToolLike],
        *,
        capabilities: Sequence[str] | None = None,
        context: Mapping[str, Any] | None = None,
        concurrency: int = 1,
        registry: Registry = default_registry,
    ) -> None:
        self._client, self._tools, self._context = client, toolset_of(tools, registry), dict(context or {})
        if concurrency < 1 or not self._tools:
            raise GovernanceError("A worker needs at least one tool, and a concurrency of 1 or more.")
        if capabilities is not None and (isinstance(capabilities, str) or not capabilities):
            raise GovernanceError("A worker's capabilities are a list of one id or more, or None for all.")
        self._capabilities = None if capabilities is None else [*capabilities]
        self._size, self._stopping = concurrency, threading.Event()
        self._threads: list[threading.Thread] = []

    def run_once(self) -> Receipt | None:
        """Run the oldest workload that is queued for these tools, if there is one."""
        with self._tools:
            workload = self._client.claim([tool.name for tool in self._tools], self._capabilities)
            return workload and self._run(workload)

    def start(self) -> None:
        """Open the tools and work in the background until `stop`, as `with` does."""
        if "worker" not in (identity := self._client.whoami()).roles:
            raise GovernanceError(f"A worker needs the role worker, which {identity.id} lacks.", "FORBIDDEN")
        self._tools.open()
        self._stopping.clear()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(self._size)]
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Wait until it has stopped, as it does by itself if its token or its role is taken away."""
        for thread in self._threads:
            thread.join()

    def stop(self) -> None:
        """Let the running workloads finish, and take no more."""
        self._stopping.set()
        self.join()
        self._tools.close()

    def __enter__(self) -> Worker:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _work(self) -> None:
        idle = pauses()
        while not self._stopping.is_set():
            try:
                if self.run_once():
                    idle = pauses()
                else:
                    self._stopping.wait(next(idle))
            except AgentCoreError as error:
                _log.warning("The worker's call failed. %s", error)
                if getattr(error, "code", None) in ("UNAUTHENTICATED", "FORBIDDEN"):
                    return
                self._stopping.wait(2)

    def _report(self, id: str, outcome: Outcome, evidence: str) -> Receipt:
        """Only this worker knows the outcome, so it outwaits a restart of the control plane."""
        deadline, waits = time.monotonic() + _REPORT_SECONDS, pauses()
        while True:
            try:
                return self._client.finish(id, outcome, evidence)
            except (GovernanceError, OutcomeUnknownError) as error:
                is_refused = isinstance(error, GovernanceError) and error.code not in _OUTAGES
                if is_refused or time.monotonic() >= deadline or self._stopping.wait(next(waits)):
                    _log.warning("The outcome of %s, %s, may not be recorded.", id, outcome)
                    raise

    def _run(self, workload: Workload) -> Receipt:
        action, operation = workload.action, workload.operation
        assert action and operation
        [tool] = self._tools.only(operation.tool)
        timeout = min(operation.timeout, tool.timeout or operation.timeout)
        tool = replace(tool, timeout=timeout, safe_to_repeat=False)
        context = {**action.context, "constraints": action.constraints, **self._context}
        try:
            keywords = tool.parse(action.input)
            arguments = arguments_of(tool, action.input, keywords)
            if arguments != with_defaults(action.input, Schema.of(operation.input_schema)):
                receipt = self._client.confirm(workload.id, arguments)
                if receipt.status != "running":
                    return receipt
        except Exception as error:  # The tool has not started.
            return self._report_error(workload, "failed", error)
        try:
            output = tool.run(keywords, ToolContext(context, idempotency_key=workload.id))
        except Exception as error:
            return self._report_error(workload, outcome_of(error), error)
        return self._report(workload.id, "succeeded", reference_to(output))

    def _report_error(self, workload: Workload, outcome: Outcome, error: Exception) -> Receipt:
        """The error's text may hold a key or the provider's output, so only its type goes anywhere."""
        _log.warning("%s raised %s for %s.", workload.target, type(error).__name__, workload.id)
        return self._report(workload.id, outcome, f"error:{type(error).__name__}")


def outcome_of(error: Exception) -> Outcome:
    """Only a refusal says that nothing happened, and not even that if it follows a request that was lost."""
    is_refusal = isinstance(error, ToolError | MissingSettingError)
    return "failed" if is_refusal and not is_outcome_unknown(error) else "unknown"


def reference_to(output: object) -> str:
    with suppress(Exception):  # The tool has run, whatever its result's __str__ does.
        return f"output:sha256:{sha256(str(output).encode(errors='replace')).hexdigest()}"
    return "output:unreadable"
