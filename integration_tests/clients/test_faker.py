"""A real Airbyte source, piped straight into the destination."""

import shlex

import pytest
from lake import DESTINATION, FORMATS, configured_stream, messages
from rows import comparable, read_rows

USERS = 2500


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_every_row_is_stored_once_and_every_state_comes_back(lake, format):
    source_config = lake.save("source.json", {"count": USERS, "seed": 1, "parallelism": 1})
    [discovered] = messages(lake.run(["source-faker", "discover", "--config", source_config]), "CATALOG")
    streams = discovered["catalog"]["streams"]
    write = [str(DESTINATION), *lake.write_args([configured_stream(stream) for stream in streams], format=format)]
    read = ["source-faker", "read", "--config", source_config, "--catalog", "catalog.json"]

    output = lake.run(["bash", "-o", "pipefail", "-c", f"{shlex.join(read)} | tee sent.jsonl | {shlex.join(write)}"])

    sent = (lake.folder / "sent.jsonl").read_bytes()
    records = [message["record"] for message in messages(sent, "RECORD")]
    assert len(records) > USERS
    for stream in streams:
        absent = dict.fromkeys(stream["json_schema"]["properties"])
        expected = [absent | record["data"] for record in records if record["stream"] == stream["name"]]
        stored = [absent | row for row in read_rows(lake.download(stream["name"]))]
        assert comparable(stored) == comparable(expected)
    echoed = [message["state"] for message in messages(output, "STATE")]
    assert len(echoed) == len(messages(sent, "STATE"))
    assert sum(state["destinationStats"]["recordCount"] for state in echoed) == len(records)
