import csv

import pytest

from hubbub.errors import BadInput
from hubbub.files import decode, read_data, read_table, read_text, write_csv


@pytest.fixture
def save(tmp_path):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


WESTERN = "Die schöne Frau aß Käse – für 4 €.\nÇa a été très bon.\n"
RUSSIAN = "Выручка за год выросла на десять процентов.\nЭто хороший результат.\n"
JAPANESE = "今年の売上は十パーセント増えました。\nこれは良い結果です。\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(WESTERN, e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")]
    + [(RUSSIAN, e) for e in ("cp1251", "koi8-r", "utf-16-le")]
    + [(JAPANESE, e) for e in ("cp932", "euc-jp", "iso2022-jp")],
)
def test_text_reads_the_same_in_any_encoding(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        "Total: £120",
        "name;price\nMüller;5 €\n",
        "id,amount\n" + "1,€5\n" * 300,
        "id,amount\n" + "1,£5.00\n" * 300,
        "20°C ±2, 5 µg in 3 m³",
        "It’s “fine” – ok",
        "© 2024 Acme®",
        "name,age\nMuñoz,31\nAda,40",
        "name,age\nHélène,31\nAda,40",
    ],
    ids=lambda text: ascii(text[:16]),
)
def test_a_few_signs_among_plain_text_read_as_windows_wrote_them(text):
    assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name\nŁukasz\nPaweł\n", "cp1250"),
        ("name\nDvořák\nČapek", "cp1250"),
        ("Az őszi bevétel nőtt a múlt évben.", "cp1250"),
        ("Şirketin geliri geçen yıl yüzde on arttı. Ağustos", "cp1254"),
        ("name\nИван\nОльга", "cp1251"),
        ("name\n田中\n", "cp932"),
        ("name,age\nMüller,3\nJosé,4", "mac_roman"),
        ("Größe und Änderung für München", "cp850"),
    ],
)
def test_short_text_in_another_encoding_is_not_taken_for_western(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_table_holds_nothing_that_a_terminal_would_obey(tmp_path):
    write_csv(tmp_path / "a.csv", ["a\x9b"], [{"a\x9b": "\x1b]0;x\x07"}])
    assert read_text(tmp_path / "a.csv") == "a\\x9b\n\\x1b]0;x\\x07\n"


def test_an_accent_late_in_a_long_file_decides_its_encoding():
    text = "plain line\n" * 50_000 + WESTERN
    assert decode(text.encode("cp1252")) == text


def test_a_missing_or_large_file_is_refused_by_name(save, tmp_path):
    with pytest.raises(BadInput, match="gone.txt"):
        read_text(tmp_path / "gone.txt")
    with pytest.raises(BadInput, match="larger than 3 bytes"):
        read_text(save("a.txt", "four"), limit_bytes=3)


@pytest.mark.parametrize("name", ["a.JSON", "a.toml", "a.yml", "a.txt"])
@pytest.mark.parametrize(
    "text",
    ['{"a": {"b": "é"}}', '# note\r\n[a]\r\nb = "é"', "a:\r\n  b: é", "```yaml\na: {b: é}\n```\n"],
)
def test_data_is_known_by_its_content(save, name, text):
    assert read_data(save(name, text, "utf-16")) == {"a": {"b": "é"}}


def test_yaml_has_no_surprises(save):
    text = "no: [no, 1e3, 010, 1:30, 2024-01-02, True, ~, '5', -2]\nb: &b {x: 1}\n3: {<<: *b, y: 2}"
    assert read_data(save("a.yaml", text)) == {
        "no": ["no", 1000.0, "010", "1:30", "2024-01-02", True, None, "5", -2],
        "b": {"x": 1},
        "3": {"x": 1, "y": 2},
    }


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.json", '{"a": {"a": 1},\n"a": 2}', "a.json, line 2: the key 'a' appears twice"),
        ("a.yaml", "a: 1\na: 2", "line 2: the key 'a' appears twice"),
        ("a.toml", "a = 1\na = 2\n", "line 2: not valid TOML"),
        ("a.json", '{"a": 1,\n// note\n"b": 2}', "line 2: not valid JSON"),
        ("a.json", '{"a": NaN}', "finite"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.yaml", "a: " + "[" * 100_000, "nested"),
        ("a.yaml", BOMB, "aliases"),
        ("a.yaml", "a: 1\n---\na: 2", "line 2: a second"),
        ("a.yaml", "a: !!python/name:os.getcwd", "not plain data"),
        ("a.yaml", "a:\xa01\nb: 2", "line 1: .* no-break space"),
        ("a.yaml", "# nothing", "no data"),
    ],
    ids=lambda value: value[:20],
)
def test_doubtful_data_is_refused_with_its_line(save, name, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_data(save(name, text))


@pytest.mark.parametrize(
    "text",
    [
        'name,score\nZoë,"1,5"\nAl,2\n',
        "name;score\r\nZoë;1,5\r\nAl;2",
        "sep=|\nname|score\nZoë|1,5\nAl|2",
        "Results\t\n\t\n name \t score\t\nZoë\t1,5\n\nAl\t2\t\n\t\n",
        "name;score\nZoë\0;1,5\nname;score\nAl;2\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(save, text):
    rows = [{"name": "Zoë", "score": "1,5"}, {"name": "Al", "score": "2"}]
    assert read_table(save("a.csv", text)) == rows


def test_spaces_inside_a_quoted_cell_are_kept(save):
    assert read_table(save("a.csv", 'a,b\n"x ""y"" \nz", "2" \n')) == [{"a": 'x "y" \nz', "b": "2"}]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a,b\n1,2\n1,2,3", "line 3: '3' is under no column"),
        ('a,b\n1,"2\n3,4', "line 2: the quotes"),
        ("a,a\n1,2", "line 1: the column 'a'"),
        ("a,b;c\n1,2;3", "could be the delimiter"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(save, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_table(save("a.csv", text))


def test_no_written_cell_is_a_formula(tmp_path):
    values = ["=1+1", " @A1", "-2+3", "+49 30", -2.5, "-3", {"é": [1]}, None, "x" * 40_000]
    write_csv(tmp_path / "a.csv", ["=v", "n"], ({"=v": value} for value in values))

    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf'=v,n\r\n")
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        _, *cells, long = [row[0] for row in csv.reader(file)]
    assert cells == ["'=1+1", "' @A1", "'-2+3", "'+49 30", "-2.5", "-3", '{"é": [1]}', ""]
    assert len(long) <= 32_767 and long.endswith("more characters]")


def test_a_failed_write_leaves_the_old_file(save, tmp_path):
    path = save("a.csv", "old")
    with pytest.raises(ZeroDivisionError):
        write_csv(path, ["a"], ({"a": 1 / n} for n in (1, 0)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
