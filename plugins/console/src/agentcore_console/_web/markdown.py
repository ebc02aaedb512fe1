"""Turns a model's Markdown into HTML that can run nothing and fetch nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup

_SCHEMES = ("https://", "http://", "mailto:")
_HIGHEST_HEADING = 3
"""A message's headings rank below those of the page."""


def is_safe_link(url: str) -> bool:
    """Whether an address may become a link. A relative one would lead into the console."""
    return url.lower().startswith(_SCHEMES)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_safe_link(url)


_PARSER = _Parser("js-default", {"breaks": True})


@lru_cache(maxsize=512)  # A live page is made again and again.
def as_html(text: str) -> Markup:
    """Render Markdown. Any HTML in it stays text."""
    tokens = list(_fitted(_PARSER.parse(text)))
    return Markup(RendererHTML().render(tokens, _PARSER.options, {}))


def _fitted(tokens: Sequence[Token]) -> Iterator[Token]:
    """The tokens, as a page of the console can have them."""
    for token in tokens:
        if token.type == "image":
            yield from _fitted(_as_link(token))
            continue
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + _HIGHEST_HEADING - 1, 6)}"
        elif token.type == "link_open":
            token.attrs.update(rel="noopener noreferrer", target="_blank", title=token.attrs["href"])
        elif style := token.attrs.pop("style", None):  # A cell's alignment. The page allows no inline style.
            token.attrs["class"] = str(style).removeprefix("text-align:")
        if token.children:
            token.children = list(_fitted(token.children))
        yield token


def _as_link(image: Token) -> list[Token]:
    """A link in an image's place, so that no address is fetched that a model has written."""
    return [
        Token("link_open", "a", 1, attrs={"href": image.attrs["src"]}),
        Token("text", "", 0, content=f"Image: {image.content or image.attrs['src']}"),
        Token("link_close", "a", -1),
    ]
