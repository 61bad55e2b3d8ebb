"""A value is verified only if it follows from its quote."""

import pytest
from babel.numbers import format_compact_decimal

from hubbub.documents.checking.values import Context
from hubbub.documents.findings import Finding, check
from hubbub.documents.quotes import Source
from hubbub.documents.schemas.loading import load_schema


def outcome(spec, value, text, quote=None, name="it"):
    """`value` or `quote` for what was checked and holds, or `flagged`."""
    claim = {name: [Finding(value, quote or text.split("\n")[0], 1)]}
    [found] = check(claim, load_schema({name: spec}), Source([text]), Context(text))[name]
    assert found.verified == (found.problem is None)
    return found.checked if found.verified else "flagged"


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("The total is 120 euros", 120, [1200, 12, 1.2, -120]),
        ("Total $1,200.50", 1200.5, [1.2, 200.5, 120050]),
        ("Total 1,200", 1200, [1.2, 200]),
        ("Summe 1.200,50 €", 1200.5, [1.2, 120050]),
        ("Summe 1.200 €\nPorto 4,90 €", 1200, [1.2]),
        ("Weight 1.200 kg\nPostage 4.90", 1.2, [1200]),
        ("Total 1 200,50 €", 1200.5, [120050]),
        ("CHF 1'200.–", 1200, [1.2]),
        ("₹12,34,567", 1234567, [1234]),
        ("Growth was -5%", -5, [5]),
        ("Growth was −5%", -0.05, [0.05]),
        ("Net (1,200)", -1200, [-120]),
        ("a loss of $3 million", -3_000_000, [3, 3000]),
        ("Revenue was $45¹ million", 45_000_000, [451, 451_000_000]),
        ("Umsatz 1,5 Mrd. Euro", 1_500_000_000, [1.5, 15]),
        ("raised $2.5m", 2_500_000, [2.5]),
        ("a beam of 2.5 m", 2.5, [25]),
        ("Sales 1,200\n(in thousands)", 1_200_000, [1_200_000_000]),
        ("a limit of 3 × 10⁶ cycles", 3_000_000, [106]),
        ("twelve hundred and five euros", 1205, [12, 1200]),
        ("two and a half million", 2_500_000, [2_000_000]),
        ("zweihundertfünfzig Euro", 250, [200]),
        ("Amount due 120", 120, [2]),
        ("1½ cups", 1.5, [11]),
        ("总价为人民币250万元", 2_500_000, [250, 25_000]),
        ("人民币贰佰伍拾万元整", 2_500_000, [250_000]),
        ("売上は1億2000万円", 120_000_000, [12_000]),
        ("合計１，２００円", 1200, [120]),
        ("المجموع ١٢٠", 120, [12]),
        ("대금은 500만원이다", 5_000_000, [500]),
        ("1억 2천만 원", 120_000_000, [1, 20_000_000]),
        ("일금 오백만원정", 5_000_000, [500]),
        ("增长了百分之三十", 0.3, [3]),
        ("Total 1 200 €", 1200, [1, 200]),
        ("Total 1.200 €", 1200, [1.2]),
        ("Summe 1.200,- €", 1200, [1.2, -1200]),
        ("Summe 1.200 €\num 10.30 Uhr", 1200, [12]),
        ("Diesel 1,859 €/l", 1.859, [18.59]),
        ("Gewicht 1,234 kg\nTara 2,5 kg", 1.234, [1234]),
        ("Qty 2   500.00", 500, [2500]),
        ("Saldo 500,00-", -500, [500]),
        ("EUR 5m", 5_000_000, [5]),
        ("between $5 and $10 million", 5_000_000, [5000]),
        ("twelve dollars and fifty cents", 12.5, [1250]),
        ("half a million", 500_000, [1_000_000]),
        ("a ten-day period", 10, [1]),
        ("%5 indirim", 0.05, [0.5]),
        ("Invoice no 77", 77, [0]),
        ("un total de 120", 120, [1]),
    ],
)
def test_a_number_follows_however_it_is_written(text, right, wrong):
    assert outcome("float", right, text) == "value"
    assert {outcome("float", value, text) for value in wrong} == {"flagged"}


