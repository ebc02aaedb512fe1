import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import (
    ChatAgent,
    Embedder,
    ModelError,
    Registry,
    ToolCall,
    ToolError,
    UnavailableError,
    default_registry,
)
from agentcore.testing import MockModel, ToolsetSuite
from agentcore_kits.knowledge import Catalog, KnowledgeError
from agentcore_kits.retrieval import Index, knowledge_tools

FIXTURES = Path(__file__).parent / "fixtures"
RETURNS = "# Returns\n\nWithin 30 days.\n\n## Refunds\n\nTo your card.\n\n# Contact\n\nWrite to us.\n"


class Topics(Embedder):
    """One dimension for each group of words."""

    name, batch_size = "topics", 2

    def __init__(self, topics=("card money", "parcel box", "write mail"), fails_after=None):
        self.topics, self.fails_after, self.seen = topics, fails_after, []

    def compute(self, texts, *, is_query):
        if self.fails_after is not None and len(self.seen) >= self.fails_after:
            raise ModelError("Down.")
        self.seen += [text for text in texts if not is_query and "Which embedder" not in text]
        return [[sum(w in t.lower() for w in each.split()) for each in self.topics] + [0.1] for t in texts]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.delenv("AGENTCORE_KNOWLEDGE_EMBEDDER", raising=False)
    (folder := tmp_path / "Shop docs").mkdir()
    (folder / "returns.md").write_text(RETURNS)
    (folder / "shipping.txt").write_text("A parcel is delivered in two days.")
    return folder


@pytest.fixture
def catalog(folder, tmp_path):
    return Catalog(folder, path=tmp_path / "catalog.db")


def best(index, query):
    return index.search(query)[0].text.splitlines()[-1]


def test_a_result_is_a_snapshot_of_the_catalog(catalog):
    [found] = Index(catalog).search("How am I refunded?")
    assert (found.heading, found.text) == ("Returns > Refunds", "## Refunds\n\nTo your card.")
    assert catalog.read(found.document_id, found.selection, version=found.version) == found


@pytest.mark.parametrize(
    "query",
    ['"parcel', "NOT parcel", "title:parcel*", "NEAR(parcel", "-parcel^", "parcel\0\ud800", "parcel's _"],
)
def test_a_query_is_text_and_never_syntax(catalog, query):
    assert [found.document_id for found in Index(catalog).search(query)] == ["shipping.txt"]


def test_an_empty_query_finds_nothing_and_a_huge_one_is_refused(catalog):
    assert Index(catalog).search("?!") == Index(catalog, embedder=Topics()).search(" ") == []
    with pytest.raises(KnowledgeError, match="2000 characters"):
        Index(catalog).search("x" * 2001)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Crème brûlée", "CREME"),
        ("返品は三十日以内です", "返品の期限"),
        ("हर किताब की कीमत", "किताब"),
        ("ราคารวมภาษีแล้ว", "ภาษี"),
        ("ສິນຄ້າມີລາຄາຖືກ", "ລາຄາ"),
        ("புத்தகம் விலை", "விலை"),
        ("السِّعْر مرتفع", "السعر"),
        ("환불은 일주일 안에", "환불"),
        ("λογαριασμός", "ΛΟΓΑΡΙΑΣΜΟΣ"),
        ("Call IT.", "IT for me"),
        ("The ﬁle", "file"),
    ],
)
def test_words_are_found_however_they_are_written(catalog, folder, text, query):
    (folder / "z.txt").write_text(text, encoding="utf-8")
    assert best(Index(catalog), query) == text


def test_a_word_is_not_found_by_its_consonants_alone(catalog):
    catalog.publish("dog", "कुत्ता बाहर बैठा है। तब बेटी को बताओ।")
    assert Index(catalog).search("किताब") == []


def test_a_passage_from_a_long_table_has_its_header(catalog):
    header = "| Item | Wholesale | Retail |"
    rows = "".join(f"| part{number} | {number + 100} | {number + 500} |\n" for number in range(80))
    catalog.publish("parts", f"{header}\n|---|--:|---|\n{rows}\n# Care\n\nOil each hinge.")
    index = Index(catalog)
    [found] = index.search("part77")
    assert found.table_header == catalog.read("parts", found.selection).table_header == header
    assert knowledge_tools(index).get("search_knowledge")("part77")[0]["table_header"] == header
    assert found in index.search("wholesale")
    assert [index.search(word)[0].table_header for word in ("part0", "hinge")] == ["", ""]


def test_a_reranker_reorders_more_passages_than_are_returned(catalog, folder):
    registry = Registry()
    registry.rerankers.add("longest", lambda: lambda query, texts: [len(text) for text in texts])
    catalog.publish("essay", "A parcel " + "and so on " * 30)
    assert Index(catalog).search("parcel", limit=1)[0].document_id == "shipping.txt"
    [found] = Index(catalog, reranker="longest:", registry=registry).search("parcel", limit=1)
    assert found.document_id == "essay"
    tools = registry.tools.build(
        f"knowledge:{folder}", name="shop", path=str(catalog.path), reranker="longest:"
    )
    assert tools.get("search_shop")("parcel")[0]["document_id"] == "essay"


