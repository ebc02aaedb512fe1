"""The HTTP service, the commands, and the console's pages."""

import html
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from starlette.responses import Response

import agentcore
from agentcore import OutcomeUnknownError
from agentcore_governance import Client, GovernanceError, Worker
from agentcore_governance._client import PROCEDURES
from agentcore_governance._storage.database import GovernanceDatabase


def test_the_service_does_over_http_what_the_plane_does_in_process(shop, serve, refused):
    url = serve(shop.plane.create_app())
    with (
        Client(url, "acme", shop.tokens["agent"]) as agent,
        Client(url, "acme", shop.tokens["runner"]) as runner,
    ):
        with Worker(runner, shop.tool):
            assert agent.invoke(shop.refund(), "k") == shop.run()
        assert agent.find_review("k") is None and shop.paid == [17]
        assert refused(agent.submit, shop.refund(18), "k") == "IDEMPOTENCY_CONFLICT"

    with httpx.Client(base_url=url, trust_env=False, verify=False) as http:
        document = http.get("/openapi.json").json()
        assert {path["post"]["operationId"] for path in document["paths"].values()} == {*PROCEDURES}
        assert {"Action", "Receipt", "Refusal"} <= {*document["components"]["schemas"]}

        def post(path="acme/whoami", token=shop.tokens["agent"], content="{}", **headers):
            headers |= {"content-type": "application/json"} | (
                {"authorization": f"Bearer {token}"} if token else {}
            )
            response = http.post(f"/v1/{path}", content=content, headers=headers)
            assert "private" not in response.text
            return response.status_code

        assert post() == 200
        assert (
            post(token=None) == post(token="private") == post(token="pri vate") == post("other/whoami") == 401
        )
        assert post("acme/audit") == post(origin="https://elsewhere.example") == 403
        assert post(host="elsewhere.example") == 400
        assert post(content=" " * 2_000_000) == 413
        assert post("acme/submit", content='{"action": "private"}') == post(content="private") == 422
        assert post("a%00b/whoami") == 422


def test_a_lost_answer_of_the_service_is_unknown_and_not_sent_again(shop, http_mock, refused):
    route = http_mock.post("http://127.0.0.1:9/v1/acme/submit")
    token = shop.tokens["agent"]
    with Client("http://127.0.0.1:9", "acme", token) as client:
        gateway = httpx.Response(504, json={"error": {"code": 504, "message": "The upstream timed out."}})
        losses = [httpx.ReadError(token), httpx.Response(502), gateway, httpx.Response(200)]
        for count, loss in enumerate(losses, 1):
            route.side_effect = [loss]
            with pytest.raises(OutcomeUnknownError) as caught:
                client.invoke(shop.refund(), "k")
            assert route.call_count == count and token not in str(caught.value)
        route.side_effect = [httpx.ConnectError("")]
        assert refused(client.invoke, shop.refund(), "k") == "UNAVAILABLE"


def test_a_commit_that_is_not_confirmed_is_unknown(shop, serve, monkeypatch):
    def lose_the_answer(database, statement, *parameters, original=GovernanceDatabase._execute):
        cursor = original(database, statement, *parameters)
        if statement == "COMMIT":
            raise sqlite3.OperationalError("disk I/O error")
        return cursor

    with (
        Client(serve(shop.plane.create_app()), "acme", shop.tokens["agent"]) as remote,
        monkeypatch.context() as patch,
    ):
        patch.setattr(GovernanceDatabase, "_execute", lose_the_answer)
        for key, client in enumerate([shop.agent, remote]):
            with pytest.raises(OutcomeUnknownError, match="may have taken effect"):
                client.submit(shop.refund(), str(key))

    assert len(shop.admin.pending()) == 2


def test_a_worker_reports_its_outcome_after_an_outage(shop, serve):
    app, reports = shop.plane.create_app(), []

    async def ignore(event):
        pass

    async def flaky(scope, receive, send):
        if scope.get("path", "").endswith("/finish"):
            reports.append(scope)
            if len(reports) == 2:  # The first never arrives, and the answer to this one is lost.
                await app(scope, receive, ignore)
            if len(reports) <= 2:
                return await Response(status_code=502)(scope, receive, send)
        return await app(scope, receive, send)

    shop.agent.submit(shop.refund(), "k")
    with Client(serve(flaky), "acme", shop.tokens["runner"]) as runner:
        assert Worker(runner, shop.tool).run_once().status == "succeeded"

    assert len(reports) == 3 and shop.paid == [17]
    assert [each.event for each in shop.admin.audit(limit=2)] == ["workload.succeeded", "workload.running"]


