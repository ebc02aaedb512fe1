"""Agents that hand a conversation to each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from agentcore._agent.conversation.extras import HANDOFF, latest_handoff
from agentcore._agent.definition import AgentDefinition, ResolvedAgent
from agentcore._agent.middleware import Hooks
from agentcore._agent.modes import BLOCKING, Mode
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._contract.errors import SettingError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import as_messages
from agentcore._contract.portable_names import portable_name
from agentcore._contract.tools import Tool, with_callees
from agentcore._contract.toolsets import Toolset
from agentcore._runtime.tasks.delegation import Withdrawers


class AgentGroup:
    """An agent and all the agents that it can hand a conversation to.

    The first agent's budget and middleware apply to all of them.
    """

    def __init__(self, first: AgentDefinition) -> None:
        self.first = first
        self._members = _members_from(first)
        self._missing: list[str] = []
        """The names in handoffs that are no member's."""
        self._handoffs: dict[AgentDefinition, dict[Tool, str]] = {}
        """Each member's handoff tools, with the names of their targets."""
        self._fixed: dict[AgentDefinition, ResolvedAgent] = {}
        """The members that are the same for every context."""
        for member in self._members.values():
            targets = [_name_of(target) for target in member.handoffs]
            self._missing += [name for name in targets if name not in self._members]
            self._handoffs[member] = {
                self._handoff_tool(name, tool_name): name for name, tool_name in _tool_names(targets).items()
            }
            if member.is_fixed:
                resolving = member.resolve(BLOCKING, None, first, self._handoffs[member])
                self._fixed[member] = run_unsuspended(resolving)

    def has_member(self, name: str) -> bool:
        return name in self._members

    def with_inner_groups(self) -> Iterator[AgentGroup]:
        """This group, and those of the agents among its tools that no context chooses, at any depth."""
        yield self
        toolsets = (each.tools for each in self._members.values() if isinstance(each.tools, Toolset))
        for tool in chain.from_iterable(map(with_callees, toolsets)):
            if inner := _inner_group(tool):
                yield from inner.with_inner_groups()

    def has_fixed_tool(self, name: str) -> bool:
        """Whether a member that is the same for every context has a tool of that name."""
        return any(name in agent.tools for agent in self._fixed.values())

    @property
    def checks_input(self) -> bool:
        """Whether any member has a hook for the user's messages."""
        return any(member.hooks.before_turn for member in self._members.values())

    @property
    def may_ask(self) -> bool:
        """Whether a turn can come to wait for an approval."""
        return self._may_have(_may_ask)

    @property
    def may_act(self) -> bool:
        """Whether a turn can do something that must not be repeated."""
        return self._may_have(lambda tool: not tool.safe_to_repeat)

    @property
    def unsafe_tool_names(self) -> list[str]:
        """The names of the fixed tools that are not safe to repeat, with those of inner agents."""
        unsafe = [tool for tool in self._fixed_tools() if not tool.safe_to_repeat]
        return sorted({name for tool in unsafe for name in (tool.name, *inner_tools(tool))})

    @property
    def may_withdraw(self) -> bool:
        """Whether giving up a call can wait for another system."""
        return any(tool.withdraw for tool in _with_inner_tools(self._fixed_tools()))

    def withdrawers_of(self, name: str) -> Withdrawers:
        """The `withdraw` of each fixed tool of the agent of that name, and of its inner agents.

        A name that several of them share is left out, since the wrong system might be given the key.
        """
        agent = self._fixed.get(self._members.get(name, self.first))
        tools = list(_with_inner_tools(agent.reachable_tools if agent else ()))
        return {
            tool.name: tool.withdraw
            for tool in tools
            if tool.withdraw
            and all(each.withdraw == tool.withdraw for each in tools if each.name == tool.name)
        }

    def inner_tools_of(self, tool_name: str) -> Sequence[str]:
        """`inner_tools` for one of the group's fixed tools, by its name."""
        return next((inner_tools(tool) for tool in self._fixed_tools() if tool.name == tool_name), ())

    def _fixed_tools(self) -> Iterator[Tool]:
        return (tool for agent in self._fixed.values() for tool in agent.reachable_tools)

    def _may_have(self, fits: Callable[[Tool], bool]) -> bool:
        """Whether a tool may pass the test. With a function of the context, that cannot be ruled out."""
        return len(self._fixed) < len(self._members) or any(map(fits, self._fixed_tools()))

    def active_name(self, history: Sequence[Any]) -> str:
        """The name of the agent that has the conversation."""
        if len(self._members) == 1:
            return self.first.name
        handoff = latest_handoff(as_messages(history))
        return handoff.extra[HANDOFF] if handoff else self.first.name

    async def resolve(self, mode: Mode, name: str, context: Any) -> ResolvedAgent:
        """The agent of that name, for a context. Raises if the context lacks what a tool needs."""
        if self._missing:
            raise SettingError(
                f"A handoff names {self._missing[0]!r}, and the agents here are {', '.join(self._members)}. "
                "A name serves to hand back, so begin the chat with the agent that lists the others."
            )
        member = self._members.get(name, self.first)
        agent = self._fixed.get(member)
        if agent is None:
            agent = await member.resolve(mode, context, self.first, self._handoffs[member])
        for marker in agent.injection_markers:
            ToolContext(context).resolve(marker)
        return agent

    def speaker_after(self, history: Sequence[Any]) -> AgentDefinition:
        """The agent that has the conversation, as far as that is known without a context."""
        return self._members.get(self.active_name(history), self.first)

    def hooks(self, name: str) -> Hooks:
        """The middleware hooks of the agent of that name."""
        return self._members.get(name, self.first).hooks_under(self.first)

    def _handoff_tool(self, name: str, tool_name: str) -> Tool:
        member = self._members.get(name)
        return Tool(
            lambda: f"The conversation is now with {name}.",
            name=tool_name,
            description=f"Hand the conversation to {name}. {member.description if member else ''}".strip(),
            safe_to_repeat=True,
        )


