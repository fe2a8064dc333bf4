"""Headers and inference on files as people save them. A value is never changed by a guess."""

import json
import math

import pytest

TYPED = {"inference_type": "Primitive Types Only"}
CSV = {"filetype": "csv", **TYPED}
FORM_DEFAULTS = {"true_values": ["y", "yes", "t", "true", "on", "1"], "false_values": ["n", "no", "f", "false", "off", "0"]}


@pytest.fixture(params=["csv", "text", "xml"])
def table(request, files):
    """Saves columns of cells in one of the formats that share the rules, and gives that format."""

    def table(name="a", **columns):
        rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        lines = ["\t".join(row.values()) for row in rows]
        elements = ("".join(f"<{name}>{cell}</{name}>" for name, cell in row.items()) for row in rows)
        text, options = {
            "csv": ("\n".join(["\t".join(columns), *lines]), {"delimiter": "\t"}),
            "text": ("\n".join(lines), {"field_delimiter": "\t", "column_names": list(columns)}),
            "xml": (f"<t>{''.join(f'<r>{row}</r>' for row in elements)}</t>", {"row_tag": "r"}),
        }[request.param]
        files.path(name).write_text(text)
        return {"filetype": request.param, **options, **TYPED}

    return table


def values(outcome, name="v"):
    """As their reprs, since 1, 1.0 and True are equal."""
    return repr([row.get(name) for row in outcome.rows])


def save(files, content, name="a.csv"):
    files.path(name).write_text(content)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["", "19.5", " "], {}, [None, 19.5, None]),
        (["", "a"], {}, ["", "a"]),
        (["0", "1"], {}, [0, 1]),
        (["0", "1"], FORM_DEFAULTS, [0, 1]),
        (["0", "1"], {"true_values": ["1"], "false_values": ["0"]}, [False, True]),
        (["Y", "N"], {}, ["Y", "N"]),
        (["Yes", "NO", ""], {}, [True, False, None]),
        (["NO", "NO"], {}, ["NO", "NO"]),
        (["1E5", "12345"], {}, ["1E5", "12345"]),
        (["1E5", "0.5", "2e-05"], {}, [1e5, 0.5, 2e-05]),
        (["9007199254740993", "0.5"], {}, ["9007199254740993", "0.5"]),
        (["1.250", "2.125"], {}, [1.25, 2.125]),
        (["1.250", "1 000,5", "-3,5", "12'345"], {"decimal_separator": ","}, [1250, 1000.5, -3.5, 12345]),
        (["1,250", "1.250", "1,23,456.5"], {"decimal_separator": "."}, [1250, 1.25, 123456.5]),
        (["1.5", "2"], {"decimal_separator": ","}, ["1.5", "2"]),
    ],
)
def test_inference_keeps_every_value(files, table, cells, options, expected):
    assert values(files.read(table(id=list("abcd")[: len(cells)], v=cells) | options)) == repr(expected)


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (["1", "n/a", "3"], "null_values"),
        (["true", "false", "?"], "null_values"),
        (["3,50", "2"], "decimal_separator"),
        (["1,250.5", "2"], "decimal_separator"),
        (["007", "12", "13"], None),
        (["Ann", "Bob", "3"], None),
    ],
)
def test_a_column_that_nearly_has_a_type_is_named_with_the_option_that_helps(files, table, cells, option):
    warnings = files.discover(table(id=list("abc")[: len(cells)], v=cells)).warnings
    assert [("`v`" in warning, f"`{option}`" in warning) for warning in warnings] == [(True, True)] * bool(option)


def test_a_point_beside_decimal_commas_is_no_decimal_point(files, table):
    format = table(v=["1.250", "875"], price=["3,50 €", "4"])
    outcome = files.read(format)
    assert values(outcome) == repr(["1.250", "875"]) and "`decimal_separator`" in outcome.discovery_warnings[0]


def test_a_later_file_with_decimal_commas_is_not_misread(files, table):
    discovered = files.discover(table(v=["0.5"], count=["7"], price=["2.5"]))
    table("b", v=["1.250"], count=["1.000"], price=["3,50"])
    outcome = files.read_with(discovered)
    assert outcome.rows[1] == {"v": "1.250", "count": "1.000", "price": "3,50"}
    assert "`decimal_separator`" in outcome.warnings[0]


def test_a_decimal_comma_far_below_an_ambiguous_number_fails_the_file(files, table):
    discovered = files.discover(table(v=["0.5"], price=["2.5"]))
    table("b", v=["1.250"] * 3000, price=["3"] * 2999 + ["3,50"])
    assert "`decimal_separator`" in files.read_with(discovered).error


def test_a_later_file_keeps_a_count_a_count(files, table):
    discovered = files.discover(table(id=["a", "b"], v=["0", "1"]))
    table("b", id=list("cde"), v=["2", "3.0", ""])
    assert values(files.read_with(discovered)) == repr([0, 1, 2, 3, None])


