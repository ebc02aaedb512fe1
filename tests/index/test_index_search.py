"""What the index of threads finds, on each kind of checkpointer."""

import threading
import time
from datetime import datetime, timedelta, timezone

import pytest

from agentcore import AgentCoreError, Budget, ChatAgent, ContextWindow, Message, ModelError, ToolCall, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import MockModel
from agentcore.thread_index import ThreadIndex
from agentcore.types import interrupt

TODAY = datetime.now(timezone.utc).date()
AROUND_TODAY = (TODAY - timedelta(1), TODAY + timedelta(2))


def marked(hit):
    return "".join(f"[{part.text}]" if part.is_match else part.text for part in hit.snippet)


def test_words_and_phrases_are_found_in_any_case_and_script(saver, shop, index, found):
    agent = shop(saver, name="desk")
    agent.chat(
        "My Teapot is cracked, and the lid's gone", thread="kitchen-1", user="Zoë", metadata={"plan": "gold"}
    )
    agent.chat("A cracked cup. Crème BRÛLÉE, Straße, ПРИВЕТ", thread="cup")
    agent.chat("注文した急須を返品したいです", thread="japan")
    agent.chat("ฉันต้องการคืนเงิน", thread="thai")
    agent.chat(f"{'filler ' * 566}across the seam {'x' * 5000} nul\0byte \ud83d end", thread="long")
    expected = {
        "TEAPOT": ["kitchen-1"],
        "crack": ["cup", "kitchen-1"],
        '"crack"': [],
        '"teapot is cracked"': ["kitchen-1"],
        "“cracked cup”": ["cup"],
        '"cracked teapot"': [],
        "lid's noted": ["kitchen-1"],
        "zoe plan=gold desk KITCHEN-1 teapot": ["kitchen-1"],
        "creme brulee STRASSE привет": ["cup"],
        "返品": ["japan"],
        "急須を返品": ["japan"],
        "品返": [],
        "คืนเงิน": ["thai"],
        '"filler across the seam" byte end': ["long"],
        "x" * 400: ["long"],
    }

    assert {text: found(index, text) for text in expected} == expected
    assert marked(index.search("返品").threads[0].hit) == "注文した急須を[返品]したいです"
    assert (
        marked(index.search("brul strasse").threads[0].hit)
        == "A cracked cup. Crème [BRÛLÉE], [Straße], ПРИВЕТ"
    )
    assert index.search("gold").threads[0].hit is None
    for syntax in (
        "teapot OR cup",
        "teapot NOT cup",
        "NEAR(teapot cup)",
        "words:teapot",
        "*",
        "'",
        '"',
        "\\",
        "\0 %",
    ):
        assert found(index, syntax) == []
    for syntax in ('"teapot', "-teapot", "^teapot*", "!teapot & (lid) | :*", "teapot'\\", "teapot \udc80 $"):
        assert found(index, syntax) == ["kitchen-1"]
    with pytest.raises(AgentCoreError, match="Put a sentence in quotes"):
        index.search(" ".join("abcdefghijklm"))


def test_a_hit_names_its_step_also_after_a_window_has_dropped_the_message(saver, shop, index):
    agent = shop(saver, window=ContextWindow(400))
    agent.chat("Good morning", thread="t")
    assert index.search("zeppelin").threads == ()
    agent.chat("My zeppelin leaks", thread="t")
    for turn in range(8):
        agent.chat(f"Turn {turn} {'and so on ' * 20}", thread="t")
    assert not any("zeppelin" in message.text for message in saver.read_thread("t").values["messages"])

    [hit] = index.search("zeppelin").threads
    [step] = saver.read_steps("t", at=hit.hit.cursor, limit=1).steps
    assert "My zeppelin leaks" in [message.text for message in step.messages]
    assert (hit.thread.opening, hit.hit.role, hit.thread.tokens) == ("Good morning", "user", 1200)


def test_inner_agents_other_branches_and_graphs_are_searched(saver, index, found):
    expert = ChatAgent(MockModel([ToolCall(id="1", name="ponder"), "Done."]), name="expert", tools=[ponder])
    model = MockModel(
        [ToolCall(id="1", name="expert", args={"request": "Think"}), "First answer.", "Second answer."]
    )
    agent = ChatAgent(model, tools=[expert.as_tool(description="Thinks.")], checkpointer=saver)
    agent.chat("Hello", thread="chat")
    builder = StateGraph(MessagesState).add_node("echo", lambda state: {"messages": [("ai", "Wombat")]})
    graph = builder.add_edge(START, "echo").compile(saver)
    config = {"configurable": {"thread_id": "graph"}}
    graph.invoke({"messages": [("user", "Numbat")]}, config)
    start = list(graph.get_state_history(config))[-2]
    graph.update_state(start.config, {"messages": [("ai", "Bilby")]}, as_node="echo")

    assert found(index, "wombat numbat bilby") == ["graph"]
    [inner] = index.search("quokka").threads
    [step] = saver.read_steps("chat", at=inner.hit.cursor, limit=1).steps
    assert step.cursor == inner.hit.cursor and step.tasks[0].subgraphs
    assert inner.thread.opening == "Hello"


