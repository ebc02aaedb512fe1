"""What a langchain-core chat model raises, as our errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agentcore._agent.langchain.model_replies import ReplyReader
from agentcore._contract import errors
from agentcore._contract.outcomes import class_names
from agentcore._toolkit.chat_completions.failures import decode_error
from agentcore._toolkit.network.failures import decode_transport_error
from agentcore._toolkit.network.secrets import hide_secrets

_KINDS: dict[str, tuple[type[errors.ModelError], str]] = {
    "ContextOverflowError": (errors.ContextTooLongError, "cannot take a conversation this long. Shorten it"),
    "IncompleteStreamError": (errors.CutShortError, "hung up before the end of its reply. Try again"),
    "ModelAPIError": (errors.UnavailableError, "failed. Try again later"),
    "ModelAuthenticationError": (errors.AuthenticationError, "refused the API key"),
    "ModelConnectionError": (errors.UnavailableError, "cannot be reached. Check the network"),
    "ModelPermissionDeniedError": (errors.AuthenticationError, "refused the API key"),
    "ModelRateLimitError": (errors.RateLimitError, "is limiting requests. Try again later"),
    "ModelRefusalError": (errors.RefusedError, "refused the request"),
    "ModelTimeoutError": (errors.UnavailableError, "did not answer in time"),
}
"""By the names of langchain-core's classes, most of which its older releases lack."""


@contextmanager
def as_model_errors(name: str, keys: Sequence[str], reader: ReplyReader) -> Iterator[None]:
    """Raise a ModelError in place of any other. Its text quotes only what the provider has answered."""
    try:
        yield
    except errors.AgentCoreError:
        raise
    except Exception as error:
        known = _from_answer(error, name, keys) or decode_transport_error(
            error, name, is_midway=reader.has_begun
        )
        kinds = [_KINDS[each] for each in _KINDS.keys() & class_names(error)]
        if kinds and (known is None or type(known) is errors.ModelError):
            kind, words = kinds[0]
            known = kind(f"{name} {words}.")
        if known:
            raise known from None  # The cause's text may hold a key.
        raise errors.ModelError(f"{name} raised {type(error).__name__}.") from error


def _from_answer(error: Exception, name: str, keys: Sequence[str]) -> errors.ModelError | None:
    """The error for a provider's answer, which SDKs keep in much the same attributes."""
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    body = getattr(error, "body", None)
    if not isinstance(status, int) and body is None:
        return None
    status = status if isinstance(status, int) and status >= 400 else None  # It may have come in a stream.
    headers = getattr(response, "headers", None)
    decoded = decode_error(body, name, status=status, headers=headers, key=next(iter(keys), None))
    decoded.args = (hide_secrets(str(decoded), keys),)
    return decoded
