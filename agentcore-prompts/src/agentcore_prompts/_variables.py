"""What all templates do alike with their variables: defaults, missing values and examples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, Protocol, TypeAlias, TypeVar

from ._errors import MissingVariablesError, PromptError

Values: TypeAlias = Mapping[str, Any]

_FUNCTIONS = (FunctionType, BuiltinFunctionType, MethodType, partial)


class Template(Protocol):
    """Anything that has variables, and defaults for some of them."""

    @property
    def variables(self) -> tuple[str, ...]: ...
    @property
    def defaults(self) -> Values: ...
    def partial(self: "T", /, **defaults: Any) -> "T": ...


T = TypeVar("T", bound=Template)
Frozen = TypeVar("Frozen")
Rendered = TypeVar("Rendered")


def changed(original: Frozen, /, **fields: Any) -> Frozen:
    """Like `dataclasses.replace`, but what was parsed is not parsed again."""
    duplicate = copy(original)
    vars(duplicate).update(fields)
    return duplicate


def variables_of(templates: Iterable[Template]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for template in templates for name in template.variables))


def with_defaults(values: Values, defaults: Values, names: Iterable[str]) -> Values:
    """`values`, and a default for each of `names` that it lacks. A default that is a function is called."""
    filled = dict(values)
    for name in names:
        if name not in filled and name in defaults:
            default = defaults[name]
            filled[name] = default() if isinstance(default, _FUNCTIONS) else default
    return filled


def pooled_defaults(templates: Sequence[Template]) -> Values:
    """Every default of these templates. Of two for one variable, the first is taken."""
    return {name: value for template in reversed(templates) for name, value in template.defaults.items()}


def with_fallback_defaults(template: T, defaults: Values) -> T:
    """`template` with those of `defaults` for which it has none of its own."""
    lacking = {name: value for name, value in defaults.items() if name not in template.defaults}
    return template.partial(**lacking) if lacking else template


def fill_each(templates: Iterable[Any], values: Values) -> list[Any]:
    """Fill every template, or raise one error for all that they lack."""
    filled = []
    missing: list[str] = []
    for template in templates:
        try:
            filled.append(template._fill(values))
        except MissingVariablesError as error:
            missing += error.names
    if missing:
        raise MissingVariablesError(*missing)
    return filled


def value_of(name: str, values: Values, defaults: Values) -> Any:
    """One variable's value, or else its default. Raises MissingVariablesError if it has neither."""
    if name not in values and name not in defaults:
        raise MissingVariablesError(name)
    return values[name] if name in values else with_defaults({}, defaults, [name])[name]


def render_examples(render: Callable[[Values], Rendered], examples: object) -> list[Rendered]:
    """Call `render` on each example. It sees no other values, so a real question can't end up in one."""
    if isinstance(examples, (str, Mapping)) or not isinstance(examples, Iterable):
        raise PromptError(f"Examples are a list of dicts, not {type(examples).__name__}.")
    rendered = []
    for number, example in enumerate(examples, 1):
        if not isinstance(example, Mapping):
            raise PromptError(f"Example {number} must be a dict of values, not {type(example).__name__}.")
        try:
            rendered.append(render(example))
        except MissingVariablesError as error:
            raise PromptError(f"Example {number} lacks {', '.join(map(repr, error.names))}.") from None
    return rendered
