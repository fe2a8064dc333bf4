"""Protobuf sockets store what the same records give as JSONL."""

import gzip
import json
import math
import os
import random
import re
import socket
import struct
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from fcntl import ioctl
from pathlib import Path
from termios import TIOCOUTQ

import pytest
from frames import Message, frame, framed, in_slot_order
from lake import DESTINATION, EMITTED_AT, FORMATS, TABLES, TIMEOUT, configured_stream, messages
from rows import read_file

FLAT = {"flattening": "Root level flattening"}
ALL_FORMATS = FORMATS | {f"flat-{name}": FORMATS[name] | FLAT for name in ("jsonl", "csv")}
each_format = pytest.mark.parametrize("format", ALL_FORMATS.values(), ids=ALL_FORMATS)

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
COLUMNS = {
    "text": STRING,
    "integer": INTEGER,
    "Number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "date": STRING | {"format": "date"},
    "time": STRING | {"format": "time", "airbyte_type": "time_without_timezone"},
    "timetz": STRING | {"format": "time", "airbyte_type": "time_with_timezone"},
    "timestamp": STRING | {"format": "date-time", "airbyte_type": "timestamp_without_timezone"},
    "timestamptz": STRING | {"format": "date-time", "airbyte_type": "timestamp_with_timezone"},
    "object": {"type": "object", "properties": {"n": INTEGER, "list": {"type": "array", "items": INTEGER}}},
    "array": {"type": "array", "items": INTEGER},
    "schemaless": {"type": "object"},
    "union": {"oneOf": [INTEGER, STRING, {"type": "array", "items": STRING}]},
    "nothing": {"type": "null"},
}
HOUR = 3600 * 10**9
TEXTS = ["", "a", 'say "hi"\n\\\x00', "東京 🙂", "x" * 63, "x" * 64, "é" * 5000, "17", "true", "2024-03-05"]
# A value on the wire, and the JSON for it.
VALUES = [
    ({"null": 0}, "null"),
    ({}, "null"),
    *[({"boolean": value}, json.dumps(value)) for value in (True, False)],
    *[({"string": text}, json.dumps(text, ensure_ascii=False)) for text in TEXTS],
    *[({"integer": number}, str(number)) for number in (0, -1, 300, 2**53 + 1, 2**56, 2**63 - 1, -(2**63))],
    *[({"big_integer": str(number)}, str(number)) for number in (2**62, -(2**70))],
    *[({"number": number}, repr(number)) for number in (0.0, -0.0, 3.0, -2.5, 0.125, 0.10000000149011612, 5e-324)],
    ({"number": math.nan}, '"NaN"'),
    ({"number": -math.inf}, '"-Infinity"'),
    *[({"big_decimal": text}, text) for text in ("19.99", "-0.005", "1.10", "12345678901234567890.123456789")],
    *[({"big_decimal": text}, f'"{text}"') for text in ("", "007", "1,5", "true")],
    ({"date": 0}, '"1970-01-01"'),
    ({"date": -1}, '"1969-12-31"'),
    ({"date": -719162}, '"0001-01-01"'),
    ({"date": 2932897}, '"+10000-01-01"'),
    ({"time": 0}, '"00:00:00"'),
    ({"time": HOUR + 1000}, '"01:00:00.000001"'),
    ({"time": 24 * HOUR - 1}, '"23:59:59.999999999"'),
    ({"time": 25 * HOUR}, '"25:00:00"'),
    ({"offset_time": {}}, '"00:00:00Z"'),
    ({"offset_time": {"nanos": HOUR, "offset": 19800}}, '"01:00:00+05:30"'),
    ({"offset_time": {"offset": -3601}}, '"00:00:00-01:00:01"'),
    ({"offset_timestamp": {}}, '"1970-01-01T00:00:00Z"'),
    ({"offset_timestamp": {"seconds": -1, "nanos": 500_000_000}}, '"1969-12-31T23:59:59.5Z"'),
    ({"offset_timestamp": {"seconds": -1, "nanos": 100, "offset": 7200}}, '"1970-01-01T01:59:59.0000001+02:00"'),
    ({"offset_timestamp": {"seconds": 1709600000, "offset": -28800}}, '"2024-03-04T16:53:20-08:00"'),
    ({"offset_timestamp": {"seconds": 253402300800, "offset": -3600}}, '"9999-12-31T23:00:00-01:00"'),
    ({"offset_timestamp": {"nanos": 10**9}}, '"1970-01-01T00:00:00.1000000000Z"'),
    ({"offset_timestamp": {"offset": 19 * 3600}}, '"1970-01-01T19:00:00+19:00"'),
    ({"timestamp": {}}, '"1970-01-01T00:00:00"'),
    ({"timestamp": {"days": 19787, "nanos": 12 * HOUR + 120_000_000}}, '"2024-03-05T12:00:00.12"'),
    ({"timestamp": {"days": -800000}}, '"-0221-09-04T00:00:00"'),
    *[({"json": text.encode()}, text) for text in ("{}", "[]", "null", "5", '"a"', '[1,"b",null]')],
    ({"json": b'{"list":[1,"x"],"other":1,"n":2.5}'}, '{"list":[1,"x"],"other":1,"n":2.5}'),
    ({"json": b' {\n  "n": 1\n}\n'}, '{"n":1}'),
    ({"json": b"[NaN]"}, '["NaN"]'),
    *[({"json": text.encode()}, json.dumps(text)) for text in ("", '{"list":[1,', "[1]]")],
]
PROBE = frame(probe={})
HEAD = {"namespace": "shop", "stream": "items", "emitted_at": EMITTED_AT, "partition_id": "p"}


