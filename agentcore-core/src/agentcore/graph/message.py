"""A conversation as a key of the state."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Final, TypeAlias, TypedDict

from agentcore._contract.messages import Message, as_message
from agentcore._kernel import have_other_ids
from agentcore._runtime.tasks.ids import BLANK, message_id
from agentcore._runtime.tasks.run_ids import input_id, names_input

if TYPE_CHECKING:
    from agentcore._runtime.run import Run

__all__ = ["REMOVE_ALL_MESSAGES", "AnyMessage", "Messages", "MessagesState", "RemoveMessage", "add_messages"]

REMOVE_ALL_MESSAGES: Final = "__remove_all__"
"""As the id of a RemoveMessage: keep only the messages that follow it."""

AnyMessage: TypeAlias = Any
"""For annotations: a message of ours, or of langchain-core's."""
Messages: TypeAlias = Any
"""For annotations: what `add_messages` takes on either side."""

_id_of = attrgetter("id")


@dataclass(frozen=True, slots=True)
class RemoveMessage:
    """Given to `add_messages`, deletes the message that has this id. langchain-core's works too."""

    id: str
    type: ClassVar[str] = "remove"


def add_messages(left: Any = None, right: Any = None, *, format: str | None = None) -> Any:
    """Merge messages into a conversation. Annotate a key with it, as `MessagesState` does.

    A new message is appended, one with a known id replaces that message, and a `RemoveMessage` deletes it.

    ```python
    draft = {"role": "assistant", "content": "Hello", "id": "a"}
    conversation = add_messages([("user", "Hi")], draft)
    conversation = add_messages(conversation, {**draft, "content": "Hello there"})
    assert [message.text for message in conversation] == ["Hi", "Hello there"]
    ```

    Args:
        left: The conversation so far.
        right: One item or a list, of messages, texts, `(role, text)` pairs and dicts. Those shorthands become
            langchain-core's messages if that is installed. They become `agentcore.Message`s if it is not, or
            if the conversation starts with one.
        format: With "langchain-openai", content is also put in OpenAI's shape.

    Returns:
        A new list, in which each message has an id. Given only `format`, a reducer that uses it.

    Raises:
        ValueError: A RemoveMessage has an id that the conversation lacks, or the format is unknown.
    """
    if left is None and right is None:
        return partial(add_messages, format=format)
    if type(left) is type(right) is list and _are_new(right, left):
        merged = left + right
    else:
        merged = _combine(left, _as_messages(right, _first_of(left, right)))
    return _reformat(merged, format) if format else merged


class MessagesState(TypedDict):
    """A state with just a conversation. Subclass it to add keys."""

    messages: Annotated[list[Any], add_messages]


def _are_new(added: list[Any], old: list[Any]) -> bool:
    """Whether `added` only extends `old`: all are whole messages with ids, and none replaces another."""
    ids = set()
    for message in added:
        is_addition = type(message) is Message or (_is_whole(type(message)) and message.type != "remove")
        if not (is_addition and message.id):
            return False
        ids.add(message.id)
    return len(ids) == len(added) and have_other_ids(old, _is_whole, ids)


def _combine(left: Any, added: list[Any]) -> list[Any]:
    """Append the messages if all are new, and otherwise merge them by id."""
    if type(left) is list and _are_new(added, left):  # One look at a long conversation, not two.
        return left + added
    old = _as_messages(left, _first_of(left, added))
    return old + added if _are_new(added, old) else _merge(old, added)


def _merge(old: list[Any], added: list[Any]) -> list[Any]:
    """Apply each added message in turn: it replaces, removes or follows the others."""
    merged = list(old)
    places = {message.id: place for place, message in enumerate(old)}
    removed = set()
    for message in added:
        if message.type != "remove":
            place = places.setdefault(message.id, len(merged))
            merged[place : place + 1] = [message]
            removed.discard(message.id)
        elif message.id == REMOVE_ALL_MESSAGES:
            merged.clear()
            places.clear()
        elif message.id in places:
            removed.add(message.id)
        else:
            # Programs that come from LangGraph look for these words.
            raise ValueError(f"Attempting to delete a message with an ID that doesn't exist: {message.id!r}.")
    return [message for message in merged if message.id not in removed]


