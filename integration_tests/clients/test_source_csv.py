import csv
import io
import random

import duckdb
import pytest

TYPED = {"filetype": "csv", "inference_type": "Primitive Types Only"}
SKIP = {"validation_policy": "Skip Record"}
CLEAN = [{"id": "1", "city": "Köln"}, {"id": "2", "city": "a, b"}]


def read(files, content, settings=None, **options):
    files.path("a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return files.read({"filetype": "csv", **options}, **(settings or {}))


@pytest.mark.parametrize(
    ("writer", "options"),
    [
        ({}, {}),
        ({"delimiter": ";", "quoting": csv.QUOTE_ALL, "lineterminator": "\n"}, {}),
        ({"delimiter": "\t"}, {"delimiter": "\\t"}),
        ({"delimiter": "§", "quotechar": "'"}, {"delimiter": "§", "quote_char": "'"}),
        ({"doublequote": False, "escapechar": "\\"}, {"double_quote": False, "escape_char": "\\"}),
        ({"quoting": csv.QUOTE_NONE, "escapechar": "\\"}, {"quote_char": "", "escape_char": "\\"}),
    ],
)
def test_what_pythons_writer_wrote_is_read_back_across_blocks(files, writer, options):
    rng = random.Random(1)
    pieces = ["a", "word ", "é", "🙂", ",", ";", "\t", "§", '"', "'", "\\", "\n", "\r\n", "\x01"]
    rows = [
        {"id": str(n), "x": "".join(rng.choices(pieces, k=rng.randrange(30))), "y": rng.choice(pieces)}
        for n in range(20_000)
    ]
    table = csv.DictWriter(text := io.StringIO(), ["id", "x", "y"], **writer)
    table.writeheader()
    table.writerows(rows)
    assert read(files, text.getvalue(), **options).rows == rows


def test_what_duckdb_wrote_keeps_its_types(files):
    query = "SELECT i AS id, i / 4 AS part, i % 2 = 0 AS even, nullif(i, 1) AS gap, 'n' || i AS name FROM range(3) t(i)"
    duckdb.execute(f"COPY ({query}) TO '{files.path('a.csv')}'")
    result = duckdb.sql(query)
    expected = [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]
    assert repr(files.read(TYPED | {"null_values": [""]}).rows) == repr(expected)


@pytest.mark.parametrize(
    "content",
    [
        'id,city\r1,Köln\r2,"a, b"\r',
        "id;city\r\n1;Köln\r\n2;a, b",
        'id, city\n1, Köln\n2, "a, b"\n',
        '"id", "city"\n"1", "Köln"\n2,"a, b"\n',
        'id,city\n "1" ,Köln\n2,  "a, b"\n',
        "id|city\n1|Köln\n2|a, b\n",
        "sep=:\r\nid:city\r\n1:Köln\r\n2:a, b\r\n",
        '\n,,\n id , city ,,\n1,Köln,,\n\n \n,,,\n2,"a, b"\n,\n',
        '\ufeff"id","city"\n"1","Köln"\n"2","a, b"\n',
        "id\tcity\r\n1\tKöln\r\n2\ta, b\r\n".encode("utf-16"),
        "\ufeffid;city\n1;Köln\n2;a, b\n".encode("utf-16-be"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(files, content):
    assert read(files, content).rows == CLEAN


def test_a_header_in_another_letter_case_fills_the_catalogs_columns(files):
    settings = {"input_schema": '{"id": "string", "city": "string"}'}
    assert read(files, 'ID,City\n1,Köln\n2,"a, b"\n', settings).rows == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "utf_16_le", "utf-8-sig", "mac_roman", "ISO-8859-15"])
def test_encodings_go_by_pythons_names(files, encoding):
    assert read(files, 'id,city\n1,Köln\n2,"a, b"\n'.encode(encoding), encoding=encoding).rows == CLEAN


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("id,city\n1,x\n2,Köln\n".encode("cp1252"), {}, ["line 3", "`encoding`"]),
        ("id,city\n1,x\n".encode("utf-16-le"), {}, ["`encoding`"]),
        ("Sales\nid,city\n1,x\n", {}, ["`skip_rows_before_header` to 1"]),
        ("Sales, 2026\n\nid;city;n\n1;x;2\n2;y;3\n", {}, ["`skip_rows_before_header` to 2"]),
        ("Sales,,\nMade today,,\nname,2025,2026\nx,1,2\n", {"delimiter": ","}, ["`skip_rows_before_header` to 2"]),
        ("id;city\n1;x\n", {"delimiter": ","}, ["`;`", "`delimiter`"]),
        ("a,b;c\n1,2;3\n", {}, ["`,`", "`;`", "`delimiter`"]),
        (",2025,,2026,\nshop,in,out,in,out\nx,1,2,3,4\n", {}, ["`skip_rows_before_header` to 1"]),
        ("id,city\n1,x\n\n2\n", {}, ["line 4", "`ignore_errors_on_fields_mismatch`"]),
        ("id,city\n1,x,hidden\n", {}, ["line 2"]),
        ('id,city\n1,"hidden\n2,"y"\n', {}, ["line 2", "`quote_char`"]),
        ('id,city\n1,x\n2,"hidden\n3,z\n', {}, ["line 3", "`quote_char`"]),
    ],
)
def test_a_refusal_names_the_file_the_cause_and_the_option(files, content, options, words):
    error = read(files, content, **options).error
    assert all(word in error for word in ["gs://lake/a.csv", *words]) and "hidden" not in error, error


