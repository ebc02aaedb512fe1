"""Turns what the SDK raises, and what a server reports, into AgentCore's errors."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

import anthropic
import httpx2

import agentcore
from agentcore.chat_completions import decode_error
from agentcore.network import decode_transport_error, hide_secrets

from ._platforms import ANTHROPIC, Platform

_SECRET_HEADERS = ("authorization", "x-api-key", "x-amz-security-token")
_CREDENTIAL_LIBRARIES = ("botocore.exceptions", "google.auth.")

# An error inside a stream has only its type. These are Anthropic's, and then Bedrock's.
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    "throttlingException": 429,
    "modelTimeoutException": 408,
    "internalServerException": 500,
    "modelStreamErrorException": 500,
    "serviceUnavailableException": 503,
}
# These come as a 400 or a 429 like any other, and only their words tell them apart.
_CODE_OF_WORDS = {
    "credit balance is too low|API usage limits|spend_limit_reached|tokens per day": "insufficient_quota",
    "content filtering policy": "content_filter",
}


@dataclass(frozen=True, slots=True)
class Failures:
    """Makes the errors of one endpoint, none of which holds its credentials."""

    platform: Platform
    address: str
    withholds_environment: bool

    @property
    def source(self) -> str:
        """The subject of an error's sentence."""
        is_other_server = self.platform is ANTHROPIC and self.address != "api.anthropic.com"
        return f"The server at {self.address}" if is_other_server else self.platform.title

    def raised(self, error: Exception, *, is_midway: bool) -> agentcore.ModelError | None:
        """The error for a failure of the SDK, of a library under it or of decoding. None for any other."""
        if isinstance(error, anthropic.APIStatusError):
            return self.reported(error.body, error.response)
        address = f"the address in {self.platform.url_variable} or base_url"
        if failure := decode_transport_error(error, self.source, is_midway=is_midway, address=address):
            return failure
        if _is_about_credentials(error):  # Its message may quote them.
            return agentcore.AuthenticationError(
                f"No credentials for {self.source} could be had ({type(error).__name__}). "
                f"Check {self.platform.credentials}."
            )
        if isinstance(error, UnicodeEncodeError):
            return agentcore.ModelError("The request holds text that is not valid Unicode. Send it as UTF-8.")
        is_garbled_frame = type(error).__module__ == "botocore.eventstream"
        if is_garbled_frame or isinstance(error, (json.JSONDecodeError, UnicodeError)):
            return self.unreadable()
        return None

    def reported(self, body: object, response: httpx2.Response) -> agentcore.ModelError:
        """The error for a failed response, or for an error inside a good one."""
        if 300 <= response.status_code < 400:
            return agentcore.ModelError(
                f"{self.source} answered with a redirect (HTTP {response.status_code}). None is followed, as "
                f"credentials would go along. Put the final address in {self.platform.url_variable} or "
                "base_url."
            )
        details = _details_of(body)
        status = (
            _STATUS_OF_TYPE.get(str(details.get("type"))) if response.is_success else response.status_code
        )
        sent = response.request.headers
        secrets = [sent[name].removeprefix("Bearer ") for name in _SECRET_HEADERS if name in sent]
        code = next((code for words, code in _CODE_OF_WORDS.items() if re.search(words, str(details))), None)
        message = hide_secrets(str(details.get("message") or details.get("Message") or ""), secrets)
        error = decode_error(
            {"message": message, "type": details.get("type"), "code": code},
            self.source,
            status=status,
            headers=response.headers,
            key=next((secret for secret in secrets if _is_one_word_key(secret)), None),
        )
        if isinstance(error, agentcore.AuthenticationError):
            error.args = (f"{error} {self._credentials_advice()}",)
        elif status == 404:
            error.args = (f"{error} Check the model's name, and the base URL.",)
        return error

    def unreadable(self) -> agentcore.ModelError:
        return agentcore.ModelError(
            f"{self.source} did not answer in Anthropic's format. Check the base URL."
        )

    def _credentials_advice(self) -> str:
        if self.withholds_environment:
            return (
                "Check the credentials in the settings. "
                f"The environment's go only to the address in {self.platform.url_variable}."
            )
        return f"Check {self.platform.credentials}."


def _details_of(body: object) -> Mapping[str, object]:
    """The object that describes an error. Anthropic nests it, Bedrock does not, and Google may list it."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, Mapping):
        body = body.get("error") or body
    return body if isinstance(body, Mapping) else {"message": body}


def _is_one_word_key(secret: str) -> bool:
    """Whether even a piece of it is to be hidden, unlike a placeholder or the words of AWS's signature."""
    return len(secret) >= 8 and " " not in secret


def _is_about_credentials(error: Exception) -> bool:
    if type(error).__module__.startswith(_CREDENTIAL_LIBRARIES):
        return True
    return isinstance(error, RuntimeError) and str(error).startswith("Could not resolve")
