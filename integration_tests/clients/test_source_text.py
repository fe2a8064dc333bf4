"""JSON and plain text."""

import json
import random

import pytest

SKIP = {"validation_policy": "Skip Record"}


def read(files, content, format="jsonl", **settings):
    files.path("a").write_bytes(content if isinstance(content, bytes) else content.encode())
    return files.read(format, **settings)


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: "\n".join(map(json.dumps, rows)),
        lambda rows: "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode("utf-16"),
        lambda rows: "\n".join(json.dumps(row, indent=0) for row in rows),
        lambda rows: "".join(map(json.dumps, rows)),
        lambda rows: json.dumps(rows, separators=(",", ":")),
        lambda rows: "\ufeff\n" + json.dumps(rows, indent="\t") + "\n\n",
    ],
    ids=["lines", "windows", "pretty", "joined", "array", "pretty-array"],
)
def test_each_layout_of_json_gives_the_same_rows_across_blocks(files, write):
    rng = random.Random(1)
    values = [None, True, 10**30, -1.5e-7, 'é"\\\n},\n{', "]", [], {}, [{"a": 1}, {"b": [2, {}]}], {"k": {"k": "🙂"}}]
    keys = ["id", "é", 'a "b"', "a key that is longer than thirty-two bytes"]
    rows = [{key: rng.choice(values) for key in rng.sample(keys, rng.randrange(5))} for _ in range(20_000)]
    assert read(files, write(rows)).rows == rows


def test_json_columns_widen_over_rows_and_files(files):
    files.path("a").write_text('{"n": 1, "s": 1, "mixed": {}, "none": null}\n{"n": 1.5}')
    files.path("b").write_text('{"s": "x", "mixed": "x", "list": []}')
    kinds = {name: schema["type"][1:] for name, schema in files.columns("jsonl").items()}
    assert kinds == {
        "n": ["number"],
        "s": ["string"],
        "mixed": ["string", "object"],
        "none": ["string"],
        "list": ["array"],
    }


def test_a_column_that_comes_after_the_sample_is_not_lost(files):
    assert read(files, '{"id": 1234567890}\n' * 100_000 + '{"late": 1}').rows[-1] == {"late": 1}


@pytest.mark.parametrize(
    "bad",
    [
        '{"id": hidden}',
        '{"id": "hidden',
        '{"id":',
        "{",
        "[3]",
        '{\n "id": 3,',
        '{"id": 3,\n "x": nil,\n "items": [\n  {"id": 4}\n ]\n}',
        '{"id": 3},',
        '{\n  "id": hidden,\n  "x": [\n    {"id": 3}\n  ]\n}',
    ],
)
def test_a_bad_json_row_is_named_or_skipped_alone(files, bad):
    content = f'{{"id": 1}}\n{bad}\n{{"id": 2}}\n'
    error = read(files, content).error
    assert "gs://lake/a: line 2 " in error and "hidden" not in error
    outcome = read(files, content, **SKIP)
    assert outcome.rows == [{"id": 1}, {"id": 2}] and "1 bad row" in outcome.warnings[0]


def test_a_bad_object_among_others_on_its_line_is_skipped_alone_or_fails(files):
    assert read(files, '{"id":1}{"id":nil}{"id":2}{"id":3{"id":4}', **SKIP).rows == [{"id": 1}, {"id": 2}, {"id": 4}]
    assert "cannot be told" in read(files, '{"id":1}{"id":"x}{"id":2}{"id":3}', **SKIP).error


def test_a_bad_item_of_an_array_is_skipped_only_if_its_end_is_clear(files):
    assert read(files, '[{"id": 1}, 5, {"id": x}, {"id": 2}, {"id": y}]', **SKIP).rows == [{"id": 1}, {"id": 2}]
    assert "line 2 " in read(files, '[{"id": 1},\n{"id": 5, {"id": 2}, {"id": 3}]', **SKIP).error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"id": 1},', "cut short"),
        ('[{"id": 1}]\n[{"id": 2}]', "more follows"),
        ('{"id": 1}\n{"id": ' + "[" * 1_000_000, "nested over 256"),
        ("id,name\n1,x\n", "`filetype`"),
        ('{"id": 1 "x": 2}', "at column 10"),
        ('{"id": "é"}'.encode("cp1252"), "`encoding`"),
    ],
    ids=["open", "two", "deep", "csv", "comma", "encoding"],
)
def test_json_that_cannot_be_read_says_why(files, content, cause):
    assert cause in read(files, content).error


def test_json_dates_in_a_given_format_become_iso(files):
    format = {"filetype": "jsonl", "date_format": "%m/%d/%y", "timestamp_format": "%m/%d/%Y %I:%M %p"}
    content = '{"day": "02\\/29\\/24", "at": "02/29/2024 01:30 PM"}\n{"day": ""}'
    assert read(files, content, format).rows == [{"day": "2024-02-29", "at": "2024-02-29T13:30:00"}, {"day": None}]


def test_text_gives_every_line_across_blocks(files):
    lines = [f'"{n}", é' if n % 7 else "" for n in range(1, 100_000)]
    assert read(files, "\r\n".join(lines), "text").rows == [{"line": line} for line in lines]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1\x01é\n\n2\x01\n", {}),
        ("1\té\r\n2\t", {"field_delimiter": "\\t"}),
        ("1::é||2::||\n".encode("cp1252"), {"field_delimiter": "::", "row_delimiter": "||", "encoding": "cp1252"}),
    ],
)
def test_text_is_parted_into_named_and_typed_columns(files, content, options):
    format = {"filetype": "text", "column_names": ["id", "x"], **options}
    outcome = read(files, content, format, input_schema='{"id": "integer", "x": "string"}')
    assert outcome.rows == [{"id": 1, "x": "é"}, {"id": 2, "x": ""}]


def test_a_line_of_text_with_other_fields_is_named_or_skipped(files):
    format = {"filetype": "text", "column_names": ["a", "b"], "field_delimiter": ","}
    assert "line 2 has 3 field(s)" in read(files, "1,2\n3,4,5\n", format).error
    assert read(files, "1,2\n3,4,5\n", format, **SKIP).rows == [{"a": "1", "b": "2"}]
