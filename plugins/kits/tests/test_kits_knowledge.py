import codecs
import hashlib
import os
import shutil
import sqlite3
import unicodedata
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from agentcore import SettingError
from agentcore_kits.knowledge import Catalog, KnowledgeError, Span

FIXTURES = Path(__file__).parent / "fixtures"
RETURNS = "# Returns\n\nWithin 30 days.\n\n## Refunds\n\nTo your card.\n\n# Contact\n\nWrite to us.\n"
CAFE = "Café “Größe” costs 5 €.\n\nCrème brûlée.\n"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "returns.md").write_text(RETURNS)
    return folder


@pytest.fixture
def catalog(folder, tmp_path):
    return Catalog(folder, path=tmp_path / "catalog.db")


def ids(catalog):
    return [document.id for document in catalog]


def skipped(catalog):
    return {issue.path: issue.reason for issue in catalog.refresh().skipped.issues}


def test_a_snapshot_has_its_version_selection_and_digest(catalog):
    snapshot = catalog.read("returns.md", "refunds")
    assert (snapshot.version, snapshot.heading) == (1, "Returns > Refunds")
    assert snapshot.text == "## Refunds\n\nTo your card.\n\n" == RETURNS[28:55]
    assert snapshot.selection == Span(28, 55)
    assert snapshot.digest == hashlib.sha256(snapshot.text.encode()).hexdigest()
    assert catalog.read("returns.md", Span(28, 55)) == snapshot
    assert catalog.read("returns.md", "Returns").text == RETURNS[:55]
    assert catalog.read("returns.md").digest == catalog.require("returns.md").digest


