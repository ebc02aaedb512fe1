"""The control plane: it authenticates each call, and runs it in one transaction of its tenant."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, TypeVar

from agentcore.asgi import Guard, GuardSettings

from ._administration import issue_token, set_identity, token_id
from ._backups import restore_backup, write_backup
from ._client import Client, check_tenant, checked_credentials
from ._database import Database
from ._errors import GovernanceError
from ._files import File, new_private_file, read_text
from ._procedures import Procedure
from ._records import Identity, Record, Token
from ._store import Store
from ._workloads import sweep

if TYPE_CHECKING:
    from typing_extensions import Unpack

R = TypeVar("R")


class ControlPlane:
    """The records of all tenants, in a SQLite file, at a `postgresql://` URL, or in ":memory:" until `close`.

    Whoever has this object owns the database: hand others a `client`.
    """

    def __init__(self, database: str | os.PathLike[str]) -> None:
        self._database = Database(database)

    def admin_token(self, tenant: str) -> str:
        """A new token for the tenant's identity `admin`. A tenant that does not exist is made."""
        check_tenant(tenant)
        with self._database.transaction(tenant) as sql:
            store = Store(sql, tenant)
            admin = store.get(Identity, "admin") or Identity(id="admin", roles=())
            if "admin" not in admin.roles:
                set_identity.function(store, "admin", ["admin", *admin.roles], [*admin.targets])
            return issue_token.function(store, "admin").secret

    def client(self, tenant: str, token: str) -> Client:
        """A client in this process. Its calls are checked exactly as the service's are."""
        return Client._over(LocalTransport(self, *checked_credentials(tenant, token)))

    def create_app(self, **settings: Unpack[GuardSettings]) -> Guard:
        """The HTTP service, as an ASGI app. The keywords are those of `agentcore.asgi.Guard`."""
        from ._service import build_app

        return Guard(build_app(self), **settings)

    def backup(self, path: File) -> None:
        """Write every tenant's records, tombstones included, to a new private file."""
        with new_private_file(path) as file, self._database.transaction("") as sql:
            write_backup(sql, file)

    def restore(self, path: File) -> None:
        """Fill an empty database from a backup. What was unfinished then becomes unknown."""
        text = read_text(path)
        with self._database.transaction("") as sql:
            restore_backup(sql, text)

    def close(self) -> None:
        """Close the connection to the database, as leaving `with` does."""
        self._database.close()

    def __enter__(self) -> ControlPlane:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def existing_plane(place: str) -> ControlPlane:
    """A mistyped path must not become an empty database, nor add tables to another program's."""
    if "://" not in place and not os.path.exists(os.path.expanduser(place.removeprefix("sqlite:"))):
        raise GovernanceError("There is no such database. Make one with: agentcore governance init")
    Database(place, may_create=False).close()
    return ControlPlane(place)


class LocalTransport:
    def __init__(self, plane: ControlPlane, tenant: str, token: str, *, owns_plane: bool = False) -> None:
        self._plane, self._tenant, self._token_id, self._owns_plane = (
            plane,
            tenant,
            token_id(token),
            owns_plane,
        )

    def call(self, procedure: Procedure[Any, R], arguments: Record) -> R:
        with self._plane._database.transaction(self._tenant) as sql:
            store = Store(sql, self._tenant)
            if (token := store.get(Token, self._token_id)) is None:  # Unaudited: anyone could fill the log.
                raise GovernanceError("The token is not one of this tenant's. Check both.", "UNAUTHENTICATED")
            if sweep(store):
                self._plane._database.empty_log_after_commit()
            store.actor = token.identity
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
        if self._owns_plane:
            self._plane.close()


def _check_access(store: Store, token: Token, procedure: Procedure[Any, Any]) -> None:
    if token.is_revoked or (token.expires_at is not None and token.expires_at <= store.now):
        fate = "was revoked" if token.is_revoked else "has expired"
        raise GovernanceError(f"The token {fate}. Ask an admin for another.", "UNAUTHENTICATED")
    if procedure.roles and set(procedure.roles).isdisjoint(store.require(Identity, store.actor).roles):
        needed = " or ".join(procedure.roles)
        raise GovernanceError(
            f"{procedure.name} needs the role {needed}, which {store.actor} lacks.", "FORBIDDEN"
        )
