"""Who may do what: tenants, tokens, roles, capabilities, policies and reviews."""

import json
from pathlib import Path

import pytest

from agentcore import SettingError
from agentcore_governance import Action, Client, GovernanceError
from agentcore_governance._client import PROCEDURES


def test_no_record_of_one_tenant_is_visible_to_another(open_shop, place, refused):
    acme, other = open_shop(place), open_shop(place, "other")
    acme.add("only-acme", "auditor")
    acme.admin.register_capability("only-acme", {})
    acme.admin.set_policy("only-acme", "allow")
    acme.admin.set_budget("only-acme", 5)
    queued, review = acme.agent.submit(acme.refund(), "k"), acme.agent.request_review(acme.refund(), "r")

    lists = ("identities", "tokens", "capabilities", "policies", "budgets", "reviews", "workloads", "audit")
    seen = str([getattr(other.admin, name)() for name in lists])
    assert not any(mark in seen for mark in ("only-acme", queued.id, review.id))
    assert other.worker.run_once() is None and other.agent.find_review("r") is None
    assert refused(other.admin.receipt, queued.id) == "NOT_FOUND"
    assert refused(other.ada.approve_review, review.id, review.action_digest) == "NOT_FOUND"
    assert refused(acme.plane.client("other", acme.tokens["admin"]).whoami) == "UNAUTHENTICATED"
    assert other.run("k").id != queued.id and (acme.paid, other.paid) == ([], [17])


def test_tokens_expire_and_are_revoked(any_shop, later, refused):
    shop = any_shop
    brief, lasting = shop.admin.issue_token("ada", ttl=60), shop.admin.issue_token("ada")
    clients = [shop.plane.client("acme", token.secret) for token in (brief, lasting)]
    assert [client.whoami().id for client in clients] == ["ada", "ada"]

    later(61)
    assert refused(clients[0].whoami) == "UNAUTHENTICATED" and clients[1].whoami()
    shop.admin.revoke_token(lasting.id)
    assert refused(clients[1].whoami) == "UNAUTHENTICATED"
    assert "was revoked" in shop.admin.audit()[0].detail


def test_tokens_are_stored_only_as_hashes_in_a_private_file(shop, tmp_path):
    issued = shop.admin.issue_token("ada")
    shop.plane.backup(tmp_path / "backup")
    files = [*tmp_path.iterdir()]
    stored = b"".join(file.read_bytes() for file in files)

    assert issued.id.encode() in stored and issued.secret not in repr(issued)
    assert not any(secret.encode() in stored for secret in (issued.secret, *shop.tokens.values()))
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_a_token_is_read_from_a_private_file(shop, tmp_path, monkeypatch):
    shop.sign_in(monkeypatch, tmp_path, "ada")
    (file := tmp_path / "ada.token").write_text(shop.tokens["ada"] + "\r\n", encoding="utf-16")
    with Client.from_env() as client:
        assert client.whoami().id == "ada"

    file.chmod(0o644)
    with pytest.raises(SettingError, match="chmod 600"):
        Client.from_env()
    with pytest.raises(GovernanceError, match="where a file's path belongs") as pasted:
        Client.from_env(token_file=shop.tokens["ada"])
    assert shop.tokens["ada"] not in str(pasted.value)


def test_each_role_reaches_only_its_procedures(shop):
    reads = {"identities", "capabilities", "policies", "budgets", "audit", "verify_audit", "review"}
    reads |= {"reviews", "receipt", "workload", "workloads", "pending"}
    decides = {"approve_capability", "revoke_capability", "reconcile", "approve_review", "reject_review"}
    asks = {"capabilities", "submit", "request_review", "find_review", "review", "receipt", "withdraw"}
    asks.add("workload_id")
    wanted = {"auditor": reads, "reviewer": reads | decides, "requester": asks}
    wanted["worker"] = {"claim", "confirm", "finish"}
    samples = {
        "roles": [],
        "operations": {},
        "arguments": {},
        "effect": "deny",
        "action": shop.refund(),
        "tools": ["x"],
        "limit": 1,
        "seconds": 1,
        "status": "failed",
        "outcome": "failed",
    }
    for role, names in wanted.items():
        client, reached = shop.add(role, role), set()
        for name, procedure in PROCEDURES.items():
            needed = [
                each.name for each in procedure.signature.parameters.values() if each.default is each.empty
            ]
            try:
                getattr(client, name)(*(samples.get(each, "0" * 64) for each in needed))
            except GovernanceError as error:
                if error.code == "FORBIDDEN":
                    continue
            reached.add(name)
        assert reached == names | {"whoami"}


