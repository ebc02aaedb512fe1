import subprocess
import sys
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

import pytest

from agentcore_langgraph import TESTED_WITH, UntestedVersionWarning, install

needs_langgraph = pytest.mark.skipif(sys.version_info < (3, 11), reason="LangGraph needs Python 3.11")


def is_langgraphs(module):
    return module.partition(".")[0] == "langgraph"


@pytest.fixture
def fresh_imports(monkeypatch):
    """For one test, this process has not imported LangGraph."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    for module in list(filter(is_langgraphs, sys.modules)):
        monkeypatch.delitem(sys.modules, module)
    yield
    for module in list(filter(is_langgraphs, sys.modules)):
        del sys.modules[module]


@pytest.fixture
def installed(fresh_imports):
    install()


def test_the_modules_give_the_cores_own_classes(installed):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.pregel import Pregel

    assert InMemorySaver is import_module("agentcore.checkpoint.memory").InMemorySaver
    assert Pregel is import_module("agentcore.graph").CompiledStateGraph
    install()  # A second call is no error.


def test_names_that_programs_take_from_the_module_that_only_imports_them(installed):
    from langgraph.checkpoint.memory import BaseCheckpointSaver, InMemorySaver
    from langgraph.graph.state import Command, RunnableConfig

    assert issubclass(InMemorySaver, BaseCheckpointSaver)
    assert Command is import_module("langgraph.types").Command
    assert RunnableConfig is import_module("langchain_core.runnables").RunnableConfig


def test_a_star_import_gives_the_added_names_too(installed):
    names = {}
    exec("from langgraph.graph import *", names)
    assert {"END", "MessageGraph", "StateGraph", "add_messages"} <= names.keys()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("from langgraph.checkpoint.serde.encrypted import EncryptedSerializer", "encrypt the database"),
        ("from langgraph.checkpoint.redis import RedisSaver", "PostgresSaver"),
        ("from langgraph.channels import Topic", "reducer"),
        ("from langgraph.prebuilt import ValidationNode", "Use ToolNode"),
        ("from langgraph.graph import ui", "get_stream_writer"),
    ],
)
def test_a_missing_name_says_what_to_use(installed, line, advice):
    with pytest.raises(ImportError, match=advice):
        exec(line)


def test_a_class_that_is_only_there_to_be_imported_cannot_be_used(installed):
    from langgraph.pregel.remote import RemoteGraph

    with pytest.raises(NotImplementedError, match="langgraph_sdk"):
        RemoteGraph("agent", url="http://localhost")


@needs_langgraph
def test_each_name_that_langgraph_exports_is_given_or_has_advice(monkeypatch, request):
    exported = {}
    for folder in map(Path, import_module("langgraph").__path__):
        for file in folder.rglob("*.py"):
            parts = [part for part in file.relative_to(folder).with_suffix("").parts if part != "__init__"]
            if not any(part.startswith("_") or part == "redis" for part in parts):
                module = ".".join(["langgraph", *parts])
                exported[module] = getattr(import_module(module), "__all__", ())
    assert "Send" in exported["langgraph.types"]

    request.getfixturevalue("installed")
    unexplained = []
    for module, names in exported.items():
        for name in names:
            try:
                exec(f"from {module} import {name}", {})
            except ImportError as error:
                if not str(error).startswith("AgentCore has no"):
                    unexplained.append(f"{module}.{name}")
    assert unexplained == []


@needs_langgraph
def test_it_refuses_once_langgraph_has_been_imported():
    import_module("langgraph.constants")
    with pytest.raises(RuntimeError, match="imported before"):
        install()


def test_it_warns_of_a_version_that_was_not_tested(fresh_imports, monkeypatch):
    versions = {**TESTED_WITH, "deepagents": "9.0.0"}
    monkeypatch.setattr(metadata, "version", versions.get)
    with pytest.warns(UntestedVersionWarning, match=r"with deepagents 9\.0\.0 \(tested: [\d.]+\)\."):
        install()


@needs_langgraph
def test_the_stated_versions_are_those_of_these_tests():
    libraries = [name for name in TESTED_WITH if find_spec(name.replace("-", "_"))]
    assert {name: metadata.version(name) for name in libraries}.items() <= TESTED_WITH.items()
    assert "deepagents" in libraries


@pytest.mark.processes
@pytest.mark.parametrize("target", [["shop/app.py"], ["-m", "shop.app"]], ids=["script", "module"])
def test_the_launcher_runs_a_program_as_python_would(tmp_path, target):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/app.py").write_text(
        "import sys\n"
        "from langgraph.errors import GraphInterrupt\n"
        "print(__name__, sys.argv[1:], sys.path[0], GraphInterrupt.__module__.split('.')[0])\n"
        "sys.exit(3)\n"
    )

    def run(*launcher):
        command = [sys.executable, *launcher, *target, "--help", "-m"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    ended = run("-m", "agentcore_langgraph")
    folder = tmp_path if "-m" in target else tmp_path / "shop"
    assert (ended.returncode, ended.stdout) == (3, f"__main__ ['--help', '-m'] {folder} agentcore\n")


@pytest.mark.processes
def test_a_process_that_the_program_spawns_runs_on_agentcore_too(tmp_path):
    (tmp_path / "app.py").write_text(
        "import multiprocessing\n"
        "from langgraph.errors import GraphInterrupt\n"
        "def serve():\n"
        "    print(GraphInterrupt.__module__.split('.')[0])\n"
        "if __name__ == '__main__':\n"
        "    worker = multiprocessing.get_context('spawn').Process(target=serve)\n"
        "    worker.start()\n"
        "    worker.join()\n"
    )
    command = [sys.executable, "-m", "agentcore_langgraph", "app.py"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "agentcore\n"


def test_the_classes_that_are_generic_in_langgraph_take_a_type_argument(installed):
    from langgraph.cache.base import BaseCache
    from langgraph.checkpoint.base import BaseCheckpointSaver

    assert (BaseCheckpointSaver[str], BaseCache[int]) == (BaseCheckpointSaver, BaseCache)
