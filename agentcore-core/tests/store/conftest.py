import pytest

from agentcore.store.memory import InMemoryStore
from agentcore.store.sqlite import SqliteStore


@pytest.fixture(params=["memory", "sqlite"])
def make_store(request, tmp_path):
    """Opens each kind of store, with the given settings."""

    def open_sqlite(**settings):
        store = SqliteStore(tmp_path / "store.db", **settings)
        request.addfinalizer(store.close)
        return store

    return InMemoryStore if request.param == "memory" else open_sqlite


@pytest.fixture
def store(make_store):
    return make_store()
