"""Where AgentCore differs from LangGraph on purpose. Each docstring is the difference, as users are told it.

A rule knows its situation from the case and from what LangGraph did, never from what AgentCore did. It
leaves out as little as it can:

    mask  a field is not compared, and the case goes on
    skip  the operation is not performed, and the case goes on
    last  the operation's result and stream are compared, but not the thread after it, and the case ends
    cut   the case ends with the operation before
"""

from itertools import takewhile

from .operations import Input
from .programs import END, START
from .turns import id_of, is_finished, is_send, snapshots_in

RULES = {"mask": [], "skip": [], "last": [], "cut": []}
mask, skip, last, cut = (rules.append for rules in RULES.values())


def first(kind, turn):
    return next((rule for rule in RULES[kind] if rule(turn)), None)


# Answers


@skip
def answer_needs_a_question(turn):
    """A resume that fits no open question, on a thread that is not at a breakpoint or freshly edited,
    raises ResumeError. LangGraph ignores it, or keeps it for a later question."""
    if not turn.answers or (turn.start and turn.start.interrupts):
        return False
    return not turn.pending or turn.earlier_changes()[-1].after.error


@skip
def answer_after_an_edit_is_unambiguous(turn):
    """After an edit, a bare answer is taken only if the edited step had one question and no answer yet.
    Otherwise it raises ResumeError: continue with None first. LangGraph gives it to the first to ask."""
    edits = takewhile(lambda each: each.edit, reversed(turn.earlier_changes())) if turn.answers_bare else ()
    return any(
        any(each.answers for each in edit.earlier_here()) or len(edit.start.interrupts) > 1
        for edit in edits
        if edit.start
    )


@skip
def answer_is_used_once(turn):
    """An answer is used once. LangGraph gives a bare answer to the next question too, if the same step is
    continued with None or with an answer by id."""
    resumes_otherwise = turn.continues and not turn.forks and not turn.answers_bare
    return resumes_otherwise and any(each.answers_bare for each in turn.earlier_here())


@skip
def answer_can_be_corrected(turn):
    """When a node fails after an answer, a new answer replaces it. LangGraph replays the old one."""
    has_failed = any(task.error for task in turn.pending)
    return turn.answers and has_failed and any(each.answers for each in turn.earlier_here())


@skip
def answer_goes_to_its_question(turn):
    """A bare answer goes to the open question. In LangGraph, any task of the step that asks first takes it:
    one that a goto adds, or one that was at a breakpoint or had failed."""
    if not (turn.answers_bare and turn.start) or len(turn.start.interrupts) > 1:
        return False
    steps = [
        [task.name for task in state.tasks if not is_finished(task)] for state in snapshots_in(turn.start)
    ]
    steps[0] += (target.node for target in turn.gotos)
    return any(sum(_can_ask(turn, name) for name in step) > 1 for step in steps)


@skip
def answer_reaches_an_unsaved_subgraph(turn):
    """An answer by id reaches a question inside a `checkpointer=False` subgraph. LangGraph asks again."""
    if not (turn.answers and turn.command.to):
        return False
    return any(_is_unsaved(turn, question.value[0]) for question in turn.start.interrupts)


@skip
def answer_outlasts_an_unsaved_subgraph(turn):
    """When a `checkpointer=False` subgraph restarts, it gets its earlier answers again. LangGraph gives the
    new answer to its first question."""
    answered = (node for each in turn.earlier_here() if each.answers for node in each.nodes_run())
    return turn.answers and any(node.questions and _is_unsaved(turn, node.name) for node in answered)


@last
def answered_question_is_closed(turn):
    """If a subgraph gets past its question, and then fails or stops at a breakpoint, `get_state` no longer
    lists the question. LangGraph still does."""
    asked = {task.id for each in turn.earlier for task in each.having("paused") if task.questions}
    stopped = turn.having("failed") + [task for task in turn.having("paused") if not task.questions]
    return any(task.id in asked and turn.graph.find(task.name).subgraph for task in stopped)


@mask
def ambiguous_answer(turn, langgraph, agentcore):
    """A bare answer to several questions raises ResumeError, a subclass of LangGraph's RuntimeError."""
    if is_ambiguous := "multiple pending interrupts" in str(turn.after.error):
        langgraph["error"] = "ResumeError"
    return is_ambiguous


# Runs that did not finish