def test_a_worker_stops_when_its_role_is_taken_away(shop, refused, caplog):
    with shop.worker:
        shop.admin.set_identity("runner", [])
        shop.worker.join()

    assert "needs the role worker" in caplog.text and refused(shop.worker.start) == "FORBIDDEN"


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = agentcore.default_registry.commands.require("governance")([*map(str, arguments)])
        out, run.errors = capsys.readouterr()
        assert "acg_" not in out + run.errors and "\x1b" not in out + run.errors
        return status, [*map(json.loads, out.splitlines())]

    return run


def test_commands_set_a_tenant_up_and_back_it_up(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"": "g.db", "_TENANT": "acme", "_TOKEN_FILE": "admin.token"}.items():
        monkeypatch.setenv(f"AGENTCORE_GOVERNANCE{name}", value)
    (tmp_path / "contract.json").write_text('{"go": {"tool": "go"}}', encoding="utf-8-sig")

    assert command("init", "acme", "--output", "admin.token") == (0, [])
    assert command("set-identity", "bot", "requester", "auditor", "--targets", "c/*")[0] == 0
    assert command("issue-token", "bot", "--ttl", 60, "--output", "bot.token")[1][0]["identity"] == "bot"
    assert (
        command("issue-token", "nobody", "--output", "no.token")[0] == 1
        and not (tmp_path / "no.token").exists()
    )
    assert command("register-capability", "c", "{")[0] == 1 and "is not JSON" in command.errors
    assert command("register-capability", "c", "@contract.json")[0] == 0
    assert command("approve-capability", "c")[0] == command("backup", "saved")[0] == 0
    assert command("restore", "saved", "--at", "new.db")[0] == 0
    [capability] = command("capabilities", "--at", "new.db", "--token-file", "bot.token")[1]
    assert (capability["id"], capability["status"]) == ("c", "approved")


def test_commands_review_reconcile_and_audit(command, shop, tmp_path, monkeypatch, later):
    def invoke():
        shop.sign_in(monkeypatch, tmp_path, "agent")
        status = command("invoke", json.dumps(shop.refund(note="\x1b[2J")), "k", "--wait", 0)[0]
        shop.sign_in(monkeypatch, tmp_path, "ada")
        return status

    shop.admin.set_policy("careful", "escalate")
    shop.failure = OutcomeUnknownError()
    assert invoke() == 3
    [review], [waiting] = command("reviews", "--status", "pending")[1], command("pending")[1]
    assert command("approve-review", waiting["id"], review["action_digest"])[0] == 0
    assert invoke() == 3 and shop.worker.run_once() and invoke() == 4
    [unknown] = command("workloads", "--status", "unknown")[1]
    assert command("reconcile", unknown["id"], "succeeded", "bank:R-1")[0] == 0
    assert command("audit", "--limit", 2)[1][1]["detail"] == "bank:R-1"
    assert invoke() == command("verify-audit")[0] == 0

    later(86_401)
    assert invoke() == 4 and "IDEMPOTENCY_OUTCOME_REQUIRES_REVIEW" in command.errors and shop.paid == [17]


