"""DuckDB and Spark read every format and column type, with the options and queries that docs/readers.md gives."""

import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

import duckdb
import pytest
from lake import EMITTED_AT, FORMATS, PARQUET
from pyspark.sql import SparkSession

TEXT = 'a "quoted", back\\slashed\nline: é 顧客 😀'
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
TIMESTAMP, TIME = STRING | {"format": "date-time"}, STRING | {"format": "time"}

# Name: the JSON Schema, the value that the source sends, and the value in a typed column.
COLUMNS: dict[str, tuple] = {
    "text": (STRING, TEXT, TEXT),
    "empty": (STRING, "", ""),
    "flag": ({"type": "boolean"}, True, True),
    "whole": (INTEGER, 2**63 - 1, 2**63 - 1),
    "fraction": ({"type": "number"}, -0.125, -0.125),
    "day": (STRING | {"format": "date"}, "1969-12-31", date(1969, 12, 31)),
    "instant": (TIMESTAMP, "2026-03-04T05:06:07.123456+02:00", datetime(2026, 3, 4, 3, 6, 7, 123456, UTC)),
    "wall": (
        TIMESTAMP | {"airbyte_type": "timestamp_without_timezone"},
        "2026-03-04T05:06:07",
        datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC),
    ),
    "zoned_clock": (TIME, "01:00:00+02:00", time(23)),
    "clock": (TIME | {"airbyte_type": "time_without_timezone"}, "05:06:07.5", time(5, 6, 7, 500000)),
    "nested": ({"properties": {"a": INTEGER, "b": {"properties": {"c": STRING}}}}, *[{"a": 1, "b": {"c": "x"}}] * 2),
    "list": ({"type": "array", "items": INTEGER}, *[[1, None, 3]] * 2),
    "grid": ({"type": "array", "items": {"type": "array", "items": INTEGER}}, *[[[1], [], [2, 3]]] * 2),
    "lines": ({"type": "array", "items": {"properties": {"n": INTEGER}}}, *[[{"n": 1}, {"n": None}]] * 2),
    "schemaless": ({"type": "object"}, {"any": [1]}, '{"any":[1]}'),
    "untyped": ({}, 5, "5"),
}
PROPERTIES = {"id": INTEGER} | {name: schema for name, (schema, _, _) in COLUMNS.items()}
NULLS = {"id": 2} | dict.fromkeys(COLUMNS)
SENT = [{"id": 1} | {name: sent for name, (_, sent, _) in COLUMNS.items()}, NULLS]
TYPED = [{"id": 1} | {name: typed for name, (_, _, typed) in COLUMNS.items()}, NULLS]
METADATA = {
    "_airbyte_extracted_at": datetime.fromtimestamp(EMITTED_AT / 1000, UTC),
    "_airbyte_meta": {"sync_id": 0, "changes": []},
    "_airbyte_generation_id": 0,
}
AVRO_TIMES_IN_DUCKDB = {
    "_airbyte_extracted_at": "make_timestamp_ms({})",
    "day": "make_date({})",
    **dict.fromkeys(["instant", "wall"], "make_timestamp({})"),
    **dict.fromkeys(["clock", "zoned_clock"], "make_timestamp({})::TIME"),
}
FLAT = {"flattening": "Root level flattening"}

TYPED_FORMATS = {
    **{
        f"parquet-{codec}": {"format_type": "Parquet", "compression_codec": codec}
        for codec in ("UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD", "LZ4_RAW")
    },
    **{
        f"avro-{codec}": {"format_type": "Avro", "compression_codec": {"codec": codec}}
        for codec in ("no compression", "snappy", "Deflate")
    },
}


