"""Five engines read the connector's Iceberg tables, Spark changes them, and Iceberg's Java library is the catalog."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet
import pytest
from engines import JavaCatalog, readers, start_spark, stream_of, write
from lake import TABLES, messages
from pyiceberg.io import FileIO, InputFile
from pyiceberg.table import StaticTable
from pyiceberg.table.metadata import TableMetadataUtil

INTEGER, NUMBER, TEXT = {"type": "integer"}, {"type": "number"}, {"type": "string"}
MOMENT = {"type": "string", "format": "date-time"}
COLUMNS = {"id": INTEGER, "v": INTEGER, "note": TEXT, "_ab_cdc_deleted_at": TEXT}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="module")
def spark(warehouse):
    session = start_spark(warehouse)
    yield session
    session.stop()


class Table:
    def __init__(self, spark, warehouse, folder, name):
        self.spark, self.warehouse, self.folder, self.name = spark, warehouse, folder, name
        self.path = warehouse / "default" / name
        self.overrides = {}

    def put(self, rows, columns=COLUMNS, mode="append_dedup", refusal="", **settings):
        config = {"stream_overrides": [{"stream": self.name, **self.overrides}], **settings}
        stream = stream_of(self.name, columns, mode)
        write(self.folder, config, stream, rows, "--local-dir", self.warehouse, refusal=refusal)
        # Hadoop keeps a checksum beside a local file that it has written, which is stale now.
        (self.path / "metadata/.version-hint.text.crc").unlink(missing_ok=True)

    def sql(self, statement):
        return self.spark.sql(statement.format(t=f"lake.default.{self.name}")).collect()

    def files(self):
        return {path for path in self.path.rglob("*") if path.is_file() and not path.name.startswith(".")}

    def assert_read(self, columns, expected):
        def plain(value):
            # Spark gives a moment in the local zone, which is UTC, and ClickHouse gives every one a zone.
            return value.replace(tzinfo=UTC) if isinstance(value, datetime) and not value.tzinfo else value

        found = {
            name: sorted(tuple(plain(row[column]) for column in columns) for row in read())
            for name, read in readers(self.spark, self.path).items()
        }
        assert found == dict.fromkeys(found, expected)


@pytest.fixture
def table(spark, warehouse, tmp_path):
    return Table(spark, warehouse, tmp_path, tmp_path.name)


def rows(ids, v, **more):
    return [{"id": id, "v": v, **more} for id in ids]


def test_every_type_reads_alike_in_every_engine(table):
    noon = datetime(2024, 3, 5, 12, tzinfo=UTC)
    cases = {
        "id": (INTEGER, -(2**63), -(2**63)),
        "ok": ({"type": "boolean"}, True, True),
        "x": (NUMBER, 2.5, 2.5),
        "cents": (NUMBER, "-12.34", Decimal("-12.34")),
        "sum": (NUMBER, "-1234567890123456789.5", Decimal("-1234567890123456789.5")),
        "day": ({"type": "string", "format": "date"}, "2024-03-05", date(2024, 3, 5)),
        "at": (MOMENT, "2024-03-05T14:00:00+02:00", noon),
        "wall": (MOMENT | {"airbyte_type": "timestamp_without_timezone"}, "2024-03-05T12:00:00", noon),
        "clock": ({"type": "string", "format": "time"}, "14:00:00.5+02:00", "12:00:00.500000+00:00"),
        "単価": ({"type": ["integer", "string"]}, 7, "7"),
        "lines": ({"type": "array", "items": {"properties": {"n": INTEGER}}}, [{"n": 1}], [{"n": 1}]),
    }
    types = [{"column": "cents", "type": "decimal(9,2)"}, {"column": "sum", "type": "decimal(24,1)"}]
    table.overrides = {"column_types": types}
    columns = {name: case[0] for name, case in cases.items()}
    table.put([{name: case[1] for name, case in cases.items()}], columns, "append")
    extracted_at = datetime(2026, 3, 4, 0, 0, 0, 123000, tzinfo=UTC)
    table.assert_read([*cases, "_airbyte_extracted_at"], [(*(case[2] for case in cases.values()), extracted_at)])


def test_every_engine_follows_appends_merges_changes_of_schema_and_overwrites(table):
    table.put(rows(range(3), 1), mode="append")
    table.put(rows(range(2, 6), 2), mode="append")
    table.assert_read(["id"], [(0,), (1,), (2,), (2,), (3,), (4,), (5,)])
    table.put(rows([0], 3) + rows([4], 3, _ab_cdc_deleted_at="now"))
    table.assert_read(["id", "v"], [(0, 3), (1, 1), (2, 2), (3, 2), (5, 2)])
    changed = {"id": INTEGER, "v": NUMBER, "home": {"type": "object", "properties": {"zip": INTEGER}}}
    table.put(rows([1], 3.5, home={"zip": 10}), changed)
    table.assert_read(["id", "v"], [(0, 3.0), (1, 3.5), (2, 2.0), (3, 2.0), (5, 2.0)])
    table.put([{"id": "a", "v": 1}], {"id": TEXT, "v": INTEGER}, "overwrite", snapshot_retention_days=0)
    table.assert_read(["id", "v"], [("a", 1)])


@pytest.mark.parametrize(
    "partition_by",
    [["year(at)", "note"], ["month(at)", "truncate(10, id)"], ["day(at)", "bucket(4, note)", "price"], ["hour(at)"]],
    ids=["year", "month", "day", "hour"],
)
def test_spark_finds_each_row_in_the_partition_that_it_computes(table, partition_by):
    columns = COLUMNS | {"at": MOMENT, "price": NUMBER}
    moments = ["1969-12-30T23:59:59.5Z", "1970-01-01T00:00:00Z", "2024-02-29T23:30:00-01:00"]
    data = [{"id": n * 7 - 5, "v": 1, "at": at, "note": f"é{n}", "price": -n - 0.5} for n, at in enumerate(moments)]
    table.overrides = {"partition_by": partition_by}
    table.put([*data, {"id": 99}], columns, number_type="decimal(20,2)")
    table.put([data[0] | {"v": 2}], columns, number_type="decimal(20,2)")
    where = "id = {id} AND at = TIMESTAMP '{at}' AND note = '{note}' AND price = {price}"
    found = table.sql(" UNION ALL ".join("SELECT id, v FROM {t} WHERE " + where.format(**row) for row in data))
    assert sorted(map(tuple, found)) == [(-5, 2), (2, 1), (9, 1)]
    table.assert_read(["id"], [(-5,), (2,), (9,), (99,)])


def test_a_merge_is_right_after_spark_has_changed_compacted_and_deleted(table):
    table.put(rows(range(10), 1, note="a"))
    table.put(rows(range(8, 20), 2, note="b"))
    table.sql("ALTER TABLE {t} SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', 'team' = 'crm')")
    table.sql("ALTER TABLE {t} ADD COLUMN tags map<string, int>")
    table.sql("ALTER TABLE {t} RENAME COLUMN note TO remark")
    table.sql("ALTER TABLE {t} CREATE TAG audit")
    table.sql("UPDATE {t} SET tags = map('x', 1) WHERE id = 15")
    table.sql("CALL lake.system.rewrite_data_files(table => '{t}', options => map('rewrite-all', 'true'))")
    table.sql("ALTER TABLE {t} ADD PARTITION FIELD bucket(2, id)")
    table.sql("DELETE FROM {t} WHERE id IN (3, 4)")
    table.put(rows([3, 5], 3, note="c") + rows([9], 1, note="stale"), snapshot_retention_days=0)
    merged = {id: "a" if id < 8 else "b" for id in range(20) if id != 4} | {3: "c", 5: "c"}
    table.assert_read(["id", "remark"], sorted(merged.items()))

    # A change of type rewrites Spark's files, and must carry its column along.
    table.put(rows([0], 4.5, note="d"), COLUMNS | {"v": NUMBER}, snapshot_retention_days=0)
    table.assert_read(["id", "remark"], sorted((merged | {0: "d"}).items()))
    assert [tuple(row) for row in table.sql("SELECT id, tags FROM {t} WHERE tags IS NOT NULL")] == [(15, {"x": 1})]
    assert table.sql("SELECT count(*) FROM {t} VERSION AS OF 'audit'")[0][0] == 20
    stored = StaticTable.from_metadata(str(table.path))
    assert (stored.properties["team"], str(stored.spec().fields[0].transform)) == ("crm", "bucket[2]")


def test_a_table_with_a_required_column_is_refused_and_left_alone(table):
    table.sql("CREATE TABLE {t} (id bigint NOT NULL) USING iceberg")
    before = table.files()
    table.put(rows([1], 1), mode="append", refusal="required column `id`")
    assert table.files() == before


def test_rows_under_equality_deletes_are_appended_to_but_never_merged_or_rewritten(table):
    table.put(rows([1, 2], 1))
    path = table.path / "data/deletes.parquet"
    iceberg = table.spark._jvm.org.apache.iceberg
    stored = iceberg.spark.Spark3Util.loadIcebergTable(table.spark._jsparkSession, f"lake.default.{table.name}")
    ids = table.spark.sparkContext._gateway.new_array(table.spark._jvm.int, 1)
    ids[0] = stored.schema().findField("id").fieldId()
    schema = pyarrow.schema([pyarrow.field("id", pyarrow.int64(), metadata={"PARQUET:field_id": str(ids[0])})])
    pyarrow.parquet.write_table(pyarrow.table({"id": [1]}, schema), path)
    deletes = iceberg.FileMetadata.deleteFileBuilder(stored.spec()).ofEqualityDeletes(ids).withPath(path.as_uri())
    stored.newRowDelta().addDeletes(deletes.withFileSizeInBytes(path.stat().st_size).withRecordCount(1).build()).commit()

    before = table.files()
    table.put(rows([2], 2), refusal="equality deletes")
    table.put(rows([3], 1.5), COLUMNS | {"v": NUMBER}, mode="append", refusal="equality deletes")
    assert table.files() == before
    # These are enough small files to be combined.
    for id in range(3, 15):
        table.put(rows([id], 1), mode="append")
    assert sorted(id for (id,) in table.sql("SELECT id FROM {t}")) == list(range(2, 15))


def test_a_merge_matches_the_rows_of_imported_files_that_have_no_field_ids(table):
    table.put(rows([1], 1, note="ours"))
    (table.path / "imported").mkdir()
    imported = pyarrow.table({"note": ["theirs"] * 2, "v": [1, 5], "id": [2, 3]})
    pyarrow.parquet.write_table(imported, table.path / "imported/rows.parquet")
    source = f"`parquet`.`{(table.path / 'imported').as_uri()}`"
    table.sql(f"CALL lake.system.add_files(table => '{{t}}', source_table => '{source}')")
    table.put(rows([2, 3], 2, note="new"))
    assert sorted(map(tuple, table.sql("SELECT id, note FROM {t}"))) == [(1, "ours"), (2, "new"), (3, "theirs")]


class BucketFile(InputFile):
    def __init__(self, lake, location):
        super().__init__(location)
        self.data = lake.server.client.get_object(lake.bucket, location.removeprefix(f"gs://{lake.bucket}/")).read()

    def __len__(self):
        return len(self.data)

    def exists(self):
        return True

    def open(self, seekable=True):
        return pyarrow.BufferReader(self.data)


class BucketIO(FileIO):
    def __init__(self, lake):
        super().__init__()
        self.lake = lake

    def new_input(self, location):
        return BucketFile(self.lake, location)

    def new_output(self, location):
        raise PermissionError(location)

    def delete(self, location):
        raise PermissionError(location)


def test_icebergs_java_catalog_takes_every_kind_of_commit(spark, lake):
    with JavaCatalog(spark, lake.bucket) as catalog:
        config = lake.config(catalog={"catalog_type": "REST", "uri": f"http://127.0.0.1:{catalog.server_port}"})
        config = {name: value for name, value in config.items() if name != "format"} | {"snapshot_retention_days": 0}

        def read():
            loaded = json.loads(catalog.answer("GET", ["namespaces", "default", "tables", "items"], ""))
            metadata = TableMetadataUtil.parse_obj(loaded["metadata"])
            stored = StaticTable(("items",), metadata, loaded["metadata-location"], BucketIO(lake), None)
            assert list(metadata.refs) == ["main"] and len(metadata.snapshots) == 1
            return sorted((row["id"], row["v"]) for row in stored.scan().to_arrow().to_pylist())

        [status] = messages(lake.run([TABLES, "check", "--config", lake.save("c.json", config)]), "CONNECTION_STATUS")
        assert (status["connectionStatus"], lake.keys()) == ({"status": "SUCCEEDED"}, [])
        write(lake.folder, config, stream_of("items", COLUMNS), rows(range(4), 1))
        config["stream_overrides"] = [{"stream": "items", "partition_by": ["bucket(2, id)"]}]
        write(lake.folder, config, stream_of("items", COLUMNS | {"v": NUMBER}), rows([1], 1.5))
        assert read() == [(0, 1), (1, 1.5), (2, 1), (3, 1)]

        refresh = stream_of("items", COLUMNS) | {"generation_id": 2, "minimum_generation_id": 2, "sync_id": 5}
        assert write(lake.folder, config, refresh, rows([7], 1), ends_well=False)
        write(lake.folder, config, refresh, rows([8], 1))
        assert read() == [(7, 1), (8, 1)]
        catalog.shutdown()
