"""A DEMO of signing in. Replace this file with your own sessions before anyone else can reach the server.

Each account has a random key, which never expires. Whoever can read the server's terminal has them all.
"""

import secrets
from contextlib import closing

from shop import Shop
from starlette.requests import Request

from agentcore_serve import Caller

ACCOUNTS = [Caller("alice"), Caller("bob"), Caller("reviewer", is_reviewer=True)]


class DemoSignIn:
    """Three accounts, each with a link that signs it in. The links outlast a restart."""

    def __init__(self, shop: Shop) -> None:
        with closing(shop.connect()) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS demo_keys (user TEXT PRIMARY KEY, key TEXT)")
            new_keys = [(account.user, secrets.token_urlsafe(16)) for account in ACCOUNTS]
            db.executemany("INSERT OR IGNORE INTO demo_keys VALUES (?, ?)", new_keys)
            self._keys: dict[str, str] = dict(db.execute("SELECT user, key FROM demo_keys"))

    def identify(self, request: Request) -> Caller | None:
        """Say who has sent a request. The role comes from the account, and never from the client."""
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        for account in ACCOUNTS:
            if secrets.compare_digest(given.encode(), self._keys[account.user].encode()):
                return account
        return None

    def print_links(self, address: str) -> None:
        for account in ACCOUNTS:
            page = "review.html" if account.is_reviewer else ""
            print(f"{account.user:<9}{address}/{page}#{self._keys[account.user]}", flush=True)
