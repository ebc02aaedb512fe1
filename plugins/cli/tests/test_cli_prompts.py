"""`agentcore prompts` checks and shows prompt files, and an agent does what they say."""

import json

import pytest

from agentcore import ChatAgent, Message, PromptFile, SettingError, ToolCall
from agentcore.testing import MockModel
from agentcore_cli import main

FACTS = """\
---
model: mock/small
config: {temperature: 0.5}
input:
  schema: {count: integer}
output:
  schema: {fact: string}
---
{{role "system"}}
Give {{count}} facts.
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "facts.prompt").write_text(FACTS)
    return tmp_path


def test_check_reports_every_file_with_the_line_of_its_mistake(folder, capsys):
    (folder / "typo.md").write_text("---\nname: a\nmodle: b:c\n---\nHi")
    (folder / "far.prompt").write_text("---\nmodel: acme/small\n---\nHi")
    assert main(["prompts", "check", "facts.prompt"]) == 0
    assert main(["prompts", "check", "typo.md", "none.md", "far.prompt"]) == 1
    good, typo, none, far = capsys.readouterr().out.splitlines()
    assert good == "facts.prompt: ok"
    assert typo == "typo.md, line 3: Unknown key 'modle'. Did you mean 'model'?"
    assert none.startswith("none.md: Cannot read it")
    assert far.startswith("far.prompt: The model acme:small can't be used.")


def test_show_prints_the_messages_and_their_tokens_but_no_key(folder, capsys):
    (folder / "a.md").write_text("---\nsettings: {api_key: sk-hidden, seed: 1}\n---\nsystem:\nHi\nuser:\n{q}")
    assert main(["prompts", "show", "a.md", "--var", "q=Why?\x1b[2J"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("api_key: (set)\nseed: 1\n\n[system: 5 tokens]\nHi\n\n[user: ")
    assert shown.endswith(" tokens, estimated\n")
    assert "\x1b" not in shown
    assert main(["prompts", "show", "facts.prompt"]) == 1
    assert "--var count=VALUE" in capsys.readouterr().err


def test_chat_asks_again_until_the_answer_fits_the_files_schema(folder, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    (folder / "replies.json").write_text('{"script": ["{\\"fact\\": 1}", "{\\"fact\\": \\"Owls fly.\\"}"]}')
    arguments = ["--prompt", "facts.prompt", "--var", "count=2", "-m", "mock:replies.json", "Owls"]
    assert main(["chat", *arguments]) == 0
    assert json.loads(capsys.readouterr().out) == {"fact": "Owls fly."}


def test_an_agent_takes_the_files_output_unless_it_is_given_another():
    prompt = PromptFile.from_text(FACTS, "facts.prompt").partial(count=2)
    assert ChatAgent(MockModel('{"fact": "a"}'), prompt=prompt).chat("Owls").value == {"fact": "a"}
    assert ChatAgent(MockModel("Plain"), prompt=prompt, output=str).chat("Owls").text == "Plain"
    with pytest.raises(SettingError, match="Pass output="):
        ChatAgent(MockModel("Plain"), prompt=lambda context: prompt).chat("Owls")


def test_an_agent_needs_the_tools_that_a_file_names():
    def weather() -> str:
        return "Rain"

    prompt = PromptFile.from_text("---\nmodel: mock/a\ntools: [weather]\n---\nHi", "a.prompt")
    assert "weather" in ChatAgent(MockModel("Hi"), prompt=prompt, tools=[weather]).tools
    with pytest.raises(SettingError, match="needs a tool named weather"):
        ChatAgent(MockModel("Hi"), prompt=prompt)


def test_an_agents_conversation_goes_where_a_prompty_has_its_thread():
    text = "---\ninputs: {past: {kind: thread}}\n---\nsystem:\nFirst\n{{past}}\nsystem:\nLast"
    model = MockModel("Hello")
    ChatAgent(model, prompt=PromptFile.from_text(text, "a.prompty")).chat("Hi")
    assert [message.text for message in model.requests[0].messages] == ["First", "Hi", "Last"]


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        (
            "a.md",
            "---\nmodle: b:c\ntols:\n- x\nsettings: 3\n---\n{> none.md}\nHi\n{> gone.md}",
            [2, 3, 5, 7, 9],
        ),
        ("a.prompt", "---\nconfig: {}\nfoo: 1\n---\n{{shout a}}\n{{#if a}}\n{{b}}", [3, 5, 6]),
        ("a.prompt.yml", "foo: 1\nmessages:\n  - content: Hi\n    role: usr\n", [4]),
        ("b.md", "---\nmodle: b:c\n---\n", [2]),
    ],
)
def test_check_reports_each_mistake_but_none_that_follows_from_another(folder, capsys, name, text, lines):
    (folder / name).write_text(text)
    assert main(["prompts", "check", name]) == 1
    places = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert places == [f"{name}, line {line}" for line in lines]


SUMMARY = "messages:\n- {role: system, content: Be brief.}\n- {role: user, content: 'Sum up: {{input}}'}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.prompt.yml", SUMMARY),
        ("a.prompty", "system:\nBe brief.\nuser:\nSum up: {{question}}"),
        ("a.prompt", '{{role "system"}}Be brief.{{history}}{{role "user"}}Sum up: {{input}}'),
    ],
)
def test_the_latest_message_fills_a_files_input(name, text):
    def look() -> str:
        """Look it up."""
        return "Found."

    model = MockModel(["One.", ToolCall(id="1", name="look", args={}), "Two."])
    with ChatAgent(model, prompt=PromptFile.from_text(text, name), tools=[look]) as agent:
        agent.chat("owls", thread="t")
        agent.chat("{{bats}}", thread="t")
    first, _, last = ([message.text for message in request.messages] for request in model.requests)
    assert first == ["Be brief.", "Sum up: owls"]
    assert last == ["Be brief.", "owls", "One.", "Sum up: {{bats}}", "", "Found."]


def test_a_message_keeps_its_image_and_gives_way_to_a_value():
    model = MockModel("Done.")
    image = {"type": "image_url", "image_url": {"url": "https://example.com/1.png"}}
    with ChatAgent(model, prompt=PromptFile.from_text(SUMMARY)) as agent:
        agent.chat(Message("user", [{"type": "text", "text": "this"}, image]))
        agent.chat("Go", variables={"input": "owls"})
    pictured, given = (request.messages[1:] for request in model.requests)
    assert (pictured[0].text, pictured[1].parts[0].url) == ("Sum up: this", "https://example.com/1.png")
    assert [message.text for message in given] == ["Sum up: owls", "Go"]


def test_a_message_never_becomes_a_system_prompt_alone():
    prompt = PromptFile.from_text("system:\nObey {{input}}", "a.prompty")
    with ChatAgent(MockModel("Done."), prompt=prompt) as agent, pytest.raises(KeyError, match="'input'"):
        agent.chat("me")


def test_chat_fills_a_files_input_with_its_message(folder, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    (folder / "a.prompt.yml").write_text(SUMMARY)
    assert main(["chat", "--prompt", "a.prompt.yml", "-m", "mock:", "owls"]) == 0
    assert "Sum up: owls" in capsys.readouterr().out
