"""An OpenAPI document as a set of tools."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore import FromContext, SettingError, Toolset

from ._service import Auth, Policy, Preset, Text, as_base_url, check_url, origin_of, presets_of

if TYPE_CHECKING:
    from httpx import AsyncBaseTransport

    from ._document import Document
    from ._operations import Operation

_MAX_TOOLS = 1000


def openapi_tools(
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    base_url: str | None = None,
    include: Sequence[str] | str | None = None,
    exclude: Sequence[str] | str = (),
    auth: Auth | Mapping[str, Auth] | None = None,
    headers: Mapping[str, Text] | None = None,
    query: Mapping[str, Text] | None = None,
    fixed: Mapping[str, Any] | None = None,
    approve: bool = True,
    timeout: float = 30.0,
    max_bytes: int = 100_000,
    max_retries: int = 2,
    idempotency_header: str | None = "Idempotency-Key",
    transport: AsyncBaseTransport | None = None,
) -> Toolset:
    """Make a tool of each operation of an OpenAPI 3.0 or 3.1 document.

    Any value of `auth`, `headers`, `query` and `fixed` may be a `FromContext`. An operation that can't be a
    tool is left out with a warning, unless `include` names it.

    Example:
        tools = openapi_tools(
            "https://shop.example/openapi.json",
            include=["tag:orders"],
            auth=FromContext("token"),
            fixed={"customer_id": FromContext("customer_id")},
        )

    Args:
        source: The document: a URL, a file or a dict.
        base_url: The service's address, in place of the document's `servers`. Credentials and fixed values
            need it, unless the server is on the origin that the document was fetched from.
        include: Patterns of the operations to take, such as "list_*", "GET /orders/*" and "tag:billing".
        exclude: Patterns of the operations to leave out.
        auth: A key or token, or a user and a password. With several security schemes, a dict by their names.
        headers: Headers to send with every request.
        query: Query parameters to send with every request.
        fixed: Values by name, for parameters and for fields of the body. The model does not see them.
        approve: Whether methods other than GET, HEAD and OPTIONS wait for approval.
        timeout: The seconds for a whole call, with its retries and its reply.
        max_bytes: The most of a reply that is read, after decompression.
        max_retries: How often a GET, HEAD or OPTIONS is tried again after a failure that may pass.
        idempotency_header: The header that carries the call's key on other methods. None sends none.
        transport: Your own httpx transport, for client certificates or a pool.

    Raises:
        SettingError: The document can't be read or gives no tools, or a setting does not fit it.
    """
    # These import httpx and yaml.
    from ._access import Credentials, server_of
    from ._document import UnusableError
    from ._operations import ToolMaker, fold_name, operations_of

    policy = Policy(approve, timeout, max_bytes, max_retries, idempotency_header, transport)
    presets = presets_of(headers, query)
    fixed = fixed or {}
    if empty := [name for name, value in fixed.items() if value is None or not fold_name(name)]:
        raise SettingError(f"In fixed, {empty[0]!r} needs a name and a value.")
    base_url = None if base_url is None else as_base_url(base_url, "base_url")
    document, url = _load(source, base_url, presets, policy)
    is_private = bool(auth is not None or presets or fixed or transport)
    left_out: dict[str, str] = {}
    try:
        credentials = Credentials(document, auth)
        operations = list(operations_of(document, left_out))
    except UnusableError as error:
        raise SettingError(f"{document.name} can't be used: {error}.") from None

    tools = []
    fixed_names: set[str] = set()
    for operation in _choose(operations, include, exclude):
        try:
            address = base_url or server_of(document, operation, url, is_private=is_private)
            maker = ToolMaker(document, operation, (*presets, *credentials.of(operation)), fixed, policy)
            try:
                tools.append(maker.make(address))
            finally:
                fixed_names |= maker.fixed_names
        except UnusableError as error:
            if include and operation.name in _patterns(include):
                raise SettingError(f"{operation.name} can't be a tool: {error}.") from None
            left_out[operation.name] = str(error)

    reasons = "; ".join(f"{name}: {why}" for name, why in list(left_out.items())[:10])
    if not tools:
        raise SettingError(f"{document.name} gives no tools: {reasons or 'no operation is left to choose'}.")
    if unused := [name for name in fixed if fold_name(name) not in fixed_names]:
        raise SettingError(f"fixed has {unused[0]!r}, which no chosen operation takes. Check its spelling.")
    if left_out:
        logging.getLogger("agentcore").warning(
            "%s: %d left out (exclude them to end this warning). %s.", document.name, len(left_out), reasons
        )
    return Toolset(tools)


def _load(
    source: str | os.PathLike[str] | Mapping[str, Any],
    base_url: str | None,
    presets: tuple[Preset, ...],
    policy: Policy,
) -> tuple[Document, str | None]:
    """The document, and its URL if it has one."""
    from ._document import from_file, from_mapping, from_url

    if isinstance(source, Mapping):
        return from_mapping(source), None
    if not isinstance(source, str) or not re.match(r"\w\w+://", source):
        return from_file(source), None
    check_url(source, "A document's address")
    is_service = base_url is None or origin_of(base_url) == origin_of(source)
    sent = tuple(preset for preset in presets if is_service and not isinstance(preset.value, FromContext))
    return from_url(source, sent, policy), source


def _patterns(given: Sequence[str] | str) -> Sequence[str]:
    """The patterns of a setting. As text, they are separated by commas, or written as a JSON list."""
    if not isinstance(given, str):
        return given
    return re.findall(r'"([^"]*)"', given) or [pattern.strip() for pattern in given.split(",")]


def _choose(
    operations: list[Operation], include: Sequence[str] | str | None, exclude: Sequence[str] | str
) -> list[Operation]:
    """The operations that `include` and `exclude` leave. A pattern that matches none is an error."""
    wanted = None if include is None else _patterns(include)
    unwanted = _patterns(exclude)
    for pattern in (*(wanted or ()), *unwanted):
        if not any(each.matches(pattern) for each in operations):
            names = ", ".join(each.name for each in operations[:30])
            if len(operations) > 30:
                names += ", ..."
            raise SettingError(f"{pattern!r} matches no operation. There are: {names}.")
    chosen = [
        each
        for each in operations
        if (wanted is None or any(map(each.matches, wanted))) and not any(map(each.matches, unwanted))
    ]
    if len(chosen) > _MAX_TOOLS:
        raise SettingError(f"{len(chosen):,} operations are over the limit of {_MAX_TOOLS:,}. Use include.")
    return chosen