def test_a_requester_keeps_to_its_targets_and_its_own_records(shop, refused):
    narrow = shop.add("narrow", "requester", targets=["mail/*"])
    review = shop.agent.request_review(shop.refund(), "k")

    assert narrow.submit(shop.refund(), "k").code == "FORBIDDEN"
    assert refused(narrow.request_review, shop.refund(), "r") == "FORBIDDEN"
    assert {refused(call, review.id) for call in (narrow.receipt, narrow.review, narrow.withdraw)} == {
        "NOT_FOUND"
    }


def test_a_capability_is_registered_then_approved_then_revoked_for_good(shop, refused):
    contract, action = {"refund": {"tool": "refund"}}, {**shop.refund(), "capability_id": "next"}
    assert shop.agent.submit(action, "0").code == "NOT_FOUND"
    shop.admin.register_capability("next", contract)
    assert shop.agent.submit(action, "1").code == "CAPABILITY_NOT_APPROVED"
    shop.ada.approve_capability("next")
    assert shop.agent.submit(action, "2").status == "queued"
    assert shop.agent.submit({**action, "operation": "steal"}, "3").code == "NOT_FOUND"
    shop.ada.revoke_capability("next")
    assert shop.agent.submit(action, "4").code == "CAPABILITY_REVOKED"
    assert refused(shop.admin.approve_capability, "next") == "CONFLICT"
    assert refused(shop.admin.register_capability, "next", contract) == "CONFLICT"


def test_an_input_must_fit_its_schema_and_is_not_quoted(shop):
    receipt = shop.run(order="private words")

    assert (receipt.status, receipt.code, shop.paid) == ("rejected", "INVALID_INPUT", [])
    assert "properties/order/type is integer" in receipt.reason
    assert "private words" not in str([receipt, shop.admin.audit()])


@pytest.mark.parametrize("reference", ["#", "#/nowhere", "#/title", "file"])
def test_an_endless_or_outside_reference_is_refused(shop, tmp_path, refused, reference):
    (outside := tmp_path / "schema.json").write_text("false")  # Read, it would switch the policy off.
    when = {"title": "Odd", "$ref": outside.as_uri() if reference == "file" else reference}

    assert refused(shop.admin.set_policy, "odd", "deny", when=when) == "SCHEMA_UNUSABLE"
    contract = {"go": {"tool": "go", "input_schema": when}}
    assert refused(shop.admin.register_capability, "odd", contract) == "SCHEMA_UNUSABLE"


def test_a_wrong_schema_is_refused_at_once(shop):
    with pytest.raises(GovernanceError, match=r"schema of go is wrong at \$.type"):
        shop.admin.register_capability("x", {"go": {"tool": "go", "input_schema": {"type": "text"}}})


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("x" * 300_000, "TOO_LARGE"),
        (json.loads("[" * 40 + "]" * 40), "TOO_LARGE"),
        (json.loads("[" * 400 + "]" * 400), "INVALID"),
        (float("nan"), "INVALID"),
        ("\ud800", "INVALID"),
        (Path(), "INVALID"),
    ],
    ids=["large", "deep", "deeper", "nan", "surrogate", "object"],
)
def test_an_input_that_is_not_modest_json_is_refused(shop, refused, value, code):
    assert refused(shop.agent.submit, shop.refund(note=value), "k") == code
    assert shop.admin.workloads() == []


def test_any_text_is_kept_as_it_is(any_shop):
    text = "'; -- %s ? \0 é 😀"
    any_shop.run(text, note=text)

    assert any_shop.admin.workloads()[0].action.input["note"] == text and any_shop.paid == [17]


def test_deny_beats_escalate_beats_allow_and_the_default_is_deny(shop):
    shop.admin.set_policy("big", "escalate", "payments/*", when={"properties": {"order": {"minimum": 100}}})
    shop.admin.set_policy("huge", "deny", when={"properties": {"order": {"minimum": 1000}}})
    shop.admin.set_policy("not-ours", "deny", identity="intern-*")
    assert [shop.run(str(n), n).status for n in (1, 100, 1000)] == ["succeeded", "waiting", "denied"]

    shop.admin.remove_policy("open")
    assert (shop.run().reason, shop.paid) == ("No policy allows payments/refund.", [1])


def test_an_escalation_stays_blocked_until_a_reviewer_resolves_it(any_shop):
    shop = any_shop
    shop.admin.set_policy("careful", "escalate")
    assert [shop.run().status, shop.run().status] == ["waiting", "waiting"]
    shop.admin.remove_policy("careful")
    assert shop.run().status == "waiting" and len(shop.ada.pending()) == 1

    assert shop.approve().escalated_by == ("careful",)
    assert shop.worker.run_once() is None  # Not until its requester asks again.
    assert (shop.run().status, shop.paid) == ("succeeded", [17])


