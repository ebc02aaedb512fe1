"""A value comes back as itself in a new process or is refused, and neither takes long."""

import json
import os
import resource
import subprocess
import sys

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import UnstorableValueError
from agentcore.graph import START, StateGraph

from . import specimens
from .forking import MARKS, in_child
from .specimens import AWKWARD, STORABLE

pytestmark = MARKS

REFUSED = "refused"


def save(saver, thread, value):
    graph = StateGraph(dict).add_node("make", lambda state: {"value": value}).add_edge(START, "make")
    graph.compile(saver).invoke({}, {"configurable": {"thread_id": thread}})


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """What a new interpreter, with another hash seed, finds wrong with each specimen."""
    path, refusals = tmp_path_factory.mktemp("values") / "db", {}
    with SqliteSaver(path) as saver:
        for name, value in (STORABLE | AWKWARD).items():
            try:
                save(saver, name, value)
            except UnstorableValueError:
                refusals[name] = REFUSED
    root = os.path.abspath(specimens.__file__).rsplit(os.sep, specimens.__name__.count(".") + 1)[0]
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    output = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {specimens.__name__} as it; it.report(sys.argv[1])", path],
        cwd=root,
        env={**os.environ, "PYTHONHASHSEED": seed},
    )
    return json.loads(output) | refusals


@pytest.mark.parametrize("name", STORABLE)
def test_a_storable_value_comes_back_as_itself_in_a_new_process(faults, name):
    assert faults[name] is None


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_value_comes_back_as_itself_or_is_refused(faults, name):
    assert faults[name] in (None, REFUSED)


def doubled(wrap, times, value=0):
    for _ in range(times):
        value = wrap(value)
    return value


def ring():
    nodes = [specimens.Box([]) for _ in range(30)]
    for node in nodes:
        node.content += nodes
    return nodes[0]


def cycle_after_shared_lists():
    value = [doubled(lambda inner: [inner, inner], 60)]
    return value.append(value) or value


@pytest.mark.parametrize(
    ("make", "outcome"),
    [
        pytest.param(lambda: doubled(lambda inner: [inner, inner], 60), REFUSED, id="shared lists"),
        pytest.param(lambda: doubled(lambda inner: {1: inner, 2: inner}, 60), REFUSED, id="shared dicts"),
        pytest.param(lambda: doubled(lambda inner: (inner, inner), 45), REFUSED, id="shared tuples"),
        pytest.param(lambda: doubled(lambda inner: frozenset({inner, 1}), 45), "saved", id="nested sets"),
        pytest.param(lambda: [[0] * 1000] * 1000, "saved", id="shared rows"),
        pytest.param(ring, REFUSED, id="objects that all refer to each other"),
        pytest.param(cycle_after_shared_lists, REFUSED, id="a cycle after shared lists"),
    ],
)
def test_a_small_value_does_not_take_for_ever(make, outcome):
    def child():
        # Where cost doubles at each level, these would take years. The limit only ends that.
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
        try:
            save(InMemorySaver(), "t", make())
        except UnstorableValueError:
            return REFUSED
        return "saved"

    assert in_child(child) == outcome
