"""A graph in the form that the kernel reads. The builder makes it, and nothing changes it afterwards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from agentcore._journal.values.keys import KNOWLEDGE, ROOT
from agentcore._kernel import KnowledgeBase, current_task
from agentcore._runtime.tasks.ids import fingerprint
from agentcore._types.controls import Command, Overwrite, Send
from agentcore._types.suggestions import suggest
from agentcore.constants import END
from agentcore.errors import GraphInterrupt, InvalidUpdateError, ParentCommand, UnknownNodeError

if TYPE_CHECKING:
    from agentcore._journal.log.entries import Outcome
    from agentcore._kernel import KnowledgeFilter, Task
    from agentcore._runtime.executable import Executable
    from agentcore._types.policies import RetryPolicy, TracePolicy
    from agentcore._types.timeouts import Limits

Lifetime = Literal["step", "run", "thread"]
"""How long a key keeps a value: for the next step, in memory until the run stops, or for good."""


class Key(NamedTuple):
    """One key of the state."""

    name: str
    reducer: Callable[[Any, Any], Any] | None = None
    initial: Callable[[], Any] | None = None
    prepare: Callable[[Any, Any, str, Any], Any] | None = None
    """Given an update, the key's value, and the writer's activation and Run, returns the update to keep."""
    lifetime: Lifetime = "thread"


def with_patch(knowledge: KnowledgeBase, patch: KnowledgeBase) -> KnowledgeBase:
    """A copy of `knowledge` that has the patch's records too."""
    merged = knowledge.copy()
    merged.merge(patch)
    return merged


def _only_a_patch(update: Any, knowledge: Any, activation: str, run: object) -> KnowledgeBase:
    if type(update) is not KnowledgeBase:
        raise InvalidUpdateError(
            f"The key {KNOWLEDGE!r} is reserved. Write through runtime.intelligence or runtime.knowledge."
        )
    return update


KNOWLEDGE_KEY = Key(KNOWLEDGE, with_patch, prepare=_only_a_patch)
"""Every graph has this hidden key. It has no value, and so no cost, until a task writes a record."""


class View(NamedTuple):
    """The part of the state that one schema shows."""

    keys: tuple[int, ...]
    is_open: bool = False
    """It also shows the keys that no schema declares."""
    is_root: bool = False
    """It is the value of its one key, not a dict."""
    build: Callable[..., Any] | None = None
    """Makes an instance from the keys."""
    managed: tuple[tuple[str, bool], ...] = ()
    """Keys that hold the remaining steps or, if flagged, whether this is the last."""


class Callee(NamedTuple):
    """How to call a node or a router. Its input is the first argument, and the providers give the rest."""

    function: Callable[..., Any]
    coroutine_function: Callable[..., Any] | None = None
    """What an async run awaits. Without one, it calls `function` on the event loop."""
    providers: tuple[Callable[[Task], Any] | None, ...] = ()
    """None stands for the config, which the kernel builds."""
    keywords: tuple[str, ...] | None = None
    """The names of the last providers, which are passed by keyword."""


class Router(NamedTuple):
    """A conditional edge: a function that names the nodes to run next."""

    call: Callee
    view: int
    sees_undeclared: bool
    targets: dict[Any, int | None]
    """The node for each plain answer, or None for END."""
    resolve: Callable[[Any], Sequence[str | Send]]
    """Reads any other answer."""
    name: str
    is_runnable: bool
    """It is a runnable, which tells callbacks of itself."""


