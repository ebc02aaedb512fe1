import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, tmp_path):
    with InMemorySaver() if request.param == "memory" else SqliteSaver(tmp_path / "threads.db") as saver:
        yield saver


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": "t"}}


@pytest.fixture
def paid():
    """What a test's tool or effect has paid."""
    return []
