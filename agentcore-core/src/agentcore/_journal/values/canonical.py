"""An encoding that equal values share, whatever the order of their dicts, in any process and any release."""

from typing import Any

from agentcore._journal.values.codec import make_encoder
from agentcore._journal.values.first_names import FIRST_NAMES
from agentcore._journal.values.kinds import dump


def _dump_under_first_name(value: object) -> list[Any]:
    """`dump`, under the class's first name. A resume or a replay must arrive at the stored digests."""
    name, data = dump(value)
    return [FIRST_NAMES.get(name, name), data]


canonical = make_encoder(_dump_under_first_name, sorts_maps=True)
"""For digests; it cannot be decoded. Raises UnstorableValueError."""
