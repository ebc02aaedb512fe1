"""Which classes the journal can store, and how a stored name finds its class again.

A name never makes the reader import a module of the writer's choosing, or call a function. It is looked
for among the registered types, the classes seen in this process, a fixed list, the names that `agentcore`
exports, and the modules that are already imported; and what it finds must be of a kind below.
"""

from __future__ import annotations

import dataclasses
import enum
import importlib
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from agentcore._contract.frozen import FrozenDict, FrozenList
from agentcore._contract.messages import Message, ToolCall, Usage
from agentcore._journal.values.attributes import native_bases, read_attributes, set_attributes, slots_of
from agentcore._journal.values.class_names import OUR_PACKAGES, class_name, names_of_module, seen_classes
from agentcore._journal.values.first_names import FIRST_NAMES
from agentcore._journal.values.standard_types import STANDARD_TYPES, checked
from agentcore._kernel import KnowledgeBase
from agentcore._types.controls import Command, Interrupt, Overwrite, Reconciled, Send, UnknownEffect
from agentcore._types.timeouts import TimeoutPolicy
from agentcore.errors import JournalError, UnstorableValueError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False)
class StoredObject:
    """An object whose class is not imported, as it is stored. It saves back unchanged."""

    name: str
    data: Any


class _Form(NamedTuple):
    """How the instances of one class are stored, and under which name."""

    name: str
    dump: Callable[[Any], Any]
    load: Callable[[Any, Any], Any]  # takes the class, then the data


# langchain-core imports these on first use, so a program may well resume a thread before it has.
_LANGCHAIN_MODULES = {
    "langchain_core.documents.base",
    *(
        f"langchain_core.messages.{kind}"
        for kind in ("ai", "chat", "function", "human", "modifier", "system", "tool")
    ),
}

_STORED_NAMES = {first_name: name for name, first_name in FIRST_NAMES.items()}

_registered: dict[str, type] = {}
_own_forms: dict[type, _Form] = {}
"""Those of the core's own classes, which most records hold. A plain dict finds them fastest."""
_forms: weakref.WeakKeyDictionary[type, _Form] = weakref.WeakKeyDictionary()


def register_type(
    cls: type[T],
    *,
    name: str | None = None,
    dump: Callable[[T], Any] | None = None,
    load: Callable[[Any], T] | None = None,
    aliases: Iterable[str] = (),
) -> None:
    """Let checkpoints hold instances of `cls`, or find it under the names that it had before.

    `dump` gives storable data, and `load` turns that back. A dataclass, named tuple, enum or pydantic
    model needs neither. `name` is what is stored, "module:Class" by default; `aliases` are earlier ones.
    """
    name = name or class_name(cls)
    if dump is not None and load is not None:
        _forms[cls] = _Form(name, dump, lambda _, data: load(data))
    elif dump is None and load is None and (form := _form_by_kind(cls)):
        _forms[cls] = form._replace(name=name)
    else:
        raise TypeError(f"To store {cls.__qualname__}, give register_type both dump= and load=.")
    _registered.update(dict.fromkeys((name, *aliases), cls))
    if cls.__module__.startswith("agentcore."):
        _own_forms[cls] = _forms[cls]


def dump(value: object) -> list[Any]:
    """`[type name, data]`, where the data is closer to plain. The encoder does tuples and sets itself."""
    cls = type(value)
    if form := _own_forms.get(cls):
        return [form.name, form.dump(value)]
    if isinstance(value, StoredObject):
        return [value.name, value.data]
    form = _form(cls)
    if form is None:
        raise UnstorableValueError(
            f"{class_name(cls)} would not come back as itself. Store plain data, a dataclass or a pydantic "
            "model, or teach the journal with agentcore.checkpoint.register_type."
        )
    if form.name not in _registered and form.name not in STANDARD_TYPES:
        seen_classes[form.name] = cls
    return [form.name, form.dump(value)]


def load(name: str, data: Any) -> Any:
    """The object that `dump` described so. Raises JournalError if its class is not imported."""
    cls = find_class(name)
    if cls is None:
        raise _not_imported(current_name(name))
    form = _form(cls)
    if form is None:
        raise JournalError(f"A {name} was stored, and that name is now of a kind that cannot be.")
    return form.load(cls, data)


def current_name(name: str) -> str:
    """What a class that was stored under this name is stored under now."""
    return _STORED_NAMES.get(name, name)


