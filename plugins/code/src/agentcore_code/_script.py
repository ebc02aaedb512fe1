"""Runs one script in Monty, and makes its calls.

After a pause or a crash the script runs again from its top, and must make the same calls in the same order.
So nothing that it sees depends on timing: its waiting calls run as one batch, and get their results together.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncFutureSnapshot,
    AsyncMonty,
    AsyncNameLookupSnapshot,
    AsyncSnapshot,
    ExternalResult,
    ExternalSettledResult,
    MontyComplete,
    MontyCrashedError,
    MontyRuntimeError,
    MontySyntaxError,
    ResourceLimits,
)

from agentcore import ToolContext, ToolError
from agentcore_code._awaited import awaited_calls
from agentcore_code._functions import ScriptFunction
from agentcore_code._limits import ScriptLimits
from agentcore_code._system import POLICY, ScriptSystem
from agentcore_code._values import as_arguments, as_text, shortened

_DEFINITION = re.compile(r"^(?:async )?def (\w+)", re.MULTILINE)
_MAX_CODE = 100_000
_MAX_SYSTEM_CALLS = 1000
_SUSPENSIONS_PER_CALL = 3
"""A call may suspend the interpreter for its function's name, for itself, and for its result."""

_Call = tuple[str, dict[str, Any]]


class Script:
    """One run of a script, in a process of its own."""

    def __init__(
        self,
        code: str,
        functions: Mapping[str, ScriptFunction],
        limits: ScriptLimits,
        context: ToolContext[Any],
    ) -> None:
        self._code = code
        self._functions = functions
        self._limits = limits
        self._context = context
        self._system = ScriptSystem(max_sleep=limits.timeout)
        self._awaited: set[tuple[int, int]] = set()
        self._waiting: dict[int, _Call] = {}
        """The calls that have futures and have not run, in the script's order, by the interpreter's ids."""
        self._call_count = 0
        self._printed = ""

    async def run(self) -> str:
        """What the script has printed, and its result. Raises ToolError if it fails or meets a limit."""
        try:
            self._read()
            result = await self._interpret()
        except (MontyRuntimeError, MontySyntaxError) as error:
            failure = error.display()
            if len(failure) > self._limits.max_output:  # The cause is at a traceback's end.
                failure = error.display("type-msg")
            failure += _advice(error.display("type-msg"), self._code)
        except MontyCrashedError as error:
            failure = f"The script was stopped: it {'ran out of time' if error.timed_out else 'crashed'}."
        except ToolError as error:
            failure = str(error)
        else:
            if result is None:
                return self._after_printed("") or "The script has finished, with no output."
            return self._after_printed(as_text(result, self._limits.max_output))
        raise ToolError(self._after_printed(failure))

    def _read(self) -> None:
        if len(self._code) > _MAX_CODE:
            raise ToolError(f"A script may have {_MAX_CODE:,} characters.")
        try:
            self._code.encode()
            self._awaited = awaited_calls(self._code)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ToolError(f"The script cannot be read. {type(error).__name__}: {error}") from None
        for name in _DEFINITION.findall(self._code):
            if name in self._functions:  # A model may copy a signature, and make up the body and the result.
                raise ToolError(f"{name} is already defined. Call it as it is, or give yours another name.")

    async def _interpret(self) -> Any:
        limits: ResourceLimits = {
            "max_feed_duration_secs": self._limits.timeout,
            "max_memory": self._limits.max_memory,
            "max_suspensions": _SUSPENSIONS_PER_CALL * self._limits.max_calls + _MAX_SYSTEM_CALLS,
        }
        # No pool is kept: a process starts in milliseconds, and no script then waits for another's.
        async with (
            AsyncMonty(max_processes=1) as pool,
            pool.checkout(limits=limits, os_policy=POLICY) as session,
        ):
            state = await session.feed_start(self._code, print_callback=self._print)
            while not isinstance(state, MontyComplete):
                state = await self._resume(state)
            if self._waiting:
                names = ", ".join(dict.fromkeys(name for name, _ in self._waiting.values()))
                raise ToolError(f"The script never awaited some calls of {names}, so those did not run.")
            return state.output

    async def _resume(
        self, state: AsyncFunctionSnapshot | AsyncFutureSnapshot | AsyncNameLookupSnapshot
    ) -> AsyncSnapshot:
        """Give the interpreter what it has stopped for."""
        if isinstance(state, AsyncNameLookupSnapshot):
            if state.variable_name in self._functions:
                return await state.resume(value=_stand_in(state.variable_name))
            return await state.resume()
        if isinstance(state, AsyncFutureSnapshot):
            return await state.resume(await self._settle(set(state.pending_call_ids)))
        if not state.is_os_function:
            return await state.resume(await self._answer_call(state))
        result = await self._system.answer(state)
        return await (state.resume(result) if result else state.resume_not_handled())

    async def _settle(self, pending: set[int]) -> dict[int, ExternalSettledResult]:
        """Results for some of the pending futures. Calls take none of a script's time, so they come first."""
        ids = [id for id in self._waiting if id in pending]
        if not ids:
            return await self._system.next_timers(pending)
        results = await self._call_tools([self._waiting.pop(id) for id in ids])
        return dict(zip(ids, results, strict=True))

    async def _answer_call(self, state: AsyncFunctionSnapshot) -> ExternalResult:
        """The result of a function's call, or a future for it if the script awaits that."""
        function = self._functions.get(state.function_name)
        if function is None:
            return {"exception": self._name_error(state.function_name)}
        try:
            call = function.tool.name, as_arguments(function.bind(state.args, state.kwargs))
        except TypeError as error:
            return {"exception": error}
        self._call_count += 1
        if self._call_count > self._limits.max_calls:
            raise ToolError(f"The script was stopped: it may make {self._limits.max_calls} calls.")
        if (state.position.start, state.position.end) in self._awaited:
            self._waiting[state.call_id] = call
            return {"future": ...}
        [result] = await self._call_tools([call])
        return result

    async def _call_tools(self, calls: Sequence[_Call]) -> list[ExternalSettledResult]:
        return [
            {"exception": RuntimeError(str(each))} if isinstance(each, ToolError) else {"return_value": each}
            for each in await self._context.call_tools(calls)
        ]

    def _name_error(self, name: str) -> NameError:
        near = " or ".join(get_close_matches(name, self._functions))
        return NameError(f"name {name!r} is not defined" + (f". Did you mean {near}?" if near else ""))

    def _print(self, stream: str, text: str) -> None:
        if len(self._printed) <= self._limits.max_output:
            self._printed += text[: self._limits.max_output + 1]

    def _after_printed(self, text: str) -> str:
        parts = (self._printed.rstrip("\n"), text)
        return "\n".join(shortened(part, self._limits.max_output) for part in parts if part)


def _stand_in(name: str) -> Callable[[], None]:
    """A value for a function that a script passes around. The interpreter takes only its name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _advice(error: str, code: str) -> str:
    """The way out of the two mistakes that small models make most."""
    if error.startswith("ModuleNotFoundError"):
        return "\nThe listed functions need no import. Call run_code again without that line."
    if error.startswith("SyntaxError") and "\n" not in code.strip():
        return "\nThe script is all on one line. Call run_code again, with \\n between its statements."
    return ""
