"""`compiled.models` and `compiled.tools`: what a graph's nodes can call by name.

Called inside a node, each call is an effect, so a retry or a resume gets the recorded output.
"""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from agentcore._concurrency.event_loops import wait_for
from agentcore._concurrency.os_threads import submit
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
    """A handler, as it was registered."""

    handler: Any
    policy: Mapping[str, int]
    metadata: Mapping[str, Any]


@dataclass(frozen=True)
class _HandlerCall:
    """How one call of a handler went, over all of its tries."""

    output: Any
    failure: Exception | None
    attempts: int
    latency_ns: int
    token_usage: int = 0

    def report(self) -> dict[str, Any]:
        """The dict that `invoke_with_metadata` returns."""
        return {
            "ok": self.failure is None,
            "output": self.output,
            "attempts": self.attempts,
            "error_category": self._error_category(),
            "latency_ns": self.latency_ns,
        }

    def _error_category(self) -> str:
        if self.failure is None:
            return "none"
        if isinstance(self.failure, _TimedOut):
            return "timeout"
        return "handler_exception" if self.attempts else "missing_handler"


class _Handlers:
    """Handlers by name, and the retries and timeouts under which tools and models alike are called."""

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
        """Add a handler under a name, or replace the one that has it.

        Args:
            name: What nodes call it by.
            handler: A function, a `Tool` among the tools, or a `Model` among the models.
            policy: May have `retry_limit`, the tries after the first, and `timeout_ms` for each try.
            metadata: Anything else for `describe` to show.

        Raises:
            TypeError: The handler cannot be called.
            ValueError: The policy has another key.
        """
        if not (callable(handler) or isinstance(handler, Model)):
            raise TypeError(f"The handler for {name!r} must be a function, not {type(handler).__name__}.")
        if unknown := (policy or {}).keys() - _DEFAULT_POLICY.keys():
            key = unknown.pop()
            raise ValueError(f"A policy has no {key!r}. {suggest(key, _DEFAULT_POLICY)}")
        self._entries[name] = _Entry(handler, {**_DEFAULT_POLICY, **(policy or {})}, dict(metadata or {}))

    def describe(self, name: str) -> dict[str, Any] | None:
        """A handler's `{name, policy, metadata}`, or None if none has that name."""
        if (entry := self._entries.get(name)) is None:
            return None
        return {"name": name, "policy": dict(entry.policy), "metadata": dict(entry.metadata)}

    def list(self) -> list[Any]:
        """What `describe` gives for each registered name."""
        return [self.describe(name) for name in sorted(self._entries)]

    def _find(self, name: str) -> _Entry:
        """The entry for a name. One that is not registered may be a spec of the default registry."""
        if entry := self._entries.get(name):
            return entry
        if ":" not in name:
            raise SpecError(f"The graph has no {self._kind} {name!r}. {suggest(name, self._entries)}")
        handler = self._build(default_registry, name)
        return self._entries.setdefault(name, _Entry(handler, _DEFAULT_POLICY, {}))

    def _build(self, registry: Registry, spec: str) -> Any:
        """The handler that a spec names."""
        raise NotImplementedError

    def _perform(self, name: str, request: Any, call: Callable[[Any], Any], *, is_safe: bool) -> _HandlerCall:
        """Give the named handler to `call`, under its policy and, inside a node, as an effect."""
        started = time.perf_counter_ns()
        attempts = 0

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

        output = None
        failure = None
        try:
            entry = self._find(name)
            is_safe |= getattr(entry.handler, "safe_to_repeat", False)
            if task := current_task.get():
                effect = Effect(
                    task,
                    f"{self._kind} {name}",
                    safe_to_repeat=is_safe,
                    arguments=[request],
                    stage=self._kind,
                    name=name,
                )
                output = effect.run(try_until_spent)
            else:
                output = try_until_spent()
        except Exception as error:
            failure = error
        return _HandlerCall(output, failure, attempts, latency_ns=time.perf_counter_ns() - started)

    def _output(self, name: str, call: _HandlerCall) -> Any:
        """The call's output. Raises HandlerError if it failed."""
        failure = call.failure
        if failure is None:
            return call.output
        reason = failure if isinstance(failure, AgentCoreError) else repr(failure)
        raise HandlerError(f"The {self._kind} {name!r} failed: {reason}") from failure


