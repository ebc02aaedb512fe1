import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentcore
from agentcore import PluginError, Registry, SettingError, SpecError


def hook(*lines, signature="register(registry)"):
    return f"import agentcore\n@agentcore.hookimpl\ndef {signature}:\n    " + "\n    ".join(lines)


def adds(name, kind="models"):
    return hook(f"registry.{kind}.add({name!r}, lambda argument: (__name__, argument))")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a one-module distribution, as pip would leave it."""
    modules = []

    def install(module, source, *prefixes, suffix=""):
        folder = tmp_path / module
        info = folder / f"{module}-1.2.dist-info"
        info.mkdir(parents=True)
        (folder / f"{module}.py").write_text(source)
        (info / "METADATA").write_text(f"Name: {module.replace('_', '-')}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(
            "[agentcore]\n" + "".join(f"{p} = {module}{suffix}\n" for p in prefixes)
        )
        monkeypatch.syspath_prepend(folder)
        modules.append(module)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def report(registry, distribution):
    [found] = [plugin for plugin in registry.plugins() if plugin.distribution == distribution]
    return found


def test_a_spec_imports_only_its_own_plugin(install):
    install("acme_a", adds("a"), "a")
    install("acme_b", adds("b"), "b")
    assert Registry().models.build("a:x:y") == ("acme_a", "x:y")
    assert "acme_b" not in sys.modules


def test_a_plugin_with_two_prefixes_is_one_plugin(install):
    install("acme_a", hook("registry.models.add('a', str)", "registry.kind('hats').add('b', str)"), "a", "b")
    registry = Registry()
    assert list(registry.kind("hats")) == ["b"]
    assert report(registry, "acme-a") == agentcore.PluginReport(
        distribution="acme-a",
        version="1.2",
        module="acme_a",
        prefixes=("a", "b"),
        provides={"models": ("a",), "hats": ("b",)},
        error=None,
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import acme_missing_sdk", "No module named 'acme_missing_sdk'"),
        ("raise SystemExit('no licence')", "no licence"),
        (hook("registry.models.add('bad', str)", "1 / 0"), "ZeroDivisionError"),
        (hook("pass", signature="regster(registry)"), "regster"),
        (hook("pass", signature="register(registy)"), "registy"),
        ("def register(registry): pass", "@agentcore.hookimpl"),
        (hook("pass").replace("def ", "async def "), "plain def"),
        (hook("yield"), "plain def"),
    ],
)
def test_a_broken_plugin_breaks_only_itself(install, source, cause):
    install("acme_bad", source, "bad", "good")
    install("acme_good", adds("good"), "good")
    registry = Registry()
    assert registry.models.build("good") == ("acme_good", "")
    assert "bad" not in list(registry.models)
    with pytest.raises(PluginError, match=f"acme-bad.*{cause}"):
        Registry(registry).models.require("bad")
    assert cause in report(registry, "acme-bad").error


def test_a_clash_names_both_distributions(install):
    install("acme_a", adds("same"), "same")
    install("acme_b", adds("same"), "same")
    registry = Registry()
    with pytest.raises(PluginError, match="acme-a and acme-b"):
        registry.models.get("same")
    assert "acme-a and acme-b" in report(registry, "acme-b").error


def test_the_plugin_with_the_entry_point_keeps_its_name_whatever_was_loaded(install):
    install("acme_a", adds("same"), "other")
    install("acme_b", adds("same"), "same")
    registry = Registry()
    assert registry.models.build("same")[0] == "acme_b"
    assert "ignored, as acme-b has that entry point" in report(registry, "acme-a").error
    assert report(registry, "acme-b").error is None
    assert registry.models.build("same")[0] == "acme_b"


def test_a_name_without_an_entry_point_clashes_whatever_was_loaded(install):
    install("acme_a", hook("registry.models.add('a', str)", "registry.models.add('same', str)"), "a")
    install("acme_b", adds("same"), "b")
    registry = Registry()
    registry.models.require("a")
    with pytest.raises(PluginError, match="acme-a and acme-b"):
        registry.models.get("same")


def test_an_entry_point_that_names_the_hook_is_told_to_name_the_module(install):
    install("acme_a", adds("a"), "a", suffix=":register")
    assert 'Name only the module: "acme_a"' in report(Registry(), "acme-a").error


@pytest.mark.parametrize("name", ["console", "evaluate", "mcp", "serve"])
def test_a_missing_command_of_ours_says_what_to_install(name):
    commands = Registry(plugins=False).commands
    with pytest.raises(SpecError, match=f"needs the package {commands.package_for(name)}.*pip install"):
        commands.require(name)


def test_a_tool_factory_may_return_a_list_but_must_be_a_factory():
    tools, one = Registry(plugins=False).tools, agentcore.Tool(print, name="say")
    entries = {"list": lambda: [one], "none": lambda: None, "set": agentcore.Toolset([one]), "tool": one}
    for name, entry in entries.items():
        tools.add(name, entry)
    with tools.build("list") as built:
        assert built.get("say") is one
    for name, cause in [
        ("none", "returned NoneType"),
        ("set", "not as a factory"),
        ("tool", "not as a factory"),
    ]:
        with pytest.raises(PluginError, match=cause):
            tools.build(name)


def test_each_kind_has_its_own_names(install):
    install("acme_a", adds("db", "stores"), "db")
    install("acme_b", adds("db", "checkpointers"), "db")
    registry = Registry()
    assert (registry.stores.build("db")[0], registry.checkpointers.build("db")[0]) == ("acme_a", "acme_b")


def test_a_plugin_can_build_on_another(install):
    install("acme_a", adds("a"), "a")
    install("acme_b", hook("registry.models.add('b', registry.models.require('a'))"), "b")
    assert Registry().models.build("b:x") == ("acme_a", "x")


def test_threads_that_ask_at_once_get_the_same_entry(install):
    install("acme_a", "import time; time.sleep(0.05)\n" + adds("a"), "a")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(Registry().models.require, "a" * 8))) == 1


def test_an_unknown_prefix_says_what_to_do():
    registry = Registry(plugins=False)
    registry.models.add("shout", str)
    assert registry.models.get("shuot") is None
    with pytest.raises(SpecError, match="Did you mean 'shout'") as caught:
        registry.models.build("Shuot://me:hunter2@db")
    assert "hunter2" not in str(caught.value)
    with pytest.raises(SpecError, match=r"pip install ./agentcore-core ./agentcore-adapters/openai"):
        registry.models.build("openai:small")


def test_a_layer_hides_its_parent_and_leaves_it_alone():
    parent = Registry(plugins=False)
    layer = Registry(parent)
    parent.models.add("a", 1)
    parent.models.add("b", 2)
    layer.models.add("a", 3)
    assert [layer.models.get(name) for name in layer.models] == [3, 2]
    assert parent.models.get("a") == 1
    with pytest.raises(PluginError, match="already"):
        layer.models.add("a", 4)


def test_a_plugin_can_be_added_without_installing_it():
    module = types.ModuleType("acme")
    exec(adds("a"), vars(module))
    registry = Registry(plugins=False)
    registry.add_plugin(module)
    assert registry.models.build("a:x") == ("acme", "x")


def factory(name, *, size: int, live: "bool" = False, stop: list[str] | None = None, pin: str | None = None):
    return name, size, live, stop, pin


@pytest.fixture
def models():
    models = Registry(plugins=False).models
    models.add("f", factory)
    models.add("bare", lambda: "built")
    return models


def test_settings_given_as_text_are_read_as_their_types(models):
    assert models.build("f:x", size="3", live="no", stop='["a"]', pin="007") == ("x", 3, False, ["a"], "007")
    assert models.build("bare") == "built"


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("f:x", {}, "needs the setting size"),
        ("f:x", {"size": "hunter2"}, "size.*integer"),
        ("f:x", {"sise": "hunter2"}, "no setting 'sise'. Its settings are size, live"),
        ("bare:hunter2", {}, "takes nothing"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(models, spec, settings, message):
    with pytest.raises(SettingError, match=message) as caught:
        models.build(spec, **settings)
    assert "hunter2" not in str(caught.value)
