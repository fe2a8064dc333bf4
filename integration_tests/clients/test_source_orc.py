"""ORC files from pyarrow, read by source-gcs."""

import random
from datetime import datetime
from typing import Any

import pyarrow as pa
import pytest
from pyarrow import orc
from reading import Files
from test_source_parquet import INSTANT, INTEGER, LIST, MIB, OBJECT, TEXT, TYPES, WALL

# ORC has no other types of Parquet's, and keeps no zone.
SHARED = ["bool", "int8", "int64", "float", "double", "string", "large_binary", "decimal128", "date32", "list", "map"]
ORC_TYPES = [
    *(case for case in TYPES if str(case[0]).replace("<", "(").replace("[", "(").split("(")[0] in SHARED),
    (pa.int16(), INTEGER, [(-(2**15), -(2**15))]),
    (pa.int32(), INTEGER, [(2**31 - 1, 2**31 - 1)]),
    (pa.timestamp("ns"), WALL, [(1, "1970-01-01T00:00:00.000000001"), (-1_500_000_000, "1969-12-31T23:59:58.500000")]),
    (pa.timestamp("us"), WALL, [(datetime.min, "0001-01-01T00:00:00"), (datetime.max, "9999-12-31T23:59:59.999999")]),
    (pa.timestamp("s", "+05:30"), INSTANT, [(0, "1970-01-01T00:00:00+00:00")]),
    (
        pa.map_(pa.timestamp("s"), pa.list_(pa.timestamp("ms"))),
        OBJECT | {"additionalProperties": LIST | {"items": WALL}},
        [([(0, [None, -1])], {"1970-01-01T00:00:00": [None, "1969-12-31T23:59:59.999000"]})],
    ),
    (
        pa.struct({"at": pa.timestamp("s"), "name": pa.string()}),
        OBJECT | {"properties": {"at": WALL, "name": TEXT}},
        [({"at": 0, "name": None}, {"at": "1970-01-01T00:00:00", "name": None})],
    ),
]


def write(files: Files, columns: dict[str, Any], **options: Any) -> pa.Table:
    orc.write_table(table := pa.table(columns), files.path("a.orc"), **options)
    return table


@pytest.mark.parametrize(("type", "schema", "pairs"), ORC_TYPES, ids=[str(type) for type, *_ in ORC_TYPES])
def test_each_type_has_its_schema_and_spelling(files: Files, type: pa.DataType, schema: dict, pairs: list) -> None:
    stored, expected = zip((None, None), *pairs, strict=True)
    write(files, {"v": pa.array(stored, type)})
    assert files.columns("orc") == {"v": schema}
    assert files.read("orc").rows == [{"v": value} for value in expected]


def test_a_union_gives_the_value_of_its_option(files: Files) -> None:
    options = [pa.array([1, 2, None]), pa.array(["a", "b", "c"])]
    write(files, {"v": pa.UnionArray.from_sparse(pa.array([0, 1, 0], pa.int8()), options)})
    assert files.columns("orc") == {"v": {"oneOf": [{"type": name} for name in ["null", "integer", "string"]]}}
    assert files.read("orc").rows == [{"v": 1}, {"v": "b"}, {"v": None}]


@pytest.mark.parametrize("version", ["0.11", "0.12"])
@pytest.mark.parametrize("dictionary_threshold", [0, 1])
def test_lengths_in_every_kind_of_run_are_read(files: Files, version: str, dictionary_threshold: float) -> None:
    chance = random.Random(1)
    outliers = [70_000 if i % 200 == 9 else chance.randrange(3, 20) for i in range(1500)]
    lengths = [*outliers, *[5] * 4, *[9] * 600, *range(600), *range(900, 0, -3), *(i * i for i in range(60))]
    columns = {"text": [f"{i % 10}" * n for i, n in enumerate(lengths)], "list": [[1] * (n % 500) for n in lengths]}
    table = write(files, columns, file_version=version, dictionary_key_size_threshold=dictionary_threshold)
    assert files.read("orc").rows == table.to_pylist()


