"""The console's pages, as the plain data that it renders. They act as the identity in the environment."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache
from typing import Any

from ._client import Client
from ._errors import GovernanceError
from ._policies.fields import with_defaults
from ._policies.schemas import Schema, usable_schemas
from ._records import Action, Identity, Workload

Block = dict[str, Any]
Fields = Mapping[str, Any]

_PAGE_SIZE = 50
_PREVIEW_LENGTH = 120
_TONES = {
    **dict.fromkeys(("approved", "succeeded"), "good"),
    **dict.fromkeys(("registered", "pending", "waiting", "queued", "running", "unknown"), "warn"),
    **dict.fromkeys(("revoked", "rejected", "denied", "failed"), "bad"),
}
_RULED_OUT = {
    **dict.fromkeys(("queued", "running", "unknown"), ("done", "not-done")),
    **dict.fromkeys(("denied", "withdrawn"), ("approve", "done")),
    "failed": ("done",),
    "succeeded": ("not-done",),
}
"""The buttons of a call's card that its workload's status contradicts, or must first be settled for."""


def pages(place: str) -> dict[str, Any]:
    """Return the pages by their titles, for the control plane at this place."""

    # It connects at the first visit, so a console without a control plane starts, and says what to set.
    @cache
    def connect() -> Client:
        return Client.from_env(place=place)

    return {page.__name__: page(connect) for page in (Capabilities, Reviews, Workloads, Audit)}


@dataclass(frozen=True)
class _Page:
    """A page of the console. `show` returns its blocks, and `act` handles its form and says what it did."""

    connect: Callable[[], Client]


class Capabilities(_Page):
    """Lists the capabilities, and shows one's contract with buttons to approve or revoke it."""

    def show(self, query: Fields) -> list[Block]:
        capabilities = self.connect().capabilities()
        chosen = next((each for each in capabilities if each.id == query.get("id")), None)
        if chosen is None:
            rows = [
                {
                    "Capability": _link(each.id),
                    "Status": _badge(each.status),
                    "Operations": ", ".join(each.operations),
                }
                for each in capabilities
            ]
            return [{"table": rows, "empty": "No capability is registered."}]
        operations = [
            {"Operation": name, "Tool": each.tool, "Cost": each.cost, "Input": {"code": each.input_schema}}
            for name, each in chosen.operations.items()
        ]
        blocks: list[Block] = [
            {"facts": {"Capability": chosen.id, "Status": _badge(chosen.status)}},
            {"title": "Contract", "table": operations, "empty": "It has no operations."},
        ]
        if chosen.status == "revoked":
            return blocks
        buttons = {"approve": "Approve"} if chosen.status == "registered" else {}
        question = (
            f"Revoke {chosen.id} for good? Its actions stop at once, and it can never be approved again."
        )
        form = {
            "form": [],
            "hidden": {"id": chosen.id},
            "buttons": {**buttons, "revoke": "Revoke"},
            "confirm": {"revoke": question},
        }
        return [*blocks, _offer(form, self.connect().whoami(), ("reviewer", "admin"))]

    def act(self, form: Fields) -> str:
        client = self.connect()
        change = {"approve": client.approve_capability, "revoke": client.revoke_capability}[form["action"]]
        capability = change(form["id"])
        return f"The capability {capability.id} is {capability.status}."


class Reviews(_Page):
    """Lists the reviews, and shows one's action with a form to decide it."""

    def show(self, query: Fields) -> list[Block]:
        client = self.connect()
        if "id" not in query:
            rows = [
                {
                    "Review": _link(each.id),
                    "Status": _badge(each.status),
                    "Action": each.action and each.action.target,
                    "Input": each.action and _preview(each.action),
                    "Time": _time(each.opened_at),
                    "Requester": each.requester,
                    "Reviewer": each.reviewer,
                }
                for each in client.reviews(query.get("status"), _PAGE_SIZE, query.get("offset", 0))
            ]
            return _listing(rows, query, "There are no such reviews.", "pending")
        review = client.review(query["id"])
        facts = {
            "Status": _badge(review.status),
            "Requester": review.requester,
            "Time": _time(review.opened_at),
            **_action_facts(review.action),
            **_default_facts(client, review.action),
            "Digest": {"code": review.action_digest},
            "Escalated by": ", ".join(review.escalated_by),
            "Reviewer": review.reviewer,
            "Reason": review.reason,
            "Workload": {**_link(review.id), "page": "Workloads"},
        }
        if review.status != "pending":
            return [_facts(facts)]
        identity = client.whoami()
        decision = {
            "title": f"Decide as {identity.id}",
            "form": [{"name": "reason", "label": "Reason"}],
            "hidden": {"id": review.id, "digest": review.action_digest},
            "buttons": {"approve": "Approve", "reject": "Reject"},
        }
        return [_facts(facts), _offer(decision, identity, ("reviewer",), review.requester)]

    def act(self, form: Fields) -> str:
        client = self.connect()
        decide = {"approve": client.approve_review, "reject": client.reject_review}[form["action"]]
        review = decide(form["id"], form["digest"], form.get("reason", ""))
        return f"The review is {review.status}."


