"""A server's resources and prompts, as tools that only read. A program's methods use the same tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from itertools import groupby
from typing import Any

from mcp import Client, types

from agentcore import Attachment, Message, Tool, ToolContext

from ._calls import Call
from ._connection import Connection
from ._listing import all_pages
from ._remote_tools import remote_tool
from ._results import join_parts, read_block, read_contents
from ._toolset import PromptInfo, ResourceInfo


def _object(required: list[str], **properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


_NOTHING = _object([])
_URI = _object(["uri"], uri={"type": "string", "description": "With each {part} of a template filled in."})
_PROMPT = _object(
    ["name"],
    name={"type": "string"},
    arguments={"type": "object", "additionalProperties": {"type": "string"}},
)


class Library:
    """The four requests for a server's resources and prompts."""

    def __init__(self, connection: Connection, timeout: float | None) -> None:
        self._connection = connection
        self._timeout = timeout

    def list_resources(self, read: Callable[[list[ResourceInfo]], Any] = list) -> Tool:
        description = "List the documents and data that read_resource can read."
        return self._tool("list_resources", description, _NOTHING, _list_resources, read)

    def read_resource(self, read: Callable[[list[str | Attachment]], Any] = list) -> Tool:
        description = "Read a resource of this server, which list_resources or a tool's result has named."
        return self._tool(
            "read_resource",
            description,
            _URI,
            _read_resource,
            lambda result: read([read_contents(each) for each in result.contents]),
        )

    def list_prompts(self, read: Callable[[list[PromptInfo]], Any] = list) -> Tool:
        description = "List the instructions for common tasks that get_prompt can give."
        return self._tool("list_prompts", description, _NOTHING, _list_prompts, read)

    def get_prompt(self, read: Callable[[list[Message]], Any] = list) -> Tool:
        description = "Get the instructions that list_prompts has named, filled in with their arguments."
        return self._tool(
            "get_prompt", description, _PROMPT, _get_prompt, lambda result: read(_messages(result))
        )

    def resource_tools(self) -> list[Tool]:
        """Make the tools with which a model reads resources."""
        return [self.list_resources(_as_rows), self.read_resource(join_parts)]

    def prompt_tools(self) -> list[Tool]:
        """Make the tools with which a model reads prompts."""
        return [self.list_prompts(_as_rows), self.get_prompt(_as_transcript)]

    def _tool(
        self,
        name: str,
        description: str,
        parameters: dict[str, Any],
        send: Callable[..., Awaitable[Any]],
        read: Callable[[Any], Any],
    ) -> Tool:
        async def call(arguments: dict[str, Any], context: ToolContext[Any], is_safe: bool) -> Any:
            async def request(client: Client, **answers: Any) -> Any:
                return await send(client, arguments, answers)

            return await Call(self._connection, name, context, request=request, read=read, is_safe=True).run()

        return remote_tool(
            self._connection,
            call,
            name=name,
            description=description,
            parameters=parameters,
            safe_to_repeat=True,
            timeout=self._timeout,
        )


async def _list_resources(client: Client, arguments: object, answers: object) -> list[ResourceInfo]:
    if client.server_capabilities.resources is None:
        return []
    fixed = [each for page in await all_pages(client.list_resources) for each in page.resources]
    templates = [
        each
        for page in await all_pages(client.list_resource_templates, is_optional=True)
        for each in page.resource_templates
    ]
    return [
        *(ResourceInfo(each.uri, each.name, each.description or "", each.mime_type) for each in fixed),
        *(
            ResourceInfo(each.uri_template, each.name, each.description or "", each.mime_type, True)
            for each in templates
        ),
    ]


async def _read_resource(client: Client, arguments: dict[str, Any], answers: dict[str, Any]) -> Any:
    return await client.session.read_resource(arguments["uri"], **answers)


async def _list_prompts(client: Client, arguments: object, answers: object) -> list[PromptInfo]:
    if client.server_capabilities.prompts is None:
        return []
    return [_prompt_info(each) for page in await all_pages(client.list_prompts) for each in page.prompts]


def _prompt_info(prompt: types.Prompt) -> PromptInfo:
    arguments = prompt.arguments or []
    return PromptInfo(
        prompt.name,
        prompt.description or "",
        {each.name: each.description or "" for each in arguments},
        tuple(each.name for each in arguments if each.required),
    )


async def _get_prompt(client: Client, arguments: dict[str, Any], answers: dict[str, Any]) -> Any:
    values = {name: str(value) for name, value in arguments.get("arguments", {}).items()}
    return await client.session.get_prompt(arguments["name"], values, **answers)


def _messages(result: types.GetPromptResult) -> list[Message]:
    """Make the prompt's messages. MCP has one part in each, so a speaker's neighbouring ones are joined."""
    messages = []
    for role, group in groupby(result.messages, key=lambda message: message.role):
        content = join_parts([read_block(message.content) for message in group])
        messages.append(Message(role, [content] if isinstance(content, Attachment) else content))
    return messages


def _as_rows(entries: list[Any]) -> list[dict[str, Any]]:
    return [{key: value for key, value in asdict(entry).items() if value} for entry in entries]


def _as_transcript(messages: list[Message]) -> Any:
    parts: list[str | Attachment] = []
    for message in messages:
        parts.append(f"{message.role}: {message.text}")
        parts += (part for part in message.parts if isinstance(part, Attachment))
    return join_parts(parts)
