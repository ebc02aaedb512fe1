"""Turns a client's config, context, metadata and stream modes into the options of a run.

Whoever has the token of a server without users is trusted with all of these. Where a hook tells users apart,
any entry might be one that a node takes for an identity, such as "customer_id", so none reaches a node.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._failures import Failure
from .._served import Served
from .._site import Site
from .._threads import Thread
from .requests import Config, Work, invalid, unsupported
from .responses import Json

_AGENT_MODES = ("values", "updates", "messages", "messages-tuple", "custom", "tools")
_GRAPH_MODES = (*_AGENT_MODES[:-1], "tasks", "checkpoints", "debug", "events")
_RESERVED_PREFIXES = ("__", "checkpoint_", "langgraph_", "agentcore")
_RESERVED_KEYS = ("thread_id", "run_id", "task_id")


def run_options(site: Site, served: Served, thread: Thread, work: Work) -> Json:
    """The options that a run and a cron have in common. Raises a Failure for what the client may not set."""
    modes = checked_modes(served, work.stream_mode) or ["values"]
    options: Json = {"details": {"metadata": work.metadata or {}, "stream_mode": modes}}
    config = work.config or Config()
    if served.agent:
        _check_nothing_set(work, config)
        return options
    configurable = _without_servers_own(site, thread, config.configurable or {})
    if site.has_users and (configurable or work.context):
        message = "Here the server sets a run's context and configurable. Send your own values in the input."
        raise Failure(403, "forbidden", message)
    if work.context and served.context_for:
        raise Failure(403, "forbidden", "Here the server sets a run's context. Leave it out.")
    if isinstance(work.context, dict) and served.has_context_in_config:
        shared = {key: value for key, value in work.context.items() if not _is_reserved(key)}
        configurable = shared | configurable
    given: Json = {"configurable": configurable, **config.model_dump(include={"tags", "run_name"})}
    if limit := config.recursion_limit:
        given["recursion_limit"] = min(limit, (served.graph.config or {}).get("recursion_limit", limit))
    if not site.has_users:
        metadata = (config.metadata or {}) | (work.metadata or {})
        given["metadata"] = {key: value for key, value in metadata.items() if _is_label(key, value)}
    return options | {
        "config": given,
        "context": work.context or None,
        "stream_mode": [mode.removesuffix("-tuple") for mode in modes],
        "subgraphs": bool(work.stream_subgraphs),
        "interrupt_before": _breakpoints(served, work.interrupt_before, served.graph.interrupt_before_nodes),
        "interrupt_after": _breakpoints(served, work.interrupt_after, served.graph.interrupt_after_nodes),
    }


def checked_modes(served: Served, given: str | Sequence[str] | None) -> list[str]:
    modes = [given] if isinstance(given, str) else list(dict.fromkeys(given or ()))
    known = _AGENT_MODES if served.agent else _GRAPH_MODES
    for mode in modes:
        if mode not in known:
            kind = "an agent" if served.agent else "a graph"
            raise unsupported(f"the stream mode {mode[:64]!r} for {kind}", f"It has {', '.join(known)}.")
    return modes


def _check_nothing_set(work: Work, config: Config) -> None:
    graphs_own = {
        "context": work.context,
        "config.configurable": config.configurable,
        "config.recursion_limit": config.recursion_limit,
        "interrupt_before": work.interrupt_before,
        "interrupt_after": work.interrupt_after,
    }
    for name, value in graphs_own.items():
        if value:
            raise unsupported(f"{name} for an agent", "It has its own context, budget and approvals.")


def _without_servers_own(site: Site, thread: Thread, configurable: Json) -> Json:
    """The entries that a client adds to the server's. It may repeat those, but not change them."""
    servers_own = {"thread_id": thread.name, **site.identity_of(thread)}
    added = {key: value for key, value in configurable.items() if value != servers_own.get(key)}
    for key in added:
        if _is_reserved(key):
            raise Failure(403, "forbidden", f"The server sets {key[:64]!r} in a run's config. Leave it out.")
    return added


def _breakpoints(served: Served, given: str | list[str] | None, own: str | Sequence[str]) -> Any:
    """The nodes to pause at. A client adds to the graph's own, and cannot take those away."""
    if not given:
        return None
    if "*" in (given, own):
        return "*"
    if unknown := [name for name in given if name not in served.graph.nodes]:
        raise invalid(f"The graph has no node {unknown[0][:64]!r} to pause at.")
    return list(dict.fromkeys([*own, *given]))


def _is_label(key: str, value: object) -> bool:
    return isinstance(value, (str, int, float)) and not _is_reserved(key)


def _is_reserved(key: str) -> bool:
    return key in _RESERVED_KEYS or key.startswith(_RESERVED_PREFIXES)
