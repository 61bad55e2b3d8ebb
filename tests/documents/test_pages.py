"""A PDF's text as its pages show it: tables, columns, raised figures, and what is not text."""

import io
import shutil

import pypdf
import pypdfium2
import pytest
from support import sample_documents as make
from support.sample_documents import Drawn, Scan

from hubbub.documents.extraction.extract import extract

needs_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")

STATEMENT = [
    ["Date", "Description", "Paid out", "Paid in", "Balance"],
    ["01 Mar", "ACME LTD", "", "500.00", "1,500.00"],
    ["02 Mar", "J SMITH", "500.00", "", "1,000.00"],
    ["03 Mar", "Card fee", "7.50", "", "992.50"],
]
LINES = [" | ".join(row) for row in STATEMENT]
PROSE = [
    "The harvest was late this year, and so the",
    "barley lay in the fields until the first of",
    "the autumn storms had come and gone, and",
    "much of it was lost.",
]


def cells(rows, places=(72, 140, 300, 380, 460), top=700):
    listed = enumerate(rows)
    return [(x, top - 18 * n, it) for n, row in listed for x, it in zip(places, row, strict=False)]


def text_of(*pages, **options):
    return extract("a.pdf", make.pdf(*map(Drawn, pages), **options)).text


@pytest.mark.parametrize(
    "order", [lambda it: 0, lambda it: it[0], lambda it: it[1]], ids=["rows", "columns", "upwards"]
)
def test_a_table_keeps_its_blank_cells_in_whatever_order_it_was_drawn(order):
    assert text_of(sorted(cells(STATEMENT), key=order)).splitlines() == LINES


def test_figures_at_the_right_of_a_wide_column_stay_under_its_heading():
    drawn = cells(STATEMENT[:1], (40, 100, 220, 350, 480))
    drawn += cells(STATEMENT[1:], (40, 100, 295, 425, 540), top=682)
    assert text_of(drawn).splitlines() == LINES


def test_rows_that_stand_far_apart_keep_their_columns():
    drawn = [it for n, row in enumerate(STATEMENT) for it in cells([row], top=700 - 70 * n)]
    assert text_of(drawn).splitlines() == LINES


def test_a_figure_alone_in_its_row_keeps_its_column():
    drawn = cells([["Debit", "Credit"], ["5.00", ""], ["", "7.00"]], (72, 200))
    assert text_of(drawn).splitlines() == ["Debit | Credit", "5.00", "| 7.00"]


def test_a_column_that_is_empty_on_the_next_page_keeps_its_place():
    assert text_of(cells(STATEMENT), cells(STATEMENT[2:])).splitlines()[-2:] == LINES[2:]


def test_a_cell_that_wraps_stays_in_its_row():
    drawn = cells(STATEMENT[:2])
    drawn += [(72, 664, "02 Mar"), (140, 664, "Rent for the"), (140, 651, "north barn")]
    drawn += [(300, 664, "500.00"), (460, 664, "1,000.00"), *cells(STATEMENT[3:], top=633)]
    assert (
        text_of(drawn).splitlines()[2] == "02 Mar | Rent for the north barn | 500.00 |  | 1,000.00"
    )


def test_a_long_description_keeps_its_figures_and_what_stands_above_is_no_part_of_the_table():
    drawn = [(72, 760, "Acme Ltd"), (72, 746, "High Street"), (330, 760, "No: 42")]
    drawn += [(330, 746, "Date: 5 March"), *cells([["Item", "Qty", "Amount"]], (72, 350, 450))]
    drawn += [(72, 680 - 14 * n, line) for n, line in enumerate(PROSE[:3])]
    drawn += cells([["2", "9.00"]], (400, 500), 666) + cells(
        [["Nails", "", "1.00"]], (72, 0, 500), 630
    )
    assert text_of(drawn).splitlines()[4:] == [
        "Item | Qty | Amount",
        f"{' '.join(PROSE[:3])} | 2 | 9.00",
        "Nails |  | 1.00",
    ]


@pytest.mark.parametrize("line_by_line", [False, True])
def test_two_columns_of_prose_are_read_one_after_the_other(line_by_line):
    drawn = [(x, 700 - 14 * n, line) for x in (40, 320) for n, line in enumerate(PROSE)]
    drawn = sorted(drawn, key=lambda it: -it[1]) if line_by_line else drawn
    assert text_of([(72, 40, "Page 1"), *drawn]).splitlines() == [*PROSE, *PROSE, "Page 1"]


def test_two_addresses_side_by_side_are_no_table():
    left, right = ["Bill to", "Acme Ltd", "High Street"], ["Ship to", "Globex", "Low Road"]
    drawn = [(x, 700 - 14 * n, it) for x, s in ((72, left), (320, right)) for n, it in enumerate(s)]
    assert text_of(drawn).splitlines() == left + right


def test_a_table_on_a_turned_page_keeps_its_rows():
    writer = pypdf.PdfWriter(io.BytesIO(make.pdf(Drawn(cells(STATEMENT)))))
    for angle in (90, 180, 270):
        writer.pages[0].rotate(90).transfer_rotation_to_content()
        writer.write(data := io.BytesIO())
        assert extract("a.pdf", data.getvalue()).text.splitlines() == LINES, angle


def test_a_raised_figure_does_not_join_the_number_before_it():
    drawn = [(72, 700, "It was $45"), (128.7, 704.5, "1", 7), (136, 700, "million.")]
    assert text_of(drawn) == "It was $45¹ million."


def test_vertical_text_is_read_from_the_right():
    columns = ["吾輩は猫である", "名前はまだ無い", "どこで生れたか"]
    letters = dict(
        zip(dict.fromkeys("".join(columns)), "abcdeghknopqsuvxyz023456789", strict=False)
    )
    drawn = [
        (400 - 24 * x, 700 - 13 * y, letters[sign])
        for x, column in reversed(list(enumerate(columns)))
        for y, sign in enumerate(column)
    ]
    assert text_of(drawn, glyphs={code: sign for sign, code in letters.items()}).split() == columns


def broken(shift):
    text = "\n".join(PROSE)
    return make.pdf(text, glyphs={it: chr(ord(it) + shift) for it in set(text) if it.isalpha()})


@pytest.mark.parametrize(("shift", "status"), [(-29, "ok"), (3, "ok"), (0xE000, "no_text")])
def test_the_text_of_a_broken_font_is_marked(shift, status):
    found = extract("a.pdf", broken(shift))
    assert (found.status, found.unread_pages) == (status, [1]) and "--ocr" in found.reason


@needs_tesseract
def test_the_text_of_a_broken_font_is_read_from_its_picture():
    found = extract("a.pdf", broken(-29), ocr=True)
    assert (found.text.splitlines(), found.reason) == (PROSE, None)


@needs_tesseract
def test_a_scanned_table_that_is_upside_down_is_read_the_right_way_up():
    with pypdfium2.PdfDocument(make.pdf(Drawn(cells(STATEMENT)))) as pdf:
        picture = pdf[0].render(scale=3, crop=(0, 600, 0, 50)).to_pil().rotate(180)
    picture.save(data := io.BytesIO(), "PNG")
    assert extract("a.png", data.getvalue(), ocr=True).text.splitlines() == LINES


def test_a_scan_is_kept_as_a_picture_for_a_model():
    found = extract("a.pdf", make.pdf("Typed", Scan("Scanned")), vision=True)
    assert ([number for number, _ in found.pictures], found.reason) == ([2], None)
