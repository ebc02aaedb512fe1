"""A converted file says what its own program shows, and names what it leaves out."""

import datetime
import io

import docx
import openpyxl
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab.pdfgen.canvas import Canvas

from agentcore_kits.knowledge._loaders import delimited, pdf, sheets, slides, web_pages, word

HIDDEN = "Hidden text is left out."


def text_and_problems(parts):
    parts = list(parts)
    return "".join(part.text for part in parts).strip(), [part.problem for part in parts if part.problem]


def read(loader, document):
    document.save(file := io.BytesIO())
    return text_and_problems(loader.load(file.getvalue()))


def word_file(*paragraphs):
    document = docx.Document()
    for xml in paragraphs:
        document.element.body.insert(-1, parse_xml(f"<w:p {nsdecls('w', 'm')}>{xml}</w:p>"))
    return document


def test_words_styles_strike_out_raise_and_hide_text():
    document = docx.Document()
    for name in ("strike", "superscript", "hidden"):
        setattr(document.styles.add_style(name, WD_STYLE_TYPE.CHARACTER).font, name, True)
    document.styles.add_style("old", WD_STYLE_TYPE.PARAGRAPH).font.strike = True
    document.styles.add_style("older", WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["old"]
    paragraph = document.add_paragraph()
    for text, style in [("$30", "strike"), (" $25", None), ("1", "superscript"), (" Cost $2", "hidden")]:
        paragraph.add_run(text, style)
    document.add_paragraph("Free.", "older").add_run(" Now $5.").font.strike = False
    assert read(word, document) == ("~~$30~~ $25^1^\n\n~~Free.~~ Now $5.", [HIDDEN])


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        ('<w:r><w:t>$25</w:t></w:r><w:r><w:rPr><w:position w:val="8"/></w:rPr><w:t>1</w:t></w:r>', "$25^1^"),
        ('<w:fldSimple w:instr="REF term"><w:r><w:t>45 days</w:t></w:r></w:fldSimple>', "45 days"),
        ('<w:r><w:t>1</w:t><w:cr/><w:t>2</w:t><w:br w:type="page"/><w:t>3</w:t></w:r>', "1  \n2  \n3"),
        ("<w:r><w:rPr><w:b/></w:rPr><w:t>1</w:t></w:r><w:r><w:t>5 days</w:t></w:r>", "15 days"),
    ],
)
def test_a_word_files_numbers_neither_join_nor_vanish(xml, expected):
    assert read(word, word_file(xml)) == (expected, [])


def test_a_word_files_clauses_keep_their_numbers():
    def clause(depth, text):
        numbering = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="90"/></w:numPr>'
        return f"<w:pPr>{numbering}</w:pPr><w:r><w:t>{text}</w:t></w:r>"

    aside = "<w:r><w:t>Aside</w:t></w:r>"
    document = word_file(clause(0, "Pay"), clause(1, "Cash"), aside, clause(0, "Leave"), clause(1, "Sick"))
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/>'
        f'<w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, start, style, text in [(0, 4, "upperRoman", "%1."), (1, 1, "lowerLetter", "%1(%2)")]
    )
    for xml in (
        f'<w:abstractNum {nsdecls("w")} w:abstractNumId="90">{levels}</w:abstractNum>',
        f'<w:num {nsdecls("w")} w:numId="90"><w:abstractNumId w:val="90"/></w:num>',
    ):
        document.part.numbering_part.element.append(parse_xml(xml))
    text, _ = read(word, document)
    assert text.split("\n\n") == ["IV. Pay", "IV(a) Cash", "Aside", "V. Leave", "V(a) Sick"]


def test_a_word_files_page_header_is_read_and_its_equation_is_named():
    document = word_file("<w:r><w:t>Area</w:t></w:r><m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>")
    document.sections[0].header.paragraphs[0].text = "Valid until 2028"
    assert read(word, document) == ("Page header: Valid until 2028\n\nArea", ["An equation is left out."])


