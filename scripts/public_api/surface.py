"""Finds the public names in the source.

A module is public if no part of its path starts with `_`. Its public names are those in `__all__`, and
those imported as `X as X`, which is how a lazy export stays out of `import *`.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import griffe

_PACKAGES = ("*/src/*/__init__.py", "*/*/src/*/__init__.py")
_MACHINERY = {
    "__get_pydantic_core_schema__",
    "__getattr__",
    "__init_subclass__",
    "__post_init__",
    "__reduce__",
    "__repr__",
    "model_config",
}


@dataclass(frozen=True, eq=False)
class Export:
    """One public name of one module."""

    module: str
    name: str
    target: griffe.Object
    hops: int
    """How many imports and assignments lie between the name and the definition."""

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}"


class Surface:
    """The public modules and names of every package in a checkout."""

    def __init__(self, checkout: Path) -> None:
        self.folders = sorted(
            (file.parent for pattern in _PACKAGES for file in checkout.glob(pattern)), key=lambda f: f.name
        )
        loader = griffe.GriffeLoader(search_paths=[f.parent for f in self.folders], allow_inspection=False)
        for folder in self.folders:
            loader.load(folder.name, try_relative_path=False)
        self._collection = loader.modules_collection
        self.modules = {
            module.path: module
            for folder in self.folders
            for module in _public_modules(self._collection[folder.name])
        }
        self.exports = {
            path: [self._follow(module, name) for name in _exported_names(module)]
            for path, module in self.modules.items()
        }
        self._homes: dict[str, Export] = {}
        for export in sorted(self, key=lambda export: (export.hops, len(export.module), export.path)):
            self._homes.setdefault(export.target.path, export)

    def __iter__(self) -> Iterator[Export]:
        return (export for exports in self.exports.values() for export in exports)

    def home(self, target: griffe.Object) -> Export | None:
        """Of an object's public names, the one nearest to its definition. It is described only there."""
        return self._homes.get(target.path)

    def find(self, expression: str | griffe.Expr | None) -> griffe.Object | None:
        """What a name refers to, if one of our packages defines it."""
        if not isinstance(expression, griffe.ExprName | griffe.ExprAttribute):
            return None
        try:
            found = self._collection.get_member(expression.canonical_path)
            return found.final_target if found.is_alias else found  # type: ignore[no-any-return]
        except (KeyError, griffe.AliasResolutionError):
            return None

    def bases(self, cls: griffe.Class) -> list[str]:
        """The nearest ancestors that are public or another library's."""
        paths = []
        for base in cls.bases:
            base = base.left if isinstance(base, griffe.ExprSubscript) else base
            found = self.find(base)
            if not isinstance(found, griffe.Class):
                paths.append(base if isinstance(base, str) else base.canonical_path)
            elif home := self.home(found):
                paths.append(home.path)
            else:
                paths += self.bases(found)
        return list(dict.fromkeys(paths))

    def members(self, cls: griffe.Class) -> dict[str, griffe.Object]:
        """The public members that a class defines or has from a private base. A public base lists its own."""
        lineage = [cls, *cls.mro()]
        listed = {each.path for base in lineage[1:] if self.home(base) for each in (base, *base.mro())}
        nearest: dict[str, tuple[griffe.Class, griffe.Object | griffe.Alias]] = {}
        for owner in lineage:
            for name, member in owner.members.items():
                nearest.setdefault(name, (owner, member))
        return {
            name: self._definition(member)
            for name, (owner, member) in nearest.items()
            if owner.path not in listed and isinstance(member, griffe.Object) and _is_public(member)
        }

    def undocumented(self) -> Iterator[tuple[str, griffe.Object]]:
        """Yield each public module, name and method that has no docstring.

        A class's docstring covers its fields and special methods, and a base's covers an override.
        """
        yield from ((path, module) for path, module in self.modules.items() if not module.docstring)
        for export in self:
            target = export.target
            if self.home(target) is not export:
                continue
            if not target.docstring:
                yield export.path, target
            if isinstance(target, griffe.Class):
                for name, member in self.members(target).items():
                    versions = [
                        member,
                        *(each.members[name] for each in target.mro() if name in each.members),
                    ]
                    is_code = not member.is_attribute or "property" in member.labels
                    if is_code and not member.is_special and not any(each.docstring for each in versions):
                        yield f"{export.path}.{name}", member

    def _definition(self, member: griffe.Object) -> griffe.Object:
        """The function behind a member such as `aput = put`, or else the member."""
        if (
            isinstance(member, griffe.Attribute)
            and "class-attribute" in member.labels
            and not member.annotation
        ):
            found = self.find(member.value)
            return found if isinstance(found, griffe.Function) else member
        return member

    def _follow(self, module: griffe.Module, name: str) -> Export:
        """Follow an exported name through imports and assignments to its definition."""
        found = module.members.get(name)
        hops = 0
        while found is not None:
            hops += 1
            if isinstance(found, griffe.Alias):
                try:
                    found = self._collection.get_member(found.target_path)
                except KeyError:
                    break
            elif isinstance(found, griffe.Attribute) and (same := self.find(found.value)):
                found = same
            else:
                return Export(module.path, name, found, hops)
        raise LookupError(
            f"{module.path} exports {name}, which no package here defines. "
            "If it is loaded lazily, also import it under TYPE_CHECKING."
        )


def _public_modules(module: griffe.Module) -> Iterator[griffe.Module]:
    yield module
    for name, member in sorted(module.members.items()):
        if isinstance(member, griffe.Module) and not name.startswith("_"):
            yield from _public_modules(member)


def _exported_names(module: griffe.Module) -> list[str]:
    nodes = ast.walk(ast.parse(module.source))
    explicit = {node.name for node in nodes if isinstance(node, ast.alias) and node.asname == node.name}
    return sorted({*map(str, module.exports or ()), *explicit})


def _is_public(member: griffe.Object) -> bool:
    if member.name in _MACHINERY:
        return False
    if member.is_special:
        return member.is_function
    if "abstractmethod" in member.labels:  # Every subclass has to name it.
        return True
    return not member.name.startswith(("_", "test_"))  # A conformance suite's tests may come and go.
