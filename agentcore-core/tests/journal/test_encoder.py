"""The native encoder writes msgpack's own bytes, which stored proofs and deltas depend on."""

import dataclasses

import msgpack
import pytest

from agentcore import Usage
from agentcore._journal.values.canonical import canonical
from agentcore._journal.values.codec import encode
from agentcore._journal.values.kinds import dump, load
from agentcore.checkpoint import register_type

SIZES = [0, 1, 15, 16, 31, 32, 255, 256, 65535, 65536]


def pack(value):
    return msgpack.packb(value, unicode_errors="surrogatepass")


def test_integers_take_their_shortest_form():
    edges = [sign * (1 << bits) + offset for sign in (1, -1) for bits in range(65) for offset in (-1, 0, 1)]
    for number in edges:
        if -(1 << 63) <= number < 1 << 64:
            assert encode(number) == pack(number)
        else:
            assert type(msgpack.unpackb(encode(number))) is msgpack.ExtType


@pytest.mark.parametrize("size", SIZES)
def test_plain_data_of_each_size_is_msgpacks(size):
    texts = [letter * size for letter in "aé€\ud800"]
    value = [
        *texts,
        b"x" * size,
        [None, True, False, -0.0][: size % 5] * size,
        dict.fromkeys(range(size), 1.5),
    ]
    assert encode(value) == pack(value)


@pytest.mark.parametrize("size", [*range(10), 246, 247, 65525, 65526])
def test_an_object_of_each_size_is_an_extension(size):
    items = ["x" * (size - 1)] if size else []
    assert encode(tuple(items)) == pack(msgpack.ExtType(1, pack(["tuple", items])))


def test_the_canonical_encoding_ignores_only_the_order_of_dicts():
    assert canonical([({"a": 1, "b": {1: 2, 3: 4}},)]) == canonical([({"b": {3: 4, 1: 2}, "a": 1},)])
    assert canonical({"b": 2, "a": 1}) == pack(msgpack.ExtType(0, pack(["a", 1]) + pack(["b", 2])))
    assert len({*map(canonical, ([1, 2], [2, 1], (1, 2), {1, 2}, {1: 2}, [[1, 2]], [1.0, 2]))}) == 7


@pytest.mark.parametrize("hold", [lambda it: [it, "a" * 99], lambda it: {1: it, 2: "a" * 99}])
def test_a_container_that_shrinks_while_it_is_saved_is_an_error(hold):
    @dataclasses.dataclass
    class Meddler:
        pass

    register_type(Meddler, dump=lambda _: container.clear(), load=lambda _: Meddler())
    container = hold(Meddler())
    with pytest.raises(RuntimeError, match="changed size"):
        encode(container)


def test_usage_without_cache_writes_is_stored_as_the_first_release_stored_it():
    """Proofs are digests of these bytes, so another field would change those of every older chat."""
    counts = {"input_tokens": 9, "output_tokens": 2, "cached_tokens": 4, "reasoning_tokens": 0}
    assert dump(Usage(9, 2, 4)) == ["Usage", counts]
    assert load("Usage", counts) == Usage(9, 2, 4)
    assert load(*dump(Usage(9, 2, 4, 0, 3))) == Usage(9, 2, 4, 0, 3)
