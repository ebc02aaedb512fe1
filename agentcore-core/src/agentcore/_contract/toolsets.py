"""Sets of tools, which are opened and closed together."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentcore._contract.errors import ToolDefinitionError
from agentcore._contract.tools import LONGEST_NAME, Tool, ToolOptions, tool, with_options

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Toolset:
    """Tools that are opened and closed together. It iterates over its tools.

    It is made of tools, plain functions and other toolsets. Several users can share one: `on_open` runs at
    the first `open`, and `on_close` once each `open` has had its `close`.
    """

    def __init__(
        self,
        tools: Iterable[Tool | Toolset | Callable[..., Any]] = (),
        *,
        on_open: Callable[[], object] | None = None,
        on_close: Callable[[], object] | None = None,
    ) -> None:
        self._tools: dict[str, Tool] = {}
        self._nested: list[Toolset] = []
        self._on_open, self._on_close = on_open, on_close
        self._lock, self._users, self._opened = threading.Lock(), 0, ExitStack()
        for item in [tools] if isinstance(tools, Toolset) else tools:
            if isinstance(item, Toolset):
                self._nested.append(item)
                for member in item:
                    self._add(member)
            else:
                self._add(item if isinstance(item, Tool) else tool(item))

    def _add(self, new: Tool) -> None:
        if self._tools.setdefault(new.name, new) is not new:
            raise ToolDefinitionError(
                f"Two tools are named {new.name!r}. Rename one or leave it out, "
                'or rename a whole toolset: toolset.prefixed("other_").'
            )

    def get(self, name: str) -> Tool | None:
        """The tool of that name, or None."""
        return self._tools.get(name)

    def only(self, *names: str) -> Toolset:
        """A view with just these tools. Like every view, it opens and closes the whole set."""
        return self._view(map(self._require, names))

    def filter(self, keep: Callable[[Tool], bool]) -> Toolset:
        """A view with the tools that `keep` accepts."""
        return self._view(filter(keep, self))

    def prefixed(self, prefix: str) -> Toolset:
        """A view in which each name starts with `prefix`, such as "crm_". One that grows too long is cut."""

        def renamed(each: Tool) -> Tool:
            name = prefix + each.name
            return replace(each, name=Tool.mend_name(name) if len(name) > LONGEST_NAME else name)

        return self._view(map(renamed, self))

    def override(self, *names: str, **options: Unpack[ToolOptions]) -> Toolset:
        """A view in which these tools, or all, have other options: those that `tool` takes."""
        chosen = [*map(self._require, names)] or [*self]
        return self._view(with_options(each, options) if each in chosen else each for each in self)

    def _require(self, name: str) -> Tool:
        if name not in self._tools:
            raise ToolDefinitionError(f"There is no tool {name!r}. The tools are: {', '.join(self._tools)}.")
        return self._tools[name]

    def _view(self, tools: Iterable[Tool]) -> Toolset:
        return Toolset(tools, on_open=self.open, on_close=self.close)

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
            if not self._users:
                with ExitStack() as opened:
                    for toolset in self._nested:
                        opened.enter_context(toolset)
                    if self._on_open:
                        self._on_open()
                    if self._on_close:
                        opened.callback(self._on_close)
                    self._opened = opened.pop_all()
            self._users += 1

    def close(self) -> None:
        """Undo one `open`."""
        with self._lock:
            self._users = max(self._users - 1, 0)
            if not self._users:
                self._opened.close()

    def __enter__(self) -> Toolset:
        self.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
