"""The table connector's jobs, done by delta-rs and pyiceberg, with DuckDB reading the messages.

    table_peers.py PEER load|merge KEY WORKLOAD_DIR TABLE_DIR

The comparison favours the peers: they write to a local folder, a load does not deduplicate, and their start-up is not
timed. Prints the seconds taken.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow
from peers import DUCKDB_TYPES, sql_type

PEERS = ["delta-rs", "pyiceberg"]


def reader(folder: Path) -> Callable[[], pyarrow.RecordBatchReader]:
    schema = json.loads((folder / "catalog.json").read_text())["streams"][0]["stream"]["json_schema"]
    data = sql_type(schema, DUCKDB_TYPES, "STRUCT({})", "{}[]")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
    connection.execute("SET TimeZone = 'UTC'")
    query = f"""SELECT uuid()::VARCHAR AS _airbyte_raw_id, record.emitted_at AS _airbyte_extracted_at,
        {{'sync_id': 1::BIGINT, 'changes': []::VARCHAR[]}} AS _airbyte_meta, 1::BIGINT AS _airbyte_generation_id,
        unnest(record.data)
        FROM read_json('{folder / "messages.jsonl"}', format='newline_delimited',
                       columns={{type: 'VARCHAR', record: 'STRUCT(emitted_at BIGINT, data {data})'}})
        WHERE type = 'RECORD'"""
    # mypy runs beside an older DuckDB, which lacks this method.
    return lambda: connection.sql(query).to_arrow_reader(100_000)  # type: ignore[operator]


def delta_job(job: str, key: str, folder: Path, table: Path) -> Callable[[], object]:
    import deltalake

    read, zstd = reader(folder), deltalake.WriterProperties(compression="ZSTD", compression_level=1)
    if job == "load":
        return lambda: deltalake.write_deltalake(table, read(), writer_properties=zstd)

    def merge() -> object:
        aliases = {"source_alias": "s", "target_alias": "t"}
        merger = deltalake.DeltaTable(table).merge(read(), f"s.{key} = t.{key}", writer_properties=zstd, **aliases)
        return merger.when_matched_update_all("s.updated_at >= t.updated_at").when_not_matched_insert_all().execute()

    return merge


def iceberg_job(folder: Path, table: Path) -> Callable[[], object]:
    from pyiceberg.catalog.memory import InMemoryCatalog

    read, catalog = reader(folder), InMemoryCatalog("bench", warehouse=table.as_uri())
    catalog.create_namespace("bench")

    def load() -> None:
        rows = read().read_all()
        catalog.create_table("bench.rows", rows.schema).append(rows)

    return load


def main() -> None:
    peer, job, key, folder, table = sys.argv[1:]
    work = (
        delta_job(job, key, Path(folder), Path(table)) if peer == "delta-rs" else iceberg_job(Path(folder), Path(table))
    )
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
