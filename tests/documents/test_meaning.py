"""What a reader sees on the page, but a plain copy of the characters would get wrong."""

import io
import zipfile
from email.message import EmailMessage

import pypdf
from lxml import etree
from pypdf.generic import DictionaryObject, NameObject, RectangleObject, TextStringObject
from support import sample_documents as make
from support.sample_documents import paragraph, run

from hubbub.documents.extraction.extract import extract, unpack
from hubbub.documents.extraction.office import ooxml


def word(*runs):
    return extract("a.docx", make.docx(xml=f"<w:p>{''.join(runs)}</w:p>")).text


def styled(text, settings):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def page(html):
    return extract("a.html", html.encode()).text


def test_a_microgram_in_the_symbol_font_is_no_gram_and_no_milligram():
    inserted = '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
    assert word(run("5 "), inserted, run("g")) == "5 μg"
    assert word(run("5 "), styled("m", '<w:rFonts w:ascii="Symbol"/>'), run("g")) == "5 μg"
    assert word(run("5 "), styled("m", '<w:rFonts w:ascii="Arial"/>'), run("g")) == "5 mg"


def test_a_ticked_wingdings_box_differs_from_an_empty_one():
    box = '<w:r><w:sym w:font="Wingdings" w:char="{}"/></w:r>'.format
    assert word(box("F0A8"), run(" yes "), box("F0FE"), run(" no")) == "☐ yes ☑ no"


def test_a_crossed_out_price_is_marked_and_does_not_run_into_the_new_one():
    old = styled("1", "<w:strike/>") + styled("00", "<w:dstrike/>")
    assert word(old, styled("80", '<w:strike w:val="false"/>')) == "~~100~~80"
    assert page("<p>Now <s>100 </s>80") == "Now ~~100~~ 80"


def test_merged_cells_leave_the_others_under_their_headings():
    rows = "<tr><th>Region<th>Year<th>Sales<tr><td rowspan=2>North<td>2024<td>5"
    rows += "<tr><td>2025<td>7<tr><td colspan=2>Total<td>12"
    assert page(f"<table>{rows}</table>").splitlines() == [
        "Region | Year | Sales",
        "North | 2024 | 5",
        "| 2025 | 7",
        "Total |  | 12",
    ]
    late = f'<w:tr><w:trPr><w:gridBefore w:val="1"/></w:trPr><w:tc>{paragraph("7")}</w:tc></w:tr>'
    assert extract("a.docx", make.docx(xml=f"<w:tbl>{late}</w:tbl>")).text == "| 7"


def test_a_web_page_s_clauses_have_their_numbers():
    text = page("<ol start=3><li>a<ul><li>b</ul><li>c<ol><li>d</ol><li value=9>e<li>f</ol>")
    assert " ".join(text.split()) == "3. a b 4. c 1. d 9. e 10. f"


def test_a_gap_in_a_chart_keeps_later_values_under_their_labels():
    values = etree.fromstring('<val><pt idx="0"><v>5</v></pt><pt idx="2"><v>7</v></pt></val>')
    assert ooxml._points(values) == ["5", "", "7"]


def test_formulas_that_were_never_worked_out_are_counted():
    saved = {
        b"<v>1</v>": b"<f>2*3</f><v></v>",
        b"<v>2</v>": b'<f t="shared" si="0"/>',
        b"<v>3</v>": b"<f>1+2</f><v>3</v>",
        b"><v>4</v>": b' t="str"><f>""</f><v></v>',
    }
    source, data = zipfile.ZipFile(io.BytesIO(make.xlsx(S=[["Sum", 1, 2, 3, 4]]))), io.BytesIO()
    with source, zipfile.ZipFile(data, "w") as file:
        for name in source.namelist():
            part = source.read(name)
            for value, formula in saved.items():
                part = part.replace(value, formula)
            file.writestr(name, part)
    found = extract("a.xlsx", data.getvalue())
    assert found.text == "S\nSum |  |  | 3"
    assert "no saved value are left empty: 2." in found.reason


def test_a_pdf_gives_the_comment_on_a_highlight_and_its_attachments():
    pdf, data = pypdf.PdfWriter(), io.BytesIO()
    note = {
        NameObject("/Subtype"): NameObject("/Highlight"),
        NameObject("/Rect"): RectangleObject([0, 0, 9, 9]),
        NameObject("/Contents"): TextStringObject("This should be 80."),
    }
    pdf.add_annotation(pdf.add_blank_page(100, 100), DictionaryObject(note))
    pdf.add_attachment("bill.txt", b"120")
    pdf.write(data)
    found = extract("a.pdf", data.getvalue())
    assert (found.text, found.reason) == ("This should be 80.", None)
    assert unpack("a.pdf", data.getvalue()).members == [("bill.txt", b"120")]


def test_a_saved_mail_is_decoded_and_gives_its_attachments():
    mail = EmailMessage()
    mail["Subject"] = "Größe"
    mail.set_content("The café owes 120 €.", charset="cp1252", cte="base64")
    mail.add_attachment(b"%PDF-", "application", "pdf", filename="bill.pdf")
    found = extract("a.eml", mail.as_bytes())
    assert found.text == "Subject: Größe\n\nThe café owes 120 €."
    assert unpack("a.eml", mail.as_bytes()).members == [("bill.pdf", b"%PDF-")]


def test_a_wiki_s_export_named_doc_is_read_as_its_page():
    data = (
        b'MIME-Version: 1.0\r\nContent-Type: multipart/related;\r\n\tboundary="b"\r\n\r\n--b\r\n'
        b"Content-Type: text/html\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
        b"<p>caf=C3=A9 1=\r\n20</p>\r\n--b--\r\n"
    )
    assert extract("a.doc", data).text == "café 120"
