"""`agentcore prompts` checks and shows prompt files, and an agent does what they say."""

import json

import pytest

from agentcore import ChatAgent, PromptFile, SettingError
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