def test_a_review_is_of_one_exact_request_by_someone_else(shop, refused):
    both = shop.add("both", "requester", "reviewer")
    review = both.request_review(shop.refund(), "k")

    assert refused(both.approve_review, review.id, review.action_digest) == "FORBIDDEN"
    assert refused(shop.ada.approve_review, review.id, Action(**shop.refund(18)).digest) == "CONFLICT"
    shop.approve()
    assert refused(shop.ada.reject_review, review.id, review.action_digest) == "CONFLICT"
    for change in ({"input": {"order": 18}}, {"context": {"a": 1}}, {"constraints": {"a": 1}}):
        assert refused(both.submit, {**shop.refund(), **change}, "k") == "IDEMPOTENCY_CONFLICT"


def test_a_rejected_review_is_final(shop):
    review = shop.agent.request_review(shop.refund(), "k")
    shop.ada.reject_review(review.id, review.action_digest, "Not shipped.")

    receipt = shop.run()
    assert (receipt.status, receipt.reason, shop.paid) == ("denied", "ada rejected it. Not shipped.", [])


CHANGES = {
    "POLICY_DENIED": lambda admin: admin.set_policy("open", "deny"),
    "BUDGET_EXHAUSTED": lambda admin: admin.set_budget("daily", 0),
    "FORBIDDEN": lambda admin: admin.set_identity("agent", []),
    "CAPABILITY_REVOKED": lambda admin: admin.revoke_capability("payments"),
    "REVIEW_PENDING": lambda admin: admin.set_policy("new", "escalate"),
    "REVIEW_PENDING for its reviewer": lambda admin: admin.set_identity("ada", []),
}


@pytest.mark.parametrize("code", CHANGES)
def test_authority_is_checked_again_when_a_worker_takes_the_action(shop, code):
    shop.admin.set_budget("daily", 5)
    shop.agent.request_review(shop.refund(), "k")
    shop.approve()
    receipt = shop.agent.submit(shop.refund(), "k")
    assert (receipt.status, shop.admin.budgets()[0].used) == ("queued", 1)

    CHANGES[code](shop.admin)

    assert shop.worker.run_once() is None
    assert (shop.admin.receipt(receipt.id).code, shop.paid) == (code.split()[0], [])
    assert shop.admin.budgets()[0].used == 0


@pytest.mark.parametrize(
    "target", ["payments", "payments/", "/payments", "payments.*/a/b", "payments:*", "payments/re fund"]
)
def test_a_target_that_can_match_nothing_is_refused(shop, target):
    for method, arguments in [
        (shop.admin.set_policy, ("deny", target)),
        (shop.admin.set_budget, (0, target)),
        (shop.admin.set_identity, (["requester"], [target])),
    ]:
        with pytest.raises(GovernanceError, match=r"can match no operation.* (payments.*|CAPABILITY)/\*"):
            method("new", *arguments)


@pytest.mark.parametrize("target", ["*", "pay*", "*fund", "*/*", "payments?refund", "[op]ayments/[!x]*"])
def test_a_target_that_can_match_is_in_force(shop, target):
    shop.admin.set_policy("no", "deny", target)
    assert shop.run().code == "POLICY_DENIED"


@pytest.mark.parametrize(
    "when",
    [
        {"order": {"minimum": 100}},
        {"properties": {"cart": {"order": {"minimum": 100}}}},
        {"anyOf": [True, {"not": {"items": {"order": 1}}}]},
        {"$defs": {"big": {"order": 1}}},
    ],
)
def test_a_condition_with_an_unknown_keyword_is_refused(shop, when):
    with pytest.raises(GovernanceError, match=r'write \{"properties": \{"order": '):
        shop.admin.set_policy("big", "deny", when=when)


def test_a_conditions_data_is_not_taken_for_keywords(shop):
    when = {"title": "One order", "if": {"const": {"order": 17}}, "then": True, "else": False}
    shop.admin.set_policy("one", "deny", when=when)
    assert (shop.run("a", 17).status, shop.run("b", 18).status) == ("denied", "succeeded")


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_extra_or_missing_field_is_named_without_its_value(shop, is_nested):
    schema = {"properties": {"order": {}}, "required": ["order"], "additionalProperties": False}
    if is_nested:
        schema = {"properties": {"cart": {"anyOf": [schema, {"type": "null"}]}}}
    shop.admin.register_capability("x", {"go": {"tool": "go", "input_schema": schema}})
    shop.admin.approve_capability("x")

    for name, fields in {"order": {}, "colour": {"order": "private", "colour": "private"}}.items():
        action = {"capability_id": "x", "operation": "go", "input": {"cart": fields} if is_nested else fields}
        receipt = shop.agent.submit(action, name)
        assert receipt.code == "INVALID_INPUT" and f"'{name}'" in receipt.reason
        assert "private" not in str([receipt, shop.admin.audit()])
