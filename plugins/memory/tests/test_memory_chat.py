"""The three toolsets, from `agentcore chat`."""

import json

from agentcore_cli import main


def test_they_work_as_specs_of_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    steps = [{"text": f"Step {number}: " + "and more " * 10} for number in range(5)]
    rules = {
        "^Remember": {"tool": "save_note", "args": {"text": "Likes tea."}},
        "^Recall": {"tool": "search_notes", "args": {"query": "tea"}},
        "^Plan": {"tool": "update_plan", "args": {"steps": steps}},
        "^Dump": {"tool": "dump"},
        "": "OK",
    }
    (tmp_path / "dump.py").write_text("def dump() -> str:\n    return 'x' * 60_000\n")
    (tmp_path / "model.json").write_text(json.dumps({"rules": rules}))

    def chat(message, *flags):
        tools = [f"--tool={spec}" for spec in ("memory:", "plan:", "results:", "dump.py:dump")]
        assert main(["chat", "-m", "mock:model.json", "--db", "chats.db", *tools, *flags, message]) == 0
        return capsys.readouterr()

    chat("Remember", "--thread=a", "--user=ada")
    assert "Likes tea." in chat("Recall", "--thread=b", "--user=ada", "--json").out
    assert "Likes tea." not in chat("Recall", "--thread=c", "--user=bob", "--json").out
    assert f"\n[ ] {steps[4]['text'].strip()}\n" in chat("Plan").err
    assert "call read_result or search_result with the id" in chat("Dump", "--json").out
    assert main(["memory", "list", "ada", "--db", "chats.db"]) == 0
    assert capsys.readouterr().out.endswith("  Likes tea.\n")