class DuckDb:
    each_change = ", unnest(_airbyte_meta.changes) AS changes(c)"
    union_members = "either.u1 AS s, either.u2 AS n"

    def __init__(self):
        self.db = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.db.load_extension(
            str(files("duckdb_extension_avro") / f"extensions/v{duckdb.__version__}/avro.duckdb_extension")
        )

    def open(self, format, folder):
        function, options = {
            "Parquet": ("read_parquet", ""),
            "Avro": ("read_avro", ""),
            "JSONL": ("read_json", ", maximum_depth = 1"),
            "CSV": ("read_csv", ", all_varchar = true, allow_quoted_nulls = false"),
        }[format["format_type"]]
        self.db.sql(f"CREATE OR REPLACE VIEW events AS FROM {function}('{folder}/**'{options})")

    def query(self, sql):
        return self.db.sql(sql).fetch_arrow_table().to_pylist()

    def from_json(self, row):
        """At a depth of 1, every column is JSON text."""
        return {name: text and json.loads(text) for name, text in row.items()}


class Spark:
    each_change = "LATERAL VIEW explode(_airbyte_meta.changes) AS c"
    union_members = "either.member0 AS s, either.member1 AS n"

    def __init__(self):
        settings = {"spark.ui.enabled": "false", "spark.sql.timeType.enabled": "true"}
        self.session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()

    def open(self, format, folder):
        name, options = {
            "Parquet": ("parquet", {}),
            "Avro": ("org.apache.spark.sql.avro.AvroFileFormat", {}),
            "JSONL": ("json", {}),
            "CSV": ("csv", {"header": "true", "escape": '"', "multiLine": "true", "nullValue": "\0"}),
        }[format["format_type"]]
        self.session.read.format(name).options(**options).load(str(folder)).createOrReplaceTempView("events")

    def query(self, sql):
        return [row.asDict(recursive=True) for row in self.session.sql(sql).collect()]

    def from_json(self, row):
        return row


@pytest.fixture(scope="module", params=[DuckDb, Spark])
def engine(request):
    return request.param()


def load(engine, lake, format, properties=PROPERTIES, rows=SENT, **settings):
    """Syncs the rows, and shows them to the engine as the view `events`."""
    lake.write(properties, rows, format=format, **settings)
    paths = lake.download()
    engine.open(format, lake.folder / "lake/events")
    return paths


def in_utc(row):
    return {name: value.astimezone(UTC) if isinstance(value, datetime) else value for name, value in row.items()}


@pytest.mark.parametrize("format", TYPED_FORMATS.values(), ids=TYPED_FORMATS)
def test_typed_columns_hold_the_right_values(engine, lake, format):
    names = [*PROPERTIES, *METADATA]
    casts = {}
    if isinstance(engine, DuckDb) and format["format_type"] == "Avro":
        # It takes a second array of objects for a recursive type, and shows times as the numbers that are stored.
        names.remove("lines")
        casts = AVRO_TIMES_IN_DUCKDB
    load(engine, lake, format, {name: PROPERTIES[name] for name in names if name in PROPERTIES})

    columns = ", ".join(f"{casts.get(name, '{}').format(name)} AS {name}" for name in names)
    rows = engine.query(f"SELECT {columns} FROM events ORDER BY id")
    assert [in_utc(row) for row in rows] == [{name: (row | METADATA)[name] for name in names} for row in TYPED]


def test_a_parquet_union_says_which_member_holds_the_value(engine, lake):
    load(engine, lake, PARQUET, {"id": INTEGER, "either": {"type": ["string", "integer"]}}, [{"id": 1, "either": 5}])
    assert engine.query("SELECT either FROM events") == [{"either": {"type": "integer", "string": None, "integer": 5}}]


def test_an_avro_union_keeps_each_values_type(engine, lake):
    rows = [{"either": 5}, {"either": "five"}]
    load(engine, lake, FORMATS["avro"], {"either": {"type": ["string", "integer"]}}, rows)
    assert engine.query(f"SELECT {engine.union_members} FROM events") == [{"s": None, "n": 5}, {"s": "five", "n": None}]


@pytest.mark.parametrize("format", [FORMATS["avro"], PARQUET], ids=["avro", "parquet"])
def test_one_query_gets_a_kept_value_back(engine, lake, format):
    load(engine, lake, format, {"id": INTEGER, "quantity": INTEGER}, [{"id": 1, "quantity": "a dozen"}, {"id": 2}])
    sql = f"SELECT id, quantity, c.field, c.reason FROM events {engine.each_change} WHERE c.change = 'ORIGINAL'"
    assert engine.query(sql) == [{"id": 1, "quantity": None, "field": "quantity", "reason": '"a dozen"'}]


