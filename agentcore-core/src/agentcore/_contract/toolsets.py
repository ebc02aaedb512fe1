"""Sets of tools, which are opened and closed together."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore._contract.errors import ToolDefinitionError
from agentcore._contract.portable_names import LONGEST_NAME
from agentcore._contract.suggestions import offer_tools
from agentcore._contract.tools import Tool, ToolOptions, tool, with_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

Instruction: TypeAlias = str | Callable[[Any], str | Awaitable[str | None] | None]
"""Text for an agent's system message, or a function that makes it from the turn's `TurnInfo`."""


class Toolset:
    """Tools that are opened and closed together. It iterates over its tools.

    Several agents can share one, since it counts how often it is open.

    The text of an instruction's function is stored with the thread, so a resumed turn sees the same. A
    toolset that wraps another's tools should pass its `instructions` on.

    Example:
        orders = Toolset([look_up, refund], on_open=database.connect, on_close=database.close)
        agent = ChatAgent(model, tools=[orders.override("refund", approve=True)])
    """

    instructions: tuple[Instruction, ...]
    """What it adds to an agent's system message: its own instructions, then those of its toolsets."""

    def __init__(
        self,
        tools: Iterable[Tool | Toolset | Callable[..., Any]] = (),
        *,
        instructions: Instruction | Sequence[Instruction] = (),
        on_open: Callable[[], object] | None = None,
        on_close: Callable[[], object] | None = None,
    ) -> None:
        """Gather the tools. Nothing is opened yet.

        Args:
            tools: Tools, typed functions and other toolsets.
            instructions: Text that an agent adds to its system message, or a list of texts. In place of
                a text, a function of the `TurnInfo`, sync or async, is called once in each turn.
            on_open: Runs at the first `open`.
            on_close: Runs once each `open` has had its `close`.

        Raises:
            ToolDefinitionError: A function cannot be made a tool, or two tools have one name.
            TypeError: An instruction is neither text nor a function.
        """
        self._tools: dict[str, Tool] = {}
        self._nested: list[Toolset] = []
        self._on_open = on_open
        self._on_close = on_close
        self._lock = threading.Lock()
        self._open_count = 0
        self._opened = ExitStack()
        if isinstance(tools, Toolset):
            tools = [tools]  # As a whole, so that it is opened and closed with this one.
        for item in tools:
            if isinstance(item, Toolset):
                self._nested.append(item)
                for member in item:
                    self._add(member)
            else:
                self._add(item if isinstance(item, Tool) else tool(item))
        own = instructions if isinstance(instructions, (list, tuple)) else [instructions]
        self.instructions = _distinct([*own, *(each for part in self._nested for each in part.instructions)])

    def _add(self, new: Tool) -> None:
        if self._tools.setdefault(new.name, new) is not new:
            raise ToolDefinitionError(
                f"Two tools are named {new.name!r}. Rename one or leave it out, "
                'or rename a whole toolset: toolset.prefixed("other_").'
            )

    def get(self, name: str) -> Tool | None:
        """Return the tool of that name, or None."""
        return self._tools.get(name)

    def search(self, query: str, count: int = 5) -> list[Tool]:
        """Return up to `count` tools: those that the query names, and then those whose words fit it best."""
        from agentcore._contract.tool_ranking import best_tools

        return best_tools(list(self), query, count)

    def topics(self, count: int = 40) -> list[str]:
        """Return the commonest words of the tools' names, which tell a model what a search may find."""
        from agentcore._contract.tool_ranking import commonest_words

        return commonest_words(self, count)

    def only(self, *names: str) -> Toolset:
        """Return a view with just these tools. Like every view, it opens and closes the whole set.

        Raises:
            ToolDefinitionError: There is no tool of one of these names.
        """
        return self._view(map(self._require, names))

    def filter(self, keep: Callable[[Tool], bool]) -> Toolset:
        """Return a view with the tools that `keep` accepts."""
        return self._view(filter(keep, self))

    def prefixed(self, prefix: str) -> Toolset:
        """Return a view in which each name starts with `prefix`, such as "crm_". Too long a name is cut."""

        def renamed(each: Tool) -> Tool:
            name = prefix + each.name
            return replace(each, name=Tool.mend_name(name) if len(name) > LONGEST_NAME else name)

        return self._view(map(renamed, self))

    def override(self, *names: str, **options: Unpack[ToolOptions]) -> Toolset:
        """Return a view in which some tools have other options.

        Args:
            *names: The tools to change. With none, all are changed.
            **options: The keywords of `tool`, such as `approve`.

        Raises:
            ToolDefinitionError: A name or an option is unknown.
        """
        chosen = [self._require(name) for name in names] if names else list(self)
        return self._view(with_options(each, options) if each in chosen else each for each in self)

    def _require(self, name: str) -> Tool:
        if name not in self._tools:
            raise ToolDefinitionError(f"There is no tool {name!r}. {offer_tools(name, self._tools)}")
        return self._tools[name]

    def _view(self, tools: Iterable[Tool]) -> Toolset:
        return Toolset(tools, instructions=self.instructions, on_open=self.open, on_close=self.close)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __repr__(self) -> str:
        return f"<Toolset: {', '.join(self._tools)}>"

    def open(self) -> None:
        """Acquire what the tools need. If a part fails to open, the others are closed again."""
        with self._lock:
            if not self._open_count:
                with ExitStack() as opened:
                    for toolset in self._nested:
                        opened.enter_context(toolset)
                    if self._on_open:
                        self._on_open()
                    if self._on_close:
                        opened.callback(self._on_close)
                    self._opened = opened.pop_all()
            self._open_count += 1

    def close(self) -> None:
        """Undo one `open`."""
        with self._lock:
            self._open_count = max(self._open_count - 1, 0)
            if not self._open_count:
                self._opened.close()

    def __enter__(self) -> Toolset:
        self.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _distinct(given: Iterable[object]) -> tuple[Instruction, ...]:
    """The instructions, each once, since two views of one toolset both have them."""
    instructions: list[Instruction] = []
    for each in given:
        if not (isinstance(each, str) or callable(each)):
            raise TypeError(f"instructions= takes text or a function of the turn, not {type(each).__name__}.")
        if each and each not in instructions:
            instructions.append(each)
    return tuple(instructions)
