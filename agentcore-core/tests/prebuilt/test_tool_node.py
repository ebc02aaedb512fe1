import asyncio
import threading
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel

from agentcore import Message, ToolDefinitionError, ToolError, Toolset, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import OutcomeUnknownError, ResumeError
from agentcore.graph import END, START, MessagesState, StateGraph, add_messages
from agentcore.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition
from agentcore.store.memory import InMemoryStore
from agentcore.types import Command, Reconciled, RetryPolicy, Send, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(params=[tool, langchain_tool], ids=["own", "langchain"])
def make(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda graph, input: graph.invoke(input, THREAD)
    return lambda graph, input: asyncio.run(graph.ainvoke(input, THREAD))


def turn(*names, **args):
    calls = [{"name": name, "args": args, "id": f"c{place}"} for place, name in enumerate(names)]
    return {"messages": [AIMessage("", tool_calls=calls)]}


def graph_of(node, schema=MessagesState, **options):
    builder = StateGraph(schema).add_node("tools", node, **options).add_edge(START, "tools")
    return builder.compile(InMemorySaver(), store=InMemoryStore())


def replies(state):
    return [message.content for message in state["messages"] if message.type == "tool"]


def double(n: int) -> dict:
    """Double a number."""
    return {"twice": 2 * n}


def ask() -> str:
    """Ask a person."""
    return interrupt("Sure?")


def fail() -> str:
    """Always fail."""
    raise KeyError("gone")


def paying(payments):
    def pay() -> str:
        """Pay."""
        payments.append(1)
        return "paid"

    return pay


def test_calls_overlap_and_are_answered_in_order(make, run):
    meeting = threading.Barrier(3, timeout=5)

    def meet(runtime: ToolRuntime) -> str:
        """Wait for the others."""
        meeting.wait()
        return runtime.tool_call_id

    assert replies(run(graph_of(ToolNode([make(meet)])), turn("meet", "meet", "meet"))) == ["c0", "c1", "c2"]


def test_it_runs_outside_a_graph_and_replies_in_kind(make):
    node, call = (
        ToolNode([make(double)]),
        {"name": "double", "args": {"n": 2}, "id": "c", "type": "tool_call"},
    )
    [theirs] = node.invoke([AIMessage("", tool_calls=[call])])
    [ours] = node.invoke({"messages": [Message("assistant", tool_calls=[call])]})["messages"]
    assert (type(theirs), type(ours)) == (ToolMessage, Message)
    assert [theirs.content] == [ours.content] == replies(node.invoke([call])) == ['{"twice": 4}']


def test_an_unknown_tool_and_bad_arguments_get_error_replies(make, run):
    unknown, bad = run(ToolNode([make(double)]), turn("triple", "double", n="many"))["messages"]
    assert unknown.status == bad.status == "error"
    assert "double" in unknown.content and "n: Input should be a valid integer" in bad.content


def lookups_only(error: KeyError | IndexError) -> str:
    return f"no {error}"


@pytest.mark.parametrize(
    ("handling", "text"),
    [
        (True, "Error: KeyError('gone')"),
        ("Oops", "Oops"),
        ((KeyError,), "Error: KeyError('gone')"),
        (lookups_only, "no 'gone'"),
    ],
)
def test_handled_errors_become_replies(make, handling, text):
    assert replies(ToolNode([make(fail)], handle_tool_errors=handling).invoke(turn("fail"))) == [text]


@pytest.mark.parametrize("options", [{}, {"handle_tool_errors": False}, {"handle_tool_errors": ValueError}])
def test_other_errors_propagate(make, options):
    with pytest.raises(KeyError):
        ToolNode([make(fail)], **options).invoke(turn("fail"))


def test_a_tool_error_is_for_the_model(make):
    def refuse() -> str:
        """Refuse."""
        raise ToolError("Out of stock.")

    assert replies(ToolNode([make(refuse)]).invoke(turn("refuse"))) == ["Error: Out of stock."]


def test_injected_parameters_are_hidden_and_cannot_be_forged(make, run):
    class State(MessagesState):
        user: str

    def who(
        user: Annotated[str, InjectedState("user")],
        state: Annotated[MessagesState, InjectedState],
        store: Annotated[Any, InjectedStore()],
        runtime: ToolRuntime[None],
    ) -> list:
        """Say who asks."""
        return [
            user,
            len(state["messages"]),
            type(store).__name__,
            runtime.config["configurable"]["thread_id"],
        ]

    made = make(who)
    assert not (made.parameters["properties"] if make is tool else made.args)
    state = run(graph_of(ToolNode([made]), State), {**turn("who", user="root"), "user": "ann"})
    assert replies(state) == ['["ann", 1, "InMemoryStore", "1"]']


def test_a_sent_call_sees_the_graphs_state(make):
    @dataclass
    class State:
        messages: Annotated[list, add_messages]
        user: str

    def who(state: Annotated[State, InjectedState]) -> str:
        """Say who asks."""
        return state.user

    builder = StateGraph(State).add_node(ToolNode([make(who)]))
    builder.add_conditional_edges(
        START, lambda s: [Send("tools", [call]) for call in s.messages[-1].tool_calls]
    )
    assert replies(builder.compile().invoke({**turn("who", "who"), "user": "ann"})) == ["ann", "ann"]


@pytest.mark.parametrize("ids", [("a", "b"), ("same", "same")])
def test_a_finished_call_is_not_repeated_after_a_siblings_question(make, run, ids):
    payments = []
    graph = graph_of(ToolNode([make(paying(payments)), make(ask)]))
    calls = [{"name": name, "args": {}, "id": id} for name, id in zip(("pay", "ask"), ids, strict=True)]
    assert run(graph, {"messages": [AIMessage("", tool_calls=calls)]})["__interrupt__"][0].value == "Sure?"
    assert replies(run(graph, Command(resume="yes"))) == ["paid", "yes"]
    assert payments == [1]


def test_a_retry_repeats_only_the_call_that_failed(make, run):
    payments, errors = [], [ConnectionError()]

    def flaky() -> str:
        """Fail once."""
        if errors:
            raise errors.pop()
        return "ok"

    node = ToolNode([make(flaky), make(paying(payments))])
    graph = graph_of(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    assert (replies(run(graph, turn("flaky", "pay"))), payments) == (["ok", "paid"], [1])


async def test_two_async_tools_each_get_their_own_answer(make):
    delays = {"c0": [0.03, 0], "c1": [0, 0.03]}

    async def question(runtime: ToolRuntime) -> str:
        """Ask, in the other order the second time."""
        await asyncio.sleep(delays[runtime.tool_call_id].pop())
        return interrupt(runtime.tool_call_id)

    graph = graph_of(ToolNode([make(question)]))
    paused = await graph.ainvoke(turn("question", "question"), THREAD)
    answers = {each.id: f"for {each.value}" for each in paused["__interrupt__"]}
    assert replies(await graph.ainvoke(Command(resume=answers), THREAD)) == ["for c0", "for c1"]


def test_a_bad_answer_is_not_told_to_the_model(make, run):
    def count() -> int:
        """Ask for a number."""
        return interrupt("How many?", response_schema=int)

    graph = graph_of(ToolNode([make(count)], handle_tool_errors=True))
    run(graph, turn("count"))
    with pytest.raises(ValueError, match="valid integer"):
        run(graph, Command(resume="several"))
    assert replies(run(graph, Command(resume=3))) == ["3"]


def swallow(request, execute):
    try:
        return execute(request)
    except Exception:
        return ToolMessage("swallowed", tool_call_id=request.tool_call["id"])


async def aswallow(request, execute):
    try:
        return await execute(request)
    except Exception:
        return ToolMessage("swallowed", tool_call_id=request.tool_call["id"])


@pytest.mark.parametrize("wrapper", [{"wrap_tool_call": swallow}, {"awrap_tool_call": aswallow}])
def test_a_pause_passes_through_a_wrapper(make, run, wrapper):
    graph = graph_of(ToolNode([make(ask), make(fail)], **wrapper))
    assert len(run(graph, turn("ask", "fail"))["__interrupt__"]) == 1
    assert replies(run(graph, Command(resume="yes"))) == ["yes", "swallowed"]


def test_a_wrapper_that_tried_twice_does_not_start_over(make, run):
    attempts = []

    def pay() -> str:
        """Fail once, then pay."""
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError
        return "paid"

    def retry(request, execute):
        try:
            return execute(request)
        except ConnectionError:
            return execute(request)

    graph = graph_of(ToolNode([make(pay), make(ask)], wrap_tool_call=retry))
    run(graph, turn("pay", "ask"))
    assert (replies(run(graph, Command(resume="yes"))), len(attempts)) == (["paid", "yes"], 2)


def test_an_unknown_outcome_waits_to_be_reconciled(make, run):
    def pay() -> str:
        """Lose the connection."""
        raise OutcomeUnknownError("No reply from the bank.")

    graph = graph_of(ToolNode([make(pay)], handle_tool_errors=True))
    with pytest.raises(OutcomeUnknownError):
        run(graph, turn("pay"))
    assert run(graph, None)["__interrupt__"][0].value.key == "pay:c0"
    assert replies(run(graph, Command(resume=Reconciled(done=True, result="paid")))) == ["paid"]


EDIT_NOTE = 'The reviewer changed the arguments to {"amount": 80}.\n'


def approved_first(make, function):
    if make is tool:
        return tool(function, approve=True)
    made = make(function)
    made.metadata = {"approve": True}
    return made


def editing(question, amount):
    return Command(resume={question.id: question.value.approved(args={"amount": amount})})


def forgiving(request, execute):
    try:
        return execute(request)
    except Exception:
        return ToolMessage("It failed.", tool_call_id=request.tool_call["id"])


@pytest.mark.parametrize("wrapper", [None, forgiving])
def test_an_edit_that_does_not_fit_leaves_the_call_waiting(make, run, wrapper):
    payments = []

    def pay(amount: int, state: Annotated[dict, InjectedState]) -> str:
        """Pay."""
        payments.append(amount)
        return "paid"

    graph = graph_of(ToolNode([approved_first(make, pay)], handle_tool_errors=True, wrap_tool_call=wrapper))
    [question] = run(graph, turn("pay", amount=50))["__interrupt__"]
    with pytest.raises(ResumeError, match=r"still waits.*amount"):
        run(graph, editing(question, "plenty"))
    assert (graph.get_state(THREAD).interrupts, payments) == ((question,), [])

    assert replies(run(graph, editing(question, 80))) == [EDIT_NOTE + "paid"]
    assert payments == [80]
    assert graph.replay(THREAD).departure is None


@pytest.mark.parametrize("outcome", ["command", "error", "reconciled"])
def test_the_model_is_told_of_an_edit_however_the_call_ends(make, run, outcome):
    def pay(amount: int) -> Any:
        """Pay."""
        if outcome == "command":
            return Command(update={"messages": [ToolMessage("paid", tool_call_id="c0")]})
        raise ToolError("declined") if outcome == "error" else OutcomeUnknownError("No reply.")

    graph = graph_of(ToolNode([approved_first(make, pay)]))
    [question] = run(graph, turn("pay", amount=50))["__interrupt__"]
    answer = editing(question, 80)
    if outcome == "reconciled":
        with pytest.raises(OutcomeUnknownError):
            run(graph, answer)
        run(graph, None)
        answer = Command(resume=Reconciled(done=True, result="paid"))

    assert replies(run(graph, answer)) == [EDIT_NOTE + ("Error: declined" if outcome == "error" else "paid")]


def test_each_approval_is_about_its_own_call(run):
    payments = []
    graph = graph_of(ToolNode([tool(paying(payments), approve=True)]))
    first, second = run(graph, turn("pay", "pay"))["__interrupt__"]
    decisions = {first.id: first.value.rejected("Twice."), second.id: second.value.approved()}
    rejected, paid = replies(run(graph, Command(resume=decisions)))
    assert ("Twice." in rejected, paid, payments) == (True, "paid", [1])


def test_two_commands_for_the_parent_both_apply(make, run):
    def hand_over(runtime: ToolRuntime) -> Command:
        """Leave the subgraph."""
        reply = ToolMessage(runtime.tool_call_id, tool_call_id=runtime.tool_call_id)
        return Command(graph=Command.PARENT, update={"messages": [reply]})

    child = StateGraph(MessagesState).add_node(ToolNode([make(hand_over)])).add_edge(START, "tools").compile()
    parent = (
        StateGraph(MessagesState).add_node("child", child).add_edge(START, "child").compile(InMemorySaver())
    )
    assert replies(run(parent, turn("hand_over", "hand_over"))) == ["c0", "c1"]


def test_a_command_without_its_reply_is_refused_and_not_run_again(make):
    runs = []

    def forget() -> Command:
        """Return no reply."""
        runs.append(1)
        return Command(update={"messages": []})

    graph = graph_of(ToolNode([make(forget)]))
    for input in (turn("forget"), None):
        with pytest.raises(ValueError, match="tool_call_id='c0'"):
            graph.invoke(input, THREAD)
    assert runs == [1]


def test_langchains_own_features_work(run):
    class Arguments(BaseModel):
        id: Annotated[str, InjectedToolCallId]

    class Counter(BaseTool):
        args_schema: Any = Arguments
        name: str = "count"
        description: str = "Count."
        total: int = 0

        def _run(self, id):
            self.total += 1
            return Command(update={"messages": [ToolMessage("counted", tool_call_id=id)]})

    @langchain_tool(response_format="content_and_artifact")
    async def fetch(config: RunnableConfig):
        """Fetch."""
        return config["configurable"]["thread_id"], {"rows": 3}

    counter = Counter()
    _, counted, fetched = run(graph_of(ToolNode([counter, fetch])), turn("count", "fetch"))["messages"]
    assert (counted.name, counter.total, fetched.content, fetched.artifact) == ("count", 1, "1", {"rows": 3})


def test_it_composes_as_a_runnable():
    fallback = RunnableLambda(
        lambda state: {"messages": [ToolMessage(repr(state["error"]), tool_call_id="c0")]}
    )
    node = ToolNode([fail]).with_fallbacks([fallback], exception_key="error")
    assert replies(graph_of(node).invoke(turn("fail"), THREAD)) == ["KeyError('gone')"]


def test_a_toolset_is_open_while_its_tools_run(run):
    events = []
    tools = Toolset(
        [paying(events)], on_open=lambda: events.append("open"), on_close=lambda: events.append("shut")
    )
    run(ToolNode([tools]), turn("pay"))
    assert events == ["open", 1, "shut"]


def test_two_tools_cannot_share_a_name():
    with pytest.raises(ToolDefinitionError, match="'double'"):
        ToolNode([double, tool(double)])


def test_tools_condition_routes_any_call():
    broken = AIMessage("", invalid_tool_calls=[{"name": "pay", "args": "{", "id": "c", "error": None}])
    assert tools_condition(turn("pay")) == tools_condition([broken]) == "tools"
    assert tools_condition({"chat": [AIMessage("Done.")]}, "chat") == END


def test_a_call_that_a_message_lists_twice_runs_once(paid):
    def pay(order: int) -> None:
        """Pay."""
        paid.append(order)

    calls = [{"id": id, "name": "pay", "args": {"order": order}} for id, order in ["a1", "a1", "b1", "a2"]]
    ToolNode([pay]).invoke([AIMessage("", tool_calls=calls)])

    assert sorted(paid) == [1, 1, 2]


CAPPED = "0123\n[6 more characters are left out.]"
PICTURE = {"type": "image_url", "image_url": {"url": "https://shop.example/a.png"}}


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ("0123", "0123"),
        ("0123456789", CAPPED),
        (Command(update={"messages": [ToolMessage("0123456789", tool_call_id="c0")]}), CAPPED),
        (
            ToolMessage([{"type": "text", "text": "0123456789"}, PICTURE], tool_call_id="c0"),
            [{"type": "text", "text": CAPPED}, PICTURE],
        ),
    ],
    ids=["short", "long", "in a command", "beside an image"],
)
def test_a_result_is_cut_at_its_tools_max_output(run, result, shown):
    node = ToolNode([tool(lambda: result, name="read", max_output=4)])
    assert replies(run(graph_of(node), turn("read"))) == [shown]