@pytest.mark.parametrize("compression", ["GZIP", "No Compression"])
@pytest.mark.parametrize("name", ["jsonl", "csv"])
def test_unflattened_text_holds_the_records(engine, lake, name, compression):
    load(engine, lake, FORMATS[name] | {"compression": {"compression_type": compression}})
    cells = [row["_airbyte_data"] for row in engine.query("SELECT _airbyte_data FROM events")]
    assert [json.loads(cell) if isinstance(cell, str) else cell for cell in cells] == SENT


def test_flat_jsonl_holds_the_values_as_sent(engine, lake):
    load(engine, lake, FORMATS["jsonl"] | FLAT)
    rows = engine.query(f"SELECT {', '.join(PROPERTIES)} FROM events")
    assert [engine.from_json(row) for row in rows] == SENT


def test_flat_csv_holds_each_values_text_and_tells_null_from_empty(engine, lake):
    def cell(value):
        return value if value is None or isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    load(engine, lake, FORMATS["csv"] | FLAT)
    expected = [{name: cell(value) for name, value in row.items()} for row in SENT]
    assert engine.query(f"SELECT {', '.join(PROPERTIES)} FROM events") == expected


@pytest.mark.parametrize("key", ["day", "created"], ids=["own key", "key named like the column"])
def test_a_filter_on_the_partition_key_skips_the_other_folders(engine, lake, key):
    rows = [{"id": day, "created": f"2026-03-0{day}T12:00:00Z"} for day in (1, 2, 3)]
    path_format = f"${{STREAM_NAME}}/{key}=${{FIELD:created:%Y-%m-%d}}/"
    paths = load(engine, lake, PARQUET, {"id": INTEGER, "created": TIMESTAMP}, rows, gcs_path_format=path_format)
    assert len(paths) == 3

    paths[2].write_bytes(b"Opening this file fails the query.")
    assert engine.query(f"SELECT id FROM events WHERE {key} = DATE '2026-03-02'") == [{"id": 2}]


def test_hive_escapes_are_undone_and_no_row_is_missed(engine, lake):
    names = ["CORP\\ann", "a=b", "10:30", "50%", "a/b", 'it\'s "x"', "{a}^[b]#*?", "São Paulo", "a+b"]
    rows = [{"id": id, "user": {"name": name}} for id, name in enumerate(names)]
    properties = {"id": INTEGER, "user": {"properties": {"name": STRING}}}
    load(engine, lake, PARQUET, properties, rows, gcs_path_format="${STREAM_NAME}/who=${FIELD:user.name}/")
    assert [row["who"] for row in engine.query("SELECT who FROM events ORDER BY id")] == names


def test_a_million_decimals_add_up_to_the_last_digit(engine, lake):
    rng = random.Random(1)
    billionths = [rng.randrange(-(10**20), 10**21) for _ in range(1_000_000)]
    rows = ({"amount": f"{Decimal(value).scaleb(-9):f}"} for value in billionths)
    load(engine, lake, PARQUET, {"amount": {"type": "number"}}, rows, number_type="decimal(38,9)")
    assert engine.query("SELECT sum(amount) AS total FROM events") == [{"total": Decimal(f"{sum(billionths)}e-9")}]


@pytest.mark.parametrize("precision", [9, 18, 38])
def test_a_filter_finds_decimals_of_each_width(engine, lake, precision):
    rows = [{"amount": amount} for amount in (-1234.56, 0.01, 1234.56)]
    load(engine, lake, PARQUET, {"amount": {"type": "number"}}, rows, number_type=f"decimal({precision},2)")
    for amount in ("-1234.56", "1234.56"):
        assert engine.query(f"SELECT amount FROM events WHERE amount = {amount}") == [{"amount": Decimal(amount)}]


