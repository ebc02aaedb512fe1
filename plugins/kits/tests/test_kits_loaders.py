import datetime
import io
import logging
import os
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import docx
import openpyxl
import pptx
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab import platypus
from reportlab.lib.styles import getSampleStyleSheet

from agentcore import ChatAgent, Registry, SettingError, ToolCall, default_registry
from agentcore.testing import MockModel
from agentcore_kits.knowledge import Catalog, KnowledgeError, Part
from agentcore_kits.knowledge._loaders.number_formats import formatted
from agentcore_kits.knowledge._loaders.pdf_lines import text_of_letters
from agentcore_kits.retrieval import Index

pytestmark = pytest.mark.processes

FEE = "The fee is $25^1^, down from ~~$30~~."
FEE_RUNS = [("The fee is $25", ""), ("1", "raised"), (", down from ", ""), ("$30", "struck"), (".", "")]
RATES = [["", "Standard", "Express"], ["Letter", "$3", "$9"], ["Pallet", "", "$120"]]
RATES_TABLE = "|  | Standard | Express |\n| --- | --- | --- |\n| Letter | $3 | $9 |\n| Pallet |  | $120 |\n"
MERGED_TABLE = "| Item | Price |\n| --- | --- |\n| Tea | $3 |\n| Coffee | $3 |\n"
PRICES = 'Item,Price\n"Café, hot","1,50"\nTea,2\n'
PRICES_TABLE = "| Item | Price |\n| --- | --- |\n| Café, hot | 1,50 |\n| Tea | 2 |\n"
SAVED_PRICES = {
    "plain.csv": PRICES.encode(),
    "EXCEL.CSV": "sep=;\r\nItem;Price\r\nCafé, hot;1,50\r\nTea;2\r\n".encode("cp1252"),
    "semicolons.csv": "Item;Price;\nCafé, hot;1,50;\n\n;;\nTea;2;".encode("utf-8-sig"),
    "tabs.tsv": "Item\tPrice\rCafé, hot\t1,50\rTea\t2\r".encode("utf-16"),
    "pasted.csv": f"```csv\n{PRICES}```\n".encode(),
}
SHEETS = {
    "title": ("Prices\n\nItem,Net,Tax\nTea,2,1", "Prices\n\n| Item | Net | Tax |"),
    "units": ("Item,Net\n,$\nTea,2", "| Item | Net $ |"),
    "groups": ("Shop,Cost,Cost\nItem,Net,Tax\nTea,2,1", "| Shop Item | Cost Net | Cost Tax |"),
    "last group": ("Item,Cost,\n,Net,Tax\nTea,2,1", "| Item | Cost Net | Tax |"),
    "two": ("Item,Net\nTea,2\n\nCity,Days\nRome,4", "| Tea | 2 |\n\n| City | Days |\n| --- | --- |"),
}
PAGES = {
    "styled": (b"<style>.was{text-decoration:line-through}</style><b class=was>$9</b> $5", "**~~$9~~** $5"),
    "inline": (
        b"<span style='vertical-align: super'>2</span>5 CO<sub>2</sub> 10<sub>2</sub>",
        "^2^5 CO2 10~2~",
    ),
    "unseen": (b"<nav><nav>Home</nav>Menu</nav><script>x='<p>'</script><p>R&D_x", "R&D_x"),
    "links": (
        b"<a href='https://example.com/t'>here</a> <a href=b.html>on</a>",
        "[here](https://example.com/t) on",
    ),
    "layout": (b"<table role=presentation><tr><td><h2>Tea</h2><td>Hot</table>", "## Tea\n\nHot"),
    "unclosed": (b"<font>" * 1000 + b"Deep", "Deep"),
    "cyrillic": ("<META CHARSET=windows-1251>Привет".encode("cp1251"), "Привет"),
    "japanese": ('<meta content="text/html; charset=Shift_JIS">日本語'.encode("cp932"), "日本語"),
    "latin": ("<meta charset='iso-8859-1'>5 €".encode("cp1252"), "5 €"),
    "comment": ("<!-- <meta charset=koi8-r> --><meta charset=iso-8859-2>Łódź".encode("iso8859-2"), "Łódź"),
    "not_utf8": ("<meta charset=utf-8><p>Café</p>".encode("cp1252"), "Café"),
    "now_utf8": ("<meta charset=iso-8859-1>Café".encode(), "Café"),
    "now_utf16": ("<meta charset=iso-8859-1>Café".encode("utf-16"), "Café"),
}


def picture():
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "PNG")
    return io.BytesIO(file.getvalue())