def _first_of(conversation: Any, added: Any) -> Any:
    """The item that a conversation starts with, once more is added to it."""
    items = conversation or added
    return items[0] if isinstance(items, list) and items else items


def _as_messages(items: Any, first: Any) -> list[Any]:
    """A new list of whole messages, each with an id, for a conversation that starts with `first`."""
    if not isinstance(items, list):
        items = [] if items is None else [items]
    if have_other_ids(items, _is_whole, set()):
        return list(items)
    messages = (_as_message(item, first) for item in items)
    return [each if each.id else _with_id(each, os.urandom(16).hex()) for each in messages]


def _is_message_class(cls: type) -> bool:
    """Whether a class is that of a finished message, and not of a shorthand or a chunk."""
    if cls is Message or cls is RemoveMessage:
        return True
    base = sys.modules.get("langchain_core.messages.base")
    if base is None:
        return False
    return issubclass(cls, base.BaseMessage) and not issubclass(cls, base.BaseMessageChunk)


_is_whole: Callable[[type], bool] = lru_cache(maxsize=64)(_is_message_class)


@cache
def _has_langchain() -> bool:
    return find_spec("langchain_core") is not None


def _as_message(item: Any, first: Any) -> Any:
    """A whole message for a conversation that starts with `first`. What has been imported plays no part."""
    if _is_whole(type(item)):
        return item
    if type(first) is not Message and _has_langchain():
        from langchain_core.messages import convert_to_messages, message_chunk_to_message

        return message_chunk_to_message(convert_to_messages([item])[0])
    if isinstance(item, dict) and "remove" in (item.get("type"), item.get("role")):
        return RemoveMessage(item["id"])
    return as_message(item)


def _with_id(message: Any, id: str) -> Any:
    """The message with that id. Ours is frozen, so it is copied. langchain-core's is changed in place."""
    if type(message) is Message:
        return message.with_id(id)
    message.id = id
    return message


def give_ids(key: str, update: Any, current: Any, activation: str, run: Run) -> Any:
    """Give a write's messages their ids before it is streamed or stored, the same in every run of a thread.

    This is the `prepare` of a key that `add_messages` reduces. An id depends on the message before, so it is
    new even when a caller passes a whole history in again. An id with a blank suffix gets the thread's.
    """
    if update is None:
        return None
    named: list[Any] = []
    suffix = run.id_suffix
    previous = getattr(current[-1], "id", None) if isinstance(current, list) and current else None
    items = update if isinstance(update, list) else [update]
    run_id = names_input(run) if run.place.settings["configurable"] else None
    taken = {getattr(each, "id", None) for each in current} if run_id and isinstance(current, list) else ()

    def new_id(content: Any) -> str:
        from_run = input_id(run_id, key, len(named), taken) if run_id else None
        return from_run or message_id(suffix, activation, previous, content)

    for item in items:
        if isinstance(item, dict):
            previous = item.get("id") or new_id(item.get("content"))
            named.append(item if item.get("id") else {**item, "id": previous})
            continue
        item = item if hasattr(item, "id") else _as_message(item, _first_of(current, items))
        if suffix and type(item.id) is str and item.id.endswith(BLANK):
            item = _with_id(item, item.id.removesuffix(BLANK) + suffix)
        previous = item.id or new_id(getattr(item, "content", None))
        named.append(item if item.id else _with_id(item, previous))
    return named if isinstance(update, list) else named[0]


def give_ids_if_messages(key: str, update: Any, current: Any, activation: str, run: Run) -> Any:
    """`give_ids` for a key whose reducer is not ours, and whose writes may be anything."""
    items = update if isinstance(update, list) else [update]
    if all(_is_whole(type(item)) or _is_message_dict(item) for item in items):
        return give_ids(key, update, current, activation, run)
    return update


def _is_message_dict(item: object) -> bool:
    return isinstance(item, dict) and "content" in item and type(item.get("role", item.get("type"))) is str


def _reformat(messages: list[Any], format: str) -> list[Any]:
    if format != "langchain-openai":
        raise ValueError(f"Unrecognized format={format!r}. The only one is 'langchain-openai'.")
    from langchain_core.messages import convert_to_messages, convert_to_openai_messages

    reshaped: Any = convert_to_openai_messages(messages, include_id=True)
    return list(convert_to_messages(reshaped))
