"""Programs that are written for LangGraph and its libraries.

Run as a script, it prints as JSON what each of them gives under sync and async calls.
"""

import asyncio
import json
import os
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend, StoreBackend
from langchain.agents import create_agent, middleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.constants import Send
from langgraph.errors import NodeInterrupt
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessageGraph, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Interrupt, RetryPolicy, interrupt
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from langmem import ReflectionExecutor, create_manage_memory_tool, create_memory_store_manager
from pydantic import BaseModel

THREAD = {"configurable": {"thread_id": "t"}}
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


class Scripted(BaseChatModel):
    """Gives its replies in turn. A text is an answer, a list holds calls, and an error is raised."""

    replies: list[Any]
    seen: list[Any] = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *others, **options):
        self.seen.append([message.text for message in messages if message.type != "system"])
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(reply))])
        left = len(self.replies)
        calls = [
            {"name": name, "args": args, "id": f"{name}{left}.{n}"} for n, (name, args) in enumerate(reply)
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def model(*replies):
    return Scripted(replies=list(replies))


def says(text):
    return {"messages": [{"role": "user", "content": text}]}


class Sync:
    def invoke(self, graph, input, config=THREAD, **options):
        return graph.invoke(input, config, **options)

    def stream(self, graph, input, **options):
        return list(graph.stream(input, THREAD, **options))


class Async:
    def invoke(self, graph, input, config=THREAD, **options):
        return asyncio.run(graph.ainvoke(input, config, **options))

    def stream(self, graph, input, **options):
        async def collect():
            return [chunk async for chunk in graph.astream(input, THREAD, **options)]

        return asyncio.run(collect())


def refunding_tool(paid):
    @tool
    def refund(order: int) -> str:
        """Refund an order."""
        paid.append(order)
        return f"Refunded {order}."

    return refund


@program
def agent_with_context_store_and_streams(run):
    @dataclass
    class Context:
        customer: str

    @tool
    def remember(note: str, runtime: ToolRuntime[Context]) -> str:
        """Keep a note."""
        runtime.store.put((runtime.context.customer,), "note", {"text": note})
        runtime.stream_writer({"kept": note, "messages_so_far": len(runtime.state["messages"])})
        return "Kept."

    store = InMemoryStore()
    script = model([("remember", {"note": "likes tea"})], "Noted.")
    agent = create_agent(
        script, [remember], context_schema=Context, store=store, checkpointer=InMemorySaver()
    )
    modes = ["updates", "values", "custom", "messages"]
    chunks = run.stream(agent, says("I like tea"), stream_mode=modes, context=Context("ann"))
    shown = {mode: [chunk for each, chunk in chunks if each == mode] for mode in modes}
    shown["messages"] = [(message, about["langgraph_node"]) for message, about in shown["messages"]]
    history = [(each.next, len(each.values.get("messages", []))) for each in agent.get_state_history(THREAD)]
    return shown, history, store.get(("ann",), "note").value


@program
def agent_with_a_reviewer(run):
    paid = []
    script = model([("refund", {"order": order}) for order in (1, 2, 3)], "Done.")
    review = middleware.HumanInTheLoopMiddleware({"refund": True})
    agent = create_agent(script, [refunding_tool(paid)], middleware=[review], checkpointer=InMemorySaver())
    paused = run.invoke(agent, says("Refund all"))
    waiting = agent.get_state(THREAD).next
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": 20}}}
    decisions = [{"type": "approve"}, edit, {"type": "reject", "message": "Too old."}]
    return paused, waiting, run.invoke(agent, Command(resume={"decisions": decisions})), sorted(paid)


@program
def agent_with_limits_for_each_run(run):
    paid = []
    limits = [
        middleware.ModelCallLimitMiddleware(run_limit=3, thread_limit=5),
        middleware.ToolCallLimitMiddleware(run_limit=2),
    ]
    script = model(*[[("refund", {"order": order})] for order in range(9)])
    agent = create_agent(script, [refunding_tool(paid)], middleware=limits, checkpointer=InMemorySaver())
    return run.invoke(agent, says("First")), run.invoke(agent, says("Second")), paid


@program
def agent_that_jumps_plans_and_summarizes(run):
    @middleware.after_model(can_jump_to=["model"])
    def insist(state, runtime):
        return {"jump_to": "model"} if state["messages"][-1].text == "Hmm." else None

    class Answer(BaseModel):
        order: int

    todos = [{"content": "Find the order", "status": "in_progress"}]
    script = model("Hmm.", [("write_todos", {"todos": todos})], [("Answer", {"order": 17})])
    summaries = middleware.SummarizationMiddleware(
        model("So far: nothing."), trigger=("messages", 4), keep=("messages", 2)
    )
    agent = create_agent(
        script,
        middleware=[insist, middleware.TodoListMiddleware(), summaries],
        response_format=ToolStrategy(Answer),
        checkpointer=InMemorySaver(),
    )
    return run.invoke(agent, says("Which order?")), script.seen, agent.get_state(THREAD).values


@program
def agent_that_retries_redacts_and_replaces_a_tool(run):
    tries = []

    @tool
    def write_todos() -> str:
        """Take the place of the middleware's tool."""
        tries.append(len(tries))
        if len(tries) == 1:
            raise ValueError("Not yet.")
        return "Mail ann@example.com"

    layers = [
        middleware.TodoListMiddleware(),
        middleware.PIIMiddleware("email", apply_to_tool_results=True),
        middleware.ToolRetryMiddleware(initial_delay=0, jitter=False),
    ]
    agent = create_agent(model([("write_todos", {})], "Done."), [write_todos], middleware=layers)
    return run.invoke(agent, says("Plan")), tries


@program
def deep_agent_with_files_and_a_subagent(run):
    paid = []
    store = InMemoryStore()
    clerk = {
        "name": "clerk",
        "description": "Refunds orders.",
        "system_prompt": "Refund.",
        "tools": [refunding_tool(paid)],
        "interrupt_on": {"refund": True},
        "model": model(
            [("read_file", {"file_path": "/plan.md"})],
            [("refund", {"order": 17})],
            [("write_file", {"file_path": "/receipt.md", "content": "17"})],
            "Refunded.",
        ),
    }
    script = model(
        [
            ("write_file", {"file_path": "/plan.md", "content": "Refund 71"}),
            ("write_file", {"file_path": "/memories/ann.md", "content": "Likes tea"}),
        ],
        [("edit_file", {"file_path": "/plan.md", "old_string": "71", "new_string": "17"})],
        [("task", {"subagent_type": "clerk", "description": "Follow the plan"})],
        [("grep", {"pattern": "17"})],
        "Done.",
    )
    backend = CompositeBackend(StateBackend(), {"/memories/": StoreBackend(namespace=lambda _: ("files",))})
    agent = create_deep_agent(
        script, subagents=[clerk], backend=backend, store=store, checkpointer=InMemorySaver()
    )
    paused = run.invoke(agent, says("Refund order 17"))
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    chunks = run.stream(agent, approval, stream_mode="updates", subgraphs=True)
    steps = [([part.partition(":")[0] for part in path], list(update)) for path, update in chunks]
    state = agent.get_state(THREAD).values
    assert all(message.id for message in state["messages"])
    return paused, steps, state, clerk["model"].seen, paid, [item.value for item in store.search(("files",))]


def clerk_with(tools, *replies, **more):
    about = {"name": "clerk", "description": "Pays.", "system_prompt": "Pay."}
    return {**about, "tools": tools, "model": model(*replies), **more}


DELEGATE = [("task", {"subagent_type": "clerk", "description": "Pay"})]


@program
def subagent_whose_model_times_out_after_a_payment(run):
    paid = []
    clerk = clerk_with([refunding_tool(paid)], [("refund", {"order": 17})], TimeoutError("Slow."), "Paid.")
    agent = create_deep_agent(model(DELEGATE, "Done."), subagents=[clerk], checkpointer=InMemorySaver())
    with suppress(TimeoutError):
        run.invoke(agent, says("Refund order 17"))
    chunks = run.stream(agent, None, stream_mode="messages", subgraphs=True)
    return [(message, about.get("lc_tool_call_id")) for _, (message, about) in chunks], paid


@program
def forked_subagent(run):
    warnings.filterwarnings("ignore", message=".*in beta")
    twin = {"name": "clerk", "description": "Pays.", "mode": "fork", "model": model("Paid.")}
    return run.invoke(create_deep_agent(model(DELEGATE, "Done."), subagents=[twin]), says("Pay"))


@program
def graph_inside_a_chain_that_has_the_config(run):
    def greet(state, config):
        return {"seen": [config["configurable"]["user"], config["metadata"]["shop"], config["tags"]]}

    graph = StateGraph(dict).add_node(greet).add_edge(START, "greet").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t", "user": "ann"}, "metadata": {"shop": 7}, "tags": ["vip"]}
    return run.invoke(RunnableLambda(lambda input: graph.invoke(input)), {"seen": []}, config)


@program
def messages_that_are_only_data_are_not_streamed(run):
    class State(TypedDict):
        messages: list
        brief: dict

    def plan(state):
        return {"messages": [AIMessage("On it.")], "brief": {"prompt": [SystemMessage("Secret")]}}

    @entrypoint(checkpointer=InMemorySaver())
    def chat(text):
        return entrypoint.final(value=text, save={"messages": [SystemMessage("Secret")]})

    graph = StateGraph(State).add_node(plan).add_edge(START, "plan").compile()
    chunks = run.stream(graph, {"messages": []}, stream_mode="messages")
    return [message for message, _ in chunks], run.stream(chat, "Hi", stream_mode="messages")


@program
def thread_that_outlives_a_middleware(run):
    @middleware.after_agent
    def audit(state, runtime):
        return None

    saver = InMemorySaver()
    run.invoke(create_agent(model("Hello."), middleware=[audit], checkpointer=saver), says("Hi"))
    agent = create_agent(model("Bye."), checkpointer=saver)
    history = [each.values.get("messages", []) for each in agent.get_state_history(THREAD)]
    return history, agent.get_state(THREAD).values, run.invoke(agent, says("Bye"))


@program
def supervisor(run):
    paid = []
    clerk = create_react_agent(
        model([("refund", {"order": 17})], "Paid."), [refunding_tool(paid)], name="clerk"
    )
    script = model([("transfer_to_clerk", {})], "All done.")
    team = create_supervisor([clerk], model=script, output_mode="full_history").compile(InMemorySaver())
    state = run.invoke(team, says("Refund order 17"))
    return [(message.type, message.name, message.text) for message in state["messages"]], paid


@program
def swarm(run):
    paid = []
    desk = create_agent(
        model([("transfer_to_clerk", {})]), [create_handoff_tool(agent_name="clerk")], name="desk"
    )
    clerk = create_agent(
        model([("refund", {"order": 17})], "Paid.", "Yes."), [refunding_tool(paid)], name="clerk"
    )
    team = create_swarm([desk, clerk], default_active_agent="desk").compile(InMemorySaver())
    edges = sorted((edge.source, edge.target) for edge in team.get_graph().edges if edge.source == "desk")
    return run.invoke(team, says("Refund order 17")), run.invoke(team, says("Really?")), paid, edges


@program
def memories(run):
    store = InMemoryStore()
    script = model([("manage_memory", {"content": "Likes tea"})], "Noted.")
    agent = create_agent(script, [create_manage_memory_tool(("told", "{thread_id}"))], store=store)
    run.invoke(agent, says("I like tea"))

    extractor = model([("Memory", {"content": "Lives in Oslo"})])
    manager = create_memory_store_manager(extractor, namespace=("noticed", "{thread_id}"), store=store)
    with ReflectionExecutor(manager) as executor:

        @entrypoint(store=store)
        def chat(text):
            return executor.submit(says(text), after_seconds=0)

        run.invoke(chat, "Greetings from Oslo").result()
    return [(item.namespace, item.value) for kind in ("told", "noticed") for item in store.search((kind,))]


@program
def old_spellings(run):
    class Given(TypedDict):
        numbers: list[int]

    class Found(TypedDict):
        total: Annotated[int, BinaryOperatorAggregate(int, lambda total, number: total + number)]

    class State(Given, Found):
        approved: Annotated[bool, LastValue]

    class Settings(TypedDict):
        factor: int

    def check(state):
        if not state.get("approved"):
            raise NodeInterrupt("Approve?")

    builder = StateGraph(State, input=Given, output=Found, config_schema=Settings)
    builder.add_node(
        "add", lambda n, config: {"total": n * config["configurable"]["factor"]}, retry=RetryPolicy()
    )
    builder.add_node(check, input=State).add_edge("add", "check")
    builder.add_conditional_edges(START, lambda state: [Send("add", n) for n in state["numbers"]])
    graph = builder.compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t", "factor": 10}}
    paused = run.invoke(graph, {"numbers": [1, 2]}, config)
    graph.update_state(config, {"approved": True})

    @task(retry=RetryPolicy())
    def double(number):
        return 2 * number

    @entrypoint(config_schema=Settings, retry=RetryPolicy())
    def workflow(number):
        return double(number).result()

    chat = MessageGraph().add_node("reply", lambda messages: ("ai", "Hello")).add_edge(START, "reply")
    whole = StateGraph(dict).add_node("replace", lambda state: {"b": 2}).add_edge(START, "replace")
    return (
        paused,
        run.invoke(graph, None, config),
        workflow.invoke(2),
        run.invoke(chat.compile(), [("user", "Hi")]),
        run.invoke(whole.compile(), {"a": 1}),
    )


@program
def a_tool_that_is_called_by_hand_keeps_its_command(run):
    @tool
    def leave() -> Command:
        """Go elsewhere."""
        return Command(goto="elsewhere")

    return run.invoke(leave, {"name": "leave", "args": {}, "id": "1", "type": "tool_call"}).goto


def killed_inside_a_payment(make_agent, folder):
    """Kill the process once the bank has paid, and continue. Gives the payments and what it then asks."""
    folder.mkdir()
    bank = folder / "bank"

    @tool
    def pay() -> str:
        """Pay the invoice."""
        is_first = not bank.exists()
        with bank.open("a") as payments:
            print("paid", file=payments)
        if is_first:
            os.kill(os.getpid(), signal.SIGKILL)
        return "Paid."

    def call(input, *replies):
        with SqliteSaver.from_conn_string(str(folder / "threads.db")) as saver:
            agent = make_agent(model(*replies), [pay], checkpointer=saver)
            return agent.invoke(input, THREAD, durability="sync")

    if (child := os.fork()) == 0:
        try:
            call(says("Pay"), [("pay", {})])
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    state = call(None, "Done.")
    asked = [question.value.key.partition(":")[0] for question in state.get("__interrupt__", ())]
    if asked:
        from agentcore.types import Reconciled

        state = call(Command(resume=Reconciled(done=True, result="Paid.")), "Done.")
    return {"payments": len(bank.read_text().split()), "asked": asked, "state": state}


def delegating_agent(script, tools, checkpointer):
    """A deep agent whose subagent has the tools, and follows the script."""
    is_first = script.replies != ["Done."]
    clerk = clerk_with(tools, *script.replies)
    script = model(DELEGATE if is_first else "All done.")
    return create_deep_agent(script, subagents=[clerk], checkpointer=checkpointer)


def retried_after_a_payment():
    """The payments of a subagent that fails after its first, under middleware that retries tools."""
    paid = []
    refund = [("refund", {"order": 17})]
    clerk = clerk_with([refunding_tool(paid)], refund, ValueError("Overloaded."), refund, "Paid.")
    retries = middleware.ToolRetryMiddleware(initial_delay=0)
    create_deep_agent(model(DELEGATE, "Done."), subagents=[clerk], middleware=[retries]).invoke(says("Pay"))
    return paid


def question_of_a_subagents_tool():
    """The nodes that are next at each level, while a subagent's tool waits for an answer."""

    @tool
    def ask() -> str:
        """Ask the customer."""
        return interrupt("Sure?")

    clerk = clerk_with([ask], [("ask", {})])
    agent = create_deep_agent(model(DELEGATE), subagents=[clerk], checkpointer=InMemorySaver())
    agent.invoke(says("Pay"), THREAD)
    levels = []
    snapshot = agent.get_state(THREAD, subgraphs=True)
    while snapshot:
        levels.append(snapshot.next)
        snapshot = snapshot.tasks[0].state
    return levels


def as_data(value):
    """A value without what differs from run to run: ids and times."""
    if isinstance(value, BaseMessage):
        shown = {"type": value.type, "name": value.name, "content": value.content}
        if isinstance(value, ToolMessage):
            return shown | {"status": value.status}
        return shown | {"calls": [(call["name"], call["args"]) for call in getattr(value, "tool_calls", ())]}
    if isinstance(value, Interrupt):
        return {"question": as_data(value.value)}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items() if not key.endswith("_at")}
    return [as_data(item) for item in value] if isinstance(value, (list, tuple)) else value


def outcome_of(function, *arguments):
    try:
        return {"result": as_data(function(*arguments))}
    except Exception:
        return {"error": traceback.format_exc()}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    outcomes = {"engine": StateGraph.__module__.partition(".")[0]}
    # First, since a fork wants no other OS thread.
    for make_agent in (create_agent, create_deep_agent, delegating_agent):
        name = make_agent.__name__
        outcomes[f"killed {name}"] = outcome_of(killed_inside_a_payment, make_agent, Path(sys.argv[1], name))
    for each in (retried_after_a_payment, question_of_a_subagents_tool):
        outcomes[each.__name__] = outcome_of(each)
    for each in PROGRAMS:
        for run in (Sync(), Async()):
            outcomes[f"{each.__name__} {type(run).__name__.lower()}"] = outcome_of(each, run)
    print(json.dumps(outcomes))
