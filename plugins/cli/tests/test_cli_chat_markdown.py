import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from agentcore_cli._terminal.markdown import MarkdownStream

LINES = [
    "",
    "",
    "text",
    "# h",
    "- a",
    "  - b",
    "1. c",
    "> q",
    "```",
    "    code",
    "a | b",
    "--|--",
    "---",
    "=",
]


def drawn(blocks):
    console = Console(file=io.StringIO(), width=40)
    for block in blocks:
        console.print(block)
    return console.file.getvalue()


def streamed(text, size):
    stream, blocks = MarkdownStream(), []
    for at in range(0, len(text), size):
        stream.write(text[at : at + size])
        blocks += stream.take_finished()
    return blocks + stream.take_all()


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(LINES), max_size=12), st.integers(1, 9))
def test_a_reply_looks_the_same_however_it_is_cut(lines, size):
    whole = MarkdownStream()
    whole.write(text := "\n".join(lines))
    assert drawn(streamed(text, size)) == drawn(whole.take_all())


@pytest.mark.parametrize(
    ("opening", "piece"), [("", "word "), ("", "- item\n"), ("```\n", "x = 1\n"), ("", "Text.\n\n")]
)
def test_the_text_that_is_parsed_grows_in_step_with_the_reply(monkeypatch, opening, piece):
    parsed = []
    parse = MarkdownIt.parse
    monkeypatch.setattr(MarkdownIt, "parse", lambda self, text: parsed.append(len(text)) or parse(self, text))
    streamed(text := opening + piece * 1000, len(piece))
    assert len(text) <= sum(parsed) < 20 * len(text)


def test_only_the_end_of_a_long_block_is_drafted_and_code_stays_code():
    stream = MarkdownStream()
    stream.write("```\n" + "".join(f"# **{n}**\n" for n in range(5000)))
    assert not stream.take_finished()
    lines = drawn([stream.draft()]).splitlines()
    assert (lines[-1].rstrip(), len(lines) < 500) == ("# **4999**", True)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a List<T> <b>", "aList<T><b>"),
        ("<div>\nhi\n</div>", "<div>hi</div>"),
        ("[1]: http://a.test", "[1]:http://a.test"),
        ("[bank](http://b.test) ![cat](c.png)", "bank(http://b.test)!cat(c.png)"),
        ("[`a` *b* <http://c.test>](d)", "abhttp://c.test(d)"),
        ("[red]x[/blue] :smile:", "[red]x[/blue]:smile:"),
        (">" * 30 + " deep", ">deep"),
        ("|a|\n|-|\n|" + "x" * 90 + "|", "x" * 90),
        ("|a" * 30 + "|\n" + "|-" * 30 + "|\n" + "|xy" * 30 + "|", "|".join(["xy"] * 30)),
        ("<http://a.test/%1b%07> &#x202e; \x9b", "http://a.test/\\x1b\\x07\\u202e\\x9b"),
        ("[a&#x202e;](http://a.test/&#x202e;)", "a\\u202e(http://a.test/%E2%80%AE)"),
    ],
)
def test_no_text_is_hidden_and_none_steers_the_terminal(text, shown):
    assert shown in "".join(drawn(streamed(text, 3)).split())


@pytest.mark.parametrize(
    "layout",
    [
        "```sh\n{}\n```",
        "    {}",
        "- a\n  ```\n  {}\n  ```",
        "1. a\n   - b\n\n         {}",
        "`{}`",
        "# {}",
        "> {}",
    ],
)
@pytest.mark.parametrize("line", ["rm -r " * 20 + "END", "x" * 120 + "END", "漢" * 60 + "END"], ids=len)
def test_a_line_that_is_wider_than_the_screen_loses_nothing(layout, line):
    shown = drawn(streamed(layout.format(line), 50)).replace("▌", "")
    assert "".join(line.split()) in "".join(shown.split())
