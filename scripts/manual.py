"""MkDocs hooks that bring the rest of the checkout into the manual.

Pages link to each other by their paths in the checkout. Whatever they link to outside docs/ joins the site:
the README as its home, the changelog beside it, a package's README under packages/, and any other file under
source/. A paragraph that is only a link to a source file shows that file.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files, InclusionLevel
from public_api.reference import write_reference
from public_api.surface import Surface

CHECKOUT = Path(__file__).resolve().parent.parent
DOCS = CHECKOUT / "docs"
_TOP_PAGES = {CHECKOUT / "README.md": "index.md", CHECKOUT / "CHANGELOG.md": "changelog.md"}

_CODE_OR_LINK = re.compile(
    r"^(?P<fence>```+).*?^(?P=fence)|`[^`\n]*`"
    r"|^(?P<alone>\[[^]\n]*\]\([^):#]+\))$"
    r"|(?<=\]\()(?P<path>[^):#\s]+)(?=[)#])",
    re.M | re.S,
)
_LANGUAGES = {".cpp": "cpp", ".hpp": "cpp", ".py": "python", ".toml": "toml", ".yml": "yaml"}
_LANGUAGES |= dict.fromkeys(("", ".md", ".tsv", ".txt"), "text")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """MkDocs's hook: rewrite each page's links, and add the linked files and the API reference."""
    surface = Surface(CHECKOUT)
    site = _Site(files, config, {folder.parent.parent / "README.md" for folder in surface.folders})
    for file in list(files.documentation_pages()):
        file.content_string = site.relink(DOCS / file.src_uri, file.src_uri)
    for page in (*_TOP_PAGES, *sorted(site.package_pages)):
        site.include(page)

    reference = []
    for name, text in write_reference(surface).items():
        uri = f"api/{name}.md"
        files.append(File.generated(config, uri, content=text))
        reference.append({name: uri})
    config.nav = [*(config.nav or ()), {"API": reference}]
    return files


class _Site:
    """The manual's files, and the place there of each file that joins from outside docs/."""

    def __init__(self, files: Files, config: MkDocsConfig, package_pages: set[Path]) -> None:
        self.files = files
        self.config = config
        self.package_pages = package_pages
        self.uris: dict[Path, str] = {}

    def relink(self, page: Path, uri: str) -> str:
        """The page's text, with links that work from `uri`."""

        def target(path: str) -> Path:
            found = (page.parent / path).resolve()
            if found.is_dir():
                found /= "README.md"
            if not found.is_file():
                raise PluginError(f"{page.relative_to(CHECKOUT)} links to {path}, which is not a file.")
            return found

        def link(path: str) -> str:
            return posixpath.relpath(self.include(target(path)), posixpath.dirname(uri) or ".")

        def replace(match: re.Match[str]) -> str:
            if match["alone"]:
                label, _, path = match["alone"][:-1].partition("](")
                return _listing(target(path)) if not path.endswith(".md") else f"{label}]({link(path)})"
            return link(match["path"]) if match["path"] else match[0]

        return _CODE_OR_LINK.sub(replace, page.read_text(encoding="utf-8"))

    def include(self, file: Path) -> str:
        """Add a file of the checkout to the site, once, and return its place there."""
        if file.is_relative_to(DOCS):
            return file.relative_to(DOCS).as_posix()
        if file not in self.uris:
            path = file.relative_to(CHECKOUT).as_posix()
            uri = f"source/{path.replace('/.', '/').lstrip('.')}"  # Hosts tend to hide dotted names.
            content: str | bytes
            if file in _TOP_PAGES or file in self.package_pages:
                uri = self.uris[file] = _TOP_PAGES.get(file, f"packages/{file.parent.name}.md")
                content = self.relink(file, uri)
            elif file.suffix in _LANGUAGES:
                uri = self.uris[file] = f"{uri}.md"
                content = f"---\nsearch: {{exclude: true}}\n---\n# `{path}`\n\n{_listing(file)}"
            else:
                self.uris[file] = uri
                content = file.read_bytes()
            self.files.append(
                File.generated(self.config, uri, content=content, inclusion=InclusionLevel.NOT_IN_NAV)
            )
        return self.uris[file]


def _listing(file: Path) -> str:
    """A file's text as a Markdown code block."""
    return f"````{_LANGUAGES.get(file.suffix, 'text')}\n{file.read_text(encoding='utf-8').rstrip()}\n````"