def record_frame(values, **more):
    return frame(record=HEAD | {"values": values} | more)


def record_json(texts, **more):
    data = ",".join(f"{json.dumps(name, ensure_ascii=False)}:{text}" for name, text in texts.items())
    return f'{{"type":"RECORD","record":{json.dumps(HEAD | more)[:-1]},"data":{{{data}}}}}}}'


def ending(count):
    descriptor = {"stream_descriptor": {"namespace": "shop", "name": "items"}}
    counted = {"id": 1, "partition_id": "p", "sourceStats": {"recordCount": count}}
    state = {"type": "STREAM", "stream": descriptor | {"stream_state": {"n": 1}}} | counted
    trace = {"type": "STREAM_STATUS", "stream_status": descriptor | {"status": "COMPLETE"}}
    return [json.dumps({"type": "STATE", "state": state}), json.dumps({"type": "TRACE", "trace": trace})]


def ending_frames(count):
    return [frame(json=text) for text in ending(count)]


@dataclass
class Outcome:
    output: bytes
    # By folder, without the raw ids. Typed rows are given as text, since NaN equals nothing.
    rows: dict[str, list[str]]
    peak_mib: float

    def succeeded(self):
        assert not messages(self.output, "TRACE") and len(messages(self.output, "STATE")) == 1, self.output[-2000:]
        return self

    @property
    def warnings(self):
        return [message["log"] for message in messages(self.output, "LOG") if message["log"]["level"] == "WARN"]

    @property
    def error(self):
        [error] = [message["trace"]["error"] for message in messages(self.output, "TRACE")]
        return f"{error['failure_type']}: {error['message']}"


def rows_of(path):
    if path.suffix == ".gz":
        rows = gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")
    else:
        rows = map(repr, read_file(path))
    return [re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "", row) for row in rows]


def send(pieces, properties, format, serialization="PROTOBUF", one_by_one=False, read=rows_of, **settings):
    """With `one_by_one`, each piece is read before the next is sent. With no `format`, the rows go to a table."""
    program, pattern = (DESTINATION, "*") if format else (TABLES, "*.parquet")
    stream = {"namespace": "shop", "name": "items", "json_schema": {"type": "object", "properties": properties}}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = {"gcs_bucket_path": "lake", "gcs_endpoint": "http://127.0.0.1:9", "format": format, **settings}
        (folder / "config").write_text(json.dumps(config))
        (folder / "catalog").write_text(json.dumps({"streams": [configured_stream(stream)]}))
        channel = {"MEDIUM": "SOCKET", "FORMAT": serialization, "SOCKET_PATHS": "socket"}
        env = os.environ | {f"DATA_CHANNEL_{key}": value for key, value in channel.items()}
        command = ["/usr/bin/time", "--format=%M", "--output=peak", program, "write", "--local-dir=out"]
        command += ["--config=config", "--catalog=catalog"]
        with (
            socket.create_server(f"{name}/socket", family=socket.AF_UNIX) as listener,
            (folder / "output").open("wb") as output,
            subprocess.Popen(command, cwd=folder, env=env, stdout=output) as process,
        ):
            listener.settimeout(TIMEOUT)
            with listener.accept()[0] as connection, suppress(ConnectionError):
                for piece in pieces:
                    connection.sendall(piece)
                    while one_by_one and struct.unpack("i", ioctl(connection, TIOCOUTQ, bytes(4)))[0]:
                        time.sleep(0.0001)
            process.wait(TIMEOUT)
        rows = {}
        for path in sorted(path for path in (folder / "out/lake").rglob(pattern) if path.is_file()):
            rows.setdefault(str(path.parent.relative_to(folder)), []).extend(read(path))
        if not format:
            # A table's partitions share one folder, and their files are named in any order.
            rows = {folder: sorted(found) for folder, found in rows.items()}
        return Outcome((folder / "output").read_bytes(), rows, int((folder / "peak").read_text().split()[-1]) / 1024)


