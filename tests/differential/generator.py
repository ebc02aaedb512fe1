"""Makes a graph from a seed, and then one operation at a time, to suit the state that the thread is in."""

import random
from dataclasses import replace

from .operations import RECURSION_LIMIT, Call, Command, Edit, Input
from .programs import END, START, Edge, Graph, Node, Route, Router, Target

NAMES = ("B", "a10", "a2", "c", "d", "E")  # Their order as strings is not the natural one.
MODES = ("values", "updates", "custom", "tasks", "checkpoints", "debug")


class Generator(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def maybe(self, probability, value):
        return value if self.chance(probability) else None

    def some(self, items, probability):
        return tuple(item for item in items if self.chance(probability))

    def graph(self):
        graph = self._graph("", ())
        return replace(graph, checkpointer=self.maybe(0.9, True), is_async=self.chance(0.15))

    def _graph(self, prefix, parent_names):
        """The nodes are in a row. Edges and Sends go forward, so only routers and gotos make loops."""
        names = [prefix + name for name in self.sample(NAMES, self.randint(*((1, 3) if prefix else (2, 6))))]
        schema = "Private" if prefix and self.chance(0.7) else "State"
        edges, routers = [], []
        for index, name in enumerate(names):
            earlier = names[:index]
            if index >= 2 and self.chance(0.25):
                edges.append(Edge(tuple(self.sample(earlier, self.randint(2, min(index, 3)))), name))
            elif index == 0 or self.chance(0.85):
                edges.append(Edge((self.choice([START, *earlier, *earlier[-1:]]),), name))
            if earlier and self.chance(0.12):
                edges.append(Edge((self.choice(earlier),), name))
            if self.chance(0.25):
                routers.append(Router(name, self._routes(names, index + 1)))
            elif self.chance(0.1):
                edges.append(Edge((name,), END))
        if self.chance(0.15):
            routers.append(Router(START, self._routes(names, 0)))
        return Graph(
            tuple(self._node(names, index, schema, parent_names) for index in range(len(names))),
            tuple(edges),
            tuple(routers),
            schema,
            checkpointer=self.choice([None, None, True, False]),
            before=self.some(names, 0.05),
            after=self.some(names, 0.05),
        )

    def _routes(self, names, first_ahead):
        def target():
            ahead = names[first_ahead:]
            if ahead and self.chance(0.7):
                return Target(self.choice(ahead), is_send=self.chance(0.5))
            return Target(self.choice(names))

        sizes = [self.choice([1, 1, 2, 3]), *(self.choice([0, 0, 1]) for _ in range(self.randint(1, 2)))]
        self.shuffle(sizes)
        return tuple(Route(tuple(target() for _ in range(size))) for size in sizes)

    def _node(self, names, index, schema, parent_names):
        name = names[index]
        node = Node(name, defer=self.chance(0.1))
        if self.chance((0.15, 0.1, 0)[name.count("_")]):
            subgraph = self._graph(f"{name}_", names)
            node = replace(node, subgraph=subgraph, calls=self.choice([0, 0, 0, 1, 1, 2]))
            if not node.calls:
                return node
        node = replace(
            node,
            writes=self._writes(schema),
            questions=self.choice([1, 1, 1, 2]) if self.chance(0.2) else 0,
            fails=self.chance(0.07),
            streams=self.chance(0.3),
        )
        if parent_names and self.chance(0.08):
            routes = (Route((Target(self.choice(parent_names)),)), Route())
            return replace(node, exits=True, writes=self.some(("log", "total"), 0.8), gotos=routes)
        return replace(node, gotos=self._routes(names, index + 1)) if self.chance(0.15) else node

    def _writes(self, schema="State"):
        if self.chance(0.08):
            return ()
        odds = {"log": 0.9, "total": 0.8, "overwrite": 0.04}
        odds |= {"own": 0.8} if schema == "Private" else {"last": 0.12}
        return tuple(key for key, probability in odds.items() if self.chance(probability))

    def script(self, graph, look):
        """`look()` gives the thread's latest Sight, so most operations make sense when their turn comes."""
        for _ in range(self.randint(3, 7) if graph.checkpointer else 2):
            sight = look()
            if not sight.history:
                yield (
                    self._edit(graph, sight)
                    if graph.checkpointer and self.chance(0.05)
                    else self._start(graph)
                )
            elif self.chance(0.17):
                yield self._edit(graph, sight)
            elif self.chance(0.12 if sight.state.tasks else 0.4):
                input = self.choice([None, None, None, None, Input(2), self._command(graph)])
                yield self._call(graph, input, at=self.randrange(len(sight.history)))
            else:
                yield self._call(graph, self._next_input(graph, sight.state))

    def _start(self, graph):
        return self._call(graph, self.maybe(0.98, Input(self.randrange(6))))

    def _next_input(self, graph, state):
        if self.chance(0.08):
            return self._command(graph)
        if self.chance(0.08 if state.tasks else 0.9):
            return Input(self.randrange(6))
        if not self.chance(0.9 if state.interrupts else 0.1):
            return None
        count = len(state.interrupts)
        to = (
            (self.some(range(count), 0.7) or (0,)) if count and self.chance(0.9 if count > 1 else 0.3) else ()
        )
        command = self._command(graph) if self.chance(0.12) else Command()
        return replace(command, answer=f"yes{self.randrange(100)}", to=to)

    def _command(self, graph):
        goto = (Target(self.choice(graph.names), is_send=self.chance(0.3)),) if self.chance(0.5) else ()
        return Command(writes=() if goto and self.chance(0.5) else ("log", "total"), goto=goto)

    def _call(self, graph, input, at=None):
        return Call(
            input,
            modes=tuple(self.sample(MODES, self.choice([0, 0, 1, 1, 2, 3]))),
            subgraphs=self.chance(0.5),
            version=self.maybe(0.15, "v2"),
            durability=self.choice([None, None, None, "sync", "async", "exit"]),
            limit=self.randint(1, 4) if self.chance(0.1) else RECURSION_LIMIT,
            before=self.some(graph.names, 0.02),
            after=self.some(graph.names, 0.02),
            at=at,
            outage=self.chance(0.5),
            is_async=self.chance(0.2),
        )

    def _edit(self, graph, sight):
        edit = Edit(self._writes(), is_async=self.chance(0.2))
        paused = (
            [task.name for task in sight.state.tasks if task.state and task.state.tasks]
            if sight.state
            else []
        )
        if paused and self.chance(0.6):
            name = self.choice(paused)
            subgraph = graph.find(name).subgraph
            as_node = self.maybe(0.5, self.choice(subgraph.names))
            return replace(edit, writes=self._writes(subgraph.schema), inside=name, as_node=as_node)
        if sight.history and self.chance(0.3):
            edit = replace(edit, at=self.randrange(len(sight.history)))
        if self.chance(0.07):
            return replace(edit, writes=(), as_node=END)
        return replace(edit, as_node=self.maybe(0.6, self.choice([START, *graph.names, *graph.names])))
