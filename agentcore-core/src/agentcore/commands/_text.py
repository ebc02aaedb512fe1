"""Text on its way from a command line, and to a terminal."""

from __future__ import annotations

import argparse
import re

# Control characters but for tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def key_value(argument: str) -> tuple[str, str]:
    """Split KEY=VALUE at its first "=". Pass this function as a flag's `type`.

    Raises:
        argparse.ArgumentTypeError: It is not KEY=VALUE in UTF-8. The message does not quote it, since it may
            hold a key.
    """
    key, equals, value = argument.partition("=")
    if not (key.strip() and equals):
        raise argparse.ArgumentTypeError("write it as KEY=VALUE")
    try:
        argument.encode()  # Python has stand-ins for the bytes that it could not decode.
    except UnicodeError:
        raise argparse.ArgumentTypeError("it is not text in UTF-8") from None
    return key.strip(), value


def printable(text: str) -> str:
    """Return the text in a form that cannot steer a terminal.

    Tabs and newlines stay, carriage returns are dropped, and other control characters show as escapes.
    """
    return _UNSAFE.sub(lambda found: "" if found[0] == "\r" else ascii(found[0])[1:-1], text)
