"""The formats that libraries read, what sheets and equations show, and files within files."""

import io
import zipfile
from email.message import EmailMessage

import pytest
import xlwt
from support import sample_documents as make

from hubbub.documents.extraction import document
from hubbub.documents.extraction.extract import extract, read_sheets, unpack
from hubbub.documents.extraction.office.number_formats import shown


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (1200, "#,##0.00 [$€-407]", "1,200.00 €"),
        (-1200, '"$"#,##0.00', "-$1,200.00"),
        (-1200, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$(1,200.00)"),
        (-5, "0.0;[Red]0.0", "-5.0"),
        (0, '0;-0;"-"', "0"),
        (12, '0 "kg"', "12 kg"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", "0.5"),
        (2134, "00000", "02134"),
        (42, '"INV-"0000', "INV-0042"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (1_250_000, '0.0,,"M"', "1.3M"),
        (7, 'General" pcs"', "7 pcs"),
        (0.25, "# ?/?", "0.25"),
        (1.5, '# ?/? "in"', "1.5 in"),
        (1e21, "0.00E+00", "1e+21"),
        (5, ";;;", "5"),
    ],
)
def test_a_number_reads_as_its_format_shows_it(value, code, text):
    assert shown(value, code) == text


def test_a_table_s_rows_keep_the_digits_that_a_format_rounds_away():
    assert (shown(2.675, '"$"0.00', exact=True), shown(2.5, "0.00", exact=True)) == (
        "$2.675",
        "2.50",
    )


def test_a_cell_s_error_is_not_a_blank():
    with zipfile.ZipFile(io.BytesIO(make.xlsx(S=[["Share", 1]]))) as file:
        parts = {name: file.read(name) for name in file.namelist()}
    sheet = "xl/worksheets/sheet0.xml"
    parts[sheet] = parts[sheet].replace(b"><v>1</v>", b' t="e"><f>1/0</f><v>#DIV/0!</v>')
    assert extract("a.xlsx", make.archive(parts)).text == "S\nShare | #DIV/0!"


def test_an_equation_keeps_its_brackets_and_roots():
    def math(tag, *inner):
        return f"<w:{tag}>{''.join(it if it[0] == '<' else make.run(it) for it in inner)}</w:{tag}>"

    power = math("sSup", math("e", math("d", math("e", "a+b"))), math("sup", "n+1"))
    xml = math("p", math("oMath", "2", power, "=", math("rad", math("e", "x-1"))))
    assert extract("a.docx", make.docx(xml=xml)).text == "2(a+b)^(n+1)=√(x-1)"


def test_a_tick_box_says_whether_it_is_ticked():
    box = '<w:sdt><w:sdtPr><w:showingPlcHdr/><w:checkbox><w:checked w:val="{}"/></w:checkbox>'
    box = f"{box}</w:sdtPr></w:sdt>".format
    xml = f"<w:p>{box(1)}{make.run(' yes ')}{box(0)}{make.run(' no')}</w:p>"
    assert extract("a.docx", make.docx(xml=xml)).text == "☒ yes ☐ no"


def test_a_slide_s_comments_are_read():
    assert extract("a.pptx", make.pptx("Plan", comments={1: "Too dear"})).text.endswith("Too dear")


def test_escapes_in_json_and_xml_are_decoded():
    assert extract("a", rb'{"who": "Jos\u00e9 \"Pepe\"", "due": 1.50}').text == (
        '{"who": "José "Pepe"", "due": 1.50}'
    )
    xml = b"<a>Maur&#x000ed;cio &amp; Co<![CDATA[ &amp;]]></a>"
    assert extract("a.xml", xml).text == "<a>Maurício & Co &amp;</a>"


def test_a_guessed_encoding_is_told_and_a_given_one_is_used():
    data = "Die Größe der schönen Straße ändert sich für Müller.".encode("cp1252")
    guessed, given = extract("a.txt", data), extract("a.txt", data, encoding="cp1252")
    assert guessed.guessed_encoding in guessed.reason and "--encoding" in guessed.reason
    assert (given.text, given.reason) == (data.decode("cp1252"), None)
    assert extract("a.txt", data, encoding="utf-8").status == "error"


def cell(text, about=""):
    return f"<table:table-cell {about}><text:p>{text}</text:p></table:table-cell>"


def table(*rows):
    lines = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    return f'<table:table table:name="Fees">{lines}</table:table>'


def test_opendocument_text_keeps_cells_under_their_headings():
    merged = cell("Total", 'table:number-columns-spanned="2"') + "<table:covered-table-cell/>"
    body = "<text:p>Fees</text:p>" + table(cell("a") + cell("b") + cell("c"), merged + cell("5"))
    found = extract("download", make.open_document("text", body))
    assert (found.format, found.text) == ("odt", "Fees\n\na | b | c\nTotal |  | 5")


def test_opendocument_text_keeps_apart_what_its_page_shows_apart():
    styles = (
        '<text:style text:name="up"><text:text-properties text:text-position="super"/></text:style>'
        '<text:list-style text:name="L"><text:level text:num-format="a" text:num-suffix=")"/>'
        "</text:list-style>"
    )
    note = "<text:note-citation>2</text:note-citation><text:note-body><text:p>Net.</text:p>"
    items = "<text:list-item><text:p>Pay.</text:p></text:list-item>" * 2
    body = (
        "<text:tracked-changes><text:p>Deleted</text:p></text:tracked-changes>"
        '<text:p>$45<text:span text:style-name="up">1</text:span> for 3<text:s/>4'
        f"<text:note>{note}</text:note-body></text:note> days</text:p>"
        f'<text:list text:style-name="L">{items}</text:list>'
    )
    body += table(cell("x") + cell("", 'table:number-columns-repeated="2"') + cell("5"))

    found = extract("a.odt", make.open_document("text", styles + body))

    assert found.text == "$45¹ for 3 4² days\nNet.\na) Pay.\nb) Pay.\n\nx |  |  | 5"


def test_an_opendocument_slide_is_a_page_with_the_text_of_its_shapes():
    slide = "<text:page><text:custom-shape><text:p>{}</text:p></text:custom-shape></text:page>"
    data = make.open_document("presentation", slide.format("One") + slide.format("Two"))
    assert extract("a.odp", data).pages == ["One", "Two"]


def test_a_raised_figure_in_rich_text_stays_raised():
    data = rb"{\rtf1\ansi It was $45{\super\insrsid123 1} million.\par}"
    assert extract("a.rtf", data).text == "It was $45¹ million."


def test_an_opendocument_sheet_reads_as_it_shows():
    blank = '<table:table-cell table:number-columns-repeated="{}"/>'.format
    row = cell("Fee") + blank(2) + cell("1,20 €", 'office:value="1.204"')
    row += cell("1 Mar", 'office:date-value="2024-03-01"') + blank(16_000)
    data = make.open_document("spreadsheet", table(row))
    assert extract("a.ods", data).text == "Fees\nFee |  |  | 1,20 € | 2024-03-01"
    assert read_sheets("a.ods", data) == [("Fees", [["Fee", "", "", "1.204", "2024-03-01"]])]
    flood = table(cell("x", 'table:number-columns-repeated="999999999"'))
    assert extract("a.ods", make.open_document("spreadsheet", flood)).status == "too_large"


def test_rich_text_is_read():
    found = extract("a.doc", rb"{\rtf1\ansi\ansicpg1252 The caf\'e9 owes 120.\par}")
    assert (found.format, found.text) == ("rtf", "The café owes 120.")


def test_a_book_s_chapters_are_read_in_their_order():
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><title/><body>{}</body></html>'.format
    items = "".join(
        f'<item id="{it}" href="{it}" media-type="application/xhtml+xml"/>' for it in "ab"
    )
    spine = '<spine><itemref idref="b"/><itemref idref="a"/></spine>'
    listing = '<container><rootfiles><rootfile full-path="o.opf"/></rootfiles></container>'
    parts = {"mimetype": "application/epub+zip", "META-INF/container.xml": listing}
    parts |= {"o.opf": f"<package><metadata/><manifest>{items}</manifest>{spine}</package>"}
    book = make.archive(
        parts
        | {
            "a": page("<table><tr><td>End</td><td/><td>5</td></tr></table>"),
            "b": page("The start."),
        }
    )
    assert extract("a.epub", book).text == "The start.\n\nEnd |  | 5"
    assert unpack("download", book).members == []


def test_an_old_workbook_reads_as_it_shows():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Fees")
    for x, cell in enumerate([(1200, '"$"#,##0.00'), (2134, "00000"), (45356, "dd/mm/yyyy")]):
        sheet.write(0, x, cell[0], xlwt.easyxf(num_format_str=cell[1]))
    sheet.row(0).set_cell_error(4, "#DIV/0!")
    book.save(data := io.BytesIO())
    assert extract("a", data.getvalue()).text == "Fees\n$1,200.00 | 02134 | 2024-03-05 |  | #DIV/0!"


def test_an_outlook_message_gives_its_body_and_its_attachments():
    def texts(**tags):
        return {f"__substg1.0_{tag[1:]}001F": it.encode("utf-16-le") for tag, it in tags.items()}

    attached = texts(x3707="bill.txt") | {"__substg1.0_37010102": b"The total is 990.".ljust(4096)}
    streams = texts(x0037="Bill", x1000="See the file.") | {"__properties_version1.0": b""}
    data = make.compound(streams | {"__attach_version1.0_#00000000": attached})
    found = extract("a.msg", data)
    assert "See the file." in found.text and "990" not in found.text
    [(name, content)] = unpack("a.msg", data).members
    assert (name, extract(name, content).text) == ("bill.txt", "The total is 990.")


def mail(body, **files):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.com", "Bill"
    message.set_content(body)
    for name, data in files.items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message


def test_mail_is_read_with_its_envelope_line_in_utf_16_and_with_enclosed_messages():
    outer = mail("See below.")
    outer.add_attachment(mail("The total is 990.", **{"bill.txt": b"990"}))
    envelope = b"From a@example.com Wed Jul 16 06:24:10 2008\n"
    for data in (envelope + outer.as_bytes(), outer.as_string().encode("utf-16")):
        text = extract("a.eml", data).text
        assert "See below." in text and "The total is 990." in text and "MIME" not in text
        assert unpack("a.eml", data).members == [("bill.txt", b"990")]


def test_what_a_file_holds_is_named_by_its_path_within():
    messages = (mail("One", **{"a.zip": make.archive({"b.txt": "B"})}), mail(">From here"))
    box = b"".join(b"From a@b Wed Jul 16 06:24:10 2008\n%s\n" % it.as_bytes() for it in messages)
    parts = {"../x/box": box, "x/w.docx": make.docx("W"), "__MACOSX/._w": "", "x/box": "Twin"}
    found = unpack("all.zip", make.archive(parts))
    assert not found.is_document
    assert [path for path, _ in found.members] == [
        "x/box/1.eml",
        "x/box/1.eml/a.zip/b.txt",
        "x/box/2.eml",
        "x/box (2)",
        "x/w.docx",
    ]


def test_an_archive_is_held_to_the_limits(monkeypatch):
    nested = b"Deep"
    for _ in range(document.MAX_NESTING + 1):
        nested = make.archive({"a": nested})
    [(_, innermost)] = unpack("a.zip", nested).members
    assert innermost.status == "too_large"
    monkeypatch.setattr(document, "MAX_EXPANDED_BYTES", 1000)
    inner = make.archive({"a.txt": "x" * 400})
    assert unpack("a.zip", make.archive({"1.zip": inner, "2.zip": inner})).status == "too_large"
