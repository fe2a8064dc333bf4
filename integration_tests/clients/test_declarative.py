"""An overwrite from a real Airbyte source whose API fails midway leaves the old rows."""

import json
import os
import subprocess

import pytest
from lake import DESTINATION, TIMEOUT, configured_stream, messages
from shop import SOURCE


def read(lake, shop):
    """Returns the catalog's streams, and what the source prints."""
    config = ["--config", lake.save("source.json", shop.source_config(("items",)))]
    [discovered] = messages(lake.run([SOURCE, "discover", *config]), "CATALOG")
    streams = [configured_stream(stream, "overwrite") for stream in discovered["catalog"]["streams"]]
    command = [SOURCE, "read", *config, "--catalog", lake.save("catalog.json", {"streams": streams})]
    return streams, subprocess.run(command, cwd=lake.folder, capture_output=True, timeout=TIMEOUT).stdout


def write(lake, streams, lines, **env):
    command = [DESTINATION, *lake.write_args(streams)]
    return subprocess.run(
        command, input=lines, cwd=lake.folder, env=os.environ | env, capture_output=True, timeout=TIMEOUT
    )


def records_and_states(lines):
    """All that Airbyte passes on to a plain custom connector."""
    return b"".join(line for line in lines.splitlines(True) if json.loads(line)["type"] in ("RECORD", "STATE"))


@pytest.mark.parametrize(
    ("pass_on", "env", "cause"),
    [
        (bytes, {}, "403"),
        (records_and_states, {}, "supportsRefreshes"),
        (records_and_states, {"WORKER_JOB_ID": "7"}, "supportsRefreshes"),
    ],
    ids=["plain pipe", "only records and states", "only records and states, under the platform"],
)
def test_a_source_that_fails_midway_leaves_the_old_rows(lake, shop, pass_on, env, cause):
    shop.stock("items", 100)
    assert write(lake, *read(lake, shop)).returncode == 0
    old_keys = lake.keys()

    shop.fails_at = ("items", 20)
    streams, lines = read(lake, shop)
    assert len(messages(lines, "RECORD")) == 20 and messages(lines, "STATE")
    failed = write(lake, streams, pass_on(lines), **env)

    assert failed.returncode == 1 and not messages(failed.stdout, "STATE")
    assert cause in messages(failed.stdout, "TRACE")[-1]["trace"]["error"]["message"]
    assert (lake.keys(), lake.ids("items")) == (old_keys, list(range(100)))
