import shutil

import pytest
from support import sample_documents as make
from support.sample_documents import Scan, paragraph, run

from hubbub.documents.extraction.extract import extract


@pytest.mark.parametrize("number", range(8))
def test_every_format_is_read_whatever_its_name(number):
    name, data = make.report(number)
    for label in (name, name.upper(), "download"):
        assert f"Revenue was {1000 + number} euros this quarter." in extract(label, data).text


def test_content_overrules_a_wrong_name():
    assert extract("a.txt", make.pdf("Hello")).format == "pdf"
    assert extract("a.pdf", make.docx("Hello")).format == "docx"
    assert extract("a.doc", b"<html><p>Hello").pages == ["Hello"]


def test_a_pdf_keeps_its_pages_properties_and_form_values():
    data = make.pdf("One", "", "Three", title="Plan", author="Board", fields={"City": "Oslo"})
    found = extract("a.pdf", data)
    assert (found.pages, found.reason) == (["One\nCity: Oslo", "", "Three"], None)
    assert (found.title, found.author) == ("Plan", "Board")


def test_only_real_hyphens_outlast_a_line_end():
    text = extract("a.pdf", make.pdf("A well-known ware-\nhouse is well-\nknown here.")).text
    assert text == "A well-known warehouse is well-known here."


def test_an_arabic_ligature_keeps_its_letters_in_order():
    data = make.pdf("cba", glyphs={"a": "س", "b": "لا", "c": "م"})
    assert extract("a.pdf", data).text == "سلام"


def test_a_partly_scanned_pdf_says_which_pages_were_not_read():
    stamped = Scan("Second scan")
    stamped.stamp = "Page 3"
    found = extract("a.pdf", make.pdf("Typed", Scan("First scan"), stamped))
    assert (found.status, found.unread_pages) == ("ok", [2, 3])
    assert "2-3" in found.reason and "--ocr" in found.reason


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
def test_ocr_reads_the_scanned_pages_alone():
    found = extract("a.pdf", make.pdf("Typed", Scan("The harvest was late this year.")), ocr=True)
    assert found.pages == ["Typed", "The harvest was late this year."]
    assert (found.ocr_pages, found.unread_pages, found.reason) == ([2], [], None)


def test_ocr_without_tesseract_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "")
    found = extract("a.pdf", make.pdf(Scan("Hello")), ocr=True)
    assert found.status == "no_text" and "Tesseract" in found.reason


@pytest.mark.parametrize("strict", [False, True])
def test_a_word_file_reads_as_it_shows(strict):
    box = f"<w:txbxContent>{paragraph('Boxed')}</w:txbxContent>"
    cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("a", "", "c"))
    xml = f"""
        <w:p>{run("Pay ")}<w:del><w:r><w:delText>9</w:delText></w:r></w:del>
          <w:r><mc:AlternateContent><mc:Choice>{box}</mc:Choice>
            <mc:Fallback>{box}</mc:Fallback></mc:AlternateContent></w:r>
          <w:moveFrom>{run("moved")}</w:moveFrom><w:ins>{run("10")}</w:ins>
          <w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r></w:p>
        <w:tbl><w:tr>{cells}</w:tr></w:tbl>
        <w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr>{paragraph("Click here")}</w:sdt>
        <w:sdt><w:sdtContent>{paragraph("Filled")}</w:sdtContent></w:sdt>"""
    parts = {"header": "Top", "footer": "End", "footnotes": "Foot", "endnotes": "Last"}
    found = extract("a.docx", make.docx(xml=xml, strict=strict, title="Plan", **parts))
    lines = ["Top", "Pay 10⁶", "Boxed", "a |  | c", "Filled", "Foot", "Last", "End"]
    assert (list(filter(None, found.text.splitlines())), found.title) == (lines, "Plan")


def test_slides_come_in_the_order_shown_with_their_notes():
    found = extract("a.pptx", make.pptx("First", "Second", notes={2: "Say this"}))
    assert found.pages == ["First", "Second\n\nSay this"]


def test_each_sheet_is_a_page():
    found = extract("a.xlsx", make.xlsx(Cups=[["Team", 13, 0.1 + 0.2]], Blank=[], Far={"Z900": 1}))
    assert found.pages == ["Cups\nTeam | 13 | 0.3", "", "Far\n1"]


def test_a_sheets_printed_footer_is_text():
    data = make.xlsx(Plan=[[1]], footer='&L&"Arial,Bold"&12R&&D only&R&P')
    assert extract("a.xlsx", data).text == "Plan\n1\nR&D only"


def test_pasted_spaces_and_terminal_colours_are_not_text():
    assert extract("a.txt", "\x1b[32mall\xa0good\x1b[0m".encode()).text == "all good"


def test_html_gives_what_a_browser_shows():
    page = """<title>Plan</title><meta name=Author content=Board><meta charset=windows-1251>
        <style>p {}</style><script>run()</script><h1>Отчёт</h1><!-- no -->
        <p>Sa<b>les</b> &amp;
           costs<br>10<sup>6</sup> <del>old</del><input value=Oslo>
        <table><tr><td><p>a</td> <td>b</td></tr></table><pre>x\n  y</pre>"""
    found = extract("a.html", page.encode("cp1251"))
    assert found.text == "Отчёт\n\nSales & costs\n10⁶ ~~old~~ Oslo\n\na | b\n\nx\n  y"
    assert (found.title, found.author) == ("Plan", "Board")
    assert extract("a.html", b"<font>" * 5_000 + b"deep").text == "deep"


def test_a_csv_file_reads_the_same_with_any_delimiter():
    for text in ('a,b\n"1,5",x', "sep=;\na;b\n1,5;x"):
        assert extract("a.csv", text.encode()).text == "a | b\n1,5 | x"
    assert extract("a.csv", b"price\n1,5\n2,5").text == "price\n1,5\n2,5"


OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
REFUSED = {
    "empty.pdf": (b"", "no_text"),
    "blank.txt": (b" \r\n", "no_text"),
    "blank.xlsx": (make.xlsx(Sheet=[]), "no_text"),
    "locked.pdf": (make.locked(make.pdf("Hello")), "password"),
    "locked.docx": (make.compound({"EncryptedPackage": b"x"}), "password"),
    "old.doc": (OLE + bytes(500), "error"),
    "photo.pdf": (b"\x89PNG\r\n", "unsupported"),
    "noise.txt": (bytes(range(256)) * 9, "unsupported"),
    "folder.zip": (make.archive({".hidden": "Hello"}), "unsupported"),
    "cut.docx": (make.docx("Hello")[:300], "error"),
    "cut.pdf": (make.pdf("Hello")[:100], "error"),
    "stub.pdf": (b"Not found", "error"),
    "entity.docx": (make.docx("Hi", prolog='<!DOCTYPE a [<!ENTITY b "c">]>'), "error"),
    "sparse.xlsx": (make.xlsx(Sheet={"A1": 1, "XFD1048576": 2}), "too_large"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_gets_a_status_and_a_reason(name):
    data, status = REFUSED[name]
    found = extract(name, data)
    assert (found.status, found.pages) == (status, [])
    assert found.reason.endswith(".")
