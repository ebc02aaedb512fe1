"""JSON Schemas, which never make the control plane fetch anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from .._errors import GovernanceError
from .._records import Json

# The validator's messages for these quote the names of fields, and no value.
_ABOUT_FIELDS = ("required", "dependentRequired", "additionalProperties", "unevaluatedProperties")
_ABOUT_THE_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


@dataclass(frozen=True)
class Schema:
    """A JSON Schema, or a part of one, that can follow its references. Use it inside `usable_schemas`."""

    contents: Any
    _resolver: Any
    _validator: Any

    @classmethod
    def of(cls, contents: Json) -> Schema:
        """Wrap a whole schema. Its registry is empty, so a reference can lead only into the schema itself."""
        from jsonschema import Draft202012Validator
        from referencing import Registry
        from referencing.jsonschema import DRAFT202012

        resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(contents))
        return cls(contents, resolver, Draft202012Validator(contents, registry=Registry()))

    @property
    def keywords(self) -> dict[str, Any]:
        """Its keywords with their settings. The schemas `true` and `false` have none."""
        return self.contents if isinstance(self.contents, dict) else {}

    @property
    def types(self) -> list[str]:
        names = self.keywords.get("type", [])
        return [names] if isinstance(names, str) else list(names)

    def accepts(self, value: Any) -> bool:
        return bool(self._validator.evolve(schema=self.contents).is_valid(value))

    def holds(self, keyword: str, value: Any) -> bool:
        """Return whether the value passes this one of its keywords."""
        check = self._validator.VALIDATORS[keyword]
        return next(check(self._validator, self.keywords[keyword], value, self.contents), None) is None

    def listed(self, keyword: str) -> list[Schema]:
        """Return the schemas under a keyword that takes a list of them, or just one."""
        setting = self.keywords.get(keyword, [])
        parts = setting if isinstance(setting, list) else [setting]
        return [self._part(each) for each in parts]

    def named(self, keyword: str) -> dict[str, Schema]:
        """Return the schemas under a keyword such as `properties`, by name."""
        return {name: self._part(each) for name, each in self.keywords.get(keyword, {}).items()}

    def referred(self) -> list[Schema]:
        """Return the schemas that its `$ref` and `$dynamicRef` lead to."""
        references = [self.keywords[each] for each in ("$ref", "$dynamicRef") if each in self.keywords]
        targets = [self._resolver.lookup(each) for each in references]
        if not all(isinstance(each.contents, dict | bool) for each in targets):
            raise _unusable()
        return [replace(self, contents=each.contents, _resolver=each.resolver) for each in targets]

    def describing(self, key: str | int) -> list[Schema]:
        """Return the schemas that it has for an object's field, or for a list's item."""
        if isinstance(key, int):
            return self.listed("prefixItems")[key : key + 1] or self.listed("items")
        found = [each for pattern, each in self.named("patternProperties").items() if re.search(pattern, key)]
        if key in self.keywords.get("properties", ()):
            found.append(self._part(self.keywords["properties"][key]))
        return found or self.listed("additionalProperties")

    def in_place(self) -> list[Schema]:
        """Return this schema and its parts that are about the same value, and not a field or an item."""

        def parts_of(schema: Schema) -> list[Schema]:
            parts = [each for keyword in _ABOUT_THE_SAME_VALUE for each in schema.listed(keyword)]
            return [*parts, *schema.named("dependentSchemas").values()]

        return self._reach(parts_of)

    def throughout(self) -> list[Schema]:
        """Return this schema and all of its parts."""
        from referencing.jsonschema import DRAFT202012

        return self._reach(lambda schema: map(schema._part, DRAFT202012.subresources_of(schema.contents)))

    def check_references(self) -> None:
        """Refuse a reference that leads back to itself without entering a field or an item."""
        for part in self.throughout():
            for target in part.referred():
                if any(each.contents is part.contents for each in target.in_place()):
                    raise _unusable()

    def _reach(self, parts_of: Callable[[Schema], Iterable[Schema]]) -> list[Schema]:
        """Collect each schema once that `parts_of` or a reference leads to, starting with this one."""
        reached: dict[int, Schema] = {}
        waiting = [self]
        while waiting:
            schema = waiting.pop()
            if id(schema.contents) not in reached:
                reached[id(schema.contents)] = schema
                waiting += [*parts_of(schema), *schema.referred()]
        return list(reached.values())

    def _part(self, contents: Any) -> Schema:
        from referencing.jsonschema import DRAFT202012

        resolver = self._resolver.in_subresource(DRAFT202012.create_resource(contents))
        return Schema(contents, resolver, self._validator)


@contextmanager
def usable_schemas() -> Iterator[None]:
    """Turn a reference that can't be followed into a refusal."""
    from referencing.exceptions import Unresolvable

    try:
        yield
    except (Unresolvable, RecursionError):
        raise _unusable() from None


def _unusable() -> GovernanceError:
    return GovernanceError(
        "A schema has a $ref that is endless, or not inside that schema. An admin must replace it.",
        "SCHEMA_UNUSABLE",
    )


def check_schema(schema: Json, subject: str) -> None:
    """Refuse a schema that is not valid, or whose references can't be followed."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise GovernanceError(
            f"The schema of {subject} is wrong at {error.json_path}: {error.message}"
        ) from None
    with usable_schemas():
        Schema.of(schema).check_references()


def misfit(value: Json, schema: Json) -> str | None:
    """Say where the value breaks the schema, if it does. This names no value, as the audit log keeps it."""
    from jsonschema import Draft202012Validator
    from referencing import Registry

    with usable_schemas():
        errors = list(islice(Draft202012Validator(schema, registry=Registry()).iter_errors(value), 3))
    return ", and ".join(map(_describe, errors)) or None


def _describe(error: Any) -> str:
    """Say which rule a validation error is about, without quoting the value."""
    # An optional object is an anyOf, whose branches know the field.
    about_field = next((each for each in (error, *error.context) if each.validator in _ABOUT_FIELDS), None)
    if about_field:
        return f"{'/'.join(map(str, about_field.absolute_schema_path))} says: {about_field.message[:200]}"
    return f"{'/'.join(map(str, error.schema_path))} is {str(error.validator_value)[:200]}"
