"""The control plane as its owner sees it: the database, and the ways to give others access to it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agentcore.asgi import Guard, GuardSettings

from ._backups import restore_backup, write_backup
from ._client import Client
from ._credentials import Credentials, check_tenant
from ._files import File, new_private_file, read_text
from ._procedures.administration import issue_token, set_identity
from ._records import Identity
from ._storage.database import GovernanceDatabase
from ._storage.store import Store
from ._transports.local import LocalTransport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ControlPlane:
    """The authority that decides which actions may run, and keeps the records of all tenants.

    Whoever has this object owns the database, so hand others a `client`.

    Example:
        with ControlPlane("governance.db") as plane:
            admin = plane.client("acme", plane.admin_token("acme"))
            admin.set_policy("refunds", "allow", "payments/refund")
    """

    def __init__(self, database: str | os.PathLike[str]) -> None:
        """Open the database, and make its tables if it has none.

        Args:
            database: A SQLite file, a `postgresql://` URL, or ":memory:", which lasts until `close`.

        Raises:
            GovernanceError: The database can't be opened, or is in another format.
        """
        self._database = GovernanceDatabase(database)

    def admin_token(self, tenant: str) -> str:
        """Return a new token for the tenant's identity `admin`. A tenant that does not exist is made.

        Raises:
            GovernanceError: No tenant can have that name.
        """
        check_tenant(tenant)
        with self._database.transaction(tenant) as sql:
            store = Store(sql, tenant)
            admin = store.get(Identity, "admin") or Identity(id="admin", roles=())
            if "admin" not in admin.roles:
                set_identity.function(store, "admin", ["admin", *admin.roles], list(admin.targets))
            return issue_token.function(store, "admin").secret

    def client(self, tenant: str, token: str) -> Client:
        """Return a client in this process. Its calls are checked exactly as the service's are."""
        return Client._over(LocalTransport(self._database, Credentials.parse(tenant, token)))

    def create_app(self, **settings: Unpack[GuardSettings]) -> Guard:
        """Return the HTTP service as an ASGI app. The keywords are those of `agentcore.asgi.Guard`."""
        from ._service import build_app  # It imports FastAPI.

        return Guard(build_app(self._database), **settings)

    def backup(self, path: File) -> None:
        """Write every tenant's records, tombstones included, to a new private file.

        Raises:
            GovernanceError: The file exists, or can't be made.
        """
        with new_private_file(path) as file, self._database.transaction("") as sql:
            write_backup(sql, file)

    def restore(self, path: File) -> None:
        """Fill an empty database from a backup. Each request that was unfinished becomes unknown.

        Raises:
            GovernanceError: The database has records, or the file is not a whole backup.
        """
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
