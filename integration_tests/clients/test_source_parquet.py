"""Parquet files from pyarrow and DuckDB, read by source-gcs."""

import random
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import Files

MIB = 1 << 20
INTEGER, NUMBER, TEXT = ({"type": ["null", name]} for name in ["integer", "number", "string"])
DATE = TEXT | {"format": "date"}
WALL = TEXT | {"format": "date-time", "airbyte_type": "timestamp_without_timezone"}
INSTANT = TEXT | {"format": "date-time", "airbyte_type": "timestamp_with_timezone"}
LIST, OBJECT = {"type": ["null", "array"]}, {"type": ["null", "object"]}
WIDE = "-" + "1234567890" * 7 + ".123456"

# The type, its schema, and stored values with their JSON.
TYPES: list[tuple[pa.DataType, dict, list[tuple[Any, Any]]]] = [
    (pa.null(), TEXT, []),
    (pa.bool_(), {"type": ["null", "boolean"]}, [(True, True), (False, False)]),
    (pa.int8(), INTEGER, [(-128, -128)]),
    (pa.int64(), INTEGER, [(-(2**63), -(2**63))]),
    (pa.uint8(), INTEGER, [(255, 255)]),
    (pa.uint32(), INTEGER, [(2**32 - 1, 2**32 - 1)]),
    (pa.uint64(), INTEGER, [(2**64 - 1, 2**64 - 1)]),
    (pa.float16(), NUMBER, [(1.5, 1.5)]),
    (pa.float32(), NUMBER, [(0.1, 0.10000000149011612)]),
    (pa.float64(), NUMBER, [(5e-324, 5e-324), (1e308, 1e308), (float("nan"), None), (float("-inf"), None)]),
    (pa.string(), TEXT, [(text, text) for text in ["", 'a"\\\n\0', "Köln", "long enough to leave its view 😀"]]),
    (pa.large_binary(), TEXT, [(b"text", "text"), (b"\xff\x00", "/wA=")]),
    (pa.binary(2), TEXT, [(b"ab", "ab"), (b"\xff\x00", "/wA=")]),
    (pa.json_(), TEXT, [('{"a": 1}', '{"a": 1}')]),
    (pa.uuid(), TEXT, [(bytes(range(16)), "00010203-0405-0607-0809-0a0b0c0d0e0f")]),
    (pa.dictionary(pa.int8(), pa.string()), TEXT, [("a", "a"), ("b", "b")]),
    (pa.decimal128(5, 2), TEXT, [(Decimal(text), text) for text in ["1.50", "-0.01", "0.00"]]),
    (pa.decimal128(5, 0), TEXT, [(Decimal(-7), "-7")]),
    (pa.decimal256(76, 6), TEXT, [(Decimal(text), text) for text in [WIDE, WIDE[1:], "0.000000", "-0.000001"]]),
    (pa.date32(), DATE, [(19782, "2024-02-29"), (-719529, "-0001-12-31"), (2**31 - 1, "+5881580-07-11")]),
    (pa.date64(), DATE, [(-86_400_000, "1969-12-31")]),
    (pa.time32("ms"), TEXT, [(0, "00:00:00"), (1500, "00:00:01.500000")]),
    (pa.time64("ns"), TEXT, [(86_399_999_999_999, "23:59:59.999999999")]),
    (pa.duration("ms"), INTEGER, [(-1500, -1500)]),
    (pa.timestamp("s"), WALL, [(-1, "1969-12-31T23:59:59")]),
    (pa.timestamp("ms"), WALL, [(1, "1970-01-01T00:00:00.001000"), (2**63 - 1, "+292278994-08-17T07:12:55.807000")]),
    (pa.timestamp("ns"), WALL, [(-1, "1969-12-31T23:59:59.999999999"), (1000, "1970-01-01T00:00:00.000001")]),
    (pa.timestamp("us", "UTC"), INSTANT, [(0, "1970-01-01T00:00:00+00:00")]),
    (pa.timestamp("us", "+05:30"), INSTANT, [(0, "1970-01-01T05:30:00+05:30")]),
    (
        pa.timestamp("ms", "America/New_York"),
        INSTANT,
        [(0, "1969-12-31T19:00:00-05:00"), (7273800000000, "2200-07-01T08:00:00-04:00")],
    ),
    (pa.list_(pa.date32()), LIST | {"items": DATE}, [([], []), ([0, None], ["1970-01-01", None])]),
    (pa.large_list(pa.field("x", pa.int8(), False)), LIST | {"items": {"type": "integer"}}, [([1], [1])]),
    (
        pa.struct({"a": pa.decimal128(3, 1), 'b"': pa.list_(pa.uint64())}),
        OBJECT | {"properties": {"a": TEXT, 'b"': LIST | {"items": INTEGER}}},
        [({"a": Decimal("1.0"), 'b"': [2**63]}, {"a": "1.0", 'b"': [2**63]})],
    ),
    (pa.map_(pa.string(), pa.int8()), OBJECT | {"additionalProperties": INTEGER}, [([], {}), ([("a", 1)], {"a": 1})]),
    (pa.map_(pa.int8(), pa.date32()), OBJECT | {"additionalProperties": DATE}, [([(1, 0)], {"1": "1970-01-01"})]),
    (
        pa.map_(pa.list_(pa.string()), pa.int8()),
        OBJECT | {"additionalProperties": INTEGER},
        [([(["a"], None)], {'["a"]': None})],
    ),
]


