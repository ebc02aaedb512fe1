"""The question that a tool call puts to a person, and their answer. The journal stores both."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from agentcore._agent.tool_step.context_binding import Binding
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import ToolCall
from agentcore.errors import ResumeError


@dataclass(frozen=True, slots=True)
class Approval:
    """A tool call that waits for a person. Unless it is set aside, it is the value of an `Interrupt`."""

    call: ToolCall
    _: KW_ONLY
    note: str = ""
    """What else the person should know before they decide."""
    preview: str = ""
    """What the call would do, as its tool's `preview` says. It is text of any length, such as a diff."""
    id: str = ""
    """Its own id, or else its interrupt's. A ChatAgent fills in this and `thread`."""
    thread: str | None = None
    binding: Binding = field(default=(), repr=False)
    """Digests of what the tool takes from the context. It runs only with a context that has the same."""
    expires_at: float | None = None
    """When it can no longer be approved, in seconds since 1970, if its tool has `approval_expires`."""
    is_set_aside: bool = False
    """Whether the conversation goes on while it waits. If not, its turn is paused."""
    outer_call: ToolCall | None = None
    """The model's call whose tool has made this one, such as a script's, if the model has not."""
    delegated_as: str = ""
    """The key under which another system already holds the call. Its arguments can then not be changed."""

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

    @property
    def _preview_digest(self) -> str:
        from hashlib import sha256

        return sha256(self.preview.encode(errors="replace")).hexdigest() if self.preview else ""

    def approved(self, *, args: Mapping[str, Any] | None = None, by: str | None = None) -> Decision:
        """Make the decision to run the call. Nothing happens until an agent or a graph is given it.

        Args:
            args: Arguments that replace the model's of the same name. If none differs, that is no edit.
            by: Who decided, for the journal.
        """
        edited = {**thaw(self.args), **(args or {})}
        is_edit = bool(args) and Approval(replace(self.call, args=edited)).digest != self.digest
        made_at = None if self.expires_at is None else time.time()
        return replace(
            self._decision(approved=True, by=by), args=edited if is_edit else None, made_at=made_at
        )

    def rejected(self, reason: str = "", *, by: str | None = None) -> Decision:
        """Make the decision not to run the call. Nothing happens until an agent or a graph is given it.

        Args:
            reason: Why the call may not run. The model reads it.
            by: Who decided, for the journal.
        """
        return replace(self._decision(approved=False, by=by), reason=reason)

    def expired(self) -> Decision:
        """Make the rejection which tells the model that nobody has decided in time."""
        return self.rejected("Nobody decided in time, so the request has expired.")

    def has_expired(self, at: float | None = None) -> bool:
        """Whether it is too late to approve the call: now, or `at` so many seconds since 1970."""
        return self.expires_at is not None and (time.time() if at is None else at) >= self.expires_at

    def _decision(self, *, approved: bool, by: str | None) -> Decision:
        return Decision(
            approved=approved,
            digest=self.digest,
            by=by,
            id=self.id,
            thread=self.thread,
            note=self.note,
            binding=self.binding,
            preview_digest=self._preview_digest,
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
    preview_digest: str = field(default="", repr=False)
    """The SHA-256 of the preview that the person has seen. The call runs only if it still has that one."""
    made_at: float | None = field(default=None, repr=False, compare=False)
    """When an approval that expires was given. A task that runs again after the expiry goes by this."""


def check_in_time(approval: Approval, at: float | None = None) -> None:
    """Raise ResumeError if it is too late to approve the call."""
    if approval.has_expired(at):
        raise ResumeError(
            f"The approval of {approval.name} has expired, so the call cannot run. "
            "Reject it, as with approval.expired(), and the model may ask again."
        )


def as_approved(call: ToolCall, answers: Iterable[object]) -> ToolCall:
    """The call with the arguments that a reviewer gave it, if that decision is among a step's `answers`."""
    for answer in answers:
        if not isinstance(answer, Decision) or answer.args is None:
            continue
        if answer.digest == Approval(call).digest:
            return replace(call, args=answer.args)
    return call
