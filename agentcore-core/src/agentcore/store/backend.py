"""For a store on a database of your own: keep rows of bytes, and get exact values, filters and search.

Subclass `RowStore`, or `ExpiringStore` for a time to live, and implement its abstract methods. Their names
start with an underscore as they are not for a store's users; they are as stable as any public name.

If your database can rule rows out of a search, also override `_candidates`.
"""

from agentcore.store._expiry import AwaitedUpkeep, ExpiringStore
from agentcore.store._filters import FieldCondition
from agentcore.store._operations import Namespace
from agentcore.store._rows import Row, RowSearch, RowStore

__all__ = ["AwaitedUpkeep", "ExpiringStore", "FieldCondition", "Namespace", "Row", "RowSearch", "RowStore"]
