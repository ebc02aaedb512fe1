"""Makes `import langgraph` give AgentCore, also inside the libraries that are built on LangGraph.

`python -m agentcore_langgraph` covers the workers of `multiprocessing` too, but not a program that is started
with `subprocess`. The manual's "Move from LangGraph" has the main differences. These are the smaller ones:

- Errors, and the error replies that a model gets, have their own wording. Drawings have their own look.
- A change in place is saved only if a node returns that key. A returned key that the state lacks warns.
- Quick parallel nodes run on the calling OS thread, and under `ainvoke` sync routers run on the event loop.
- A task's `configurable` has no `checkpoint_id` or `checkpoint_map`.
- A fork to a breakpoint that led to an effect stops there again.
- A cache shares a closure's or an object's results only with that same object, and routers run again on a
  hit.
- An error handler takes no breakpoint, and one that raises its node's error again leaves that node due.
- A tool call's id that a later reply uses again is a new call.
- Under `astream_events`, a node that is a chain is invoked and not streamed, though its chat models still
  stream.

The checkout's tests/differential/differences.py has the corner cases of edits, forks and subgraphs. Stores
differ too:

- They keep an exact copy of a value, or refuse it. Replacing an item keeps its `created_at`, and replaces all
  of its vectors.
- Only namespaces that hold items are listed. A string is refused as a namespace, and no label is reserved.
- `$gt` and its kin leave out an item that cannot be compared, and SQLite filters as the memory store does.
- Reads renew an item's time to live by default, and `start_ttl_sweeper` returns None.
- `deserializer`, a `distance_type` other than cosine, `store.base.embed` and `store.base.batch` are not
  supported.
"""

import agentcore
from agentcore_langgraph._finder import install
from agentcore_langgraph._versions import TESTED_WITH, UntestedVersionWarning

agentcore.require_contract(2)

__all__ = ["TESTED_WITH", "UntestedVersionWarning", "install"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer `install` to commands such as `agentcore serve --langgraph`. It is not called here."""
    registry.kind("import_hooks").add("langgraph", install)