def assert_same(frames, lines, properties, format, one_by_one=False, **settings):
    """Returns the rows."""
    as_lines = "\n".join([*lines, *ending(len(lines))]).encode()
    expected = send([as_lines], properties, format, "JSONL", **settings).succeeded()
    actual = send([*frames, *ending_frames(len(lines))], properties, format, one_by_one=one_by_one, **settings)
    assert actual.succeeded().rows == expected.rows and actual.warnings == expected.warnings
    rows = [row for rows in actual.rows.values() for row in rows]
    assert len(rows) >= len(lines)
    return rows


def both_ways(records):
    """Each record maps a field to one of `VALUES`."""
    frames = [record_frame([record[name][0] for name in in_slot_order(record)]) for record in records]
    return frames, [record_json({name: text for name, (_, text) in record.items()}) for record in records]


def one_column_at_a_time():
    """The other columns are null, since one odd value can change how the whole record is read."""
    return [dict.fromkeys(COLUMNS, VALUES[0]) | {name: value} for value in VALUES for name in COLUMNS]


@each_format
def test_every_value_in_every_column(format):
    rng = random.Random(1)
    mixed = [{name: rng.choice(VALUES) for name in COLUMNS} for _ in range(200)]
    assert_same(*both_ways(one_column_at_a_time() + mixed), COLUMNS, format)


@pytest.mark.parametrize("format", ["avro", "parquet"])
@pytest.mark.parametrize("on_invalid_value", ["keep", "null"])
def test_decimals_and_column_types(format, on_invalid_value):
    types = {"integer": "decimal(20,0)", "text": "double", "timestamptz": "timestamp", "object": "string"}
    override = {"stream": "items", "column_types": [{"column": name, "type": to} for name, to in types.items()]}
    settings = {"number_type": "decimal(12,2)", "stream_overrides": [override], "on_invalid_value": on_invalid_value}
    rows = assert_same(*both_ways(one_column_at_a_time()), COLUMNS, FORMATS[format], **settings)
    assert any("'Number': Decimal('19.99')" in row for row in rows)


@pytest.mark.parametrize("partition_by", [[], ["boolean", "year(timestamptz)"]], ids=len)
def test_tables(partition_by):
    overrides = [{"stream": "items", "partition_by": partition_by}]
    assert_same(*both_ways(one_column_at_a_time()), COLUMNS, None, stream_overrides=overrides)


@each_format
def test_partitions(format):
    path = "${FIELD:text}/${FIELD:timestamptz:%Y-%m}/${FIELD:object.n}/${FIELD:_airbyte_extracted_at:%Y}/"
    records = [dict.fromkeys(COLUMNS, value) for value in VALUES if len(value[1]) < 100]
    assert_same(*both_ways(records), COLUMNS, format, gcs_path_format=path)


@each_format
@pytest.mark.parametrize("names", [[], ["ｚ", "😀", "a", 'q"', "_x", "Z", "9"], ["b", "_airbyte_meta"]], ids=len)
def test_each_value_gets_its_own_field(format, names):
    record = {name: ({"integer": number}, str(number)) for number, name in enumerate(names)}
    assert_same(*both_ways([record] * 2), dict.fromkeys(names, INTEGER), format)


def other_frames():
    """A short record, changes, unknown fields, and records as JSON."""
    changes = [{"field": "a"}, {"field": "b", "change": 1, "reason": 9}]
    named = [
        {"field": "a", "change": "NULLED", "reason": "SOURCE_RECORD_SIZE_LIMITATION"},
        {"field": "b", "change": "TRUNCATED", "reason": "SOURCE_RETRIEVAL_ERROR"},
    ]
    extended = Message(record=HEAD | {"values": [{"integer": 3}, {"string": "x" * 200}]})
    for part in (extended, extended.record, extended.record.values[0]):
        part.MergeFromString(b"\xa0\x01\x07\xaa\x01\x02hi")
    plain, bare = record_json({"a": "4", "b": '"c"'}), record_json({"a": "5", "b": "NaN"})
    return [
        (PROBE + record_frame([{"integer": 1}]), record_json({"a": "1", "b": "null"})),
        (record_frame([], meta={"changes": changes}), record_json({"a": "null", "b": "null"}, meta={"changes": named})),
        (framed(extended), record_json({"a": "3", "b": f'"{"x" * 200}"'})),
        (frame(json=plain) + PROBE, plain),
        (frame(json=bare), bare),
        (frame(json=json.dumps(json.loads(plain), indent=2)), plain),
    ]


