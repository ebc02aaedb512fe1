"""Opens the server's store with a project's index and time to live."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from agentcore import SettingError, default_registry
from agentcore.store.base import BaseStore

from .file import Project
from .process import load_from


@contextmanager
def open_store(project: Project, db: str) -> Iterator[BaseStore | None]:
    """The store in that database during the block, or None if the project has no settings for it."""
    section = project.settings.store
    if not section.is_set:
        yield None
        return
    settings = section.model_dump(exclude_none=True)
    if section.index:
        settings["index"]["embed"] = _embedder(project, section.index.embed)
    store = default_registry.stores.build(db, **settings)
    try:
        if section.ttl:
            store.start_ttl_sweeper()
        yield store
    finally:
        if close := getattr(store, "close", None):
            close()


def _embedder(project: Project, reference: str) -> object:
    """What "embed" names: an object in the project's code, or a provider's model.

    LangChain's integration comes before our adapter, since the project's variables were written for it.
    """
    place, _, _ = reference.partition(":")
    if "." in place:
        return load_from(project, reference)
    is_ours = place in default_registry.embedders and not find_spec(f"langchain_{place}")
    if is_ours or not find_spec("langchain"):
        return default_registry.embedders.build(reference)
    try:
        return import_module("langchain.embeddings").init_embeddings(reference)
    except Exception as error:
        # A client's error may repeat its settings, and so its key.
        cause = error if isinstance(error, ImportError) else f"{type(error).__name__}."
        raise SettingError(
            f"LangChain cannot make the embedder {reference} of {project.file}: {cause} "
            "Check the provider's name, its package and its key."
        ) from None