def write(files: Files, columns: dict[str, Any], **options: Any) -> list[dict]:
    pq.write_table(table := pa.table(columns), files.path("a.parquet"), **options)
    return table.to_pylist()


def words(count: int, size: int) -> list[str | None]:
    chance = random.Random(1)
    return [None if i % 11 == 3 else chance.randbytes(9).hex() * chance.randrange(size // 9) for i in range(count)]


@pytest.mark.parametrize(("type", "schema", "pairs"), TYPES, ids=[str(type) for type, *_ in TYPES])
def test_each_type_has_its_schema_and_spelling(files: Files, type: pa.DataType, schema: dict, pairs: list) -> None:
    stored, expected = zip((None, None), *pairs, strict=True)
    pq.write_table(pa.table({"v": pa.array(stored, type)}), files.path("a.parquet"))
    assert files.columns("parquet") == {"v": schema}
    assert files.read("parquet").rows == [{"v": value} for value in expected]


def test_int96_reaches_from_year_1_to_9999_and_keeps_nanoseconds(files: Files) -> None:
    far = [datetime.min, datetime.max]
    write(files, {"far": far, "fine": pa.array([1, -1], pa.timestamp("ns"))}, use_deprecated_int96_timestamps=True)
    assert files.read("parquet").rows == [
        {"far": "0001-01-01T00:00:00", "fine": "1970-01-01T00:00:00.000000001"},
        {"far": "9999-12-31T23:59:59.999999", "fine": "1969-12-31T23:59:59.999999999"},
    ]


def test_a_string_that_is_not_utf8_is_base64(files: Files) -> None:
    pq.write_table(pa.table({"v": pa.array([b"K\xf6ln", b"ok"]).view(pa.string())}), files.path("a.parquet"))
    assert files.read("parquet").rows == [{"v": "S/Zsbg=="}, {"v": "ok"}]


def test_the_types_that_only_duckdb_writes(files: Files) -> None:
    columns = {
        "INTERVAL '14 months 2 days 3.5 seconds'": "P14M2DT3.500S",
        "-1.5::DECIMAL(4, 2)": "-1.50",
        "1.5::DECIMAL(18, 3)": "1.500",
        "'b'::ENUM('a', 'b')": "b",
        "TIME '24:00:00'": "24:00:00",
    }
    duckdb.sql(f"COPY (SELECT {', '.join(columns)}) TO '{files.path('a.parquet')}'")
    assert [list(row.values()) for row in files.read("parquet").rows] == [list(columns.values())]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_every_encoding_is_decoded(files: Files, version: str) -> None:
    encodings = {
        "DELTA_BINARY_PACKED": [i * i for i in range(3000)],
        "DELTA_LENGTH_BYTE_ARRAY": words(3000, 40),
        "DELTA_BYTE_ARRAY": words(3000, 40),
        "BYTE_STREAM_SPLIT": [i / 7 for i in range(3000)],
        "RLE": [i % 3 == 0 for i in range(3000)],
    }
    options = {"use_dictionary": False, "data_page_size": 1000, "data_page_version": version}
    rows = write(files, encodings, column_encoding={name: name for name in encodings}, **options)
    assert files.read("parquet").rows == rows


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]),
        {"data_page_version": "2.0"},
        {"column_encoding": {"v.list.element": "DELTA_LENGTH_BYTE_ARRAY"}},
    ],
    ids=str,
)
def test_a_page_of_many_megabytes_is_read(files: Files, options: dict) -> None:
    texts = words(12_000, 1000)
    column = [None if i % 5 == 0 else texts[i : i + i % 4] for i in range(len(texts) - 4)] * 2
    one_page = {"use_dictionary": False, "data_page_size": 1 << 30, "write_page_checksum": True}
    rows = write(files, {"v": column}, **one_page, **options)
    assert files.read("parquet").rows == rows