@each_format
def test_frames_of_every_kind_cut_at_every_byte(format):
    frames, lines = zip(*other_frames(), strict=True)
    pieces = [bytes([byte]) for byte in b"".join(frames)]
    assert_same(pieces, lines, {"a": INTEGER, "b": STRING}, format, one_by_one=True)


@each_format
def test_frames_that_straddle_and_outgrow_blocks(format):
    rng = random.Random(1)
    texts = ["x" * (rng.randrange(3_000_000) >> rng.randrange(20)) for _ in range(60)]
    records = [{"a": ({"string": text}, f'"{text}"'), "b": ({"json": b"[1]"}, "[1]")} for text in texts]
    assert_same(*both_ways(records), {"a": STRING, "b": COLUMNS["array"]}, format)


def test_an_input_that_ends_inside_a_frame_fails_and_keeps_what_came_before():
    whole, last = [record_frame([{"integer": 1}]), *ending_frames(1)], frame(json=" " * 130)
    for cut in (1, 2, 3, len(last) - 1):
        outcome = send([*whole, last[:cut]], {"a": INTEGER}, FORMATS["jsonl"])
        assert outcome.error.startswith("system_error: Frame 4 of socket socket is cut short")
        assert len(messages(outcome.output, "STATE")) == 1 and [len(rows) for rows in outcome.rows.values()] == [1]


def with_raw_value(value):
    """Google's encoder refuses to make these."""
    record = Message(record=HEAD).record.SerializeToString() + bytes([0x2A, len(value)]) + value
    return bytes([len(record) + 2, 0x0A, len(record)]) + record


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "bad, cause",
    [
        (record_frame([{"null": 0}] * 2), "more values than its stream has fields"),
        (record_frame([{}] * 300_000), "limit of 262144"),
        (record_frame([{"null": 1}]), "older protobuf layout"),
        (with_raw_value(b"\x3a\x0a2024-03-05"), "older protobuf layout"),
        (with_raw_value(b"\x70\x01"), "newer protobuf layout"),
        (b"\x02\x22\x00", "newer protobuf layout"),
        (with_raw_value(b"\x12\x01\xff"), "not UTF-8"),
        (with_raw_value(b"\x12\x05a"), "not a valid protobuf message"),
        (b"\x00", "not a valid protobuf message"),
        (b"\x80\x80\x80\x80\x80\x01", "longer than"),
        (record_frame([{"json": b"[" * 256 + b"]" * 256}]), "nested deeper"),
        (record_frame([{"string": "\x01" * 8_000_000}]), "larger as JSON text"),
        (record_frame([], stream="other"), "`shop.other`, which is not in the catalog"),
        (frame(json="{"), "not a valid JSON object"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_frame_that_cannot_be_trusted_fails_the_run(format, bad, cause):
    outcome = send([PROBE + bad, *ending_frames(1)], {"a": INTEGER}, FORMATS[format])
    assert outcome.error.startswith("system_error: Frame 2 of socket") and cause in outcome.error
    assert not outcome.rows and not messages(outcome.output, "STATE")


def test_an_invalid_value_can_fail_the_run():
    outcome = send([record_frame([{"string": "many"}])], {"a": INTEGER}, FORMATS["avro"], on_invalid_value="fail")
    assert outcome.error.startswith("config_error: Frame 1 of socket") and "field `a`" in outcome.error


def test_long_frames_take_no_more_memory_than_long_lines():
    [long_frame], [long_line] = both_ways([{"a": ({"string": "x" * 30_000_000}, f'"{"x" * 30_000_000}"')}])
    lines = [(text + "\n").encode() for text in [long_line, *ending(8)]]
    inputs = {"JSONL": [lines[0]] * 8 + lines[1:], "PROTOBUF": [long_frame] * 8 + ending_frames(8)}
    for_lines, for_frames = (
        send(pieces, {"a": STRING}, FORMATS["avro"], serialization, read=lambda _: []).succeeded().peak_mib
        for serialization, pieces in inputs.items()
    )
    assert for_frames < for_lines + 64
