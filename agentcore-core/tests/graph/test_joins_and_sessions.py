"""What the builder has beyond LangGraph's: fan-outs and joins, mapped subgraphs, memos, waits, handlers."""

import threading

import pytest

from agentcore import ChatPromptTemplate, Model, Usage, tool
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import EmptyInputError, HandlerError, InvalidUpdateError, UnstorableValueError
from agentcore.graph import END, START, Command, RuntimeContext, Send, StateGraph
from agentcore.types import RetryPolicy, interrupt


def branches(*chains, merge=None):
    """Each chain is the updates of one branch's nodes. The join reports what it saw."""
    builder = StateGraph(dict).add_fanout("fan").add_edge(START, "fan")
    builder.add_join("join", lambda state: {"seen": [*state.get("seen", ()), state["x"]]}, merge=merge)
    for branch, updates in enumerate(chains):
        nodes = [
            (f"b{branch}-{step}", lambda state, update=update: update) for step, update in enumerate(updates)
        ]
        builder.add_sequence(nodes).add_edge("fan", nodes[0][0]).add_edge(nodes[-1][0], "join")
    return builder


@pytest.mark.parametrize(
    ("strategy", "before", "long", "short", "merged"),
    [
        (None, 0, 5, 5, 5),
        ("first_writer_wins", 0, 1, 2, 1),
        ("last_writer_wins", 0, 1, 2, 2),
        ("sum_int64", 10, 1, 2, 13),
        ("max_int64", 10, 1, 2, 10),
        ("min_int64", 10, 1, 2, 1),
        ("logical_or", False, True, False, True),
        ("logical_and", True, True, False, False),
        ("concat_sequence", [0], [1], [2], [0, 2, 1]),
    ],
)
def test_a_join_runs_once_and_merges_branches_of_unequal_length(
    driver, strategy, before, long, short, merged
):
    graph = branches([{}, {"x": long}], [{"x": short}], merge=strategy and {"x": strategy}).compile()
    assert driver.invoke(graph, {"x": before}) == {"x": merged, "seen": [merged]}


@pytest.mark.parametrize(("strategy", "other"), [("require_equal", 2), ("require_single_writer", 1)])
def test_a_join_refuses_writes_that_break_its_rule(strategy, other):
    with pytest.raises(InvalidUpdateError, match=f"'x', against {strategy}"):
        branches([{"x": 1}], [{"x": other}], merge={"x": strategy}).compile().invoke()


def test_a_branch_may_change_its_own_write_and_a_join_survives_a_pause(saver, thread):
    graph = branches([{"x": 1}, {"x": 2}], [{"x": 2}]).compile(saver, interrupt_before=["join"])
    graph.invoke({}, thread)
    assert graph.get_state(thread).values == {"x": 2}
    assert graph.invoke(None, thread) == {"x": 2, "seen": [2]}


def test_an_inner_join_goes_before_the_outer():
    builder = StateGraph(dict).add_fanout("outer").add_fanout("inner")
    builder.add_join("outer_join", merge={"x": "sum_int64"}).add_join("inner_join", merge={"x": "sum_int64"})
    for name, fanout in (("a", "outer"), ("b", "inner"), ("c", "inner")):
        builder.add_node(name, lambda state: {"x": 1}).add_edge(fanout, name).add_edge(name, f"{fanout}_join")
    builder.add_edge(START, "outer").add_edge("outer", "inner").add_edge("inner_join", "outer_join")
    details = builder.compile().invoke_with_metadata({"x": 0})
    assert [event["node_name"] for event in details["trace"]] == [
        "outer",
        "a",
        "inner",
        "b",
        "c",
        "inner_join",
        "outer_join",
    ]
    assert details["state"] == {"x": 3}


