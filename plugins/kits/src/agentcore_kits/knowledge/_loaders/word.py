"""Reads DOCX, with Mammoth. A Word file has no fixed pages, so its passages are cited by their headings."""

from __future__ import annotations

import io
import re
import zipfile

import mammoth

from .office import package_of
from .web_pages import html_markdown

_WAY_BACK_FROM_NOTE = re.compile(r' <a href="#(?:foot|end)note-ref-[^"]*">↑</a>')


def load(data: bytes) -> str:
    converted = mammoth.convert_to_html(
        _with_single_strikes(package_of(data)),
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(lambda image: {}),  # Only its description is kept.
    )
    return html_markdown(_WAY_BACK_FROM_NOTE.sub("", converted.value))


def _with_single_strikes(package: io.BytesIO) -> io.BytesIO:
    """Copy a file's XML with each double strike as a single one, which is the only kind that Mammoth sees."""
    copy = io.BytesIO()
    with zipfile.ZipFile(package) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            if name.endswith((".xml", ".rels")):
                target.writestr(name, source.read(name).replace(b"<w:dstrike", b"<w:strike"))
    return copy
