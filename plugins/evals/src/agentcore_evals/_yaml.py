"""YAML as people mean it, with the line of each value.

PyYAML follows YAML 1.1, in which `no` is false, `12:30` is 750 and `017` is 15. A model's arguments are JSON,
so here only what JSON would take for a number, a boolean or null is one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import yaml

MAX_VALUES = 2_000_000
"""In one file, where an alias counts as all that it stands for."""
MAX_DEPTH = 64

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+][0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {  # noqa: RUF012 (PyYAML reads it from the class)
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _SCALARS.items()]
    }

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # As for `!!int seven`.
            problem = "the value does not fit its tag"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True  # An edit in one place must not change another.

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # In any other style, PyYAML would read these line breaks back as spaces or as "\n".
        style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


class Document:
    """A YAML text's data. Raises yaml.YAMLError for a text that has none, or too much."""

    def __init__(self, text: str) -> None:
        loader = _Loader(text)
        try:
            self._root = loader.get_single_node()
        except RecursionError:
            raise _too_deep(loader.get_mark()) from None
        self.data: Any = None
        if self._root is not None:
            _check(self._root, {}, depth=0)
            self.data = loader.construct_document(self._root)

    def line_of(self, path: Sequence[str | int]) -> int:
        """The line of the value that these keys and indexes lead to, or of the nearest that holds it."""
        node = self._root
        line = node.start_mark.line if node else 0
        for step in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for key, value in reversed(node.value):  # Merged keys come first, and lose.
                    if key.value == str(step):
                        node = value
                        line = key.start_mark.line
                        break
        return int(line) + 1


def dump(data: object) -> str:
    """The YAML for plain data, in the order of its keys."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def _check(node: yaml.Node, sizes: dict[yaml.Node, int], depth: int) -> int:
    """Refuse a repeated key and a document past the limits. Returns the number of the node's values."""
    if depth > MAX_DEPTH:
        raise _too_deep(node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        return 1
    if node not in sizes:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            children = [each for pair in node.value for each in pair]
        sizes[node] = 1 + sum(_check(child, sizes, depth + 1) for child in children)
    if sizes[node] > MAX_VALUES:
        problem = f"it has more than {MAX_VALUES:,} values. Split it"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    return sizes[node]


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen: set[str] = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                problem = f"the key {key.value!r} stands twice, and only the last would count"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)


def _too_deep(mark: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=f"it nests more than {MAX_DEPTH} deep", problem_mark=mark)
