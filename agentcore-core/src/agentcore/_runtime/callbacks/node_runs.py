"""The entries that a traced run's nodes and routers get, and the program that makes them.

A traced run has a program of its own, in which each call is wrapped. So other runs pay nothing for it.
"""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables.config import _set_config_context

from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._kernel import TASK_DONE, Program, Task, current_task
from agentcore._runtime.blueprint import Blueprint, Callee, Node, Router
from agentcore._runtime.callbacks.chain_runs import ChainRun
from agentcore._runtime.executable import Executable
from agentcore._runtime.settings import for_children
from agentcore.errors import RunCancelled

_HIDDEN = "langsmith:hidden"


class NodeRuns:
    """Listens to a traced run's machine, and has an entry for each attempt that is under way.

    An attempt's entry lasts until its task settles, so it covers the routers, and a result that is refused.
    """

    def __init__(self, graph: Executable, callbacks: BaseCallbackManager, *, is_async: bool) -> None:
        if graph._traced_program is None:
            graph._traced_program = _traced_program(graph._blueprint)
        self.program = graph._traced_program
        self._callbacks = callbacks
        self._is_inline = graph._is_inline
        self._loop = asyncio.get_running_loop() if is_async else None
        self._open: dict[str, ChainRun] = {}
        self._endings: list[asyncio.Task[None]] = []

    async def enter_node(self, task: Task, input: Any) -> Any:
        """Start the attempt's entry, and return the config under which its node runs."""
        node_run = await self._start(task, input)
        return _enter(task, node_run.child("seq:step:1"))

    async def enter_router(self, task: Task, router: Router, input: Any) -> tuple[ChainRun | None, Any]:
        """Start a router's entry, unless it makes its own. Returns that, and the router's config."""
        node_run = self._open.get(task.id)
        if node_run is None:  # START, or a node whose subgraph has left it with a command.
            node_run = await self._start(task, input if task.result is None else task.result)
        steps_before = 2 if task.node.action else 1  # As LangGraph counts: the node, and its writes.
        position = steps_before + [each.name for each in task.node.routers].index(router.name) + 1
        callbacks = node_run.child(f"seq:step:{position}")
        if router.is_runnable:
            return None, _enter(task, callbacks)
        router_run = ChainRun(callbacks, router.name)
        async with router_run.failing():
            await router_run.start(input)
        return router_run, _enter(task, router_run.child())

    async def _start(self, task: Task, input: Any) -> ChainRun:
        self._fail(task.id, task.signal or RunCancelled())  # An earlier attempt, whose result was refused.
        await self.flush()
        node = task.node
        config = task.run.machine.config_of(task)
        callbacks = self._callbacks.copy()
        if not self._is_inline:
            callbacks.add_tags([f"graph:step:{task.step}"], inherit=False)
        callbacks.add_tags(config["tags"] if node.action else [*config["tags"], _HIDDEN])
        callbacks.add_metadata(config["metadata"])
        node_run = self._open[task.id] = ChainRun(callbacks, node.name, node.trace_policy)
        await node_run.start(node.describe_input(input) if node.describe_input else input)
        return node_run

    @contextmanager
    def attempting(self, task: Task) -> Iterator[None]:
        """End the attempt's entry if the block raises. A task that is retried does not settle."""
        try:
            yield
        except BaseException as error:
            self._fail(task.id, error)
            raise

    def on_settle(self, task: Task) -> None:
        if self._loop is None and task.id in self._open:
            # A handler may undo what it did to the context at the start, as OpenTelemetry's do.
            task.context.run(self._settle, task)
        else:
            self._settle(task)

    def _settle(self, task: Task) -> None:
        if task.status != TASK_DONE:
            self._fail(task.id, task.signal)
        elif node_run := self._open.pop(task.id, None):
            node_run.show_chunk(task.result)
            self._send(node_run.end(task.result))

    async def close(self) -> None:
        """End the entries of the tasks that the run has left behind."""
        for task_id in list(self._open):
            self._fail(task_id, RunCancelled())
        await self.flush()

    async def flush(self) -> None:
        """Wait until the handlers have heard of every ending so far."""
        while self._endings:
            ending = self._endings[0]
            try:
                await asyncio.shield(ending)
            finally:
                if ending.done() and ending in self._endings:
                    self._endings.remove(ending)

    def _fail(self, task_id: str, error: BaseException) -> None:
        if node_run := self._open.pop(task_id, None):
            self._send(node_run.fail(error))

    def _send(self, ending: Coroutine[Any, Any, None]) -> None:
        """Tell the handlers now, or in an async run as soon as the loop can: the kernel cannot await."""
        if self._loop is None:
            run_unsuspended(ending)
        elif self._loop.is_closed():
            ending.close()
        else:
            self._endings.append(self._loop.create_task(ending))


def _enter(task: Task, callbacks: BaseCallbackManager) -> Any:
    """The task's config with these callbacks, which is also what the attempt's context has from now on."""
    config: Any = for_children(task.run.machine.config_of(task), task.run.with_own_handlers(callbacks))
    _set_config_context(config)
    return config


def _traced_program(blueprint: Blueprint) -> Program:
    traced = copy.copy(blueprint)
    traced.nodes = tuple(map(_traced_node, blueprint.nodes))
    return Program(traced)


def _traced_node(node: Node) -> Node:
    routers = tuple(router._replace(call=_traced(router.call, router)) for router in node.routers)
    return node._replace(action=node.action and _traced(node.action), routers=routers)


def _traced(call: Callee, router: Router | None = None) -> Callee:
    """The call of a node or of a router, inside its entry, and with that entry's config."""
    keywords = call.keywords or ()

    async def perform(is_async: bool, input: Any, provided: tuple[Any, ...]) -> Any:
        task = current_task.get()
        assert task is not None and task.run.terms.node_runs is not None
        node_runs = task.run.terms.node_runs
        with node_runs.attempting(task):
            if router:
                own_run, config = await node_runs.enter_router(task, router, input)
            else:
                own_run = None
                config = await node_runs.enter_node(task, input)
            values = [value if made else config for made, value in zip(call.providers, provided, strict=True)]
            positional = values[: len(values) - len(keywords)]
            named = dict(zip(keywords, values[len(positional) :], strict=True))
            async with own_run.failing() if own_run else nullcontext():
                if is_async and call.coroutine_function:
                    result = await call.coroutine_function(input, *positional, **named)
                else:
                    result = call.function(input, *positional, **named)
            if own_run:
                await own_run.end(result)
            return result

    return Callee(
        lambda input, *provided: run_unsuspended(perform(False, input, provided)),
        lambda input, *provided: perform(True, input, provided),
        call.providers,
    )
