import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from agentcore import Embedder
from agentcore_kits.knowledge import Catalog, KnowledgeError
from agentcore_kits.retrieval import Index

FIXTURES = Path(__file__).parent / "fixtures"


class Lengths(Embedder):
    name = "lengths"

    def __init__(self):
        self.seen = []

    def compute(self, texts, *, is_query):
        self.seen += [text for text in texts if not is_query and "Which embedder" not in text]
        return [[len(text), 1] for text in texts]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "shipping.md").write_text("A parcel takes two days.")
    return folder


@pytest.fixture
def catalog(folder, tmp_path):
    return Catalog(folder, path=tmp_path / "data/catalog.db")


def stored_bytes(catalog):
    return b"".join(file.read_bytes() for file in catalog.path.parent.iterdir()).lower()


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_no_version_of_a_forgotten_document_is_left_in_any_file(catalog, folder, journal_mode):
    index = Index(catalog, embedder=(embedder := Lengths()))
    index.refresh()
    with ExitStack() as stack:
        # An open connection keeps a write-ahead log from being deleted.
        _, index_db = connections = [sqlite3.connect(path) for path in (catalog.path, index.path)]
        for db in connections:
            stack.enter_context(closing(db))
            db.executescript(f"PRAGMA journal_mode = {journal_mode}; SELECT * FROM sqlite_master")
        for word in ("zqxfirst", "jvkwsecond"):
            (folder / "grievance.md").write_text(f"# {word}\n\n" + f"Bob said {word}. " * 2000)
            index.refresh()
        traces = [b"qxfirst", b"vkwsecond", b"grievanc"]
        assert all(trace in stored_bytes(catalog) for trace in traces)

        (folder / "grievance.md").unlink()
        assert catalog.forget("grievance.md") == ()
        assert [trace for trace in traces if trace in stored_bytes(catalog)] == []
        assert index_db.execute("SELECT count(*) FROM vectors").fetchall() == [(1,)]

    embedder.seen.clear()
    index.refresh()
    assert [found.document_id for found in index.search("Bob")] == ["shipping.md"]
    assert Index(catalog).search("parcel")
    assert embedder.seen == []
    with pytest.raises(KnowledgeError, match="no version 1"):
        catalog.read("grievance.md", version=1)


def test_the_files_of_format_1_forget_too(catalog):
    catalog.path.parent.mkdir()
    shutil.copy(FIXTURES / "catalog-1.db", catalog.path)
    shutil.copy(FIXTURES / "index-1.db", f"{catalog.path}.index")
    assert catalog.removed() == ("returns.md",)
    assert b"within" in stored_bytes(catalog)
    assert catalog.forget(*catalog.removed()) == ("faq",)
    assert b"within" not in stored_bytes(catalog)
    assert catalog.removed() == catalog.sources("faq") == ()
    assert catalog.read("faq").text == "Refunds go to the card.\n"


def test_a_damaged_index_is_deleted_with_its_text(catalog):
    catalog.publish("note", "Swordfish")
    index = Index(catalog)
    index.refresh()
    index.path.write_bytes(b"junk" + index.path.read_bytes())
    catalog.forget("note")
    assert b"swordfish" not in stored_bytes(catalog)
    assert index.search("parcel")


def test_forgetting_may_be_repeated_and_no_version_number_is_used_again(catalog):
    catalog.publish("note", "Old.")
    old = catalog.read("note")
    catalog.forget("note")
    catalog.forget("note")
    assert catalog.publish("note", "New.").version == 2
    assert not catalog.check([old]).is_ok


@pytest.mark.parametrize(
    ("id", "message"), [("shipping.md", "out of the folder"), ("notes", "Did you mean 'note'")]
)
def test_a_refused_call_forgets_nothing(catalog, id, message):
    catalog.publish("note", "Kept.")
    with pytest.raises(KnowledgeError, match=message):
        catalog.forget("note", id)
    assert catalog.read("note").text == "Kept.\n"
