"""A server is killed after each write of a request in turn, and the request goes to another server."""

import os
import signal
import sys
import traceback
from contextlib import contextmanager
from itertools import count

import pytest
from starlette.testclient import TestClient

from agentcore import ChatAgent, ToolCall, tool
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.testing import MockModel
from agentcore_serve import create_app

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="It forks."),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


class DyingSaver(SqliteSaver):
    writes_left = None
    last_receipt = None

    def append_records(self, thread, records, *, durable):
        is_added = super().append_records(thread, records, durable=durable)
        self._count_write()
        return is_added

    def replace_records(self, thread, records):
        super().replace_records(thread, records)
        self._count_write()

    def put_thread(self, info):
        super().put_thread(info)
        if self.last_receipt in info.metadata:  # The reply has been sent, so no retry would come.
            self.writes_left = None
        self._count_write()

    def _count_write(self):
        if self.writes_left is not None:
            self.writes_left -= 1
            if self.writes_left == 0:
                os.kill(os.getpid(), signal.SIGKILL)


def clerk(request):
    last = request.messages[-1]
    return ToolCall(id=f"call_{len(request.messages)}", name="pay") if last.role == "user" else last.text


@contextmanager
def server(folder, *, approve, dies_after=None):
    @tool(approve=approve)
    def pay() -> str:
        """Pay."""
        with (folder / "payments").open("a") as payments:
            payments.write("x")
        return "Paid."

    with DyingSaver(folder / "chats.db") as saver:
        saver.writes_left = dies_after
        saver.last_receipt = "agentcore_serve.decision_receipt" if approve else "agentcore_serve.receipt"
        app = create_app(ChatAgent(MockModel(clerk), tools=[pay], checkpointer=saver), token="ada")
        with TestClient(app, "http://localhost/v1", headers={"authorization": "Bearer ada"}) as client:
            yield client


def is_killed_in(folder, request, **settings):
    if (child := os.fork()) == 0:
        try:
            with server(folder, **settings) as client:
                client.post(**request)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def payments_in(folder):
    return len((folder / "payments").read_text()) if (folder / "payments").exists() else 0


@pytest.mark.parametrize("approve", [False, True], ids=["chat", "approval"])
@pytest.mark.parametrize(
    "headers", [{}, {"x-thread-id": "t"}, {"idempotency-key": "k"}], ids=lambda headers: "".join(headers)
)
def test_a_retry_without_a_header_never_pays_again(tmp_path, headers, approve):
    replies = []
    for writes in count(1):
        (folder := tmp_path / str(writes)).mkdir()
        messages = [*EARLIER, {"role": "user", "content": "Pay"}]
        request = {"url": "chat/completions", "json": {"messages": messages}, "headers": headers}
        if approve:
            with server(folder, approve=True) as client:
                [approval] = client.post(**request).json()["agentcore"]["pending"]
            url = f"threads/{approval['thread']}/approvals/{approval['id']}"
            request = {"url": url, "json": {"approved": True}}
        if not is_killed_in(folder, request, approve=approve, dies_after=writes):
            break

        with server(folder, approve=approve) as client:
            retried = client.post(**request)
        assert retried.status_code == 200, (writes, retried.text)
        replies.append(retried.json()["choices"][0]["message"]["content"])
        assert payments_in(folder) == (replies[-1] == "Paid."), (writes, replies[-1])
    assert len(replies) >= 6
    assert replies[0] == replies[-1] == "Paid."
