"""The type parameters of graphs. Each has a default, which Python's own TypeVar gained only in 3.13."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    StateT = TypeVar("StateT", default=Any)
    ContextT = TypeVar("ContextT", default=Any)
    InputT = TypeVar("InputT", default=Any)
    OutputT = TypeVar("OutputT", default=Any)
else:
    from typing import TypeVar

    StateT, ContextT, InputT, OutputT = map(TypeVar, ("StateT", "ContextT", "InputT", "OutputT"))


class LooselyGeneric:
    """Takes any number of type arguments at run time, as in `StateGraph[State]`."""

    def __class_getitem__(cls, arguments: Any) -> Any:
        return cls
