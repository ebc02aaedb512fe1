"""Rewrites JSON Schemas into the part of that language of which the engine makes a sound grammar."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentcore import SettingError
from agentcore.schemas import resolve_reference

_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_PIECE = re.compile(r"\[\^?(?:\\.|[^\]\\])+\]|\\.|\(\?P?<\w+>|\(\?.|[*+?}]\?|.", re.DOTALL)
_SHORTHANDS = {r"\d": "0-9", r"\w": "A-Za-z0-9_", r"\s": " "}
# The engine matches a pattern against the JSON, where these would end the string or break it.
_NEED_ESCAPES = r'"\\\x00-\x1F'


def for_grammar(schemas: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Rewrite schemas that will share a grammar, where two definitions of one name would become one."""
    for number, schema in enumerate(schemas, 1):
        rewriter = _Rewriter(schema, number)
        rewritten = rewriter.rewrite(schema)
        yield {**rewritten, "$defs": rewriter.definitions} if rewriter.definitions else rewritten


class _Rewriter:
    """Rewrites one schema. `number` keeps its definitions' names apart from other schemas'."""

    def __init__(self, root: Mapping[str, Any], number: int) -> None:
        self._root = root
        self._number = number
        self._names: dict[str, str] = {}
        self.definitions: dict[str, Any] = {}

    def rewrite(self, schema: Any) -> Any:
        """Rewrite a schema, or a list of them, and gather what they refer to in `definitions`."""
        if isinstance(schema, list):
            return [self.rewrite(each) for each in schema]
        if not isinstance(schema, Mapping):
            return {} if schema is True else schema
        result = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
        for key in result.keys() & _HOLD_SCHEMAS:
            result[key] = self.rewrite(result[key])
        if result.get("items") is False:  # A tuple's, which the grammar closes anyway.
            del result["items"]
        if isinstance(required := result.get("required"), list):  # The grammar has only listed properties.
            listed = result.get("properties", {})
            result["properties"] = {**listed, **{name: {} for name in required if name not in listed}}
        if isinstance(properties := result.get("properties"), Mapping):
            result["properties"] = {k: self.rewrite(v) for k, v in properties.items() if v is not False}
        if "$ref" in result:
            result["$ref"] = f"#/$defs/{self._define(str(result['$ref']))}"
        if "pattern" in result:
            pattern = _plain_pattern(str(result.pop("pattern")))
            if pattern:
                result["pattern"] = pattern
        return result

    def _define(self, reference: str) -> str:
        if reference not in self._names:
            word = re.sub("[^A-Za-z]", "", reference.split("/")[-1]) or "Root"
            name = self._names[reference] = f"{word}_{self._number}_{len(self._names) + 1}"
            self.definitions[name] = self.rewrite(self._resolve(reference))
        return self._names[reference]

    def _resolve(self, reference: str) -> Any:
        found = resolve_reference(self._root, reference)
        if found is None:
            raise SettingError(f"A schema refers to {reference!r}, which is not in it. Add it under $defs.")
        return found


def _plain_pattern(pattern: str) -> str | None:
    """An anchored pattern without shorthands, all of whose matches fit this one. None if there is none."""
    branches: list[list[str]] = [[]]
    depth = 0
    for piece in _PIECE.findall(pattern):
        if piece.startswith("("):
            depth += 1
        elif piece == ")":
            depth -= 1
        if piece == "|" and not depth:
            branches.append([])
        else:
            branches[-1].append(piece)
    plain = []
    for pieces in branches:
        pieces = pieces[1:] if pieces[:1] == ["^"] else [".", "*", *pieces]
        pieces = pieces[:-1] if pieces[-1:] == ["$"] else [*pieces, ".", "*"]
        translated = [_plain_piece(piece) for piece in pieces]
        if not all(translated):
            return None
        plain.append("".join(translated))
    return f"^({'|'.join(plain)})$" if len(plain) > 1 else f"^{plain[0]}$"


def _plain_piece(piece: str) -> str:
    """Translate one piece of a pattern. It is empty for what a grammar cannot say, such as a lookahead."""
    if piece == ".":
        return f"[^{_NEED_ESCAPES}]"
    if piece.lower() in _SHORTHANDS:
        piece = f"[^{piece.lower()}]" if piece.isupper() else f"[{piece}]"
    if piece.startswith("[") and len(piece) > 2:
        is_negated = piece.startswith("[^")
        inside = piece[1:-1].removeprefix("^")
        members = re.findall(r"\\x\w\w|\\u\w{4}|\\.|.", inside, re.DOTALL)
        plain = [_plain_member(member) for member in members]
        allowed = f"[^{_NEED_ESCAPES}{''.join(plain)}]" if is_negated else f"[{''.join(plain)}]"
        return allowed if all(plain) and _is_safe(allowed) else ""
    if piece.startswith("(?"):
        return "(" if piece[-1] in ":>" else ""
    if piece.startswith("\\"):
        return "" if piece[1:].isalnum() or piece[1:] in '"\\' else f"[{_plain_member(piece)}]"
    return "" if piece in '^$"' else piece[0]  # A grammar has no lazy repeats, and needs none.


def _is_safe(character_class: str) -> bool:
    """Whether a character class matches nothing that JSON would have to escape."""
    try:
        return not re.search(character_class, '"\\\n\r\t')
    except re.error:
        return False


def _plain_member(member: str) -> str:
    """Translate one member of a character class. It is empty for an escape that a grammar lacks."""
    if member in _SHORTHANDS:
        return _SHORTHANDS[member]
    if len(member) != 2 or member in (r"\n", r"\r", r"\t"):
        return member
    escaped = member.removeprefix("\\")
    return "" if escaped.isalnum() else rf"\u{ord(escaped):04X}"
