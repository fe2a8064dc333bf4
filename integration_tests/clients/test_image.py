"""The images that build-image.sh makes, started the ways that Airbyte and PyAirbyte start them."""

import json
import os
import random
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet
import pytest
from lake import PROJECT, TIMEOUT, configured_stream, messages, record_line

IMAGE = os.environ.get("DESTINATION_IMAGE", "localhost/destination-gcs:test")
SOURCE_IMAGE = os.environ.get("SOURCE_IMAGE", "localhost/source-gcs:test")
TABLES_IMAGE = os.environ.get("TABLES_IMAGE", "localhost/destination-gcs-iceberg:test")
MEMORY_LIMIT_MB = 256
STREAM = configured_stream(
    {"name": "events", "json_schema": {"properties": {"id": {"type": "integer"}, "text": {"type": "string"}}}}
)

# What the platform's own script needs of an image: it starts the connector in the background, watches it, and
# publishes the exit code by renaming a file.
PLATFORM_SCRIPT = """
(eval "$AIRBYTE_ENTRYPOINT $ARGUMENTS" < stdin > stdout 2> stderr) &
sleep 1 || exit
wait $!
echo $? > TEMP_EXIT_CODE.txt
mv TEMP_EXIT_CODE.txt exitCode.txt
"""


def container(lake, *options, image=IMAGE):
    lake.folder.chmod(0o777)
    return [
        *("podman", "--runtime", "runc", "run", "--rm", "--pull=never", "--network=host", "--cap-drop=all"),
        *("--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024", "--timeout", str(TIMEOUT)),
        *("--volume", f"{lake.folder}:/dest", "--workdir", "/dest", "--env", "GCE_METADATA_HOST"),
        *options,
        image,
    ]


def run_as_the_platform(lake, arguments, lines, image=IMAGE):
    """Returns the exit code, stdout and stderr."""
    pipes = [lake.folder / name for name in ("stdin", "stdout", "stderr")]
    for pipe in pipes:
        os.mkfifo(pipe)
        pipe.chmod(0o666)
    limit = f"{MEMORY_LIMIT_MB}m"
    options = ["--user=1000:1000", "--memory", limit, "--memory-swap", limit]
    options += ["--entrypoint=sh", "--env", f"ARGUMENTS={shlex.join(arguments)}"]

    def feed():
        with pipes[0].open("wb") as stdin:
            stdin.writelines(lines)

    with ThreadPoolExecutor(len(pipes)) as threads:
        threads.submit(feed)
        stdout, stderr = (threads.submit(pipe.read_bytes) for pipe in pipes[1:])
        try:
            lake.run([*container(lake, *options, image=image), "-c", PLATFORM_SCRIPT])
        finally:
            # Frees a thread that still waits for the container to open its pipe.
            for pipe in pipes:
                os.close(os.open(pipe, os.O_RDWR))
    return int((lake.folder / "exitCode.txt").read_text()), stdout.result(), stderr.result()


@pytest.mark.parametrize(("image", "megabytes"), [(IMAGE, 50), (SOURCE_IMAGE, 60)])
def test_image_is_small(image, megabytes):
    [facts] = json.loads(subprocess.check_output(["podman", "image", "inspect", image]))
    assert facts["Size"] < megabytes * 1_000_000


@pytest.mark.parametrize("image", [IMAGE, SOURCE_IMAGE])
@pytest.mark.parametrize(
    "condition",
    [
        'ls -dn /proc/$$ | { read _ _ user _; [ "$user" = 1000 ]; }',
        "echo > /tmp/spill",
        "[ -s /etc/ssl/certs/ca-certificates.crt ]",
    ],
    ids=["runs as uid 1000", "can write to /tmp", "has certificates"],
)
def test_image_suits_a_rootless_pod(lake, condition, image):
    assert lake.run([*container(lake, "--entrypoint=sh", image=image), "-c", f"{condition} && echo yes"]) == b"yes\n"