def write_pdf(path, **options):
    def paragraph(text):
        return platypus.Paragraph(text, getSampleStyleSheet()["Normal"])

    grid = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
    merged = [["Item", "Price"], ["Tea", "$3"], ["Coffee", ""]]
    columns = [platypus.Frame(50, 50, 230, 700), platypus.Frame(310, 50, 230, 700)]
    document = platypus.BaseDocTemplate(str(path), **options)
    document.addPageTemplates(platypus.PageTemplate(frames=columns))
    document.build(
        [
            paragraph("The fee is $25<super>1</super>, down from <strike>$30</strike>."),
            platypus.Table(RATES, style=grid, spaceBefore=20),
            platypus.Table(merged, style=[*grid, ("SPAN", (1, 1), (1, 2))], spaceBefore=20),
            platypus.PageBreak(),
            paragraph("Parents get leave. " * 9),
            platypus.FrameBreak(),
            paragraph("Trains are free. " * 9),
            platypus.PageBreak(),
            platypus.Image(picture(), 200, 600),
            platypus.PageBreak(),
            platypus.Table(RATES),
            platypus.PageBreak(),
            platypus.Table([["Part", "Stock"], ["Bolt", "7"]], 80, style=grid),
            platypus.PageBreak(),
            platypus.Table([["Nut", "8"], ["Washer", "9"]], 80, style=grid),
        ]
    )


def write_docx(path):
    document = docx.Document()
    document.add_heading("Fees", 1)
    paragraph = document.add_paragraph()
    for text, mark in FEE_RUNS:
        font = paragraph.add_run(text).font
        font.superscript = mark == "raised" or None
        font.strike = mark == "struck" or None
    document.add_paragraph().add_run("$40").font.double_strike = True
    fill(document.add_table(3, 3), RATES)
    document.add_paragraph("Drinks")
    table = fill(document.add_table(3, 2), [["Item", "Price"], ["Tea", "$3"], ["Coffee"]])
    table.cell(1, 1).merge(table.cell(2, 1))
    document.add_picture(picture())
    document.save(path)


def fill(table, rows):
    for top, row in enumerate(rows):
        for left, text in enumerate(row):
            table.cell(top, left).text = text
    return table


def write_xlsx(path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "Fees"
    fonts = {
        "": InlineFont(),
        "raised": InlineFont(vertAlign="superscript"),
        "struck": InlineFont(strike=True),
    }
    sheet.append([CellRichText([TextBlock(fonts[mark], text) for text, mark in FEE_RUNS])])
    for row in [[], *RATES, [], ["Item", "Price"], ["Tea", "$3"], ["Coffee"]]:
        sheet.append(row)
    sheet.merge_cells("B8:B9")
    sheet = workbook.create_sheet("Offers")
    sheet.append(["Item", "Was", "Off", "From", "Now"])
    sheet.append(["Samovar", 1249, 0.15, datetime.date(2026, 3, 1), "=B2*(1-C2)"])
    sheet["B2"].number_format = '"$"#,##0.00'
    sheet["B2"].font = Font(strike=True)
    sheet["C2"].number_format = "0%"
    sheet = workbook.create_sheet("Margins")
    sheet.append(["Private"])
    sheet.sheet_state = "hidden"
    workbook.save(path)


def write_pptx(path):
    deck = pptx.Presentation()
    first, hidden, third = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(3))
    first.shapes.title.text = "Fees"
    attributes = {"": {}, "raised": {"baseline": "30000"}, "struck": {"strike": "sngStrike"}}
    for text, mark in FEE_RUNS:
        run = first.placeholders[1].text_frame.paragraphs[0].add_run()
        run.text = text
        run.font._element.attrib.update(attributes[mark])
    fill(first.shapes.add_table(3, 3, 0, 0, 9999, 9999).table, RATES)
    table = fill(
        first.shapes.add_table(3, 2, 0, 0, 9999, 9999).table, [["Item", "Price"], ["Tea", "$3"], ["Coffee"]]
    )
    table.cell(1, 1).merge(table.cell(2, 1))
    hidden.shapes.title.text = "Private"
    hidden.element.set("show", "0")
    third.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Floor 25\v30 desks"
    sales = CategoryChartData()
    sales.categories = ["May"]
    sales.add_series("Kettles", [41])
    third.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, sales)
    third.notes_slide.notes_text_frame.text = "Speak slowly."
    deck.save(path)


def edit_archive(source, target, member, *replacements):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            for before, after in replacements if name == member else ():
                assert before.encode() in data
                data = data.replace(before.encode(), after.encode(), 1)
            new.writestr(name, data)


