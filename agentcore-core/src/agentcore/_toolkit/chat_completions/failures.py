"""Turns an error's status and body into one of our errors."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentcore._contract import errors
from agentcore._toolkit.network.failures import retry_after

_QUOTA = re.compile(r"insufficient_quota|credit_balance_exhausted|billing_not_active|_spend_limit_exceeded")
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|string_above_max_length|maximum (context|prompt) length"
    r"|(prompt|input) (is )?too (long|large)|exceeds? [\w' ]{0,30}context (window|size|length|limit)"
    r"|longer than the (maximum model|model's context) length|reduce the length of the messages",
    re.IGNORECASE,
)
# Local servers report these as failures of their own, though no later try can pass.
_UNREADABLE_IMAGE = re.compile(
    r"image input is not supported|failed to load image|data required for image input", re.IGNORECASE
)
_FILTERED = re.compile(r"content_filter|policy_violation|bio_policy")


def decode_error(
    body: object,
    source: str = "The model",
    *,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    key: str | None = None,
) -> errors.ModelError:
    """Turn a failed response, or an error chunk in a stream, into the ModelError of its kind.

    Args:
        body: The decoded JSON of the response or the chunk, or its text.
        source: The subject of the message, such as the provider's name.
        status: The response's HTTP status.
        headers: The response's headers, which may say how long to wait.
        key: The API key, which is hidden if the server repeats it.

    Returns:
        The error to raise. Its message is one line.
    """
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, Mapping):
        body = body.get("error") or body
    details: Mapping[str, Any] = body if isinstance(body, Mapping) else {"message": body}
    text = str(details.get("message") or details.get("detail") or "")
    metadata = details.get("metadata")  # OpenRouter's: what the provider behind it said, or its moderation.
    metadata = metadata if isinstance(metadata, Mapping) else {}
    codes = f"{details.get('type')} {details.get('code')}"
    if status is None and isinstance(details.get("code"), int):
        status = details["code"]
    cause = _quote_cause(status, _with_upstream_cause(text, metadata), key)

    if status == 402 or _QUOTA.search(codes):
        return errors.QuotaError(
            f"{source} says that the quota is spent{cause}. Check the account's billing."
        )
    if _FILTERED.search(codes) or "flagged_input" in metadata:
        return errors.RefusedError(f"{source} refused the request{cause}.")
    # A 403 is not always about the key: it may be a router's provider's, or be known to mean another thing.
    is_explained = "raw" in metadata or "context_length_exceeded" in codes
    if status == 401 or (status == 403 and not is_explained) or "invalid_api_key" in codes:
        return errors.AuthenticationError(f"{source} refused the API key{cause}.")
    # A request that alone is over a rate limit can never pass, so it counts as too long.
    is_too_large = status == 413 or text.startswith("Request too large")
    if (status == 429 or "rate_limit" in codes) and not is_too_large:
        wait = retry_after(headers or {})
        when = "later" if wait is None else f"in {wait:g} s"
        return errors.RateLimitError(
            f"{source} is limiting requests{cause}. Try again {when}.", retry_after=wait
        )
    if is_too_large or _TOO_LONG.search(f"{codes} {text} {metadata.get('raw')}"):
        return errors.ContextTooLongError(
            f"{source} cannot take a conversation this long{cause}. Shorten it, or start a new one."
        )
    has_failed = status == 408 or (status or 0) >= 500 or "server_error" in codes or "overloaded" in codes
    if has_failed and not _UNREADABLE_IMAGE.search(text):
        wait = retry_after(headers or {})
        return errors.UnavailableError(f"{source} failed{cause}. Try again later.", retry_after=wait)
    return errors.ModelError(f"{source} rejected the request{cause}.")


def _with_upstream_cause(text: str, metadata: Mapping[str, Any]) -> str:
    """Add to a router's message what the provider behind it said, which is often an error's JSON as text."""
    said = metadata.get("raw")
    if isinstance(said, str):
        with suppress(ValueError, RecursionError):
            said = json.loads(said)
    for field in ("error", "message"):
        if isinstance(said, Mapping):
            said = said.get(field) or said
    return f"{text}. {metadata.get('provider_name') or 'It'} says: {said}" if said else text


def _quote_cause(status: int | None, text: str, key: str | None) -> str:
    """Return the status and the server's words in parentheses, or nothing if there are neither."""
    is_web_page = text.lstrip().startswith("<")
    said = "" if is_web_page else one_line(_without_key(text, key))
    cause = ": ".join(filter(None, [f"HTTP {status}" if status else "", said]))
    return f" ({cause})" if cause else ""


def _without_key(text: str, key: str | None) -> str:
    """Hide the key, and any word that shows a long piece of it or its masked form."""
    if not key:
        return text
    size = min(len(key), 8)
    pieces = {key[start : start + size] for start in range(len(key) - size + 1)}
    words = text.replace(key, "***").split(maxsplit=200)[:200]
    return " ".join("***" if "***" in word or any(p in word for p in pieces) else word for word in words)


def one_line(text: str, limit: int = 300) -> str:
    """Return a server's text as one printable line, cut after `limit` characters."""
    line = "".join(filter(str.isprintable, " ".join(text[: 4 * limit].split())))
    return line if len(line) <= limit else f"{line[:limit]}..."
