"""Which tables and columns a model's own SQL may name.

On the real database, an authorizer can't tell a statement's own reads from those that a view or a full-text
index makes for it, nor a view from a WITH clause of the same name. So the statement is first compiled against
an empty stand-in, in which views are plain tables and unlisted tables don't exist. Every read that the
authorizer sees there is the statement's own.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from agentcore import SettingError, ToolError

from ._catalog import Column, Relation, columns_used, fold, quote, relations
from ._connection import ROW_WRITES, authorize
from ._key_value import KEY_VALUE_TABLES
from ._tokens import QUOTED_OR_COMMENT, tokenize, unquote

if TYPE_CHECKING:
    from sqlite_utils import Database

Tables = Sequence[str] | Mapping[str, Sequence[str] | str]

# These use columns without telling the authorizer. A hexadecimal number needs no space before a keyword.
_UNREPORTED = re.compile(r"\b(?:0x[0-9a-f]+)?(natural|using|indexed)\b", re.I | re.A)
_SCHEMAS = {"sqlite_master", "sqlite_temp_master"}
_JSON_TABLES = {"json_each", "json_tree", "jsonb_each", "jsonb_tree"}


class Allowlist:
    """The tables and columns that the `tables` setting opens to the model's own SQL.

    Without that setting, everything is open but the key-value tools' tables.
    """

    def __init__(self, tables: Tables | None) -> None:
        self._is_open = tables is None
        if not isinstance(tables, Mapping):
            tables = dict.fromkeys([tables] if isinstance(tables, str) else tables or (), "*")
        self._columns: dict[str, set[str] | None] = {}
        """The listed columns of each table, where None stands for all of them."""
        for table, columns in tables.items():
            if not columns or (isinstance(columns, str) and columns != "*"):
                raise SettingError(f"In tables, give {table!r} a list of columns, or '*' for all of them.")
            self._columns[fold(table)] = None if columns == "*" else set(map(fold, columns))

    def visible(self, database: Database) -> dict[str, Relation]:
        """The tables and views that the model may use."""
        return {
            name: relation
            for name, relation in relations(database).items()
            if (self._is_open or name in self._columns) and name not in KEY_VALUE_TABLES
        }

    def _hides(self, table: str, column: str) -> bool:
        listed = self._columns.get(table)
        return listed is not None and column != "" and column not in listed

    def _shown(self, database: Database, relation: Relation) -> list[Column]:
        return [c for c in relation.columns(database) if not self._hides(fold(relation.name), fold(c.name))]

    def columns_in_reach(self, database: Database, sql: str) -> dict[str, list[str]]:
        """The columns that the model may use, of each table and view that a statement names."""
        named = {fold(unquote(token)) for token in tokenize(sql)}
        return {
            relation.name: [column.name for column in self._shown(database, relation)]
            for name, relation in self.visible(database).items()
            if name in named
        }

    def verify(self, database: Database, guarded: Mapping[str, str]) -> None:
        """Refuse a list that names what isn't there, or shows by one way what it hides by another.

        `guarded` has the tables that named queries guard, each with the name of such a query.
        """
        visible = self.visible(database)
        for name, listed in self._columns.items():
            if (relation := visible.get(name)) is None:
                offer = ", ".join(each.name for each in Allowlist(None).visible(database).values())
                raise SettingError(f"tables lists {name!r}, but the database has only: {offer}.")
            columns = {fold(column.name) for column in relation.columns(database)}
            if unknown := sorted((listed or columns) - columns):
                raise SettingError(
                    f"{name} has no column {unknown[0]!r}. It has: {', '.join(sorted(columns))}."
                )
            if relation.module and listed not in (None, columns):
                raise SettingError(
                    f"A search of {name} reaches all its columns. List it whole, or not at all."
                )
            shown = ", ".join(quote(column.name) for column in self._shown(database, relation))
            for table, column in sorted(columns_used(database, f"select {shown} from {quote(name)}", {})):
                if table in guarded:
                    raise SettingError(
                        f"Listing {name} in tables would let free SQL read every row of {table}, which the "
                        f"query {guarded[table]} reads under the request's context. Named queries need no "
                        "listing. If those rows are everyone's, list it in a toolset of its own."
                    )
                if table != name and self._hides(table, column):
                    raise SettingError(
                        f"{name} reads {table}.{column}, which tables hides. "
                        f"List that column, or leave out {name} or {table}."
                    )

    def describe(self, database: Database, relation: Relation) -> str:
        """Return a relation's CREATE statement, as the model may see it.

        Under a list it is written anew, as the real one may name what is hidden.
        """
        if self._is_open:
            return f"{relation.sql};"
        columns = self._shown(database, relation)
        parts = [f"{quote(column.name)} {column.type}".strip() for column in columns]
        keys = [column for column in relation.columns(database) if column.is_key]
        if keys and all(key in columns for key in keys):
            parts.append(f"PRIMARY KEY ({', '.join(quote(key.name) for key in keys)})")
        links = database.execute(f"pragma foreign_key_list({quote(relation.name)})")
        for _, _, other, column, target, *_ in links:
            hides_source = self._hides(fold(relation.name), fold(column))
            hides_target = fold(other) not in self._columns or self._hides(fold(other), fold(target or ""))
            if not (hides_source or hides_target):
                suffix = f" ({quote(target)})" if target else ""
                parts.append(f"FOREIGN KEY ({quote(column)}) REFERENCES {quote(other)}{suffix}")
        using = f" USING {relation.module}" if relation.module else ""
        return f"CREATE {relation.kind} {quote(relation.name)}{using} ({', '.join(parts)});"

    def check_statement(self, database: Database, sql: str) -> None:
        """Raise unless the model's statement keeps to the list."""
        if self._is_open and KEY_VALUE_TABLES.isdisjoint(relations(database)):
            return
        if not self._is_open:
            _refuse_unreported_keywords(sql)
        visible = self.visible(database)
        refusals: list[str] = []
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as stand_in:
            unlisted = _copy_schema(stand_in, database, visible.values()) - visible.keys() - _JSON_TABLES

            def judge(
                action: int, first: str | None, second: str | None, schema: str | None, via: str | None
            ) -> int:
                """The stand-in's authorizer. SQLite passes on no reason, so it notes one in `refusals`."""
                table = fold(first or "")
                column = fold(second or "")
                if action == sqlite3.SQLITE_PRAGMA:
                    refusals.append("PRAGMA is not allowed here. Use sqlite_schema.")
                elif action != sqlite3.SQLITE_READ and action not in ROW_WRITES:
                    return authorize(action, first, second, schema, via)
                elif action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_DELETE) and table in _SCHEMAS:
                    return sqlite3.SQLITE_DENY  # CREATE and DROP begin so. The tool says what it does take.
                elif table in unlisted or table.startswith(("sqlite_", "pragma_")):
                    refusals.append(f"That statement is not allowed, as it uses {first}. See sqlite_schema.")
                elif action == sqlite3.SQLITE_INSERT and self._columns.get(table):
                    refusals.append(f"Rows can't be added to {first}, as only some of its columns are open.")
                elif self._hides(table, column):
                    offer = ", ".join(sorted(self._columns[table] or ()))
                    refusals.append(f"Of {first}, only these columns are allowed: {offer}. Name them, not *.")
                return sqlite3.SQLITE_DENY if refusals else sqlite3.SQLITE_OK

            stand_in.set_authorizer(judge)
            try:
                stand_in.execute(f"explain {sql}")
            except sqlite3.Error:
                if refusals:
                    raise ToolError(refusals[0]) from None
                raise


