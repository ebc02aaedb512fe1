"""The command, with a real model in its process."""

import os
import subprocess
import sys

import pytest

from agentcore import UnavailableError
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore_local import LocalModel

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def chat(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTCORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("AGENTCORE_LOCAL_THREADS", "1")
    monkeypatch.setenv("AGENTCORE_MODEL", f"local:{REPOSITORY}")
    try:
        LocalModel(REPOSITORY).load()
    except UnavailableError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))
    options = ["--db", "chats.db", "--option", "temperature=0", "--option", "max_tokens=16"]
    command = [sys.executable, "-m", "agentcore_cli", "chat", *options]
    return lambda line: subprocess.run(
        command, input=line, cwd=tmp_path, capture_output=True, text=True, check=True
    )


def test_a_second_process_continues_the_thread(chat, tmp_path):
    first = chat("What is the capital of France?\n")
    assert REPOSITORY in first.stderr
    assert "Paris" in first.stdout
    assert "Paris" in chat("Tell me one fact about that city.\n").stdout
    with SqliteSaver(tmp_path / "chats.db") as saver:
        messages = saver.get({"configurable": {"thread_id": "default"}})["channel_values"]["messages"]
    assert [message.role for message in messages] == ["user", "assistant"] * 2