def test_values_of_a_megabyte_are_read_from_a_large_dictionary(files: Files) -> None:
    rows = write(files, {"v": [None if i % 9 == 0 else f"{i % 70:04}" * (MIB // 4) for i in range(90)]})
    assert files.read("parquet").rows == rows


def test_a_few_huge_rows_among_many_small_ones_are_each_read_once(files: Files) -> None:
    column = [*map(str, range(60_000)), *(f"{i:04}" * (MIB // 4) for i in range(48)), "last"]
    rows = write(files, {"v": column}, use_dictionary=False, write_batch_size=1)
    assert files.read("parquet").rows == rows


@pytest.mark.parametrize("seed", range(4))
def test_huge_pages_of_strings_keep_their_nulls_and_lists(files: Files, seed: int) -> None:
    rng = random.Random(seed)
    nulls = rng.choice([0, 0.01, 0.5])

    def text() -> str | None:
        return None if rng.random() < nulls else rng.randbytes(rng.randrange(30)).hex() * rng.randrange(40)

    columns = {
        "flat": [text() for _ in range(25_000)],
        "lists": [None if i % 50 == 0 else [{"v": text()} for _ in range(rng.randrange(4))] for i in range(25_000)],
    }
    table = pa.table(columns)
    if seed % 2:
        duckdb.from_arrow(table).write_parquet(str(files.path("a.parquet")))
    else:
        write(files, columns, use_dictionary=False, data_page_size=6 * MIB)
    assert files.read("parquet").rows == table.to_pylist()


def test_a_snappy_page_of_strings_is_not_held_whole(files: Files) -> None:
    """The page is over the limit for one that is held."""
    column = [None if i % 7 == 0 else [f"{i:04}" * 16_384, None, ""] for i in range(2500)]
    rows = write(files, {"v": column}, use_dictionary=False, data_page_size=1 << 30)
    assert files.read("parquet").rows == rows


@pytest.mark.parametrize("row", [["x" * 9 * MIB], ["x" * MIB] * 40], ids=["one value", "many values"])
def test_a_huge_page_with_a_huge_row_late_in_it_is_read_once(files: Files, row: list[str]) -> None:
    column = [*([f"{i:04}" * 1000] for i in range(2000)), row, ["last"]]
    rows = write(files, {"v": column}, use_dictionary=False, data_page_size=1 << 30)
    assert files.read("parquet").rows == rows


def test_large_values_in_many_columns_at_once_are_refused(files: Files) -> None:
    small = [[f"{i:04}" * 250] for i in range(10_000)]
    column = pa.array([["x" * 7 * MIB], *small])
    write(files, {f"c{i}": column for i in range(30)}, use_dictionary=False, write_batch_size=100)
    assert "one page of each column takes over 160 MiB" in files.read("parquet").error


def test_columns_that_do_not_fit_in_memory_together_are_joined_again(files: Files) -> None:
    columns = {f"c{column}": [f"{column:03}{row:02}\n" * 9000 for row in range(24)] for column in range(125)}
    rows = write(files, columns, use_dictionary=False)
    assert files.read("parquet").rows == rows


def test_thousands_of_columns_in_many_row_groups(files: Files) -> None:
    rows = write(files, {f"c{column}": range(column, column + 30) for column in range(3000)}, row_group_size=4)
    assert files.read("parquet").rows == rows
    assert files.read("parquet", read_columns=["c2999"]).rows == [{"c2999": row["c2999"]} for row in rows]


@pytest.mark.parametrize("size", [10, 10 * MIB], ids=["small", "large"])
def test_a_wrong_checksum_fails_only_a_sync_that_wants_the_column(files: Files, size: int) -> None:
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    write(files, {"id": [1], "text": ["intact" + " " * size]}, **options)
    files.path("a.parquet").write_bytes(files.path("a.parquet").read_bytes().replace(b"intact", b"broken"))
    assert "does not match its checksum" in files.read("parquet").error
    assert files.read("parquet", read_columns=["id"]).rows == [{"id": 1}]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (lambda: ["x" * MIB] * 129, "a page takes over 128 MiB"),
        (lambda: ["x" * 65 * MIB], "row 1 takes over 64 MiB as JSON"),
        (lambda: ["\1" * 11 * MIB], "row 1 takes over 64 MiB as JSON"),
    ],
    ids=["page", "value", "escapes"],
)
def test_a_page_or_a_record_over_its_limit_is_refused(files: Files, column: Callable, cause: str) -> None:
    write(files, {"v": column()}, use_dictionary=False, data_page_size=1 << 30, compression="zstd")
    assert cause in files.read("parquet").error


def test_a_list_that_repeats_a_dictionary_entry_without_end_is_a_bad_row(files: Files) -> None:
    entries = pa.DictionaryArray.from_arrays(pa.array([1, *[0] * 100_000, 1], pa.int32()), ["x" * 500_000, "y"])
    lists = pa.ListArray.from_arrays([0, 1, 100_001, 100_002], entries)
    pq.write_table(pa.table({"v": lists}), files.path("a.parquet"), write_statistics=False)
    assert "row 2 takes over 64 MiB as JSON" in files.read("parquet").error
    assert files.read("parquet", validation_policy="Skip Record").rows == [{"v": ["y"]}] * 2


def test_a_page_that_claims_absurdly_many_lengths_is_refused(files: Files) -> None:
    options = {"compression": "none", "use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"}
    write(files, {"v": ["some text"] * 3}, **options)
    # Blocks of 128 lengths in 4 parts; 3 lengths, of which the first is 9; and no differences.
    whole, start = files.path("a.parquet").read_bytes(), b"\x80\x01\x04\x03\x12" + bytes(5)
    assert whole.count(start) == 1
    files.path("a.parquet").write_bytes(whole.replace(start, b"\x80\x01\x04" + b"\xff" * 6 + b"\x7f"))
    assert "a page of column `v` is malformed" in files.read("parquet").error


def test_large_values_that_share_their_prefix_are_each_read_once(files: Files) -> None:
    column = ["x" * MIB + str(i) for i in range(40)]
    rows = write(files, {"v": column}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert files.read("parquet").rows == rows


def with_footer(files: Files, change: Callable[[bytes], bytes]) -> None:
    whole = files.path("a.parquet").read_bytes()
    start = -8 - int.from_bytes(whole[-8:-4], "little")
    footer = change(whole[start:-8])
    files.path("a.parquet").write_bytes(whole[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def test_a_list_in_place_of_the_bloom_filters_length_is_passed_over_as_dremio_needs(files: Files) -> None:
    rows = write(files, {"v": [7, 8]}, use_dictionary=False, write_statistics=False)
    # After the counts of pages, field 16 (a struct) gives way to field 15 as a list of one struct.
    counts = b"\x1c\x15\x00\x15\x00\x15\x02\x00"
    with_footer(files, lambda footer: footer.replace(counts + b"\x3c", counts + b"\x29\x1c"))
    assert counts + b"\x29\x1c" in files.path("a.parquet").read_bytes()
    assert files.read("parquet").rows == rows == pq.read_table(files.path("a.parquet")).to_pylist()


def test_a_schema_deep_enough_to_overflow_the_stack_is_refused(files: Files) -> None:
    write(files, {"v": [1]})
    group = b"\x35\x02\x18\x01g\x15\x02\x00"
    with_footer(files, lambda _: b"\x15\x02\x19\xfc\xc0\xb8\x02" + group * 40_000 + b"\x00")
    assert "nest over 128 levels" in files.read("parquet").error


def test_two_columns_of_one_name_are_refused(files: Files) -> None:
    pq.write_table(pa.table([[1], [2]], names=["a", "a"]), files.path("a.parquet"))
    assert "two columns named `a`" in files.read("parquet").error


@pytest.mark.parametrize(
    ("end", "cause"), [(b"\xff\xff\xff\x7fPAR1", "footer is longer than the file"), (b"\1\0\0\0PARE", "is encrypted")]
)
def test_a_footer_that_cannot_be_used_is_explained(files: Files, end: bytes, cause: str) -> None:
    write(files, {"v": [1]})
    files.path("a.parquet").write_bytes(files.path("a.parquet").read_bytes()[:-8] + end)
    assert cause in files.read("parquet").error