def _refuse_unreported_keywords(sql: str) -> None:
    if found := _UNREPORTED.search(QUOTED_OR_COMMENT.sub(" ", sql)):
        raise ToolError(f"{found[1].upper()} is not allowed here. Join with ON, and name no index.")


def _copy_schema(stand_in: sqlite3.Connection, database: Database, visible: Collection[Relation]) -> set[str]:
    """Make empty copies of these tables, and return every name that a statement could read there."""
    # Virtual tables come first, as they make tables of their own.
    for relation in sorted(visible, key=lambda each: not each.module):
        name = quote(relation.name)
        if not relation.is_view:
            indexes = "select sql from sqlite_master where type = 'index' and tbl_name = ? and sql not null"
            with suppress(sqlite3.Error):  # It may need a collation or a module that only its maker has.
                stand_in.execute(relation.sql)
                for (index,) in database.execute(indexes, [relation.name]).fetchall():
                    stand_in.execute(index)  # ON CONFLICT needs them.
        with suppress(sqlite3.Error):  # What can't be made stays out of reach.
            columns = ", ".join(quote(column.name) for column in relation.columns(database))
            stand_in.execute(f"create table if not exists {name} ({columns})")
            stand_in.execute(f"select * from {name}")  # A virtual table's first use runs SQL of its own.
    for function in _JSON_TABLES:
        with suppress(sqlite3.Error):
            stand_in.execute(f"select * from {function}('1')")
    names = stand_in.execute("select name from sqlite_master union select name from pragma_module_list")
    return {fold(name) for (name,) in names}
