"""Tells the model which of a tool's inner calls took effect, so that it does not make them again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from agentcore._agent.conversation.tool_messages import describe_call, with_text_after
from agentcore._agent.conversation.unknown_outcomes import with_unknown_inner_calls
from agentcore._agent.tool_step.inner_records import InnerOutcome
from agentcore._agent.tool_step.once_per import REPEATED
from agentcore._agent.tool_step.set_aside import has_started
from agentcore._contract.messages import Message
from agentcore._journal.log.entries import EffectEntry

_MAX_ROUTINE_LINES = 10
_SHOWN_RESULT = 120
"""How many characters of each result are shown. They may have an id that the model needs to go on."""


def with_inner_report(
    reply: Message, outcomes: Iterable[InnerOutcome], inner_tools_of: Callable[[str], Sequence[str]]
) -> Message:
    """The outer call's reply, and then its inner calls, unless all went as the model had written it.

    `inner_tools_of` gives the tools with which an agent of that name may act.
    """
    outcomes = list(outcomes)
    unknown = [each.call for each in outcomes if each.effect and each.effect.status == "started"]
    if reply.status == "error" or unknown:
        heading = "What became of its calls. Any other has not run, or is safe to repeat:"
        lines = _lines_for_all(outcomes)
    else:
        heading = "These calls did not go as written:"
        lines = [_line(each) for each in outcomes if each.is_edited or _is_repeat(each)]
    if not lines:
        return reply
    reply = with_text_after(reply, "\n".join(["", heading, *lines]))
    if not unknown:
        return reply
    inner_tools = sorted({name for call in unknown for name in inner_tools_of(call.name)})
    return with_unknown_inner_calls(reply, unknown, inner_tools)


def _lines_for_all(outcomes: Sequence[InnerOutcome]) -> list[str]:
    """A line for each call that has begun. Many calls of a tool that is safe to repeat are only counted.

    Such a tool is not left out, since it may still change things, as by writing a file.
    """
    begun = [each for each in outcomes if has_started(each.effect) or each.is_edited]
    counts = Counter(each.call.name for each in begun if _is_routine(each))
    counted = {name: count for name, count in counts.items() if count > _MAX_ROUTINE_LINES}
    return [
        *(f"- {name} has run {count} times." for name, count in counted.items()),
        *(_line(each) for each in begun if not (_is_routine(each) and each.call.name in counted)),
    ]


def _line(outcome: InnerOutcome) -> str:
    return f"- {describe_call(outcome.call)}{_verdict(outcome)}"


def _is_safe(effect: EffectEntry) -> bool:
    return not effect.task  # Only an effect that is not safe to repeat records its task.


def _is_routine(outcome: InnerOutcome) -> bool:
    """Whether the call is safe to repeat, and has run as it was written."""
    is_safe = outcome.effect is not None and _is_safe(outcome.effect)
    return is_safe and not (outcome.is_edited or _is_repeat(outcome))


def _is_repeat(outcome: InnerOutcome) -> bool:
    result = outcome.effect.result if outcome.effect else None
    return isinstance(result, Message) and result.text.startswith(REPEATED)


def _verdict(outcome: InnerOutcome) -> str:
    """What became of the call, as the rest of a sentence that begins with it."""
    effect = outcome.effect
    edit = ", as a reviewer changed it," if outcome.is_edited else ""
    if effect is None or not has_started(effect):
        return f"{edit} did not run."
    if effect.status == "started":
        return f"{edit} was cut off. Its outcome is unknown: it may have taken effect. Do not just repeat it."
    if effect.status == "paused":
        return f"{edit} was stopped partway, where it had a question. What it had done by then stands."
    if _is_repeat(outcome):
        verdict = "did not run, because an earlier call had done it."
    elif effect.status == "failed" or (
        isinstance(effect.result, Message) and effect.result.status == "error"
    ):
        verdict = "failed."
    elif _is_safe(effect):
        return f"{edit} has run."
    else:
        verdict = "took effect. Do not repeat it."
    if outcome.reply is None:
        return f"{edit} {verdict}"
    text = " ".join(outcome.reply.text.removeprefix(REPEATED)[: _SHOWN_RESULT + 1].splitlines())
    return f"{edit} {verdict} It gave: {text[:_SHOWN_RESULT]}{'…' if len(text) > _SHOWN_RESULT else ''}"
