"""SQL text as tokens, which is enough to tell a statement's names and strings from its comments."""

import re

# In quotes, a doubled quote stands for itself. What is never closed runs to the end, as it does for SQLite.
QUOTED_OR_COMMENT = re.compile(
    r"""(?:'[^']*'?)+|(?:"[^"]*"?)+|(?:`[^`]*`?)+|\[[^]]*]?|--[^\n]*|/\*.*?(?:\*/|\Z)""", re.S
)
_TOKEN = re.compile(rf"{QUOTED_OR_COMMENT.pattern}|\w+|[<>=!]+|\S", re.S)


def tokenize(sql: str) -> list[str]:
    """The statement's words, quoted parts and signs, without its comments."""
    return [token for token in _TOKEN.findall(sql) if not token.startswith(("--", "/*"))]


def unquote(token: str) -> str:
    """The name or the text that a token stands for."""
    mark = token[0]
    if mark == "[":
        return token[1:-1]
    return token[1:-1].replace(mark * 2, mark) if mark in "'\"`" else token
