"""Turns a request's settings into the fields that its model takes, and refuses those that it lacks."""

from __future__ import annotations

from typing import Any

from agentcore import ModelRequest, SettingError, UnsupportedError

from ._traits import Traits

_BUDGET_OF_EFFORT = {
    "none": 0,
    "minimal": 1_024,
    "low": 2_048,
    "medium": 8_192,
    "high": 16_384,
    "xhigh": 24_000,
    "max": 24_000,
}
_SMALLEST_BUDGET = 1_024
_LOWEST_TOP_P_WITH_THINKING = 0.95


def thinking_fields(
    request: ModelRequest, traits: Traits, max_tokens: int, *, continues_without_thinking: bool
) -> dict[str, Any]:
    """The fields for `reasoning_effort`. Without one, the model thinks as it does by default."""
    effort = request.reasoning_effort
    if effort is None:
        return {}
    if effort not in _BUDGET_OF_EFFORT:
        raise UnsupportedError(f"Claude's reasoning_effort is one of {', '.join(_BUDGET_OF_EFFORT)}.")
    if traits.thinks_adaptively:
        return _adaptive_thinking(effort, traits)
    if effort != "none" and not traits.can_think:
        raise UnsupportedError(f"{traits.name} cannot think. Leave out reasoning_effort.")

    budget = min(_BUDGET_OF_EFFORT[effort], max_tokens * 3 // 4)  # The answer needs room too.
    # Thinking on a budget cannot precede a forced call, nor set in between a call and its result.
    if budget < _SMALLEST_BUDGET or _forces_call(request) or continues_without_thinking:
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _adaptive_thinking(effort: str, traits: Traits) -> dict[str, Any]:
    if effort == "none" and traits.no_thinking_type:
        return {"thinking": {"type": traits.no_thinking_type}}
    if effort in ("none", "minimal"):
        effort = "low"
    elif effort == "xhigh" and not traits.has_xhigh_effort:
        effort = "max"
    return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}


def sampling_fields(request: ModelRequest, traits: Traits, *, is_thinking: bool) -> dict[str, Any]:
    """The fields for `temperature`, `top_p` and `stop`."""
    if request.seed is not None:
        raise UnsupportedError("Claude has no seed. Leave it out, or use another model.")
    given = {"temperature": request.temperature, "top_p": request.top_p}
    fields: dict[str, Any] = {name: value for name, value in given.items() if value not in (None, 1)}
    if fields and traits.refuses_sampling:
        raise UnsupportedError(f"{traits.name} takes no {min(fields)}. Leave it out, or use another model.")
    if len(fields) > 1 and traits.refuses_temperature_with_top_p:
        raise UnsupportedError(f"{traits.name} takes a temperature or a top_p, but not both.")
    if not all(0 <= value <= 1 for value in fields.values()):
        raise UnsupportedError("Claude's temperature and top_p are between 0 and 1.")
    if is_thinking and ("temperature" in fields or fields.get("top_p", 1) < _LOWEST_TOP_P_WITH_THINKING):
        raise UnsupportedError(
            "While it thinks, Claude takes no temperature, and no top_p under 0.95. "
            "Leave those out, or reasoning_effort."
        )
    if request.stop:
        if not all(text.strip() for text in request.stop):
            raise UnsupportedError("Claude cannot stop at a text that is only white space.")
        fields["stop_sequences"] = list(request.stop)
    return fields


def tool_choice_fields(request: ModelRequest, traits: Traits) -> dict[str, Any]:
    """The field for `tool_choice` and `parallel_tool_calls`, for a request that has tools."""
    choice: dict[str, Any]
    match request.tool_choice:
        case "none":
            return {"tool_choice": {"type": "none"}}
        case None | "auto":
            choice = {"type": "auto"}
        case _ if traits.refuses_forced_calls:
            raise UnsupportedError(
                f"{traits.name} cannot be forced to call a tool. Ask for the call in the prompt instead."
            )
        case "required":
            choice = {"type": "any"}
        case name:
            choice = {"type": "tool", "name": name}
    if request.parallel_tool_calls is False:
        choice["disable_parallel_tool_use"] = True
    return {"tool_choice": choice}


def check_timeout(request: ModelRequest) -> None:
    if request.timeout is not None and not request.timeout > 0:
        raise SettingError("timeout must be above 0 seconds.")


def _forces_call(request: ModelRequest) -> bool:
    return request.tool_choice not in (None, "auto", "none")
