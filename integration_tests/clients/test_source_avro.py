"""Avro files from fastavro, and some that no writer would make, read by source-gcs."""

import json
import zlib
from decimal import Decimal
from typing import Any

import fastavro
import pytest
from reading import Files
from test_source_parquet import DATE, INSTANT, INTEGER, LIST, MIB, NUMBER, OBJECT, TEXT, WALL

HUGE = "-" + "1234567890" * 9 + ".12"
UUID = "00010203-0405-0607-0809-0a0b0c0d0e0f"


def logical(base: str, name: str, /, **more: Any) -> dict:
    return {"type": base, "logicalType": name, **more}


def record(name: str, /, **fields: Any) -> dict:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": type} for key, type in fields.items()]}


def bare(*names: str) -> list[dict]:
    return [{"type": name} for name in names]


# The type, its schema, and stored values with their JSON.
TYPES: dict[str, tuple[Any, dict, list[tuple[Any, Any]]]] = {
    "null": ("null", TEXT, [(None, None)]),
    "boolean": ("boolean", {"type": ["null", "boolean"]}, [(True, True), (False, False)]),
    "long": ("long", INTEGER, [(n, n) for n in [-(2**63), 2**63 - 1, 0]]),
    "float": ("float", NUMBER, [(0.1, 0.10000000149011612)]),
    "double": ("double", NUMBER, [(0.1, 0.1), (float("nan"), None), (float("inf"), None)]),
    "string": ("string", TEXT, [('é"\n', 'é"\n')]),
    "bytes": ("bytes", TEXT, [(b"text", "text"), (b"\xff\x00", "/wA=")]),
    "fixed": ({"type": "fixed", "name": "f", "size": 2}, TEXT, [(b"ab", "ab"), (b"\xff\x00", "/wA=")]),
    "enum": ({"type": "enum", "name": "e", "symbols": ["A", "B"]}, TEXT, [("B", "B")]),
    "decimal": (
        logical("bytes", "decimal", precision=99, scale=2),
        TEXT,
        [(Decimal(text), text) for text in ["1.50", "-0.01", HUGE]],
    ),
    "fixed decimal": (logical("fixed", "decimal", name="f", size=4, precision=5), TEXT, [(Decimal(-7), "-7")]),
    "big decimal": (logical("bytes", "big-decimal"), TEXT, [(b"\2\x0f\2", "1.5"), (b"\2\xf1\5", "-15E+3")]),
    "uuid": (logical("string", "uuid"), TEXT, [(UUID, UUID)]),
    "fixed uuid": (logical("fixed", "uuid", name="f", size=16), TEXT, [(bytes(range(16)), UUID)]),
    "duration": (logical("fixed", "duration", name="f", size=12), TEXT, [(b"\1\0\0\0\2\0\0\0\0\0\0\0", "P1M2DT0S")]),
    "date": (logical("int", "date"), DATE, [(-1, "1969-12-31"), (2932897, "+10000-01-01")]),
    "time-millis": (logical("int", "time-millis"), TEXT, [(1500, "00:00:01.500000")]),
    "time-micros": (logical("long", "time-micros"), TEXT, [(3_600_000_000, "01:00:00")]),
    "millis": (logical("long", "timestamp-millis"), INSTANT, [(0, "1970-01-01T00:00:00.000+00:00")]),
    "micros": (logical("long", "timestamp-micros"), TEXT, [(-1, "1969-12-31T23:59:59.999999+00:00")]),
    "nanos": (logical("long", "timestamp-nanos"), INSTANT, [(10, "1970-01-01T00:00:00.000000010+00:00")]),
    "local millis": (logical("long", "local-timestamp-millis"), WALL, [(1, "1970-01-01T00:00:00.001")]),
    "local micros": (logical("long", "local-timestamp-micros"), TEXT, [(0, "1970-01-01T00:00:00.000000")]),
    "unknown logical type": (logical("long", "lap-millis"), INTEGER, [(5, 5)]),
    "array": ({"type": "array", "items": ["null", "int"]}, LIST | {"items": INTEGER}, [([], []), ([1, None],) * 2]),
    "map": (
        {"type": "map", "values": logical("bytes", "decimal", precision=3, scale=1)},
        OBJECT | {"additionalProperties": {"type": "string"}},
        [({}, {}), ({'a"': Decimal("1.0")}, {'a"': "1.0"})],
    ),
    "empty record": (record("inner"), OBJECT | {"properties": {}}, [({}, {})]),
    "union": (
        ["long", "null", "string", "bytes", record("inner", a="int")],
        {"oneOf": [*bare("null", "integer", "string"), {"type": "object", "properties": {"a": {"type": "integer"}}}]},
        [(1, 1), (None, None), ("a", "a"), (b"b", "b"), ({"a": 1}, {"a": 1})],
    ),
    "named twice": (
        record("a.pair", left=record("side", n="int"), right="side", far="a.side"),
        OBJECT
        | {
            "properties": dict.fromkeys(
                ["left", "right", "far"], {"type": "object", "properties": {"n": {"type": "integer"}}}
            )
        },
        [({"left": {"n": 1}, "right": {"n": 2}, "far": {"n": 3}},) * 2],
    ),
    "recursive": (
        record("node", next=["null", "node"]),
        OBJECT | {"properties": {"next": OBJECT}},
        [({"next": {"next": {"next": None}}},) * 2],
    ),
}


