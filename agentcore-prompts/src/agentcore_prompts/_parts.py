"""Templates for a message's content parts: text and images. Nothing here reads a file or fetches a URL."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from urllib.parse import quote

from ._errors import PromptError
from ._text import PromptTemplate, TemplateFormat
from ._variables import Values, changed, fill_each, pooled_defaults, value_of, variables_of, with_defaults

Part: TypeAlias = dict[str, Any]

# Some servers open any other kind of URL, such as file:, on their own disk.
IMAGE_URL = re.compile(r"https?://|data:", re.IGNORECASE | re.ASCII)
_LONE_VARIABLE = {
    "f-string": re.compile(r"\{([^\W\d]\w*)\}"),
    "jinja2": re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}"),
}
_BYTES = (bytes, bytearray, memoryview)
_SIGNATURES = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF.{4}WEBP",
}


def lone_variable(template: str, template_format: TemplateFormat) -> str | None:
    """The variable's name, if the template is one variable and nothing else."""
    match = _LONE_VARIABLE[template_format].fullmatch(template)
    return match[1] if match else None


@dataclass(frozen=True)
class _TextPart:
    """A template for a text part. `options` are the part's other keys."""

    template: PromptTemplate
    options: Values

    def _fill(self, values: Values) -> list[Part]:
        text = self.template._fill(values)
        # Providers refuse an empty text part.
        return [{"type": "text", "text": text, **deepcopy(self.options)}] if text else []


@dataclass(frozen=True)
class _ImagePart:
    """A template for an image's URL. If it is one variable, that may hold any number of images."""

    template: PromptTemplate
    url_options: Values
    """What stands beside the URL, such as `detail`."""
    options: Values

    def _fill(self, values: Values) -> list[Part]:
        url = self.template
        if name := lone_variable(url.template, url.template_format):
            value = value_of(name, values, url.defaults)
            if value is None:
                return []
            images = value if isinstance(value, (list, tuple)) else [value]
            return [self._part(image, f"The image {name!r}") for image in images]
        if url.template_format == "f-string" and url.template.lower().startswith(("http://", "https://")):
            given = with_defaults(values, url.defaults, url.variables)
            values = {name: _url_quoted(given[name]) for name in url.variables if name in given}
        return [self._part(url._fill(values), "An image")]

    def _part(self, image: object, label: str) -> Part:
        return {**deepcopy(self.options), **image_part(image, label, self.url_options)}


@dataclass(frozen=True)
class PartsTemplate:
    """The content of a message that is a list of parts."""

    parts: tuple[_TextPart | _ImagePart, ...]
    variables: tuple[str, ...]
    defaults: Values
    _overrides: Values = field(default_factory=dict)
    """The defaults given to the whole, which win over a part's own."""

    @classmethod
    def read(cls, given: Iterable[object], template_format: TemplateFormat) -> "PartsTemplate":
        parts = tuple(_part_template(part, template_format) for part in given)
        templates = [part.template for part in parts]
        return cls(parts, variables_of(templates), pooled_defaults(templates))

    def partial(self, /, **defaults: Any) -> "PartsTemplate":
        return changed(
            self, defaults={**self.defaults, **defaults}, _overrides={**self._overrides, **defaults}
        )

    def _fill(self, values: Values) -> list[Part] | str:
        values = with_defaults(values, self._overrides, self.variables)
        return [part for parts in fill_each(self.parts, values) for part in parts] or ""


def _part_template(part: object, template_format: TemplateFormat) -> _TextPart | _ImagePart:
    """Read one item of a message's content as the template of a text or an image."""

    def template(text: Any) -> PromptTemplate:
        if isinstance(text, PromptTemplate):
            return text
        return PromptTemplate(text, template_format=template_format)

    if isinstance(part, (str, PromptTemplate)):
        return _TextPart(template(part), {})
    options: dict[str, Any] = dict(part) if isinstance(part, Mapping) else {}
    kind = options.pop("type", None)
    if "text" in options and kind in (None, "text"):
        return _TextPart(template(options.pop("text")), options)
    if "image_url" in options and kind in (None, "image_url"):
        image = options.pop("image_url")
        detail = dict(image) if isinstance(image, Mapping) else {"url": image}
        url = template(detail.pop("url", None))
        if not url.variables:
            _checked_url(url.format(), "An image")
        return _ImagePart(url, detail, options)
    raise TypeError(
        "A part of a message is a template, {'type': 'text', 'text': ...} or "
        f"{{'type': 'image_url', 'image_url': {{'url': ...}}}}, not {part!r:.80}."
    )


def image_part(image: Any, label: str, options: Values) -> Part:
    """Turn a URL, an image's bytes or an attachment into a content part. Errors call it `label`."""
    if isinstance(image, _BYTES):
        image = _data_url(bytes(image), label)
    elif hasattr(image, "to_dict"):
        image = image.to_dict()
    if isinstance(image, str):
        image = {"type": "image_url", "image_url": {"url": image}}
    match image:
        case {"type": "image_url", "image_url": {"url": str(url), **own}}:
            return {**image, "image_url": {"url": _checked_url(url, label), **options, **own}}
        case {"type": "file", "file": {"file_data": str(url)}} | {"type": "file", "url": str(url)}:
            _checked_url(url, label)
            return dict(image)
    raise PromptError(
        f"{label} must be a URL, an image's bytes or an attachment, not {type(image).__name__}. "
        "A template reads no files: pass Path(...).read_bytes()."
    )


def _checked_url(url: str, label: str) -> str:
    if not IMAGE_URL.match(url):
        raise PromptError(
            f"{label} must be a URL that starts with https://, http:// or data:. "
            "A template reads no files: pass Path(...).read_bytes() as a variable."
        )
    return url


def _data_url(data: bytes, label: str) -> str:
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return f"data:image/{kind};base64,{b64encode(data).decode()}"
    raise PromptError(f"{label} is not PNG, JPEG, GIF or WebP. For another kind, pass a data: URL.")


def _url_quoted(value: object) -> object:
    return quote(value, safe="") if isinstance(value, str) else value
