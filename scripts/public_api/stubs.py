"""Writes a package's public names as stubs, and finds what broke between two sets of stubs."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import griffe
from griffe import ParameterKind

from .surface import Surface

_WIDTH = 110
_DECORATORS = ("classmethod", "staticmethod", "abstractmethod")
_FIELDS_AS = {
    "typing.NamedTuple": ParameterKind.positional_or_keyword,
    "pydantic.BaseModel": ParameterKind.keyword_only,
}
_STARS: dict[ParameterKind | None, str] = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}


def write_stubs(surface: Surface, package: str) -> str:
    """The package's public modules, each under a line `# module PATH`."""
    blocks = []
    for module, exports in surface.exports.items():
        if module.partition(".")[0] != package:
            continue
        lines, definitions = [f"# module {module}"], []
        for export in exports:
            if (home := surface.home(export.target)) and home is not export:
                renamed = f" as {export.name}" if export.name != home.name else ""
                lines.append(f"from {home.module} import {home.name}{renamed}")
            else:
                definitions.append("\n".join(_define(surface, export.name, export.target, "")))
        blocks.append("\n\n".join(["\n".join(lines), *definitions]))
    return "\n\n\n".join(blocks) + "\n"


def _define(surface: Surface, name: str, target: griffe.Object, indent: str) -> Iterator[str]:
    if isinstance(target, griffe.Class):
        bases, members = ", ".join(surface.bases(target)), surface.members(target)
        if made := _implied_constructor(surface, target):
            members.setdefault("__init__", made)
        yield f"{indent}class {name}{f'({bases})' if bases else ''}:{'' if members else ' ...'}"
        for each in sorted(members, key=lambda each: (not members[each].is_attribute, each)):
            yield from _define(surface, each, members[each], indent + "    ")
    elif isinstance(target, griffe.Function):
        yield from (f"{indent}@{label}" for label in _DECORATORS if label in target.labels)
        start = f"{indent}{'async ' if 'async' in target.labels else ''}def {name}("
        parameters, end = [*_parameters(surface, target)], f") -> {target.returns or 'Any'}: ..."
        if len(line := start + ", ".join(parameters) + end) <= _WIDTH:
            yield line
        else:
            yield from (start, *(f"{indent}    {each}," for each in parameters), indent + end)
    elif isinstance(target, griffe.Attribute):
        # An instance's value is not the API's, and a version is meant to go up.
        is_held = {"module-attribute", "class-attribute"} & target.labels and not name.endswith("VERSION")
        value = _constant(surface, target.value) if is_held else None
        annotation = f": {target.annotation}" if target.annotation else ""
        yield f"{indent}{name}{annotation}" + (f" = {value or '...'}" if value or not annotation else "")


def _implied_constructor(surface: Surface, cls: griffe.Class) -> griffe.Function | None:
    """Of a named tuple or a pydantic model. Griffe makes a dataclass's itself."""
    lineage = [cls, *cls.mro()]
    kinds = [_FIELDS_AS[base] for each in lineage for base in surface.bases(each) if base in _FIELDS_AS]
    if not kinds:
        return None
    fields = {
        name: griffe.Parameter(name, kind=kinds[0], default=field.value)
        for each in reversed(lineage)
        for name, field in each.members.items()
        if isinstance(field, griffe.Attribute) and field.annotation and "instance-attribute" in field.labels
    }
    instance = griffe.Parameter("self", kind=ParameterKind.positional_or_keyword)
    return griffe.Function(
        "__init__", parameters=griffe.Parameters(instance, *fields.values()), returns="None"
    )


def _parameters(surface: Surface, function: griffe.Function) -> Iterator[str]:
    last = None
    for parameter in _unpacked(surface, function):
        kind = parameter.kind
        if last is ParameterKind.positional_only and kind is not last:
            yield "/"
        if kind is ParameterKind.keyword_only and last not in (kind, ParameterKind.var_positional):
            yield "*"
        text = f"{_STARS.get(kind, '')}{parameter.name}"
        text += f": {parameter.annotation}" if parameter.annotation else ""
        if parameter.default is not None and kind not in _STARS:
            # A private name may change, so only its value counts.
            default = _constant(surface, parameter.default) or str(parameter.default)
            text += f" = {'...' if default.startswith('_') else default}"
        yield text
        last = kind
    if last is ParameterKind.positional_only:
        yield "/"


def _unpacked(surface: Surface, function: griffe.Function) -> Iterator[griffe.Parameter]:
    """The public parameters, with the keys of a private TypedDict in place of `**options: Unpack[...]`."""
    for parameter in function.parameters:
        if parameter.name.startswith("_"):
            continue
        hint = parameter.annotation
        keys = None
        if isinstance(hint, griffe.ExprSubscript) and str(hint.left) == "Unpack":
            keys = surface.find(hint.slice)
        if not isinstance(keys, griffe.Class) or surface.home(keys):
            yield parameter
            continue
        for name, key in sorted(keys.all_members.items()):
            hint = getattr(key, "annotation", None)
            yield griffe.Parameter(name, annotation=hint, kind=ParameterKind.keyword_only, default="...")


