"""The `markdown`, `pdf` and `unstructured` formats."""

import io
import zipfile
import zlib

import docx
import pptx
import pypdf
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import cidfonts, pdfmetrics, ttfonts
from reportlab.pdfgen.canvas import Canvas

HELVETICA = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"


def pick(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def drawn(draw, **options):
    canvas = Canvas(file := io.BytesIO(), **options)
    draw(canvas)
    canvas.save()
    return file.getvalue()


def hello(canvas):
    canvas.drawString(72, 700, "Hello")


def picture(canvas, y=500):
    canvas.drawImage(ImageReader(Image.new("RGB", (4, 4))), 72, y, 40, 40)


def stream(content, entries=""):
    packed = zlib.compress(content)
    return f"<< {entries} /Filter /FlateDecode /Length {len(packed)} >>\nstream\n".encode() + packed + b"\nendstream"


def assembled(content, *others, font=HELVETICA, catalog="", count=1):
    """A PDF of one page, with the font F and the form X. The other objects are numbered from 6."""
    resources = "<< /Font << /F 5 0 R >> /XObject << /X 6 0 R >> >>"
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [3 0 R] /Count {count} /Resources {resources} >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R >>",
        stream(content),
        font,
        *others,
    ]
    body, table = b"%PDF-1.5\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, item in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += b"%d 0 obj\n%s\nendobj\n" % (number, item if isinstance(item, bytes) else item.encode())
    return body + f"{table}trailer\n<< /Root 1 0 R /Size {len(objects) + 1} >>\nstartxref\n{len(body)}\n%%EOF".encode()


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def content_of(files, name, content):
    files.path(name).write_bytes(content)
    [row] = files.read({"filetype": "unstructured", "skip_unprocessable_files": False}).rows
    return row["content"]


MARKDOWN = """---
title: x
---
# The *title* #

One paragraph,
with a [link](to).

- a
  1. b
- \\*c

---
> quoted
> ## inside

```sh
ls -l
```

    indented

| x | y |
|---|---|
| 1 | 2 |

<div>html</div>
"""


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_markdown_gives_a_row_for_each_block(files, newline, encoding):
    files.path("a.md").write_text(MARKDOWN, encoding, newline=newline)
    rows = files.read("markdown").rows
    assert pick(rows, "element_id", "heading_level", "text", "position_index", "parent_id", "child_ids") == [
        ("YamlFrontMatterBlock_1", None, "title: x", 1, None, None),
        ("Heading_1", 1, "The *title*", 2, None, None),
        ("Paragraph_1", None, "One paragraph,\nwith a [link](to).", 3, None, None),
        ("BulletList_1", None, "- a\n  1. b\n- \\*c", 4, None, "BulletListItem_1,BulletListItem_2"),
        ("BulletListItem_1", None, "a\n  1. b", 1, "BulletList_1", "OrderedList_1"),
        ("OrderedList_1", None, "1. b", 2, "BulletListItem_1", "OrderedListItem_1"),
        ("OrderedListItem_1", None, "b", 1, "OrderedList_1", None),
        ("BulletListItem_2", None, "\\*c", 2, "BulletList_1", None),
        ("BlockQuote_1", None, "quoted\n## inside", 6, None, "Heading_2"),
        ("Heading_2", 2, "inside", 2, "BlockQuote_1", None),
        ("FencedCodeBlock_1", None, "ls -l\n", 7, None, None),
        ("IndentedCodeBlock_1", None, "indented\n", 8, None, None),
        ("TableBlock_1", None, "| x | y |\n|---|---|\n| 1 | 2 |", 9, None, None),
        ("HtmlBlock_1", None, "<div>html</div>", 10, None, None),
    ]
    assert all(row["element_id"].startswith(row["element_type"] + "_") and row["page_number"] == 1 for row in rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b">" * 100_000, "nested over 32 deep"),
        (b"x" * (9 << 20), "over 8 MiB"),
        (b"- a\n" * 400_001, "400000 lines or elements"),
        (b"- - - a\n" * 100_000, "400000 lines or elements"),
        (b"\ncaf\xe9", "line 2 is not UTF-8"),
    ],
    ids=["deep", "large", "lines", "elements", "cp1252"],
)
def test_markdown_is_refused_with_its_cause(files, content, cause):
    files.path("a.md").write_bytes(content)
    assert cause in files.read("markdown").error


