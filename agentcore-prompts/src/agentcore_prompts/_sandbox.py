"""Where Jinja2 templates run. They read their values, call nothing of the application's, and have limits."""

import datetime
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any

from jinja2 import Template, TemplateSyntaxError, Undefined, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Cycler, Joiner
from jinja2.visitor import NodeTransformer

from ._values import as_text, plain

MAX_CHARACTERS = 10_000_000
MAX_STEPS = 1_000_000
_MAX_NUMBER_BITS = 10_000

_METHODS: dict[Any, set[str]] = {
    str: {
        *("capitalize", "count", "endswith", "find", "isdigit", "join", "lower", "lstrip", "replace"),
        *("rsplit", "rstrip", "split", "splitlines", "startswith", "strip", "title", "upper"),
    },
    Mapping: {"get", "items", "keys", "values"},
    (list, tuple): {"count", "index"},
    (datetime.date, datetime.time): {"date", "isoformat", "strftime", "time", "weekday"},
    LoopContext: {"changed", "cycle"},
    Cycler: {"next", "reset"},
}
_WIDTH = re.compile(r"%(?:\([^()]*\))?[-+ #0]*(\d*|\*)(?:\.(\d+|\*))?")


@dataclass
class _Spent:
    """What the rendering under way has used of its limits."""

    characters: int = 0
    steps: int = 0


_spent: ContextVar[_Spent] = ContextVar("spent")


class Sandbox(ImmutableSandboxedEnvironment):
    """Jinja2's sandbox, which hides private attributes and refuses changes, with limits on calls and size."""

    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, undefined: type[Undefined]) -> None:
        super().__init__(
            undefined=undefined,
            finalize=_written,
            optimized=False,  # or constants would be computed before the limits apply
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self._functions = {
            name: self.globals[name] for name in ("range", "dict", "namespace", "cycler", "joiner")
        }
        # As globals they would hide the fact that a variable called `range` is missing.
        self.globals = {f"_{name}": function for name, function in self._functions.items()}
        self.filters.update(tojson=_to_json, _step=_step, _measured=_measured)
        for name in ("batch", "center", "indent", "slice", "tojson", "wordwrap", "round"):
            self.filters[name] = _checked_first(self.filters[name], _check_layout)
        self.filters["format"] = _checked_first(self.filters["format"], _check_widths)
        self.filters["replace"] = _checked_first(self.filters["replace"], _check_replace)
        self.filters["join"] = _checked_first(self.filters["join"], _check_join)
        del self.filters["urlize"]

    def parse(self, source: str, name: str | None = None, filename: str | None = None) -> nodes.Template:
        tree = super().parse(source, name, filename)
        _Rewriter(tree, self._functions).visit(tree)
        tree.set_environment(self)
        return tree

    def run(self, template: Template, values: Mapping[str, Any]) -> str:
        """Render a template within the limits."""
        token = _spent.set(_Spent())
        try:
            pieces = []
            length = 0
            for piece in template.generate(values):
                length += len(piece)
                _check_size(length)
                pieces.append(piece)
            return "".join(pieces)
        finally:
            _spent.reset(token)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Make a template's call, if it is to a macro, one of Jinja2's functions or a listed method."""
        _step()
        owner = getattr(function, "__self__", None)
        name = getattr(function, "__name__", "")
        if not (
            isinstance(function, (Macro, LoopContext, Joiner, Undefined))
            or any(function is allowed for allowed in self._functions.values())
            or any(isinstance(owner, kind) and name in names for kind, names in _METHODS.items())
        ):
            raise SecurityError(
                f"a template can't call {name or 'this'}(). Use a filter, or pass in the result."
            )
        if isinstance(owner, str) and name == "replace":
            _check_replace(owner, *args)
        elif isinstance(owner, str) and name == "join":
            items: list[object] = list(*args)  # An iterator could be read only once.
            _check_join(items, owner)
            args = (items,)
        result = context.call(function, *args, **kwargs)
        return _measured(result) if function is dict else result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Apply an operator, unless its result would be too large."""
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > _MAX_NUMBER_BITS and abs(left) > 1:
                raise SecurityError(f"it makes a number of more than {_MAX_NUMBER_BITS:,} bits.")
        elif operator == "*":
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            if isinstance(times, int) and isinstance(repeated, (str, bytes, list, tuple)):
                _check_size(_size(repeated) * times)
        elif operator == "%" and isinstance(left, str):
            _check_widths(left)
        return _measured(super().call_binop(context, operator, left, right))


class _Rewriter(NodeTransformer):
    """Rewrites a template so that its loops count their steps, and what it builds or writes is measured."""

    def __init__(self, tree: nodes.Template, functions: Iterable[str]) -> None:
        self._called = {id(call.node) for call in tree.find_all(nodes.Call)}
        self._functions = functions

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        self.generic_visit(node)
        line = node.lineno
        match node:
            case nodes.Include() | nodes.Import() | nodes.FromImport() | nodes.Extends():
                raise TemplateSyntaxError(
                    "a tag can't load another file. Join templates with +, or in a file write {> FILE}.", line
                )
            case nodes.EvalContextModifier():
                raise TemplateSyntaxError("a prompt has no autoescape. Use the `escape` filter.", line)
            case nodes.Getattr() if hasattr(dict, node.attr) and id(node) not in self._called:
                # `order.items` is the order's items, not the dict's method.
                return nodes.Getitem(node.node, nodes.Const(node.attr), "load", lineno=line)
            case nodes.TemplateData():
                return nodes.Const(node.data, lineno=line)  # Only expressions pass through `_written`.
            case nodes.Call(node=nodes.Name() as function) if function.name in self._functions:
                function.name = f"_{function.name}"
            case nodes.For():
                node.body.insert(0, nodes.ExprStmt(_filtered(nodes.Const(None), "_step", line), lineno=line))
                node.test = node.test and _filtered(node.test, "_step", line)
            case nodes.Concat() | nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _filtered(node, "_measured", line)
        return node


def _filtered(node: nodes.Node, name: str, line: int) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=line)


