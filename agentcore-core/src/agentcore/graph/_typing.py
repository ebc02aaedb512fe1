"""The type parameters of graphs. Each has a default, which Python's own TypeVar gained only in 3.13."""

from typing import TYPE_CHECKING, Any, Generic, TypedDict

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    StateT = TypeVar("StateT", default=Any)
    ContextT = TypeVar("ContextT", default=Any)
    InputT = TypeVar("InputT", default=Any)
    OutputT = TypeVar("OutputT", default=Any)

    class GenericOptions(TypedDict, Generic[ContextT]):
        """The base of keywords that have a `context`. Before Python 3.11, no TypedDict can be generic."""

else:
    from typing import TypeVar

    StateT, ContextT, InputT, OutputT = map(TypeVar, ("StateT", "ContextT", "InputT", "OutputT"))

    class GenericOptions(TypedDict):
        """The same at run time, where any dict may be subscripted."""


class LooselyGeneric:
    """Takes any number of type arguments at run time, as in `StateGraph[State]`."""

    def __class_getitem__(cls, arguments: Any) -> Any:
        return cls
