"""An attached text file reaches every model as text."""

import zipfile
from io import BytesIO

import pytest

from agentcore import Attachment, Capabilities, ChatAgent, Message, ToolCall, UnsupportedError
from agentcore.testing import MockModel

NO_FILES = Capabilities(files=False)
MENU = "item;price\nCafé crème;3,50 €\nMüsli;4,20 €\n"


@pytest.mark.parametrize(
    ("text", "encoding", "name"),
    [
        (MENU, "utf-8", "menu.csv"),
        ("bar = '█▓▒░'\n", "utf-8", "bar.py"),
        (MENU, "utf-8-sig", "menu.csv"),
        (MENU, "utf-16", "menu.txt"),
        (MENU, "cp1252", "menu.csv"),
        ("Item,Price\nStandard delivery,£25\nNext day delivery,£40\n", "cp1252", "prices.csv"),
        ("Пароль меняют каждый месяц.\n", "cp1251", "notes.md"),
        ("返品は一週間以内にお願いします。\n", "cp932", "notes.txt"),
        ('{"a": [1, 2]}\n', "utf-8", "data.json"),
        ("let a: number = 1;\n", "utf-8", "main.ts"),
        ("FROM debian\n", "utf-8", "Dockerfile"),
        ("", "utf-8", "empty.txt"),
    ],
)
def test_a_text_file_is_read_as_it_was_saved(text, encoding, name):
    model = MockModel(capabilities=NO_FILES)
    file = Attachment.from_bytes(text.replace("\n", "\r\n").encode(encoding), name=name)

    ChatAgent(model).chat("Read it", attachments=[file])

    assert model.requests[0].messages[-1].parts == ("Read it", f'\n<file name="{name}">\n{text}\n</file>\n')


def test_a_text_file_from_a_tool_is_read_too():
    def export() -> Attachment:
        return Attachment.from_bytes(b"The gate code is 4417.", name="notes.md")

    model = MockModel([ToolCall(id="a", name="export"), "4417"], capabilities=NO_FILES)

    ChatAgent(model, tools=[export]).chat("The code?")

    assert "The gate code is 4417." in model.requests[-1].messages[-1].text


def test_a_binary_file_is_not_taken_for_text():
    archive = BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("notes.txt", "Plain words. " * 100)

    for data in (archive.getvalue(), bytes(100), b"%PDF-1.4 plain words"):
        with pytest.raises(UnsupportedError, match="files"):
            MockModel(capabilities=NO_FILES).invoke(
                Message("user", Attachment.from_bytes(data, name="a.bin"))
            )


def test_a_text_file_counts_by_its_length():
    file = Attachment.from_bytes(b"word " * 6000, name="long.txt")

    assert MockModel().count_tokens(Message("user", file)) == 10_004
