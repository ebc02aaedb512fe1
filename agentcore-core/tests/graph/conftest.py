import asyncio

import pytest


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