@pytest.mark.parametrize("scores", [[1.0], [1.0, float("nan")]])
def test_a_reranker_must_score_each_passage(catalog, scores):
    with pytest.raises(ModelError, match="one finite score"):
        Index(catalog, reranker=lambda query, texts: scores).search("parcel card")


def test_passages_cover_any_text_and_stay_short(catalog):
    index = Index(catalog, max_age=0)

    @settings(max_examples=20, derandomize=True, deadline=None, database=None)
    @given(
        st.lists(st.sampled_from(["\n\n", "\n", ". ", " ", "x" * 900, "wörd " * 70, "\n# H\nt"]), min_size=1)
    )
    def covers(pieces):
        catalog.publish("zebra", "Start" + "".join(pieces))
        found = sorted(index.search("zebra", limit=1000), key=lambda each: each.selection.start)
        assert catalog.check(found).is_ok
        assert max(len(each.text) for each in found) <= 800
        assert "".join("".join(each.text for each in found).split()) == "".join(
            catalog.read("zebra").text.split()
        )

    covers()


def test_the_index_follows_edits_and_removals(catalog, folder):
    index, frozen = Index(catalog, max_age=0), Index(catalog, max_age=None)
    assert frozen.search("parcel")
    (folder / "returns.md").write_text(RETURNS.replace("card", "account"))
    (folder / "shipping.txt").unlink()
    assert frozen.search("account") == []
    assert [found.version for found in index.search("account")] == [2]
    assert index.search("card parcel") == []


def test_fusion_finds_by_meaning_and_by_word(catalog):
    index = Index(catalog, embedder=Topics())
    assert Index(catalog).search("money") == []
    assert best(index, "money") == "To your card."
    assert best(index, "delivered") == "A parcel is delivered in two days."


def test_only_changed_passages_are_embedded_again(catalog, folder):
    Index(catalog, embedder=Topics()).refresh()
    (folder / "returns.md").write_text(RETURNS.replace("30", "100"))
    index = Index(catalog, embedder=(embedder := Topics()))
    assert index.refresh().updated == ("returns.md",)
    assert embedder.seen == ["Returns\n# Returns\n\nWithin 100 days."]
    assert catalog.check(index.search("money"), current=True).is_ok


def test_a_failed_embedding_goes_on_where_it_stopped(catalog):
    with pytest.raises(ModelError):
        Index(catalog, embedder=Topics(fails_after=2)).refresh()
    assert best(Index(catalog, embedder=(embedder := Topics())), "box").startswith("A parcel")
    assert len(embedder.seen) == 2


@pytest.mark.parametrize(
    "topics", [("parcel box", "card money", "write mail"), ("card money",), ("card money", "which")]
)
def test_a_changed_embedder_never_meets_the_old_vectors(catalog, topics):
    old = Index(catalog, embedder=Topics(("write mail", "parcel box embedder", "card money")))
    old.refresh()
    new = Index(catalog, embedder=(embedder := Topics(topics)))
    assert best(new, "money") == best(old, "money") == "To your card."
    assert len(embedder.seen) == 4


def test_a_vector_that_is_no_number_is_refused(catalog):
    embedder = Topics()
    embedder.compute = lambda texts, is_query: [[float("nan")]] * len(texts)
    with pytest.raises(ModelError, match="not finite"):
        Index(catalog, embedder=embedder).refresh()


def another_format(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        another_format,
        lambda path: path.write_bytes(b"junk" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(b""),
    ],
)
def test_a_lost_or_damaged_index_is_built_again(catalog, damage):
    index = Index(catalog, embedder=Topics())
    before = index.search("money")
    damage(index.path)
    assert index.search("money") == before


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_is_searchable_and_keeps_its_vectors(catalog, version):
    index = Index(catalog, embedder=(embedder := Topics()))
    shutil.copy(FIXTURES / f"catalog-{version}.db", catalog.path)
    shutil.copy(FIXTURES / f"index-{version}.db", index.path)
    assert catalog.check(found := index.search("mail")).is_ok
    assert (found[0].heading, found[0].version) == ("Contact", 2)
    assert embedder.seen == ["shipping.txt\nA parcel is delivered in two days."]


@pytest.mark.processes
def test_processes_share_a_new_catalog_and_index(catalog, folder):
    for number in range(100):
        (folder / f"{number}.md").write_text(f"Zebra {number}")
    program = """if True:
        import os, sys
        from agentcore_kits.knowledge import Catalog
        from agentcore_kits.retrieval import Index
        catalog = Catalog(sys.argv[1], path=sys.argv[2])
        print(flush=True), input()
        for number in range(3):
            catalog.publish("log", f"{os.getpid()} {number}")
            print(len(Index(catalog).search("zebra", limit=500)))
    """
    command, pipe = [sys.executable, "-c", program, folder, catalog.path], subprocess.PIPE
    workers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(3)]
    assert [worker.stdout.readline() for worker in workers] == [b"\n"] * 3
    for worker in workers:
        worker.stdin.write(b"\n")
    assert [worker.communicate()[0].split() for worker in workers] == [[b"100"] * 3] * 3
    assert {document.id: document.version for document in catalog if document.version > 1} == {"log": 9}


