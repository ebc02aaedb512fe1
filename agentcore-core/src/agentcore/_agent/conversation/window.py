"""Keeps a conversation within a token budget: which messages go, and what their summary is asked from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import NamedTuple, TypedDict

from agentcore._agent.conversation.extras import KEPT, PROTECTED, latest_handoff
from agentcore._agent.conversation.unknown_outcomes import has_unknown_outcome
from agentcore._contract.errors import ContextTooLongError, SettingError
from agentcore._contract.messages import Message
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest

_SUMMARY_HEADING = "A summary of our earlier conversation:\n"
_SUMMARY_TASK = (
    "Summarize this conversation for the assistant who will continue it, in at most {words} words. Keep the "
    "user's goals, names, numbers and decisions, what the tools did, and what is still open. "
    "Write only the summary."
)


@dataclass(frozen=True, slots=True)
class ContextWindow:
    """Keeps a long conversation within a number of tokens.

    When a request would pass `high` tokens, the oldest messages go until it is under `low`. The gap between
    the two leaves the start of the requests unchanged for many turns, as providers' caches need.

    A call is never parted from its result. Calls with an unknown outcome stay, and so do the results that a
    tool asks to keep. If the running turn alone is too large, its results are shortened, and then its oldest
    calls go. A summary is cut to a third of `low`. Tokens are counted by `Model.count_tokens`.

    Example:
        ChatAgent(model, window=ContextWindow(8000, summarize=True))
    """

    high: int
    low: int | None = None
    """By default, half of `high`."""
    _: KW_ONLY
    summarize: bool | str | Model = False
    """Whether a summary replaces what goes. The agent's model writes it, or the one given here."""
    protect: Callable[[Message], bool] | None = None
    """Says which messages stay word for word, besides system messages and those sent with `protect=True`."""

    def __post_init__(self) -> None:
        if not 0 < _low_mark(self) < self.high:
            raise SettingError("A context window needs 0 < low < high.")


def _low_mark(window: ContextWindow) -> int:
    return window.high // 2 if window.low is None else window.low


class Archive(TypedDict, total=False):
    """What a thread stores about the messages that its window has dropped."""

    summary: str
    checkpoint: int
    """The ordinal of the checkpoint that held them last."""
    count: int
    """How many of that checkpoint's messages were looked at, from the first."""


class ContextLimit(TypedDict):
    """A size that requests stay under, since a model has refused one that was a little larger."""

    model: str
    tokens: int
    checkpoint: int
    """The ordinal of the checkpoint at which it was learned."""


class Cut(NamedTuple):
    """What a window is to drop from a conversation."""

    position: int
    """How many messages were looked at, from the first."""
    dropped: list[Message]
    size: int
    """The tokens of the request that is left."""


class KeptResult(NamedTuple):
    """The ids of a result that its tool has asked to keep, and of the message that has its call."""

    call: str | None
    result: str | None


