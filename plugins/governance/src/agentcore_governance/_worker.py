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
from agentcore.errors import is_outcome_unknown, yielded_before

from ._arguments import arguments_of
from ._client import Client, poll_delays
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
    """Return one tool, or several, as a toolset, with each spec built."""
    items = [tools] if isinstance(tools, str | Toolset) or callable(tools) else tools
    return Toolset(registry.tools.build(each) if isinstance(each, str) else each for each in items)


class Worker:
    """Claims a tenant's queued workloads, and runs each once with the tools that it holds.

    Inside `with`, it works in the background.

    A tool's context is the action's, with its constraints under "constraints". Policies read neither, so
    keeping to the constraints is the tool's job. Before a tool starts, the policies judge its input again as
    the tool has converted it. The worker asks for no approval that a tool declares. If it cannot report an
    outcome, it tries for a minute and then logs the outcome.

    Example:
        with Worker(Client.from_env(), [refund], context={"api_key": key}) as worker:
            worker.join()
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
        """Choose what the worker serves. It takes no workload until it is started.

        Args:
            client: The client of an identity that has the role `worker`.
            tools: Functions, tools, toolsets or specs.
            capabilities: The ids of those that it serves. By default, all that name one of its tools.
            context: What its tools read over the action's own context. Credentials go here.
            concurrency: How many workloads it runs at a time.
            registry: Resolves the specs.

        Raises:
            GovernanceError: It has no tool, or `capabilities` or `concurrency` is not valid.
        """
        self._client = client
        self._tools = toolset_of(tools, registry)
        self._context = dict(context or {})
        if concurrency < 1 or not self._tools:
            raise GovernanceError("A worker needs at least one tool, and a concurrency of 1 or more.")
        if capabilities is not None and (isinstance(capabilities, str) or not capabilities):
            raise GovernanceError("A worker's capabilities are a list of one id or more, or None for all.")
        self._capabilities = None if capabilities is None else list(capabilities)
        self._concurrency = concurrency
        self._stopping = threading.Event()
        self._os_threads: list[threading.Thread] = []

    def run_once(self) -> Receipt | None:
        """Run the oldest workload that is queued for these tools, if there is one."""
        with self._tools:
            workload = self._client.claim([tool.name for tool in self._tools], self._capabilities)
            return self._run(workload) if workload else None

    def start(self) -> None:
        """Open the tools and work in the background until `stop`, as `with` does.

        Raises:
            GovernanceError: The client's identity lacks the role `worker`.
        """
        identity = self._client.whoami()
        if "worker" not in identity.roles:
            raise GovernanceError(f"A worker needs the role worker, which {identity.id} lacks.", "FORBIDDEN")
        self._tools.open()
        self._stopping.clear()
        self._os_threads = [
            threading.Thread(target=self._work, daemon=True) for _ in range(self._concurrency)
        ]
        for os_thread in self._os_threads:
            os_thread.start()

    def join(self) -> None:
        """Wait until it has stopped, as it does by itself if its token or its role is taken away."""
        for os_thread in self._os_threads:
            os_thread.join()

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
        """Poll for workloads and run them, until the worker is stopped or loses its authority."""
        delays = poll_delays()
        while not self._stopping.is_set():
            try:
                if self.run_once():
                    delays = poll_delays()
                else:
                    self._stopping.wait(next(delays))
            except AgentCoreError as error:
                _log.warning("The worker's call failed. %s", error)
                if getattr(error, "code", None) in ("UNAUTHENTICATED", "FORBIDDEN"):
                    return
                self._stopping.wait(2)

    def _report(self, id: str, outcome: Outcome, evidence: str) -> Receipt:
        """Report an outcome. Only this worker knows it, so it keeps trying through a short outage."""
        deadline = time.monotonic() + _REPORT_SECONDS
        delays = poll_delays()
        while True:
            try:
                return self._client.finish(id, outcome, evidence)
            except (GovernanceError, OutcomeUnknownError) as error:
                is_refused = isinstance(error, GovernanceError) and error.code not in _OUTAGES
                if is_refused or time.monotonic() >= deadline or self._stopping.wait(next(delays)):
                    _log.warning("The outcome of %s, %s, may not be recorded.", id, outcome)
                    raise

    def _run(self, workload: Workload) -> Receipt:
        """Run a claimed workload's tool once, and report the outcome.

        If the tool reads the input otherwise than the policies did, they must first confirm its reading.
        """
        action = workload.action
        operation = workload.operation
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
        """Report an error by its type alone, since its text may hold a key or the provider's output."""
        _log.warning("%s raised %s for %s.", workload.target, type(error).__name__, workload.id)
        return self._report(workload.id, outcome, f"error:{type(error).__name__}")


def outcome_of(error: Exception) -> Outcome:
    """Return "failed" if a tool's error shows that nothing happened, and else "unknown".

    Only a refusal shows that, and not even a refusal does if it follows a request that was lost,
    or a generator's first item.
    """
    is_refusal = isinstance(error, ToolError | MissingSettingError) and not yielded_before(error)
    return "failed" if is_refusal and not is_outcome_unknown(error) else "unknown"


def reference_to(output: object) -> str:
    """Return the evidence of a tool's output, which is its digest and never its text."""
    with suppress(Exception):  # The tool has run, whatever its result's __str__ does.
        return f"output:sha256:{sha256(str(output).encode(errors='replace')).hexdigest()}"
    return "output:unreadable"
