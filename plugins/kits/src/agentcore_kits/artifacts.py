"""Large outputs, stored out of line by digest, versioned, and referred to from state and messages.

In format 1, the namespace has three parts, and each value has `"format": 1`:

- `contents` has each content as `data`, under its digest.
- `versions`, and then the id's SHA-256, has a version's `id`, `digest`, `size`, `media_type` and `order`,
  under its digest.
- `latest` has the same fields of the latest version, under the id's SHA-256.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import logging
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Final
from urllib.parse import quote, unquote

from pydantic_core import to_json

from agentcore import AgentCoreError, Attachment, Command, Message, Tool, ToolError, Toolset, tool
from agentcore.store.base import BaseStore, PutOp

__all__ = ["Artifact", "ArtifactError", "Artifacts"]

_FORMAT: Final = 1
_MAX_BYTES: Final = 200 * 2**20
_PREVIEW: Final = 500
_REFERENCE: Final = re.compile(r"artifact:(?P<id>[^\s@]+)@(?P<digest>[0-9a-f]{64})")


class ArtifactError(AgentCoreError):
    """An artifact is missing, damaged or too large."""


@dataclass(frozen=True)
class Artifact:
    """One version of an artifact, without its content. State can hold it, and a message its `str`."""

    id: str
    digest: str
    """The SHA-256 of the content, which names the version."""
    size: int
    """The content's size in bytes."""
    media_type: str
    format: int = field(default=_FORMAT, repr=False, kw_only=True)
    """The version of these fields, as the journal keeps them."""

    def __str__(self) -> str:
        return f"artifact:{quote(self.id)}@{self.digest}"


