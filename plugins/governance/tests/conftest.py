"""A tenant with the usual identities and one approved capability, on either database or over HTTP."""

import socket
import threading
import time
from contextlib import ExitStack

import pytest

import agentcore
import agentcore_governance as governance


class Shop:
    def __init__(self, plane, place, tenant="acme"):
        self.plane, self.place, self.tenant = plane, str(place), tenant
        self.paid, self.contexts, self.failure = [], [], None

        def refund(order: int, call: agentcore.ToolContext, note: str = "") -> str:
            """Pay an order back."""
            self.paid.append(order)
            self.contexts.append(call)
            if self.failure:
                raise self.failure
            return "card 4242 was credited"

        self.tool = agentcore.tool(refund)
        self.tokens = {"admin": plane.admin_token(tenant)}
        self.admin = plane.client(tenant, self.tokens["admin"])
        self.agent, self.ada = self.add("agent", "requester"), self.add("ada", "reviewer")
        self.runner = self.add("runner", "worker")
        self.worker = governance.Worker(self.runner, self.tool)
        self.admin.register_capability("payments", {"refund": governance.Operation.of(self.tool)})
        self.admin.approve_capability("payments")
        self.admin.set_policy("open", "allow")

    def add(self, name, *roles, **keywords):
        self.admin.set_identity(name, roles, **keywords)
        self.tokens[name] = self.admin.issue_token(name).secret
        return self.plane.client(self.tenant, self.tokens[name])

    @staticmethod
    def refund(order=17, **more):
        return {"capability_id": "payments", "operation": "refund", "input": {"order": order, **more}}

    def run(self, key="k", order=17, **more):
        receipt = self.agent.submit(self.refund(order, **more), key)
        self.worker.run_once()
        return self.agent.receipt(receipt.id)

    def approve(self):
        [review] = self.ada.reviews("pending")
        return self.ada.approve_review(review.id, review.action_digest)

    def sign_in(self, monkeypatch, folder, name, place=None):
        (file := folder / f"{name}.token").write_text(self.tokens[name])
        file.chmod(0o600)
        monkeypatch.setenv("AGENTCORE_GOVERNANCE", place or self.place)
        monkeypatch.setenv("AGENTCORE_GOVERNANCE_TENANT", self.tenant)
        monkeypatch.setenv("AGENTCORE_GOVERNANCE_TOKEN_FILE", str(file))


@pytest.fixture
def open_shop():
    with ExitStack() as opened:
        yield lambda place, tenant="acme": Shop(
            opened.enter_context(governance.ControlPlane(place)), place, tenant
        )


@pytest.fixture
def shop(open_shop, tmp_path):
    return open_shop(tmp_path / "governance.db")


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    is_file = request.param == "sqlite"
    return str(tmp_path / "either.db") if is_file else request.getfixturevalue("postgres_url")


@pytest.fixture
def any_shop(open_shop, place):
    return open_shop(place)


@pytest.fixture
def later(monkeypatch):
    """Moves the clock on."""

    def move(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return move


@pytest.fixture
def refused():
    """The code with which a call is refused."""

    def code_of(method, *arguments, **keywords):
        with pytest.raises(governance.GovernanceError) as caught:
            method(*arguments, **keywords)
        return caught.value.code

    return code_of


@pytest.fixture
def serve():
    """Serves an ASGI app on a free port of loopback, and returns its URL."""
    import uvicorn

    def start(app):
        listener = opened.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", interface="asgi3"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        opened.callback(thread.join)
        opened.callback(setattr, server, "should_exit", True)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    with ExitStack() as opened:
        yield start