def find_class(name: str) -> type | None:
    """The class that was stored under a name, or None if this process does not have it."""
    name = current_name(name)
    if cls := _registered.get(name) or seen_classes.get(name):
        return cls
    module, _, path = name.rpartition(":")
    if module in OUR_PACKAGES:
        return _find_ours(name)
    if name in STANDARD_TYPES or module in _LANGCHAIN_MODULES:
        module = module or "builtins"
        with suppress(ImportError):
            importlib.import_module(module)
    for each in names_of_module(module):
        found: Any = sys.modules.get(each)
        for attribute in path.split("."):
            # Not getattr: a module's __getattr__ may import, and a class's descriptor may run code.
            found = getattr(found, "__dict__", {}).get(attribute)
        if isinstance(found, type):
            return found
    return None


def _find_ours(name: str) -> type | None:
    """One of our own classes, in whichever of its package's modules it lives today."""
    package, _, attribute = name.partition(":")
    if package not in sys.modules:
        return None
    if package == "agentcore":
        with suppress(ImportError):
            getattr(sys.modules[package], attribute, None)  # It imports what it exports on first use.
    for module_name, module in sys.modules.copy().items():
        if module_name.partition(".")[0] == package:
            for cls in _classes_in(module, module_name):
                if class_name(cls) == name:
                    seen_classes[name] = cls
                    return cls
    return None


def _classes_in(holder: object, module_name: str, prefix: str = "") -> Iterator[type]:
    """Those that a module or a class defines, and those inside them."""
    for attribute, value in dict(getattr(holder, "__dict__", {})).items():
        if not isinstance(value, type) or value.__module__ != module_name:
            continue
        if value.__qualname__ == prefix + attribute:
            yield value
            yield from _classes_in(value, module_name, f"{value.__qualname__}.")


def _form(cls: type) -> _Form | None:
    form = _forms.get(cls)
    if form is None and (form := _form_by_kind(cls)):
        _forms[cls] = form
    return form


def _form_by_kind(cls: type) -> _Form | None:
    """How to store a class that nobody has registered, or None if it would not come back as itself."""
    name = class_name(cls)
    # Python moves standard classes between private modules, so they go by their public one.
    public_name = f"{cls.__module__.partition('.')[0]}:{cls.__qualname__}".removeprefix("builtins:")
    if public_name in STANDARD_TYPES:
        return _Form(public_name, *STANDARD_TYPES[public_name])
    if issubclass(cls, enum.Enum):
        return _Form(name, _dump_member, _load_member)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _Form(name, _dump_named_tuple, _load_named_tuple)
    natives = native_bases(cls)
    slots = slots_of(cls)
    if issubclass(cls, Exception) and all(base.__module__ == "builtins" for base in natives):
        return _Form(name, partial(_dump_exception, slots), partial(_load_exception, slots))
    if natives:
        return None  # Its fields would come back, but not what it holds.
    if hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_construct"):
        return None if slots else _Form(name, _dump_model, _load_model)
    if dataclasses.is_dataclass(cls):
        required = frozenset(field.name for field in dataclasses.fields(cls) if field.init)
        return _Form(name, partial(_dump_dataclass, slots, required), partial(_load_dataclass, slots))
    return None


def _dump_member(member: enum.Enum) -> Any:
    is_named = type(member).__members__.get(member.name or "") is member
    return member.name if is_named else [member.value]  # Flags combine into members without a name.


def _load_member(cls: type[enum.Enum], data: Any) -> enum.Enum:
    return cls[data] if isinstance(data, str) else cls(*checked(data, object))


def _dump_named_tuple(value: Any) -> dict[str, Any]:
    if attributes := read_attributes(value, {}):
        raise UnstorableValueError(
            f"a {class_name(type(value))} would lose its attribute {min(attributes)!r}. Make that a field."
        )
    return dict(zip(value._fields, value, strict=True))


def _load_named_tuple(cls: Any, stored: dict[str, Any]) -> Any:
    """Rebuild it without `__new__`, which may have changed the fields once already."""
    fields = getattr(cls, "_field_defaults", {}) | stored
    if differing := set(fields).symmetric_difference(cls._fields):
        name = differing.pop()
        if name in fields:
            raise JournalError(f"A saved {class_name(cls)} has the field {name!r}. Put that back.")
        raise _needs_default(cls, name)
    return tuple.__new__(cls, map(fields.get, cls._fields))


def _dump_exception(slots: dict[str, Any], error: Exception) -> list[Any]:
    return [list(error.args), read_attributes(error, slots)]