@pytest.mark.parametrize("content", ["2,hidden\n", "2,hidden\n3,Bo\n"])
def test_a_file_without_its_header_is_refused(files, content):
    error = read(files, content, {"input_schema": '{"id": "string", "city": "string"}'}).error
    assert "`header_definition`" in error and "hidden" not in error


def test_small_integers_are_not_taken_for_seconds_since_1970(files):
    rows = read(files, "id,at\n1,1700000000\n", timestamp_format="%s").rows
    assert rows == [{"id": "1", "at": "2023-11-14T22:13:20+00:00"}]


def test_a_filter_of_blanks_does_not_mean_every_file(files):
    assert "object_names`" in read(files, "id\n1\n", {"object_names": [""]}).error


def test_a_title_is_refused_even_where_bad_rows_are_skipped(files):
    settings = SKIP | {"input_schema": '{"id": "string"}'}
    assert "`skip_rows_before_header`" in read(files, "Sales\nid,city\n1,x\n", settings).error


@pytest.mark.parametrize(("settings", "options"), [(SKIP, {}), ({}, {"ignore_errors_on_fields_mismatch": True})])
def test_only_the_bad_rows_are_skipped_and_they_are_counted(files, settings, options):
    outcome = read(files, 'id,city\n1,Köln\n7\n8,"x\n9,y,z\n2,"a, b"\n', settings, **options)
    [warning] = outcome.warnings
    assert outcome.rows == CLEAN and "3 bad row" in warning and "line 3" in warning


def test_a_bad_row_far_into_a_file_is_named_by_its_line(files):
    assert "line 200002 " in read(files, "id,note\r\n" + '1,"a\r\nb"\r\n' * 100_000 + "2\r\n").error