@pytest.mark.processes
def test_a_terminal_shows_the_progress_of_slow_work(folder):
    program = """if True:
        import sys, termios, time, fcntl, struct, agentcore
        fcntl.ioctl(2, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        from agentcore_kits.knowledge import Catalog
        from agentcore_kits.retrieval import Index
        class Slow(agentcore.Embedder):
            def compute(self, texts, is_query):
                time.sleep(0.6 * (len(texts) > 1))
                return [[1.0]] * len(texts)
        Index(Catalog(sys.argv[1]), embedder=Slow()).refresh()
    """
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", program, folder], stderr=terminal, check=True)
    os.set_blocking(screen, False)
    shown = b""
    with suppress(BlockingIOError):
        shown = os.read(screen, 9999)
    os.close(screen), os.close(terminal)
    assert b"Embedding" in shown
    assert b"4/4" in shown


@pytest.mark.processes
def test_the_plugin_imports_no_kit_and_keywords_need_no_numpy(folder):
    program = """if True:
        import sys, agentcore
        agentcore.default_registry.tools.require("knowledge")
        assert not [name for name in sys.modules if name.startswith("agentcore_kits.")]
        agentcore.default_registry.tools.build("knowledge:" + sys.argv[1]).open()
        assert not sys.modules.keys() & {"numpy", "agentcore_kits.answering"}
    """
    assert subprocess.run([sys.executable, "-c", program, folder]).returncode == 0


def test_a_chat_agent_answers_from_a_folder(folder):
    model = MockModel([ToolCall(id="1", name="search_shop_docs", args={"query": "refund"}), "To your card."])
    with ChatAgent(model, tools=[f"knowledge:{folder}"]) as agent:
        agent.chat("Where does my refund go?")
    result = model.requests[1].messages[-1].text
    assert "returns.md" in result
    assert "To your card." in result


def test_the_spec_takes_any_registered_embedder(folder, monkeypatch):
    registry = Registry()
    registry.embedders.add("topics", lambda: Topics())
    monkeypatch.setenv("AGENTCORE_KNOWLEDGE_EMBEDDER", "topics:")
    search = registry.tools.build(f"knowledge:{folder}", name="shop").get("search_shop")
    assert search("money")[0]["heading"] == "Returns > Refunds"
    keywords = registry.tools.build(f"knowledge:{folder}", embedder="", follow_links="true")
    assert keywords.get("search_shop_docs")("money").startswith("No passage")


def test_contractions_are_common_words(catalog, folder):
    (folder / "z.txt").write_text("We won't say, and you'll not ask.")
    found = Index(catalog).search("I'll need the card, won\u2019t I?")
    assert [passage.heading for passage in found] == ["Returns > Refunds"]


def test_folders_named_in_another_script_get_tools_of_their_own(catalog):
    names = {each.name for name in ("手册", "資料") for each in knowledge_tools(Index(catalog), name=name)}
    assert len(names) == 4


def test_tools_with_nothing_to_search_say_so(tmp_path, caplog):
    with knowledge_tools(Index(Catalog(tmp_path, path=tmp_path / "catalog.db")), name="notes"):
        assert "nothing to search in 'notes'" in caplog.text


def test_the_tools_refuse_a_catalog_for_an_index(catalog):
    with pytest.raises(TypeError, match="need an index"):
        knowledge_tools(catalog)


def test_the_model_reads_by_pages_and_only_documents(catalog, folder):
    (folder / "long.txt").write_text("word " * 2000)
    read = knowledge_tools(Index(catalog)).get("read_knowledge")
    first = read("long.txt")
    last = read("long.txt", first["next_start"])
    assert first["text"] + last["text"] == catalog.read("long.txt").text
    assert "next_start" not in last
    for arguments in (["../catalog.db"], [str(folder / "long.txt")], ["long.txt", -1], ["long.txt", 10**30]):
        with pytest.raises(ToolError):
            read(*arguments)


def test_the_local_embedder_finds_what_keywords_miss(catalog, tmp_path, monkeypatch):
    pytest.importorskip("agentcore_local")
    monkeypatch.setenv("AGENTCORE_CACHE", str(tmp_path / "cache"))
    index = Index(catalog, embedder=default_registry.embedders.build("local:", threads=1))
    try:
        index.refresh()
    except UnavailableError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))
    assert Index(catalog).search("When will my package arrive?") == []
    assert best(index, "When will my package arrive?") == "A parcel is delivered in two days."


class TestKnowledgeTools(ToolsetSuite):
    @pytest.fixture
    def toolset(self, folder):
        return default_registry.tools.build(f"knowledge:{folder}")

    @pytest.fixture
    def calls(self):
        return [("search_shop_docs", {"query": "refund"}), ("read_shop_docs", {"document_id": "returns.md"})]
