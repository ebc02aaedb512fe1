"""The YAML of a prompt file, read as plain data that knows its lines."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import yaml

from ._errors import Origin, PromptError

MAX_DEPTH = 32
MAX_EXPANDED = 1_000_000
"""The size of the data, in characters, once each alias is written out."""

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 reads NO as false, 01234 as 668 and 12:30 as 750. Here all that JSON wouldn't read is text.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]{0,99}",
    "float": r"-?(?:(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][-+]?[0-9]+)?|[1-9][eE][-+]?[0-9]{1,2})",
    "merge": r"<<",
}
_PASTING_MISTAKES = {
    r"^[ -]*\w+:\u00a0": "The colon is followed by a no-break space. Type an ordinary one.",
    r"^```": "The YAML is in a Markdown code fence. Remove the lines of backticks.",
}


class _Loader(yaml.SafeLoader):
    """Reads plain data within limits, and refuses a key that is given twice."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + tag, re.compile(rf"(?:{pattern})\Z")) for tag, pattern in _SCALARS.items()]
    }

    def __init__(self, text: str, origin_at: Callable[[int], Origin]) -> None:
        super().__init__(text)
        self._origin_at = origin_at
        self._depth = 0
        self._expanded = 0
        self._sizes: dict[yaml.Node, int] = {}

    def error(self, at: Any, problem: str) -> PromptError:
        return self._origin_at(at.start_mark.index).error(problem)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Build one node as PyYAML does, counting its depth and its size with aliases written out."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, _TAG + "str"):
            raise self.error(event, "A prompt takes no YAML tags. Put a value that starts with ! in quotes.")
        if self._depth > MAX_DEPTH:
            raise self.error(event, f"The YAML nests more than {MAX_DEPTH} deep. Flatten it.")
        before = self._expanded
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._expanded += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
            self._sizes[node] = self._expanded - before
            self._check_keys(node)
        elif node in self._sizes:
            self._expanded += self._sizes[node]
        else:
            raise self.error(event, "This alias is inside the value that it names. Write the value out.")
        if self._expanded > MAX_EXPANDED:
            raise self.error(
                event, f"The aliases expand to more than {MAX_EXPANDED:,} characters. Use fewer."
            )
        return node

    def _check_keys(self, node: yaml.Node) -> None:
        """Refuse a mapping that repeats a key, or that is really text with braces."""
        if not isinstance(node, yaml.MappingNode):
            return
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(key, "A key must be a plain name. Put a value with braces in quotes.")
            if key.value in seen:
                raise self.error(key, f"The key {key.value!r} is given twice. Remove one.")
            if node.flow_style and not value.value and value.start_mark.index == value.end_mark.index:
                raise self.error(key, "YAML reads braces as keys and values. Put this text in quotes.")
            seen.add(key.value)


@dataclass(frozen=True)
class Item:
    """A value in a YAML document, with its key as written and its place."""

    name: str
    value: Any
    _node: yaml.Node | None
    _index: int
    _origin_at: Callable[[int], Origin]

    @property
    def origin(self) -> Origin:
        return self._origin_at(self._index)

    def error(self, problem: str) -> PromptError:
        return self.origin.error(problem)

    def holding(self, value: Any) -> "Item":
        """The item with another value in the same place."""
        return replace(self, value=value)

    def named(self, name: str) -> "Item":
        return replace(self, name=name)

    def text(self) -> str:
        """The value as text. A number keeps its spelling."""
        if isinstance(self.value, str):
            return self.value
        if isinstance(self._node, yaml.ScalarNode) and isinstance(self.value, (int, float)):
            return str(self._node.value)
        raise self.error(f"{self.name!r} must be text.")

    def elements(self) -> list["Item"]:
        """The items of a list."""
        if not isinstance(self.value, list):
            raise self.error(f"{self.name!r} must be a list, with `- ` before each item.")
        if not isinstance(self._node, yaml.SequenceNode):
            return [self.holding(value) for value in self.value]
        return [
            Item(self.name, value, node, node.start_mark.index, self._origin_at)
            for value, node in zip(self.value, self._node.value, strict=True)
        ]

    def members(self) -> list["Item"]:
        """The items of a mapping, each under its key."""
        if not isinstance(self.value, dict):
            raise self.error(f"{self.name} must be `key: value` lines, with a space after the colon.")
        pairs = self._node.value if isinstance(self._node, yaml.MappingNode) else ()
        places = {key.value: (node, key.start_mark.index) for key, node in pairs}
        return [
            Item(str(key), value, *places.get(str(key), (None, self._index)), self._origin_at)
            for key, value in self.value.items()
        ]

    def keys(self) -> "Keys":
        return Keys(self.members())


class Keys:
    """The keys of a mapping that are still to be read. `maxTokens` and `max_tokens` are the same key."""

    def __init__(self, items: list[Item]) -> None:
        self._items: dict[str, Item] = {}
        for item in items:
            if self._items.setdefault(spelling(item.name), item) is not item:
                raise item.error(f"The key {item.name!r} is given twice. Remove one.")

    def take(self, *names: str) -> Item | None:
        """Remove these keys, and return the first of them that has a value."""
        taken = [self._items.pop(spelling(name), None) for name in names]
        return next((item for item in taken if item and item.value is not None), None)

    def take_text(self, *names: str) -> str | None:
        item = self.take(*names)
        return item.text() if item else None

    def take_keys(self, *names: str) -> "Keys":
        item = self.take(*names)
        return item.keys() if item else Keys([])

    def rest(self) -> list[Item]:
        return [item for item in self._items.values() if item.value is not None]

    def refuse_rest(self) -> None:
        """Raise for a key that nothing has taken, since it would have no effect."""
        if rest := self.rest():
            raise rest[0].error(f"The key {rest[0].name!r:.40} is not supported. Correct it or remove it.")


def spelling(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def read_yaml(text: str, origin: Origin) -> Item:
    """Parse a document whose first line is at `origin`. An empty one is an empty mapping."""

    def origin_at(index: int) -> Origin:
        return origin.down(text.count("\n", 0, index))

    # YAML's own messages quote the line, which may hold a key. So they are not chained.
    try:
        return _read(_Loader(text, origin_at), origin_at)
    except yaml.MarkedYAMLError as error:
        for pattern, advice in _PASTING_MISTAKES.items():
            if found := re.search(pattern, text, re.MULTILINE):
                raise origin_at(found.start()).error(advice) from None
        is_unclosed = error.context_mark and re.search("simple key|quoted|flow", error.context or "")
        mark = error.context_mark if is_unclosed else error.problem_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise origin_at(mark.index if mark else 0).error(
            f"This is not valid YAML: {problem}. Indent with spaces, and quote unusual text."
        ) from None
    except yaml.reader.ReaderError as error:
        raise origin_at(error.position).error("Remove the control character from this line.") from None
    except RecursionError:
        raise origin.error("The YAML's aliases nest too deeply. Use fewer.") from None


def _read(loader: _Loader, origin_at: Callable[[int], Origin]) -> Item:
    try:
        root = loader.get_single_node()
    except PromptError:
        raise
    except (ValueError, OverflowError):  # PyYAML's scanner passes any number to chr().
        raise origin_at(loader.index).error("This escape is no Unicode character.") from None
    if root is None:
        return Item("The YAML", {}, None, 0, origin_at)
    return Item("The YAML", loader.construct_object(root, deep=True), root, root.start_mark.index, origin_at)
