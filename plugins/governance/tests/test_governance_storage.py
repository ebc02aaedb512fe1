"""The audit log, backups, the stored format, and databases that can't be used."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentcore_governance import AuditEntry, Client, ControlPlane, GovernanceError, Worker
from agentcore_governance._records import entry_digest

FIXTURES = Path(__file__).parent / "fixtures"
LATE = "IDEMPOTENCY_OUTCOME_REQUIRES_REVIEW"
ENTRY = "WHERE kind = 'auditentry' AND id ="


def sql(place, script):
    with closing(sqlite3.connect(place)) as database:
        database.executescript(script)


@pytest.mark.parametrize("place", [":memory:", "memory:", "sqlite::memory:"])
def test_a_plane_in_memory_works_alone_and_makes_no_file(open_shop, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop, other = open_shop(place), open_shop(place)
    with shop.worker:
        assert shop.agent.invoke(shop.refund(), "k").status == "succeeded"

    assert other.admin.workloads() == [] and not any(tmp_path.iterdir())


def test_every_decision_is_audited(shop, refused):
    start = shop.admin.verify_audit().entries
    shop.admin.set_policy("careful", "escalate")
    shop.run(), shop.approve(), shop.run(), shop.run()
    refused(shop.agent.revoke_capability, "payments")

    assert [(each.actor, each.event) for each in reversed(shop.admin.audit()) if each.id > start] == [
        ("admin", "policy.set"),
        ("agent", "review.opened"),
        ("agent", "workload.waiting"),
        ("ada", "review.approved"),
        ("agent", "workload.queued"),
        ("runner", "workload.running"),
        ("runner", "workload.succeeded"),
        ("agent", "workload.replayed"),
        ("agent", "call.refused"),
    ]
    assert [each.id for each in shop.admin.audit(limit=2, offset=8)] == [start + 1, start]


def test_the_log_pins_a_capabilitys_whole_contract(shop):
    for name, tool in (("one", "refund"), ("same", "refund"), ("other", "charge")):
        shop.admin.register_capability(name, {"refund": {"tool": tool}})
    other, same, one = (each.detail for each in shop.admin.audit(limit=3))

    assert one == same != other


def test_a_new_admin_token_takes_no_role_away(shop):
    for roles, expected in ((["admin", "reviewer"],) * 2, (["auditor"], ["admin", "auditor"])):
        shop.admin.set_identity("admin", roles)

        assert [*shop.plane.client("acme", shop.plane.admin_token("acme")).whoami().roles] == expected


def test_listing_what_is_pending_does_not_read_the_history(shop):
    def steps():
        counted = []
        shop.plane._database._dialect.connection.set_progress_handler(lambda: counted.append(1), 1)
        assert len(shop.admin.pending()) == 1
        return len(counted)

    shop.admin.set_policy("open", "deny")
    shop.agent.request_review(shop.refund(), "waits")
    before = steps()
    for key in range(30):
        shop.agent.submit(shop.refund(), str(key))

    assert steps() < before + 30


@pytest.mark.parametrize(
    "statement",
    [
        f"UPDATE governance_records SET body = replace(body, 'agent', 'ada') {ENTRY} '3'",
        f"DELETE FROM governance_records {ENTRY} '3'",
        f"UPDATE governance_records SET position = 99 {ENTRY} '3'",
        "DELETE FROM governance_records WHERE kind = 'auditentry' AND position > 5",
    ],
    ids=["changed", "removed", "moved", "cut"],
)
def test_tampering_with_the_audit_log_shows(shop, refused, statement):
    sql(shop.place, statement)

    assert refused(shop.admin.verify_audit) == "AUDIT_TAMPERED"


def test_a_rebuilt_chain_shows_against_a_head_that_was_kept(shop, refused):
    kept, [last] = shop.admin.verify_audit(), shop.admin.audit(limit=1)
    forged = entry_digest(AuditEntry(**{**dict(last), "actor": "ada"}), "acme")
    sql(shop.place, f"UPDATE governance_records SET body = replace(body, '{last.digest}', '{forged}')")
    sql(shop.place, f"UPDATE governance_records SET body = replace(body, 'admin', 'ada') {ENTRY} '{last.id}'")

    assert shop.admin.verify_audit().digest == forged
    assert refused(shop.admin.verify_audit, kept.digest) == "AUDIT_TAMPERED"
    assert shop.admin.verify_audit(last.previous)


def test_a_restore_keeps_tombstones_and_repeats_nothing(shop, place, tmp_path, later, refused):
    shop.run("old", 1)
    later(90_000)
    recent = shop.run("recent", 2)
    shop.agent.submit(shop.refund(3), "queued")
    head = shop.admin.verify_audit().digest
    shop.plane.backup(tmp_path / "backup")
    shop.worker.run_once()

    with ControlPlane(place) as plane:
        plane.restore(tmp_path / "backup")
        agent, admin, runner = (plane.client("acme", shop.tokens[n]) for n in ("agent", "admin", "runner"))

        assert refused(agent.submit, shop.refund(1), "old") == LATE
        assert agent.submit(shop.refund(2), "recent") == recent
        assert agent.submit(shop.refund(3), "queued").status == "unknown"
        assert Worker(runner, shop.tool).run_once() is None and shop.paid == [1, 2, 3]
        assert admin.verify_audit(head)
        assert refused(plane.restore, tmp_path / "backup") == "CONFLICT"
        assert refused(plane.backup, tmp_path / "backup") == "INVALID"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: lines[:-1], "cut or changed"),
        (lambda lines: [line for line in lines if '"expired"' not in line], "cut or changed"),
        (lambda lines: [], "no governance backup"),
        (lambda lines: [lines[0].replace("1", "2"), *lines[1:]], "format 2"),
    ],
)
def test_a_damaged_or_newer_backup_is_refused_whole(tmp_path, damage, cause):
    (tmp_path / "bad").write_text("\n".join(damage((FIXTURES / "backup-1.jsonl").read_text().splitlines())))
    with ControlPlane(tmp_path / "new.db") as plane:
        with pytest.raises(GovernanceError, match=cause):
            plane.restore(tmp_path / "bad")
        plane.restore(FIXTURES / "backup-1.jsonl")


@pytest.mark.parametrize("source", ["database", "backup"])
def test_format_1_opens_whole(tmp_path, shop, refused, source):
    if source == "database":
        sql(tmp_path / "old.db", (FIXTURES / "database-1.sql").read_text())
    with ControlPlane(tmp_path / "old.db") as plane:
        if source == "backup":  # As a Windows editor would save it.
            text = (FIXTURES / "backup-1.jsonl").read_text()
            (tmp_path / "backup").write_text(text, encoding="utf-16", newline="\r\n")
            plane.restore(tmp_path / "backup")
        client = plane.client("acme", "acg_fixture")

        assert refused(client.submit, shop.refund(1), "expired") == LATE
        assert client.submit(shop.refund(2), "done").status == "succeeded"
        assert client.submit(shop.refund(3), "lost").status == "unknown"
        assert [each.reviewer for each in client.reviews()] == ["ada"]
        assert [(each.limit, each.used) for each in client.budgets()] == [(10, 3)]
        assert [each.id for each in (*client.capabilities(), *client.policies())] == ["payments", "open"]
        assert client.verify_audit(json.loads((FIXTURES / "head-1.json").read_text())["digest"])


def test_a_newer_database_or_another_file_is_refused_untouched(tmp_path):
    sql(
        tmp_path / "newer",
        "CREATE TABLE governance_format (version); INSERT INTO governance_format VALUES (2)",
    )
    (tmp_path / "notes").write_text("Not a database. " * 20)
    for name, cause in (("newer", "has format 2"), ("notes", "not a database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(GovernanceError, match=cause):
            ControlPlane(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before

    with pytest.raises(GovernanceError, match="no such database"):
        Client(tmp_path / "mistyped", "acme", "token")


@pytest.mark.parametrize("user", ["ann:wrong-secret", "ann:wrong@secret", "ann:wrong%secret"])
def test_a_bad_postgres_url_is_an_error_without_its_password(postgres_server, user):
    with pytest.raises(GovernanceError) as caught:
        ControlPlane(f"postgresql://{user}@/postgres?host={postgres_server.folder}")

    assert "secret" not in str(caught.value)


def test_a_dropped_postgres_connection_is_made_again(open_shop, postgres_url):
    import psycopg

    shop = open_shop(postgres_url)
    with psycopg.connect(postgres_url) as other:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        other.execute(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}")

    assert shop.run().status == "succeeded"


def test_an_expired_action_leaves_the_write_ahead_log_too(shop, tmp_path, later):
    def is_stored():
        return any(b"private words" in file.read_bytes() for file in tmp_path.glob("governance.db*"))

    shop.run(note="private words")
    assert is_stored()

    later(2 * 86_400)
    shop.admin.whoami()
    assert not is_stored()
