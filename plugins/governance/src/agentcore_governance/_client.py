"""The client: one identity's way to a control plane, over HTTP or in this process."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, TypeVar

from agentcore import MissingSettingError, OutcomeUnknownError
from agentcore.asgi import read_token
from agentcore.network import check_key

from . import _administration, _workloads
from ._errors import GovernanceError
from ._procedures import Procedure, parse
from ._records import Action, Identity, Receipt, Record

R = TypeVar("R")

PLACE_VARIABLE = "AGENTCORE_GOVERNANCE"
TENANT_VARIABLE = "AGENTCORE_GOVERNANCE_TENANT"
TOKEN_FILE_VARIABLE = "AGENTCORE_GOVERNANCE_TOKEN_FILE"


class Transport(Protocol):
    def call(self, procedure: Procedure[Any, R], arguments: Record) -> R: ...
    def close(self) -> None: ...


class Client:
    """Acts as the identity whose token it has. Threads may share one.

    `place` is the service's URL, or a database, which is then opened in this process.
    """

    _transport: Transport

    def __init__(self, place: str | os.PathLike[str], tenant: str, token: str) -> None:
        place, (tenant, token) = os.fspath(place), checked_credentials(tenant, token)
        if re.match("https?://", place, re.IGNORECASE):
            from ._http import HttpTransport

            self._transport = HttpTransport(place, tenant, token)
        else:
            from ._plane import LocalTransport, existing_plane

            self._transport = LocalTransport(existing_plane(place), tenant, token, owns_plane=True)

    @classmethod
    def from_env(
        cls, *, place: str | None = None, tenant: str | None = None, token_file: str | None = None
    ) -> Client:
        """What is not given comes from AGENTCORE_GOVERNANCE, and that name with _TENANT and _TOKEN_FILE."""
        place, tenant = setting(place, PLACE_VARIABLE), setting(tenant, TENANT_VARIABLE)
        token_file = setting(token_file, TOKEN_FILE_VARIABLE)
        if token_file.startswith(_administration.TOKEN_PREFIX) and not os.path.exists(token_file):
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

    whoami = _administration.whoami
    set_identity = _administration.set_identity
    identities = _administration.identities
    issue_token = _administration.issue_token
    revoke_token = _administration.revoke_token
    tokens = _administration.tokens
    register_capability = _administration.register_capability
    approve_capability = _administration.approve_capability
    revoke_capability = _administration.revoke_capability
    capabilities = _administration.capabilities
    set_policy = _administration.set_policy
    remove_policy = _administration.remove_policy
    policies = _administration.policies
    set_budget = _administration.set_budget
    budgets = _administration.budgets
    set_retention = _administration.set_retention
    audit = _administration.audit
    verify_audit = _administration.verify_audit
    submit = _workloads.submit
    request_review = _workloads.request_review
    find_review = _workloads.find_review
    review = _workloads.review
    reviews = _workloads.reviews
    approve_review = _workloads.approve_review
    reject_review = _workloads.reject_review
    withdraw = _workloads.withdraw
    receipt = _workloads.receipt
    workload = _workloads.workload
    workloads = _workloads.workloads
    pending = _workloads.pending
    claim = _workloads.claim
    confirm = _workloads.confirm
    finish = _workloads.finish
    reconcile = _workloads.reconcile


PROCEDURES: dict[str, Procedure[Any, Any]] = {
    name: member for name, member in vars(Client).items() if isinstance(member, Procedure)
}


def setting(given: str | None, variable: str) -> str:
    if not (value := given or os.environ.get(variable)):
        raise MissingSettingError(f"Set {variable} to reach a control plane.")
    return value


def check_tenant(tenant: str) -> None:
    try:
        Identity(id=tenant, roles=())  # Tenants are named as identities are.
    except ValueError:
        raise GovernanceError("A tenant's name has up to 128 letters, digits and marks of _.@-") from None


def checked_credentials(tenant: str, token: str) -> tuple[str, str]:
    check_tenant(tenant)
    if not (secret := check_key(token, "The token")):
        raise GovernanceError("The token is empty. Ask an admin for one.", "UNAUTHENTICATED")
    return tenant, secret


def pauses() -> Iterator[float]:
    """The seconds between polls: short at first, and a quarter of a second at most."""
    pause = 0.005
    while True:
        yield pause
        pause = min(pause * 1.5, 0.25)
