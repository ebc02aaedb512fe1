"""A swarm's run in the console."""

import html
import re

from starlette.testclient import TestClient

from agentcore import Registry
from agentcore_console import create_app
from agentcore_swarm import Korch


def test_a_run_is_listed_and_shows_its_agents_its_pause_and_its_edit():
    def read(path, **query):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", visitor.get(path, params=query).text)).split())

    korch = Korch()
    korch.on("superstep", lambda event: event.data["superstep"] or korch.pause("r"))
    korch.run("Summarize durable agent execution", run_id="r")
    [spent] = korch.graph.checkpointer.read_usage()
    app = create_app(checkpointer=korch.graph.checkpointer, token="t" * 32, registry=Registry(plugins=False))
    visitor = TestClient(app, base_url="http://127.0.0.1")
    visitor.post("/sign-in", data={"token": "t" * 32, "name": "ada"})
    listing = read("/")
    assert "Summarize durable agent execution" in listing and f"paused {spent.usage.total_tokens} " in listing
    assert "A pause was requested." in read("/inbox")

    korch.edit_resume("r", updates={"tone": "bone-dry"})
    page = read("/timeline", id="r")
    assert "mock answer of the analyst" in page and "mock answer of the lead" in page and "bone-dry" in page
