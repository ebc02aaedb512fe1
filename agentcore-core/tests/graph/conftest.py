import asyncio

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver


class Sync:
    def invoke(self, graph, *arguments, **options):
        return graph.invoke(*arguments, **options)

    def stream(self, graph, *arguments, **options):
        return list(graph.stream(*arguments, **options))


class Async:
    def invoke(self, graph, *arguments, **options):
        return asyncio.run(graph.ainvoke(*arguments, **options))

    def stream(self, graph, *arguments, **options):
        async def collect():
            return [chunk async for chunk in graph.astream(*arguments, **options)]

        return asyncio.run(collect())


@pytest.fixture(params=[Sync(), Async()], ids=["sync", "async"])
def driver(request):
    """Runs a graph through `invoke` and `stream`, or through their async twins."""
    return request.param


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, tmp_path):
    with InMemorySaver() if request.param == "memory" else SqliteSaver(tmp_path / "threads.db") as saver:
        yield saver


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": "t"}}