@skip
def same_input_continues(turn):
    """The input or the `Command` that an unfinished run was given, sent again, continues that run. LangGraph
    starts again, or applies the `Command` twice."""
    if not (turn.call and turn.call.input and turn.graph.checkpointer):
        return False
    has_failed = turn.last_call and turn.last_call.after.error
    is_unfinished = has_failed or (not turn.command and turn.before.state and turn.before.state.tasks)
    calls = [each.call for each in turn.earlier if each.call and each.call.input]
    latest = calls[-1:] if turn.command else [call for call in calls if isinstance(call.input, Input)][-1:]
    return is_unfinished and any(call.input == turn.call.input for call in latest)


@skip
def failure_passes_no_breakpoint(turn):
    """Only a breakpoint that a run has paused at is passed. After a failure, the next call stops at one that
    was not reported, and keeps those that the failed call gave. LangGraph goes past both."""
    failed = turn.failures_since_last_pause()
    if not (turn.continues and failed and turn.graph.checkpointer and turn.is_at_head):
        return False
    if any(each.call.before or each.call.after for each in failed):
        return True
    started = {task.name for each in failed for task in each.tasks if task.outcome == "failed"}
    due = {task.name for state in snapshots_in(turn.start) for task in state.tasks}
    due |= {target.node for target in turn.gotos}
    marked = {*turn.call.before, *(name for graph in turn.graph.graphs() for name in graph.before)}
    is_below = any(not task.questions for each in failed for task in each.having("paused"))
    return is_below or (due - started) & marked


# Edits and forks


@skip
def edit_keeps_finished_tasks(turn):
    """`update_state` in a partly finished step keeps the finished tasks: their writes go in before the
    edit's, and they don't run again. LangGraph drops them."""
    return turn.edit and turn.is_at_head and any(map(is_finished, turn.pending))


@skip
def edit_keeps_sends(turn):
    """`update_state` keeps pending Sends, unless it is as their node, as the node whose router made them,
    or as END. LangGraph drops them."""
    return turn.edit and turn.edit.as_node != END and any(map(is_send, turn.pending))


@skip
def edit_keeps_a_command(turn):
    """`update_state` keeps what an input `Command` wrote at that checkpoint. LangGraph drops it."""
    return turn.edit and not turn.edit.inside and any(each.steers for each in turn.earlier_here())


@skip
def edit_as_end_only_clears(turn):
    """`update_state(older_config, None, as_node=END)` only clears `next`. LangGraph also applies the
    results that the following step once had, and follows its edges."""
    return turn.edit and turn.edit.as_node == END and any(map(is_finished, turn.pending))


@cut
def edit_knows_the_last_node(turn):
    """`as_node` defaults to the one node that ran last, even after a join or on a fork of an input
    checkpoint. There LangGraph may call the update ambiguous."""
    if "Ambiguous update" not in str(turn.after.error):
        return False
    joined = {edge.target for graph in turn.graph.graphs() for edge in graph.edges if len(edge.sources) > 1}
    ran = {task.name for each in turn.earlier for task in each.tasks}
    return joined & ran or any(task.name == START for task in turn.pending)


@skip
def empty_edit_starts_a_thread(turn):
    """After an edit that writes and starts nothing on a new thread, None or a Command continues it.
    LangGraph takes the thread to be empty."""
    return turn.continues and turn.start and not turn.pending and turn.start.values == {"log": [], "total": 0}


@mask
def edit_shows_as_a_result(turn, *sides):
    """In history, an edit as a pending node is always that task's result. LangGraph shows none if the edit
    is empty or the checkpoint is an older one, and keeps the task's error."""
    edited = {
        (id_of(each.start), task.name)
        for each in turn.so_far
        if each.edit and not each.edit.inside and not each.after.error
        for task in each.pending
        if each.edit.as_node in (task.name, None) and not is_finished(task)
        if task.error or not each.edit.writes or not each.is_at_head
    }
    for checkpoint, snapshot in _histories(turn, sides):
        for task in snapshot["tasks"]:
            if (checkpoint, task["name"]) in edited:
                task.update(result=None, error=None)
    return edited


@mask
def edit_closes_questions(turn, *sides):
    """An edit inside a paused subgraph clears its questions from the parent's `interrupts` too. A bare
    resume still answers the node when it asks again."""
    edited = {checkpoint for each in turn.so_far for checkpoint in _questions_edited(each)}
    snapshots = [snapshot for checkpoint, snapshot in _histories(turn, sides) if checkpoint in edited]
    if id_of(turn.after.state) in edited:
        snapshots += (side["state"] for side in sides if side["state"])
    if turn.continues and id_of(turn.start) in edited:
        snapshots += (each for side in sides for each in _dicts(side["out"]) if "next" in each)
    for snapshot in snapshots:
        for each in (snapshot, *snapshot["tasks"]):
            each.pop("interrupts", None)
    return snapshots


