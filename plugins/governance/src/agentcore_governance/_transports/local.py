"""Runs a client's calls on a database in this process. The HTTP service runs its requests this way too."""

from __future__ import annotations

from typing import Any, TypeVar

from .._credentials import Credentials, token_id
from .._errors import GovernanceError
from .._procedures.procedure import Procedure
from .._procedures.requests import sweep
from .._records import Identity, Record, Token
from .._storage.database import GovernanceDatabase
from .._storage.store import Store

R = TypeVar("R")


class LocalTransport:
    """Authenticates each call, and runs it in one transaction of its tenant."""

    def __init__(
        self, database: GovernanceDatabase, credentials: Credentials, *, owns_database: bool = False
    ) -> None:
        self._database = database
        self._tenant = credentials.tenant
        self._token_id = token_id(credentials.token)
        self._owns_database = owns_database

    def call(self, procedure: Procedure[Any, R], arguments: Record) -> R:
        """Run a procedure. If it refuses, its changes are undone, and only the audit entry is committed."""
        with self._database.transaction(self._tenant) as sql:
            store = Store(sql, self._tenant)
            token = store.get(Token, self._token_id)
            if token is None:  # This is not audited, or anyone could fill the log.
                raise GovernanceError("The token is not one of this tenant's. Check both.", "UNAUTHENTICATED")
            if sweep(store):
                self._database.empty_log_after_commit()
            store = store.acting_as(token.identity)
            sql("SAVEPOINT call")
            try:
                _check_access(store, token, procedure)
                return procedure.function(store, **dict(arguments))
            except GovernanceError as error:
                refusal = error
                sql("ROLLBACK TO SAVEPOINT call")
                if error.code != "AUDIT_TAMPERED":  # A damaged log is evidence: leave it as it is.
                    store.audit("call.refused", procedure.name, f"{error.code} {error}")
        raise refusal

    def close(self) -> None:
        if self._owns_database:
            self._database.close()


def _check_access(store: Store, token: Token, procedure: Procedure[Any, Any]) -> None:
    """Refuse a token that is no longer valid, or whose identity has none of the procedure's roles."""
    if token.is_revoked:
        raise GovernanceError("The token was revoked. Ask an admin for another.", "UNAUTHENTICATED")
    if token.expires_at is not None and token.expires_at <= store.now:
        raise GovernanceError("The token has expired. Ask an admin for another.", "UNAUTHENTICATED")
    if procedure.roles and set(procedure.roles).isdisjoint(store.require(Identity, store.actor).roles):
        needed = " or ".join(procedure.roles)
        raise GovernanceError(
            f"{procedure.name} needs the role {needed}, which {store.actor} lacks.", "FORBIDDEN"
        )
