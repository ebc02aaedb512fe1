import gzip
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

cases = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("cases.py"))))
expected = json.loads(gzip.decompress(cases.FIXTURE.read_bytes()))


def test_the_peers_example_gives_the_peers_result():
    assert cases.example() == expected["example"]


@pytest.mark.parametrize("seed", cases.SEEDS)
def test_random_records_rank_as_they_do_on_the_peer(seed):
    for (method, arguments, ours), theirs in zip(cases.answers(seed), expected["answers"][seed], strict=True):
        assert ours == theirs, (method, arguments)