def _load_exception(slots: dict[str, Any], cls: type[Exception], data: Any) -> Exception:
    arguments, attributes = checked(data, list, dict)
    # A group's members are read-only, so only `__new__` can set them.
    is_group = "exceptions" in slots and slots["exceptions"].__objclass__.__module__ == "builtins"
    parts = checked([attributes["message"], attributes["exceptions"]], str, tuple) if is_group else ()
    maker: Any = native_bases(cls)[0]
    error: Exception = maker.__new__(cls, *parts)
    object.__setattr__(error, "args", tuple(arguments))
    set_attributes(error, attributes, slots)
    return error


def _dump_dataclass(slots: dict[str, Any], required: frozenset[str], value: Any) -> dict[str, Any]:
    attributes = read_attributes(value, slots)
    for name in required.difference(attributes):
        if not hasattr(value, name):
            raise _lacks(value, name)
    return attributes


def _load_dataclass(slots: dict[str, Any], cls: Any, attributes: dict[str, Any]) -> Any:
    """Rebuild it without `__init__` and `__post_init__`. Added fields get their defaults."""
    value = object.__new__(cls)
    if not hasattr(value, "__dict__") and (extra := attributes.keys() - slots.keys()):
        raise JournalError(f"A saved {class_name(cls)} has the field {extra.pop()!r}. Put that back.")
    set_attributes(value, attributes, slots)
    for field in dataclasses.fields(cls):
        if hasattr(value, field.name):
            continue
        if field.default_factory is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default)
        elif field.init:
            raise _needs_default(cls, field.name)
    return value


def _dump_model(model: Any) -> list[Any]:
    if missing := type(model).__pydantic_fields__.keys() - model.__dict__.keys():
        raise _lacks(model, missing.pop())
    unset = [name for name in model.__dict__ if name not in model.__pydantic_fields_set__]
    return [model.__dict__, unset, model.__pydantic_extra__, model.__pydantic_private__]


def _load_model(cls: Any, data: list[Any]) -> Any:
    """Rebuild a pydantic model without validators, which have run. Added fields get their defaults."""
    fields, unset, extra, private = checked(data, dict, list, dict | None, dict | None)
    were_set = {*fields, *(extra or ())}.difference(unset)
    for name, field in cls.__pydantic_fields__.items():
        if name not in fields:
            if field.is_required():
                raise _needs_default(cls, name)
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    model = object.__new__(cls)
    object.__setattr__(model, "__dict__", fields)
    object.__setattr__(model, "__pydantic_fields_set__", were_set)
    if not cls.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", extra)
        object.__setattr__(model, "__pydantic_private__", private)
    return model


def _not_imported(name: str) -> JournalError:
    module, _, attribute = name.partition(":")
    if module in OUR_PACKAGES:
        advice = f"First import the part of {module} that the thread's program uses."
    else:
        advice = (
            f"Import {attribute or name} from {module} first. "
            f"If it has moved, call register_type(cls, aliases=[{name!r}])."
        )
    return JournalError(f"A {name} was stored, which this process has not imported. {advice}")


def _lacks(value: object, field: str) -> UnstorableValueError:
    return UnstorableValueError(f"a {class_name(type(value))} lacks its field {field!r}. Set it first.")


def _needs_default(cls: type, field: str) -> JournalError:
    return JournalError(f"A saved {class_name(cls)} is older than its field {field!r}. Give that a default.")


def _dump_usage(usage: Usage) -> dict[str, int]:
    """Its counts. Cache writes are there only if there are any, so that older threads' proofs still hold."""
    counts = {name: getattr(usage, name) for name in Usage.__slots__}
    if not usage.cache_write_tokens:
        del counts["cache_write_tokens"]
    return counts


register_type(Usage, name="Usage", dump=_dump_usage, load=lambda counts: Usage(**counts))
register_type(Message, name="Message", dump=Message.to_dict, load=Message.from_dict)
register_type(ToolCall, name="ToolCall", dump=ToolCall.to_dict, load=ToolCall.from_dict)
register_type(
    FrozenDict, name="FrozenDict", dump=dict, load=lambda items: FrozenDict(*checked([items], dict))
)
register_type(
    FrozenList, name="FrozenList", dump=list, load=lambda items: FrozenList(*checked([items], list))
)
register_type(
    KnowledgeBase,
    name="Knowledge",
    dump=KnowledgeBase.to_bytes,
    load=lambda data: KnowledgeBase.from_bytes(*checked([data], bytes)),
)
for _cls in (Command, Interrupt, Overwrite, Reconciled, Send, TimeoutPolicy, UnknownEffect):
    register_type(_cls, name=_cls.__name__)
