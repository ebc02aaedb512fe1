"""Prompts, tool files, models, windows and attachments."""

import json
from pathlib import Path

import pytest

from agentcore import Attachment, Capabilities, PromptTemplate, ToolCall, ToolContext, UnavailableError
from agentcore.testing import MockModel

TOOLS = '''
from os.path import join
from agentcore import Toolset, tool
from shop_rates import RATE

print("loading\\x1b[2J")

def price(count: int) -> int:
    """The price of some."""
    print("pricing\\x1b[2J")
    return count * RATE

def refund(order: int): ...
def wire(amount: int): ...
def _private(): ...
def main(): ...

guarded = tool(refund, approve=True)
bank = Toolset([wire]).override(approve=True)
'''


@pytest.fixture
def models(registry, monkeypatch):
    """The models that "spy:" and "other:" have built. Each keeps its requests and its settings."""
    built = []

    def build(name, **settings):
        size = int(settings["size"]) if "size" in settings else None
        can = Capabilities(context_size=size, images=name != "blind")
        replies = UnavailableError("Down.") if name == "down" else f"From {name}."
        built.append(MockModel(replies, name=name, capabilities=can, max_retries=0))
        built[-1].settings = settings
        return built[-1]

    registry.models.add("spy", build)
    registry.models.add("other", build)
    monkeypatch.setenv("AGENTCORE_MODEL", "spy:environment")
    return built


@pytest.fixture
def shop():
    Path("shop").mkdir()
    Path("shop/tools.py").write_text(TOOLS)
    Path("shop/shop_rates.py").write_text("RATE = 7")
    Path("shop/prompt.md").write_text(
        "---\nmodel: spy:file\nsettings: {key: k, temperature: 1}\ntools: [tools.py:price]\n---\n"
        "# system\nWork at {shop}.\n# placeholder\n{history}\n"
    )
    return "--prompt", "shop/prompt.md", "--var", "shop=Acme"


def offered(model):
    return {tool.name: tool.needs_approval for tool in model.requests[-1].tools}


def test_a_prompt_file_brings_its_model_settings_and_tools(chat, models, shop):
    assert chat("hi", *shop, "--tool", "bank:", "--option", "temperature=0").stdout == "From file.\n"
    [model] = models
    assert [message.text for message in model.requests[0].messages] == ["Work at Acme.", "hi"]
    assert model.settings == {"key": "k", "temperature": "0"}
    assert offered(model) == {"price": False, "pay": True}


def test_a_flag_wins_over_the_file_whose_key_goes_to_no_other_provider(chat, models, shop):
    assert chat("hi", *shop, "-m", "other:flag").stdout == "From flag.\n"
    assert models[0].settings == {"temperature": 1}


def test_a_tool_that_the_file_and_a_flag_both_name_is_offered_once(chat, models, shop):
    assert chat("hi", *shop, "--tool", "shop/tools.py").returncode == 0
    assert offered(models[0]) == {"price": False, "refund": True, "wire": True}


def test_a_plugin_offers_a_prompt_by_name(chat, registry):
    registry.prompts.add("support", lambda language="English": PromptTemplate("{shop} in " + language))
    assert chat("hi", "--prompt", "support:Welsh", "--var", "shop=Acme").stdout == "Acme in Welsh|hi\n"
    assert "a plugin's prompt: support" in chat("hi", "--prompt", "suport").stderr


def test_later_models_are_fallbacks(chat, models):
    result = chat("hi", "-m", "spy:down", "-m", "other:up", "--option", "key=k", "--option", "seed=1")
    assert result.stdout == "From up.\n"
    assert "spy:down, then other:up" in result.stderr
    assert [model.settings for model in models] == [{"key": "k", "seed": "1"}, {"seed": "1"}]


@pytest.mark.parametrize(
    ("name", "tools"),
    [("", {"price": False, "refund": True, "wire": True}), (":bank", {"wire": True})],
)
def test_a_file_offers_its_public_tools_and_never_a_guarded_function_bare(chat, models, shop, name, tools):
    chat("hi", "--tool", f"shop/tools.py{name}")
    assert offered(models[0]) == tools


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_tool_runs_however_its_file_was_saved_and_its_prints_stay_apart(chat, mock, shop, encoding):
    Path("shop/email.py").write_text(TOOLS + "__all__ = ['price']", encoding, newline="\r\n")
    mock({"^21$": "It is 21.", "": {"tool": "price", "args": {"count": 3}}})
    result = chat("hi", "--tool", "shop/email.py")
    assert result.stdout == "It is 21.\n"
    assert {"loading\\x1b[2J", "pricing\\x1b[2J", "[price: 21]"} < {*result.stderr.splitlines()}