@pass_context
def _written(context: Context, value: object) -> str:
    """The value's text. It is counted here too, as a macro's or `set` block's may never be output."""
    text = as_text(value)
    spent = _spent.get()
    spent.characters += len(text)
    _check_size(spent.characters)
    return text


def _step(value: object = None) -> object:
    """Count one step against the limit, and pass the value on."""
    spent = _spent.get()
    spent.steps += 1
    if spent.steps > MAX_STEPS:
        raise SecurityError(f"it takes more than {MAX_STEPS:,} steps. Prepare the values in Python.")
    return value


def _measured(value: object) -> object:
    """Pass a value on, unless it is too large."""
    _check_size(_size(value))
    return value


def _size(value: object) -> int:
    """About how long the value is in print. An item that it holds twice counts twice."""
    _step()
    if isinstance(value, (str, bytes)):
        return len(value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return sum(map(_size, value)) + len(value) if isinstance(value, (list, tuple)) else 1


def _check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise SecurityError(f"it makes more than {MAX_CHARACTERS:,} characters. Give it less to show.")


def _checked_first(function: Callable[..., Any], check: Callable[..., None]) -> Callable[..., Any]:
    """Wrap a filter whose result can be far larger than its arguments, so that `check` sees them first."""
    start = int(hasattr(function, "jinja_pass_arg"))  # Some are given the environment before the value.

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        value = args[start]
        if check is _check_join:
            value = list(value)
        check(value, *args[start + 1 :], **kwargs)
        return function(*args[:start], value, *args[start + 1 :], **kwargs)

    return checked


def _check_layout(value: object, /, *args: object, **kwargs: object) -> None:
    """Refuse a width, count or padding that is too large when it is repeated on every line."""
    lines = value.count("\n") + 1 if isinstance(value, str) else 10
    for argument in (*args, *kwargs.values()):
        _check_size(lines * (abs(argument) if isinstance(argument, int) else _size(argument)))


def _check_widths(text: object, /, *args: object, **kwargs: object) -> None:
    widths = [width for pair in _WIDTH.findall(str(text)) for width in pair if width]
    if "*" in widths:
        raise SecurityError("a format's width must be written out, not given as *.")
    _check_size(sum(map(int, widths)))


def _check_replace(text: object, /, old: object, new: object, count: object = None) -> None:
    _check_size(len(str(text)) + str(text).count(str(old)) * (len(str(new)) - len(str(old))))


def _check_join(items: list[object], /, d: object = "", attribute: object = None) -> None:
    _check_size(len(items) * len(str(d)))


def _to_json(value: object, indent: int | None = None) -> str:
    """The `tojson` filter. Jinja2's own is for HTML: it escapes quotes, angle brackets and most alphabets."""
    return json.dumps(value, indent=indent, ensure_ascii=False, default=plain)
