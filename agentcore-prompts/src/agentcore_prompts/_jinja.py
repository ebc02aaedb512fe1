"""Jinja2 templates: which variables they need, and errors that name a line.

Values read as in other templates, with no HTML escaping. A dict's key wins over its method, so `order.items`
is the data and `order.items()` the method. A line that holds only a tag leaves no blank line. A variable that
the template tests with `is defined` or `default` is not reported as missing.
"""

from functools import partial
from traceback import walk_tb
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes
from jinja2.utils import missing

from ._errors import MissingVariablesError, Origin, PromptError
from ._sandbox import Sandbox
from ._variables import Values

_FILE_NAME = "<template>"  # Jinja2's name, in tracebacks, for a template made from a string


class _Absent(UndefinedError):
    """A variable, rather than one of its attributes, has no value."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class _Undefined(StrictUndefined):
    """Jinja2's stand-in for a missing value. For a missing variable, it raises `_Absent`."""

    __slots__ = ()

    def __init__(
        self, hint: Any = None, obj: Any = missing, name: Any = None, exc: Any = UndefinedError
    ) -> None:
        is_variable = hint is None and obj is missing and name is not None
        super().__init__(hint, obj, name, partial(_Absent, name) if is_variable else exc)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        # Otherwise a list that holds one would print as [Undefined].
        self._fail_with_undefined_error()


class _Empty(_Undefined):
    """A missing value that is false in a condition, and empty in a loop. Only writing it is an error."""

    __slots__ = ()
    __bool__ = Undefined.__bool__  # type: ignore[assignment]
    __eq__ = Undefined.__eq__  # type: ignore[assignment]
    __ne__ = Undefined.__ne__  # type: ignore[assignment]
    __hash__ = Undefined.__hash__  # type: ignore[assignment]
    __iter__ = Undefined.__iter__  # type: ignore[assignment]
    __len__ = Undefined.__len__  # type: ignore[assignment]


_SANDBOX = Sandbox(_Undefined)
# Prompty keeps Jinja2's own defaults.
_PROMPTY_SANDBOX = Sandbox(_Empty)
_PROMPTY_SANDBOX.trim_blocks = False
_PROMPTY_SANDBOX.lstrip_blocks = False


class JinjaText:
    """A compiled Jinja2 template."""

    _sandbox = _SANDBOX

    def __init__(self, template: str, origin: Origin) -> None:
        self._source = template
        self._origin = origin
        try:
            tree = self._sandbox.parse(template)
            undeclared = meta.find_undeclared_variables(tree)
            names = (node.name for node in tree.find_all(nodes.Name))
            self.variables = tuple(dict.fromkeys(name for name in names if name in undeclared))
            self._optional = self._optional_names(tree)
            self._compiled = self._sandbox.from_string(tree)
        except TemplateSyntaxError as error:
            raise origin.down(error.lineno - 1).error(f"This is not valid Jinja2: {error.message}") from None
        except (RecursionError, MemoryError, SyntaxError, ValueError) as error:
            # Python's compiler has limits of its own, on nesting and on the length of numbers.
            raise origin.error(f"This Jinja2 template can't be compiled: {error}. Simplify it.") from None

    def fill(self, values: Values) -> str:
        try:
            return self._sandbox.run(
                self._compiled, {name: values[name] for name in self.variables if name in values}
            )
        except Exception as error:
            # Only running it shows whether a variable is needed: its branch may not be taken.
            if isinstance(error, _Absent) and error.name in self.variables and error.name not in values:
                needed = (name for name in self.variables if name not in self._optional or name == error.name)
                raise MissingVariablesError(*(name for name in needed if name not in values)) from None
            raise self._failure(error) from error

    def _optional_names(self, tree: nodes.Template) -> set[str]:
        return _tested_names(tree)

    def _failure(self, error: Exception) -> PromptError:
        """The error for a failed rendering, at the template's line that was running."""
        lines = [
            line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILE_NAME
        ]
        return self._origin.down(lines[-1] - 1 if lines else 0).error(f"The template failed: {error}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self._origin)


class PromptyJinjaText(JinjaText):
    """A Jinja2 template that keeps the lines of its tags, and may test a variable that has no value."""

    _sandbox = _PROMPTY_SANDBOX

    def _optional_names(self, tree: nodes.Template) -> set[str]:
        written = (child for output in tree.find_all(nodes.Output) for child in output.find_all(nodes.Name))
        return _tested_names(tree) | (set(self.variables) - {node.name for node in written})


def _tested_names(tree: nodes.Template) -> set[str]:
    """The variables that the template is ready to do without."""
    return {
        check.node.name
        for check in tree.find_all((nodes.Test, nodes.Filter))
        if isinstance(check, (nodes.Test, nodes.Filter))
        and check.name in ("defined", "undefined", "default", "d")
        and isinstance(check.node, nodes.Name)
    }