@pytest.mark.parametrize("version", ["0.11", "0.12"])
def test_fractions_of_a_second_are_right_on_both_sides_of_1970(files: Files, version: str) -> None:
    chance = random.Random(1)
    micros = [*(chance.randrange(-(10**15), 10**15) for _ in range(3000)), *range(-2000, 2000)]
    micros += [-chance.randrange(999_000 if i % 100 == 0 else 50) for i in range(3000)]
    table = write(files, {"v": pa.array(micros, pa.timestamp("us"))}, file_version=version)
    assert files.read("orc").rows == [{"v": row["v"].isoformat()} for row in table.to_pylist()]


@pytest.mark.parametrize("dictionary_threshold", [0, 1])
def test_a_string_that_is_not_utf8_is_base64(files: Files, dictionary_threshold: float) -> None:
    write(
        files, {"v": pa.array([b"K\xf6ln"] * 3).view(pa.string())}, dictionary_key_size_threshold=dictionary_threshold
    )
    assert files.read("orc").rows == [{"v": "S/Zsbg=="}] * 3


@pytest.mark.parametrize("codec", ["uncompressed", "snappy"])
def test_a_stripe_of_more_than_the_usual_64_mib_is_read(files: Files, codec: str) -> None:
    table = write(files, {"v": [f"{row:04}" * (MIB // 4) for row in range(70)], "id": range(70)}, compression=codec)
    assert files.read("orc").rows == table.to_pylist()


def test_dictionaries_that_do_not_fit_in_memory_together_are_read_in_turn(files: Files) -> None:
    columns = {name: [f"{name}{row:03}" * (MIB // 4) for row in range(17)] for name in "ab"}
    table = write(files, columns, dictionary_key_size_threshold=1)
    assert files.read("orc").rows == table.to_pylist()


def test_a_column_too_large_to_hold_is_refused_unless_it_is_left_out(files: Files) -> None:
    write(
        files, {"id": range(65), "v": [f"{row:04}" * (MIB // 4) for row in range(65)]}, dictionary_key_size_threshold=1
    )
    assert "dictionary of its column `v` takes over 64 MiB" in files.read("orc").error
    assert files.read("orc", read_columns=["id"]).rows == [{"id": i} for i in range(65)]


def test_a_stripe_that_stores_too_much_of_one_column_is_refused(files: Files) -> None:
    write(files, {"v": [f"{row:04}" * (MIB // 4) for row in range(97)]})
    assert "one stripe of its column `v` takes over 96 MiB" in files.read("orc").error


def test_a_writers_zone_that_is_only_an_offset_keeps_the_wall_clock(files: Files) -> None:
    table = write(files, {"v": [datetime(2026, 7, 1, 12, 30)]})
    whole = files.path("a.orc").read_bytes()
    assert whole.count(b"\x1a\x03GMT") == 1
    files.path("a.orc").write_bytes(whole.replace(b"\x1a\x03GMT", b"\x1a\x03+08"))
    assert files.read("orc").rows == [{"v": row["v"].isoformat()} for row in table.to_pylist()]


def test_an_absurd_length_is_refused_before_room_is_made_for_it(files: Files) -> None:
    write(files, {"v": [[True] * length for length in b"\x81\x92\xa3\x84\x95\xa6\x87\x98"]})
    # Eight lengths of a byte each become two runs of repeats, the first of 2 ** 48.
    whole, lengths = files.path("a.orc").read_bytes(), b"\x4e\x07\x81\x92\xa3\x84\x95\xa6\x87\x98"
    assert whole.count(lengths) == 1
    files.path("a.orc").write_bytes(whole.replace(lengths, b"\x34\x01\0\0\0\0\0\0\x00\x01"))
    assert "a value of its column `v` takes over 32 MiB" in files.read("orc").error
