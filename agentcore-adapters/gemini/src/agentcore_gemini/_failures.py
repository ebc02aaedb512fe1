"""Turns what the SDK raises into AgentCore's errors, whose messages hold no credentials."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pydantic
from google.auth import exceptions as auth_errors
from google.genai import errors as sdk_errors

from agentcore import AuthenticationError, CutShortError, ModelError, UnavailableError
from agentcore.chat_completions import decode_error
from agentcore.network import decode_transport_error

from ._endpoint import Endpoint

# Gemini's status does not tell these apart: a bad key is a 400, and a spent quota a 429 with a short wait.
_CODES = {
    "invalid_api_key": re.compile(r"API_KEY_INVALID|API key not valid|API key expired"),
    "insufficient_quota": re.compile(
        r"PerDay|limit: 0\b|BILLING_DISABLED|credits are depleted|spend(ing)? cap|enable billing"
    ),
    "context_length_exceeded": re.compile(r"input token count.{0,60}(exceeds|only supports)"),
}
_OTHER_SSE = re.compile(r"Raw response: ((data|event|id|retry)?:|\[DONE]|\s*$)")


@contextmanager
def translating_failures(endpoint: Endpoint, *, is_midway: bool = False) -> Iterator[None]:
    """Raise the block's failures as AgentCore's errors. `is_midway` says that the reply has begun."""
    try:
        yield
    except Exception as error:
        if (translated := _translate(error, endpoint, is_midway)) is None:
            raise
        raise translated from None  # The SDK's message may quote the key.


def _translate(error: Exception, endpoint: Endpoint, is_midway: bool) -> ModelError | None:
    """Return AgentCore's error for a failure, or None if it is to be raised as it is."""
    source = endpoint.source
    if isinstance(error, sdk_errors.APIError):
        return _from_response(error, endpoint)
    if failure := decode_transport_error(error, source, is_midway=is_midway):
        return failure
    if isinstance(error, auth_errors.GoogleAuthError):
        state = "found" if isinstance(error, auth_errors.DefaultCredentialsError) else "renewed"
        return AuthenticationError(
            f"The credentials for {source} could not be {state}. Pass credentials, set "
            "GOOGLE_APPLICATION_CREDENTIALS, or run: gcloud auth application-default login",
            retryable=error.retryable,
        )
    if isinstance(error, sdk_errors.UnknownApiResponseError) and "Raw response: {" in str(error):
        return CutShortError(f"{source} stopped before the end of its reply. Try again.")
    if isinstance(error, sdk_errors.UnknownApiResponseError) and _OTHER_SSE.search(str(error)):
        return ModelError(
            f"{source} sent a keep-alive or another line that Google's SDK cannot read: it takes only "
            "'data: ' with its space, and then JSON. Have the proxy pass Gemini's stream on unchanged."
        )
    if isinstance(error, UnicodeDecodeError):  # The SDK trips on it before it tells the status.
        return UnavailableError(f"{source} failed, with an error page that is not UTF-8. Try again later.")
    if isinstance(error, pydantic.ValidationError) and not error.title.endswith("Response"):
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        return ModelError(f"Google's SDK cannot send this request ({place}: {first['msg']}).")
    if isinstance(error, (ValueError, TypeError, AttributeError, LookupError)):
        return ModelError(f"{source} did not answer as Gemini does. Check the base URL, and any options.")
    return None


def _from_response(error: sdk_errors.APIError, endpoint: Endpoint) -> ModelError:
    """Return the error for a failed response, with advice on what to check."""
    body = str(error.details)
    status = error.code if isinstance(error.code, int) else None
    code = next((code for code, pattern in _CODES.items() if pattern.search(body)), None)
    headers = dict(getattr(error.response, "headers", None) or {})
    if delay := re.search(r"'retryDelay': '([\d.]+)s'", body):
        headers["retry-after"] = delay[1]
    translated = decode_error(
        {"message": error.message, "code": code},
        endpoint.source,
        status=status,
        headers=headers,
        key=endpoint.key or _token_sent(error) or getattr(endpoint.credentials, "token", None),
    )
    if isinstance(translated, AuthenticationError):
        text = str(translated) if endpoint.key else str(translated).replace("the API key", "access", 1)
        translated.args = (f"{text} {endpoint.access_advice}",)
    elif status == 404:
        where = "the location" if endpoint.is_vertex else "api_version: some models are only in v1beta"
        translated.args = (f"{translated} Check the model's name, and {where}.",)
    elif status and 300 <= status < 400:
        translated.args = (f"{translated} Credentials follow no redirect: give the new address as base_url.",)
    return translated


def _token_sent(error: sdk_errors.APIError) -> str | None:
    """The bearer token of the failed request, which the error must not repeat."""
    request = getattr(error.response, "request", None)
    return str(request.headers.get("authorization", "")).removeprefix("Bearer ") if request else None