def sessions(visit=lambda state: None, saver=None):
    child = StateGraph(dict, name="child").add_edge(START, "visit")
    child.add_node(
        "visit", lambda state: (visit(state), {"notes": [*state.get("notes", ()), state["note"]]})[1]
    )
    builder = StateGraph(dict, name="parent").add_join("join", merge={"last": "last_writer_wins"})
    mapping = {"inputs": {"text": "note"}, "outputs": {"last": "notes"}}
    builder.add_subgraph("memory", child, **mapping, session_mode="persistent", session_id_from="user")
    builder.add_conditional_edges(START, lambda state: [Send("memory", call) for call in state["calls"]])
    return builder.add_edge("memory", "join").compile(saver)


def calls(*pairs):
    return {"calls": [{"user": user, "text": text} for user, text in pairs]}


def test_distinct_sessions_overlap(driver):
    barrier = threading.Barrier(3, timeout=30)
    graph = sessions(lambda state: barrier.wait())
    assert driver.invoke(graph, calls("a1", "b2", ("c|:", "3")))["last"] == ["3"]


def test_the_calls_of_one_session_take_turns_resume_and_survive_a_restart(driver, tmp_path, thread):
    def restarted():
        return sessions(lambda state: state["note"] == "2" and interrupt("?"), SqliteSaver(tmp_path / "db"))

    assert "__interrupt__" in driver.invoke(restarted(), calls("a1", "a2", "a3"), thread)
    assert driver.invoke(restarted(), Command(resume=True), thread)["last"] == [*"123"]
    details = restarted().invoke_with_metadata(calls("a4"), thread)
    assert details["state"]["last"] == [*"1234"]
    session = {"session_id": "a", "session_revision": 4}
    assert details["trace"][0].items() >= {"graph_name": "child", "node_name": "visit", **session}.items()
    assert details["trace"][0]["namespaces"] == [{"graph_name": "parent", "node_name": "memory", **session}]


def test_without_a_checkpointer_a_session_lasts_for_its_thread_or_else_its_run(thread):
    graph = sessions()
    assert [graph.invoke(calls("a1", "a2"))["last"] for _ in range(2)] == [[*"12"]] * 2
    assert [graph.invoke(calls("a1"), thread)["last"] for _ in range(2)] == [["1"], [*"11"]]


@pytest.mark.parametrize("asked_at", "1245")
def test_without_a_thread_a_pause_keeps_every_session(driver, asked_at):
    visited = []

    def visit(state):
        if state["note"] == asked_at:
            interrupt("?")
        visited.append(state["note"])

    graph = sessions(visit)
    assert "__interrupt__" in driver.invoke(graph, calls("a1", "a2", "b3", "b4", "a5"))
    details = graph.invoke_with_metadata(Command(resume=True))
    assert details["state"]["last"] == [*"125"] and sorted(visited) == [*"12345"]
    whole = sessions().invoke_with_metadata(calls("a1", "a2", "b3", "b4", "a5"))
    assert details["proof"] == whole["proof"]


def rounds(between, count=lambda state: None, **policies):
    """Three calls of one session, each followed by `between`."""
    child = StateGraph(dict).add_edge(START, "count")
    child.add_node("count", lambda state: (count(state), {"seen": [*state.get("seen", ()), [state["n"]]]})[1])
    builder = StateGraph(dict).add_edge(START, "session").add_edge("session", "between")
    builder.set_node_defaults(**policies)
    mapping = {"inputs": {"n": "n"}, "outputs": {"seen": "seen"}}
    builder.add_subgraph("session", child, **mapping, session_mode="persistent", session_id_from="user")
    builder.add_node("between", lambda state, runtime: (between(state, runtime), {"n": state["n"] + 1})[1])
    return builder.add_conditional_edges("between", lambda s: "session" if s["n"] < 3 else END).compile()


def test_without_a_thread_a_caller_cannot_change_a_session_through_its_output(driver):
    def spoil(state, runtime):
        if state["n"] < 2:
            state["seen"][0].append("spoilt")
        if state["n"] == 1:
            interrupt("?")

    graph = rounds(spoil)
    driver.invoke(graph, {"user": "a", "n": 0})
    assert driver.invoke(graph, Command(resume=True))["seen"] == [[0], [1], [2]]


