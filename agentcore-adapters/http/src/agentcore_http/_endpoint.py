"""One endpoint: makes a request of a call's values, and a result for the model of the reply."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import to_jsonable_python

from agentcore import OutcomeUnknownError, Tool, ToolArgumentsError, ToolContext, ToolError
from agentcore.network import GATEWAY_FAILURES, hide_secrets

from ._sending import Reply, Request, send
from ._service import SAFE_METHODS, SECRET_NAME, Place, Policy, Preset, check_header_value, value_of
from ._styles import Field, escape, fill_path, header_text, pairs, path_text

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"

_CALL = "the call"  # No argument's name has a space.
_ERROR_CHARACTERS = 2000


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A method and a path of a service, and where each value of a call goes in the request."""

    method: str
    base_url: str
    path: str
    arguments: Mapping[str, Field]
    """Where each keyword of a call goes."""
    presets: tuple[Preset, ...]
    policy: Policy
    fixed: Mapping[Field, Any] = field(default_factory=dict, repr=False)
    media_type: str = JSON
    needs_body: bool = False
    omits_none: bool = False
    """Whether None stands for a field of the body that was not given, and not for null."""
    constant_query: tuple[tuple[str, str], ...] = ()
    """The name and the encoded text of each parameter that is a part of the endpoint's address."""

    def as_tool(self, described: Tool) -> Tool:
        """A tool that looks like `described`, and calls this endpoint."""
        is_safe = self.method in SAFE_METHODS
        return replace(
            described,
            function=self.call,
            injected={**described.injected, _CALL: ToolContext},
            needs_approval=self.policy.approve and not is_safe,
            safe_to_repeat=is_safe,
        )

    async def call(self, /, **keywords: Any) -> str:
        """Send the request for a tool call's arguments, and return the result with no secret in it."""
        context = keywords.pop(_CALL, None) or ToolContext()
        presets = {preset: preset.resolve(context) for preset in self.presets}
        values = {self.arguments[name]: value for name, value in keywords.items()}
        values |= {place: value_of(value, context) for place, value in self.fixed.items()}
        values = {place: to_jsonable_python(value) for place, value in values.items()}
        headers = self._headers(values, presets, context)
        try:
            request = self._request(values, presets, headers)
        except ValueError as error:
            raise ToolArgumentsError(f"The request was not sent: {error}.") from None
        secrets = [text for preset, text in presets.items() if preset.is_secret]
        for each in self.fixed:
            if each.place == "cookie" or SECRET_NAME.search(each.name):
                secrets.append(str(values[each]))
        try:
            return self._result(await send(request, self.policy, context), secrets)
        except (ToolError, OutcomeUnknownError) as error:
            raise type(error)(_redacted(str(error), secrets)) from None

    def _headers(
        self, values: Mapping[Field, Any], presets: Mapping[Preset, str], context: ToolContext[Any]
    ) -> dict[str, str]:
        """Build the request's headers. Only the application's values ever go into a header or a cookie."""
        headers = {"accept": f"{JSON}, */*;q=0.5"}
        if self.policy.idempotency_header and self.method not in SAFE_METHODS:
            headers[self.policy.idempotency_header.lower()] = context.idempotency_key
        given: list[tuple[Place, str, str]] = []
        for preset, text in presets.items():
            if preset.place != "query":
                given.append((preset.place, preset.name, preset.prefix + text))
        for each, value in _placed_in(values, "header", "cookie").items():
            given.append((each.place, each.name, header_text(each, value)))
        for place, name, text in given:
            check_header_value(place, name, text)
        headers |= {name.lower(): text for place, name, text in given if place == "header"}
        if cookies := [f"{name}={text}" for place, name, text in given if place == "cookie"]:
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
        return headers

    def _request(
        self, values: Mapping[Field, Any], presets: Mapping[Preset, str], headers: dict[str, str]
    ) -> Request:
        """Build the request. Raises ValueError for a value that can't go where it should."""
        segments = {each.name: path_text(each, value) for each, value in _placed_in(values, "path").items()}
        path = fill_path(self.path, segments)
        constants = {preset.name: text for preset, text in presets.items() if preset.place == "query"}
        query = [text for _, text in self.constant_query]
        query += filter(None, [self._url_encoded(_placed_in(values, "query"))])
        parts = _placed_in(values, "body")
        if self.omits_none:
            parts = {each: value for each, value in parts.items() if value is not None}
        body = None
        if parts or self.needs_body:
            headers = {"content-type": self.media_type, **headers}
            if self.media_type == FORM:
                body = self._url_encoded(parts).encode()
            else:
                named = {each.name: value for each, value in parts.items()}
                body = json.dumps(named.get("", named), allow_nan=False).encode()
        url = self.base_url + path + (f"?{'&'.join(query)}" if query else "")
        return Request(self.method, url, headers, constants, body)

    def _url_encoded(self, values: Mapping[Field, Any]) -> str:
        """Encode a query or a form. An object's keys become names, and must not pass for other parameters."""
        others: list[Field | Preset] = [*self.arguments.values(), *self.fixed, *self.presets]
        taken = {"_method", *(_loose_name(each.name) for each in others if each.place in ("query", "body"))}
        taken |= {_loose_name(name) for name, _ in self.constant_query}
        encoded = []
        for place, value in values.items():
            for name, text in pairs(place, value):
                if _loose_name(name) != _loose_name(place.name) and _loose_name(name) in taken:
                    raise ValueError(f"{place.name or 'body'} can't have the key {name[:60]!r}")
                encoded.append(f"{escape(name)}={text}")
        return "&".join(encoded)

    def _result(self, reply: Reply, secrets: list[str]) -> str:
        """Return what the model reads of a reply, or raise it if the request failed."""
        text = _redacted(reply.text, secrets, is_cut=bool(reply.flaw))
        if reply.status in GATEWAY_FAILURES and self.method not in SAFE_METHODS:
            raise OutcomeUnknownError(f"{reply.status_line}: the request may or may not have taken effect.")
        if reply.status >= 400:
            wait = f" Try again in {reply.retry_after:.0f} s." if reply.retry_after else ""
            raise ToolError(f"{reply.status_line}.{wait} {text[:_ERROR_CHARACTERS]}".strip())
        if reply.flaw:
            return f"{text}\n[{reply.status_line}, but {_redacted(reply.flaw, secrets)}.]".lstrip()
        return text or reply.status_line


def _placed_in(values: Mapping[Field, Any], *places: Place) -> dict[Field, Any]:
    return {each: value for each, value in values.items() if each.place in places}


def _loose_name(name: str) -> str:
    """A name as the laxest server reads it: PHP takes " a.b[0]" for a_b, and ASP.NET ignores case."""
    return re.sub(r"[ .]", "_", re.split(r"[\[\]\x00]", name.lstrip(" []"))[0]).casefold()


def _redacted(text: str, secrets: Iterable[str], *, is_cut: bool = False) -> str:
    """Hide the secrets in a text.

    Services echo keys, in errors most of all, and what a tool says is stored and sent to a provider.
    """
    return hide_secrets(text, secrets, mask="[hidden]", is_cut=is_cut)
