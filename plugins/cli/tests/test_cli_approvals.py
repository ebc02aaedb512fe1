"""How a call is shown to the person who must approve it."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import Approval, ToolCall
from agentcore_cli._approvals import lay_out_approval
from agentcore_cli._terminal.passages import rows_of

TOOLS = """
import agentcore

@agentcore.tool(approve=True, preview=lambda args: "--- a\\n+++ a\\n-old\\r\\n+new\\n")
def change(code: str, edits: list[dict], dry: bool): ...
"""
TEXTS = st.text(" \t\n\r\x08\x1b\x85\x9b\u200b\u2028\u202e\u3164\ufe0f\ud800ab漢#'[", max_size=90)


def test_code_and_diffs_are_shown_line_by_line(chat, mock):
    Path("tools.py").write_text(TOOLS)
    args = {"code": 'if a:\n\tprint("\u3164")', "edits": [{"at": 1, "new text": "x\ny"}], "dry": False}
    mock({"": {"tool": "change", "args": args}})
    shown = [
        "Approval needed: change",
        "  code (2 lines):",
        "  | if a:",
        '  |     print("\\u3164")',
        "  edits[0].at: 1",
        '  edits[0]."new text" (2 lines):',
        "  | x",
        "  | y",
        "  dry: false",
        "Preview:",
        "  --- a",
        "  +++ a",
        "  -old\\r",
        "  +new",
    ]
    assert chat("hi", "--tool", "tools.py").stderr.splitlines()[2:-1] == shown
    assert chat("--pending", "-c").stderr.splitlines() == shown


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS, TEXTS, st.integers(10, 80))
def test_a_terminal_shows_all_of_an_approval_within_its_width(code, key, preview, width):
    call = ToolCall(id="1", name="run", args={"code": code, key: [key]})
    for passage in lay_out_approval(Approval(call, note=key, preview=f"--- {preview}")):
        rows = list(rows_of(passage, width))
        assert all(row.cell_len <= width and row.plain.isprintable() for row in rows)
        assert not set("\u3164\ufe0f") & set(passage.text)
        unfolded = "\n".join(row.plain for row in rows).replace("\n↪   ", "")
        assert unfolded.split("\n") == [passage.margin + line for line in passage.text.split("\n")]


def test_a_diff_has_its_colours():
    approval = Approval(ToolCall(id="1", name="edit"), preview="--- a\n+++ a\n@@ -1 +1 @@\n-old\n+new\n")
    *_, removed, added = rows_of(lay_out_approval(approval)[-1], 80)
    assert ["red" in str(removed.spans[-1].style), "green" in str(added.spans[-1].style)] == [True, True]