def write_docx_with_footnote(folder):
    reference = 'Drinks at $5</w:t><w:footnoteReference w:id="2"/><w:t>'
    edit_archive(folder / "fees.docx", folder / "note.docx", "word/document.xml", ("Drinks", reference))
    with zipfile.ZipFile(folder / "note.docx", "a") as archive:
        archive.writestr(
            "word/footnotes.xml",
            '<w:footnotes xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
            '<w:footnote w:id="2"><w:p><w:r><w:t>With tax.</w:t></w:r></w:p></w:footnote></w:footnotes>',
        )


def write_files_that_point_elsewhere(folder, address, secret):
    (folder / "pointing.html").write_text(
        f'<!DOCTYPE html [<!ENTITY x SYSTEM "{secret}">]><link rel=stylesheet href="{address}">'
        f'<p>Pointing &x;<img src="{address}"><iframe src="{secret}"></iframe>'
    )
    for name, member, root, text in [
        ("fees.docx", "word/document.xml", "<w:document", "Drinks"),
        ("fees.xlsx", "xl/worksheets/sheet1.xml", "<worksheet", "<sheetData>"),
        ("fees.pptx", "ppt/slides/slide1.xml", "<p:sld", "Fees"),
    ]:
        doctype = f'<!DOCTYPE x [<!ENTITY file SYSTEM "{secret}"><!ENTITY web SYSTEM "{address}">]>'
        edits = (root, doctype + root), (text, f"{text}&file;&web;")
        edit_archive(folder / name, folder / name.replace("fees", "pointing"), member, *edits)
    linked = ('Target="media/image1.png"', f'Target="{address}" TargetMode="External"')
    edit_archive(folder / "fees.docx", step := io.BytesIO(), "word/_rels/document.xml.rels", linked)
    edit_archive(step, folder / "linked.docx", "word/document.xml", ("r:embed", "r:link"))


