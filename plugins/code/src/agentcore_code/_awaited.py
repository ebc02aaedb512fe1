"""Finds the calls whose results a script awaits.

The same function serves as `look_up(1)` and as `await asyncio.gather(look_up(1), look_up(2))`. So at each
call the interpreter must be told whether it gets a value or a future, and only the script's text can say.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

_TAKE_AWAITABLES = ("gather", "wait", "create_task")
_PASS_ON = ("list", "tuple", "set", "zip", "enumerate", "values", "items")


def awaited_calls(code: str) -> set[tuple[int, int]]:
    """The start and the end, in bytes, of each call that is awaited: at once, or through a variable.

    Raises:
        SyntaxError: The script awaits something, and cannot be read.
    """
    if "await" not in code:
        return set()
    tree = ast.parse(code)
    sources: defaultdict[str, list[ast.expr]] = defaultdict(list)
    unvisited: list[ast.expr] = []
    for node in ast.walk(tree):
        for name, value in _assignments(node):
            sources[name].append(value)
        if isinstance(node, ast.Await):
            unvisited.append(node.value)

    line_starts = [0, *accumulate(map(len, code.encode().splitlines(keepends=True)))]
    spans = set()
    while unvisited:
        node = unvisited.pop()
        if isinstance(node, ast.Name):
            unvisited += sources.pop(node.id, ())
        elif isinstance(node, ast.Call) and node.end_lineno and node.end_col_offset:
            start = line_starts[node.lineno - 1] + node.col_offset
            spans.add((start, line_starts[node.end_lineno - 1] + node.end_col_offset))
        unvisited += _parts_of_value(node)
    return spans


def _assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """The names that a node gives a value to, or puts one into, each with that value.

    A plain function counts as a name for what it returns.
    """
    match node:
        case ast.Assign(targets=targets, value=value):
            yield from ((name, value) for target in targets for name in _names_in(target))
        case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
            yield from ((name, node.value) for name in _names_in(node.target))
        case ast.For() | ast.comprehension():
            yield from ((name, node.iter) for name in _names_in(node.target))
        case ast.Call(func=ast.Attribute(value=target, attr="append" | "extend" | "add"), args=[value]):
            yield from ((name, value) for name in _names_in(target))
        case ast.FunctionDef():
            returns = (each for each in ast.walk(node) if isinstance(each, ast.Return))
            yield from ((node.name, each.value) for each in returns if each.value)


def _names_in(target: ast.expr) -> list[str]:
    match target:
        case ast.Name():
            return [target.id]
        case ast.Subscript() | ast.Starred():
            return _names_in(target.value)
        case ast.Tuple() | ast.List():
            return [name for each in target.elts for name in _names_in(each)]
    return []


def _parts_of_value(node: ast.expr) -> list[ast.expr]:
    """The expressions whose values this one holds or passes on, so that they are awaited if it is."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _TAKE_AWAITABLES:
            return node.args
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return [node.func, *node.args] if name in _PASS_ON else [node.func]
        case ast.Starred() | ast.Subscript() | ast.Attribute() | ast.DictComp():
            return [node.value]
        case ast.List() | ast.Tuple() | ast.Set():
            return node.elts
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            return [node.elt]
        case ast.Dict():
            return node.values
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.BinOp():
            return [node.left, node.right]
        case ast.Lambda():
            return [node.body]
    return []
