import io
import shutil
import struct
import zipfile
import zlib

import pypdfium2
import pytest
from support import sample_documents as make
from support.sample_documents import paragraph, run

from hubbub.documents.extraction.extract import extract

NOTED = "<w:r><w:lastRenderedPageBreak/></w:r>"
TYPED = '<w:p><w:r><w:br w:type="page"/></w:r></w:p>'


def edited(data, **changes):
    """An Office file in whose parts, named by their stems, one text is put for another."""
    with zipfile.ZipFile(io.BytesIO(data)) as file:
        parts = {name: file.read(name).decode() for name in file.namelist()}
    for name, text in parts.items():
        if change := changes.get(name.rpartition("/")[2].removesuffix(".xml")):
            parts[name] = text.replace(*change)
    return parts


def pages(xml):
    return [" ".join(page.split()) for page in extract("a.docx", make.docx(xml=xml)).pages]


def test_word_pages_end_at_typed_and_at_noted_breaks_and_each_counts_once():
    xml = f"{paragraph('One')}{TYPED}<w:p>{NOTED}{run('Two and ')}{NOTED}{run('three')}</w:p>"
    assert pages(xml + TYPED + TYPED + paragraph("Five")) == ["One", "Two and", "three", "", "Five"]


def test_a_page_break_splits_no_word_and_no_row():
    cell = f"<w:tc><w:p>{NOTED}{run('cell')}</w:p></w:tc>"
    xml = f"<w:p>{run('Unbro')}{NOTED}{run('ken')}</w:p>{paragraph('Two')}"
    assert pages(f"{xml}<w:tbl><w:tr>{cell * 2}</w:tr></w:tbl>") == [
        "Unbroken",
        "Two",
        "cell | cell",
    ]


def test_a_section_starts_a_page_unless_it_is_continuous():
    def ending(text, kind):
        section = f'<w:sectPr><w:type w:val="{kind}"/></w:sectPr>'
        return f"<w:p><w:pPr>{section}</w:pPr>{run(text)}</w:p>"

    xml = ending("A", "nextPage") + ending("B", "continuous") + paragraph("C") + "<w:sectPr/>"
    assert pages(xml) == ["A B", "C"]


def test_word_lists_have_their_numbers():
    def item(text, which, level):
        numbered = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{which}"/></w:numPr>'
        return f"<w:p><w:pPr>{numbered}</w:pPr>{run(text)}</w:p>"

    kinds = [("decimal", "%1."), ("lowerLetter", "%1(%2)"), ("upperRoman", "%3"), ("bullet", "o")]
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for n, (kind, text) in enumerate(kinds)
    )
    design = '<w:abstractNumId w:val="7"/>'
    numbering = (
        f'<w:abstractNum w:abstractNumId="7">{levels}</w:abstractNum>'
        f'<w:num w:numId="1">{design}</w:num><w:num w:numId="2">{design}'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>'
    )
    style = (
        '<w:style w:styleId="H"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
    )
    heading = f'<w:p><w:pPr><w:pStyle w:val="H"/></w:pPr>{run("x")}</w:p>'
    places = [(1, 1), (1, 1), (1, 2), (1, 3), (1, 0), (1, 1), (0, 0), (2, 0), (2, 0)]
    data = make.docx(xml=heading + "".join(item("x", *p) for p in places), numbering="", styles="")
    parts = edited(data, numbering=(paragraph(""), numbering), styles=(paragraph(""), style))

    labels = [line.rstrip("x ") for line in extract("a", make.archive(parts)).text.split("\n")]
    assert labels == ["1.", "1(a)", "1(b)", "I", "", "2.", "2(a)", "", "9.", "10."]


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("0.0%", 0.075, "7.5%"),
        ("0%", 1, "100%"),
        ("0&quot;%&quot;", 7, "7%"),
        ("dd/mm/yyyy", 45352, "2024-03-01"),
        ("d mmm yy hh:mm", 45352.5, "2024-03-01 12:00:00"),
        ("[h]:mm", 1.5, "36:00:00"),
    ],
)
def test_a_cell_reads_as_its_format_means_it(code, value, shown):
    data = make.xlsx(Sheet={"B2": 0.5, "C2": value})
    parts = edited(data, sheet0=('r="C2"', 'r="C2" s="1"'))
    parts["xl/styles.xml"] = (
        f'<styleSheet><numFmts><numFmt numFmtId="164" formatCode="{code}"/></numFmts>'
        '<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs></styleSheet>'
    )
    link = '<Relationship Id="s" Type="a/styles" Target="styles.xml"/></Relationships>'
    links = "xl/_rels/workbook.xml.rels"
    parts[links] = parts[links].replace("</Relationships>", link)
    assert extract("a.xlsx", make.archive(parts)).text == f"Sheet\n0.5 | {shown}"


def png(text):
    with pypdfium2.PdfDocument(make.pdf(text)) as pdf:
        bitmap = pdf[0].render(scale=2, grayscale=True)
        width, height, pixels = bitmap.stride, bitmap.height, bytes(bitmap.buffer)
    rows = b"".join(b"\0" + pixels[y * width : (y + 1) * width] for y in range(height))
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"IDAT" + zlib.compress(rows), b"IEND")
    )


@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
def test_an_image_is_read_with_ocr_and_only_then():
    data = png("The harvest was late this year.")
    assert extract("a", data).status == "unsupported" and "--ocr" in extract("a", data).reason
    found = extract("a", data, ocr=True)
    assert (found.pages, found.ocr_pages) == (["The harvest was late this year."], [1])
    assert extract("a", data[:60], ocr=True).status == "error"
