"""`compiled.models` and `compiled.tools`: what a graph's nodes can call by name.

Called inside a node, each call is an effect, so a retry or a resume gets the recorded output.
"""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, ClassVar

from agentcore._concurrency.bridges import submit, wait_for
from agentcore._contract.errors import AgentCoreError, SpecError
from agentcore._contract.models import Model
from agentcore._contract.registry import Registry, default_registry
from agentcore._contract.tools import Tool
from agentcore._kernel import current_task
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.tool_context import tool_context
from agentcore._types.suggestions import suggest
from agentcore.errors import HandlerError, OutcomeUnknownError, is_outcome_unknown

_DEFAULT_POLICY = {"retry_limit": 0, "timeout_ms": 0}


@dataclass(frozen=True)
class _Entry:
    handler: Any
    policy: Mapping[str, int]
    metadata: Mapping[str, Any]


class _Handlers:
    _kind: ClassVar[str]

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def register(
        self,
        name: str,
        handler: Any,
        *,
        policy: Mapping[str, int] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """`policy` may have `retry_limit`, the tries after the first, and `timeout_ms` for each try."""
        if not (callable(handler) or isinstance(handler, Model)):
            raise TypeError(f"The handler for {name!r} must be a function, not {type(handler).__name__}.")
        for key in (policy or {}).keys() - _DEFAULT_POLICY.keys():
            raise ValueError(f"A policy has no {key!r}. {suggest(key, _DEFAULT_POLICY)}")
        self._entries[name] = _Entry(handler, {**_DEFAULT_POLICY, **(policy or {})}, dict(metadata or {}))

    def describe(self, name: str) -> dict[str, Any] | None:
        """`{name, policy, metadata}`, or None."""
        if (entry := self._entries.get(name)) is None:
            return None
        return {"name": name, "policy": dict(entry.policy), "metadata": dict(entry.metadata)}

    def list(self) -> list[Any]:
        """What `describe` gives for each registered name."""
        return [self.describe(name) for name in sorted(self._entries)]

    def _find(self, name: str) -> _Entry:
        """A name that is not registered here may be a spec of the default registry."""
        if entry := self._entries.get(name):
            return entry
        if ":" not in name:
            raise SpecError(f"The graph has no {self._kind} {name!r}. {suggest(name, self._entries)}")
        return self._entries.setdefault(
            name, _Entry(self._build(default_registry, name), _DEFAULT_POLICY, {})
        )

    def _build(self, registry: Registry, spec: str) -> Any:
        raise NotImplementedError

    def _report(
        self, name: str, request: Any, call: Callable[[Any], Any], *, is_safe: bool
    ) -> tuple[dict[str, Any], Exception | None]:
        started, attempts = time.perf_counter_ns(), 0

        def try_until_spent() -> Any:
            nonlocal attempts
            while True:
                attempts += 1
                try:
                    return _within(entry.policy["timeout_ms"] / 1000, lambda: call(entry.handler))
                except Exception as error:
                    is_unknown = not is_safe and is_outcome_unknown(error)
                    if is_unknown or attempts > entry.policy["retry_limit"]:
                        raise

        output, failure, category = None, None, "none"
        try:
            entry = self._find(name)
            is_safe |= getattr(entry.handler, "safe_to_repeat", False)
            task = current_task.get()
            effect = task and Effect(
                task,
                f"{self._kind} {name}",
                safe_to_repeat=is_safe,
                arguments=[request],
                stage=self._kind,
                name=name,
            )
            output = effect.run(try_until_spent) if effect else try_until_spent()
        except Exception as error:
            failure = error
            category = (
                "timeout"
                if isinstance(error, _TimedOut)
                else "handler_exception"
                if attempts
                else "missing_handler"
            )
        report = {"ok": failure is None, "output": output, "attempts": attempts, "error_category": category}
        return {**report, "latency_ns": time.perf_counter_ns() - started}, failure

    def _output(self, name: str, report: dict[str, Any], failure: Exception | None) -> Any:
        if failure is None:
            return report["output"]
        reason = failure if isinstance(failure, AgentCoreError) else repr(failure)
        raise HandlerError(f"The {self._kind} {name!r} failed: {reason}") from failure


class GraphTools(_Handlers):
    """`compiled.tools`: the tools that a graph's nodes call by name.

    A handler takes `(request)` or `(request, metadata)`. A `Tool` takes the request as its arguments.
    """

    _kind = "tool"

    def invoke(self, name: str, request: Any) -> Any:
        """The tool's output. Raises HandlerError."""
        return self._output(name, *self._call(name, request))

    def invoke_with_metadata(self, name: str, request: Any) -> dict[str, Any]:
        """`{ok, output, attempts, latency_ns, error_category}`."""
        return self._call(name, request)[0]

    def _call(self, name: str, request: Any) -> tuple[dict[str, Any], Exception | None]:
        def call(handler: Any) -> Any:
            if not isinstance(handler, Tool):
                return _call_with_leading(handler, request, {"name": name, "kind": "tool"})
            arguments, context = handler.parse(request), tool_context(name)
            if handler.asks_approval(arguments, context):
                raise HandlerError("it needs approval, which only an agent asks for.")
            return handler.run(arguments, context)

        return self._report(name, request, call, is_safe=False)

    def _build(self, registry: Registry, spec: str) -> Any:
        raise SpecError(
            f"A spec such as {spec!r} is a set of tools. Register each: "
            f"for tool in default_registry.tools.build({spec!r}): graph.tools.register(tool.name, tool)"
        )


class GraphModels(_Handlers):
    """`compiled.models`: the models that a graph's nodes call by name.

    A handler takes any leading part of `(prompt, schema, metadata)`, and gets a rendered prompt as text.
    A `Model`, or a spec such as "openai:MODEL" in the place of a name, gets its messages, and gives text.
    """

    _kind = "model"

    def invoke(self, name: str, prompt: Any, *, schema: Any = None, max_tokens: int = 0) -> Any:
        """The model's output. Raises HandlerError."""
        return self._output(name, *self._call(name, prompt, schema, max_tokens))

    def invoke_with_metadata(
        self, name: str, prompt: Any, *, schema: Any = None, max_tokens: int = 0
    ) -> dict[str, Any]:
        """`{ok, output, attempts, latency_ns, error_category, token_usage}`."""
        return self._call(name, prompt, schema, max_tokens)[0]

    def _call(
        self, name: str, prompt: Any, schema: Any, max_tokens: int
    ) -> tuple[dict[str, Any], Exception | None]:
        def call(handler: Any) -> list[Any]:
            if not isinstance(handler, Model):
                text = prompt.to_model_input() if hasattr(prompt, "to_model_input") else prompt
                metadata = {"name": name, "kind": "model", "max_tokens": max_tokens}
                return [_call_with_leading(handler, text, schema, metadata), 0]
            reply = handler.invoke(prompt, output_schema=schema, max_tokens=max_tokens or None)
            return [reply.text, reply.usage.total_tokens if reply.usage else 0]

        report, failure = self._report(name, str(prompt), call, is_safe=True)
        report["output"], report["token_usage"] = report["output"] or (None, 0)
        return report, failure

    def _build(self, registry: Registry, spec: str) -> Any:
        return registry.models.build(spec)


class _TimedOut(OutcomeUnknownError):
    """The handler may still be running, and may yet take effect."""


def _call_with_leading(handler: Callable[..., Any], *arguments: Any) -> Any:
    parameters = inspect.signature(handler).parameters.values()
    takes_all = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    count = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
    result = handler(*(arguments if takes_all else arguments[:count]))
    return wait_for(result) if inspect.iscoroutine(result) else result


def _within(seconds: float, function: Callable[[], Any]) -> Any:
    if not seconds:
        return function()
    future = submit(function, Future())
    if not wait([future], seconds).done:
        raise _TimedOut(f"it did not answer within {seconds:g} s.")
    return future.result()