def write(files: Files, type: Any, values: list) -> None:
    with files.path("a.avro").open("wb") as file:
        fastavro.writer(file, record("row", v=type), [{"v": value} for value in values])


def long(number: int) -> bytes:
    rest, low = divmod(2 * number if number >= 0 else -2 * number - 1, 128)
    encoded = [low]
    while rest:
        encoded[-1] |= 128
        rest, low = divmod(rest, 128)
        encoded.append(low)
    return bytes(encoded)


def sized(content: bytes) -> bytes:
    return long(len(content)) + content


def assemble(files: Files, schema: Any, block: bytes, codec: bytes = b"null") -> None:
    """`block` has its count and size, and lacks its marker."""
    entries = [b"avro.schema", json.dumps(schema).encode(), b"avro.codec", codec]
    marker = bytes(range(16))
    files.path("a.avro").write_bytes(b"Obj\1\4" + b"".join(map(sized, entries)) + b"\0" + marker + block + marker)


@pytest.mark.parametrize(("type", "schema", "pairs"), TYPES.values(), ids=TYPES)
def test_each_type_has_its_schema_and_spelling(files: Files, type: Any, schema: dict, pairs: list) -> None:
    write(files, type, [stored for stored, _ in pairs])
    assert files.columns("avro") == {"v": schema}
    assert files.read("avro").rows == [{"v": value} for _, value in pairs]


def test_doubles_can_be_text_at_any_depth(files: Files) -> None:
    write(files, {"type": "array", "items": "double"}, [[0.1, 2.0, float("nan"), float("-inf")]])
    format = {"filetype": "avro", "double_as_string": True}
    assert files.columns(format) == {"v": LIST | {"items": {"type": "string"}}}
    assert files.read(format).rows == [{"v": ["0.1", "2.0", "nan", "-inf"]}]


def test_illegal_names_and_defaults_do_not_keep_a_file_from_being_read(files: Files) -> None:
    schema = {"type": "record", "name": "my-row", "fields": [{"name": "first name", "type": "int", "default": "x"}]}
    assemble(files, schema, long(1) + sized(long(7)))
    assert files.read("avro").rows == [{"first name": 7}]


def test_a_date_of_64_bits_does_not_overflow(files: Files) -> None:
    assemble(files, record("row", v=logical("int", "date")), long(1) + sized(long(2**62)))
    assert files.read("avro").rows[0]["v"].startswith("+")


def test_arrays_in_several_runs_that_state_their_size(files: Files) -> None:
    runs = long(-2) + sized(long(1) + long(2)) + long(1) + long(3) + long(0)
    assemble(files, record("row", v={"type": "array", "items": "int"}), long(1) + sized(runs))
    assert files.read("avro").rows == [{"v": [1, 2, 3]}]


def test_named_types_cannot_multiply_the_discovered_schema_without_bound(files: Files) -> None:
    levels = {f"f{i}": record(f"t{i}", a=f"t{i - 1}", b=f"t{i - 1}") for i in range(1, 60)}
    assemble(files, record("row", f0=record("t0"), **levels), long(0) + long(0))
    columns = files.columns("avro")
    assert len(columns) == 60 and len(json.dumps(columns)) < 4 * MIB


def nested_arrays(depth: int) -> Any:
    return {"type": "array", "items": nested_arrays(depth - 1)} if depth else "int"


ONE_TEXT = record("row", v="string")
REFUSALS: dict[str, tuple[Any, ...]] = {
    "rows are not records": ("string", long(1) + sized(sized(b"a"))),
    "does not define the type `other`": (record("row", v="other"), b""),
    "over 127 levels deep": (record("row", v=nested_arrays(200)), b""),
    "a block takes over 64 MiB": (ONE_TEXT, long(1) + long(2**50)),
    "row 2 does not fit": (ONE_TEXT, long(2) + sized(sized(b"a") + long(2**50))),
    "bytes left over": (ONE_TEXT, long(1) + sized(sized(b"a") * 2)),
    "a block's is malformed": (record("row", v="null"), long(2**60) + long(0)),
    "row 1 nests over 128 levels": (record("row", v=["null", "row"]), long(1) + sized(long(1) * MIB + long(0))),
    "row 1 takes over 64 MiB": (record("row", v={"type": "array", "items": "null"}), long(1) + sized(long(2**60))),
    "codec `zip` is not supported": (ONE_TEXT, b"", b"zip"),
    "does not match its checksum": (ONE_TEXT, long(1) + sized(b"\2\4\2a" + bytes(4)), b"snappy"),
    "block takes over 64 MiB": (ONE_TEXT, long(1) + sized(zlib.compress(bytes(65 * MIB), 1, -15)), b"deflate"),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(files: Files, cause: str) -> None:
    assemble(files, *REFUSALS[cause])
    assert cause in files.read("avro").error
