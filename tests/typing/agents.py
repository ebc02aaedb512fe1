"""What type checkers know of an agent. Each `type: ignore` marks a mistake that they must report."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from typing_extensions import assert_type

from agentcore import ChatAgent, OutputSchema, Reply, StateGraph, StreamEvent


@dataclass
class Ticket:
    title: str


@dataclass
class Refusal:
    reason: str


@dataclass
class User:
    language: str


def prompt_for(user: User) -> str:
    return f"Answer in {user.language}."


def find_user(name: str) -> User:
    return User("Dutch")


async def fetch_user(name: str) -> User:
    return User("Dutch")


def count(decoded: Any) -> int:
    return len(decoded)


def the_value_has_the_outputs_type() -> None:
    assert_type(ChatAgent("mock:", output=Ticket).chat("Hi").value, Ticket)
    assert_type(ChatAgent("mock:", output=list[Ticket]).chat("Hi").value, list[Ticket])
    assert_type(ChatAgent("mock:", output=OutputSchema({"type": "array"}, count)).chat("Hi").value, int)


def the_output_may_be_a_union() -> None:
    assert_type(ChatAgent("mock:", output=Ticket | Refusal).chat("Hi").value, Ticket | Refusal)
    assert_type(ChatAgent("mock:", output=Ticket | None).chat("Hi").value, Ticket | None)
    assert_type(ChatAgent("mock:", output=Literal["yes", "no"]).chat("Hi").value, Literal["yes", "no"])
    ChatAgent("mock:", output=3)  # type: ignore


async def a_streamed_reply_keeps_the_outputs_type(agent: ChatAgent[Ticket]) -> None:
    for event in agent.stream("Hi"):
        if isinstance(event, Reply):
            assert_type(event.value, Ticket)
    async for event in agent.astream("Hi"):
        if isinstance(event, Reply):
            assert_type(event.value, Ticket)


def any_agents_events_are_stream_events(agent: ChatAgent[Ticket]) -> list[StreamEvent]:
    return list(agent.stream("Hi"))


def the_contexts_type_follows_from_the_agents_functions() -> None:
    assert_type(ChatAgent("mock:", output=Ticket, prompt=prompt_for), ChatAgent[Ticket, User])
    assert_type(ChatAgent("mock:", output=Ticket, context_for=find_user), ChatAgent[Ticket, User])
    assert_type(ChatAgent("mock:", output=Ticket | None, prompt=prompt_for), ChatAgent[Ticket | None, User])
    ChatAgent("mock:", prompt=prompt_for).chat("Hi", context="ada")  # type: ignore


async def the_context_is_checked() -> None:
    agent = ChatAgent[str, User]("mock:", prompt=lambda user: user.language)
    assert_type(agent.chat("Hi", thread="t", context=User("Dutch")).value, str)
    agent.chat("Hi", context={"language": "Dutch"})  # type: ignore
    agent.stream("Hi", context="ada")  # type: ignore
    agent.approve("id", thread="t", context="ada")  # type: ignore
    agent.reject("id", thread="t", context="ada")  # type: ignore
    agent.regenerate("t", context="ada")  # type: ignore
    agent.variant(prompt="Be brief.").chat("Hi", context="ada")  # type: ignore
    await agent.achat("Hi", context="ada")  # type: ignore
    ChatAgent[Ticket, int]("mock:", output=Ticket, prompt=prompt_for)  # type: ignore
    ChatAgent[str, User]("mock:", context_for=fetch_user)
    ChatAgent[str, int]("mock:", context_for=fetch_user)  # type: ignore


def an_agent_that_names_no_context_takes_any() -> None:
    agent = ChatAgent("mock:", prompt="Be brief.", tools=[count], name="desk")
    agent.chat("Hi", context={"customer": 7})
    agent.chat("Hi", thred="t")  # type: ignore
    ChatAgent("mock:", promt="Be brief.")  # type: ignore


class State(TypedDict):
    text: str


def a_graphs_context_is_checked() -> None:
    graph = StateGraph(State, context_schema=User).compile()
    graph.invoke({"text": "Hi"}, context=User("Dutch"))
    graph.invoke({"text": "Hi"}, context={"language": "Dutch"})
    graph.invoke({"text": "Hi"}, context="ada")  # type: ignore
