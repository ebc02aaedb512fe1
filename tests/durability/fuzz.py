"""Coverage-guided fuzzing of the record decoder. From the root of the checkout:

    uv pip install atheris
    mkdir -p /tmp/corpus && python -m tests.durability.fuzz /tmp/corpus -max_total_time=300

An input's first byte picks a record, and the rest is its body; past the last record, it is a bare value.
An exception other than JournalError, a crash, an import, 5 seconds or 1 GB ends the run, and leaves the
input in a file. Give that file in place of the folder to repeat it, and keep it in test_decoder.py.
"""

import random
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import msgpack

with atheris.instrument_imports(include=["agentcore"]):
    from agentcore._journal.values.codec import encode
    from agentcore._journal.values.standard_types import STANDARD_TYPES

    from .decoding import RECORDS, read_journal, read_value
    from .specimens import STORABLE

OPTIONS = {"unicode_errors": "surrogatepass"}
# What the fixed list of types loads on first use, and what a graph suggests a near name with.
ALLOWED_IMPORTS = ("numpy", "tzdata", "zoneinfo", "encodings", "unicodedata", "importlib", "difflib")

_values = [each for value in STORABLE.values() for each in (value if type(value) is list else [value])]
_numbers = [-1, 0, 1, 2, 3, 2**31, 2**40, 2**64 - 1, 10**30, 1e300]
PARTS = [
    msgpack.unpackb(encode(value), strict_map_key=False, **OPTIONS)
    for value in (
        *(*_values, *_numbers, *STANDARD_TYPES),
        *(range(2**40), [], {}, "", b"", "1e999999999", "this:s", "enum:Enum", "done", "paused", "failed"),
    )
]
SEEDS = [
    *(bytes([index]) + record.body for index, record in enumerate(RECORDS)),
    *(b"\xff" + encode(value) for value in _values),
]


def mutate_encoding(data, chance):
    """Changes one part, and keeps the lengths around it right: blind changes rarely get past those."""
    with suppress(Exception):
        return msgpack.packb(
            mutate(msgpack.unpackb(data, strict_map_key=False, **OPTIONS), chance), **OPTIONS
        )
    return atheris.Mutate(data, len(data) + 8)


def mutate(part, chance):
    if chance.random() < 0.12:
        return chance.choice(PARTS)
    if isinstance(part, msgpack.ExtType):
        return msgpack.ExtType(part.code, mutate_encoding(part.data, chance))
    if isinstance(part, bytes):
        return mutate_encoding(part, chance)
    if isinstance(part, str) and chance.random() < 0.5:
        return atheris.Mutate(part.encode(errors="replace"), len(part) + 8).decode(errors="replace")
    if not (part and isinstance(part, (list, dict))):
        return chance.choice(_numbers[:8] if chance.random() < 0.5 else PARTS)
    key, roll = chance.choice(range(len(part)) if isinstance(part, list) else [*part]), chance.random()
    if roll < 0.05:
        del part[key]
    elif roll < 0.1 and isinstance(part, list):
        part.insert(key, chance.choice(PARTS))
    elif roll < 0.1:
        part[mutate(key, chance)] = part.pop(key)
    else:
        part[key] = mutate(part[key], chance)
    return part


def mutate_input(data, max_size, seed):
    chance = random.Random(seed)
    if chance.random() < 0.2:
        return atheris.Mutate(data, max_size)
    return (data[:1] + mutate_encoding(data[1:], chance))[:max_size]


def try_input(data):
    modules = len(sys.modules)
    if data and data[0] < len(RECORDS):
        read_journal(data[0], data[1:])
    else:
        read_value(data[1:])
    if len(sys.modules) != modules:
        imported = [name for name in list(sys.modules)[modules:] if not name.startswith(ALLOWED_IMPORTS)]
        assert not imported, imported


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Of odd patterns and dtypes.
    read_journal(0, RECORDS[0].body)  # Loads the modules that any reading needs.
    for number, seed in enumerate(SEEDS):
        if (corpus := Path(sys.argv[1])).is_dir():
            (corpus / f"seed-{number}").write_bytes(seed)
    limits = ["-timeout=5", "-rss_limit_mb=1024", "-max_len=4096"]
    atheris.Setup([sys.argv[0], *limits, *sys.argv[1:]], try_input, custom_mutator=mutate_input)
    atheris.Fuzz()
