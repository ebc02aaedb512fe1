"""Knowledge, retrieval, answering and other parts for applications."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
