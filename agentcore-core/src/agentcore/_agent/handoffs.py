"""Agents that hand a conversation to each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from agentcore._agent.conversation.extras import HANDOFF, latest_handoff
from agentcore._agent.definition import Definition, Role
from agentcore._agent.middleware import Hooks
from agentcore._contract.errors import SettingError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import as_messages
from agentcore._contract.tools import Tool


class Team:
    """An agent and all that it can hand a conversation to. The first one's limits and middleware bind all."""

    def __init__(self, first: Definition) -> None:
        self.first = first
        self._members = _members_from(first)
        found = self._members.values()
        self.sole_speaker = first.name if len(found) == 1 else None
        named = (target for member in found for target in member.handoffs if isinstance(target, str))
        self._missing = [name for name in named if name not in self._members]
        self._handoffs = {
            member: {self._handoff_tool(name): name for name in map(_name_of, member.handoffs)}
            for member in found
        }
        self._fixed = {
            member: member.role(None, first, self._handoffs[member]) for member in found if member.is_fixed
        }

    def has_member(self, name: str) -> bool:
        return name in self._members

    @property
    def may_ask(self) -> bool:
        """Whether a turn can come to wait for an approval."""
        return self._may_have(_may_ask)

    @property
    def may_act(self) -> bool:
        """Whether a turn can do something that must not be repeated."""
        return self._may_have(lambda tool: not tool.safe_to_repeat)

    @property
    def tool_names(self) -> list[str]:
        """The names of the team's fixed tools that are not safe to repeat, with those of its inner agents."""
        unsafe = [tool for role in self._fixed.values() for tool in role.tools if not tool.safe_to_repeat]
        return sorted({name for tool in unsafe for name in (tool.name, *inner_tools(tool))})

    def inner_tools_of(self, tool_name: str) -> Sequence[str]:
        """`inner_tools` for one of the team's fixed tools, by its name."""
        found = (role.tools.get(tool_name) for role in self._fixed.values())
        return next((inner_tools(tool) for tool in found if tool), ())

    def _may_have(self, fits: Callable[[Tool], bool]) -> bool:
        """Whether some tool may fit. Any may, if a member has a function of the context."""
        roles = self._fixed.values()
        return len(roles) < len(self._members) or any(fits(tool) for role in roles for tool in role.tools)

    def speaker(self, history: Sequence[Any]) -> str:
        """The name of the agent that has the conversation."""
        handoff = latest_handoff(as_messages(history))
        return handoff.extra[HANDOFF] if handoff else self.first.name

    def role(self, speaker: str, context: Any) -> Role:
        """The agent of that name, for a context. Raises if that lacks what one of its tools needs."""
        if self._missing:
            raise SettingError(
                f"A handoff names {self._missing[0]!r}, and the agents here are {', '.join(self._members)}. "
                "A name serves to hand back, so begin the chat with the agent that lists the others."
            )
        member = self._members.get(speaker, self.first)
        role = self._fixed.get(member) or member.role(context, self.first, self._handoffs[member])
        for marker in role.markers:
            ToolContext(context).resolve(marker)
        return role

    def hooks(self, speaker: str) -> Hooks:
        return self._members.get(speaker, self.first).hooks_under(self.first)

    def _handoff_tool(self, name: str) -> Tool:
        member = self._members.get(name)
        return Tool(
            lambda: f"The conversation is now with {name}.",
            name=Tool.mend_name(f"transfer_to_{name}"),
            description=f"Hand the conversation to {name}. {member.description if member else ''}".strip(),
            safe_to_repeat=True,
        )


def _members_from(first: Definition) -> dict[str, Definition]:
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


def _may_ask(tool: Tool) -> bool:
    """Whether a call of the tool can come to wait for an approval.

    One with `once_per` asks if its action's outcome is unknown, and an agent if any of its tools does.
    """
    return bool(tool.needs_approval or tool.once_per is not None or getattr(tool.function, "may_ask", False))


def _name_of(target: Definition | str) -> str:
    return target if isinstance(target, str) else target.name
