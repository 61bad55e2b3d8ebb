import csv

import pytest

from hubbub.errors import BadInput
from hubbub.files import (
    decimal_mark,
    decoded,
    read_data,
    read_number,
    read_table,
    read_text,
    stream_table,
    write_csv,
)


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
    assert decoded(text.replace("\n", "\r\n").encode(encoding)).text == text


def test_german_is_not_taken_for_cyrillic():
    assert decoded("Wir können das.".encode("cp1252")).text == "Wir können das."


@pytest.mark.parametrize("read", [read_table, lambda *a, **k: list(stream_table(*a, **k))])
def test_a_guessed_encoding_is_named_and_a_given_one_is_obeyed(save, capsys, read):
    assert read(save("a.csv", f"a,b\n{RUSSIAN[:40]},1", "cp1251"))[0]["a"] == RUSSIAN[:40]
    assert (
        "a.csv does not say its encoding, and was read as Windows-1251" in capsys.readouterr().err
    )

    path = save("a.csv", "id,price\n1,£5", "cp1252")
    assert read(path, encoding="cp1252") == [{"id": "1", "price": "£5"}]
    assert read(save("b.csv", "a,b\né,1")) == [{"a": "é", "b": "1"}]
    assert capsys.readouterr().err == ""
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(BadInput, match=f"a.csv. It cannot be read as {wrong}"):
            read(path, encoding=wrong)


def test_a_streamed_table_may_have_a_chat_s_fence_round_it(save):
    path = save("a.csv", '```csv\na,b\n1,"x\n```\ny"\n```\n\n')
    assert list(stream_table(path)) == [{"a": "1", "b": "x\n```\ny"}]


def test_a_table_of_one_column_keeps_the_delimiters_in_its_text(save):
    path = save("a.csv", 'Text\nlate; wet\n"fine, thanks"\nok; good\n')
    found = [row["Text"] for row in stream_table(path, column="text")]
    assert found == ["late; wet", "fine, thanks", "ok; good"]


def test_tab_separated_text_may_have_quotes_that_nobody_escaped(save):
    rows = read_table(save("a.tsv", 'id\ttext\n1\t"Great" he said\n2\t"open\n3\tlast\n'))
    assert [row["text"] for row in rows] == ['"Great" he said', '"open', "last"]


def test_a_long_table_streams_with_an_accent_late_in_it(save):
    rows = list(stream_table(save("a.csv", "a;b\n" + f"{'x' * 500};1\n" * 3000 + '"é\nè";2')))
    assert (len(rows), rows[-1]) == (3001, {"a": "é\nè", "b": "2"})


@pytest.mark.parametrize("top", [",name\n", "Panel\n,name\n", ",name\n\n"])
def test_a_header_whose_first_column_has_no_name_is_no_title(save, top):
    rows = read_table(save("a.csv", top + "0,Ada\n1,Bo\n"))
    assert rows == [{"index": "0", "name": "Ada"}, {"index": "1", "name": "Bo"}]


@pytest.mark.parametrize(
    ("column", "read"),
    [
        (["1.200", "1.200,50", "7"], ["1200", "1200.50", "7"]),
        (["1.200", "0.5"], ["1.200", "0.5"]),
        (["1,200", "2,5", "−1 000,25"], ["1.200", "2.5", "-1000.25"]),
        (["1,200", "12,34,567", "1'000", "n/a"], ["1200", "1234567", "1000", None]),
    ],
)
def test_a_number_is_read_by_its_columns_convention(column, read):
    assert [read_number(cell, decimal_mark(column)) for cell in column] == read


@pytest.mark.parametrize("column", [["1.200", "950"], ["1.200", "1,5", "1.5"]])
def test_a_number_that_its_column_does_not_settle_is_refused(column):
    with pytest.raises(BadInput, match="1.200 could be 1.200 or 1200"):
        read_number(column[0], decimal_mark(column))


def test_a_table_holds_nothing_that_a_terminal_would_obey(tmp_path):
    write_csv(tmp_path / "a.csv", ["a\x9b"], [{"a\x9b": "\x1b]0;x\x07"}])
    assert read_text(tmp_path / "a.csv") == "a\\x9b\n\\x1b]0;x\\x07\n"


def test_an_accent_late_in_a_long_file_decides_its_encoding():
    text = "plain line\n" * 50_000 + WESTERN
    assert decoded(text.encode("cp1252")).text == text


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
        ("a.yaml", "a: 1\n---\na: 2", "a second YAML document"),
        ("a.yaml", "a: !!python/name:os.getcwd", "line 1: not valid YAML"),
        ("a.yaml", "a: !!set {b}", "not plain data"),
        ("a.yaml", "a: &a [*a]", "line 1: not valid YAML"),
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
        "name;score\nZoë\0;1,5\n" + "name;score\n" * 20 + "Al;2\n",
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
        ("name,\nAda,3\nBo,4", "line 2: '3' is under no column"),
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
