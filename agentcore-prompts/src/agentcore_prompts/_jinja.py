"""Jinja2 templates: which variables they need, and errors that name a line."""

from functools import partial
from traceback import walk_tb
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, meta, nodes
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


_SANDBOX = Sandbox(_Undefined)


class JinjaText:
    """A compiled Jinja2 template."""

    def __init__(self, template: str, origin: Origin) -> None:
        self._source = template
        self._origin = origin
        try:
            tree = _SANDBOX.parse(template)
            undeclared = meta.find_undeclared_variables(tree)
            names = (node.name for node in tree.find_all(nodes.Name))
            self.variables = tuple(dict.fromkeys(name for name in names if name in undeclared))
            self._optional = _tested_names(tree)
            self._compiled = _SANDBOX.from_string(tree)
        except TemplateSyntaxError as error:
            raise origin.down(error.lineno - 1).error(f"This is not valid Jinja2: {error.message}") from None
        except (RecursionError, MemoryError, SyntaxError, ValueError) as error:
            # Python's compiler has limits of its own, on nesting and on the length of numbers.
            raise origin.error(f"This Jinja2 template can't be compiled: {error}. Simplify it.") from None

    def fill(self, values: Values) -> str:
        try:
            return _SANDBOX.run(
                self._compiled, {name: values[name] for name in self.variables if name in values}
            )
        except Exception as error:
            # Only running it shows whether a variable is needed: its branch may not be taken.
            if isinstance(error, _Absent) and error.name in self.variables and error.name not in values:
                needed = (name for name in self.variables if name not in self._optional or name == error.name)
                raise MissingVariablesError(*(name for name in needed if name not in values)) from None
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> PromptError:
        """The error for a failed rendering, at the template's line that was running."""
        lines = [
            line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILE_NAME
        ]
        return self._origin.down(lines[-1] - 1 if lines else 0).error(f"The template failed: {error}")

    def __reduce__(self) -> tuple[Any, ...]:
        return JinjaText, (self._source, self._origin)


def _tested_names(tree: nodes.Template) -> set[str]:
    """The variables that the template is ready to do without."""
    return {
        check.node.name
        for check in tree.find_all((nodes.Test, nodes.Filter))
        if isinstance(check, (nodes.Test, nodes.Filter))
        and check.name in ("defined", "undefined", "default", "d")
        and isinstance(check.node, nodes.Name)
    }
