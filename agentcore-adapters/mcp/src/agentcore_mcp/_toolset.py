"""What `mcp_tools` and `mcp_servers` return. Importing this does not import the SDK."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentcore import Attachment, Message, Tool, ToolContext, Toolset

if TYPE_CHECKING:
    from ._library import Library


@dataclass(frozen=True, slots=True)
class ResourceInfo:
    """A resource that a server lists."""

    uri: str
    name: str
    description: str = ""
    media_type: str | None = None
    is_template: bool = False
    """Whether `uri` has parts to fill in, as in "orders://{id}"."""


@dataclass(frozen=True, slots=True)
class PromptInfo:
    """A prompt that a server lists."""

    name: str
    description: str
    arguments: Mapping[str, str]
    """The description of each argument, by its name."""
    required: tuple[str, ...]


class McpToolset(Toolset):
    """One server's tools, with methods for its resources and prompts. `mcp_tools` makes it.

    Each method takes the `context` that a call would have, and raises ToolError if the server fails.

    Example:
        shop = mcp_tools("https://shop.example/mcp")
        *history, message = shop.get_prompt("refund", {"order": 17})
        reply = ChatAgent(model, tools=[shop]).chat(message, history=history)
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        library: Library,
        *,
        on_open: Callable[[], object] | None,
        on_close: Callable[[], object],
    ) -> None:
        super().__init__(tools, on_open=on_open, on_close=on_close)
        self._library = library

    def list_resources(self, *, context: Any = None) -> list[ResourceInfo]:
        """Return the server's resources, and then its templates for more."""
        return list(self._library.list_resources().run({}, ToolContext(context)))

    def read_resource(self, uri: str, *, context: Any = None) -> list[str | Attachment]:
        """Return a resource's texts and files. They can be parts of a `Message`."""
        return list(self._library.read_resource().run({"uri": uri}, ToolContext(context)))

    def list_prompts(self, *, context: Any = None) -> list[PromptInfo]:
        """Return the server's prompts."""
        return list(self._library.list_prompts().run({}, ToolContext(context)))

    def get_prompt(
        self, name: str, arguments: Mapping[str, object] | None = None, *, context: Any = None
    ) -> list[Message]:
        """Return a prompt's messages. The arguments are sent as texts."""
        return list(self._library.get_prompt().run(_prompt(name, arguments), ToolContext(context)))

    async def alist_resources(self, *, context: Any = None) -> list[ResourceInfo]:
        """`list_resources` for asyncio."""
        return list(await self._library.list_resources().arun({}, ToolContext(context)))

    async def aread_resource(self, uri: str, *, context: Any = None) -> list[str | Attachment]:
        """`read_resource` for asyncio."""
        return list(await self._library.read_resource().arun({"uri": uri}, ToolContext(context)))

    async def alist_prompts(self, *, context: Any = None) -> list[PromptInfo]:
        """`list_prompts` for asyncio."""
        return list(await self._library.list_prompts().arun({}, ToolContext(context)))

    async def aget_prompt(
        self, name: str, arguments: Mapping[str, object] | None = None, *, context: Any = None
    ) -> list[Message]:
        """`get_prompt` for asyncio."""
        return list(await self._library.get_prompt().arun(_prompt(name, arguments), ToolContext(context)))


def _prompt(name: str, arguments: Mapping[str, object] | None) -> dict[str, Any]:
    return {"name": name, "arguments": {key: str(value) for key, value in (arguments or {}).items()}}


class McpServers(Toolset):
    """The tools of a file's servers, each named `SERVER__TOOL`. `mcp_servers` makes it."""

    servers: Mapping[str, McpToolset]
    """Each server that has started, by its name in the file. There its tools have their own names."""
    failures: Mapping[str, str]
    """Why each of the others is left out."""

    def __init__(
        self, tools: Iterable[Toolset], servers: Mapping[str, McpToolset], failures: Mapping[str, str]
    ) -> None:
        super().__init__(tools)
        self.servers = servers
        self.failures = failures