LOCALES = "de es pt it nl sv da nb fi pl cs hu ro ru uk el tr ar he fa id vi th"


@pytest.mark.parametrize("locale", LOCALES.split())
def test_a_word_for_thousands_or_millions_counts_in_any_language(locale):
    for number in (2000, 5000, 1_000_000, 2_500_000, 7_000_000, 3_000_000_000):
        text = format_compact_decimal(number, format_type="long", locale=locale, fraction_digits=1)
        assert outcome("float", number, text) == "value", text
        assert outcome("float", number * 1000, text) == "flagged", text


def test_a_profit_in_brackets_is_a_loss_but_a_cost_is_still_a_cost():
    assert outcome("float", 1200, "Net income (1,200)", name="net_income") == "flagged"
    assert outcome("float", 1200, "Rent (1,200)", name="rent") == "value"


def test_a_quote_that_stops_short_of_its_scale_does_not_lose_it():
    text = "Revenue was $45 million."
    assert outcome("float", 45, text, "was $45") == "flagged"
    assert outcome("float", 45, text, name="revenue_in_millions") == "value"


@pytest.mark.parametrize(
    "text",
    [
        "due 5 March 2024",
        "March 5th, 2024",
        "the fifth day of March, 2024",
        "05-Mar-24",
        "am 5.3.2024",
        "5. März 2024",
        "le 5 mars 2024",
        "5 de marzo de 2024",
        "5 марта 2024 г.",
        "2024年3月5日",
        "二〇二四年三月五日",
        "令和6年3月5日",
        "2024년 3월 5일",
        "20240305",
        "5 MARZ 2024",
        "5 במרץ 2024",
        "5 มี.ค. 2567",
        "5 III 2024",
        "March 5-7, 2024",
        "5 March to 7 April 2024",
        "Tue Mar  5 10:00:00 UTC 2024",
        "05/03/2024\nIssued 28/02/2024",
        "03/05/2024\nIssued 02/28/2024",
    ],
)
def test_a_date_follows_however_it_is_written(text):
    assert outcome("date", "2024-03-05", text) == "value"
    assert {outcome("date", it, text) for it in ("2024-05-03", "2023-03-05")} == {"flagged"}


def test_a_date_that_its_quote_leaves_open_says_so():
    assert outcome("date", "2024-03-05", "05/03/2024") == "quote"
    assert outcome("date", "2024-03-05", "due 5 March\nStatement for 2024") == "quote"
    assert outcome("date", "2024-03-05", "due 5 March") == "flagged"
    assert outcome("datetime", "2024-03-05T15:30:00", "5 March 2024, 3:30 pm") == "value"
    assert outcome("datetime", "2024-03-05T03:30:00", "5 March 2024, 3:30 pm") == "flagged"