class Artifacts:
    """The artifacts under one namespace of a store.

    A store cannot compare and swap, so a version is named by its digest and not by a number. Writers that
    race then lose nothing, and never give one name to two contents.

    Equal contents are stored once. Calls block, and hold the content in memory. Nothing expires: to erase a
    namespace, delete its items from the store.

    Example:
        artifacts = Artifacts(SqliteStore("artifacts.db"))
        report = artifacts.put("report", "Sales rose.")
        assert artifacts.read(report) == b"Sales rose."
    """

    def __init__(self, store: BaseStore, namespace: tuple[str, ...] = ("artifacts",)) -> None:
        if isinstance(store, str):
            raise TypeError("Artifacts need a store, such as SqliteStore('artifacts.db'), not its name.")
        if isinstance(namespace, str):
            raise TypeError(f"A namespace is a tuple of labels, such as ({namespace!r},).")
        self._store = store
        self._namespace = namespace
        self._contents = (*namespace, "contents")
        self._latest = (*namespace, "latest")

    def put(self, id: str, content: str | bytes, media_type: str | None = None) -> Artifact:
        """Store content as the latest version of an artifact, and return that version.

        Args:
            id: The artifact's name.
            content: Bytes, or text, which is stored as UTF-8.
            media_type: By default "text/plain" for text, and "application/octet-stream" for bytes.

        Raises:
            ArtifactError: The content is over 200 MiB.
            ValueError: The id is empty, or the content is neither text nor bytes.
        """
        if not id or not isinstance(content, str | bytes):
            raise ValueError("An artifact needs an id, and text or bytes. Write other values as JSON first.")
        data = content.encode() if isinstance(content, str) else content
        if len(data) > _MAX_BYTES:
            raise ArtifactError(f"{id!r} is over {_MAX_BYTES >> 20} MiB. Store it in parts.")
        media_type = media_type or ("text/plain" if isinstance(content, str) else "application/octet-stream")
        digest = sha256(data).hexdigest()
        latest = self._load(self._latest, _label(id))
        version = {"id": id, "digest": digest, "size": len(data), "media_type": media_type}
        version["order"] = latest["order"] + 1 if latest else 1
        items: list[tuple[tuple[str, ...], str, Mapping[str, Any]]] = [
            (self._contents, digest, {"data": data}),
            (self._versions(id), digest, version),
            (self._latest, _label(id), version),
        ]
        self._store.batch(
            [PutOp(place, key, {"format": _FORMAT, **value}, index=False) for place, key, value in items]
        )
        return _as_artifact(version)

    def get(self, id: str, digest: str | None = None) -> Artifact | None:
        """Return the version with this digest, or by default the latest. Returns None if there is none."""
        if digest is None:
            version = self._load(self._latest, _label(id))
        else:
            version = self._load(self._versions(id), digest)
        return _as_artifact(version) if version else None

    def require(self, id: str, digest: str | None = None) -> Artifact:
        """Return a version as `get` does, but raise ArtifactError if there is none."""
        artifact = self.get(id, digest)
        if artifact is None:
            version = "" if digest is None else f" with the digest {digest}"
            raise ArtifactError(f"There is no artifact {id!r}{version} in {self._namespace}.")
        return artifact

    def versions(self, id: str) -> list[Artifact]:
        """List each version once, in the order that they were last put."""
        items = self._store.search(self._versions(id), limit=sys.maxsize)
        versions = [_checked(item.value) for item in items]
        versions.sort(key=lambda version: (version["order"], version["digest"]))
        return [_as_artifact(version) for version in versions]

    def read(self, reference: Artifact | str) -> bytes:
        """Return the content of an Artifact, or of its `str`, checked against its digest.

        Raises:
            ArtifactError: The reference is malformed, or the content is missing or damaged.
        """
        parts = _REFERENCE.fullmatch(str(reference).strip())
        if not parts:
            raise ArtifactError("A reference reads artifact:ID@DIGEST. For an id alone, read require(id).")
        artifact = self.require(unquote(parts["id"]), parts["digest"])
        data = (self._load(self._contents, artifact.digest) or {}).get("data")
        if not isinstance(data, bytes) or sha256(data).hexdigest() != artifact.digest:
            raise ArtifactError(f"The content of {artifact} is lost or damaged. Put it again, or restore it.")
        return data

    def offload(
        self, tools: Iterable[Tool | Toolset | Callable[..., Any]], *, max_output: int = 4000
    ) -> Toolset:
        """Wrap tools so that each result of more than `max_output` characters is stored as an artifact.

        The model and the journal get the result's start and its reference.

        If the store fails, the result stays in its message. Attachments and an inner agent's answer are left
        alone. Under `Intents`, list `read_artifact` in `always`.

        `read_artifact` needs a whole reference, so a model can read only what it was given or can spell out.
        That does let a user test guesses at a short content, such as a PIN.

        Returns:
            The wrapped tools, and `read_artifact`, with which the model reads the rest of a result.

        Raises:
            ValueError: `max_output` is below 1.
        """
        if max_output < 1:
            raise ValueError(f"max_output= is a number of characters above 0, not {max_output}.")

        def read_artifact(reference: str, offset: int = 0) -> str:
            """Read a part of a stored text.

            Args:
                reference: As it was given, in the form artifact:ID@DIGEST.
                offset: The character to start at.
            """
            try:
                text = self.read(reference).decode()
            except ArtifactError:
                raise ToolError("That cannot be read. Give the whole reference, as it was given.") from None
            except UnicodeDecodeError:
                raise ToolError("That artifact is not text.") from None
            if not 0 <= offset <= len(text):
                raise ToolError(f"The offset must be from 0 to {len(text)}.")
            end = offset + max_output
            if end >= len(text):
                return text[offset:]
            return f"{text[offset:end]}\n[Go on at offset {end} of {len(text)}.]"

        given = Toolset(tools)
        wrapped = [replace(each, function=self._offloading(each, max_output)) for each in given]
        reader = tool(read_artifact, safe_to_repeat=True)
        return Toolset(
            [*wrapped, reader], instructions=given.instructions, on_open=given.open, on_close=given.close
        )

    def _offloading(self, original: Tool, max_output: int) -> Callable[..., Any]:
        shrink = functools.partial(self._shrink, original.name, max_output)

        async def shrink_later(result: Any) -> Any:
            return await asyncio.to_thread(shrink, await result)

        # A tool's function may return a coroutine, so one wrapper serves both kinds.
        @functools.wraps(original.function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            result = original.function(*arguments, **keywords)
            return shrink_later(result) if inspect.isawaitable(result) else shrink(result)

        return call

    def _shrink(self, id: str, max_output: int, result: Any) -> Any:
        """Store a tool's long result, and return its start and its reference. Any other passes through."""
        parts = result if isinstance(result, list | tuple) else [result]
        unstorable = (Attachment, Command, Message, AsyncIterator, Awaitable, Iterator)
        if any(isinstance(part, unstorable) for part in parts):
            return result
        try:
            text = result if isinstance(result, str) else to_json(result, fallback=str).decode()
            if len(text) <= max_output:
                return result
            artifact = self.put(id, text, None if isinstance(result, str) else "application/json")
        except Exception as error:  # The tool has run. Told that it failed, the model might call it again.
            logging.getLogger("agentcore").warning(
                "The result of %s stays in its message, as storing it raised %s.", id, type(error).__name__
            )
            return result
        start = text[: min(max_output, _PREVIEW)]
        return (
            f"{start}\n[The first {len(start)} of {len(text)} characters. read_artifact has all: {artifact} ]"
        )

    def _versions(self, id: str) -> tuple[str, ...]:
        return (*self._namespace, "versions", _label(id))

    def _load(self, namespace: tuple[str, ...], key: str) -> Mapping[str, Any] | None:
        item = self._store.get(namespace, key)
        return _checked(item.value) if item else None


def _label(id: str) -> str:
    """Turn an id into a label of the store. An id may hold what a label cannot, such as a period."""
    return sha256(id.encode()).hexdigest()


def _checked(value: Mapping[str, Any]) -> Mapping[str, Any]:
    if value.get("format") != _FORMAT:
        raise ArtifactError(
            f"An item has format {value.get('format')}, and this release reads {_FORMAT}. "
            "Upgrade agentcore-kits, or give the artifacts a namespace of their own."
        )
    return value


def _as_artifact(version: Mapping[str, Any]) -> Artifact:
    return Artifact(version["id"], version["digest"], version["size"], version["media_type"])
