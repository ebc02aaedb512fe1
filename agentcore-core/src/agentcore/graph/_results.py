"""Reads what nodes and routers return. The kernel reads the commonest, a dict and a name, by itself."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from agentcore._journal.log.entries import Outcome
from agentcore._journal.values.keys import ROOT
from agentcore._kernel import current_task
from agentcore._runtime.blueprint import unknown_node
from agentcore._runtime.tasks.scope import call_chain
from agentcore._types.controls import Command, Send
from agentcore._types.suggestions import suggest
from agentcore.constants import END, START
from agentcore.errors import InvalidUpdateError


class ResultReader:
    """Reads one node's results. `keys` are those of the state, or None if it takes any."""

    def __init__(self, node: str, keys: Collection[str] | None) -> None:
        self._node = node
        self._keys = keys
        self._is_root = keys is not None and ROOT in keys
        self._warned: set[object] = set()

    def interpret(self, result: Any) -> Outcome:
        """The writes and the targets that a result stands for. Raises InvalidUpdateError."""
        if type(result) is dict and not self._is_root:
            return Outcome(list(result.items()), [])
        if type(result) is Command and result.graph is None and not result.wait:
            return Outcome(self._writes(result.update), _targets(result.goto))
        if isinstance(result, Outcome):
            return result
        writes: list[tuple[str, Any]] = []
        targets: list[str | Send] = []
        exits: list[Command[Any]] = []
        waits = False
        for command in self._as_commands(result):
            if command.graph == Command.PARENT:
                exits.append(dataclasses.replace(command, graph=None))
            else:
                writes += self._writes(command.update)
                targets += _targets(command.goto)
                waits |= command.wait
        if waits:
            for task in call_chain(current_task.get()):
                task.run.journal.expect_wait()
        return Outcome(writes, targets, (), waits, exits or None)

    def drop(self, key: object) -> None:
        """Warn, once for each key, that the node returned a key which the state lacks."""
        if key not in self._warned:
            self._warned.add(key)
            message = (
                f"Node {self._node!r} returned the key {key!r}, which the state lacks, so it is dropped."
            )
            warnings.warn(f"{message} {suggest(key, self._keys or ())}", stacklevel=2)

    def _as_commands(self, result: Any) -> list[Command[Any]]:
        """Any form of result, as Commands. A name alone is a goto, and `(update, name)` is both."""
        if isinstance(result, Command):
            return [result]
        if isinstance(result, Send):
            return [Command(goto=result)]
        if isinstance(result, (list, tuple)) and any(isinstance(item, Command) for item in result):
            return [command for item in result for command in self._as_commands(item)]
        if not self._is_root and self._node != START:
            if isinstance(result, str):
                return [Command(goto=result)]
            if _is_pair(result):
                update, goto = result
                if isinstance(goto, str) and not isinstance(update, str):
                    return [Command(update=update, goto=goto)]
        if not self._is_root and isinstance(result, (list, tuple)) and not hasattr(result, "_fields"):
            raise self._invalid(result)
        return [Command(update=result)]

    def _writes(self, update: Any) -> list[tuple[str, Any]]:
        """An update as `(key, value)` pairs."""
        if update is None:
            return []
        if self._is_root:
            return [(ROOT, update)]
        if isinstance(update, (dict, Mapping)):
            return list(update.items())
        if (names := _field_names(update)) is not None:
            return [
                (name, getattr(update, name)) for name in names if self._keys is None or name in self._keys
            ]
        if isinstance(update, (list, tuple)) and all(map(_is_pair, update)):
            return list(update)
        raise self._invalid(update)

    def _invalid(self, result: object) -> InvalidUpdateError:
        source = "The input" if self._node == START else f"The result of node {self._node!r}"
        return InvalidUpdateError(
            f"Expected dict, got {result!r:.200}. "
            f"{source} must be a dict of keys, an instance of a schema or a Command."
        )


def _is_pair(value: object) -> bool:
    return type(value) is tuple and len(value) == 2


def _field_names(instance: Any) -> list[str] | None:
    """The fields that an instance of a schema writes, or None if it is no such instance."""
    cls = type(instance)
    if fields := getattr(cls, "__pydantic_fields__", None):
        # A field that is None only because nobody set it is no write.
        given = instance.model_fields_set
        return [
            name
            for name, field in fields.items()
            if name in given or field.default is not None or getattr(instance, name) is not None
        ]
    names = (name for base in reversed(cls.__mro__) for name in getattr(base, "__annotations__", ()))
    return [name for name in dict.fromkeys(names) if hasattr(instance, name)] or None


def _targets(goto: Any) -> list[str | Send]:
    """A Command's `goto` as a list, without END."""
    if isinstance(goto, (str, Send)):
        return [] if goto == END else [goto]
    return [target for target in goto or () if target != END]


def resolve_route(
    router: str, path_map: Mapping[Any, str] | None, nodes: Collection[str], answer: Any
) -> list[str | Send]:
    """The nodes and the Sends that a router's answer starts."""
    choices: Iterable[Any] = answer if isinstance(answer, (list, tuple)) else [answer]
    targets = []
    for choice in choices:
        if isinstance(choice, Send):
            if choice.node == END:
                raise InvalidUpdateError(f"The router {router!r} cannot Send to END. Return END itself.")
        elif path_map is not None and choice in path_map:
            choice = path_map[choice]
        elif choice is None or choice == START:
            raise ValueError(
                f"The router {router!r} returned {choice!r}. It must return a node, END, a Send or a list."
            )
        elif path_map is not None:
            raise KeyError(
                f"The router {router!r} returned {choice!r}, which its path map lacks. "
                + suggest(choice, path_map)
            )
        name = choice.node if isinstance(choice, Send) else choice
        if name != END:
            if not isinstance(name, str) or name not in nodes:
                raise unknown_node(name, nodes, f"The router {router!r}")
            targets.append(choice)
    return targets