def test_without_a_thread_an_effect_beside_sessions_is_not_repeated_after_a_pause(driver):
    paid = []

    def pay(state, runtime):
        if state["n"] == 1:
            runtime.effect("pay", lambda: paid.append(runtime.idempotency_key))
            interrupt("?")

    graph = rounds(pay)
    driver.invoke(graph, {"user": "a", "n": 0})
    assert driver.invoke(graph, Command(resume=True))["seen"] == [[0], [1], [2]]
    assert len(paid) == 1


def test_without_a_thread_reading_the_idempotency_key_saves_nothing_and_it_survives_a_pause(driver):
    keys, saved = [], []

    def ask(state, runtime):
        if state["n"] == 1:
            keys.append(runtime.idempotency_key)
            saved.append(len(list(graph._own_threads.saver.find_threads())))
            interrupt("?")

    graph = rounds(ask)
    driver.invoke(graph, {"user": "a", "n": 0})
    driver.invoke(graph, Command(resume=True))
    assert saved == [0, 1]
    assert keys[0] == keys[1]


def test_without_a_thread_a_session_that_ends_after_a_sibling_has_asked_is_kept(driver):
    started, asked = threading.Event(), threading.Event()
    visited = []

    def visit(state):
        if state["note"] == "1":
            started.set()
            assert asked.wait(30)
        if state["note"] == "2":
            assert started.wait(30)
            try:
                interrupt("?")
            finally:
                asked.set()
        visited.append(state["note"])

    graph = sessions(visit)
    assert "__interrupt__" in driver.invoke(graph, calls("a1", "b2", "a3"))
    assert driver.invoke(graph, Command(resume=True))["last"] == ["1", "3"]
    assert sorted(visited) == ["1", "2", "3"]