def ponder() -> str:
    return "A quokka."


def test_threads_are_filtered_and_paged(saver, shop, index, found):
    shop(saver, name="desk").chat("/look_up 1", thread="fine", user="ada")
    shop(saver, name="desk").chat("/look_up abc", thread="fine-then-not", user="bob")
    bank = shop(saver, name="bank")
    bank.chat("/track 1", thread="down", user="ada")
    bank.chat("/track 2", thread="down")
    bank.chat("/look_up 1", thread="reused")
    bank.chat("/look_up abc", thread="reused")
    bank.reject(bank.chat("/refund 1", thread="rejected").pending[0], "No.")
    bank.chat("/refund 1", thread="waiting", user="ada")

    failing = index.search(with_failed_calls=True).threads
    assert [(each.thread.info.id, each.thread.failed_calls) for each in failing] == [
        ("reused", 1),
        ("down", 2),
        ("fine-then-not", 1),
    ]
    assert failing[1].thread.last_failure == "track failed. Error: The carrier's service is down."
    assert found(index, user="ada") == ["waiting", "down", "fine"]
    assert found(index, "order", user="ada", agent="bank", status="finished") == ["down"]
    assert index.list_agents() == ["bank", "desk"]
    first = index.search(limit=4)
    bank.chat("Hello", thread="newer")
    assert found(index, before=first.older) == ["fine-then-not", "fine"]
    with pytest.raises(AgentCoreError, match="no place in a list"):
        index.search(before="9" * 30)


def test_the_threads_that_need_a_person_are_listed_with_decisions_first(saver, shop, index, found):
    agent = shop(saver)
    agent.chat("Hello", thread="calm")
    approval = agent.chat("/refund 1", thread="approval").pending[0]
    aside = agent.chat("/refund 2", thread="aside", may_approve=False).pending[0]
    agent.chat("/wire 3", thread="unknown")
    agent.chat("Thanks", thread="unknown")
    asking = (
        StateGraph(dict).add_node("ask", lambda state: {"size": interrupt("Size?")}).add_edge(START, "ask")
    )
    asking.compile(saver).invoke({}, {"configurable": {"thread_id": "question"}})
    with pytest.raises(Exception, match="is down"):
        agent.chat("/fail now", thread="failed")
    agent.chat("Hello", thread="crashed")
    saver.put_thread(saver.get_thread("crashed")._replace(status="running"))

    assert found(index, needing_person=True) == [
        "question",
        "unknown",
        "aside",
        "approval",
        "crashed",
        "failed",
    ]
    assert found(index, status="crashed") == ["crashed"]
    assert found(index, "fail now") == ["failed"]
    second_page = index.search(needing_person=True, limit=3).older
    assert found(index, needing_person=True, before=second_page) == ["approval", "crashed", "failed"]
    agent.approve(approval)
    agent.reject(aside, "No.")
    agent.reconcile(agent.unknown("unknown")[0], "Sent.", thread="unknown")
    assert found(index, needing_person=True) == ["question", "crashed", "failed"]


def test_a_running_thread_is_searched_and_stays_listed_while_a_call_waits(saver, index, found):
    started, gate = threading.Event(), threading.Event()

    @tool(approve=True)
    def pay(order: int) -> str:
        started.set()
        assert gate.wait(30)
        return "Paid."

    calls = [ToolCall(id=str(order), name="pay", args={"order": order}) for order in (1, 2)]
    agent = ChatAgent(MockModel([calls, "Done."]), tools=[pay], checkpointer=saver)
    first, _ = agent.chat("Pay both", thread="t").pending
    run = threading.Thread(target=agent.approve, args=(first,))
    run.start()
    try:
        assert started.wait(30)
        assert found(index, "both", status="running", needing_person=True) == ["t"]
        version = index.version()
        assert index.version() == version
    finally:
        gate.set()
        run.join()
    assert index.version() != version


def test_spending_agrees_with_the_records_through_deleting_and_pruning(saver, shop, index):
    agent = shop(saver)
    for thread, user in [("a1", "ada"), ("a2", "ada"), ("b", "bob"), ("none", None)]:
        agent.chat("/look_up 1", thread=thread, user=user)
    shop(saver, budget=Budget()).chat("Hello", thread="unpriced", user="eve")

    def by_user():
        spent = index.spending_by_user(*AROUND_TODAY)
        recorded = {each.group["user"]: (each.calls, each.known_cost) for each in saver.read_usage(by="user")}
        assert {
            user: (each.calls, pytest.approx(each.known_cost)) for user, each in spent.items()
        } == recorded
        return {user: (round(each.known_cost, 6), each.unpriced_calls) for user, each in spent.items()}

    assert by_user() == {"ada": (0.04, 0), "bob": (0.02, 0), None: (0.02, 0), "eve": (0, 1)}
    saver.delete_thread("a1")
    saver.prune_thread("a2")
    saver.delete_thread("b")
    assert by_user() == {"ada": (0.04, 0), None: (0.04, 0), "eve": (0, 1)}
    saver.delete_thread("a2")
    agent.chat("Hello", user="cy")
    assert by_user() == {None: (0.08, 0), "cy": (0.01, 0), "eve": (0, 1)}
    saver.delete_usage("bob")
    assert by_user()[None] == (0.06, 0)
    assert sum(each.calls for each in index.spending_by_day(*AROUND_TODAY, user="ada").values()) == 4
    assert index.spending_by_day(TODAY - timedelta(9), TODAY - timedelta(1)) == {}


