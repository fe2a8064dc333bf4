"""source-gcs on MinIO, which has no generations: for PyAirbyte, in a pipe, and tidying up."""

import json
import subprocess

import airbyte
import duckdb
import pytest
from airbyte.exceptions import AirbyteConnectorCheckFailedError
from lake import DESTINATION, SOURCE, TIMEOUT, messages

TYPED_CSV = {"filetype": "csv", "inference_type": "Primitive Types Only"}


def put_ids(lake, key, *ids):
    lake.put(key, "".join(f"{id}\n" for id in ["id", *ids]).encode())


def sync(lake, states, **settings):
    """Returns the ids that were read, and the states."""
    output = lake.run([SOURCE, *lake.read_args(states, **settings)])
    ids = [message["record"]["data"]["id"] for message in messages(output, "RECORD")]
    return ids, [message["state"] for message in messages(output, "STATE")]


def pyairbyte_source(lake, **settings):
    config = lake.source_config(format=TYPED_CSV, **settings)
    return airbyte.get_source("source-gcs", config=config, local_executable=SOURCE, streams="*")


def test_pyairbyte_reads_each_version_once_and_everything_on_a_full_refresh(lake):
    cache = airbyte.new_local_cache(cache_dir=lake.folder)

    def read(**options):
        result = pyairbyte_source(lake).read(cache, **options)
        return result.processed_records, sorted(row["id"] for row in result["items"])

    put_ids(lake, "in/a.csv", 11, 12)
    put_ids(lake, "in/b é+.csv", 13)
    assert read(write_strategy="append") == (3, [11, 12, 13])
    put_ids(lake, "in/b é+.csv", 14)
    put_ids(lake, "in/c.csv", 15)
    assert read(write_strategy="append") == (2, [11, 12, 13, 14, 15])
    assert read(write_strategy="append") == (0, [11, 12, 13, 14, 15])
    for _ in range(2):
        assert read(write_strategy="replace", force_full_refresh=True) == (4, [11, 12, 14, 15])


def test_pyairbytes_check_passes_only_with_a_file(lake):
    source = pyairbyte_source(lake)
    with pytest.raises(AirbyteConnectorCheckFailedError, match="No file matches"):
        source.check()
    put_ids(lake, "in/a.csv", 11)
    source.check()


@pytest.mark.parametrize("action", ["delete", "backup"])
def test_only_the_version_that_was_delivered_leaves_its_place(lake, action):
    settings = {"post_sync_action": action, "backup_path": "in/done"}
    put_ids(lake, "in/a é+.csv", "a")
    put_ids(lake, "in/b.csv", "b")
    ids, states = sync(lake, [], **settings)
    assert (ids, len(lake.keys())) == (["a", "b"], 2)

    put_ids(lake, "in/b.csv", "c")
    ids, states = sync(lake, states, **settings)
    assert (ids, sorted(set(lake.keys()) - set(lake.keys("in/done/")))) == (["c"], ["in/b.csv"])

    assert sync(lake, states, **settings)[0] == []
    left = {key.rsplit(".v", 1)[0]: lake.server.client.get_object(lake.bucket, key).data for key in lake.keys()}
    backups = {"in/done/in/a é+.csv": b"id\na\n", "in/done/in/b.csv": b"id\nc\n"}
    assert left == (backups if action == "backup" else {})


def test_a_pipe_into_the_destination_turns_csv_into_parquet(lake):
    count = 200_000
    rows = "".join(f'{id};{id % 1000:03};{id}.25;31.01.2026;"Köln;\r\n{id}"\r\n' for id in range(count))
    lake.put("in/shop=7/a.csv", f"id;zip;sum;day;note\r\n{rows}".encode("cp1252"))
    format = TYPED_CSV | {"encoding": "cp1252", "date_format": "%d.%m.%Y"}
    settings = {"format": format, "parse_partitions": True}
    read = [SOURCE, *lake.read_args([], **settings)]
    write = [DESTINATION, *lake.write_args(json.loads((lake.folder / "catalog.json").read_text())["streams"])]

    with subprocess.Popen(read, cwd=lake.folder, stdout=subprocess.PIPE) as source:
        echoed = messages(lake.run(write, stdin=source.stdout), "STATE")
        assert source.wait(TIMEOUT) == 0

    table = duckdb.read_parquet([str(path) for path in lake.download("items")])
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    assert [types[name] for name in ("id", "zip", "sum", "day")] == ["BIGINT", "VARCHAR", "DOUBLE", "DATE"]
    stored = table.select("id, zip, sum, day::VARCHAR, note, shop").fetchall()
    assert stored == [(id, f"{id % 1000:03}", id + 0.25, "2026-01-31", f"Köln;\r\n{id}", "7") for id in range(count)]
    assert sync(lake, [message["state"] for message in echoed], **settings)[0] == []
