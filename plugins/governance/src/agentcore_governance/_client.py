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
from ._procedures.procedure import Procedure, ProcedureTransport, parse
from ._records import Action, Receipt
from ._storage.database import open_existing
from ._transports.local import LocalTransport

PLACE_VARIABLE = "AGENTCORE_GOVERNANCE"
TENANT_VARIABLE = "AGENTCORE_GOVERNANCE_TENANT"
TOKEN_FILE_VARIABLE = "AGENTCORE_GOVERNANCE_TOKEN_FILE"


class Client:
    """One identity's access to a control plane. OS threads may share a client.

    Each method raises `GovernanceError` if its call is refused or cannot be made, and `OutcomeUnknownError`
    if the call's answer is lost.

    Example:
        action = {"capability_id": "payments", "operation": "refund", "input": {"order_id": 17}}
        with Client("http://127.0.0.1:8710", "acme", token) as client:
            print(client.invoke(action, "refund-17").status)
    """

    _transport: ProcedureTransport

    def __init__(self, place: str | os.PathLike[str], tenant: str, token: str) -> None:
        """Act as the identity that has this token.

        Args:
            place: The service's URL, or a database, which is then opened in this process.
            tenant: The tenant that the identity belongs to.
            token: The secret that `issue_token` or `admin_token` gave.

        Raises:
            GovernanceError: An argument is malformed, or there is no governance database at that place.
        """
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
        """Make a client from the environment's variables, for whatever is not given.

        Args:
            place: By default AGENTCORE_GOVERNANCE.
            tenant: By default AGENTCORE_GOVERNANCE_TENANT.
            token_file: A private file that holds the token. By default AGENTCORE_GOVERNANCE_TOKEN_FILE.

        Raises:
            MissingSettingError: One of the three is neither given nor set.
        """
        place = setting(place, PLACE_VARIABLE)
        tenant = setting(tenant, TENANT_VARIABLE)
        token_file = setting(token_file, TOKEN_FILE_VARIABLE)
        if token_file.startswith(TOKEN_PREFIX) and not os.path.exists(token_file):
            raise GovernanceError("That is a token, where a file's path belongs. Put it in a private file.")
        return cls(place, tenant, read_token(token_file))

    @classmethod
    def _over(cls, transport: ProcedureTransport) -> Client:
        """Make a client that sends its calls through this transport."""
        client = cls.__new__(cls)
        client._transport = transport
        return client

    def invoke(self, action: Action | Mapping[str, Any], key: str, *, wait: float = 90) -> Receipt:
        """Submit an action, and wait while it is queued or running.

        Args:
            action: An `Action`, or a mapping of its fields.
            key: The idempotency key. The same identity and key always get the original receipt.
            wait: The most seconds to wait. After those, the receipt is returned as it stands.

        Raises:
            GovernanceError: The request was refused outright. A denial comes as a receipt instead.
            OutcomeUnknownError: The action may run, but its receipt can't be read. Ask with the same key.
        """
        receipt = self.submit(parse(Action, action), key)
        deadline = time.monotonic() + wait
        for delay in poll_delays():
            if receipt.status not in ("queued", "running") or time.monotonic() >= deadline:
                break
            time.sleep(delay)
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

    # Each of these is a method, which takes its function's arguments after `store`.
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
    workload_id = requests.workload_id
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
"""The client's procedures by name. The service has a route for each."""


def setting(given: str | None, variable: str) -> str:
    """Return the value that was given, or else the environment variable's. Raise if there is neither."""
    value = given or os.environ.get(variable)
    if not value:
        raise MissingSettingError(f"Set {variable} to reach a control plane.")
    return value


def poll_delays() -> Iterator[float]:
    """Yield the seconds to wait between polls: few at first, and a quarter of a second at most."""
    delay = 0.005
    while True:
        yield delay
        delay = min(delay * 1.5, 0.25)
