"""JSON endpoints as tools, each declared by a typed function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from agentcore import FromContext, Tool, ToolDefinitionError, tool

from ._service import SAFE_METHODS, Auth, Policy, Text, as_base_url, authorization, presets_of
from ._styles import PLACEHOLDER, Field

if TYPE_CHECKING:
    from httpx import AsyncBaseTransport

_Decorator = Callable[[Callable[..., Any]], Tool]


class Api:
    """A service, whose methods are decorators that make tools of its endpoints.

    The function's name, docstring and parameters describe the tool; its body never runs. A parameter goes
    into the path if the path names it. Else it goes into the query of a GET or DELETE, and into the JSON body
    of the others, unless `query` names it. A lone one called `body` is the whole body. None is left out.

    Example:
        api = Api("https://shop.example/v1", auth=FromContext("token"))

        @api.post("/orders/{order_id}/refunds")
        def refund(order_id: int, amount: float):
            "Pay an order back."
    """

    def __init__(
        self,
        base_url: str,
        *,
        auth: Auth | None = None,
        headers: Mapping[str, Text] | None = None,
        query: Mapping[str, Text] | None = None,
        approve: bool = True,
        timeout: float = 30.0,
        max_bytes: int = 100_000,
        max_retries: int = 2,
        idempotency_header: str | None = "Idempotency-Key",
        transport: AsyncBaseTransport | None = None,
    ) -> None:
        """Describe a service. Any value of `auth`, `headers` and `query` may be a `FromContext`.

        Args:
            base_url: What each endpoint's path is added to.
            auth: A bearer token, or a pair of a user and a password.
            headers: Headers to send with every request.
            query: Query parameters to send with every request.
            approve: Whether methods other than GET, HEAD and OPTIONS wait for approval.
            timeout: The seconds for a whole call, with its retries and its reply.
            max_bytes: The most of a reply that is read, after decompression.
            max_retries: How often a GET, HEAD or OPTIONS is tried again after a failure that may pass.
            idempotency_header: The header that carries the call's key on other methods. None sends none.
            transport: Your own httpx transport, for client certificates or a pool.

        Raises:
            SettingError: The URL or a header is malformed, a credential is empty, or a limit is out of range.
        """
        self._base_url = as_base_url(base_url, "base_url")
        self._presets = presets_of(headers, query)
        if auth is not None:
            self._presets += (authorization(auth),)
        self._policy = Policy(approve, timeout, max_bytes, max_retries, idempotency_header, transport)

    def get(self, path: str) -> _Decorator:
        """Declare a GET. It is safe to repeat, and needs no approval."""
        return self._endpoint("GET", path, ())

    def post(self, path: str, *, query: Collection[str] = ()) -> _Decorator:
        """Declare a POST. Like each method below, it needs approval and is never retried."""
        return self._endpoint("POST", path, query)

    def put(self, path: str, *, query: Collection[str] = ()) -> _Decorator:
        """Declare a PUT."""
        return self._endpoint("PUT", path, query)

    def patch(self, path: str, *, query: Collection[str] = ()) -> _Decorator:
        """Declare a PATCH."""
        return self._endpoint("PATCH", path, query)

    def delete(self, path: str) -> _Decorator:
        """Declare a DELETE."""
        return self._endpoint("DELETE", path, ())

    def _endpoint(self, method: str, path: str, in_query: Collection[str]) -> _Decorator:
        """Return the decorator that makes a function the tool of this method and path."""
        if not isinstance(path, str) or not path.startswith("/") or "?" in path or "#" in path:
            raise ToolDefinitionError(
                'An endpoint needs a path with no query, as in @api.get("/orders/{id}").'
            )

        def declare(function: Callable[..., Any]) -> Tool:
            from ._endpoint import Endpoint  # It imports httpx.

            described = tool(function)
            fields = _fields(described, method, path, {in_query} if isinstance(in_query, str) else in_query)
            fixed = {fields[name]: marker for name, marker in described.injected.items()}
            endpoint = Endpoint(
                method,
                self._base_url,
                path,
                fields,
                self._presets,
                self._policy,
                fixed,
                needs_body=any(each.place == "body" for each in fields.values()),
                omits_none=True,
            )
            return endpoint.as_tool(described)

        return declare


def _fields(described: Tool, method: str, path: str, in_query: Collection[str]) -> dict[str, Field]:
    """Decide where in the request each of a function's parameters goes."""
    name = described.name
    in_path = PLACEHOLDER.findall(path)
    # A parameter is sent under its alias, if it has one. The path and `query` may use either name.
    keywords = {described.aliases.get(each, each): each for each in described.parameters["properties"]}
    keywords |= {each: each for each in described.injected}
    names = [*keywords, *keywords.values()]
    if any(p.kind is p.VAR_KEYWORD for p in inspect.signature(described.function).parameters.values()):
        raise ToolDefinitionError(f"{name} can't take **keywords. Name each parameter, or take a body.")
    if not all(isinstance(marker, FromContext) for marker in described.injected.values()):
        raise ToolDefinitionError(f"{name} can take values from the context only through FromContext.")
    if missing := [each for each in (*in_path, *in_query) if each not in names]:
        raise ToolDefinitionError(f"The endpoint uses {missing[0]!r}. Add that parameter to {name}.")
    fields = {}
    for keyword, sent in keywords.items():
        if placeholder := next((each for each in (sent, keyword) if each in in_path), None):
            fields[keyword] = Field("path", placeholder, "simple", explode=False)
        elif (
            {sent, keyword} & set(in_query)
            or method in SAFE_METHODS
            or (method == "DELETE" and sent != "body")
        ):
            fields[keyword] = Field("query", sent)
        else:
            fields[keyword] = Field("body", sent)
    # Beside other fields of the body, as with a comment's title, `body` is a field like them.
    if [keyword for keyword, each in fields.items() if each.place == "body"] == ["body"]:
        fields["body"] = Field("body", "")
    return fields
