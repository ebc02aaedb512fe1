"""Reads DOCX, with Mammoth. A Word file has no fixed pages, so its passages are cited by their headings."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator

import mammoth
from lxml import etree

from .._records import Part
from . import office
from .web_pages import html_markdown
from .word_numbering import write_numbers
from .word_styles import Element, Styles, W, add_text

_WAY_BACK_FROM_NOTE = re.compile(r' <a href="#(?:foot|end)note-ref-[^"]*">↑</a>')
_TEXT_MEMBER = re.compile(r"word/(?P<kind>document|footnotes|endnotes|header|footer)\d*\.xml")
_PARSER = etree.XMLParser(resolve_entities=False)
# Mammoth passes over the elements on the left, which loses their text or joins the numbers around them.
_READ_AS = {"fldSimple": "smartTag", "dir": "smartTag", "bdo": "smartTag", "cr": "br", "ptab": "tab"}
_PROBLEM_OF = {
    "{*}oMath": "An equation is left out.",
    "{*}chart": office.HAS_OBJECT,
    "{*}relIds": office.HAS_OBJECT,
    "{*}OLEObject": office.HAS_OBJECT,
    f"{W}altChunk": office.HAS_OBJECT,
    f"{W}commentReference": office.HAS_COMMENTS,
}


def load(data: bytes) -> Iterator[Part]:
    with zipfile.ZipFile(office.package_of(data)) as source:
        members = {name: source.read(name) for name in source.namelist() if name.endswith((".xml", ".rels"))}
    problems = _rewrite(members)
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for name, content in members.items():
            target.writestr(name, content)
    converted = mammoth.convert_to_html(
        copy,
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(lambda image: {}),  # Only its description is kept.
    )
    yield Part(html_markdown(_WAY_BACK_FROM_NOTE.sub("", converted.value)).text)
    yield from (Part(problem=problem) for problem in sorted(problems))


def _rewrite(members: dict[str, bytes]) -> set[str]:
    """Restate what Word shows in the terms that Mammoth knows, and return what is still left out."""
    styles = Styles(_parsed(members.get("word/styles.xml", b"<none/>")))
    numbering = _parsed(members.get("word/numbering.xml", b"<none/>"))
    texts = {found: _parsed(members[name]) for name in members if (found := _TEXT_MEMBER.fullmatch(name))}
    problems = set()
    for root in texts.values():
        problems |= {problem for tag, problem in _PROBLEM_OF.items() if root.find(f".//{tag}") is not None}
        if styles.remove_hidden(root):
            problems.add(office.HAS_HIDDEN_TEXT)
        styles.write_marks(root)
        write_numbers(root, numbering, styles)
    margins = dict.fromkeys(
        f"Page {found['kind']}: {line}"
        for found, root in texts.items()
        if found["kind"] in ("header", "footer")
        for line in _margin_lines(root)
    )
    for found, root in texts.items():
        for element in root.iter(*(W + name for name in (*_READ_AS, "br"))):
            name = element.tag.removeprefix(W)
            element.tag = W + _READ_AS.get(name, name)
            element.attrib.clear()  # A page break is then a line break.
        if (body := root.find(f"{W}body")) is not None:
            for position, line in enumerate(margins):
                body.insert(position, paragraph := etree.Element(f"{W}p"))
                add_text(paragraph, line)
        members[found[0]] = etree.tostring(root)
    return problems


def _margin_lines(root: Element) -> Iterator[str]:
    """Yield the lines of a page header or footer, except those that number the page."""
    for paragraph in root.iter(f"{W}p"):
        fields = paragraph.xpath(".//*[local-name()='instrText']/text() | .//@*[local-name()='instr']")
        pieces = (each.text or " " for each in paragraph.iter(f"{W}t", f"{W}tab", f"{W}ptab", f"{W}br"))
        if (line := "".join(pieces).strip()) and not any("PAGE" in field for field in fields):
            yield line


def _parsed(xml: bytes) -> Element:
    # A file saved as "Strict Open XML" has the same elements under another namespace.
    strict = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
    return etree.fromstring(xml.replace(strict, W.strip("{}").encode()), _PARSER)
