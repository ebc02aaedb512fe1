"""A model is asked again in mid-answer: after its server was killed, or its database was away."""

import asyncio
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError
from agentcore.testing import Delay, MockModel

DOOMED_SERVER = """
import socket, sys, uvicorn
from agentcore import ChatAgent
from agentcore.testing import Delay, MockModel
from agentcore_serve import Caller, create_app

agent = ChatAgent(MockModel([["First try", Delay(600)]]), name="support", checkpointer=sys.argv[1])
app = create_app(agent, identify=lambda request: Caller("ada"))
uvicorn.Server(uvicorn.Config(app, log_config=None)).run([socket.socket(fileno=int(sys.argv[2]))])
"""


@contextmanager
def server_to_kill(checkpointer):
    """A server in another process, which is killed at the block's end."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", DOOMED_SERVER, checkpointer, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}")
            finally:
                process.kill()


async def test_a_page_gets_the_new_answer_after_its_server_was_killed(serve, support, open_page, tmp_path):
    checkpointer = f"sqlite:{tmp_path}/chats.db"
    with server_to_kill(checkpointer) as doomed:
        page = await open_page(doomed)
        sending = page.send("think")
        await page.until("First try")
    assert (await sending).lines == ["user: think", "assistant: First try"]
    await page.moveTo((await serve(support.agent(checkpointer=checkpointer))).url)
    rejoining = page.rejoin()
    await page.until("One two")
    support.released.set()
    assert (await rejoining).lines == ["user: think", "assistant: One two three."]


class FlakySaver(InMemorySaver):
    is_away = False

    def append_records(self, thread, records, *, durable):
        if self.is_away and thread.startswith("serve/"):
            self.is_away = False
            raise JournalError("The database is away.")
        return super().append_records(thread, records, durable=durable)


async def test_text_that_was_not_stored_is_taken_back(serve, support, open_page):
    saver = FlakySaver()
    is_shown = asyncio.Event()

    def first_try(request):
        yield "First try"
        while not is_shown.is_set():
            yield Delay(0.005)
        saver.is_away = True

    page = await open_page(
        await serve(support.agent(model=MockModel([first_try, "Again."]), checkpointer=saver))
    )
    sending = page.send("Hi")
    await page.until("First try")
    is_shown.set()
    view = await sending
    assert (view.lines, view.errors) == (["user: Hi", "assistant: Again."], [])
