"""Describes the Python API as facts about its names, each of which a program may rely on."""

import ast
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import griffe
from griffe import ParameterKind

from .surface import Surface

EXISTS = "exists"
REQUIRES = "requires "
"""Starts a fact that asks something of a program. Such a fact may go but not come, unlike all others."""

_FIELDS_AS = {
    "typing.NamedTuple": ParameterKind.positional_or_keyword,
    "pydantic.BaseModel": ParameterKind.keyword_only,
}
_POSITIONAL = (ParameterKind.positional_only, ParameterKind.positional_or_keyword)
_VARIADIC = {ParameterKind.var_positional: "arguments", ParameterKind.var_keyword: "keywords"}


class Fact(NamedTuple):
    """One thing that holds of a name, a command or a route, and that a program may rely on."""

    subject: str
    """Such as `agentcore.ChatAgent.chat(thread)`, `agentcore chat --db` or `GET /v1/models`."""
    claim: str


class Scope(Protocol):
    """Which subjects to describe."""

    def has(self, subject: str, *words: str) -> bool:
        """Whether to describe the subject, which a page would show by these words."""

    def has_member(self, subject: str, name: str) -> bool:
        """The same for a class's member."""

    def expands(self, subject: str, target: griffe.Object) -> bool:
        """Whether to describe the target under this subject, which may be one of several ways to it."""


