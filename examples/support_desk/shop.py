"""The shop's own tables: orders, and the payments that refund them."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from agentcore import ToolError

TABLES = """
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, cents INTEGER);
CREATE TABLE IF NOT EXISTS payments (order_id INTEGER PRIMARY KEY, cents INTEGER, reason TEXT);
INSERT OR IGNORE INTO orders VALUES
    (17, 'alice', 'Teapot', 2450), (18, 'alice', 'Sencha, 250 g', 1200), (19, 'bob', 'Kettle', 3900);
"""
ORDERS = """
SELECT id, customer, item, cents, id IN (SELECT order_id FROM payments) AS is_refunded
FROM orders WHERE :customer IS NULL OR customer = :customer
"""


class Shop:
    """The shop's database, with a few orders to try."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch(mode=0o600)
        with closing(self.connect()) as db:
            db.executescript(TABLES)

    def connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, timeout=30)
        db.row_factory = sqlite3.Row
        return db

    def orders(self, customer: str | None) -> list[dict[str, Any]]:
        """List a customer's orders, or everyone's for None."""
        with closing(self.connect()) as db:
            return [dict(row) for row in db.execute(ORDERS, {"customer": customer})]

    def pay_back(self, order_id: int, customer: str, reason: str) -> int:
        """Refund one of the customer's orders, and return the cents. A real shop calls its bank here."""
        order = next((each for each in self.orders(customer) if each["id"] == order_id), None)
        if order is None:
            raise ToolError(f"The customer has no order {order_id}.")
        cents: int = order["cents"]
        try:
            with closing(self.connect()) as db, db:
                db.execute("INSERT INTO payments VALUES (?, ?, ?)", (order_id, cents, reason))
        except sqlite3.IntegrityError:  # `once_per` covers one thread, and the table's key covers them all.
            raise ToolError(f"Order {order_id} has been refunded already.") from None
        return cents
