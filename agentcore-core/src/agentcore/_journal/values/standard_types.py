"""The fixed list of value types from the standard library, NumPy and pydantic.

Each name has a `dump(value)` that gives storable data, and a `load(cls, data)`. Only these names can make
the reader import a module. Loaders check their data's types: given a range or a number in place of its
contents, a constructor would build gigabytes from a few bytes.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from agentcore.errors import UnstorableValueError

_FACTORIES: dict[str, Any] = {f.__name__: f for f in (bool, bytes, dict, float, int, list, set, str, tuple)}


_Loader = Callable[[Any, Any], Any]


def checked(data: Any, *kinds: Any) -> Any:
    """Return the data if it is a list with one item of each kind, and otherwise raise TypeError."""
    if type(data) is not list or len(data) != len(kinds) or not all(map(isinstance, data, kinds)):
        raise TypeError("its parts are not those of its type")
    return data


def _from_one(kind: type) -> _Loader:
    return lambda cls, data: cls(*checked([data], kind))


def _from_many(*kinds: Any) -> _Loader:
    return lambda cls, data: cls(*checked(data, *kinds))


def _parts(*names: str) -> Callable[[Any], list[Any]]:
    read = attrgetter(*names)
    return lambda value: list(read(value))


def _load_clock(cls: Any, data: list[Any]) -> Any:
    *parts, fold = checked([data], list)[0]
    return cls(*parts, fold=fold)


def _dump_timezone(zone: Any) -> list[Any]:
    return list(zone.__getinitargs__())


def _load_timezone(cls: Any, data: Any) -> Any:
    return cls(*checked([data], list)[0])


def _plain(mapping: Any) -> dict[Any, Any]:
    if attributes := vars(mapping):
        raise UnstorableValueError(
            f"a {type(mapping).__name__} would lose its attribute {next(iter(attributes))!r}. Remove it."
        )
    return dict(mapping)


def _load_ordered(cls: Any, pairs: Any) -> Any:
    return cls(checked(pair, object, object) for pair in checked([pairs], list)[0])


def _load_pattern(cls: Any, data: Any) -> Any:
    pattern, flags = checked(data, (str, bytes), int)
    return re.compile(pattern, flags & ~re.DEBUG.value)  # That flag prints.


def _load_defaultdict(cls: Any, data: Any) -> Any:
    factory, items = checked(data, (str, type(None)), dict)
    return cls(None if factory is None else _FACTORIES[factory], items)


def _dump_defaultdict(value: Any) -> list[Any]:
    name = getattr(value.default_factory, "__name__", None)
    if value.default_factory is not _FACTORIES.get(name or ""):
        raise UnstorableValueError(
            f"a defaultdict's factory must be one of {', '.join(_FACTORIES)}. Store dict(value) instead."
        )
    return [name, dict(value)]


def _dump_zone(zone: Any) -> str:
    if zone.key is None:
        raise UnstorableValueError("a ZoneInfo that was read from a file has no key. Make it from its name.")
    return str(zone.key)


def _dump_url(url: Any) -> str:
    if url.password:
        raise UnstorableValueError("a URL with a password is a secret, and is never stored. Remove that.")
    return str(url)


def _dump_array(array: Any) -> list[Any]:
    if array.dtype.hasobject or array.dtype.fields:
        raise UnstorableValueError(f"an array of dtype {array.dtype} is not plain numbers. Use its tolist().")
    return [array.dtype.str, list(array.shape), array.tobytes()]


def _load_array(cls: Any, data: list[Any]) -> Any:
    dtype, shape, content = checked(data, str, list, bytes)
    array = importlib.import_module("numpy").frombuffer(content, dtype).reshape(shape)
    return array.copy() if cls.__name__ == "ndarray" else array[()]


_CLOCK = ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
_TEXTUAL = (
    "decimal:Decimal",
    *(f"pathlib:{pure}{system}Path" for pure in ("", "Pure") for system in ("Posix", "Windows")),
    *(f"ipaddress:IPv{version}{kind}" for version in "46" for kind in ("Address", "Interface", "Network")),
)
_URLS = ("AnyUrl", "AnyHttpUrl", "HttpUrl", "FileUrl")
_NUMPY = (
    *("ndarray", "bool", "bool_"),  # NumPy 2 renamed the last.
    *("float16", "float32", "float64", "int8", "int16", "int32", "int64", "longlong"),
    *("uint8", "uint16", "uint32", "uint64", "complex64", "complex128", "datetime64", "timedelta64"),
)

STANDARD_TYPES: dict[str, tuple[Callable[[Any], Any], _Loader]] = {
    **dict.fromkeys(("tuple", "set", "frozenset"), (list, _from_one(list))),
    **dict.fromkeys(_TEXTUAL, (str, _from_one(str))),
    **dict.fromkeys((f"numpy:{name}" for name in _NUMPY), (_dump_array, _load_array)),
    **dict.fromkeys((f"pydantic:{name}" for name in _URLS), (_dump_url, _from_one(str))),
    "numpy:str_": (str.__str__, _from_one(str)),
    "numpy:bytes_": (bytes, _from_one(bytes)),
    "int": (hex, lambda cls, text: int(text, 16)),  # Only those past 64 bits come here.
    "bytearray": (bytes, _from_one(bytes)),
    "complex": (_parts("real", "imag"), _from_many(float, float)),
    "range": (_parts("start", "stop", "step"), _from_many(int, int, int)),
    "collections:Counter": (_plain, _from_one(dict)),
    "collections:OrderedDict": (lambda value: list(map(list, _plain(value).items())), _load_ordered),
    "collections:defaultdict": (_dump_defaultdict, _load_defaultdict),
    "collections:deque": (lambda value: [list(value), value.maxlen], _from_many(list, (int, type(None)))),
    "datetime:date": (_parts("year", "month", "day"), _from_many(int, int, int)),
    "datetime:datetime": (_parts("year", "month", "day", *_CLOCK), _load_clock),
    "datetime:time": (_parts(*_CLOCK), _load_clock),
    "datetime:timedelta": (_parts("days", "seconds", "microseconds"), _from_many(int, int, int)),
    "datetime:timezone": (_dump_timezone, _load_timezone),
    "fractions:Fraction": (_parts("numerator", "denominator"), _from_many(int, int)),
    # What pydantic gives the times that it parses.
    "pydantic_core:TzInfo": (lambda zone: zone.utcoffset(None).total_seconds(), _from_one(float)),
    "re:Pattern": (_parts("pattern", "flags"), _load_pattern),
    "types:SimpleNamespace": (vars, lambda cls, attributes: cls(**attributes)),
    "uuid:UUID": (attrgetter("bytes"), lambda cls, data: cls(bytes=data)),
    "zoneinfo:ZoneInfo": (_dump_zone, _from_one(str)),
}