@pytest.mark.parametrize(
    ("text", "arguments", "said"),
    [
        ("", ["--tool", "absent.py"], "Cannot read the tools in absent.py"),
        ("x = 1", ["--tool", "f.py"], "no public function"),
        ("x = 1", ["--tool", "f.py:x"], "named x"),
        ("\n1 / 0", ["--tool", "f.py"], "f.py, line 2: ZeroDivisionError"),
        ("def f(:", ["--tool", "f.py"], "line 1"),
        ("raise SystemExit(0)", ["--tool", "f.py"], "SystemExit"),
        ("---\nmodle: x\n---\nHi", ["--prompt", "f.py"], "error: f.py, line 2: Unknown key"),
        ("{shop}", ["--prompt", "f.py"], "--var shop=VALUE"),
        ("", ["--attach", "absent.png"], "Cannot attach absent.png"),
    ],
)
def test_a_bad_file_gets_one_line(chat, text, arguments, said):
    Path("f.py").write_text(text)
    result = chat("hi", *arguments)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert said in line


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (["--option", "size=400"], 300),
        (["--option", "size=400", "--option", "max_tokens=200"], 200),
        (["--window", "100"], 100),
        (["--option", "size=400", "--window", "0"], None),
    ],
)
def test_a_long_chat_stays_within_the_context(chat, models, arguments, limit):
    result = chat(*arguments, input=b"tell me some more about it\n" * 30)
    [model] = models
    largest = max(sum(map(model.count_tokens, request.messages)) for request in model.requests)
    assert result.stdout.count("\n") == 30
    assert limit - 25 < largest <= limit if limit else largest > 400
    assert ("oldest messages" in result.stderr) == bool(limit)


def test_attachments_go_with_the_first_message_and_text_as_text(chat, models):
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0")
    Path("notes.txt").write_text("café\n", "utf-16")
    chat("--attach", "a.png", "--attach", "notes.txt", input=b"one\ntwo\n")
    first, _, second = models[0].requests[-1].messages
    assert first.text == 'one\n<file name="notes.txt">\ncafé\n\n</file>\n'
    assert first.parts[1].media_type == "image/png"
    assert second.content == "two"
    assert "reads no image/png" in chat("hi", "-m", "spy:blind", "--attach", "a.png").stderr


def test_a_piped_chat_imports_nothing_for_terminals(run, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = run("chat", input=b"/help\n")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.stdout == "/help\n"
    assert imported & {"argparse", "rich", "prompt_toolkit"} == {"argparse"}


def test_an_image_that_the_model_makes_is_announced_and_is_whole_in_json(chat, registry):
    picture = Attachment.from_bytes(b"\x89PNG...")
    registry.models.add("painter", lambda name: MockModel([[picture]]))

    assert "an attachment (image/png)" in chat("Draw", "-m", "painter:").stderr
    events = map(json.loads, chat("Draw", "-m", "painter:", "--json").stdout.splitlines())
    assert [event["url"] for event in events if event["type"] == "attachment"] == [picture.url]


def test_tools_get_a_user_and_a_store_that_lasts_as_the_threads_do(chat, registry, monkeypatch):
    def visit(call: ToolContext) -> str:
        item = call.store.get(("visits",), call.user)
        count = item.value["count"] + 1 if item else 1
        call.store.put(("visits",), call.user, {"count": count})
        return f"{call.user} {count}"

    replies = {"Hi": ToolCall(id="1", name="visit"), "": lambda request: request.messages[-1].text}
    registry.models.add("host", lambda name: MockModel(replies))
    registry.tools.add("visits", lambda: [visit])
    monkeypatch.setenv("LOGNAME", "ada")

    def visitor(*options):
        return chat("Hi", "-m", "host:", "--tool", "visits:", *options).stdout.strip()

    assert [visitor("--thread", "a"), visitor("--thread", "b")] == ["ada 1", "ada 2"]
    assert [visitor("--thread", "c", "--user", "bob"), visitor("--thread", "c")] == ["bob 1", "bob 2"]
    assert [visitor(), visitor("--no-save"), visitor("--no-save")] == ["ada 3", "ada 1", "ada 1"]