@pytest.mark.parametrize(
    ("value", "text", "checked"),
    [
        ("ACME Ltd.", "From Acme Ltd", "value"),
        ("Globex", "From Acme Ltd", "flagged"),
        ("Acme Holdings", "From Acme Ltd", "flagged"),
        ("Ann", "From Anna", "flagged"),
        ("John Smith", "Smith, John", "value"),
        ("John Smith", "John A. Smith", "value"),
        ("John Smith", "John Doe and Mary Smith", "flagged"),
        ("12 Main Street, Leeds", "Street: 12 Main Street City: Leeds", "value"),
        ("21 Main Street", "12 Main Street, flat 21", "flagged"),
        ("Acme", "Acme's offer", "value"),
        ("Air France", "un vol d'Air France", "value"),
        ("we can", "we can't", "flagged"),
        ("smith@example.com", "john.smith@example.com", "flagged"),
        ("AB-12", "Part AB-12X", "flagged"),
        ("C++", "a C# developer", "flagged"),
        ("5551234567", "(555) 123-4567", "value"),
        ("€1,200", "Total $1,200", "flagged"),
        ("200 €", "Total 1 200 €", "flagged"),
        ("PLN", "Razem 120 zł", "value"),
        ("USD", "Total CA$120", "flagged"),
        ("Müller", "Muller", "flagged"),
        ("DE89370400440532013000", "IBAN DE89 3704 0044 0532 0130 00", "value"),
        ("DE89370400440532013001", "IBAN DE89 3704 0044 0532 0130 00", "flagged"),
        ("INV-0042", "No. INV-0043", "flagged"),
        ("INV-42", "No. INV-0042", "flagged"),
        ("2134", "Zip 02134", "flagged"),
        ("12-34", "Lot 34-12", "flagged"),
        ("1200.00", "Total 1,200", "value"),
        ("EUR 1200", "Total 1,200 €", "value"),
        ("USD 1200", "Total 1,200 €", "flagged"),
        ("$45", "It was $45 million", "flagged"),
        ("5%", "Growth was -5%", "flagged"),
        ("2024-03-05", "on 5 March 2024", "value"),
        ("5 April 2024", "on 5 March 2024", "flagged"),
        ("青葉運輸", "運送は青葉運輸株式会社が担当する", "value"),
        ("赤葉運輸", "運送は青葉運輸株式会社が担当する", "flagged"),
        ("Sales went up by 5% in the year.", "a rise of 5%", "quote"),
        ("Sales went up by 50% in the year.", "a rise of 5%", "flagged"),
    ],
)
def test_a_copied_text_must_be_in_its_quote(value, text, checked):
    assert outcome("The one that it names.", value, text) == checked


def test_a_judgement_says_that_only_its_quote_was_checked():
    text = "The parcel came late and wet."
    assert outcome({"enum": ["angry", "glad"]}, "angry", text) == "quote"
    assert outcome("bool", True, text) == "quote"
    assert outcome("The main topic.", "Delivery", text) == "quote"
    assert outcome({"type": "integer", "judgement": True}, 2, text) == "quote"
    assert outcome({"description": "The topic.", "judgement": False}, "Delivery", text) == "flagged"
    assert outcome({"enum": ["angry", "glad"]}, "angry", text, "I am furious") == "flagged"


def test_a_score_is_a_judgement_unless_the_document_gives_one():
    urgency = {"type": "integer", "description": "How urgent, from 1 to 5."}
    assert outcome(urgency, 4, "I have waited 9 days") == "quote"
    assert outcome("int", 4, "pretty good", name="rating") == "quote"
    assert outcome(urgency, 4, "Rating: 2/5", name="rating") == "flagged"
    assert outcome("int", 750, "Credit score 720", name="credit_score") == "flagged"


def test_an_amount_is_no_judgement_whatever_its_field_is_called():
    assert outcome("The type of fee.", "1200", "Total 120\nOrder 1200") == "flagged"


def test_a_choice_that_its_quote_contradicts_is_flagged():
    assert outcome({"enum": ["EUR", "USD"]}, "EUR", "Total 5 €") == "value"
    assert outcome({"enum": ["EUR", "USD"]}, "USD", "Total 5 €") == "flagged"


def test_every_part_of_a_record_must_follow():
    lines, text = [{"what": "str", "count": "int", "price": "float"}], "Nails | 3 | 4.50"
    assert outcome(lines, {"what": "Nails", "count": 3, "price": None}, text) == "value"
    assert outcome(lines, {"what": "Nails", "count": 3, "price": 45}, text) == "flagged"
    assert outcome(lines, {"what": "Saw", "count": 2, "price": 450}, "Saw 2 450.00") == "value"
    assert outcome(lines, {"what": "Screws", "count": 3, "price": 4.5}, text) == "flagged"


@pytest.mark.parametrize(
    ("text", "quote", "found"),
    [
        ("今年的增长率为-5%。", "-5%", True),
        ("今年的增长率为-5%。", "5%", False),
        ("成長率は-5%でした。", "5%", False),
        ("계약 상대방은 한빛물산이며 대금은 500만원이다.", "한빛물산", True),
        ("계약 상대방은 한빛물산이며 대금은 500만원이다.", "500만원", True),
    ],
)
def test_a_quote_is_found_in_a_script_without_spaces(text, quote, found):
    assert bool(Source([text]).find(quote)) == found