@skip
def edit_retires_question_ids(turn):
    """After an edit inside a paused subgraph, an answer to the old id raises ResumeError, and that question
    no longer makes a bare answer ambiguous. LangGraph ignores the answer."""
    by_id = turn.answers and turn.start and (turn.command.to or len(turn.start.interrupts) > 1)
    return by_id and any(id_of(turn.start) in _questions_edited(each) for each in turn.earlier)


@skip
def head_is_not_repeated(turn):
    """Continuing from the config of the newest checkpoint, if an edit or a fork made it, keeps its finished
    tasks, its answers and its subgraphs' progress. LangGraph starts the step again, without forking."""
    if not (turn.continues and turn.is_addressed and not turn.forks):
        return False
    has_begun = (
        is_finished(task) or (task.state and task.state.metadata) for task in turn.before.state.tasks
    )
    return any(has_begun) or any(each.answers for each in turn.earlier_here())


@mask
def tasks_stream_in_one_order(turn, *sides):
    """A stream lists a step's nodes by name. Right after an edit or a fork, LangGraph lists them as
    added."""
    states = snapshots_in(turn.start) if turn.continues and turn.call.modes else ()
    if not any(state.metadata and state.metadata["source"] in ("update", "fork") for state in states):
        return False
    for chunks in (side["out"] for side in sides):
        for each in _dicts(chunks):
            if "next" in each:
                each.update(
                    next=sorted(each["next"]), tasks=sorted(each["tasks"], key=lambda task: task["name"])
                )
        places = [
            at for at, chunk in enumerate(chunks) if any({"triggers", "cached"} & {*d} for d in _dicts(chunk))
        ]
        for at, chunk in zip(places, sorted((chunks[at] for at in places), key=repr), strict=True):
            chunks[at] = chunk
    return True


# Commands as inputs


@skip
def goto_runs_a_deferred_node(turn):
    """An input `Command(goto=)` to a deferred node runs it once nothing else can run. LangGraph may return
    without running it."""
    return any(not target.is_send and _is_deferred(turn, target.node) for target in turn.gotos)


@skip
def goto_adds_to_sends(turn):
    """An input `Command(goto=Send(...))` adds to the pending Sends. In LangGraph it replaces them."""
    return any(target.is_send for target in turn.gotos) and any(map(is_send, turn.pending))


@skip
def goto_commits_after_the_input(turn):
    """With an input `Command(goto=)` at an input checkpoint, the saved input commits first. LangGraph sorts
    it among the nodes, under the name `__start__`."""
    return turn.gotos and any(task.name == START for task in turn.pending)


@last
def goto_shows_while_pending(turn):
    """`get_state` shows the tasks that an input `Command(goto=)` added, and their questions. LangGraph
    hides them, so a paused thread can look finished."""
    return turn.gotos and turn.graph.checkpointer and turn.stays


@mask
def goto_shows_in_history(turn, *sides):
    """History shows the tasks that an input `Command(goto=)` added to a checkpoint. LangGraph's does
    not."""
    steered = {id_of(each.start) for each in turn.so_far if each.gotos and not each.forks}
    snapshots = [snapshot for checkpoint, snapshot in _histories(turn, sides) if checkpoint in steered]
    for snapshot in snapshots:
        snapshot.update(next=(), tasks=(), interrupts=())
    return snapshots


@last
def command_is_saved_at_once(turn):
    """Under `durability="exit"`, an input Command's update and goto are saved on the checkpoint that they
    were given at. LangGraph saves them there only if the run makes no step."""
    return turn.steers and turn.call.durability == "exit" and not turn.forks and not turn.stays


# Steps and failures


@cut
def deferred_node_waits_for_sends(turn):
    """A deferred node waits for pending Sends. LangGraph runs it beside them, and often again
    afterwards."""
    steps = [[(each.name, each.is_send) for each in (task, *turn.siblings(task))] for task in turn.tasks]
    steps += (
        [(task.name, is_send(task)) for task in state.tasks] for state in snapshots_in(turn.after.state)
    )
    return any(
        any(sent for _, sent in step) and any(_is_deferred(turn, name) for name, sent in step if not sent)
        for step in steps
    )


@last
def deferred_node_waits_through_an_edit(turn):
    """After an edit, a deferred node still waits for a join or another deferred node that was already due.
    LangGraph releases it beside them."""
    if not turn.edit:
        return False
    due = {task.name for task in turn.pending}
    return any(
        due & {*state.next} and any(_is_deferred(turn, name) for name in {*state.next} - due)
        for state in snapshots_in(turn.after.state)
    )


