"""Times `sync` beside the same source in a pipe to `write`, in turn. The small sync needs source-faker on PATH."""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import google_crc32c
import workloads
from runner import FORMATS
from server import BUCKET, Blob, Bucket, Handler, Reply

LATENCIES = {"loopback": 0.0, "30 ms": 0.03}
texts: dict[int, str] = {}


class KeepsState(Handler):
    """Also keeps the content of a sync's state, by its checksum, so that the next run can read it."""

    def receive(self) -> Blob | None:
        if "_airbyte_sync" not in self.path:
            return super().receive()
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        texts[crc := google_crc32c.value(body)] = body.decode()
        return Blob(len(body), crc)

    def act(self, key: str, query: dict[str, str], body: Blob) -> Reply:
        if self.command == "GET" and (blob := self.server.objects.get(key)):
            return 200, blob.headers(), texts[blob.crc]
        return super().act(key, query, body)


def faker(scratch: Path) -> list[str]:
    (scratch / "source.json").write_text(json.dumps({"count": 1000, "seed": 1, "parallelism": 1}))
    return ["source-faker"]


def replay(scratch: Path, megabytes: int) -> list[str]:
    """A source that costs next to nothing, and so hides none of the time of `sync`."""
    folder = workloads.folder("users", megabytes)
    incremental = {"supported_sync_modes": ["incremental"], "source_defined_cursor": True}
    streams = [entry["stream"] | incremental for entry in json.loads((folder / "catalog.json").read_text())["streams"]]
    (scratch / "discover").write_text(json.dumps({"type": "CATALOG", "catalog": {"streams": streams}}))
    (scratch / "read").symlink_to(folder / "messages.jsonl")
    (scratch / "source.json").write_text("{}")
    return ["sh", "-c", 'exec cat "$0"']


def commands(binary: str, source: list[str], scratch: Path) -> dict[str, list[str]]:
    lines = subprocess.check_output([*source, "discover", "--config", "source.json"], cwd=scratch).splitlines()
    [catalog] = [message["catalog"] for message in map(json.loads, lines) if message["type"] == "CATALOG"]
    modes = {"sync_mode": "incremental", "destination_sync_mode": "append"}
    streams = [{"stream": stream, **modes} for stream in catalog["streams"] if stream["name"] == "users"]
    (scratch / "catalog.json").write_text(json.dumps({"streams": streams}))
    read = shlex.join([*source, "read", "--config", "source.json", "--catalog", "catalog.json"])
    write = shlex.join([binary, "write", "--config", "config.json", "--catalog", "catalog.json"])
    sync = [binary, "sync", "--config", "config.json", "--source-config", "source.json"]
    return {
        "pipe": ["sh", "-c", f"{read} | {write}"],
        "catalog": [*sync, "--catalog", "catalog.json", "--", *source],
        "discovery": [*sync, "--streams", "users", "--", *source],
    }


def compare(binary: str, source: list[str], scratch: Path, bucket: Bucket, runs: int) -> str:
    config = {
        "gcs_bucket_name": BUCKET,
        "gcs_bucket_path": "lake",
        "gcs_endpoint": bucket.endpoint,
        "credential": {"credential_type": "HMAC_KEY", "hmac_key_access_id": "bench", "hmac_key_secret": "bench"},
        "format": FORMATS["parquet-snappy"],
    }
    (scratch / "config.json").write_text(json.dumps(config))
    env = {"PATH": os.environ["PATH"], "DO_NOT_TRACK": "1", **bucket.env}

    def measure(command: list[str]) -> float:
        objects, start = len(bucket.objects), time.perf_counter()
        subprocess.run(command, cwd=scratch, env=env, capture_output=True, check=True)
        seconds = time.perf_counter() - start
        if len(bucket.objects) <= objects:
            sys.exit(f"{shlex.join(command)} stored nothing")
        return seconds

    ways = commands(binary, source, scratch)
    # The first round warms the caches, and leaves a state for the others to read.
    _, *rounds = [{way: measure(command) for way, command in ways.items()} for _ in range(runs + 1)]
    ratios = [statistics.median(times[way] / times["pipe"] for times in rounds) for way in ("catalog", "discovery")]
    return " | ".join(f"{figure:.2f}" for figure in [statistics.median(times["pipe"] for times in rounds), *ratios])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--megabytes", type=int, default=400, help="the size of the large sync")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    if not shutil.which("source-faker"):
        sys.exit("Put source-faker on PATH first: pip install airbyte-source-faker")
    print("| Sync | Link | Pipe, s | `sync --catalog` / pipe | `sync` / pipe |\n|---|---|---|---|---|")
    for size in ("small", "large"):
        for link, latency in LATENCIES.items():
            with tempfile.TemporaryDirectory() as name, Bucket(latency=latency) as bucket:
                bucket.RequestHandlerClass, scratch = KeepsState, Path(name)
                source = faker(scratch) if size == "small" else replay(scratch, args.megabytes)
                figures = compare(str(Path(args.binary).resolve()), source, scratch, bucket, args.runs)
                print(f"| {size} | {link} | {figures} |", flush=True)
                bucket.shutdown()


if __name__ == "__main__":
    main()
