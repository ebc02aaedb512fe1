"""The store's routes. Where a hook tells users apart, each user has a prefix of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response

from agentcore.store.base import NOT_PROVIDED, InvalidNamespaceError, Item, SearchItem

from .._caller import Caller, user_namespace
from .._site import Site
from .._values import plain
from .requests import (
    ItemKey,
    ItemPut,
    ItemRead,
    ItemSearch,
    NamespaceSearch,
    body_of,
    invalid,
    query_of,
    unsupported,
)
from .responses import Json, Routes, json_response, no_content


async def put(site: Site, request: Request, caller: Caller) -> Response:
    item = await body_of(request, ItemPut)
    if not item.namespace:
        raise invalid("An item needs a namespace of at least one label.")
    if item.ttl and not site.store.supports_ttl:
        raise unsupported("ttl with this store", "Serve with a SQLite or PostgreSQL database.")
    namespace = _stored(site, caller, item.namespace)
    with _as_failures():
        await site.store.aput(namespace, item.key, item.value, item.index, ttl=item.ttl or NOT_PROVIDED)
    return no_content()


async def get(site: Site, request: Request, caller: Caller) -> Response:
    """Respond with an item, or with null if there is none, which is what the clients expect."""
    query = query_of(request, ItemRead)
    namespace = _stored(site, caller, query.namespace.split("."))
    with _as_failures():
        item = await site.store.aget(namespace, query.key, refresh_ttl=query.refresh_ttl)
    return json_response(item and _item_json(site, caller, item))


async def delete(site: Site, request: Request, caller: Caller) -> Response:
    item = await body_of(request, ItemKey)
    with _as_failures():
        await site.store.adelete(_stored(site, caller, item.namespace), item.key)
    return no_content()


async def search(site: Site, request: Request, caller: Caller) -> Response:
    query = await body_of(request, ItemSearch)
    prefix = _stored(site, caller, query.namespace_prefix or ())
    with _as_failures():
        items = await site.store.asearch(
            prefix, **query.model_dump(exclude={"namespace_prefix"}, exclude_none=True)
        )
    return json_response({"items": [_item_json(site, caller, item) for item in items]})


async def list_namespaces(site: Site, request: Request, caller: Caller) -> Response:
    query = await body_of(request, NamespaceSearch)
    hidden = len(_stored(site, caller, ()))
    suffix = tuple(query.suffix or ())
    # The wildcards keep a suffix from matching the labels that the client does not see.
    padding = ("*",) * hidden if suffix else ()
    with _as_failures():
        found = await site.store.alist_namespaces(
            prefix=_stored(site, caller, query.prefix or ()),
            suffix=padding + suffix,
            max_depth=query.max_depth and query.max_depth + hidden,
            limit=query.limit,
            offset=query.offset,
        )
    return json_response({"namespaces": [namespace[hidden:] for namespace in found]})


def _stored(site: Site, caller: Caller, labels: Sequence[str]) -> tuple[str, ...]:
    return user_namespace(caller.user, *labels) if site.has_users else tuple(labels)


def _item_json(site: Site, caller: Caller, item: Item) -> Json:
    data = {
        "namespace": item.namespace[len(_stored(site, caller, ())) :],
        "key": item.key,
        "value": plain(item.value),
        "created_at": item.created_at.isoformat(),
        "updated_at": item.updated_at.isoformat(),
    }
    return data | {"score": item.score} if isinstance(item, SearchItem) else data


@contextmanager
def _as_failures() -> Iterator[None]:
    try:
        yield
    except InvalidNamespaceError:
        raise invalid("Each label of a namespace is a text that is not empty, and has no period.") from None
    except ValueError:
        raise invalid("The store cannot take that. Check the key, the filter and the index.") from None


ROUTES: Routes = [
    ("PUT", "/store/items", put),
    ("GET", "/store/items", get),
    ("DELETE", "/store/items", delete),
    ("POST", "/store/items/search", search),
    ("POST", "/store/namespaces", list_namespaces),
]
