"""What the destination wrote in each format and codec, the source reads back equal."""

import json

import pytest
from lake import SOURCE, messages

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
TIMESTAMP = STRING | {"format": "date-time"}

# Name: the JSON Schema, and a value in the spelling that the source gives it.
COLUMNS: dict[str, tuple] = {
    "text": (STRING, ' a "quoted", back\\slashed\r\nline: é 顧客 😀 '),
    "digits": (STRING, "007"),
    "flag": ({"type": "boolean"}, False),
    "whole": (INTEGER, -(2**63)),
    "fraction": ({"type": "number"}, 0.1 + 0.2),
    "day": (STRING | {"format": "date"}, "1969-12-31"),
    "instant": (TIMESTAMP, "2026-03-04T05:06:07.123456+00:00"),
    "wall": (TIMESTAMP | {"airbyte_type": "timestamp_without_timezone"}, "2026-03-04T05:06:07.000001"),
    "clock": (STRING | {"format": "time", "airbyte_type": "time_without_timezone"}, "05:06:07.000008"),
    "nested": ({"type": "object", "properties": {"a": INTEGER, "b": STRING}}, {"a": 1, "b": None}),
    "grid": ({"type": "array", "items": {"type": "array", "items": INTEGER}}, [[1, None], [], [2]]),
}
PROPERTIES = {"id": INTEGER} | {name: schema for name, (schema, _) in COLUMNS.items()}
FULL = {name: value for name, (_, value) in COLUMNS.items()}
ROWS = [{"id": id} | (FULL if id % 3 else dict.fromkeys(COLUMNS)) for id in range(3000)]

FLAT, NESTED = "Root level flattening", "No flattening"
FORMATS = [
    *(
        {"format_type": kind, "flattening": flattening, "compression": {"compression_type": compression}}
        for kind in ("JSONL", "CSV")
        for flattening in (FLAT, NESTED)
        for compression in ("GZIP", "No Compression")
    ),
    *(
        {"format_type": "Parquet", "compression_codec": codec}
        for codec in ("UNCOMPRESSED", "SNAPPY", "ZSTD", "GZIP", "BROTLI", "LZ4", "LZ4_RAW")
    ),
    *(
        {"format_type": "Avro", "compression_codec": {"codec": codec}}
        for codec in ("no compression", "snappy", "zstandard", "Deflate", "bzip2", "xz")
    ),
]


@pytest.mark.parametrize("format", FORMATS, ids=json.dumps)
def test_rows_come_back_equal(lake, format):
    lake.write(PROPERTIES, ROWS, format=format)

    filetype, is_nested = format["format_type"].lower(), format.get("flattening") == NESTED
    settings = {"globs": ["lake/**"], "format": {"filetype": filetype}}
    if filetype == "csv":
        # CSV has no types and no null, so the reader must be told of them.
        types = {"_airbyte_data": "object"} if is_nested else {name: of["type"] for name, of in PROPERTIES.items()}
        settings |= {"input_schema": json.dumps(types), "format": {"filetype": "csv", "null_values": [""]}}
    output = lake.run([SOURCE, *lake.read_args([], **settings)])

    records = [message["record"]["data"] for message in messages(output, "RECORD")]
    rows = [record["_airbyte_data"] if is_nested else record for record in records]
    # A typed column holds a timestamp without a zone as one in UTC.
    zone = "+00:00" if filetype in ("parquet", "avro") else ""
    expected = [row | {"wall": row["wall"] and row["wall"] + zone} for row in ROWS]
    assert [{name: row.get(name) for name in PROPERTIES} for row in rows] == expected