def narrowed(window: ContextWindow, high: int) -> ContextWindow:
    """The window with `high` and `low` lowered in proportion, if it is wider than `high`."""
    if not 1 < high < window.high:
        return window
    return replace(window, high=high, low=max(_low_mark(window) * high // window.high, 1))


def kept_results(window: ContextWindow, model: Model, history: Sequence[Message]) -> list[KeptResult]:
    """The results that tools have asked to keep: the latest for each key, oldest first.

    With their calls they take no more than the low mark, newest first, so that the conversation has room.
    """
    latest = {message.extra[KEPT]: index for index, message in enumerate(history) if KEPT in message.extra}
    kept = []
    room = _low_mark(window)
    for index in sorted(latest.values(), reverse=True):
        reply = next((each for each in reversed(history[:index]) if each.tool_calls), Message("assistant"))
        if (size := model.count_tokens(reply) + model.count_tokens(history[index])) <= room:
            kept.append(KeptResult(reply.id, history[index].id))
            room -= size
    return kept[::-1]


def protection_rule(
    window: ContextWindow | None, history: Sequence[Message], kept: Collection[KeptResult] = ()
) -> Callable[[Message], bool]:
    """A test for the messages that stay word for word, which include the `kept` results and their calls."""
    handoff = latest_handoff(history)
    kept_ids = {id for pair in kept for id in pair if id}

    def is_protected(message: Message) -> bool:
        if message.role == "system" or PROTECTED in message.extra or has_unknown_outcome(message):
            return True
        if message.id in kept_ids:
            return True
        is_handoff = handoff is not None and message.id == handoff.id
        return is_handoff or bool(window and window.protect and window.protect(message))

    return is_protected


def summary_messages(archive: Archive) -> list[Message]:
    """The messages that show the model an archive's summary.

    It speaks as the user, since it may quote users and tools, who must not gain the system's authority by it.
    """
    return [Message("user", _SUMMARY_HEADING + archive["summary"])] if archive.get("summary") else []


def plan_cut(
    window: ContextWindow,
    model: Model,
    history: Sequence[Message],
    fixed_tokens: int,
    archive: Archive,
    kept: Collection[KeptResult],
    *,
    spares_latest_turn: bool,
) -> Cut | None:
    """What must go before the next request, if anything. `fixed_tokens` are the prompt's and the tools'.

    What is left may still be too large for the window.
    """
    sizes = [model.count_tokens(message) for message in history]
    size = fixed_tokens + sum(sizes)
    summary_size = sum(map(model.count_tokens, summary_messages(archive)))
    if size + summary_size <= window.high:
        return None
    size += max(summary_size, _summary_allowance(window) if window.summarize else 0)

    is_protected = protection_rule(window, history, kept)
    segments = list(removable_turns(history, is_protected))
    if not spares_latest_turn:
        segments += _removable_calls(history, is_protected)
    position = 0
    dropped: list[Message] = []
    for end, removable in segments:
        if size <= _low_mark(window):
            break
        size -= sum(sizes[index] for index in removable)
        dropped.extend(history[index] for index in removable)
        position = end
    return Cut(position, dropped, size)


def overflow_error(window: ContextWindow, cut: Cut) -> ContextTooLongError:
    """The error for a request that is too large even after the cut."""
    return ContextTooLongError(
        f"The prompt, the tools, the protected messages and the latest exchange alone take about {cut.size} "
        f"tokens, and the window has {window.high}. Send less, or widen it."
    )


def removable_turns(
    history: Sequence[Message], is_protected: Callable[[Message], bool]
) -> Iterator[tuple[int, list[int]]]:
    """Yield the end of each turn but the latest, oldest first, and its indexes that can go together.

    A call is never parted from its results, and whatever stays keeps the user's message that led to it.
    """
    for turn in _turns(history)[:-1]:
        removable = [group for group in turn if not any(is_protected(history[index]) for index in group)]
        if len(removable) < len(turn) and history[turn[0].start].role == "user":
            removable = [group for group in removable if group is not turn[0]]
        yield turn[-1].stop, [index for group in removable for index in group]


def _removable_calls(
    history: Sequence[Message], is_protected: Callable[[Message], bool]
) -> Iterator[tuple[int, list[int]]]:
    """Like `removable_turns`, for the calls within the latest turn. The last call always stays."""
    for turn in _turns(history)[-1:]:
        for group in turn[1:-1]:
            if not any(is_protected(history[index]) for index in group):
                yield group.stop, list(group)


def _turns(history: Sequence[Message]) -> list[list[range]]:
    """Each turn as groups of indexes. A group is one message, with the results of its calls."""
    starts = [index for index, message in enumerate(history) if message.role != "tool" or not index]
    turns: list[list[range]] = []
    for start, end in pairwise([*starts, len(history)]):
        if history[start].role == "user" or not turns:
            turns.append([])
        turns[-1].append(range(start, end))
    return turns


def transcripts(window: ContextWindow, model: Model, dropped: Sequence[Message]) -> Iterator[str]:
    """The dropped messages as text, in pieces that each fit in one request for a summary."""
    room = window.high - _summary_allowance(window) - model.count_tokens(Message("system", _SUMMARY_TASK))
    lines: list[str] = []
    left = room
    for message in dropped:
        calls = "".join(f"\n(calls {call.name} with {dict(call.args)})" for call in message.tool_calls)
        line = _truncated(model, f"{message.role}: {message.text}{calls}", room)
        size = model.count_tokens(Message("user", line))
        if size > left and lines:
            yield "\n".join(lines)
            lines = []
            left = room
        lines.append(line)
        left -= size
    yield "\n".join(lines)


def summary_request(window: ContextWindow, archive: Archive, transcript: str) -> ModelRequest:
    """The request for a summary.

    It has no `max_tokens`, which a model might spend on thinking alone. `fit_summary` is the limit.
    """
    task = Message("system", _SUMMARY_TASK.format(words=_summary_allowance(window) // 3))
    return ModelRequest([task, *summary_messages(archive), Message("user", transcript)])


def fit_summary(window: ContextWindow, model: Model, text: str) -> str:
    """A summary, cut to the room that the window has for it."""
    return _truncated(model, _SUMMARY_HEADING + text, _summary_allowance(window))[len(_SUMMARY_HEADING) :]


def _summary_allowance(window: ContextWindow) -> int:
    """The most tokens that a summary may take."""
    return max(_low_mark(window) // 3, 1)


def _truncated(model: Model, text: str, tokens: int) -> str:
    """The start of a text, within that many tokens."""
    while text and (size := model.count_tokens(Message("user", text))) > tokens:
        text = text[: len(text) * max(tokens, 0) // size]
    return text
