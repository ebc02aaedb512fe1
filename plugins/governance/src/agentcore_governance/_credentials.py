"""The tenant's name and the token with which a caller proves its identity."""

from __future__ import annotations

from dataclasses import dataclass, field
from hashlib import sha256

from agentcore.network import check_key

from ._errors import GovernanceError
from ._records import Identity

TOKEN_PREFIX = "acg_"


@dataclass(frozen=True)
class Credentials:
    """A tenant and a token that are well formed. Each call finds out anew whether they are valid."""

    tenant: str
    token: str = field(repr=False)

    @classmethod
    def parse(cls, tenant: str, token: str) -> Credentials:
        """Check the form of a tenant's name and a token, as a caller gave them."""
        check_tenant(tenant)
        secret = check_key(token, "The token")
        if not secret:
            raise GovernanceError("The token is empty. Ask an admin for one.", "UNAUTHENTICATED")
        return cls(tenant, secret)


def check_tenant(tenant: str) -> None:
    """Refuse a name that no tenant can have."""
    try:
        Identity(id=tenant, roles=())  # Tenants are named as identities are.
    except ValueError:
        raise GovernanceError("A tenant's name has up to 128 letters, digits and marks of _.@-") from None


def token_id(secret: str) -> str:
    """Return the id under which a token is stored. A plain hash will do, as a token has 256 random bits."""
    return sha256(secret.encode()).hexdigest()