class PythonApi:
    """Iterates over the facts of every package's public names that are in the scope."""

    def __init__(self, surface: Surface, scope: Scope) -> None:
        self.surface = surface
        self.scope = scope
        self._queued_classes: list[tuple[str, griffe.Class]] = []

    def __iter__(self) -> Iterator[Fact]:
        for export in sorted(self.surface, key=lambda export: (len(export.module), export.path)):
            module = export.module
            if self.scope.has(module, *module.split(".")) and self.scope.has(export.path, export.name):
                yield from (Fact(module, EXISTS), Fact(export.path, EXISTS))
                if self.scope.expands(export.path, export.target):
                    yield from self._describe(export.path, export.target)
        while self._queued_classes:
            self._queued_classes.sort(key=lambda each: _preference(each[0]), reverse=True)
            subject, cls = self._queued_classes.pop()
            if self.scope.expands(subject, cls):
                yield from self._describe_members(subject, cls)

    def _describe(self, subject: str, target: griffe.Object, *, is_member: bool = False) -> Iterator[Fact]:
        """Yield the facts of a class, a function or a value."""
        yield Fact(subject, EXISTS)
        if isinstance(target, griffe.Class):
            yield from self._describe_class(subject, target)
        elif isinstance(target, griffe.Function):
            yield Fact(subject, "is async" if "async" in target.labels else "is a plain function")
            if {"classmethod", "staticmethod"} & target.labels:
                yield Fact(subject, "needs no instance")
            parameters = list(target.parameters)
            if is_member and "staticmethod" not in target.labels:
                parameters = parameters[1:]  # Without self or cls.
            yield from self._describe_parameters(subject, target.name, parameters)
            self._queue_classes(f"{subject}()", target.returns)
        elif isinstance(target, griffe.Attribute):
            yield Fact(subject, "is a value")
            self._queue_classes(subject, target.annotation)
            # A version is meant to go up, and an instance's value is not the API's.
            if not is_member and not target.name.endswith("VERSION"):
                yield from (Fact(subject, f"may be {each}") for each in self._constants(target.value))

    def _describe_class(self, subject: str, cls: griffe.Class) -> Iterator[Fact]:
        """Yield the facts of a class: its bases, abstract methods, constructor and members."""
        yield Fact(subject, "is a class")
        lineage = [cls, *cls.mro()]
        for base in {base for each in lineage for base in self.surface.bases(each)}:
            name = base.split(".")[-1]
            if "." not in base or self.scope.has(subject, name):  # A built-in class, or one that is shown.
                yield Fact(subject, f"is a {name}")
        members = self._members(cls)
        for name, member in members.items():
            if "abstractmethod" in member.labels:
                yield Fact(subject, f"{REQUIRES}subclasses to write {name}")
        if isinstance(constructor := members.get("__init__"), griffe.Function):
            yield from self._describe_parameters(subject, cls.name, list(constructor.parameters)[1:])
        else:
            yield from self._describe_parameters(subject, cls.name, self._fields(lineage))
        yield from self._describe_members(subject, cls)

    def _members(self, cls: griffe.Class) -> dict[str, griffe.Object]:
        lineage = reversed([cls, *cls.mro()])
        return {name: member for each in lineage for name, member in self.surface.members(each).items()}

    def _describe_members(self, subject: str, cls: griffe.Class) -> Iterator[Fact]:
        for name, member in self._members(cls).items():
            if name != "__init__" and self.scope.has_member(f"{subject}.{name}", name):
                yield from self._describe(f"{subject}.{name}", member, is_member=True)

    def _queue_classes(self, subject: str, annotation: str | griffe.Expr | None) -> None:
        """Queue an annotation's classes to be described: a page may use their members and never name them."""
        if not isinstance(annotation, griffe.Expr):
            return
        for part in annotation.iterate(flat=True):
            if isinstance(cls := self.surface.find(part), griffe.Class):
                self._queued_classes.append((subject, cls))

    def _fields(self, lineage: list[griffe.Class]) -> list[griffe.Parameter]:
        """The parameters of a named tuple or a pydantic model. Griffe writes a dataclass's itself."""
        bases = [base for each in lineage for base in self.surface.bases(each) if base in _FIELDS_AS]
        if not bases:
            return []
        fields = {
            name: griffe.Parameter(name, kind=_FIELDS_AS[bases[0]], default=field.value)
            for each in reversed(lineage)
            for name, field in each.members.items()
            if isinstance(field, griffe.Attribute)
            and field.annotation
            and "instance-attribute" in field.labels
        }
        return list(fields.values())

    def _describe_parameters(
        self, owner: str, name: str, parameters: list[griffe.Parameter]
    ) -> Iterator[Fact]:
        """Yield the facts of the parameters of `owner`, which a page would call `name`."""
        for position, parameter in enumerate(self._unpacked(parameters), 1):
            if parameter.kind in _VARIADIC:
                yield Fact(owner, f"takes any {_VARIADIC[parameter.kind]}")
                continue
            is_positional = parameter.kind in _POSITIONAL
            if is_positional:
                yield Fact(owner, f"takes argument {position}")
            if parameter.default is None:
                yield Fact(owner, REQUIRES + (f"argument {position}" if is_positional else parameter.name))
            subject = f"{owner}({parameter.name})"
            has_name = parameter.kind is not ParameterKind.positional_only
            if not (has_name and self.scope.has(subject, name, parameter.name)):
                continue
            yield Fact(subject, EXISTS)
            if is_positional:
                yield Fact(subject, f"is argument {position}")
            yield from (Fact(subject, f"defaults to {each}") for each in self._constants(parameter.default))
            self._queue_classes(subject, parameter.annotation)

    def _unpacked(self, parameters: list[griffe.Parameter]) -> Iterator[griffe.Parameter]:
        """The public parameters, with the keys of a TypedDict in place of `**options: Unpack[...]`."""
        for parameter in parameters:
            hint = parameter.annotation
            keys = None
            if isinstance(hint, griffe.ExprSubscript) and str(hint.left) == "Unpack":
                options = hint.slice
                keys = self.surface.find(
                    options.left if isinstance(options, griffe.ExprSubscript) else options
                )
            if keys:
                for key in keys.all_members:
                    yield griffe.Parameter(key, kind=ParameterKind.keyword_only, default="...")
            elif not parameter.name.startswith("_"):
                yield parameter

    def _constants(self, value: str | griffe.Expr | None) -> list[str]:
        """The value if it is made of literals, or each value of a `Literal` type, also behind a name."""
        named = self.surface.find(value)
        if isinstance(named, griffe.Attribute) and named.parent and named.parent.is_module:
            return self._constants(named.value)
        if isinstance(value, griffe.ExprSubscript) and str(value.left) == "Literal":
            return [str(each) for each in getattr(value.slice, "elements", [value.slice])]
        if value is None or value == "...":
            return []
        has_names = any(isinstance(node, ast.Name) for node in ast.walk(ast.parse(str(value))))
        return [] if has_names else [str(value)]


def _preference(subject: str) -> tuple[bool, bool, int, str]:
    """Sorts the ways to a class: the core's first, a result before an argument, and then the shortest."""
    is_argument = subject.count("(") > subject.count("()")
    return not subject.startswith("agentcore."), is_argument, len(subject), subject