@pytest.mark.parametrize(("filetype", "column"), [("markdown", "text"), ("unstructured", "content")])
def test_encoding_is_that_of_text_documents(files, filetype, column):
    files.path("a.md").write_bytes(b"caf\xe9")
    assert pick(files.read({"filetype": filetype, "encoding": "cp1252"}).rows, column) == [("café",)]


def manual(canvas):
    def heading(title, y, level, fit="XYZ"):
        canvas.bookmarkPage(title, fit=fit, top=y + 12)
        canvas.addOutlineEntry(title, title, level)
        canvas.drawString(72, y, title)

    canvas.drawString(72, 780, "Preface")
    heading("Install", 700, 0)
    canvas.drawString(72, 680, "Get it")
    canvas.drawString(72, 666, "from here.")
    canvas.linkURL("https://example.com/get", (72, 660, 150, 678))
    heading("Ünix", 600, 1)
    canvas.drawString(72, 580, "Run make.")
    picture(canvas)
    canvas.showPage()
    canvas.drawString(72, 780, "Then wait.")
    heading("Use", 700, 0, fit="Fit")
    canvas.drawString(72, 680, "Start it.")


def test_a_pdf_is_parted_by_its_outline(files):
    files.path("a.pdf").write_bytes(drawn(manual))
    names = "element_id", "heading_level", "text", "page_number", "position_index", "parent_id", "child_ids"
    assert pick(files.read("pdf").rows, *names) == [
        ("paragraph_1", None, "Preface", 1, 1, None, []),
        ("heading_1", 1, "Install", 1, 2, None, ["paragraph_2", "link_1", "heading_2"]),
        ("paragraph_2", None, "Get it\nfrom here.", 1, 1, "heading_1", []),
        ("link_1", None, "https://example.com/get", 1, 2, "heading_1", []),
        ("heading_2", 2, "Ünix", 1, 3, "heading_1", ["paragraph_3", "image_1"]),
        ("paragraph_3", None, "Run make.\n\nThen wait.", 1, 1, "heading_2", []),
        ("image_1", None, "image on page 1 at (72, 540)", 1, 2, "heading_2", []),
        ("heading_3", 1, "Use", 2, 3, None, ["paragraph_4"]),
        ("paragraph_4", None, "Start it.", 2, 1, "heading_3", []),
    ]
    expected = "Preface\n\n# Install\n\nGet it\nfrom here.\n\n## Ünix\n\nRun make.\n\nThen wait.\n\n# Use\n\nStart it."
    assert content_of(files, "a.pdf", drawn(manual)) == expected


def test_a_pdf_with_no_outline_has_a_paragraph_for_each_page(files):
    files.path("a.pdf").write_bytes(drawn(lambda c: [hello(c), c.showPage(), picture(c), c.showPage(), hello(c)]))
    rows = files.read("pdf").rows
    assert pick(rows, "element_type", "page_number") == [("paragraph", 1), ("image", 2), ("paragraph", 3)]


@pytest.mark.parametrize(
    ("font", "text"),
    [
        (pdfmetrics.getFont("Times-Roman"), "“Crème” – 5 €"),
        (ttfonts.TTFont("Vera", "Vera.ttf"), "Łódz ≠ Ω"),
        (cidfonts.UnicodeCIDFont("HeiseiMin-W3"), "日本語 text"),
    ],
    ids=["standard", "embedded", "composite"],
)
def test_each_kind_of_font_gives_its_characters(files, font, text):
    pdfmetrics.registerFont(font)
    pdf = drawn(lambda canvas: [canvas.setFont(font.fontName, 12), canvas.drawString(72, 700, text)])
    assert content_of(files, "a.pdf", pdf) == text


def test_words_are_parted_by_their_gaps_in_any_direction(files):
    def draw(canvas):
        canvas.rotate(90)
        x = 72
        for piece in "Each word is placed by itself, WWW illicit".replace(" ", " |").split("|"):
            canvas.drawString(x, -100, piece.strip())
            x += canvas.stringWidth(piece)

    assert content_of(files, "a.pdf", drawn(draw)) == ("Each word is placed by itself, WWW illicit")


