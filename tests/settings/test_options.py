from settings.write_options import TARGET, source


def test_the_typed_keywords_are_those_of_the_definition():
    assert TARGET.read_text() == source(), "Run `make options`."
