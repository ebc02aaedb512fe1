"""The YAML that opens a prompt file."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any, ClassVar

import yaml

from ._errors import Origin, PromptError

FORMAT_VERSION = 1
MAX_CHARACTERS = 65_536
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
            raise self.error(
                event, "Front matter takes no YAML tags. Put a value that starts with ! in quotes."
            )
        if self._depth > MAX_DEPTH:
            raise self.error(event, f"The front matter nests more than {MAX_DEPTH} deep. Flatten it.")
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


class FrontMatter:
    """The checked keys of a prompt file. `origin` is the first line after the opening `---`."""

    def __init__(self, text: str, origin: Origin) -> None:
        if len(text) > MAX_CHARACTERS:
            raise origin.error(
                f"The front matter is longer than {MAX_CHARACTERS:,} characters. Move long text below it."
            )
        self._text = text
        self._origin = origin
        self._nodes: dict[str, yaml.Node] = {}
        self.values: dict[str, Any] = {}
        # YAML's own messages quote the line, which may hold a key. So they are not chained.
        try:
            self._read()
        except yaml.MarkedYAMLError as error:
            is_unclosed = error.context_mark and re.search("simple key|quoted|flow", error.context or "")
            mark = error.context_mark if is_unclosed else error.problem_mark
            problem = ", ".join(filter(None, [error.context, error.problem]))
            raise self._origin_at(mark.index if mark else 0).error(
                f"The front matter is not valid YAML: {problem}. Indent with spaces, and quote unusual text."
            ) from None
        except yaml.reader.ReaderError as error:
            raise self._origin_at(error.position).error(
                "Remove the control character from this line."
            ) from None
        except RecursionError:
            raise origin.error("The front matter's aliases nest too deeply. Use fewer.") from None

    def check_defaults(self, variables: Collection[str]) -> None:
        """Refuse a default that nothing uses, if it is nearly the name of a variable that has none."""
        defaults = self.values.get("defaults", {})
        if not defaults:
            return
        unfilled = {name.lower(): name for name in variables if name not in defaults}
        unused = [key for key, _ in self._nodes["defaults"].value if key.value not in variables]
        for key in unused[:20]:  # Comparing every pair of a huge file would take minutes.
            if close := get_close_matches(key.value.lower(), list(unfilled)[:200], n=1, cutoff=0.8):
                meant = unfilled[close[0]]
                raise self._error(key, f"No variable is called {key.value!r}. Did you mean {meant!r}?")

    def _read(self) -> None:
        """Parse the YAML, and put each key's checked value into `values`."""
        loader = _Loader(self._text, self._origin_at)
        try:
            root = loader.get_single_node()
        except PromptError:
            raise
        except (ValueError, OverflowError):  # PyYAML's scanner passes any number to chr().
            raise self._origin_at(loader.index).error("This escape is no Unicode character.") from None
        if root is None:
            return
        if not isinstance(root, yaml.MappingNode):
            raise self._error(
                root, "Front matter is a list of `key: value` lines, with a space after the colon."
            )
        # The version comes first: a later format may have keys that this one lacks.
        for key, node in sorted(root.value, key=lambda pair: pair[0].value.lower() != "format_version"):
            name = key.value.lower()
            if name not in _READERS:
                raise self._error(key, _unknown_key_problem(key.value))
            if name in self._nodes:
                raise self._error(key, f"The key {name!r} is given twice. Remove one.")
            self._nodes[name] = node
            value = loader.construct_object(node, deep=True)
            if value is not None:
                read, expected = _READERS[name]
                self.values[name] = read(value)
                if self.values[name] is None:
                    raise self._error(key, f"{name!r} must be {expected}.")

    def _origin_at(self, index: int) -> Origin:
        return self._origin.down(self._text.count("\n", 0, index))

    def _error(self, node: yaml.Node, problem: str) -> PromptError:
        return self._origin_at(node.start_mark.index).error(problem)


def _unknown_key_problem(key: str) -> str:
    if close := get_close_matches(key.lower(), _READERS, n=1, cutoff=0.7):
        return f"Unknown key {key!r}. Did you mean {close[0]!r}?"
    return (
        f"Unknown key {key!r:.40}. The keys are {', '.join(_READERS)}. "
        "A model's options go under 'settings', and values for variables under 'defaults'."
    )


# Each reader gives the value to keep, or None for one of the wrong kind.


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def _named_values(value: object) -> dict[str, Any] | None:
    return value if isinstance(value, dict) and all(isinstance(key, str) for key in value) else None


def _specs(value: object) -> tuple[str, ...] | None:
    specs: list[Any] = value if isinstance(value, list) else [value]
    return tuple(specs) if all(map(_text, specs)) else None


def _template_format(value: object) -> str | None:
    return {"f-string": "f-string", "jinja2": "jinja2", "jinja": "jinja2"}.get(str(value).lower())


def _format_version(value: object) -> int | None:
    return FORMAT_VERSION if value == FORMAT_VERSION else None


_READERS: dict[str, tuple[Callable[[object], object], str]] = {
    "model": (_text, "a spec such as openai:MODEL, with no space after its colon"),
    "settings": (_named_values, "indented `name: value` lines"),
    "tools": (_specs, "a list of specs such as sqlite:shop.db, with no space after a spec's colon"),
    "defaults": (_named_values, "indented `variable: value` lines"),
    "template_format": (_template_format, "f-string or jinja2"),
    "name": (_text, "text"),
    "description": (_text, "text"),
    "format_version": (_format_version, f"{FORMAT_VERSION}. For a later one, upgrade agentcore-prompts"),
}