@pytest.mark.processes
def test_loading_the_plugin_imports_no_library():
    code = (
        "import sys, agentcore_governance; sys.exit(len({'pydantic', 'fastapi', 'httpx'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture
def pages(shop, tmp_path, monkeypatch):
    shop.sign_in(monkeypatch, tmp_path, "ada")
    return agentcore.default_registry.kind("console_pages").build("governance:")


def press(page, button, **fields):
    """Follow the link in the table's first row, and send its page's form."""
    [rows] = [block["table"] for block in page.show({}) if "table" in block]
    form = page.show(next(iter(rows[0].values()))["link"])[-1]
    assert button in form["buttons"]
    return page.act({**form["hidden"], **fields, "action": button})


def test_the_pages_decide_reconcile_revoke_and_verify(shop, pages):
    shop.agent.request_review(shop.refund(), "k")
    shop.failure = OutcomeUnknownError()

    assert press(pages["Reviews"], "approve", reason="Fine.") == "The review is approved."
    assert shop.run().status == "unknown"
    with pytest.raises(GovernanceError, match="evidence"):
        press(pages["Workloads"], "succeeded")
    assert (
        press(pages["Workloads"], "succeeded", evidence="bank:R-1")
        == "The workload is recorded as succeeded."
    )
    assert press(pages["Capabilities"], "revoke") == "The capability payments is revoked."
    assert shop.admin.verify_audit().digest in pages["Audit"].act({"action": "verify", "head": ""})


def test_a_long_page_leads_to_older_rows(shop, pages):
    for limit in range(50):
        shop.admin.set_budget("daily", limit)

    *_, newer, link = pages["Audit"].show({})
    *_, older = pages["Audit"].show(link["text"]["link"])
    assert [row["Entry"] for row in newer["table"] + older["table"]] == [
        each.id for each in shop.admin.audit()
    ]


def test_the_console_renders_the_pages_and_a_review_is_decided_there(shop, tmp_path, monkeypatch):
    from starlette.testclient import TestClient

    from agentcore_console import create_app

    shop.sign_in(monkeypatch, tmp_path, "ada")
    note = "<b>" + "long " * 20_000 + "the end"
    review = shop.agent.request_review(shop.refund(note=note), "k")
    browser = TestClient(create_app(checkpointer="memory:", token="open-sesame"), base_url="http://127.0.0.1")
    browser.post("/sign-in", data={"token": "open-sesame", "name": "ada"})
    for page in ("capabilities", "reviews", "workloads", "audit", "capabilities?id=payments"):
        assert "refund" in browser.get(f"/pages/governance/{page}").text

    shown = browser.get(address := f"/pages/governance/reviews?id={review.id}").text
    assert html.escape(note) in shown and shop.tokens["ada"] not in shown  # A reviewer must see all of it.
    form = dict(re.findall(r'type="hidden" name="(.+?)" value="(.*?)"', shown))
    assert "The review is approved." in browser.post(address, data={**form, "action": "approve"}).text
    assert shop.run(note=note).status == "succeeded"


def test_commands_leave_another_programs_database_untouched(command, shop, tmp_path, monkeypatch):
    with closing(sqlite3.connect(chats := tmp_path / "chats.db")) as database:
        database.execute("CREATE TABLE chats (text)")
    before = chats.read_bytes()
    shop.sign_in(monkeypatch, tmp_path, "admin", str(chats))

    for arguments in (["whoami"], ["backup", tmp_path / "saved"]):
        assert command(*arguments)[0] == 1 and "not a governance database" in command.errors
    assert chats.read_bytes() == before


def test_the_manuals_operations_register(command, shop, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/reference/governance.md").read_text(encoding="utf-8")
    [operations] = re.findall(r"```json\n(.*?)```", manual, re.DOTALL)
    shop.sign_in(monkeypatch, tmp_path, "admin")

    status, [capability] = command("register-capability", "documented", operations)
    assert (status, capability["operations"]) == (0, json.loads(operations))


def test_the_list_of_reviews_shows_each_input_and_time(shop, pages):
    shop.agent.request_review(shop.refund(), "short")
    shop.agent.request_review(shop.refund(note="long " * 1000), "long")

    long, short = pages["Reviews"].show({})[-1]["table"]
    assert short["Input"] == {"code": '{"order": 17}'} and long["Input"]["code"].endswith("…")
    opened = [each.at for each in shop.admin.audit() if each.event == "review.opened"]
    assert [long["Time"].timestamp(), short["Time"].timestamp()] == pytest.approx(opened, abs=1e-5)


def test_a_reviewer_sees_the_defaults_that_the_input_leaves_out(shop, pages):
    review = shop.agent.request_review(shop.refund(), "k")

    assert "{'order': 17, 'note': ''}" in str(pages["Reviews"].show({"id": review.id}))