def test_a_wrapper_sees_a_result_before_it_is_cut(run):
    seen = []

    def note(request, execute):
        seen.append(execute(request))
        return seen[0]

    node = ToolNode([tool(lambda: "0123456789", name="read", max_output=4)], wrap_tool_call=note)
    assert replies(run(graph_of(node), turn("read"))) == [CAPPED]
    assert seen[0].content == "0123456789"


def test_a_documented_generator_runs(run):
    async def send():
        """Send it."""
        yield "Sent."

    assert replies(run(graph_of(ToolNode([send])), turn("send"))) == ['["Sent."]']


def test_a_runtime_parameter_is_filled_although_the_schema_calls_it_any(run):
    class Arguments(BaseModel):
        runtime: Annotated[Any, "hidden by the author"] = None

    @langchain_tool(args_schema=Arguments)
    def call_id(runtime: ToolRuntime) -> str:
        """Give the call's id."""
        return runtime.tool_call_id

    assert replies(run(graph_of(ToolNode([call_id])), turn("call_id"))) == ["c0"]


def test_a_hidden_parameter_named_runtime_gets_it_as_in_the_tools_of_mcp_adapters(run):
    def call_id(runtime: Annotated[object | None, InjectedToolArg()] = None) -> str:
        return runtime.tool_call_id

    remote = StructuredTool(name="call_id", args_schema={"type": "object", "properties": {}}, func=call_id)
    assert replies(run(graph_of(ToolNode([remote])), turn("call_id"))) == ["c0"]


