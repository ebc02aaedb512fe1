"""A client's calls over HTTP. None is ever sent twice."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, TypeVar

import httpx

from agentcore import OutcomeUnknownError
from agentcore.network import hide_secrets, origin_of, system_reason, was_never_sent

from .._credentials import Credentials
from .._errors import GovernanceError
from .._procedures.procedure import Procedure
from .._records import Record

R = TypeVar("R")


class HttpTransport:
    """Sends each call to the control plane's service, as one POST."""

    def __init__(self, url: str, credentials: Credentials) -> None:
        if (origin := origin_of(url)) is None:
            raise GovernanceError("The control plane's URL is not whole. Write it as http://127.0.0.1:PORT.")
        self._address = origin.address
        self._token = credentials.token
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1/{credentials.tenant}/",
            headers={"authorization": f"Bearer {credentials.token}", "content-type": "application/json"},
            timeout=60,
            # Over plain HTTP a proxy would read the token, and there are no certificates to load.
            trust_env=origin.scheme == "https",
            verify=origin.scheme == "https",
        )

    def call(self, procedure: Procedure[Any, R], arguments: Record) -> R:
        """Send a call, and return its result.

        Raises:
            GovernanceError: It was refused, or never sent.
            OutcomeUnknownError: It may have taken effect, but no readable answer came.
        """
        try:
            response = self._http.post(procedure.name, content=arguments.model_dump_json())
        except httpx.HTTPError as error:
            if not was_never_sent(error):
                raise self._lost(procedure, type(error).__name__) from None
            cause = system_reason(error) or type(error).__name__
            raise GovernanceError(
                f"Cannot reach the control plane at {self._address}: {cause}. Is it running?", "UNAVAILABLE"
            ) from None
        with suppress(ValueError, KeyError, TypeError):
            if response.is_success:
                # A service of a later release may send more fields.
                return procedure.result.validate_json(response.content, extra="ignore")
            body = response.json()["error"]
            code = str(body["code"]).upper()
            # A gateway's errors can have this shape too, and then the call may have gone through.
            if not response.is_server_error or code == "DATABASE":
                raise GovernanceError(hide_secrets(body["message"], [self._token]), code)
        if response.is_success or response.is_server_error:
            raise self._lost(procedure, f"status {response.status_code}")
        raise GovernanceError(
            f"{self._address} answered with status {response.status_code}. Is it a control plane?",
            "UNAVAILABLE",
        )

    def close(self) -> None:
        self._http.close()

    def _lost(self, procedure: Procedure[Any, Any], cause: str) -> OutcomeUnknownError:
        return OutcomeUnknownError(
            f"The answer of {self._address} to {procedure.name} was lost ({cause}), so it may have taken "
            "effect. Ask again only with the same identity and key."
        )