class GraphTools(_Handlers):
    """`compiled.tools`: the tools that a graph's nodes call by name.

    A handler takes `(request)` or `(request, metadata)`. A `Tool` takes the request as its arguments.
    """

    _kind = "tool"

    def invoke(self, name: str, request: Any) -> Any:
        """Call a tool, and return its output. Raises HandlerError if it fails or is unknown."""
        return self._output(name, self._call(name, request))

    def invoke_with_metadata(self, name: str, request: Any) -> dict[str, Any]:
        """Call a tool, and return `{ok, output, attempts, latency_ns, error_category}` even if it fails."""
        return self._call(name, request).report()

    def _call(self, name: str, request: Any) -> _HandlerCall:
        def call(handler: Any) -> Any:
            if not isinstance(handler, Tool):
                return _call_with_leading(handler, request, {"name": name, "kind": "tool"})
            arguments = handler.parse(request)
            context = tool_context(name)
            if handler.asks_approval(arguments, context):
                raise HandlerError("it needs approval, which only an agent asks for.")
            return handler.run(arguments, context)

        return self._perform(name, request, call, is_safe=False)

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
        """Call a model, and return its output. Raises HandlerError if it fails or is unknown."""
        return self._output(name, self._call(name, prompt, schema, max_tokens))

    def invoke_with_metadata(
        self, name: str, prompt: Any, *, schema: Any = None, max_tokens: int = 0
    ) -> dict[str, Any]:
        """Call a model, and return `{ok, output, attempts, latency_ns, error_category, token_usage}`."""
        call = self._call(name, prompt, schema, max_tokens)
        return {**call.report(), "token_usage": call.token_usage}

    def _call(self, name: str, prompt: Any, schema: Any, max_tokens: int) -> _HandlerCall:
        def call(handler: Any) -> list[Any]:
            """`[output, tokens]`, which is how journals record the effect."""
            if not isinstance(handler, Model):
                text = prompt.to_model_input() if hasattr(prompt, "to_model_input") else prompt
                metadata = {"name": name, "kind": "model", "max_tokens": max_tokens}
                return [_call_with_leading(handler, text, schema, metadata), 0]
            reply = handler.invoke(prompt, output_schema=schema, max_tokens=max_tokens or None)
            return [reply.text, reply.usage.total_tokens if reply.usage else 0]

        performed = self._perform(name, str(prompt), call, is_safe=True)
        output, tokens = performed.output or (None, 0)
        return replace(performed, output=output, token_usage=tokens)

    def _build(self, registry: Registry, spec: str) -> Any:
        return registry.models.build(spec)


class _TimedOut(OutcomeUnknownError):
    """A handler did not answer in time. It may still be running, and may yet take effect."""


def _call_with_leading(handler: Callable[..., Any], *arguments: Any) -> Any:
    """Call a handler with as many of the arguments as it takes, and wait for it if it is async."""
    parameters = inspect.signature(handler).parameters.values()
    takes_all = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    count = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
    result = handler(*(arguments if takes_all else arguments[:count]))
    return wait_for(result) if inspect.iscoroutine(result) else result


def _within(seconds: float, function: Callable[[], Any]) -> Any:
    """Call a function, and stop waiting for it after that many seconds. With 0 there is no limit."""
    if not seconds:
        return function()
    future = submit(function, Future())
    if not wait([future], seconds).done:
        raise _TimedOut(f"it did not answer within {seconds:g} s.")
    return future.result()
