"""The client: one identity's way to a control plane, over HTTP or in this process."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from agentcore import MissingSettingError, OutcomeUnknownError
from agentcore.asgi import read_token

from ._credentials import TOKEN_PREFIX, Credentials
from ._errors import GovernanceError
from ._procedures import administration, requests
from ._procedures.procedure import Procedure, Transport, parse
from ._records import Action, Receipt
from ._storage.database import open_existing
from ._transports.local import LocalTransport

PLACE_VARIABLE = "AGENTCORE_GOVERNANCE"
TENANT_VARIABLE = "AGENTCORE_GOVERNANCE_TENANT"
TOKEN_FILE_VARIABLE = "AGENTCORE_GOVERNANCE_TOKEN_FILE"


class Client:
    """Acts as the identity whose token it has. Threads may share one.

    `place` is the service's URL, or a database, which is then opened in this process.
    """

    _transport: Transport

    def __init__(self, place: str | os.PathLike[str], tenant: str, token: str) -> None:
        place = os.fspath(place)
        credentials = Credentials.parse(tenant, token)
        if re.match("https?://", place, re.IGNORECASE):
            from ._transports.http import HttpTransport  # It imports httpx.

            self._transport = HttpTransport(place, credentials)
        else:
            self._transport = LocalTransport(open_existing(place), credentials, owns_database=True)

    @classmethod
    def from_env(
        cls, *, place: str | None = None, tenant: str | None = None, token_file: str | None = None
    ) -> Client:
        """What is not given comes from AGENTCORE_GOVERNANCE, and that name with _TENANT and _TOKEN_FILE."""
        place, tenant = setting(place, PLACE_VARIABLE), setting(tenant, TENANT_VARIABLE)
        token_file = setting(token_file, TOKEN_FILE_VARIABLE)
        if token_file.startswith(TOKEN_PREFIX) and not os.path.exists(token_file):
            raise GovernanceError("That is a token, where a file's path belongs. Put it in a private file.")
        return cls(place, tenant, read_token(token_file))

    @classmethod
    def _over(cls, transport: Transport) -> Client:
        client = cls.__new__(cls)
        client._transport = transport
        return client

    def invoke(self, action: Action | Mapping[str, Any], key: str, *, wait: float = 90) -> Receipt:
        """Submit an action, and wait up to `wait` seconds while it is queued or running."""
        receipt, deadline = self.submit(parse(Action, action), key), time.monotonic() + wait
        for pause in pauses():
            if receipt.status not in ("queued", "running") or time.monotonic() >= deadline:
                break
            time.sleep(pause)
            try:
                receipt = self.receipt(receipt.id)
            except GovernanceError as error:  # It is admitted, so no error may read as "it did not happen".
                raise OutcomeUnknownError(
                    f"{receipt.id} was admitted, but its outcome can't be read. {error}"
                ) from None
        return receipt

    def close(self) -> None:
        """Close its connection, as leaving `with` does. A `ControlPlane` that gave it stays open."""
        self._transport.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    whoami = administration.whoami
    set_identity = administration.set_identity
    identities = administration.identities
    issue_token = administration.issue_token
    revoke_token = administration.revoke_token
    tokens = administration.tokens
    register_capability = administration.register_capability
    approve_capability = administration.approve_capability
    revoke_capability = administration.revoke_capability
    capabilities = administration.capabilities
    set_policy = administration.set_policy
    remove_policy = administration.remove_policy
    policies = administration.policies
    set_budget = administration.set_budget
    budgets = administration.budgets
    set_retention = administration.set_retention
    audit = administration.audit
    verify_audit = administration.verify_audit
    submit = requests.submit
    request_review = requests.request_review
    find_review = requests.find_review
    review = requests.review
    reviews = requests.reviews
    approve_review = requests.approve_review
    reject_review = requests.reject_review
    withdraw = requests.withdraw
    receipt = requests.receipt
    workload = requests.workload
    workloads = requests.workloads
    pending = requests.pending
    claim = requests.claim
    confirm = requests.confirm
    finish = requests.finish
    reconcile = requests.reconcile


PROCEDURES: dict[str, Procedure[Any, Any]] = {
    name: member for name, member in vars(Client).items() if isinstance(member, Procedure)
}


def setting(given: str | None, variable: str) -> str:
    if not (value := given or os.environ.get(variable)):
        raise MissingSettingError(f"Set {variable} to reach a control plane.")
    return value


def pauses() -> Iterator[float]:
    """The seconds between polls: short at first, and a quarter of a second at most."""
    pause = 0.005
    while True:
        yield pause
        pause = min(pause * 1.5, 0.25)