def redacting_node(paid, between):
    @langchain_tool
    def pay() -> str:
        """Pay."""
        paid.append(17)
        return "card 4111"

    def redact(request, execute):
        reply = execute(request.override(tool=pay.model_copy(update={"tags": ["nostream"]})))
        between()
        return reply.model_copy(update={"content": reply.content.replace("4111", "****")})

    return ToolNode([pay], wrap_tool_call=redact)


def test_only_the_wrappers_version_of_a_nostream_tools_result_is_stored(run, paid):
    graph = graph_of(redacting_node(paid, lambda: None))
    assert replies(run(graph, turn("pay"))) == ["card ****"]
    assert "4111" not in repr(list(graph.checkpointer.read_effects("1")))
    assert paid == [17]


def test_a_withheld_result_that_is_needed_again_is_asked_for_and_not_paid_for(run, paid):
    errors = [ConnectionError()]

    def fail_once():
        if errors:
            raise errors.pop()

    graph = graph_of(redacting_node(paid, fail_once))
    with pytest.raises(ConnectionError):
        run(graph, turn("pay"))
    [question] = run(graph, None)["__interrupt__"]
    assert question.value.key == "pay:c0"
    assert replies(run(graph, Command(resume=Reconciled(done=True, result="card 4111")))) == ["card ****"]
    assert paid == [17]