def test_a_row_may_have_30_mib_but_not_40(files):
    assert read(files, f"id,note\n1,{'x' * (30 << 20)}\n2,y\n").rows[1] == {"id": "2", "note": "y"}
    assert "32 MiB" in read(files, f"id,note\n1,{'x' * (40 << 20)}\n").error


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('junk "\nid\nunit\n1\n', {"skip_rows_before_header": 1, "skip_rows_after_header": 1}, [{"id": "1"}]),
        ("id\r\nunit\r\n1\r\n", {"skip_rows_after_header": 1}, [{"id": "1"}]),
        ('// it,"s\nid,x\n1,"a\n// b"\n//2,y\n', {"comment_prefix": "//"}, [{"id": "1", "x": "a\n// b"}]),
        ("1;2\n", {"header_definition": {"header_definition_type": "Autogenerated"}}, [{"f0": "1", "f1": "2"}]),
        (
            "1,5;2\n",
            {"header_definition": {"header_definition_type": "User Provided", "column_names": ["a"]}, "delimiter": "|"},
            [{"a": "1,5;2"}],
        ),
        ('id,x\n"a,5" b\n', {"quote_char": " "}, [{"id": '"a', "x": '5" b'}]),
        ("tags\na|b\nc|d\n", {"delimiter": ","}, [{"tags": "a|b"}, {"tags": "c|d"}]),
        ("id,x\nNA,\n", {"null_values": ["NA"]}, [{"id": None, "x": ""}]),
        (
            "n,x\nNA,NA\n5,b\n",
            TYPED | {"null_values": ["NA"], "strings_can_be_null": False},
            [{"n": None, "x": "NA"}, {"n": 5, "x": "b"}],
        ),
        ("x\nJA\nnein\n", TYPED | {"true_values": ["ja"], "false_values": ["Nein"]}, [{"x": True}, {"x": False}]),
    ],
)
def test_options(files, content, options, expected):
    assert read(files, content, **options).rows == expected


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["TRUE", "no"], "boolean"),
        (["-3", " 12 "], "integer"),
        (["3", ".5", "1e3"], "number"),
        (["007", "12"], "string"),
        (["1" * 25], "string"),
        (["+4930123456"], "string"),
        (["12e4567"], "string"),
        (["NaN", "1"], "string"),
    ],
)
def test_inference_takes_the_first_type_that_loses_nothing(files, cells, kind):
    files.path("a.csv").write_text("\n".join(["x", *cells]))
    assert files.columns(TYPED) == {"x": {"type": ["null", kind]}}


def test_cells_are_cast_to_the_given_types_and_misfits_stay_text(files):
    types = '{"i": "integer", "n": "Float", "o": "object", "a": "array"}'
    content = f'i,n,o,a\n007,+.5,"{{""k"":\n 1}}",[1]\n{"9" * 30},x,[],\n'
    outcome = read(files, content, {"input_schema": types})
    assert outcome.rows == [
        {"i": 7, "n": 0.5, "o": {"k": 1}, "a": [1]},
        {"i": int("9" * 30), "n": "x", "o": "[]", "a": None},
    ]
    assert "2 value(s)" in outcome.warnings[0]


def test_a_leading_zero_past_the_sample_is_not_lost(files):
    assert read(files, "id\n" + "1234567\n" * 200_000 + "007\n", **TYPED).rows[-1] == {"id": "007"}


def test_dates_in_a_given_format_become_iso(files):
    formats = {"date_format": "%d.%m.%Y", "timestamp_format": "%d.%m.%Y %H:%M:%S.%f%z"}
    content = "day,at,other\n29.02.2024,1.3.2024 08:05:00.25+0100,01.02.24\n,,x\n"
    assert read(files, content, **formats).rows == [
        {"day": "2024-02-29", "at": "2024-03-01T08:05:00.250+01:00", "other": "01.02.24"},
        {"day": None, "at": None, "other": "x"},
    ]
    assert [c.get("format") for c in files.columns({"filetype": "csv", **formats}).values()] == [
        "date",
        "date-time",
        None,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"date_format": "dd/MM/yyyy"},
        {"date_format": "%Q"},
        {"timestamp_format": "%F %T %Z"},
        {"timestamp_format": "%d.%m.%Y"},
        {"delimiter": "ab"},
        {"encoding": "x"},
    ],
)
def test_an_unusable_option_is_named(files, options):
    assert f"format.{next(iter(options))}`" in read(files, "id\n1\n", **options).error