CMAP = b"""/CIDInit /ProcSet findresource begin 12 dict begin begincmap /CMapName /A def /CMapType 2 def
1 begincodespacerange <0000> <FFFF> endcodespacerange 1 beginbfrange <0001> <0003> <0061> endbfrange
1 beginbfchar <0004> <> endbfchar
endcmap CMapName currentdict /CMap defineresource pop end end"""
COMPOSITE = "<< /Type /Font /Subtype /Type0 /Encoding /Identity-H /DescendantFonts [<< /W [1 3 500] >>] {} >>"
RENAMED = "<< /Type /Font /Subtype /Type1 /Encoding << /Differences [1 /fi /odd /uni20AC /T_h /a.sc] >> >>"
FORM = "/Subtype /Form /Matrix [1 0 0 1 0 -12] /Resources << /Font << /F 7 0 R >> >>"
LOOP = "<< /Title (Loop) /Next 6 0 R /First 6 0 R /Dest (here) >>"
NAMED = "/Outlines << /First 6 0 R >> /Names << /Dests << /Names [(here) [3 0 R /FitH 50]] >> >>"


@pytest.mark.parametrize(
    ("pdf", "expected"),
    [
        (assembled(b"BT /F 10 Tf 12 TL [(ker) 20 (ned) -300 (gap)] TJ (b) ' 0 0 (c) \" ET"), "kerned gap\nb\nc"),
        (assembled(b"BT /F 10 Tf <0102030405> Tj ET", font=RENAMED), "fi\ufffd€Tha"),
        (
            assembled(
                b"BT /F 10 Tf <00010002> Tj 10 0 Td <0003> Tj 8 0 Td <00010004> Tj ET",
                stream(CMAP),
                font=COMPOSITE.format("/ToUnicode 6 0 R"),
            ),
            "abc a",
        ),
        (assembled(b"BT /F 10 Tf (a) Tj ET /X Do", stream(b"BT /F 10 Tf <01> Tj ET", FORM), RENAMED), "a\nfi"),
        (assembled(b"BT /F 10 Tf 0 99 Td (a) Tj 0 -80 Td (b) Tj ET", LOOP, catalog=NAMED), "a\n\n# Loop\n\nb"),
        (assembled(b"BT /F 10 Tf " + b"(a b c d e f ) Tj " * 30_000 + b"ET"), ("a b c d e f " * 30_000).strip()),
    ],
    ids=["operators", "glyph-names", "identity", "form", "outline-loop", "long-page"],
)
def test_text_is_found_however_it_is_drawn(files, pdf, expected):
    assert content_of(files, "a.pdf", pdf) == expected


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-256"])
def test_a_pdf_that_only_limits_its_use_is_read(files, algorithm):
    writer = pypdf.PdfWriter(io.BytesIO(drawn(hello)))
    writer.encrypt("", "owner", algorithm=algorithm)
    writer.write(file := io.BytesIO())
    assert content_of(files, "a.pdf", file.getvalue()) == "Hello"


@pytest.mark.parametrize(
    ("pdf", "cause"),
    [
        (lambda: drawn(picture), "no text layer"),
        (lambda: drawn(hello, encrypt="word"), "protected by a password"),
        (lambda: drawn(hello)[:300], "not a valid PDF"),
        (lambda: b"<html>Not found</html>", "no PDF header"),
        (lambda: assembled(b"BT /F 10 Tf (a) Tj ET", count=1 << 40), "pages are missing"),
        (lambda: assembled(b"BT /F 10 Tf (a) Tj ) (b) Tj ET"), "cannot be parsed"),
        (lambda: assembled(b"BT /F 10 Tf <0001> Tj ET", font=COMPOSITE.format("")), "which characters"),
        (lambda: assembled(b"/X Do", stream(b"/X Do /X Do", "/Subtype /Form")), "over 16 deep"),
        (
            lambda: assembled(bytes(range(256))).replace(b"stream\nx\x9c\x01", b"stream\nx\x9c\x07"),
            "cannot be unpacked",
        ),
        (lambda: assembled(b" " * (65 << 20)), "takes over 64 MiB"),
    ],
    ids=["scan", "password", "cut", "html", "pages", "content", "font", "recursion", "stream", "bomb"],
)
def test_an_unreadable_pdf_fails_or_is_skipped_with_its_cause(files, pdf, cause):
    files.path("a.pdf").write_bytes(pdf())
    files.path("b.pdf").write_bytes(drawn(hello))
    assert cause in files.read("pdf").error
    skipped = files.read("pdf", validation_policy="Skip Record")
    assert pick(skipped.rows, "text") == [("Hello",)] and cause in skipped.warnings[0]
    assert cause in files.read({"filetype": "unstructured", "skip_unprocessable_files": False}).error
    bad, good = [record["data"] for record in files.read("unstructured").of("RECORD")]
    assert bad["content"] is None and cause in bad["_ab_source_file_parse_error"]
    assert (good["content"], good["_ab_source_file_parse_error"]) == ("Hello", None)


