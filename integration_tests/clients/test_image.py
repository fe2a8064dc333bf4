"""The image that build-image.sh makes, started the ways that Airbyte and PyAirbyte start it."""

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


def container(lake, *options):
    lake.folder.chmod(0o777)
    return [
        *("podman", "--runtime", "runc", "run", "--rm", "--pull=never", "--network=host", "--cap-drop=all"),
        *("--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024", "--timeout", str(TIMEOUT)),
        *("--volume", f"{lake.folder}:/dest", "--workdir", "/dest", "--env", "GCE_METADATA_HOST"),
        *options,
        IMAGE,
    ]


def write_as_the_platform(lake, lines):
    """Returns the exit code, stdout and stderr."""
    pipes = [lake.folder / name for name in ("stdin", "stdout", "stderr")]
    for pipe in pipes:
        os.mkfifo(pipe)
        pipe.chmod(0o666)
    limit = f"{MEMORY_LIMIT_MB}m"
    arguments = shlex.join(lake.write_args([STREAM]))
    options = ["--user=1000:1000", "--memory", limit, "--memory-swap", limit, "--env", f"ARGUMENTS={arguments}"]

    def feed():
        with pipes[0].open("wb") as stdin:
            stdin.writelines(lines)

    with ThreadPoolExecutor(len(pipes)) as threads:
        threads.submit(feed)
        stdout, stderr = (threads.submit(pipe.read_bytes) for pipe in pipes[1:])
        try:
            lake.run([*container(lake, *options, "--entrypoint=sh"), "-c", PLATFORM_SCRIPT])
        finally:
            # Frees a thread that still waits for the container to open its pipe.
            for pipe in pipes:
                os.close(os.open(pipe, os.O_RDWR))
    return int((lake.folder / "exitCode.txt").read_text()), stdout.result(), stderr.result()


def test_image_is_under_50_mb():
    [image] = json.loads(subprocess.check_output(["podman", "image", "inspect", IMAGE]))
    assert image["Size"] < 50_000_000


@pytest.mark.parametrize(
    "condition",
    [
        'ls -dn /proc/$$ | { read _ _ user _; [ "$user" = 1000 ]; }',
        "echo > /tmp/spill",
        "[ -s /etc/ssl/certs/ca-certificates.crt ]",
    ],
    ids=["runs as uid 1000", "can write to /tmp", "has certificates"],
)
def test_image_suits_a_rootless_pod(lake, condition):
    assert lake.run([*container(lake, "--entrypoint=sh"), "-c", f"{condition} && echo yes"]) == b"yes\n"


def test_entrypoint_prints_the_spec(lake):
    [message] = messages(lake.run([*container(lake), "spec"]), "SPEC")
    assert message["spec"] == json.loads((PROJECT / "spec.json").read_text())


def test_check_passes_with_a_host_name_to_resolve(lake):
    arguments = lake.check_args(gcs_endpoint=lake.server.endpoint.replace("127.0.0.1", "localhost"))
    [message] = messages(lake.run([*container(lake), *arguments]), "CONNECTION_STATUS")
    assert message["connectionStatus"]["status"] == "SUCCEEDED"


def test_a_sync_larger_than_the_memory_limit_is_stored_whole(lake):
    noise, count = random.Random(1), MEMORY_LIMIT_MB * 1500

    def lines():
        yield from (record_line("events", {"id": i, "text": noise.randbytes(512).hex()}) for i in range(count))
        yield b'{"type":"STATE","state":{"type":"STREAM","stream":{"stream_descriptor":{"name":"events"}},"id":1}}\n'

    code, stdout, stderr = write_as_the_platform(lake, lines())

    assert (code, stderr) == (0, b""), stdout
    [echoed] = messages(stdout, "STATE")
    assert echoed["state"]["destinationStats"]["recordCount"] == count
    stored = pyarrow.parquet.read_table(lake.download(), columns=["id"])
    assert sorted(stored["id"].to_pylist()) == list(range(count))


def test_a_failure_reaches_the_platform_as_a_trace_and_an_exit_code(lake):
    code, stdout, stderr = write_as_the_platform(lake, [b"not JSON\n"])
    assert (code, stderr) == (1, b"")
    assert [message["trace"]["type"] for message in messages(stdout, "TRACE")] == ["ERROR"]