@pytest.mark.parametrize(("image", "spec"), [(IMAGE, "spec.json"), (SOURCE_IMAGE, "source/spec.json")])
def test_entrypoint_prints_the_spec(lake, image, spec):
    [message] = messages(lake.run([*container(lake, image=image), "spec"]), "SPEC")
    assert message["spec"] == json.loads((PROJECT / spec).read_text())


def test_check_passes_with_a_host_name_to_resolve(lake):
    arguments = lake.check_args(gcs_endpoint=lake.server.endpoint.replace("127.0.0.1", "localhost"))
    [message] = messages(lake.run([*container(lake), *arguments]), "CONNECTION_STATUS")
    assert message["connectionStatus"]["status"] == "SUCCEEDED"


def test_a_sync_larger_than_the_memory_limit_is_stored_whole(lake):
    noise, count = random.Random(1), MEMORY_LIMIT_MB * 1500

    def lines():
        yield from (record_line("events", {"id": i, "text": noise.randbytes(512).hex()}) for i in range(count))
        yield b'{"type":"STATE","state":{"type":"STREAM","stream":{"stream_descriptor":{"name":"events"}},"id":1}}\n'

    code, stdout, stderr = run_as_the_platform(lake, lake.write_args([STREAM]), lines())

    assert (code, stderr) == (0, b""), stdout
    [echoed] = messages(stdout, "STATE")
    assert echoed["state"]["destinationStats"]["recordCount"] == count
    stored = pyarrow.parquet.read_table(lake.download(), columns=["id"])
    assert sorted(stored["id"].to_pylist()) == list(range(count))


def test_lines_near_the_longest_that_the_memory_limit_allows_are_stored_whole(lake):
    texts = [random.Random(seed).randbytes(20 << 20).hex() for seed in range(5)]
    lines = [record_line("events", {"id": i, "text": text}) for i, text in enumerate(texts)]

    code, stdout, stderr = run_as_the_platform(lake, lake.write_args([STREAM]), lines)

    assert (code, stderr) == (0, b""), stdout
    assert pyarrow.parquet.read_table(lake.download()).sort_by("id")["text"].to_pylist() == texts


def test_a_file_larger_than_the_memory_limit_is_read_whole(lake):
    count = MEMORY_LIMIT_MB * 1500
    lake.put("in/a.csv", b"id,text\n" + b"".join(b"%d,%s\n" % (i, b"x" * 1024) for i in range(count)))

    code, stdout, stderr = run_as_the_platform(lake, lake.read_args([]), [], image=SOURCE_IMAGE)

    assert (code, stderr) == (0, b""), stdout[-2000:]
    assert [int(message["record"]["data"]["id"]) for message in messages(stdout, "RECORD")] == list(range(count))


def test_sync_runs_a_source_in_a_container(lake):
    lake.save("source.json", lake.source_config(format={"filetype": "jsonl"}))
    source = container(lake, "--user", str(os.getuid()), "--volume", "{dir}:{dir}", image=SOURCE_IMAGE)
    for id in range(2):
        lake.put(f"in/{id}.jsonl", b'{"id": %d}\n' % id)
        assert lake.sync(source)["succeeded"] and lake.ids("items") == list(range(id + 1))


def test_a_failure_reaches_the_platform_as_a_trace_and_an_exit_code(lake):
    code, stdout, stderr = run_as_the_platform(lake, lake.write_args([STREAM]), [b"not JSON\n"])
    assert (code, stderr) == (1, b"")
    assert [message["trace"]["type"] for message in messages(stdout, "TRACE")] == ["ERROR"]


def test_the_image_for_tables_deduplicates_when_started_as_the_platform_does(lake):
    stream = STREAM | {"destination_sync_mode": "append_dedup", "primary_key": [["id"]]}
    lines = [record_line("events", {"id": number % 5}) for number in range(6)]
    code, stdout, stderr = run_as_the_platform(lake, lake.write_args([stream]), lines, image=TABLES_IMAGE)
    assert (code, stderr) == (0, b""), stdout
    metadata = lake.server.client.get_object(lake.bucket, "lake/default/events/metadata/v1.metadata.json").json()
    summary = metadata["snapshots"][0]["summary"]
    assert (summary["total-records"], summary["total-position-deletes"]) == ("6", "1")
