"""The fixed list of value types from the standard library, and NumPy's arrays.

Each name has a `dump(value)` that gives storable data, and a `load(cls, data)`. Only these names can make
the reader import a module.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from agentcore.errors import UnstorableValueError

_FACTORIES: dict[str, Any] = {f.__name__: f for f in (bool, bytes, dict, float, int, list, set, str, tuple)}


def _from_one(cls: Any, data: Any) -> Any:
    return cls(data)


def _from_many(cls: Any, data: Any) -> Any:
    return cls(*data)


def _parts(*names: str) -> Callable[[Any], list[Any]]:
    read = attrgetter(*names)
    return lambda value: list(read(value))


def _load_clock(cls: Any, data: list[Any]) -> Any:
    return cls(*data[:-1], fold=data[-1])


def _dump_timezone(zone: Any) -> list[Any]:
    return list(zone.__getinitargs__())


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


def _dump_array(array: Any) -> list[Any]:
    if array.dtype.hasobject or array.dtype.fields:
        raise UnstorableValueError(f"an array of dtype {array.dtype} is not plain numbers. Use its tolist().")
    return [array.dtype.str, list(array.shape), array.tobytes()]


def _load_array(cls: Any, data: list[Any]) -> Any:
    dtype, shape, content = data
    array = importlib.import_module("numpy").frombuffer(content, dtype).reshape(shape)
    return array.copy() if cls.__name__ == "ndarray" else array[()]


_CLOCK = ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
_TEXTUAL = (
    "decimal:Decimal",
    *(f"pathlib:{pure}{system}Path" for pure in ("", "Pure") for system in ("Posix", "Windows")),
    *(f"ipaddress:IPv{version}{kind}" for version in "46" for kind in ("Address", "Interface", "Network")),
)
_NUMPY = ("ndarray", "bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8")

STANDARD_TYPES: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    **dict.fromkeys(("tuple", "set", "frozenset"), (list, _from_one)),
    **dict.fromkeys(_TEXTUAL, (str, _from_one)),
    **dict.fromkeys((f"numpy:{name}" for name in _NUMPY), (_dump_array, _load_array)),
    "int": (hex, lambda cls, text: int(text, 16)),  # Only those past 64 bits come here.
    "bytearray": (bytes, _from_one),
    "complex": (_parts("real", "imag"), _from_many),
    "range": (_parts("start", "stop", "step"), _from_many),
    "collections:Counter": (dict, _from_one),
    "collections:OrderedDict": (lambda value: [*map(list, value.items())], _from_one),
    "collections:defaultdict": (_dump_defaultdict, lambda cls, d: cls(d[0] and _FACTORIES[d[0]], d[1])),
    "collections:deque": (lambda value: [list(value), value.maxlen], _from_many),
    "datetime:date": (_parts("year", "month", "day"), _from_many),
    "datetime:datetime": (_parts("year", "month", "day", *_CLOCK), _load_clock),
    "datetime:time": (_parts(*_CLOCK), _load_clock),
    "datetime:timedelta": (_parts("days", "seconds", "microseconds"), _from_many),
    "datetime:timezone": (_dump_timezone, _from_many),
    "fractions:Fraction": (_parts("numerator", "denominator"), _from_many),
    "re:Pattern": (_parts("pattern", "flags"), lambda cls, d: importlib.import_module("re").compile(*d)),
    "types:SimpleNamespace": (vars, lambda cls, attributes: cls(**attributes)),
    "uuid:UUID": (attrgetter("bytes"), lambda cls, data: cls(bytes=data)),
    "zoneinfo:ZoneInfo": (_dump_zone, _from_one),
}
