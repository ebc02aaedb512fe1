"""The routes that describe the server and its assistants. Each agent or graph is one, with its name as id."""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import version

import pydantic
from starlette.requests import Request
from starlette.responses import Response

from .._caller import Caller
from .._served import Graph, Served
from .._site import Site
from .requests import AssistantSearch, body_of, is_set
from .responses import Json, Routes, contains, json_response, page_response, timestamp

_MESSAGES = {"type": "object", "properties": {"messages": {"type": "array", "items": {"type": "object"}}}}
"""The schema of what a client sends to an agent, and sees of it."""


async def info(site: Site, request: Request, caller: Caller) -> Response:
    flags = {"assistants": True, "crons": True, "strict_resume": True, "langsmith": False}
    return json_response({"name": "agentcore-serve", "version": version("agentcore-serve"), "flags": flags})


async def get(site: Site, request: Request, caller: Caller) -> Response:
    return json_response(_assistant_json(site.find(request.path_params["assistant_id"])))


async def search(site: Site, request: Request, caller: Caller) -> Response:
    query = await body_of(request, AssistantSearch)
    return page_response(_matching(site, query), query)


async def count(site: Site, request: Request, caller: Caller) -> Response:
    return json_response(len(_matching(site, await body_of(request, AssistantSearch))))


async def drawing(site: Site, request: Request, caller: Caller) -> Response:
    served = site.find(request.path_params["assistant_id"])
    depth = request.query_params.get("xray", "")
    xray = int(depth) if depth.isdecimal() and len(depth) < 4 else is_set(request, "xray")
    return json_response(served.graph.get_graph(xray=xray).to_json())


async def schemas(site: Site, request: Request, caller: Caller) -> Response:
    served = site.find(request.path_params["assistant_id"])
    if served.agent is None:
        return json_response(_schemas_json(served.name, served.graph))
    of_messages = dict.fromkeys(["input_schema", "output_schema", "state_schema"], _MESSAGES)
    return json_response(
        {"graph_id": served.name, **of_messages, "config_schema": None, "context_schema": None}
    )


async def subgraphs(site: Site, request: Request, caller: Caller) -> Response:
    served = site.find(request.path_params["assistant_id"])
    namespace = request.path_params.get("namespace")
    found = served.graph.get_subgraphs(namespace=namespace, recurse=is_set(request, "recurse"))
    return json_response({path: _schemas_json(served.name, graph) for path, graph in found})


def _matching(site: Site, query: AssistantSearch) -> list[Json]:
    named = (each for each in site.served.values() if (query.name or "").lower() in each.name.lower())
    assistants = [_assistant_json(served) for served in named if query.graph_id in (None, served.name)]
    return [each for each in assistants if contains(each["metadata"], query.metadata or {})]


def _assistant_json(served: Served) -> Json:
    return {
        "assistant_id": served.name,
        "graph_id": served.name,
        "name": served.name,
        "description": served.description,
        "config": {},
        "context": {},
        "metadata": {"created_by": "system"},
        "version": 1,
        # Nothing records when a program was written, and all of a server's replicas must say the same.
        "created_at": timestamp(0),
        "updated_at": timestamp(0),
    }


def _schemas_json(name: str, graph: Graph) -> Json:
    def state_schema() -> Json | None:
        builder = getattr(graph, "builder", None)  # An entrypoint has none.
        return builder and pydantic.TypeAdapter(builder.state_schema).json_schema()

    return {
        "graph_id": name,
        "input_schema": _if_any(graph.get_input_jsonschema),
        "output_schema": _if_any(graph.get_output_jsonschema),
        "state_schema": _if_any(state_schema) or _if_any(graph.get_output_jsonschema),
        "config_schema": None,
        "context_schema": _if_any(graph.get_context_jsonschema),
    }


def _if_any(make_schema: Callable[[], Json | None]) -> Json | None:
    """A schema, or None if it has a type that JSON Schema cannot describe."""
    try:
        return make_schema()
    except pydantic.PydanticUserError:
        return None


ROUTES: Routes = [
    ("GET", "/info", info),
    ("POST", "/assistants/search", search),
    ("POST", "/assistants/count", count),
    ("GET", "/assistants/{assistant_id}", get),
    ("GET", "/assistants/{assistant_id}/graph", drawing),
    ("GET", "/assistants/{assistant_id}/schemas", schemas),
    ("GET", "/assistants/{assistant_id}/subgraphs", subgraphs),
    ("GET", "/assistants/{assistant_id}/subgraphs/{namespace}", subgraphs),
]
