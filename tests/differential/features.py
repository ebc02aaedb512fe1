"""What a case exercised. Only operations that were compared count, and only nodes that ran."""

from .programs import START
from .turns import is_finished

_CHECKPOINTERS = {None: "inherited checkpointer", True: "checkpointer=True", False: "checkpointer=False"}


def features_of(verdict):
    return {name for turn in verdict.turns for name, occurred in _features(turn) if occurred}


def _features(turn):
    yield from _of_edit(turn) if turn.edit else _of_call(turn)
    yield "no checkpointer", not turn.graph.checkpointer
    edges = [edge for graph in turn.graph.graphs() for edge in graph.edges]
    routed = {router.source for graph in turn.graph.graphs() for router in graph.routers}
    for task in turn.tasks:
        yield "router", task.name in routed and task.name != START and task.outcome == "done"
        if task.name == START:
            continue
        node, past = turn.graph.find(task.name), [each for each in turn.tasks if each.ended < task.started]
        finished = {each.name for each in past if each.namespace == task.namespace}
        joins = [edge.sources for edge in edges if edge.target == node.name and len(edge.sources) > 1]
        yield "parallel branches", turn.siblings(task)
        yield "loop", any(each.name == task.name and each.step < task.step for each in past)
        yield "join", any(finished.issuperset(sources) for sources in joins)
        yield "Send", task.is_send
        yield "deferred node", node.defer and not task.is_send
        yield "interrupt()", node.questions and task.outcome == "paused"
        yield "failing node", node.fails and isinstance(task.signal, ConnectionError)
        yield "Command(graph=PARENT)", task.outcome == "exited"
        if task.outcome == "done":
            yield "Command(goto=)", node.gotos
            yield "reducer", {"log", "total"} & {*node.writes}
            yield "plain key", "last" in node.writes
            yield "Overwrite", "overwrite" in node.writes
        if node.subgraph:
            place = "called in a node" if node.calls else "as a node"
            yield f"subgraph {place}, {_CHECKPOINTERS[node.subgraph.checkpointer]}", turn.graph.checkpointer
            yield "subgraph in a subgraph", task.namespace
            yield "subgraph paused", task.outcome == "paused"


def _of_call(turn):
    call, state, error = turn.call, turn.after.state, type(turn.after.error).__name__
    yield "async" if call.is_async or turn.graph.is_async else "sync", True
    yield "invoke", not call.modes
    yield from ((f"stream {mode}", True) for mode in call.modes)
    yield (
        "stream with subgraphs",
        call.modes and call.subgraphs and any(task.namespace for task in turn.tasks),
    )
    yield "version v2", call.version
    yield f"durability {call.durability}", call.durability and turn.graph.checkpointer
    yield "recursion limit", error == "GraphRecursionError"
    yield "conflicting writes", error == "InvalidUpdateError"
    yield "breakpoint", state and state.next and not turn.after.error and not turn.having("paused")
    yield "new input on a used thread", turn.before.history and not turn.continues
    yield "fork from history", call.at is not None
    yield "continue with None", call.input is None and turn.pending
    yield "continue after a failure", turn.continues and any(task.error for task in turn.pending)
    yield (
        "continue beside finished tasks",
        turn.continues and not turn.is_addressed and any(map(is_finished, turn.pending)),
    )
    yield "bare answer", turn.answers_bare
    yield "answer by id", turn.answers and turn.command.to
    yield "Command as input", turn.steers


def _of_edit(turn):
    if not turn.after.error:
        yield "edit", True
        yield "edit of an older checkpoint", not turn.is_at_head
        yield "edit inside a subgraph", turn.edit.inside