class Node(NamedTuple):
    """One node, with its routers and its policies."""

    name: str
    action: Callee | None
    """None for START, which only routes, and which streams don't show."""
    view: int
    routers: tuple[Router, ...]
    interpret: Callable[[Any], Outcome]
    """Reads a result. If the state has keys, the kernel itself reads None, a dict and a plain Command."""
    drop: Callable[[Any], None] | None
    """Is told of a returned key that the state lacks."""
    triggers: tuple[str, ...]
    path: tuple[str, ...]
    metadata: dict[str, Any] | None = None
    deferral: int = 0
    retry_policies: tuple[RetryPolicy, ...] = ()
    find_retry: Callable[[Exception], int | None] | None = None
    error_handler: int | None = None
    limits: Limits | None = None
    merge: Callable[[str, Any, Any], Any] | None = None
    """Lets branches write one plain key: takes its name, its value and a write."""
    session: Callable[[Any], str] | None = None
    """From a task's input, the session that it uses. Tasks of one session take turns."""
    kind: str = "compute"
    label: str | None = None
    """What the events of its subgraph call it, if not by its name."""
    find_subgraph: Callable[[], Executable | None] = lambda: None
    aliases: tuple[str, ...] = ()
    """The names that it had before, oldest first."""
    subscriptions: tuple[KnowledgeFilter, ...] = ()
    trace_policy: TracePolicy | None = None
    describe_input: Callable[[Any], Any] | None = None
    """Makes what callbacks are told of its input, if not the input itself."""

    @property
    def stored_name(self) -> str:
        """Its first name. Journals keep to that, since the ids of its tasks and effects derive from it."""
        return self.aliases[0] if self.aliases else self.name