def test_booleans_in_one_file_and_numbers_in_another_are_text(files, table):
    table(v=["true"])
    assert values(files.read(table("b", v=["2"]))) == repr(["true", "2"])


def test_a_catalog_that_has_a_boolean_of_0_and_1_still_reads_so(files):
    save(files, "v\n0\n1\n")
    discovered = files.discover(CSV | {"true_values": ["1"], "false_values": ["0"]})
    files.discover(CSV)
    assert values(files.read_with(discovered)) == repr([False, True])


def test_thousands_points_between_semicolons(files):
    save(files, "id;v;price\n11;1.250;3,50\n12;875;1.000,99\n")
    assert values(files.read(CSV)) == repr(["1.250", "875"])
    rows = files.read(CSV | {"decimal_separator": ","}).rows
    assert rows == [{"id": 11, "v": 1250, "price": 3.5}, {"id": 12, "v": 875, "price": 1000.99}]
    save(files, "id;v\n11;1.250\n12;875\n")
    assert values(files.read(CSV)) == repr(["1.250", "875"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",phone,phone\n0,desk,mobile\n", {"Unnamed: 0": "0", "phone": "desk", "phone.1": "mobile"}),
        ("name,,city\nAnn,x,Rome\n", {"name": "Ann", "Unnamed: 1": "x", "city": "Rome"}),
        ("id;\n1;x\n", {"id": "1", "Unnamed: 1": "x"}),
        (",id,,city,\n,1,,Rome,\n", {"id": "1", "city": "Rome"}),
    ],
)
def test_blank_and_repeated_names_are_replaced(files, content, expected):
    save(files, content)
    outcome = files.read("csv")
    assert (outcome.rows, outcome.warnings, list(files.columns("csv"))) == ([expected], [], list(expected))


def test_an_index_in_a_later_file_is_left_out_with_a_warning(files):
    save(files, "id,city\n1,Rome\n")
    discovered = files.discover("csv")
    save(files, ",id,city\n0,2,Oslo\n", "b.csv")
    outcome = files.read_with(discovered)
    assert outcome.rows[1] == {"id": "2", "city": "Oslo"} and "Unnamed: 0" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("content", "warns"),
    [
        ("11,Kettle,34.50\n12,Lamp,19.99\n", True),
        ("Ann;04.03.2026\nBob;05.03.2026\n", True),
        ("11,Kettle\n", True),
        ("id,2025,2026\n1,2,3\n", False),
        ("shop,Q1,Q2\nx,2,3\n", False),
    ],
)
def test_a_first_row_like_the_rows_below_gets_a_warning(files, content, warns):
    save(files, content)
    outcome = files.read("csv")
    for warnings in [outcome.discovery_warnings, outcome.warnings]:
        assert ["`header_definition`" in warning and "a.csv" in warning for warning in warnings] == [True] * warns


@pytest.mark.parametrize(
    ("last", "warns"), [("Total,9", True), ("Gesamt:,9", True), (",5", True), (",6", False), ("Totally,5", False)]
)
def test_a_last_row_of_totals_gets_a_warning(files, last, warns):
    save(files, f"name,count\na,2\nb,3\n{last}\n,\n")
    outcome = files.read("csv")
    assert len(outcome.rows) == 3 and ["totals" in warning for warning in outcome.warnings] == [True] * warns


def test_a_quote_after_a_space_is_text_unless_it_encloses_the_cell(files):
    save(files, 'id,v\n1, "a,\nb"\n2, "big" one\n3, x\n')
    assert values(files.read("csv")) == repr(["a,\nb", ' "big" one', " x"])


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("as_array", [False, True])
def test_what_python_writes_for_nan_and_infinity_is_null(files, indent, as_array):
    rows = [{"v": math.nan, "NaN": 'a\\" NaN', "deep": [{"x": -math.inf}, math.inf]}, {"v": 2.5}] * 10_000
    save(files, json.dumps(rows, indent=indent) if as_array else "\n".join(json.dumps(row, indent=indent) for row in rows))
    assert files.read("jsonl").rows == [{"v": None, "NaN": 'a\\" NaN', "deep": [{"x": None}, None]}, {"v": 2.5}] * 10_000
    assert files.columns("jsonl")["v"] == {"type": ["null", "number"]}


def test_a_bad_row_after_a_nan_is_named_by_its_line(files):
    save(files, '{"v": NaN}\n{"v": 1}\n{"v": NaNo}\n')
    assert "line 3 " in files.read("jsonl").error


def test_a_whole_number_with_a_point_fits_an_integer_in_json(files):
    save(files, '{"v": 3.0}\n{"v": 3.5}\n')
    assert files.read("jsonl", input_schema='{"v": "integer"}', validation_policy="Skip Record").rows == [{"v": 3}]
