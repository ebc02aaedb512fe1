"""What a client may send as a run's input: to an agent the user's new message, and to a graph its values."""

from __future__ import annotations

import re
from typing import Any

from agentcore import Message, Regenerate

from .._bodies import read_attachment
from .._caller import Caller
from .._failures import Failure
from .._served import Served
from .._values import AGENT_KEYS
from .requests import invalid, unsupported
from .responses import Json

_USER_ROLES = ("human", "user")
_ROLE = re.compile(r"(human|user|ai|assistant|tool|system|developer)(messagechunk)?", re.IGNORECASE)
_MESSAGE_ID = re.compile(r"[\w-]{1,128}", re.ASCII)
_PRIVATE_FIELD = re.compile(r"extra$|provider_data$|agentcore\.")


def input_for(served: Served, caller: Caller, given: Any) -> Any:
    """The input of a run. None continues a graph's thread, and has an agent redo its last answer."""
    if served.agent is None:
        return graph_values(caller, given)
    return Regenerate() if given is None else _new_message(given)


def check_may_steer(served: Served, caller: Caller, what: str) -> None:
    """Raise unless the caller may do what could forge a result, or get round a node that asks."""
    if served.agent:
        raise Failure(403, "forbidden", f"An agent takes messages and answers. No client may {what}.")
    if not caller.may_approve:
        raise Failure(403, "forbidden", f"Only a user who may approve calls may {what}.")


def graph_values(caller: Caller, given: Any) -> Any:
    """Check a graph's input or update, with its "messages" and any other dict in it that is a message."""
    if isinstance(given, list):
        match given:  # An update may be a list of pairs.
            case [str(key), value] if key == "messages" or key in AGENT_KEYS:
                return [key, graph_values(caller, {key: value})[key]]
        return [graph_values(caller, each) for each in given]
    if not isinstance(given, dict):
        return given
    if _ROLE.fullmatch(str(_role_of(given))) and ("content" in given or "tool_calls" in given):
        return _graph_message(caller, given)
    if private := AGENT_KEYS.intersection(given):
        raise Failure(403, "forbidden", f"The key {min(private)!r} is an agent's own. Leave it out.")
    return {
        key: _graph_messages(caller, value) if key == "messages" else graph_values(caller, value)
        for key, value in given.items()
    }


def _new_message(given: Any) -> Message:
    if isinstance(given, dict):
        if others := [key for key, value in given.items() if key != "messages" and value is not None]:
            raise invalid(f"An agent's input has only 'messages', and no {others[0][:64]!r}.")
        given = given.get("messages")
    fields = _fields_of(given[0] if isinstance(given, list) and len(given) == 1 else given)
    if _role_of(fields) not in _USER_ROLES or (isinstance(given, list) and len(given) > 1):
        raise invalid("An agent takes one message, the user's new one. The thread has the earlier ones.")
    id = fields.get("id")
    if id is not None and not (isinstance(id, str) and _MESSAGE_ID.fullmatch(id)):
        raise invalid("A message's id is 1 to 128 letters, digits, hyphens and underscores.")
    if not (content := _user_content(fields.get("content"))):
        raise invalid("The user's message is empty.")
    return Message("user", content, id=id)


def _graph_messages(caller: Caller, given: Any) -> Any:
    def checked(each: Any) -> Any:
        return _graph_message(caller, _fields_of(each)) if isinstance(each, (dict, list)) else each

    return [checked(each) for each in given] if isinstance(given, list) else checked(given)


def _fields_of(message: Any) -> Json:
    """The fields of a message in any of the forms that clients send. Empty if it is none."""
    match message:
        case str(text):
            return {"role": "user", "content": text}
        case [str(role), content]:
            return {"role": role, "content": content}
        case {
            "type": "constructor",
            "id": [*_, str(kind)],
            "kwargs": dict(fields),
        }:  # LangChain.js's classes.
            return fields | {"type": kind.removesuffix("Chunk").removesuffix("Message").lower()}
    return message if isinstance(message, dict) else {}


def _graph_message(caller: Caller, given: Json) -> Json:
    """A message as it was sent, without what only the application may put in one."""
    if not caller.may_approve:
        if _role_of(given) not in _USER_ROLES:
            raise Failure(403, "forbidden", "Send only the user's own messages. The thread has the others.")
        own = {key: given[key] for key in ("role", "type", "id") if key in given}
        return own | {"content": _user_content(given.get("content"))}
    message = {key: value for key, value in given.items() if not _PRIVATE_FIELD.match(key)}
    if isinstance(content := given.get("content"), list):
        message["content"] = [_attachment(part) or part for part in content]
    return message


def _user_content(given: Any) -> str | list[Json]:
    if isinstance(given, str):
        return given
    if not isinstance(given, list):
        raise invalid("A message's content is a text or a list of parts.")
    return [_user_part(part) for part in given]


def _user_part(given: Any) -> Json:
    match given:
        case str(text) | {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
    if attachment := _attachment(given):
        return attachment
    raise unsupported("that kind of content", "A part is a text, an image or a file.")


def _attachment(part: Any) -> Json | None:
    """Read an attachment in OpenAI's style or LangChain's. Returns None for any other part."""
    url: object = None
    match part:
        case {"image_url": {"url": url} | url}:
            name = None
        case {"file": {"file_data": url, **rest}}:
            name = rest.get("filename") or "file"
        case {"type": "image" | "file" | "audio" | "video" | "document" | "text-plain" as kind, **rest}:
            media_type = rest.get("mime_type") or rest.get("mimeType")
            data = rest.get("base64") or rest.get("data")
            url = f"data:{media_type};base64,{data}" if data else rest.get("url")
            metadata = rest.get("metadata")
            labels = metadata if isinstance(metadata, dict) else rest
            name = None if kind == "image" else labels.get("filename") or "file"
        case _:
            return None
    return read_attachment(str(url), None if name is None else str(name), "input")


def _role_of(message: Json) -> Any:
    return message.get("role") or message.get("type")
