import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.documents.checking.values import Context
from hubbub.documents.chunks import split
from hubbub.documents.findings import NOT_FOUND, Evidence, Finding, check, merge
from hubbub.documents.quotes import Source
from hubbub.documents.schemas.loading import load_schema
from hubbub.documents.summary import extractive_summary


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(st.lists(st.tuples(st.text("ab .\n。", max_size=20), st.integers(0, 40)), max_size=5))
def test_chunks_are_bounded_and_lose_nothing(shapes):
    pages = [text * times for text, times in shapes]
    chunks = split(pages, max_characters=100)
    pieces = [piece for chunk in chunks for piece in chunk.pieces]

    assert all(len(chunk.text) <= 100 for chunk in chunks)
    for number, page in enumerate(pages, 1):
        joined = "".join(piece.text for piece in pieces if piece.page == number)
        assert joined == (page if page.strip() else "")


PAGES = [
    "The ﬁrm’s ware-\nhouse was “unable” to ship. Margin was −5% on 1,200 units at .5 each.",
    "Oslo | 1 | 23\n今年の売上は増えました。 It is not **safe**, and the board",
    "agreed to wait. Oslo again.",
]


@pytest.mark.parametrize(
    ("quote", "page"),
    [
        ('the firm\'s warehouse was "unable"', 1),
        ("…Margin was -5 % on 1,200 units.", 1),
        ("Oslo 1 23", 2),
        ("売上は増え", 2),
        ("not safe", 2),
        ("the board agreed to wait", 2),
        ("Oslo", 3),
    ],
)
def test_a_quote_is_found_on_its_true_page_however_it_was_typeset(quote, page):
    assert Source(PAGES).find(quote, 3).page == page


@pytest.mark.parametrize(
    "quote",
    ["able", "was 5%", "200 units", "1.200", "5 each", "Oslo 12 3", "It is ... safe", "house", "."],
)
def test_other_words_or_numbers_are_no_quote(quote):
    assert Source(PAGES).find(quote) is None


def test_checking_corrects_the_page_and_gives_context():
    claims = {"a": [Finding("wait", "TO WAIT", 9), Finding("go", "to go", 1)]}
    assert check(claims, load_schema({"a": [""]}), Source(PAGES), Context(""))["a"] == [
        Evidence("wait", "to wait", 3, True, "agreed ", ". Oslo again.", "value"),
        Evidence("go", "to go", 1, False, problem=NOT_FOUND),
    ]


def test_merging_keeps_conflicts_and_joins_lists():
    def said(*values, verified=True):
        return [Finding(value, "quote", 1, verified) for value in values]

    schema = load_schema({"total": "", "risks": [""], "firm": {"name": "", "city": ""}, "due": ""})
    chunks = [
        {"total": said(9, verified=False), "risks": said("Rain"), "firm": said({"name": "A"})},
        {"total": said(10), "risks": said("rain.", "Frost")},
        {"total": said(10.0), "firm": said({"name": None, "city": "Oslo"})},
        {"total": said(11)},
    ]
    merged = merge(schema, chunks)
    assert {name: field.value for name, field in merged.items()} == {
        "total": 10,
        "risks": ["Rain", "Frost"],
        "firm": {"name": "A", "city": "Oslo"},
        "due": None,
    }
    assert [finding.value for finding in merged["total"].conflicts] == [11, 9]


@pytest.mark.parametrize(
    ("theme", "aside"),
    [
        ("The harvest of barley grew in valley {}. ", "My cat is asleep. "),
        ("第{}区的大麦收成增长了。", "猫睡觉。"),
        ("क्षेत्र {} में जौ की फसल बढ़ी। ", "बिल्ली सोई। "),
        ("زاد محصول الشعير في الوادي رقم {}؟ ", "نام قطي؟ "),
    ],
)
def test_a_summary_is_the_documents_own_sentences_in_any_script(theme, aside):
    pages = ["".join(theme.format(1000 * p + n) for n in range(15)) for p in (1, 2)]
    pages[1] += aside
    points = extractive_summary(pages)
    assert len(points) == 5 and points[0].text == theme.format(1000).strip()
    assert all(point.text in pages[point.page - 1] for point in points)


def test_a_short_document_is_its_own_summary():
    assert [point.text for point in extractive_summary(["Ask Dr. Lee today."])] == [
        "Ask Dr. Lee today."
    ]
    assert extractive_summary([""]) == []