class Blueprint:
    """A whole graph. The kernel knows keys, views and nodes by their index, and node 0 takes the input."""

    command_type = Command
    send_type = Send
    overwrite_type = Overwrite
    pause_type = GraphInterrupt
    exit_type = ParentCommand

    def __init__(
        self,
        keys: Iterable[Key],
        views: Iterable[View],
        nodes: Iterable[Node],
        edges: Iterable[tuple[int, int]],
        joins: Iterable[tuple[tuple[int, ...], int]],
        *,
        input_view: int,
        output_view: int,
        state_view: int,
        stored_view: int,
        last_nodes: Iterable[int] = (),
    ) -> None:
        self.keys = tuple(keys)
        self.views = tuple(views)
        self.nodes = tuple(nodes)
        self.edges = tuple(edges)
        self.joins = tuple(joins)
        self._last_nodes = tuple(last_nodes)
        """Those that have an edge to END, of which the kernel needs to know nothing."""
        self.input_view = input_view
        self.output_view = output_view
        self.state_view = state_view
        self.stored_view = stored_view
        """Every key, with those that only the runtime sees."""
        self.key_ids = {key.name: index for index, key in enumerate(self.keys)}
        self.step_keys = frozenset(key.name for key in self.keys if key.lifetime == "step")
        self.run_keys = frozenset(key.name for key in self.keys if key.lifetime == "run")
        self.node_names = [node.name for node in self.nodes[1:]]
        self.node_ids = {name: i for i, node in enumerate(self.nodes) for name in (*node.aliases, node.name)}
        self.is_open = any(view.is_open for view in self.views)
        self.hidden_keys = self.key_ids.keys() - {self.keys[key].name for key in self.views[state_view].keys}
        self.has_partial_views = len(self.views) > 2  # More than the state's and the stored one.
        self.knowledge_key = self.key_ids[KNOWLEDGE]
        subscribers = [node for node in self.nodes if node.subscriptions]
        self.wake = partial(_woken, subscribers) if subscribers else None
        self.start_computes = self.nodes[0].action is not None
        self.starts_plainly = not (self.start_computes or self.nodes[0].routers)
        """Whether taking the input calls no node and no router."""
        self.takes_dicts = not self.views[state_view].is_root

    @cached_property
    def edges_from(self) -> dict[str, list[str]]:
        """Where each node's edges and joins lead, with END. All names are the stored ones."""
        names = [node.stored_name for node in self.nodes]
        joined = ((source, target) for sources, target in self.joins for source in sources)
        targets: dict[str, list[str]] = {name: [] for name in names}
        for source, target in (*self.edges, *joined):
            targets[names[source]].append(names[target])
        for source in self._last_nodes:
            targets[names[source]].append(END)
        return targets

    def node_id(self, name: object) -> int:
        """The index of the node with that name or alias. Raises UnknownNodeError."""
        if isinstance(name, str) and name in self.node_ids:
            return self.node_ids[name]
        if (task := current_task.get()) and task.run.graph._blueprint.node_ids is self.node_ids:
            raise unknown_node(name, self.node_names, f"Node {task.node.name!r} gave a name or a goto, which")
        error = unknown_node(name, self.node_names, "The saved thread, or the call,")
        raise UnknownNodeError(f"{error} If it was renamed, give the new node aliases=[{name!r}].")

    def join_id(self, sources: Sequence[str], target: str) -> int:
        """The index of the edge from all of `sources` to `target`. Raises UnknownNodeError."""
        wanted = (set(map(self.node_id, sources)), self.node_id(target))
        for index, (join_sources, join_target) in enumerate(self.joins):
            if (set(join_sources), join_target) == wanted:
                return index
        raise UnknownNodeError(
            f"The saved thread waits at the edge {list(sources)} -> {target!r}, which this graph lacks. "
            "Add the edge again, or continue the thread with the graph that saved it."
        )

    def same_send(self, left: Send, right: Send) -> bool:
        """Whether two Sends to one node are the same work. The kernel asks after an edit."""
        return fingerprint(left.arg) == fingerprint(right.arg)

    def conflict(self, key: str, overwrites: bool) -> InvalidUpdateError:
        """The error that the kernel raises when a step's writes to a key cannot be combined."""
        if overwrites:
            return InvalidUpdateError(
                f"At key {key!r}: two tasks of one step each gave an Overwrite. Let only one."
            )
        return InvalidUpdateError(
            f"At key {key!r}: one step wrote it more than once. "
            "To combine them, give the key a reducer, as in Annotated[list, operator.add]."
        )

    def input_writes(self, input: Any) -> list[Sequence[Any]]:
        """The writes of the start node. They are not stored, since the input says as much."""
        view = self.views[self.input_view]
        names = {self.keys[index].name for index in view.keys}
        return [write for write in self.nodes[0].interpret(input).writes if view.is_open or write[0] in names]

    def prepared(
        self, writes: Iterable[Sequence[Any]], state: Mapping[str, Any], activation: str, run: object
    ) -> list[list[Any]]:
        """Writes that no task makes, after each key's `prepare`, which the kernel gives to those of tasks."""
        preparers = {key.name: key.prepare for key in self.keys if key.prepare}

        def prepare(key: str, value: Any) -> Any:
            if overwrite := _as_overwrite(value):
                return Overwrite(preparers[key](overwrite.value, state.get(key), activation, run))
            return preparers[key](value, state.get(key), activation, run)

        return [[key, prepare(key, value) if key in preparers else value] for key, value in writes]

    def public(self, writes: Iterable[Sequence[Any]]) -> list[Sequence[Any]]:
        """Those of the `[key, value]` pairs that callers may see."""
        return [write for write in writes if write[0] not in self.hidden_keys]

    def narrower_output(self) -> list[str] | None:
        """The keys of the output's schema, if that leaves out some of the state's."""
        output = self.views[self.output_view]
        if output.is_root or output.is_open or set(output.keys).issuperset(self.views[self.state_view].keys):
            return None
        return [self.keys[key].name for key in output.keys]

    def unwrap(self, view: int, values: dict[str, Any]) -> Any:
        """What `Machine.read` gave, as callers see it."""
        return values.get(ROOT) if self.views[view].is_root else values


def _as_overwrite(value: Any) -> Overwrite | None:
    """The Overwrite that a write is, or that it spells as a dict."""
    match value:
        case {"__overwrite__": new, **rest} | {"type": "__overwrite__", "value": new, **rest} if not rest:
            return Overwrite(new)
    return value if isinstance(value, Overwrite) else None


def _woken(subscribers: Iterable[Node], before: KnowledgeBase | None, after: KnowledgeBase) -> list[str]:
    """The nodes that subscribe to knowledge which a step has changed."""
    earlier = before or KnowledgeBase()
    return [
        node.name
        for node in subscribers
        if any(after.has_changed(wanted, earlier) for wanted in node.subscriptions)
    ]


def unknown_node(name: object, known: Iterable[str], referrer: str) -> UnknownNodeError:
    """The error for a name that is no node's. `referrer` says where the name came from."""
    if (word := str(name).upper()) in ("START", "END"):
        return UnknownNodeError(
            f"{referrer} names the unknown node {name!r}. Import {word} from agentcore.graph."
        )
    return UnknownNodeError(f"{referrer} names the unknown node {name!r}. {suggest(name, known)}")