def test_a_sheets_hidden_rows_and_columns_and_its_comments_are_named_and_not_read():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in [["Item", "Cost", "Margin", "Price"], ["Old", 1, 1, 2], ["Tea", 1, 2, 3]]:
        sheet.append(row)
    sheet.row_dimensions[2].hidden = True
    sheet.column_dimensions.group("B", "C", hidden=True)
    sheet["D3"].comment = Comment("Too low", "")
    sheet["A3"].hyperlink = "https://example.com/t"
    assert read(sheets, workbook) == (
        "| Item | Price |\n| --- | --- |\n| [Tea](https://example.com/t) | 3 |",
        ["Hidden or filtered rows or columns are left out.", "Comments are left out."],
    )


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (-5, '0.00" CR";0.00" DR"', "5.00 DR"),
        (-5, "0.00;(0.00)", "-5.00"),
        (0, '$0.00;-$0.00;"Free"', "Free"),
        (1, '"Yes";;"No"', "Yes"),
        (77, ";;;", ""),
        (2_500_000, '$0.0,,"M"', "$2.5M"),
        (2_500_000, "#,##0,", "2,500,000"),
        (21340001, "00000-0000", "02134-0001"),
        (0.25, "[<0.1]0.0%;0%", "25%"),
        (1.5, '# ?/?" in"', "1.5 in"),
        ("12", '@" kg"', "12 kg"),
        (1.5, "[h]:mm", "36:00:00"),
        (datetime.date(2027, 3, 1), "mmm yyyy", "2027-03"),
        (datetime.date(2019, 3, 25), "d mmmm", "25 March"),
    ],
)
def test_a_cell_says_what_its_format_shows(value, number_format, shown):
    workbook = openpyxl.Workbook()
    workbook.active.append([value, "end"])
    workbook.active["A1"].number_format = number_format
    text, _ = read(sheets, workbook)
    assert text.startswith(f"| {shown} | end |" if shown else "| end |")


@pytest.mark.parametrize(
    ("csv", "expected"),
    [
        ("Preis\n1,50\n2,75\n", "| Preis |\n| --- |\n| 1,50 |\n| 2,75 |"),
        (",2025,2026\nTea,3,4\n\n,2027,2028\nTea,7,8\n", "4 |\n\n|  | 2027 | 2028 |\n| --- |"),
        ("# Exported today\nItem,A,B\nTea,1,2\n", "\\# Exported today\n"),
        ("Least,5,5\nItem,A,B,C,D,E\nTea,1,2,3,4,5\n", "Least 5 5\n"),
    ],
)
def test_a_tables_figures_stay_under_their_own_header(csv, expected):
    assert expected in delimited.load(csv.encode())


def test_a_slides_charts_keep_their_dates_percentages_and_both_axes():
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    churn = CategoryChartData(number_format="0%")
    churn.categories = [datetime.date(2027, 1, 1)]
    churn.add_series("Churn", [0.15])
    shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, churn)
    cost = XyChartData()
    cost.add_series("Cost").add_data_point(10, 3)
    shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 0, 9, 9, cost)
    box = shapes.add_textbox(0, 0, 9, 9)
    box.text = "Private"
    box.element.nvSpPr.cNvPr.set("hidden", "1")
    assert read(slides, deck) == (
        "|  | Churn |\n| --- | --- |\n| 2027-01-01 | 15% |\n\n|  | Cost |\n| --- | --- |\n| 10 | 3 |",
        [HIDDEN],
    )


@pytest.mark.parametrize(
    ("html", "expected", "problems"),
    [
        ("$25<span class=cents>99</span> <button>1</button><button>2</button>", "$25 99 1 2", []),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> cup", "1/2 cup", []),
        ("<h1>Fees</h1><h1><br></h1><p># of seats: 4", "# Fees\n\n\\# of seats: 4", []),
        ("SSO<svg aria-label=Included></svg>", "SSO Included", []),
        ("<style>@media screen{p{text-decoration:line-through}}</style><p>$9", "~~$9~~", []),
        ("<p hidden>$1<p style='display: none'>$2<p>$3", "$3", [HIDDEN]),
        ("<body hidden><div role=tabpanel hidden>$3</div>", "$3", []),
    ],
)
def test_a_page_says_what_a_browser_shows(html, expected, problems):
    assert text_and_problems(web_pages.load(html.encode())) == (expected, problems)


def test_a_pdfs_strike_is_found_by_the_baseline():
    canvas = Canvas(file := io.BytesIO())
    canvas.setFont("Symbol", 12)  # It declares no descent, like the fonts that LibreOffice embeds.
    for text, baseline, stroke in [("30", 700, 703.3), ("25", 686, 684.8)]:
        canvas.drawString(100, baseline, text)
        canvas.line(100, stroke, 112, stroke)
    canvas.save()
    assert text_and_problems(pdf.load(file.getvalue())) == ("~~30~~\n25", [])


def test_a_pdfs_watermark_stays_out_of_the_cells_that_it_crosses():
    canvas = Canvas(file := io.BytesIO())
    canvas.grid([100, 150, 200], [100, 150, 200])
    for text, x, y in [("Item", 105, 170), ("Price", 155, 170), ("Tea", 105, 120), ("3", 155, 120)]:
        canvas.drawString(x, y, text)
    canvas.translate(140, 110)
    canvas.rotate(45)
    canvas.drawString(0, 0, "DRAFT 2027")
    canvas.save()
    text, _ = text_and_problems(pdf.load(file.getvalue()))
    assert text == "| Item | Price |\n| --- | --- |\n| Tea | 3 |\n\nDRAFT 2027"