def test_old_versions_outlive_an_edit_and_the_file(catalog, folder):
    assert catalog.refresh().updated == ("returns.md",)
    (folder / "returns.md").write_text(RETURNS.replace("30", "60"))
    assert catalog.refresh().updated == ("returns.md",)
    assert catalog.refresh().updated == ()
    (folder / "returns.md").unlink()
    assert catalog.refresh().removed == ("returns.md",)
    assert catalog.get("returns.md") is None
    assert catalog.read("returns.md", version=1).text == RETURNS
    (folder / "returns.md").write_text("New.")
    catalog.refresh()
    assert catalog.require("returns.md").version == 3


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(catalog, folder):
    file = folder / "returns.md"
    catalog.refresh()
    before = file.stat()
    file.write_text(RETURNS.replace("30", "60"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert catalog.refresh().updated == ("returns.md",)


def test_an_untouched_file_is_not_opened_again(catalog, folder, monkeypatch):
    os.utime(folder / "returns.md", (1e9, 1e9))
    catalog.refresh()
    with monkeypatch.context() as patch:
        patch.setattr("builtins.open", None)
        assert catalog.refresh().updated == ()


@pytest.mark.parametrize(
    ("arguments", "version", "message"),
    [
        (["return.md"], None, "Did you mean 'returns.md'"),
        (["../docs/returns.md"], None, "no document"),
        (["\ud800"], None, "no document"),
        (["returns.md"], 2, "no version 2"),
        (["returns.md", "Refund"], None, "no section 'Refund'.*'Returns > Refunds'"),
        (["returns.md", Span(-1, 5)], None, "outside"),
        (["returns.md", Span(0, 500)], None, "outside"),
    ],
)
def test_a_bad_read_says_what_there_is(catalog, arguments, version, message):
    with pytest.raises(KnowledgeError, match=message):
        catalog.read(*arguments, version=version)


def test_an_ambiguous_heading_needs_its_parent(catalog, folder):
    (folder / "a.md").write_text("# A\n## Notes\none\n# B\n## Notes\ntwo\n")
    with pytest.raises(KnowledgeError, match=r"several sections.*'A > Notes', 'B > Notes'"):
        catalog.read("a.md", "Notes")
    assert catalog.read("a.md", "B > Notes").text == "## Notes\ntwo\n"


def test_code_and_front_matter_are_not_headings(catalog, folder):
    (folder / "a.md").write_text("---\nauthor: x\n---\nTop\n===\n```sh\n# comment\n```\n## Sub ##\n")
    assert [section.heading for section in catalog.sections("a.md")] == ["", "Top", "Top > Sub"]


@pytest.mark.parametrize("name", ["a.md", "a.TXT"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: text.replace("costs", "\x1b[1;32mcosts\x1b[0m").encode(),
        lambda text: text.replace("\n", "\r").encode("cp1252"),
        lambda text: unicodedata.normalize("NFD", text).encode() + b"\x1a",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(catalog, folder, name, save):
    (folder / name).write_bytes(save(CAFE))
    assert catalog.read(name).text == CAFE


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("image.md", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "binary"),
        ("cut.txt", "Hello".encode("utf-16")[:-1], "binary"),
        ("mixed.txt", "Größe\n".encode() + b"caf\xe9", "Save it as UTF-8"),
        ("russian.txt", "Привет, мир".encode("cp1251"), "Save it as UTF-8"),
        ("big.txt", b"x" * 1001, "larger than 1,000 bytes"),
        ("old.DOC", b"Text.", "Convert it"),
    ],
)
def test_an_unreadable_file_is_named_once_and_skipped(folder, tmp_path, caplog, name, data, reason):
    (folder / name).write_bytes(data)
    catalog = Catalog(folder, path=tmp_path / "catalog.db", max_bytes=1000)
    assert ids(catalog) == ["returns.md"]
    assert reason in skipped(catalog)[name]
    [logged] = caplog.messages
    assert name in logged


def test_a_file_that_becomes_unreadable_is_no_longer_current(catalog, folder):
    catalog.refresh()
    (folder / "returns.md").write_bytes(b"\0\1\2\3" * 2 + b"\1\0\1\0")
    assert catalog.refresh().removed == ("returns.md",)


def test_odd_entries_are_named_and_hidden_ones_passed_over(catalog, folder):
    os.mkfifo(folder / "pipe.md")
    (folder / "gone.md").symlink_to("nowhere.md")
    (folder / "loop.md").symlink_to("loop.md")
    (folder / "a\x1b[2J.md").write_text("x")
    (folder / ".git").mkdir()
    (folder / ".git/notes.md").write_text("x")
    assert skipped(catalog).keys() == {"pipe.md", "gone.md", "loop.md", "a\\x1b[2J.md"}
    assert ids(catalog) == ["returns.md"]


def test_links_lead_out_of_the_folder_only_if_asked(catalog, folder, tmp_path):
    (outside := tmp_path / "docs-private").mkdir()
    (outside / "pay.md").write_text("Private.")
    (outside / "back").symlink_to(outside)
    (folder / "file.md").symlink_to(outside / "pay.md")
    (folder / "more").symlink_to(outside)
    (folder / "again").symlink_to(folder)
    (folder / "alias.md").symlink_to("returns.md")
    assert skipped(catalog).keys() == {"file.md", "more"}
    assert ids(catalog) == ["alias.md", "returns.md"]
    following = Catalog(folder, path=tmp_path / "other.db", follow_links=True)
    assert ids(following) == ["alias.md", "file.md", "more/pay.md", "returns.md"]


def test_several_folders_go_by_their_names(folder, tmp_path):
    (faq := tmp_path / "faq").mkdir()
    (faq / "returns.md").write_text("Yes.")
    catalog = Catalog({"guide": folder, "faq": faq}, path=tmp_path / "catalog.db")
    assert ids(catalog) == ["faq/returns.md", "guide/returns.md"]


def test_a_missing_folder_is_an_error_and_removes_nothing(catalog, folder):
    catalog.refresh()
    shutil.rmtree(folder)
    with pytest.raises(KnowledgeError, match="Cannot read the folder"):
        catalog.refresh()
    assert ids(catalog) == ["returns.md"]
    for name in (folder, ""):
        with pytest.raises(SettingError, match="not a folder"):
            Catalog(name)


def test_the_catalog_is_kept_out_of_the_folder(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    Catalog(folder).refresh()
    assert os.listdir(folder) == ["returns.md"]
    assert [*tmp_path.glob("data/agentcore/knowledge/*")] == [Catalog(f"{folder}/.").path]


def test_publishing_makes_versions_that_remember_their_sources(catalog):
    source = catalog.read("returns.md", "Refunds")
    first = catalog.publish("faq", "To the card.", sources=[source])
    assert catalog.publish("faq", "To the card.", sources=[source]) == first
    assert catalog.publish("faq", "Ask us.").version == 2
    assert catalog.read("faq", version=1).text == "To the card.\n"
    assert (catalog.sources("faq", version=1), catalog.sources("faq")) == ((source,), ())
    assert catalog.refresh().removed == ()
    catalog.withdraw("faq")
    assert ids(catalog) == ["returns.md"]
    assert catalog.read("faq", version=2).text == "Ask us.\n"


def test_a_forged_or_outdated_source_stops_publishing(catalog, folder):
    refunds, contact = catalog.read("returns.md", "Refunds"), catalog.read("returns.md", "Contact")
    with pytest.raises(KnowledgeError, match="differs from version 1"):
        catalog.publish("faq", "Cash.", sources=[replace(refunds, text="In cash.")])
    (folder / "returns.md").write_text(RETURNS.replace("card", "account"))
    with pytest.raises(KnowledgeError, match="changed since version 1"):
        catalog.publish("faq", "Card.", sources=[refunds])
    assert catalog.get("faq") is None
    assert catalog.check([contact, refunds]).is_ok
    assert [issue.path for issue in catalog.check([contact, refunds], current=True).issues] == ["[1]"]
    assert catalog.publish("faq", "Write.", sources=[contact]).version == 1


def test_a_file_and_a_published_document_never_share_an_id(catalog, folder):
    with pytest.raises(KnowledgeError, match="comes from a file"):
        catalog.publish("returns.md", "Mine.")
    with pytest.raises(KnowledgeError, match="comes from a file"):
        catalog.withdraw("returns.md")
    catalog.publish("faq.md", "Mine.")
    (folder / "faq.md").write_text("A file's.")
    assert "has this id" in skipped(catalog)["faq.md"]
    assert catalog.read("faq.md").text == "Mine.\n"


@pytest.mark.parametrize("fixture", ["catalog-1.db", "catalog-2.db"])
def test_each_format_opens_whole(catalog, fixture):
    shutil.copy(FIXTURES / fixture, catalog.path)
    assert catalog.refresh().updated == ()
    assert catalog.read("returns.md", version=1).text == RETURNS.replace("30", "14")
    assert catalog.require("returns.md").version == 2
    assert catalog.read("faq").text == "Refunds go to the card.\n"
    assert catalog.sources("faq") == (catalog.read("returns.md", "Refunds"),)


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 3", "newer agentcore-kits"), ("PRAGMA application_id = 0", "another program's")],
)
def test_a_file_of_another_format_is_refused_and_left_alone(catalog, change, message):
    catalog.refresh()
    with closing(sqlite3.connect(catalog.path)) as db:
        db.execute(change)
    before = catalog.path.read_bytes()
    with pytest.raises(KnowledgeError, match=message):
        catalog.refresh()
    assert catalog.path.read_bytes() == before


@pytest.mark.parametrize("title", ["Leave: a guide", '"Leave: a guide"', "'Leave: a guide' "])
def test_the_front_matters_title_is_the_top_heading(catalog, folder, title):
    (folder / "a.md").write_text(f"---\nid: 7\ntitle: {title}\n---\n## Length\n\nSixteen weeks.\n")
    assert catalog.read("a.md", "Length").heading == "Leave: a guide > Length"


def test_a_projects_folder_gives_its_own_documents(catalog, folder):
    installed = ["node_modules/x/README.md", "env/pyvenv.cfg", "env/lib/LICENSE.txt"]
    for name in ["a.mdx", "b.rst", "c.adoc", "plan.odp", "~$plan.odp", *installed]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("Text.")
    assert ids(catalog) == ["a.mdx", "b.rst", "c.adoc", "returns.md"]
    assert skipped(catalog).keys() == {"plan.odp"}


def test_format_2_remembers_the_number_of_a_forgotten_version(catalog):
    shutil.copy(FIXTURES / "catalog-2.db", catalog.path)
    assert catalog.publish("draft", "Again.").version == 2


def test_files_of_other_kinds_share_a_warning_and_the_catalogs_own_get_none(folder, caplog):
    for number in range(12):
        (folder / f"{number:02}.png").touch()
    assert len(skipped(Catalog(folder, path=folder / "catalog.db"))) == 12
    [logged] = caplog.messages
    assert "09.png and 2 more" in logged


@pytest.mark.processes
def test_a_page_that_format_1_misread_is_read_again(catalog, folder):
    (page := folder / "fees.html").write_text("$25<sup>1</sup>")
    os.utime(page, (1e9, 1e9))
    status = page.stat()
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    shutil.copy(FIXTURES / "catalog-1.db", catalog.path)
    with closing(sqlite3.connect(catalog.path)) as db, db:
        db.execute("INSERT INTO versions VALUES ('fees.html', 1, '', '[]', '[[[], 0, 5]]', '$251\n')")
        db.execute("INSERT INTO heads VALUES ('fees.html', 1, '', ?)", [stamp])
    assert catalog.read("fees.html").text == "$25^1^\n"
    assert catalog.read("fees.html", version=1).text == "$251\n"


def test_a_list_of_folders_is_refused(folder):
    with pytest.raises(TypeError, match="several by name"):
        Catalog([folder])


def test_sqlites_name_for_memory_is_not_taken_for_a_file(folder):
    with pytest.raises(SettingError, match="kept in a file"):
        Catalog(folder, path=":memory:")