def _constant(surface: Surface, value: str | griffe.Expr | None) -> str | None:
    """The value's text if it is made of literals or is a `Literal` type, also behind a name."""
    if isinstance(named := surface.find(value), griffe.Attribute) and named.parent and named.parent.is_module:
        return _constant(surface, named.value)
    if value is None:
        return None
    text = str(value)
    has_names = any(isinstance(node, ast.Name) for node in ast.walk(ast.parse(text)))
    return text if text.startswith("Literal[") or not has_names else None


def find_breaks(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """What a program that was written against the `old` stubs could no longer do."""
    old_modules, new_modules = _read(old), _read(new)
    for path, module in old_modules.items():
        if path not in new_modules:
            yield f"{path}: Public module was removed"
            continue
        for breakage in griffe.find_breaking_changes(module, new_modules[path]):
            yield _explain(breakage)
        yield from _further_breaks(module, new_modules[path])


def find_additions(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The modules, names, members and parameters that only the `new` stubs have."""
    old_paths, new_paths = (
        {path for module in _read(stubs).values() for path in _paths(module, module.path)}
        for stubs in (old, new)
    )
    added = new_paths - old_paths
    return sorted(path for path in added if re.sub(r"[.(][^.(]*$", "", path) not in added - {path})


def _read(stubs: Mapping[str, str]) -> dict[str, griffe.Module]:
    collection, modules = griffe.ModulesCollection(), dict[str, griffe.Module]()
    for text in stubs.values():
        for path, code in re.findall(r"^# module (\S+)\n(.*?)(?=^# module |\Z)", text, re.M | re.S):
            above, _, name = path.rpartition(".")
            parent = modules.get(above)
            module = griffe.visit(
                name, Path(f"{name}.pyi"), code, parent=parent, modules_collection=collection
            )
            for member in module.members.values():
                member.public = True  # Imported names too.
            module.public = False  # So that griffe compares it once, and not again as its parent's member.
            (parent or collection).set_member(name, module)
            modules[path] = module
    return modules


def _paths(owner: griffe.Object | griffe.Alias, path: str) -> Iterator[str]:
    yield path
    if isinstance(owner, griffe.Function):
        yield from (f"{path}({parameter.name})" for parameter in owner.parameters)
    elif not owner.is_alias:
        for name, member in owner.members.items():
            yield from _paths(member, f"{path}.{name}")


def _explain(breakage: griffe.Breakage) -> str:
    old, new, subject = breakage.old_value, breakage.new_value, breakage.obj.path
    if isinstance(parameter := old or new, griffe.Parameter):
        subject += f"({parameter.name})"
    is_default = breakage.kind is griffe.BreakageKind.PARAMETER_CHANGED_DEFAULT
    return f"{subject}: {breakage.kind.value}" + (
        f" from {old.default} to {new.default}" if is_default else ""
    )


def _further_breaks(old: griffe.Object, new: griffe.Object) -> Iterator[str]:
    """Those that griffe lets pass."""
    if isinstance(old, griffe.Function) and isinstance(new, griffe.Function):
        for label in ("async", "classmethod", "staticmethod"):
            if label in old.labels ^ new.labels:
                yield f"{old.path}: It {'became' if label in new.labels else 'is no longer'} {label}"
        for parameter in old.parameters:  # To griffe, `**options` takes any keyword.
            if parameter.kind is ParameterKind.keyword_only and parameter.name not in new.parameters:
                yield f"{old.path}({parameter.name}): {griffe.BreakageKind.PARAMETER_REMOVED.value}"
    elif isinstance(old, griffe.Attribute) and isinstance(new, griffe.Attribute):
        if _values(old) - _values(new):
            yield f"{old.path}: Value was changed from {old.value} to {new.value}"
    elif isinstance(old, griffe.Class) and isinstance(new, griffe.Class):
        for base in sorted(_ancestors(old) - _ancestors(new)):
            yield f"{old.path}: It is no longer a {base}"
        for name in sorted(_abstract_methods(new) - _abstract_methods(old)):
            yield f"{old.path}.{name}: Subclasses must now write it"
    old_members, new_members = _members(old), _members(new)
    for name in old_members.keys() & new_members.keys():
        yield from _further_breaks(old_members[name], new_members[name])


def _values(attribute: griffe.Attribute) -> set[str]:
    """A `Literal` may gain values."""
    value = attribute.value
    if isinstance(value, griffe.ExprSubscript):
        return {str(each) for each in getattr(value.slice, "elements", [value.slice])}
    return {str(value)} - {"None" if value is None else "..."}


def _ancestors(cls: griffe.Class) -> set[str]:
    return {str(base).rpartition(".")[2] for each in (cls, *cls.mro()) for base in each.bases}


def _abstract_methods(cls: griffe.Class) -> set[str]:
    return {
        name
        for name, member in _members(cls).items()
        if isinstance(member, griffe.Function)
        and any(str(each.value) == "abstractmethod" for each in member.decorators)
    }


def _members(owner: griffe.Object) -> dict[str, griffe.Object]:
    """The definitions behind its own, imported and inherited names."""
    return {
        name: member.final_target if isinstance(member, griffe.Alias) else member
        for name, member in owner.all_members.items()
        if not member.is_module
    }