@cut
def failure_spares_siblings(turn):
    """When a task fails, its sync siblings all run, their results are kept and streamed, and the first
    error is raised. In LangGraph that depends on timing. Async siblings are cancelled in both, wherever
    they are."""
    errors = [str(task.error) for state in snapshots_in(turn.after.state) for task in state.tasks]
    return any("CancelledError" in error for error in errors) or any(
        turn.call.is_async or turn.graph.is_async or other.ended > task.ended or other.outcome == "failed"
        for task in turn.having("failed")
        for other in turn.siblings(task)
    )


@cut
def conflict_loses_no_chunk(turn):
    """A task's chunks are streamed even if its writes then conflict with those of a task that finished
    before the resume. LangGraph drops them."""
    is_resumed_stream = turn.continues and turn.call.modes and any(map(is_finished, turn.pending))
    in_first_step = len(turn.after.history) == len(turn.before.history)
    return is_resumed_stream and in_first_step and "Can receive only one" in str(turn.after.error)


@last
def conflict_leaves_the_thread_readable(turn):
    """After two writes conflict, `get_state` shows the step as it was planned. In LangGraph it raises the
    conflict again or, under `durability="exit"`, shows the step half applied."""
    return turn.graph.checkpointer and "Can receive only one" in f"{turn.after.error} {turn.after.unreadable}"


@mask
def recovered_task_has_no_error(turn, *sides):
    """A task that failed, and then finished or paused, has no `error`. LangGraph keeps the old one."""
    runs = [task for each in turn.so_far for task in each.tasks]
    latest = {task.id: task.outcome for task in runs}
    recovered = {task.name for task in runs if task.outcome == "failed" and latest[task.id] != "failed"}
    for task in _dicts(sides):
        if "state" in task and task.get("name") in recovered:
            # A streamed checkpoint shows a task's error in place of the rest.
            for key in ("error",) if "path" in task else ("error", "interrupts", "result"):
                task.pop(key, None)
    return recovered


@mask
def failed_task_has_no_update(turn, *sides):
    """A task that fails after an answer streams no update. LangGraph streams `{node: None}`."""
    updates = [{task.name: None} for task in turn.having("failed") if turn.graph.find(task.name).questions]
    for side in sides:
        side["out"] = [chunk for chunk in side["out"] if not any(each in updates for each in _dicts(chunk))]
    return updates and "updates" in turn.call.modes


@mask
def unsaved_checkpoint_has_a_parent(turn, *sides):
    """Under `durability="exit"`, a streamed checkpoint's `parent_config` is the checkpoint streamed before
    it. LangGraph repeats the parent of the last saved one."""
    chunks = _dicts([side["out"] for side in sides]) if turn.call and turn.call.durability == "exit" else ()
    return [chunk.pop("parent_config") for chunk in chunks if "parent_config" in chunk]


@mask
def overwrite_has_no_type(turn, langgraph, agentcore):
    """`Overwrite` has no `type` field."""
    return [each.pop("type") for each in _dicts(langgraph) if each.get("class") == "Overwrite"]


# Subgraphs


@cut
def parent_command_waits_for_siblings(turn):
    """`Command(graph=Command.PARENT)` takes effect when its whole step has finished: a sibling's question
    pauses the run, and siblings' parent commands all apply. LangGraph takes one of them, and drops the
    rest."""
    return any(other.outcome != "done" for task in turn.having("exited") for other in turn.siblings(task))


@last
def parent_command_finishes_its_task(turn):
    """In a subgraph's snapshot, a task that returned a parent command has finished. LangGraph has it in
    `next`."""
    exited = {task.name for each in turn.so_far for task in each.having("exited")}
    return any(exited & {*state.next} for state in list(snapshots_in(turn.after.state))[1:])


@cut
def persistent_subgraph_takes_turns(turn):
    """Parallel tasks of one `checkpointer=True` subgraph node take turns, and parallel calls of it from
    inside nodes raise ThreadBusyError. In LangGraph they race on one state."""
    doubled = {
        task.name for task in turn.tasks if any(task.name == each.name for each in turn.siblings(task))
    }
    holders = [node.name for node in turn.nodes_run() if node.subgraph and node.subgraph.checkpointer]
    return any(_is_within(name, outer) for name in holders for outer in doubled)


@cut
def persistent_subgraph_takes_its_input(turn):
    """A new call of a `checkpointer=True` subgraph always runs on its input. In the first step of a resumed
    run, LangGraph resumes the subgraph's last call instead, so it may not run at all."""
    if not turn.continues or turn.is_addressed:
        return False
    called = set().union(*(each.persistent_subgraphs() for each in turn.earlier))
    under_way = {task.id for each in turn.earlier for task in each.tasks if task.outcome != "done"}
    first_step = [task for task in turn.tasks if not task.namespace and task.step == turn.tasks[0].step]
    return any(
        task.name in called and task.id not in under_way and any(each.contains(task) for each in first_step)
        for task in turn.tasks
    )