@pytest.fixture(scope="module")
def server():
    """A web server, with the list of the requests that it has had."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("handbook")
    write_pdf(folder / "fees.pdf")
    write_docx(folder / "fees.docx")
    write_docx_with_footnote(folder)
    write_xlsx(folder / "fees.xlsx")
    write_pptx(folder / "fees.pptx")
    (folder / "fees.html").write_text(
        "<title>Fees</title><h1>Fees</h1><p>The fee is $25<sup>1</sup>,\n down from <s>$30</s>."
        "<table><tr><td><th>Standard<th>Express<tr><td>Letter<td>$3<td>$9<tr><td>Pallet<td><td>$120</table>"
        "<h2><div>Drinks</div></h2>"
        "<table><tr><th>Item<th>Price<tr><td>Tea<td rowspan=2>$3<tr><td>Coffee</table>"
    )
    for name, data in SAVED_PRICES.items():
        (folder / name).write_bytes(data)
    for name, (text, _) in SHEETS.items():
        (folder / f"{name}.csv").write_text(text)
    for name, (data, _) in PAGES.items():
        (folder / f"{name}.htm").write_bytes(data)

    write_pdf(folder / "locked.pdf", encrypt="password")
    Image.new("L", (8, 8)).save(folder / "scan.pdf")
    (folder / "locked.docx").write_bytes(
        bytes.fromhex("d0cf11e0a1b11ae1") + "EncryptedPackage".encode("utf-16-le")
    )
    (folder / "cut.xlsx").write_bytes((folder / "fees.xlsx").read_bytes()[:900])
    (folder / "empty.pptx").touch()
    (folder / "quotes.csv").write_text('Item,Price\n"Tea,2\nCake,3\n')
    (folder / "app.html").write_text("<script>render()</script>")
    (folder / "logo.png").write_bytes(picture().read())
    with zipfile.ZipFile(folder / "bomb.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(3_000_000))
    secret = tmp_path_factory.mktemp("private") / "secret.txt"
    secret.write_text("swordfish")
    write_files_that_point_elsewhere(folder, f"http://127.0.0.1:{server.server_port}/x", secret.as_uri())
    for file in folder.iterdir():
        os.utime(file, (1e9, 1e9))  # A file that was written a moment ago is always read again.
    return folder


@pytest.fixture(scope="module")
def catalog(folder, tmp_path_factory):
    return Catalog(folder, path=tmp_path_factory.mktemp("data") / "catalog.db", max_unpacked_bytes=2_000_000)


def skipped(catalog):
    return {issue.path: issue.reason for issue in catalog.refresh().skipped.issues}


@pytest.mark.parametrize("suffix", ["pdf", "docx", "xlsx", "pptx", "html"])
def test_footnotes_struck_prices_and_empty_or_merged_cells_keep_their_meaning(catalog, suffix):
    text = catalog.read(f"fees.{suffix}").text
    assert FEE in text
    assert RATES_TABLE in text
    assert MERGED_TABLE in text


@pytest.mark.parametrize(
    ("query", "id", "heading"),
    [
        ("trains", "fees.pdf", "Page 2"),
        ("samovar", "fees.xlsx", "Sheet Offers"),
        ("kettles", "fees.pptx", "Slide 3"),
    ],
)
def test_a_passage_names_its_page_sheet_or_slide(catalog, query, id, heading):
    found = Index(catalog).search(query)[0]
    assert (found.document_id, found.heading) == (id, heading)
    assert found.text in catalog.read(id, heading).text


def test_a_pdfs_columns_are_read_one_after_the_other(catalog):
    words = catalog.read("fees.pdf", "Page 2").text.split()
    assert words == ("# Page 2 " + "Parents get leave. " * 9 + "Trains are free. " * 9).split()


def test_a_pdfs_table_without_lines_keeps_its_columns(catalog):
    _, header, _, pallet = filter(None, catalog.read("fees.pdf", "Page 4").text.splitlines())
    assert pallet.index("$120") == header.index("Express")


def test_a_pdfs_table_keeps_its_header_on_the_next_page(catalog):
    assert "| Part | Stock |\n| --- | --- |\n| Nut | 8 |" in catalog.read("fees.pdf", "Page 6").text


def test_a_pdfs_hebrew_is_read_from_right_to_left():
    drawn = "םילקש 25 ריחמה"
    box = {"top": 0, "doctop": 0, "bottom": 10, "size": 10, "upright": True, "is_struck": False}
    letters = [box | {"text": text, "x0": 5 * at, "x1": 5 * at + 5} for at, text in enumerate(drawn)]
    assert text_of_letters(letters) == "המחיר 25 שקלים"


def test_a_sheets_values_read_as_they_are_shown(catalog):
    row = "| Samovar | ~~$1,249.00~~ | 15% | 2026-03-01 | =B2*(1-C2) |"
    assert row in catalog.read("fees.xlsx", "Sheet Offers").text


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (0.075, "0.0%", "7.5%"),
        (2.675, "0.00", "2.68"),
        (42, "00000", "00042"),
        (-1234.5, "#,##0.00\\ [$€-407];[Red]\\-#,##0.00", "-1,234.50 €"),
        (5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$5.00"),
        (3, 'General" kg"', "3 kg"),
        (25000, '#,##0,"K"', "25K"),
        (1.5, "# ?/?", "1.5"),
        (12345.0, "0.00E+00", "12345"),
    ],
)
def test_a_number_has_its_format_or_else_is_bare(value, number_format, shown):
    assert formatted(value, number_format) == shown


def test_a_slide_gives_its_groups_charts_and_notes(catalog):
    assert catalog.read("fees.pptx", "Slide 3").text == (
        "# Slide 3\n\nFloor 25\n30 desks\n\n|  | Kettles |\n| --- | --- |\n| May | 41 |\n\n"
        "Notes: Speak slowly.\n"
    )
    assert catalog.read("fees.pptx", "Fees").heading == "Slide 1 > Fees"


def test_a_word_files_footnote_has_its_mark_and_its_text(catalog):
    text = catalog.read("note.docx").text
    assert "Drinks at $5^[1]^" in text
    assert text.endswith("1. With tax.\n")


def test_word_files_and_pages_are_cut_at_their_headings(catalog):
    assert "~~$40~~" in catalog.read("fees.docx", "Fees").text
    assert catalog.read("fees.html", "Fees").text == catalog.read("fees.html").text
    assert catalog.read("fees.html", "Drinks").text == f"## Drinks\n\n{MERGED_TABLE}"


@pytest.mark.parametrize("name", SAVED_PRICES)
def test_a_csv_reads_the_same_however_it_was_saved(catalog, name):
    assert catalog.read(name).text == PRICES_TABLE


@pytest.mark.parametrize("name", SHEETS)
def test_a_sheets_header_is_the_row_that_names_its_columns(catalog, name):
    _, expected = SHEETS[name]
    assert expected in catalog.read(f"{name}.csv").text


@pytest.mark.parametrize("name", PAGES)
def test_a_page_reads_as_a_browser_shows_it(catalog, name):
    _, expected = PAGES[name]
    assert catalog.read(f"{name}.htm").text == f"{expected}\n"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("scan.pdf", "scan"),
        ("locked.pdf", "password"),
        ("locked.docx", "password"),
        ("cut.xlsx", "damaged"),
        ("empty.pptx", "empty"),
        ("quotes.csv", "line 3"),
        ("app.html", "no text"),
        ("logo.png", "No loader"),
        ("bomb.docx", "unpacks to over 2,000,000 bytes"),
    ],
)
def test_a_file_that_is_not_read_is_named_with_the_reason(catalog, name, reason):
    assert reason in skipped(catalog)[name]
    assert catalog.get(name) is None


def test_nothing_that_a_file_points_to_is_fetched(catalog, server):
    assert "Pointing" in catalog.read("pointing.html").text
    assert FEE in catalog.read("linked.docx").text
    assert not [each.id for each in catalog if "swordfish" in catalog.read(each.id).text]
    assert server.requests == []


def test_a_later_chat_searches_every_format_and_is_told_what_is_left_out(catalog, folder, caplog):
    catalog.refresh()
    caplog.clear()
    tools = default_registry.tools.build(f"knowledge:{folder}", name="shop", path=str(catalog.path))
    model = MockModel([ToolCall(id="1", name="search_shop", args={"query": "samovar"}), "It is on offer."])
    with caplog.at_level(logging.WARNING), ChatAgent(model, tools=[tools]) as agent:
        agent.chat("What does a samovar cost?")
    assert "Sheet Offers" in model.requests[1].messages[-1].text
    assert "fees.pdf: Only some of it was read. Page 3: It is a scan" in caplog.text
    assert "Sheet Margins: It is hidden." in caplog.text
    assert "Slide 2: It is hidden." in caplog.text
    assert "Skipped logo.png" in caplog.text
    assert "Private" not in catalog.read("fees.xlsx").text + catalog.read("fees.pptx").text


def catalog_with(tmp_path, loaders, files, **options):
    registry = Registry(default_registry)
    for suffix, loader in loaders.items():
        registry.loaders.add(suffix, loader)
    (folder := tmp_path / "docs").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))
    return Catalog(folder, path=tmp_path / "catalog.db", registry=registry, **options)


def test_a_plugin_adds_a_format_and_a_refusal_is_not_repeated(tmp_path):
    calls = []

    def load_cards(data):
        calls.append(data)
        if data == b"?":
            raise KnowledgeError("It has no cards.")
        return [Part(text, place=f"Card {number}") for number, text in enumerate(data.decode().split(), 1)]

    catalog = catalog_with(tmp_path, {"cards": load_cards}, {"a.CARDS": "Ace King", "b.cards": "?"})
    assert catalog.read("a.CARDS", "Card 2").text == "# Card 2\n\nKing\n"
    assert skipped(catalog) == {"b.cards": "It has no cards."}
    assert len(calls) == 2


def test_a_loader_that_hangs_crashes_or_overflows_costs_only_its_file(tmp_path, monkeypatch):
    (tmp_path / "odd_loader.py").write_text(
        "import os, threading\n"
        "def load(data):\n"
        "    print('noise')\n"
        "    if data == b'hang': threading.Event().wait()\n"
        "    if data == b'crash': os._exit(3)\n"
        "    if data == b'memory': bytearray(2**33)\n"
        "    if data == b'error': raise ValueError('swordfish')\n"
        "    return 'x' * (101 if data == b'long' else 1)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    files = {f"{name}.odd": name for name in ("crash", "error", "long", "memory", "plain")}
    catalog = catalog_with(tmp_path, {"odd": "odd_loader:load"}, files, max_bytes=100)
    reasons = skipped(catalog)
    assert "crashed" in reasons["crash.odd"]
    assert "(ValueError)" in reasons["error.odd"]
    assert "swordfish" not in reasons["error.odd"]
    assert "larger than 100 bytes" in reasons["long.odd"]
    assert "too much memory" in reasons["memory.odd"]
    assert [document.id for document in catalog] == ["plain.odd"]

    (tmp_path / "slow").mkdir()
    slow = catalog_with(tmp_path / "slow", {"odd": "odd_loader:load"}, {"a.odd": "hang"}, max_seconds=0.2)
    assert "over 0.2 seconds" in skipped(slow)["a.odd"]


def test_without_the_extra_a_file_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "pdfplumber.py").write_text("raise ModuleNotFoundError(name='pdfplumber')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    catalog = catalog_with(tmp_path, {}, {"a.pdf": "%PDF", "b.csv": "a,b"})
    assert "pip install './plugins/kits[documents]'" in skipped(catalog)["a.pdf"]
    assert catalog.get("b.csv")


def test_a_time_limit_is_above_zero(tmp_path):
    with pytest.raises(SettingError, match="max_seconds"):
        Catalog(tmp_path, max_seconds=0)
