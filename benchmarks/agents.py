"""What an agent SDK itself spends, with a model that costs nothing."""

import asyncio
import itertools
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from timing import best

QUESTION = "Where is order 17?"
ORDER = {"order": 17}
ANSWER = "Order 17 has shipped."
PROMPT = [("system", "You help the customers of {shop}."), ("user", "{question}")]


def track(order: int) -> str:
    """Say where an order is."""
    return f"Order {order} has shipped."


class Agents:
    """The agent workloads. Each public method returns microseconds for the unit that its docstring names."""

    def __init__(self, engine: str) -> None:
        self._engine = engine

    def turn(self) -> float:
        """An agent's turn with one tool call"""
        if self._engine == "pydantic-ai":
            return best(_pydantic_ai_turn(), ANSWER)
        return self._best_turn(None)

    def thread_turn(self) -> float:
        """An agent's turn on a thread in memory"""
        return self._best_turn(import_module(f"{self._engine}.checkpoint.memory").InMemorySaver())

    def saved_turn(self) -> float:
        """An agent's turn, saved to SQLite"""
        opener = import_module(f"{self._engine}.checkpoint.sqlite").SqliteSaver.from_conn_string
        with tempfile.TemporaryDirectory() as folder, opener(f"{folder}/chats.db") as saver:
            return self._best_turn(saver)

    def create_agent(self) -> float:
        """A turn of langchain's `create_agent`, saved to SQLite"""
        if self._engine == "agentcore-langgraph":
            import_module("agentcore_langgraph").install()
        opener = import_module("langgraph.checkpoint.sqlite").SqliteSaver.from_conn_string
        with tempfile.TemporaryDirectory() as folder, opener(f"{folder}/chats.db") as saver:
            take_turn = _langchain_turn(import_module("langchain.agents").create_agent, saver)
            threads = map(str, itertools.count())
            return best(lambda: take_turn(next(threads)), ANSWER)

    def render(self) -> float:
        """Rendering a chat prompt"""
        values = {"shop": "Acme", "question": QUESTION}
        if self._engine == "agentcore":
            ours = import_module("agentcore").ChatPromptTemplate.from_messages(PROMPT)
            return best(
                lambda: ours.render(**values).to_model_input(mode="messages")[-1]["content"], QUESTION
            )
        theirs = import_module("langchain_core.prompts").ChatPromptTemplate.from_messages(PROMPT)
        return best(lambda: theirs.format_messages(**values)[-1].content, QUESTION)

    def _best_turn(self, saver: Any) -> float:
        if self._engine == "agentcore":
            take_turn = _agentcore_turn(saver)
        else:
            take_turn = _langchain_turn(import_module("langgraph.prebuilt").create_react_agent, saver)
        threads = map(str, itertools.count())
        return best(lambda: take_turn(None if saver is None else next(threads)), ANSWER)


def _agentcore_turn(saver: Any) -> Callable[[str | None], object]:
    """A function that takes one turn of a ChatAgent, on the thread that it is given."""
    from agentcore import ChatAgent, Model, ModelRequest, ToolCall

    class Instant(Model):
        def generate(self, request: ModelRequest) -> Iterator[str | ToolCall]:
            last = request.messages[-1]
            yield last.text if last.role == "tool" else ToolCall(id="1", name="track", args=ORDER)

    agent: ChatAgent[str] = ChatAgent(Instant(), tools=[track], checkpointer=saver)
    return lambda thread: agent.chat(QUESTION, thread=thread).text


def _langchain_turn(make_agent: Callable[..., Any], saver: Any) -> Callable[[str | None], object]:
    """The same turn with a langchain-core model, in the graph that `make_agent` builds."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Instant(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "instant"

        def bind_tools(self, *tools: Any, **options: Any) -> Any:
            return self

        def _generate(self, messages: Any, *others: Any, **options: Any) -> ChatResult:
            last = messages[-1]
            calls = [{"id": "1", "name": "track", "args": ORDER}]
            reply = AIMessage(last.content) if last.type == "tool" else AIMessage("", tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    agent = make_agent(Instant(), [track], checkpointer=saver)

    def take_turn(thread: str | None) -> object:
        config = {"configurable": {"thread_id": thread}} if thread else None
        return agent.invoke({"messages": [("user", QUESTION)]}, config)["messages"][-1].content

    return take_turn


def _pydantic_ai_turn() -> Callable[[], object]:
    """The same turn with pydantic-ai's agent."""
    parts = import_module("pydantic_ai.messages")

    async def instant(messages: Any, info: Any) -> Any:
        last = messages[-1].parts[-1]
        has_result = isinstance(last, parts.ToolReturnPart)
        return parts.ModelResponse(
            [parts.TextPart(last.content) if has_result else parts.ToolCallPart("track", ORDER)]
        )

    model = import_module("pydantic_ai.models.function").FunctionModel(instant)
    agent = import_module("pydantic_ai").Agent(model, tools=[track])
    loop = asyncio.new_event_loop()
    return lambda: loop.run_until_complete(agent.run(QUESTION)).output