def test_much_is_indexed_in_the_background_and_once_by_two_indexes(saver, shop, found, monkeypatch):
    monkeypatch.setattr("agentcore._index.indexer._BATCH_RECORDS", 7)
    agent = shop(saver)
    for turn in range(12):
        agent.chat(f"/track {turn}", thread=f"t{turn % 3}")
    first, second = ThreadIndex(saver), ThreadIndex(saver)

    first.search()
    assert first.behind
    second.catch_up()
    first.catch_up()
    for index in (first, second):
        threads = [each.thread for each in index.search("track").threads]
        assert [(each.failed_calls, each.tokens) for each in threads] == [(4, 960)] * 3
        assert sum(each.calls for each in index.spending_by_day(*AROUND_TODAY).values()) == 24


def test_a_call_counts_as_failed_by_what_became_of_it(shop):
    saver = InMemorySaver()
    gate = threading.Event()

    @tool(timeout=0.01)
    def track(order: int) -> str:
        gate.wait(30)
        return "Late."

    shop(saver, tools=[track]).chat("/track 1", thread="timeout")
    gate.set()
    agent = shop(saver)
    agent.chat("/nonesuch 1", thread="unknown tool")
    agent.chat("/refund 1", thread="withdrawn")
    agent.chat("Never mind", thread="withdrawn")
    agent.reject(agent.chat("/refund 1", thread="rejected aside", may_approve=False).pending[0], "No.")
    refusal = Message("tool", "Not allowed.", name="pay", tool_call_id="1", status="error")
    builder = StateGraph(MessagesState).add_node("tools", lambda state: {"messages": [refusal]})
    graph = builder.add_edge(START, "tools").compile(saver)
    graph.invoke({"messages": [Message("user", "Pay")]}, {"configurable": {"thread_id": "refused"}})
    retried = ChatAgent(MockModel([ModelError("Down."), "Hello."]), checkpointer=saver)
    with pytest.raises(ModelError):
        retried.chat("Hello", thread="retried")
    index = ThreadIndex(saver)
    assert "Down." in index.search("retried").threads[0].thread.last_failure
    retried.graph.invoke(None, {"configurable": {"thread_id": "retried"}})

    failing = {each.thread.info.id: each.thread for each in index.search(with_failed_calls=True).threads}
    assert {name: each.failed_calls for name, each in failing.items()} == {
        "timeout": 1,
        "unknown tool": 1,
        "refused": 1,
    }
    assert "did not finish within 0.01 s" in failing["timeout"].last_failure


def test_an_old_thread_that_is_imported_is_found_by_a_sweep(saver, shop, found, tmp_path, monkeypatch):
    elsewhere = InMemorySaver()
    shop(elsewhere).chat("Antique", thread="old")
    elsewhere.export_thread("old", tmp_path / "old.jsonl")
    for thread in "abc":
        shop(saver).chat("Hello", thread=thread)
    monkeypatch.setattr("agentcore._index.indexer._NEWEST", 2)
    monkeypatch.setattr("agentcore._index.indexer._SWEEP_SECONDS", 0)
    index = ThreadIndex(saver)
    index.catch_up()
    saver.import_thread(tmp_path / "old.jsonl")

    deadline = time.monotonic() + 60
    while found(index, "antique") != ["old"]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_an_old_thread_that_is_pruned_does_not_wait_for_the_next_sweep(saver, shop, found, monkeypatch):
    shop(saver).chat("Antique", thread="old")
    for thread in "abc":
        shop(saver).chat("Hello", thread=thread)
    monkeypatch.setattr("agentcore._index.indexer._NEWEST", 2)
    monkeypatch.setattr("agentcore._index.indexer._SWEEP_SECONDS", 3600)
    index = ThreadIndex(saver)
    index.catch_up()
    assert found(index, "antique") == ["old"]
    saver.prune_thread("old")

    deadline = time.monotonic() + 20
    while found(index, "antique") != ["old"]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_summary_takes_in_the_few_records_that_the_index_lacks(saver, shop, index, monkeypatch):
    agent = shop(saver)
    agent.chat("Hello", thread="t")
    assert index.get("t") is None
    index.catch_up()
    assert not index.get("t").had_unknown_outcome

    agent.chat("/wire 5", thread="t")
    summary = index.get("t")
    assert summary.had_unknown_outcome and summary.needs_decision and summary.info == saver.get_thread("t")
    monkeypatch.setattr("agentcore._index.searching._FEW_RECORDS", 3)
    assert index.get("t") is None