def test_a_word_document_becomes_markdown(files):
    document = docx.Document()
    document.sections[0].footer.paragraphs[0].text = "Footer"
    document.add_heading("Title", 0)
    document.add_heading("Part", 2)
    paragraph = document.add_paragraph("Plain & ")
    paragraph.add_run("bold\tnext\nline").bold = True
    paragraph.paragraph_format.tab_stops.add_tab_stop(docx.shared.Cm(2))
    changes = "<w:r {}><w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:t>!</w:t></w:r>"
    paragraph._p.append(docx.oxml.parse_xml(changes.format(docx.oxml.ns.nsdecls("w"))))
    document.add_paragraph("")
    document.add_paragraph("one", "List Bullet")
    document.add_paragraph("two", "List Number")
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "wide"
    table.cell(1, 0).text, table.cell(1, 1).text = "a|b", "c\nd"
    assert content_of(files, "a.docx", saved(document)).split("\n\n") == [
        "# Title",
        "## Part",
        "Plain & bold\tnext\nline!",
        "- one\n- two",
        "| wide |  |\n| --- | --- |\n| a\\|b | c<br>d |",
        "Footer",
    ]


def test_slides_become_markdown_in_the_order_shown(files):
    deck = pptx.Presentation()
    last, first = deck.slides.add_slide(deck.slide_layouts[6]), deck.slides.add_slide(deck.slide_layouts[1])
    deck.slides._sldIdLst.append(deck.slides._sldIdLst[0])
    first.shapes.title.text = "Plan"
    first.placeholders[1].text = "one\ntwo"
    first.placeholders[1].text_frame.paragraphs[1].level = 1
    last.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Boxed"
    last.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "cell"
    assert content_of(files, "no-suffix", saved(deck)) == "# Plan\n\n- one\n  - two\n\nBoxed\n\n| cell |\n| --- |"


def test_each_document_has_a_key_of_its_own(files):
    files.path("a b.md").write_text("# As *it* is\n")
    with zipfile.ZipFile(files.path("b.zip"), "w") as archive:
        archive.writestr("x.txt", "x")
        archive.writestr("y.csv", "y")
    assert pick(files.read("unstructured").rows, "document_key", "content") == [
        ("gs://lake/a b.md", "# As *it* is\n"),
        ("gs://lake/b.zip#x.txt", "x"),
        ("gs://lake/b.zip#y.csv", None),
    ]
    [catalog] = files.discover("unstructured").of("CATALOG")
    assert catalog["streams"][0]["source_defined_primary_key"] == [["document_key"]]


def test_a_file_that_does_not_arrive_whole_is_never_skipped(files):
    files.path("a.txt.gz").write_bytes(zlib.compress(b"text" * 100_000, wbits=31)[:-9])
    assert "cut short" in files.read("unstructured").error


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ({"processing": {"mode": "api", "api_key": "secret"}}, "processing.mode"),
        ({"strategy": "ocr_only"}, "strategy"),
        ({"strategy": "hi_res"}, "strategy"),
    ],
)
def test_the_api_and_ocr_are_config_errors(files, option, name):
    error = files.discover({"filetype": "unstructured", **option}).error
    assert name in error and "secret" not in error
