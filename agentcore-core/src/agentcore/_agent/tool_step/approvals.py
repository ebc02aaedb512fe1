"""The question that a tool call puts to a person, and their answer. The journal stores both."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from agentcore._agent.tool_step.context_binding import Binding
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import ToolCall


@dataclass(frozen=True, slots=True)
class Approval:
    """A tool call that waits for a person. It is the value of the run's `Interrupt`."""

    call: ToolCall
    _: KW_ONLY
    note: str = ""
    """What else the person should know before they decide."""
    id: str = ""
    """The interrupt's id. A ChatAgent fills in this and `thread`."""
    thread: str | None = None
    binding: Binding = field(default=(), repr=False)
    """Digests of what the tool takes from the context. It runs only with a context that has the same."""

    @property
    def name(self) -> str:
        """The tool's name."""
        return self.call.name

    @property
    def args(self) -> Mapping[str, Any]:
        """The arguments, as the model wrote them."""
        return self.call.args

    @property
    def digest(self) -> str:
        """The SHA-256 of the call's id, tool and arguments."""
        from hashlib import sha256

        text = json.dumps([self.call.id, self.name, self.args], sort_keys=True, default=repr)
        return sha256(text.encode()).hexdigest()

    def approved(self, *, args: Mapping[str, Any] | None = None, by: str | None = None) -> Decision:
        """Make the decision to run the call. Nothing happens until an agent or a graph is given it.

        Args:
            args: Arguments that replace the model's of the same name.
            by: Who decided, for the journal.
        """
        edited = None if args is None else {**thaw(self.args), **args}
        return replace(self._decision(approved=True, by=by), args=edited)

    def rejected(self, reason: str = "", *, by: str | None = None) -> Decision:
        """Make the decision not to run the call. Nothing happens until an agent or a graph is given it.

        Args:
            reason: Why the call may not run. The model reads it.
            by: Who decided, for the journal.
        """
        return replace(self._decision(approved=False, by=by), reason=reason)

    def _decision(self, *, approved: bool, by: str | None) -> Decision:
        return Decision(
            approved=approved,
            digest=self.digest,
            by=by,
            id=self.id,
            thread=self.thread,
            note=self.note,
            binding=self.binding,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """The answer to an `Approval`. It holds for the call that has this digest, and for no other."""

    approved: bool
    digest: str
    by: str | None = None
    """Who decided."""
    reason: str = ""
    """Why the call was rejected. The model reads it."""
    args: dict[str, Any] | None = None
    """All the arguments to run the call with, if the reviewer has edited them."""
    id: str = ""
    """The approval's id. This and `thread` tell a ChatAgent where the call waits."""
    thread: str | None = None
    note: str = field(default="", repr=False)
    """The approval's note, which the person has seen."""
    binding: Binding = field(default=(), repr=False)
    """The approval's binding, which holds even if the call is asked about afresh."""


def as_approved(call: ToolCall, answers: Iterable[object]) -> ToolCall:
    """The call with the arguments that a reviewer gave it, if that decision is among a step's `answers`."""
    for answer in answers:
        if not isinstance(answer, Decision) or answer.args is None:
            continue
        if answer.digest == Approval(call).digest:
            return replace(call, args=answer.args)
    return call
