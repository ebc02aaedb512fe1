"""Any graph, agent or swarm on Temporal's workers."""

from importlib import import_module
from typing import TYPE_CHECKING

import agentcore

agentcore.require_contract(2)

from ._command import worker_command  # noqa: E402

__all__ = ["InboxWorkflow", "TemporalRuntime", "ThreadWorkflow", "WorkflowStatus", "serve"]

if TYPE_CHECKING:
    from ._inbox_workflows import InboxWorkflow
    from ._runtime import TemporalRuntime
    from ._worker import serve
    from ._workflow import ThreadWorkflow, WorkflowStatus
else:
    _MODULES = {
        "InboxWorkflow": "_inbox_workflows",
        "WorkflowStatus": "_workflow",
        "TemporalRuntime": "_runtime",
        "ThreadWorkflow": "_workflow",
        "serve": "_worker",
    }

    def __getattr__(name: str) -> object:
        """Import a name at its first use, so that listing the plugins does not import Temporal's SDK."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def _build(
    address: str = "", *, namespace: str | None = None, task_queue: str | None = None
) -> "TemporalRuntime":
    from ._runtime import TemporalRuntime

    return TemporalRuntime(address, namespace=namespace, task_queue=task_queue)


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the runtime "temporal:HOST:PORT", and the command `agentcore worker`."""
    registry.runtimes.add("temporal", _build)
    registry.commands.add("worker", worker_command)
