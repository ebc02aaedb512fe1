"""Asks the person at the terminal about a call that needs approval."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from agentcore import AgentCoreError, Approval, Decision, Tool, Toolset
from agentcore_cli._approvals import lay_out_approval, lay_out_call
from agentcore_cli._input import checked, json_object, user_name
from agentcore_cli._output import report_failure, visible_json
from agentcore_cli._terminal.editing import Editor
from agentcore_cli._views import View


@dataclass(frozen=True)
class Reviewer:
    """Lets the user approve, edit or reject a call."""

    editor: Editor
    tools: Toolset
    view: View

    def __call__(self, approval: Approval) -> Decision | None:
        """Ask until the user decides. Returns None if they leave the call waiting, with Ctrl-D."""
        self.view.show_passages(lay_out_approval(approval))
        edited: dict[str, Any] | None = None
        while True:
            try:
                answer = self.editor.answer("Run it? [y, e to edit, or n and a reason] ")
                word, _, reason = answer.partition(" ")
                if answer.lower() in ("y", "yes"):
                    if edited is None or edited.keys() >= approval.args.keys():
                        return approval.approved(args=edited, by=user_name())
                    # Not approved(args=), which would bring back an argument that they have removed.
                    return replace(approval.approved(by=user_name()), args=edited)
                if word.lower().rstrip(",.:") in ("n", "no"):
                    return approval.rejected(checked(reason.strip()), by=user_name())
                if answer.lower() in ("e", "edit"):
                    edited = self._edit(approval, edited)
            except EOFError:
                return None

    def _edit(self, approval: Approval, edited: dict[str, Any] | None) -> dict[str, Any] | None:
        """Ask for new arguments until the tool accepts them. An empty line changes nothing."""
        draft = visible_json(approval.args if edited is None else edited)
        while draft := self.editor.answer("Arguments: ", draft):
            try:
                args = json_object(draft)
                if tool := self._tool_of(approval):
                    tool.parse(args)
            except AgentCoreError as error:
                report_failure(error)
            else:
                self.view.show_passages(lay_out_call("Edited", approval.name, args))
                return args
        return edited

    def _tool_of(self, approval: Approval) -> Tool | None:
        if approval.outer_call is None:
            return self.tools.get(approval.name)
        outer = self.tools.get(approval.outer_call.name)
        return outer.callee(approval.name) if outer else None
