"""What Parquet, ORC and Avro have in common in source-gcs: order, projection, damage, and the round trip."""

import io
import random
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lake import FORMATS, Lake
from pyarrow import orc
from reading import Files

TABLE = pa.Table.from_pylist(
    [
        {"id": i, "name": None if i % 7 == 0 else f"secret {i % 300} é", "tags": [str(tag) for tag in range(i % 4)]}
        for i in range(30_000)
    ]
)


def write_avro(table: pa.Table, file: io.BytesIO, codec: str = "null") -> None:
    types = {"id": "long", "name": ["null", "string"], "tags": {"type": "array", "items": "string"}}
    schema = {"type": "record", "name": "row", "fields": [{"name": name, "type": ty} for name, ty in types.items()]}
    fastavro.writer(file, schema, table.to_pylist(), codec=codec, sync_marker=b"sixteen bytes...")


WRITERS: dict[str, Callable[..., None]] = {
    "parquet": lambda table, file, codec="none": pq.write_table(table, file, compression=codec, row_group_size=7000),
    "orc": lambda table, file, codec="uncompressed": orc.write_table(
        table, file, compression=codec, stripe_size=50_000
    ),
    "avro": write_avro,
}
CODECS = {
    "parquet": ["none", "snappy", "gzip", "brotli", "zstd", "lz4"],
    "orc": ["uncompressed", "snappy", "zlib", "zstd", "lz4"],
    "avro": ["null", "snappy", "deflate", "zstandard", "bzip2", "xz", "lz4"],
}
each_format = pytest.mark.parametrize("filetype", WRITERS)


def content(filetype: str, table: pa.Table = TABLE, *codec: str) -> bytes:
    WRITERS[filetype](table, file := io.BytesIO(), *codec)
    return file.getvalue()


@pytest.mark.parametrize(
    ("filetype", "codec"), [(filetype, codec) for filetype in CODECS for codec in CODECS[filetype]]
)
def test_rows_come_whole_and_in_order_with_every_codec(files: Files, filetype: str, codec: str) -> None:
    files.path("a").write_bytes(content(filetype, TABLE, codec))
    assert files.read(filetype).rows == TABLE.to_pylist()


@each_format
@pytest.mark.parametrize("wanted", [["tags"], ["id", "tags"], ["_ab_source_file_url"]])
def test_each_row_gives_a_record_of_the_wanted_columns_even_if_none(
    files: Files, filetype: str, wanted: list[str]
) -> None:
    files.path("a").write_bytes(content(filetype))
    expected = [{name: row[name] for name in wanted if name in row} for row in TABLE.to_pylist()]
    assert files.read(filetype, read_columns=wanted).rows == expected


@each_format
def test_a_file_without_rows_still_has_columns(files: Files, filetype: str) -> None:
    files.path("a").write_bytes(content(filetype, TABLE.slice(0, 0)))
    assert list(files.columns(filetype)) == TABLE.column_names
    assert files.read(filetype).rows == []


@each_format
def test_a_row_that_does_not_fit_the_catalog_is_named_by_its_number(files: Files, filetype: str) -> None:
    rows: list[dict] = [{"id": i, "name": "text" if i == 20_000 else None, "tags": []} for i in range(1, 30_000)]
    files.path("a").write_bytes(content(filetype, pa.Table.from_pylist(rows, TABLE.schema)))
    schema = '{"id": "integer", "name": "integer", "tags": "array"}'
    assert (
        "row 20000 has a wider"
        in files.read(filetype, input_schema=schema, validation_policy="Wait for Discover").error
    )