@cut
def persistent_subgraph_follows_the_branch(turn):
    """A `checkpointer=True` subgraph sees exactly the calls on its own branch of history. LangGraph rewinds
    it by time, only during a call that replays an older checkpoint, and under `durability="exit"` to the
    checkpoint before that, so it can see other branches' calls or miss its own."""
    called, astray = set(), set()
    for each in turn.so_far:
        if each.is_addressed:
            astray |= called
            astray -= _rewound_by_langgraph(each)
        called |= each.persistent_subgraphs()
    return astray & turn.persistent_subgraphs()


@last
def persistent_subgraph_saves_its_caller(turn):
    """Under `durability="exit"`, a finished call of a `checkpointer=True` subgraph saves its caller's
    checkpoint too, so history has more entries than LangGraph's."""
    ended = {task.name for task in turn.having("done") + turn.having("exited")}
    return ended & turn.persistent_subgraphs() and turn.call.durability == "exit"


@cut
def nothing_is_saved_below_false(turn):
    """Inside a `checkpointer=False` subgraph, no deeper subgraph is saved. LangGraph saves and streams
    their checkpoints."""
    if not (turn.call and turn.graph.checkpointer):
        return False
    shown = turn.call.subgraphs and {"checkpoints", "debug"} & {*turn.call.modes}
    inner = (node.subgraph for node in turn.nodes_run() if node.subgraph and _is_unsaved(turn, node.name))
    return any(graph.checkpointer or (graph.checkpointer is None and shown) for graph in inner)


@cut
def unsaved_subgraph_runs_under_sync(turn):
    """A `checkpointer=False` subgraph runs under `durability="sync"`. LangGraph raises AttributeError."""
    return any("_put_checkpoint_fut" in str(task.signal) for task in turn.having("failed"))


@last
def ended_subgraph_is_saved(turn):
    """Under `durability="exit"`, a subgraph that ends or reaches the recursion limit is saved if its
    parent's step does not finish, so its work is not repeated. LangGraph loses its steps."""
    if not (turn.call and turn.call.durability == "exit" and turn.graph.checkpointer):
        return False
    stopped = [task for task in turn.tasks if task.outcome in ("paused", "failed")]
    for task in (each for one in stopped for each in (one, *turn.siblings(one)) if each.name != START):
        node = turn.graph.find(task.name)
        has_ended = task.outcome == "done" or type(task.signal).__name__ == "GraphRecursionError"
        has_returned = sum(name == node.name for name, _ in turn.after.ran) > 1  # A caller logs each result.
        if node.subgraph and (has_ended or has_returned):
            return True
    return False


def _is_deferred(turn, name):
    return name != START and turn.graph.find(name).defer


def _can_ask(turn, name):
    return name != START and any(node.questions for node in turn.graph.find(name).walk())


def _is_within(name, outer):
    return f"{name}_".startswith(f"{outer}_")


def _is_unsaved(turn, name):
    return any(graph.checkpointer is False and graph.find(name) for graph in turn.graph.graphs()[1:])


def _rewound_by_langgraph(turn):
    """The persistent subgraphs that it puts back to the right call, in a turn that names a checkpoint."""
    if not turn.continues or any(
        len(fork.before.history) < turn.call.at for fork in turn.earlier if fork.is_addressed
    ):
        return set()
    names = {name for name in turn.persistent_subgraphs() if turn.graph.find(name).calls < 2}
    if turn.call.durability != "exit":
        return names
    parent = next((each for each in turn.before.history if each.config == turn.start.parent_config), None)
    return {name for name in names if parent and not any(_is_within(name, outer) for outer in parent.next)}


def _questions_edited(turn):
    """The root's checkpoints that list a question of the subgraph that the turn edited."""
    if not (turn.edit and turn.edit.inside) or turn.after.error:
        return []
    is_persistent = turn.graph.find(turn.edit.inside).subgraph.checkpointer
    states = turn.before.history if is_persistent else [turn.start]
    return [
        id_of(each)
        for each in states
        for task in each.tasks
        if task.name == turn.edit.inside and task.interrupts
    ]


def _histories(turn, sides):
    """Each side's snapshots, with the id that LangGraph gave the checkpoint."""
    for side in sides:
        yield from zip(map(id_of, turn.after.history), side["history"], strict=False)


def _dicts(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _dicts(item)
