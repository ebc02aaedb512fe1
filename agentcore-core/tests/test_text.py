"""Files read alike in each encoding that an editor saves."""

import pytest

from agentcore.text import decode, detect_encoding

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["", "a", '{"café": "日本語"}\r\n', "Привет, как дела? Всё хорошо.\n"])
def test_text_reads_alike_with_or_without_a_mark(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_binary_data_is_not_taken_for_utf_16():
    assert detect_encoding(b"\0\1\2\0" * 9) == "utf-8"


def test_bytes_that_are_not_text_are_an_error_unless_replaced():
    with pytest.raises(UnicodeError):
        decode(b"caf\xe9")
    assert decode(b"caf\xe9", "replace") == "caf\ufffd"