@each_format
def test_a_file_that_is_cut_short_or_of_another_format_is_refused(files: Files, filetype: str) -> None:
    whole, others = content(filetype), [content(other) for other in WRITERS if other != filetype]
    for wrong in [whole[: len(whole) // 2], whole[:-1], whole[:3], b"id,name\n1,secret\n", *others]:
        files.path("a").write_bytes(wrong)
        error = files.read(filetype).error
        assert f"gs://lake/a: it is not valid {filetype}" in error.lower() and "secret" not in error


@each_format
def test_damage_anywhere_gives_rows_or_a_config_error_that_quotes_no_value(files: Files, filetype: str) -> None:
    whole, chance, refusals = content(filetype, TABLE.slice(0, 40)), random.Random(1), 0
    for _ in range(60):
        at, damage = chance.randrange(len(whole)), chance.choice([b"\0", b"\x7f", b"\xfe\xff\xff\xff\x07"])
        files.path("a").write_bytes(whole[:at] + damage + whole[at + len(damage) :])
        if (outcome := files.read(filetype)).code != 0:
            assert "secret" not in outcome.error
            refusals += 1
    assert refusals > 10


@pytest.mark.parametrize("filetype", ["parquet", "orc"])
def test_decimals_keep_every_digit_as_text_or_as_numbers(files: Files, filetype: str) -> None:
    texts = ["0.0000000000", "-0.0000000001", "1.5000000000", "-" + "9" * 28 + "." + "9" * 10]
    column = pa.array([[Decimal(text)] for text in texts], pa.list_(pa.decimal128(38, 10)))
    files.path("a").write_bytes(content(filetype, pa.table({"v": column})))
    assert files.read(filetype).rows == [{"v": [text]} for text in texts]
    as_float = {"filetype": filetype, "decimal_as_float": True}
    assert files.columns(as_float)["v"]["items"] == {"type": ["null", "number"]}
    assert files.read(as_float).rows == [{"v": [float(text)]} for text in texts]


@pytest.mark.parametrize("filetype", ["parquet", "orc"])
def test_types_that_nest_too_deeply_are_refused(files: Files, filetype: str) -> None:
    def write(depth: int) -> object:
        column = pa.array([1])
        for _ in range(depth):
            column = pa.StructArray.from_arrays([column], ["v"])
        table = pa.table({"v": column})
        if filetype == "orc":
            orc.write_table(table, files.path("a"))
        else:
            pq.write_table(table, files.path("a"), store_schema=False)
        return table.to_pylist()

    assert write(100) == files.read(filetype).rows
    write(200)
    assert "nest over 128 levels" in files.read(filetype).error


@pytest.mark.parametrize("filetype", ["parquet", "avro"])
def test_what_the_destination_wrote_reads_back_equal(files: Files, lake: Lake, filetype: str) -> None:
    def text(format: str, airbyte_type: str = "") -> dict:
        return {"type": "string", "format": format, "airbyte_type": airbyte_type}

    columns = {
        "count": ({"type": "integer"}, -(2**63)),
        "share": ({"type": "number"}, 0.1),
        "flag": ({"type": "boolean"}, True),
        "name": ({"type": "string"}, 'é"\n\0😀'),
        "day": (text("date"), "0001-01-01"),
        "clock": (text("time", "time_without_timezone"), "23:59:59.000001"),
        "moment": (text("date-time", "timestamp_with_timezone"), "1969-12-31T23:59:59.999999+00:00"),
        "instant": (text("date-time"), "9999-12-31T23:59:59.123456+00:00"),
        "home": ({"type": "object", "properties": {"zip": {"type": "string"}}}, {"zip": "01"}),
        "grid": ({"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}, [[1, None], [], None]),
    }
    rows = [{name: value for name, (_, value) in columns.items()}, dict.fromkeys(columns)] * 2000
    lake.write({name: schema for name, (schema, _) in columns.items()}, rows, format=FORMATS[filetype])
    [written] = lake.download()
    written.rename(files.path("a"))
    assert files.read(filetype, read_columns=list(columns)).rows == rows


@pytest.mark.parametrize("filetype", ["parquet", "orc"])
def test_the_discovered_schema_gives_the_destination_the_same_types(files: Files, lake: Lake, filetype: str) -> None:
    rows = [{"day": date(1, 1, 1), "homes": [{"since": datetime(1999, 1, 2, 3, 4, 5, 6), "rooms": 2}, None]}]
    files.path("a").write_bytes(content(filetype, pa.Table.from_pylist(rows)))
    lake.write(files.columns(filetype), files.read(filetype).rows)
    [written] = lake.download()
    [row] = pq.read_table(written, columns=list(rows[0])).to_pylist()
    row["homes"][0]["since"] = row["homes"][0]["since"].replace(tzinfo=None)
    assert [row] == rows