def _tool_names(targets: Sequence[str]) -> dict[str, str]:
    """The name of the handoff tool for each target. Those of "a b" and "a_b" are kept apart too."""
    tool_name = partial(portable_name, kind="agent", prefix="transfer_to_")
    uses = Counter(map(tool_name, set(targets)))
    return {name: tool_name(name, distinct=uses[tool_name(name)] > 1) for name in targets}


def _inner_group(tool: Tool) -> AgentGroup | None:
    """The agents that a tool runs, if it is made by `as_tool`."""
    group = getattr(tool.function, "group", None)
    return group if isinstance(group, AgentGroup) else None


def _with_inner_tools(tools: Iterable[Tool]) -> Iterator[Tool]:
    """The tools, and the fixed tools of the agents among them, at any depth."""
    for tool in tools:
        yield tool
        if inner := _inner_group(tool):
            yield from _with_inner_tools(inner._fixed_tools())


def _members_from(first: AgentDefinition) -> dict[str, AgentDefinition]:
    """An agent and all that its handoffs lead to, by name."""
    members = {first.name: first}
    unvisited = [first]
    while unvisited:
        for target in unvisited.pop(0).handoffs:
            if isinstance(target, str):
                continue
            if target.name not in members:
                members[target.name] = target
                unvisited.append(target)
            elif members[target.name] is not target:
                raise SettingError(f"Two agents are named {target.name!r}. Give each a name= of its own.")
    return members


def inner_tools(tool: Tool) -> Sequence[str]:
    """If the tool is an agent, the names of the tools with which that may act."""
    names: Sequence[str] = getattr(tool.function, "inner_tools", ())
    return names


def may_act(tool: Tool) -> bool:
    """Whether a call of the tool can do something that must not be repeated, itself or through another."""
    return not tool.safe_to_repeat or any(map(may_act, tool.callees))


def _may_ask(tool: Tool) -> bool:
    """Whether a call of the tool can come to wait for an approval.

    One with `once_per` asks if its action's outcome is unknown, and an agent if any of its tools does.
    """
    return bool(tool.needs_approval or tool.once_per is not None or getattr(tool.function, "may_ask", False))


def _name_of(target: AgentDefinition | str) -> str:
    return target if isinstance(target, str) else target.name
