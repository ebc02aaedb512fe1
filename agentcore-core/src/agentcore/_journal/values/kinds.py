"""Which classes the journal can store, and in which form.

A name never makes the reader import a module of the writer's choosing, or call a function. It is looked
for among the registered types and by class_search.py, and what it finds must be of a kind below.
"""

from __future__ import annotations

import dataclasses
import enum
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from agentcore._contract.frozen import FrozenDict, FrozenList
from agentcore._contract.messages import Message, ToolCall, Usage
from agentcore._journal.values import records
from agentcore._journal.values.attributes import native_bases, slots_of
from agentcore._journal.values.class_names import OUR_PACKAGES, class_name, is_stand_in, seen_classes
from agentcore._journal.values.class_search import find_among_all, find_by_name
from agentcore._journal.values.exceptions import (
    can_rebuild,
    dump_exception,
    load_exception,
    storable_exception,
)
from agentcore._journal.values.first_names import FIRST_NAMES
from agentcore._journal.values.stand_ins import StandIn, generic_stand_in, local_stand_in, subclass_stand_in
from agentcore._journal.values.standard_types import STANDARD_TYPES, checked
from agentcore._journal.values.subclasses import dump_subclass, load_subclass, plain_type_of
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


class _Subclass:
    """What all subclasses of built-in types are stored as. Their data names their own class."""


_SUBCLASS = "subclass"
_STORED_NAMES = {first_name: name for name, first_name in FIRST_NAMES.items()}

_registered: dict[str, type] = {}
_lasting_forms: dict[type, _Form] = {}
"""Those of the core's own classes and of langchain-core's messages, which most records hold.

A plain dict finds them fastest, and these classes are never collected.
"""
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

    Loading a class that needs no `load` runs neither its constructor nor its validators. A class that is
    defined in a function is found once that function has run. Until then its objects are stand-ins, which
    have the same fields and save back unchanged.

    Lists and dicts may nest 200 deep, and other values 50. Two references to one object come back as two
    objects. An exception that holds something unstorable keeps its text and its plain attributes. A
    `SecretStr` and a NumPy array of objects are refused.
    """
    name = name or class_name(cls)
    if dump is not None and load is not None:
        _forms[cls] = _Form(name, dump, lambda _, data: load(data))
    elif dump is None and load is None and (form := _form_by_kind(cls)):
        _forms[cls] = form if form.name == _SUBCLASS else form._replace(name=name)
    else:
        raise TypeError(f"To store {cls.__qualname__}, give register_type both dump= and load=.")
    _registered.update(dict.fromkeys((name, *aliases), cls))
    if cls in _lasting_forms or cls.__module__.startswith("agentcore."):
        _lasting_forms[cls] = _forms[cls]


def dump(value: object) -> list[Any]:
    """`[type name, data]`, where the data is closer to plain. The encoder does tuples and sets itself."""
    cls = type(value)
    if form := _lasting_forms.get(cls):
        return [form.name, form.dump(value)]
    if isinstance(value, StoredObject):
        return [value.name, value.data]
    if isinstance(value, StandIn):
        return value.__stored__
    if isinstance(value, Exception) and cls not in _registered.values():
        value = storable_exception(value, _has_form)
        cls = type(value)
    form = _form(cls)
    if form is None:
        raise _unstorable(cls)
    is_known = seen_classes.get(form.name) is cls or form.name in _registered or form.name in STANDARD_TYPES
    if not (is_known or is_stand_in(cls)):
        seen_classes[form.name] = cls
    if cls.__module__.startswith("langchain_core.messages.") and not is_stand_in(cls):
        _lasting_forms[cls] = form
    return [form.name, form.dump(value)]


def load(name: str, data: Any) -> Any:
    """The object that `dump` described so. Raises JournalError if its class is not imported."""
    cls = find_class(name) or _find_unnamed(name)
    if cls is None:
        if "<locals>" in name.partition("[")[0]:
            return local_stand_in(name, data)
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
    return _registered.get(name) or find_by_name(name)


def _find_unnamed(name: str) -> type | None:
    """A class that its module does not have under its name, or a stand-in for a generic model."""
    if "[" in name:
        origin_name = name.partition("[")[0]
        origin = find_class(origin_name) or find_among_all(origin_name)
        if origin is None or not hasattr(origin, "__pydantic_generic_metadata__"):
            return None
        path = name.partition(":")[2]
        subclasses: list[type] = origin.__subclasses__()
        made = [cls for cls in subclasses if cls.__qualname__ == path and not is_stand_in(cls)]
        return made[-1] if made else generic_stand_in(name, origin)
    return find_among_all(name)


def _has_form(cls: type) -> bool:
    return issubclass(cls, (Exception, StoredObject, StandIn)) or _form(cls) is not None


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
        return _Form(name, records.dump_member, records.load_member)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _Form(name, records.dump_named_tuple, records.load_named_tuple)
    slots = slots_of(cls)
    if issubclass(cls, Exception) and can_rebuild(cls):
        return _Form(name, partial(dump_exception, slots), partial(load_exception, slots))
    if (base := plain_type_of(cls)) and not hasattr(cls, "get_secret_value"):
        return _Form(_SUBCLASS, partial(_dump_subclass, base), _load_subclass)
    if native_bases(cls):
        return None  # Its fields would come back, but not what it holds.
    if hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_construct"):
        return None if slots else _Form(name, records.dump_model, records.load_model)
    if hasattr(cls, "__fields__") and hasattr(cls, "__fields_set__"):
        return _Form(name, partial(records.dump_v1_model, slots), partial(records.load_v1_model, slots))
    if dataclasses.is_dataclass(cls):
        required = frozenset(field.name for field in dataclasses.fields(cls) if field.init)
        return _Form(
            name, partial(records.dump_dataclass, slots, required), partial(records.load_dataclass, slots)
        )
    return None


def _dump_subclass(base: type, value: object) -> list[Any]:
    data = dump_subclass(base, value)
    if not is_stand_in(type(value)):
        seen_classes[data[0]] = type(value)
    return data


def _load_subclass(_: type, data: Any) -> Any:
    """The value is all there without its class, so a reader that lacks that gets a stand-in."""
    name, plain, attributes = checked(data, str, object, dict | None)
    base: Any = type(plain)
    cls = find_class(name) or (find_among_all(name) if "<locals>" in name else None)
    if cls is None or plain_type_of(cls) is not base:
        cls = subclass_stand_in(name, base)
    return load_subclass(cls, plain, attributes)


def _unstorable(cls: type) -> UnstorableValueError:
    if hasattr(cls, "get_secret_value"):
        return UnstorableValueError(f"a {cls.__name__} is a secret, so it is never stored. Use context=.")
    return UnstorableValueError(
        f"{class_name(cls)} would not come back as itself. Store plain data, a dataclass or a pydantic "
        "model, or teach the journal with agentcore.checkpoint.register_type."
    )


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


def _dump_usage(usage: Usage) -> dict[str, int]:
    """Its counts. Cache writes are there only if there are any, so that older threads' proofs still hold."""
    counts = {name: getattr(usage, name) for name in Usage.__slots__}
    if not usage.cache_write_tokens:
        del counts["cache_write_tokens"]
    return counts


_registered[_SUBCLASS] = _Subclass
_forms[_Subclass] = _Form(_SUBCLASS, list, _load_subclass)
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
