"""The catalog: it keeps up with its folders, and answers for every version that it has seen."""

from __future__ import annotations

import os
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from agentcore import Registry, SettingError, default_registry

from ..rules import Issue, Report
from . import _tables
from ._erasing import erase_traces
from ._folders import has_bad_characters
from ._formats import parse_markdown
from ._reader import Limits
from ._records import Changes, Document, KnowledgeError, Section, Snapshot, Span, digest_of
from ._refreshing import Refresher
from ._selections import LoadedVersion

_Path = str | os.PathLike[str]
_MAX_SECONDS = 1_000_000


class Catalog:
    """The documents of a folder, or of several by name, with every version kept in the file at `path`.

    A document's id is its path within the folder, after the folder's name if it has one. The folders are read
    at the first use and by `refresh`, and never written to. OS threads and processes may share a catalog.

    Example:
        catalog = Catalog("handbook")
        print(catalog.read("returns.md", "Refunds").text)
    """

    path: Path
    """The catalog's file."""

    def __init__(
        self,
        folders: _Path | Mapping[str, _Path],
        *,
        path: _Path | None = None,
        follow_links: bool = False,
        max_bytes: int = 10_000_000,
        max_unpacked_bytes: int = 200_000_000,
        max_seconds: float = 120,
        registry: Registry = default_registry,
    ) -> None:
        """Make a catalog. Nothing is read yet.

        Args:
            folders: One folder, or several by name.
            path: The catalog's file, which serves only these folders. By default it is in the user's data
                folder.
            follow_links: Whether to read through symbolic links that lead out of a folder.
            max_bytes: The size of the largest document. Of a PDF or an Office file, it is the text's.
            max_unpacked_bytes: The size of the largest PDF or Office file, and of what its archive holds.
            max_seconds: How long a loader may take over one file.
            registry: Where the loader for a suffix is looked up.

        Raises:
            SettingError: A folder does not exist, the path is ":memory:", or `max_seconds` is out of range.
        """
        if not isinstance(folders, str | os.PathLike | Mapping):
            raise TypeError("Give one folder, or several by name, as in Catalog({'guide': 'docs/guide'}).")
        if path == ":memory:":
            raise SettingError("A catalog is kept in a file. Give `path` one, perhaps in a temporary folder.")
        if not 0 < max_seconds <= _MAX_SECONDS:
            raise SettingError(f"A catalog's max_seconds must be above 0, and at most {_MAX_SECONDS:,}.")
        if isinstance(folders, Mapping):
            named = {f"{name}/": folder for name, folder in folders.items()}
        else:
            named = {"": folders}
        roots = {prefix: _existing_folder(folder) for prefix, folder in sorted(named.items())}
        self._max_bytes = max_bytes
        self.path = _default_path(roots) if path is None else Path(path).expanduser().absolute()
        self._database = _tables.catalog_database(self.path)
        self._refresher = Refresher(
            roots,
            self._transaction,
            catalog_path=self.path,
            follow_links=follow_links,
            limits=Limits(max_bytes, max_unpacked_bytes, max_seconds),
            registry=registry,
        )

    def refresh(self, *, progress: bool = True) -> Changes:
        """Give each new or changed file a version. What cannot be read is logged and left out.

        A file that is deleted, or left out whole, stops being current. Names that start with a dot or `~$`,
        `node_modules` and virtual environments are passed over without a warning. Saving a file with other
        line ends or in another encoding makes no new version.
        """
        return self._refresher.refresh(progress=progress)

    def __iter__(self) -> Iterator[Document]:
        """Iterate over the current version of each document, in the order of their ids."""
        with self._reading() as db:
            return (head.document for head in _tables.heads(db).values())

    def get(self, document_id: str) -> Document | None:
        """Return the current version of a document, or None."""
        with self._reading() as db:
            return _current(db, document_id)

    def require(self, document_id: str) -> Document:
        """Return the current version of a document, or raise a KnowledgeError that names near matches."""
        with self._reading() as db:
            return _require(db, document_id)

    def read(
        self, document_id: str, selection: Span | str | None = None, *, version: int | None = None
    ) -> Snapshot:
        """Read a document, or a part of it.

        Args:
            document_id: The document.
            selection: A `Span`, or a heading, for its section and subsections. By default it is everything.
            version: The version to read. By default it is the current one.

        Raises:
            KnowledgeError: There is no such document, version or selection, or the heading is ambiguous.
        """
        with self._reading() as db:
            return _load(db, document_id, version).select(selection)

    def sections(self, document_id: str, *, version: int | None = None) -> tuple[Section, ...]:
        """Return a document's sections, in order. Together they are its whole text."""
        with self._reading() as db:
            return _load(db, document_id, version).content.sections

    def sources(self, document_id: str, *, version: int | None = None) -> tuple[Snapshot, ...]:
        """Return the snapshots that a published version was written from."""
        with self._reading() as db:
            loaded = _load(db, document_id, version)
            cited = _tables.sources(db, loaded.id, loaded.version)
            return tuple(_load(db, id, number).select(span) for id, number, span in cited)

    def check(self, snapshots: Iterable[Snapshot], *, current: bool = False) -> Report:
        """Report each snapshot that differs from what this catalog holds.

        With `current`, also report each one whose text is no longer in its document.
        """
        with self._reading() as db:
            return _check(db, snapshots, current=current)

    def publish(self, document_id: str, text: str, *, sources: Iterable[Snapshot] = ()) -> Document:
        """Store Markdown as a document's next version, if its sources are genuine and still current.

        Publishing the same text and sources again gives the same version, so a retry is safe.

        Raises:
            KnowledgeError: The id is invalid or a file's, the text is too large, or a source fails its check.
        """
        id = unicodedata.normalize("NFC", document_id)
        sources = tuple(sources)
        if not id.strip() or has_bad_characters(id):
            raise KnowledgeError(f"{id!r} cannot be a document's id. Use a name such as 'faq/returns'.")
        if len(text.encode()) > self._max_bytes:
            raise KnowledgeError(f"{id!r} is larger than {self._max_bytes:,} bytes. Split it.")
        content = parse_markdown(text)
        self.refresh()
        with self._transaction(writes=True) as db:
            _assert_not_file(db, id)
            if issues := _check(db, sources, current=True).issues:
                reasons = " ".join(issue.reason for issue in issues)
                raise KnowledgeError(f"{id!r} was not published. {reasons} Read its sources again.")
            return _tables.put(db, id, content, stamp=None, sources=sources)

    def withdraw(self, document_id: str) -> None:
        """Take a published document out of the current ones. Its versions stay readable."""
        with self._transaction(writes=True) as db:
            document = _require(db, document_id)
            _assert_not_file(db, document.id)
            _tables.remove_head(db, document)

    def removed(self) -> tuple[str, ...]:
        """Return the ids of the documents that are no longer current, but whose versions are still kept."""
        with self._reading() as db:
            return tuple(_tables.removed_ids(db))

    def forget(self, *document_ids: str) -> tuple[str, ...]:
        """Erase every version of these documents from the catalog's file and from its index's.

        Both files are written anew, so give all the ids in one call. After a failure, call it again.

        Returns:
            The ids of the documents that were published from them. They stay, and may quote them.

        Raises:
            KnowledgeError: There never was such a document, or its file is still in the folder.
        """
        ids = {unicodedata.normalize("NFC", id) for id in document_ids}
        self.refresh()
        with self._transaction(writes=True) as db:
            for id in ids:
                if has_bad_characters(id) or not _tables.last_version(db, id):
                    raise _no_document(id, [*_tables.heads(db), *_tables.removed_ids(db)])
                if _is_file(db, id):
                    raise KnowledgeError(
                        f"{id!r} would be read again. Take its file out of the folder first."
                    )
            derived = _tables.forget(db, ids)
        erase_traces(self._database, ids)
        return tuple(derived)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction for reading, after the first refresh if there has been none."""
        if not self._refresher.has_run:
            self.refresh()
        with self._transaction() as db:
            yield db

    @contextmanager
    def _transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds copies of documents.
            with self._database.transaction(writes=writes) as db:
                yield db
        except (sqlite3.DatabaseError, OSError) as error:
            raise KnowledgeError(
                f"Cannot use the catalog {str(self.path)!r}: {error}. To start a new one, give another path."
            ) from error


def _existing_folder(given: _Path) -> Path:
    folder = Path(os.path.realpath(os.path.expanduser(given)))
    if not os.fspath(given) or not os.path.isdir(folder):
        raise SettingError(f"{os.fspath(given)!r} is not a folder. Name the one that holds the documents.")
    return folder


def _default_path(folders: Mapping[str, Path]) -> Path:
    base = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".local/share"
    key = digest_of(ascii([(prefix, str(folder)) for prefix, folder in folders.items()]))
    return Path(base, "agentcore", "knowledge", f"{key[:16]}.db")


def _current(db: sqlite3.Connection, document_id: str) -> Document | None:
    id = unicodedata.normalize("NFC", document_id)
    head = None if has_bad_characters(id) else _tables.heads(db, id).get(id)
    return head.document if head else None


def _require(db: sqlite3.Connection, id: str) -> Document:
    if document := _current(db, id):
        return document
    raise _no_document(id, _tables.heads(db))


def _no_document(id: str, known: Iterable[str]) -> KnowledgeError:
    near = " or ".join(map(repr, get_close_matches(id[:200], known)))
    return KnowledgeError(f"There is no document {id!r}." + (f" Did you mean {near}?" if near else ""))


def _load(db: sqlite3.Connection, document_id: str, version: int | None) -> LoadedVersion:
    """Load a version of a document, or its current one. Raises KnowledgeError if there is none."""
    id = unicodedata.normalize("NFC", document_id)
    if version is None:
        version = _require(db, id).version
    content = None if has_bad_characters(id) else _tables.content(db, id, version)
    if content is None:
        raise KnowledgeError(f"There is no version {version} of {id!r}.")
    return LoadedVersion(id, version, content)


def _is_file(db: sqlite3.Connection, id: str) -> bool:
    head = _tables.heads(db, id).get(id)
    return head is not None and head.stamp is not None


def _assert_not_file(db: sqlite3.Connection, id: str) -> None:
    if _is_file(db, id):
        raise KnowledgeError(f"{id!r} comes from a file. Change that file, or use another id.")


def _check(db: sqlite3.Connection, snapshots: Iterable[Snapshot], *, current: bool) -> Report:
    """Do `Catalog.check` within a transaction."""
    issues = []
    for at, snapshot in enumerate(snapshots):
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"A source is a Snapshot from read or search, not {type(snapshot).__name__}.")
        id = snapshot.document_id
        version = snapshot.version
        try:
            if _load(db, id, version).select(snapshot.selection) != snapshot:
                issues.append(Issue(f"[{at}]", f"It differs from version {version} of {id!r}."))
            elif current and snapshot.text.strip() not in _load(db, id, None).content.text:
                issues.append(Issue(f"[{at}]", f"That part of {id!r} has changed since version {version}."))
        except KnowledgeError as error:
            issues.append(Issue(f"[{at}]", str(error)))
    return Report(tuple(issues))
