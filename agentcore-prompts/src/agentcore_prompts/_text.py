"""Templates for one text. Each is immutable, and is parsed when it is made."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from ._errors import Origin, PromptError, needing_extra
from ._rendered import RenderedPrompt
from ._syntax import FieldText, escape
from ._variables import (
    Values,
    changed,
    fill_each,
    pooled_defaults,
    render_examples,
    value_of,
    variables_of,
    with_defaults,
    with_fallback_defaults,
)

TemplateFormat: TypeAlias = Literal["f-string", "jinja2"]


class _Parsed(Protocol):
    """A parsed template, in either language."""

    variables: tuple[str, ...]

    def fill(self, values: Values) -> str: ...


@dataclass(frozen=True)
class PromptTemplate:
    """A template for one text.

    Example:
        greeting = PromptTemplate("Answer {customer} in {language}.", {"language": "English"})
        greeting.format(customer="Ada")

    Args:
        template: The text, with `{name}` fields or in Jinja2.
        defaults: Values for the variables that a call leaves out. A function is called at each rendering.
        name: A name, which each rendered prompt carries.
        template_format: "f-string" or "jinja2".

    Raises:
        PromptError: The format is unknown, or a Jinja2 template has a mistake.
    """

    template: str
    defaults: Values = field(default_factory=dict, hash=False)
    name: str | None = None
    _: KW_ONLY
    template_format: TemplateFormat = "f-string"
    _origin: Origin = field(default=Origin(), repr=False, compare=False)
    _parsed: _Parsed = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.template, str):
            raise TypeError(f"A template is a string, not {type(self.template).__name__}.")
        if isinstance(self.template, RenderedPrompt):  # It holds values, which are never read as a template.
            vars(self).update(template=escape(self.template), template_format="f-string")
        object.__setattr__(self, "defaults", dict(self.defaults))
        object.__setattr__(self, "_parsed", _parse(self.template, self.template_format, self._origin))

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables, in order of first use, with or without a default."""
        return self._parsed.variables

    def partial(self, /, **defaults: Any) -> "PromptTemplate":
        """A copy with more defaults."""
        return changed(self, defaults={**self.defaults, **defaults})

    def few_shot(self, examples: Iterable[Values] | str, *, separator: str = "\n\n") -> "PromptTemplate":
        """A template that shows this one for each example. A string names the variable that holds them."""
        if isinstance(examples, str):
            return _TextExamples(f"{{{examples}}}", example=self, variable=examples, separator=separator)
        return PromptTemplate(escape(separator.join(render_examples(self._fill, examples))))

    def render(self, values: Values | None = None, /, **keywords: Any) -> RenderedPrompt:
        """Fill the variables from `keywords`, then `values`, then the defaults.

        Raises:
            MissingVariablesError: Some variables have no value. It names them all.
            PromptError: A value does not suit its place.
        """
        return RenderedPrompt(self.format(values, **keywords), self.name)

    def format(self, values: Values | None = None, /, **keywords: Any) -> str:
        """Render to a string."""
        return self._fill(keywords if values is None else {**values, **keywords})

    def __add__(self, other: "PromptTemplate | str") -> "PromptTemplate":
        """This text and then the other. A string is read as a template in this one's format."""
        if not isinstance(other, (PromptTemplate, str)):
            return NotImplemented
        return _join(self, self._as_template(other))

    def __radd__(self, other: str) -> "PromptTemplate":
        if not isinstance(other, str):
            return NotImplemented
        return _join(self._as_template(other), self)

    def _as_template(self, other: "PromptTemplate | str") -> "PromptTemplate":
        if isinstance(other, str):
            return PromptTemplate(other, template_format=self.template_format)
        return other

    def _fill(self, values: Values) -> str:
        if self.defaults:
            values = with_defaults(values, self.defaults, self._parsed.variables)
        return self._parsed.fill(values)


@dataclass(frozen=True, kw_only=True)
class _Joined(PromptTemplate):
    """Templates end to end. They stay apart, so that each keeps its own braces, format and defaults."""

    pieces: tuple[PromptTemplate, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "defaults", pooled_defaults(self.pieces))

    @property
    def variables(self) -> tuple[str, ...]:
        return variables_of(self.pieces)

    def partial(self, /, **defaults: Any) -> PromptTemplate:
        pieces = tuple(piece.partial(**defaults) for piece in self.pieces)
        return changed(self, pieces=pieces, defaults=pooled_defaults(pieces))

    def _fill(self, values: Values) -> str:
        return "".join(fill_each(self.pieces, values))


@dataclass(frozen=True, kw_only=True)
class _TextExamples(PromptTemplate):
    """`example`, once for each dict that `variable` holds."""

    example: PromptTemplate
    variable: str
    separator: str

    def _fill(self, values: Values) -> str:
        examples = value_of(self.variable, values, self.defaults)
        return self.separator.join(render_examples(self.example._fill, examples))


def _join(left: PromptTemplate, right: PromptTemplate) -> PromptTemplate:
    pieces = [piece for side in (left, right) for piece in getattr(side, "pieces", [side])]
    shared = pooled_defaults([left, right])
    return _Joined(
        left.template + right.template,
        name=left.name or right.name,
        template_format=left.template_format,
        pieces=tuple(with_fallback_defaults(piece, shared) for piece in pieces),
    )


def _parse(template: str, template_format: str, origin: Origin) -> _Parsed:
    """Parse a template. Jinja2 is optional, so it is imported only for a template that is written in it."""
    if template_format == "f-string":
        return FieldText(template)
    if template_format != "jinja2":
        raise PromptError(f"template_format is 'f-string' or 'jinja2', not {template_format!r}.")
    with needing_extra("jinja"):
        from ._jinja import JinjaText
    return JinjaText(template, origin)