def test_a_filter_that_skips_pages_finds_every_row(engine, lake):
    rows = [{"id": id, "tag": f"t{id // 1000:02}", "list": [id] * (id % 3)} for id in range(30_000)]
    properties = {"id": INTEGER, "tag": STRING, "list": {"type": "array", "items": INTEGER}}
    load(engine, lake, PARQUET | {"page_size_kb": 8}, properties, rows)
    assert engine.query("SELECT id, tag, list FROM events WHERE id BETWEEN 20990 AND 21010") == rows[20990:21011]
    assert engine.query("SELECT id, tag, list FROM events WHERE tag = 't07'") == rows[7000:8000]


def test_the_page_index_spares_spark_most_of_a_file(engine, lake):
    if not isinstance(engine, Spark):
        pytest.skip("Only Spark has a setting that turns the index off")
    rng = random.Random(1)
    rows = [{"id": id, "text": rng.randbytes(50).hex()} for id in range(200_000)]
    load(engine, lake, PARQUET, {"id": INTEGER, "text": STRING}, rows)
    counters = Path(f"/proc/{engine.session.sparkContext._jvm.ProcessHandle.current().pid()}/io")

    def bytes_read(uses_index):
        engine.session.conf.set("parquet.filter.columnindex.enabled", uses_index)
        before = int(counters.read_text().split()[1])
        assert engine.query("SELECT id, text FROM events WHERE id BETWEEN 70000 AND 70099") == rows[70000:70100]
        return int(counters.read_text().split()[1]) - before

    # The first two queries also read Spark's own classes.
    *_, without_index, with_index = map(bytes_read, [False, True] * 2)
    print(f"{without_index:,} bytes without the page index, and {with_index:,} with it")
    assert with_index < without_index / 5


def test_names_in_other_scripts_can_be_queried(engine, lake):
    load(engine, lake, PARQUET, {"単価": INTEGER, "Цена 2": INTEGER}, [{"単価": 1, "Цена 2": 2}])
    [row] = engine.query("SELECT * FROM events")
    assert (row["単価"], row["Цена_2"]) == (1, 2)


def test_one_query_gives_the_current_state_of_a_change_log(engine, lake):
    changes = [(1, "old", None), (2, "gone", None), (1, "new", None), (2, None, "2026-03-04T00:00:00Z")]
    rows = [
        {"id": id, "name": name, "_ab_cdc_lsn": lsn, "_ab_cdc_deleted_at": deleted}
        for lsn, (id, name, deleted) in enumerate(changes)
    ]
    properties = {"id": INTEGER, "name": STRING, "_ab_cdc_lsn": INTEGER, "_ab_cdc_deleted_at": STRING}
    load(engine, lake, PARQUET, properties, rows + rows[:2])
    order = "_ab_cdc_lsn DESC NULLS LAST, _airbyte_extracted_at DESC"
    ranked = f"SELECT *, row_number() OVER (PARTITION BY id ORDER BY {order}) AS newest FROM events"
    sql = f"SELECT id, name FROM ({ranked}) AS versions WHERE newest = 1 AND _ab_cdc_deleted_at IS NULL"
    assert engine.query(sql) == [{"id": 1, "name": "new"}]


def test_syncs_whose_column_changed_its_type_can_be_read_together(engine, lake):
    lake.write({"amount": INTEGER}, [{"amount": 1}])
    old, new = load(engine, lake, PARQUET, {"amount": {"type": "number"}}, [{"amount": 2.5}])
    if isinstance(engine, DuckDb):
        rows = engine.query(f"SELECT amount FROM read_parquet('{old.parent}/**', union_by_name = true)")
    else:
        read = engine.session.read.parquet
        rows = read(str(old)).unionByName(read(str(new)), allowMissingColumns=True).collect()
    assert sorted(row["amount"] for row in rows) == [1, 2.5]


def test_a_long_value_or_list_is_read_from_an_lz4_file(engine, lake):
    """Their columns are written as LZ4_RAW, so even DuckDB reads those."""
    rows = [{"text": "x" * 400_000, "list": []}, {"text": "y", "list": list(range(100_000))}]
    properties = {"text": STRING, "list": {"type": "array", "items": INTEGER}}
    load(engine, lake, PARQUET | {"compression_codec": "LZ4"}, properties, rows)
    assert engine.query("SELECT text, list FROM events") == rows