def test_without_a_thread_a_retried_call_goes_on_from_its_session(driver):
    failures = [ConnectionError()]

    def count(state):
        if state["n"] == 1 and failures:
            raise failures.pop()

    graph = rounds(lambda *_: None, count, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    assert driver.invoke(graph, {"user": "a", "n": 0})["seen"] == [[0], [1], [2]]
    assert not failures


def test_without_a_thread_a_session_refuses_what_could_not_be_stored():
    graph = rounds(lambda *_: None, lambda state: state.get("seen", []).append(threading.Lock()))
    with pytest.raises(UnstorableValueError, match="'seen'"):
        graph.invoke({"user": "a", "n": 0})


def test_a_deterministic_node_is_memoized_on_the_keys_that_it_reads():
    seen = []
    builder = StateGraph(dict).add_edge(START, "square")
    builder.add_node(
        "square",
        lambda s: seen.append(s["n"]) or {"out": s["n"] ** 2},
        deterministic=True,
        read_keys=["n"],
        cache_size=2,
    )
    graph = builder.compile()
    assert [graph.invoke({"n": n, "noise": index})["out"] for index, n in enumerate([2, 2, 3, 4, 2])] == [
        4,
        4,
        9,
        16,
        4,
    ]
    assert seen == [2, 3, 4, 2]


def waiting(saver=None):
    def gate(state):
        return {"through": True} if state.get("asked") else Command(update={"asked": True}, wait=True)

    return StateGraph(dict).add_node(gate).add_edge(START, "gate").add_edge("gate", END).compile(saver)


@pytest.mark.parametrize("nested", [False, True])
def test_a_wait_is_held_in_memory_and_resumed_once(nested):
    graph = (
        StateGraph(dict).add_node("child", waiting()).add_edge(START, "child").compile()
        if nested
        else waiting()
    )
    first, second = (graph.invoke_until_pause_with_metadata({"n": n}) for n in (1, 2))
    assert (first["summary"]["status"], first["trace"][0]["result"]) == ("paused", "waiting")
    resumed = graph.resume_with_metadata(first["summary"]["checkpoint_id"])
    assert (resumed["summary"]["status"], resumed["state"]) == (
        "completed",
        {"n": 1, "asked": True, "through": True},
    )
    with pytest.raises(EmptyInputError):
        graph.resume_with_metadata(first["summary"]["checkpoint_id"])
    assert graph.invoke(None)["n"] == second["state"]["n"] == 2


def test_a_wait_resumes_from_a_checkpointer_by_its_id_alone(saver, thread):
    checkpoint_id = waiting(saver).invoke_with_metadata({}, thread)["summary"]["checkpoint_id"]
    assert waiting(saver).resume_with_metadata(checkpoint_id)["state"] == {"asked": True, "through": True}


async def test_equal_runs_have_equal_proofs():
    graph = branches([{"x": 1, "y": {1, 2}}], [{"x": 2}], merge={"x": "sum_int64"}).compile()
    proof = graph.invoke_with_metadata({"x": 0, "z": 0})["proof"]
    assert (await graph.ainvoke_with_metadata({"z": 0, "x": 0}))["proof"] == proof
    other_path = branches([{"x": 2, "y": {1, 2}}], [{"x": 1}], merge={"x": "sum_int64"}).compile()
    other = other_path.invoke_with_metadata({"x": 0, "z": 0})["proof"]
    assert (
        other["snapshot_digest"] == proof["snapshot_digest"]
        and other["trace_digest"] != proof["trace_digest"]
    )


def test_a_nodes_tool_and_model_calls_are_not_repeated_on_a_resume(saver, thread):
    def node(state, config, runtime: RuntimeContext):
        return {"got": [runtime.invoke_tool("pay", 5), runtime.invoke_model("echo", "hi"), interrupt("?")]}

    seen = []
    graph = StateGraph(dict).add_node(node).add_edge(START, "node").compile(saver)
    graph.tools.register("pay", lambda request, metadata: seen.append(request) or metadata["name"])
    graph.models.register("echo", lambda prompt: seen.append(prompt) or prompt.upper())
    graph.invoke({}, thread)
    assert (graph.invoke(Command(resume=1), thread), seen) == ({"got": ["pay", "HI", 1]}, [5, "hi"])


def test_a_tools_policy_retries_its_errors_but_not_a_timeout():
    tools, release = waiting().tools, threading.Event()
    tools.register("broken", lambda: 1 / 0, policy={"retry_limit": 2}, metadata={"team": "ops"})
    tools.register("slow", lambda: release.wait(30), policy={"retry_limit": 2, "timeout_ms": 10})
    reports = [tools.invoke_with_metadata(name, {}) for name in ("broken", "slow", "absent")]
    release.set()
    assert [(each["ok"], each["attempts"], each["error_category"]) for each in reports] == [
        *((False, 3, "handler_exception"), (False, 1, "timeout"), (False, 0, "missing_handler"))
    ]
    assert tools.list()[0] == {
        "name": "broken",
        "policy": {"retry_limit": 2, "timeout_ms": 0},
        "metadata": {"team": "ops"},
    }
    with pytest.raises(HandlerError, match="Did you mean 'broken'"):
        tools.invoke("borken", {})


def test_adapters_get_a_prompts_messages_and_plain_handlers_its_text():
    class Roles(Model):
        def generate(self, request):
            yield from (" ".join(message.role for message in request.messages), Usage(3, 4))

    @tool
    def add(a: int, b: int) -> int:
        return a + b

    graph = waiting()
    graph.models.register("adapter", Roles()), graph.models.register("plain", lambda prompt: prompt)
    graph.tools.register("add", add)
    prompt = ChatPromptTemplate.from_messages([("system", "Be brief."), ("user", "{word}")]).render(word="hi")
    report = graph.models.invoke_with_metadata("adapter", prompt)
    assert (report["output"], report["token_usage"]) == ("system user", 7)
    assert graph.models.invoke("plain", prompt) == "SYSTEM:\nBe brief.\n\nUSER:\nhi"
    assert graph.tools.invoke("add", {"a": 1, "b": "2"}) == 3
