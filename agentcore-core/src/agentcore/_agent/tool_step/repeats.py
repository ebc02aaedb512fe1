"""Tells whether a call that needs approval was already approved in another of its user's conversations.

An approval labels its thread before the call runs, so the index finds it from any process for as long as that
thread is kept. What came of the call is read from the thread's effects.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approvals import Approval, Decision
from agentcore._agent.tool_step.effects import effect_key
from agentcore._agent.tool_step.set_aside import call_key
from agentcore._contract.messages import ToolCall
from agentcore._journal.log.labels import LABEL_PREFIX, USER_LABEL
from agentcore._journal.log.records import Scalar
from agentcore._kernel import Task
from agentcore.errors import JournalError

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage
    from agentcore._runtime.run import Run
    from agentcore.checkpoint.base import ThreadInfo

ALREADY_APPROVED = "The same call was already approved in another conversation of this user"
_APPROVED = f"{LABEL_PREFIX}approved."
"""With a call's key, a label that is True."""
_EFFECT = f"{LABEL_PREFIX}approved_effect."
"""With a call's key, the label that has its effect's key."""
_EDITED = f"{LABEL_PREFIX}approved_edit."
"""With a call's key, the label that says whether it ran with other arguments."""
_MAX_LABELLED_CALLS = 50
"""Each turn writes all of a thread's labels again, so its later approvals add none."""


def approval_labels(
    approval: Approval, decision: Decision, call: ToolCall, metadata: Mapping[str, Scalar]
) -> dict[str, Scalar]:
    """The labels to add to a thread's metadata for a decision. `call` is the one that it lets run."""
    is_full = sum(label.startswith(_APPROVED) for label in metadata) >= _MAX_LABELLED_CALLS
    if decision.approved is not True or USER_LABEL not in metadata or is_full:
        return {}
    asked_key = call_key(approval.name, approval.args)
    run_key = asked_key if decision.args is None else call_key(approval.name, decision.args)
    labels: dict[str, Scalar] = {}
    for key in filter(None, (asked_key, run_key)):
        labels |= {_APPROVED + key: True, _EFFECT + key: effect_key(call), _EDITED + key: key != run_key}
    return labels


async def repeat_note(mode: Mode, task: Task, call: ToolCall) -> str:
    """What the reviewer and the model must know of an earlier, equal call. It is empty if there was none."""
    root = task.run.root
    saver = root.journal.saver
    if saver is None or root.user is None or root.journal.is_replay:
        return ""
    return await mode.use_storage(saver, _find_note, saver, root, call_key(call.name, call.args))


def _find_note(saver: Storage, root: Run, key: str) -> str:
    found = list(saver.find_threads(metadata={_APPROVED + key: True}))
    for info in found:
        is_ours = info.user == root.user and info.agent in root.graph._agent_names
        if is_ours and info.id != root.place.thread_id and (outcome := _outcome(saver, info, key)):
            edit = ", with edited arguments" if info.metadata[_EDITED + key] else ""
            return f"{ALREADY_APPROVED}{edit}, and {outcome}. Approving this one would do it again."
    return ""


def _outcome(saver: Storage, info: ThreadInfo, key: str) -> str:
    """What came of a thread's approved call, in words. It is empty if the call has failed."""
    from agentcore.checkpoint._effects import read_effects

    try:
        tries = [each for each in read_effects(saver, info.id) if each.key == info.metadata[_EFFECT + key]]
    except JournalError:  # Another thread's damage must not stop this one.
        tries = []
    for each in tries:
        if each.status == "done" and getattr(each.result, "status", None) != "error":
            began = datetime.fromtimestamp((each.microseconds or info.microseconds) / 1e6, timezone.utc)
            return f"ran on {began:%Y-%m-%d at %H:%M} UTC"
    has_failed = bool(tries) and all(each.status in ("done", "failed") for each in tries)
    return "" if has_failed else "may have run"