class Workloads(_Page):
    """Lists the workloads, and shows one's details, with a form to reconcile it if it is unknown."""

    def show(self, query: Fields) -> list[Block]:
        client = self.connect()
        if "id" not in query:
            found = client.workloads(query.get("status"), _PAGE_SIZE, query.get("offset", 0))
            rows = [{"Workload": _link(each.id), **_summary(each)} for each in found]
            return _listing(rows, query, "There are no such workloads.", "unknown")
        workload = client.workload(query["id"])
        facts = {
            **_summary(workload),
            **_action_facts(workload.action),
            "Reason": workload.reason,
            "Idempotency key": {"code": workload.id},
            "Evidence": {"code": "\n".join(workload.evidence)},
        }
        if workload.status != "unknown":
            return [_facts(facts)]
        verdict = {
            "title": "Reconcile, which does not repeat the action",
            "form": [{"name": "evidence", "label": "Evidence from the provider", "required": True}],
            "hidden": {"id": workload.id},
            "buttons": {"succeeded": "It happened", "failed": "It did not happen"},
        }
        return [_facts(facts), _offer(verdict, client.whoami(), ("reviewer", "admin"), workload.identity)]

    def act(self, form: Fields) -> str:
        receipt = self.connect().reconcile(form["id"], form["action"], form.get("evidence", ""))
        return f"The workload is recorded as {receipt.status}."

    def look_up(self, key: str) -> Block | None:
        """Say how the workload of an agent's governed call stands, for that call's card in the inbox."""
        client = self.connect()
        try:
            workload = client.workload(key)
        except GovernanceError as error:
            if error.code == "NOT_FOUND":
                return None
            raise
        if workload.status != "waiting":
            text = f"Its workload's status is {workload.status}."
            return {"text": text, "link": {"id": key}, "rules_out": _RULED_OUT.get(workload.status, ())}
        review = client.review(key)
        return {
            "text": f"Its review is {review.status}.",
            "page": "Reviews",
            "link": {"id": key},
            "rules_out": ("done", "approve") if review.status == "pending" else ("done",),
        }


class Audit(_Page):
    """Lists the audit log, with a form to verify it."""

    def show(self, query: Fields) -> list[Block]:
        rows = [
            {
                "Entry": each.id,
                "Time": _time(each.at),
                "Actor": each.actor,
                "Event": each.event.replace(".", " "),
                "Subject": _shortened(each.subject),
                "Detail": _shortened(each.detail).replace(',"', ', "'),  # So that its JSON can wrap.
            }
            for each in self.connect().audit(_PAGE_SIZE, query.get("offset", 0))
        ]
        head = {"name": "head", "label": "A head digest that you kept (optional)"}
        return [
            {"form": [head], "buttons": {"verify": "Verify"}},
            *_listing(rows, query, "There are no more."),
        ]

    def act(self, form: Fields) -> str:
        head = self.connect().verify_audit(form.get("head", "").strip() or None)
        return f"All {head.entries} entries are intact. The head is {head.digest}."


def _listing(rows: list[Any], query: Fields, empty: str, urgent: str = "") -> list[Block]:
    """Return a table with a link to older rows, and one that filters by the `urgent` status."""
    blocks: list[Block] = [{"table": rows, "empty": empty}]
    if urgent:
        only = {"text": f"Show only the {urgent} ones", "link": {"status": urgent}}
        everything = {"text": "Show all", "link": {}}
        blocks.insert(0, {"text": everything if "status" in query else only})
    if len(rows) == _PAGE_SIZE:
        older = {**query, "offset": str(int(query.get("offset", 0)) + _PAGE_SIZE)}
        blocks.append({"text": {"text": "Older", "link": older}})
    return blocks


def _offer(form: Block, identity: Identity, roles: tuple[str, ...], requester: str | None = None) -> Block:
    """Return a form, or a sentence that says why the console's identity may not send it."""
    if set(roles).isdisjoint(identity.roles):
        return {
            "text": f"The console acts as {identity.id}. To decide this takes the role {' or '.join(roles)}."
        }
    if identity.id == requester:
        return {
            "text": f"The console acts as {identity.id}, whose request this is. Someone else must decide."
        }
    return form


def _summary(workload: Workload) -> dict[str, Any]:
    return {
        "Status": _badge(workload.status),
        "Action": workload.target,
        "Requester": workload.identity,
        "Code": workload.code,
    }


def _action_facts(action: Action | None) -> dict[str, Any]:
    if action is None:
        return {"Input": "It was removed after the retention time."}
    parts = {"Input": action.input, "Context": action.context, "Constraints": action.constraints}
    return {"Action": action.target, **{label: {"code": part} for label, part in parts.items() if part}}


def _default_facts(client: Client, action: Action | None) -> dict[str, Any]:
    """Show the input with the operation's defaults, since a reviewer approves those too."""
    if action is None:
        return {}
    [capability] = [each for each in client.capabilities() if each.id == action.capability_id]
    with usable_schemas():
        filled = with_defaults(action.input, Schema.of(capability.operations[action.operation].input_schema))
    return {"With its defaults": {"code": filled}} if filled != action.input else {}


def _preview(action: Action) -> dict[str, str]:
    """Show the start of an input. The review's own page, where it is decided, has all of it."""
    text = json.dumps(action.input, ensure_ascii=False)
    return {"code": text if len(text) <= _PREVIEW_LENGTH else f"{text[:_PREVIEW_LENGTH]}…"}


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, timezone.utc)


def _facts(facts: dict[str, Any]) -> Block:
    return {"facts": {label: value for label, value in facts.items() if value}}


def _shortened(text: str) -> str:
    """Cut the ids and digests in a text, which would crowd the table. The command prints them whole."""
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{20,52}\b", r"\1…", text)


def _link(id: str) -> dict[str, Any]:
    return {"text": _shortened(id), "link": {"id": id}}


def _badge(status: str) -> object:
    return {"text": status, "tone": _TONES[status]} if status in _TONES else status
