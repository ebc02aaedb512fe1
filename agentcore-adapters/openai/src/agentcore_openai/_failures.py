"""Turns what the SDK raises, and what a server reports, into AgentCore's errors."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import openai

import agentcore
from agentcore.chat_completions import decode_error
from agentcore.network import decode_transport_error

from ._endpoint import Endpoint
from ._preset import Preset
from ._rejected_calls import RejectedCall

_NAMES_RESPONSES = re.compile(r"(use|only supported in) /?v1/responses")


@dataclass(frozen=True, slots=True)
class Failures:
    """Makes the errors of one endpoint, none of which holds its key."""

    preset: Preset
    endpoint: Endpoint
    keys: Callable[[], list[str]]
    """Returns the keys to hide. It is called each time, as a caller's client may renew its key."""

    @property
    def source(self) -> str:
        """The subject of an error's sentence."""
        return self.preset.title if self.endpoint.is_vendors_own else f"The server at {self.endpoint.address}"

    def raised(self, error: Exception, *, is_midway: bool) -> agentcore.ModelError | None:
        """The error for a failure of the SDK, of its HTTP library or of decoding. None for any other."""
        if isinstance(error, openai.APIStatusError):
            return self.reported(error.body, error.status_code, error.response.headers)
        address = f"the address in {self.preset.url_variable} or base_url"
        if failure := decode_transport_error(error, self.source, is_midway=is_midway, address=address):
            return failure
        if isinstance(error, openai.APIError):
            return self.reported(error.body)
        if isinstance(error, UnicodeEncodeError):
            return agentcore.ModelError("The request holds text that is not valid Unicode. Send it as UTF-8.")
        return self.unreadable() if isinstance(error, (json.JSONDecodeError, UnicodeError)) else None

    def reported(
        self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> agentcore.ModelError:
        """The error for a failed response, or for an error inside a good one."""
        if status and 300 <= status < 400:
            return agentcore.ModelError(
                f"{self.source} answered with a redirect (HTTP {status}). None is followed, as credentials "
                f"would go along. Put the final address in {self.preset.url_variable} or base_url."
            )
        key = max(self.keys(), key=lambda key: key in str(body), default=None)
        error = decode_error(self._with_code(body), self.source, status=status, headers=headers, key=key)
        match body:
            case {"code": "tool_use_failed", **details}:
                return RejectedCall(str(error), str(details.get("failed_generation") or ""))
            case {"code": "json_validate_failed"}:  # Groq checks a reply against its schema too.
                error.retryable = True
        if isinstance(error, agentcore.AuthenticationError):
            error.args = (f"{error} {self._key_advice(was_sent=bool(key))}",)
        elif _NAMES_RESPONSES.search(str(error)):
            error.args = (f'{error} Give the model the setting api="responses".',)
        elif status == 404:
            error.args = (f"{error} Check the model's name, and the base URL, which usually ends in /v1.",)
        return error

    def unreadable(self) -> agentcore.ModelError:
        return agentcore.ModelError(
            f"{self.source} did not answer in OpenAI's format. Check the base URL, which usually ends in /v1."
        )

    def _key_advice(self, *, was_sent: bool) -> str:
        verb = "Check" if was_sent else "Set"
        variable = self.preset.key_variable
        if self.endpoint.uses_environment:
            return f"{verb} {variable} or api_key."
        if not was_sent and os.environ.get(variable):
            return (
                f"{variable} was withheld, as it is not meant for this base_url. "
                f"Pass api_key, or put the address in {self.preset.url_variable}."
            )
        return f"{verb} api_key."

    def _with_code(self, body: object) -> object:
        """Give an error OpenAI's code for it, as some vendors tell their errors apart only in words."""
        text = body.get("message") if isinstance(body, Mapping) else body
        for pattern, code in self.preset.error_codes.items():
            if isinstance(text, str) and re.search(pattern, text, re.I):
                return {"message": text, "code": code}
        return body
