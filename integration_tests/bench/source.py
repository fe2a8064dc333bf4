"""Times source-gcs: beside DuckDB on one large file, on many small files, and on each other format."""

import argparse
import fcntl
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import files
import workloads
from files import CSV, Settings
from server import BUCKET
from shelf import Shelf

MAIN: dict[str, Settings] = {"csv": CSV, "jsonl": {"filetype": "jsonl"}, "parquet": {"filetype": "parquet"}}
# The file's suffix, the format, and the megabytes of messages whose rows the larger file holds.
OTHERS: dict[str, tuple[str, Settings, int]] = {
    "csv.gz": ("csv.gz", CSV, 200),
    "csv in zip": ("zip", CSV, 200),
    "orc": ("orc", {"filetype": "orc"}, 200),
    "avro": ("avro", {"filetype": "avro"}, 200),
    "xml": ("xml", {"filetype": "xml", "row_tag": "row"}, 200),
    "text": ("csv", {"filetype": "text"}, 200),
    "binary": ("csv", {"filetype": "binary"}, 200),
    "excel": ("xlsx", {"filetype": "excel"}, 20),
    "markdown": ("md", {"filetype": "markdown"}, 10),
    "pdf": ("pdf", {"filetype": "pdf"}, 20),
    "unstructured (PDF)": ("pdf", {"filetype": "unstructured"}, 20),
}
ADDED = {"_ab_source_file_last_modified": "2026-01-01T00:00:00.000000Z", "_ab_source_file_url": f"gs://{BUCKET}/rows"}


@dataclass
class Run:
    seconds: float
    lines: int
    size: int


def into_pipe(produce: Callable[[int], object]) -> Run:
    """Times what writes to the descriptor, while `wc` counts at the other end of a 1 MiB pipe."""
    read_end, write_end = os.pipe()
    fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, 1 << 20)
    with subprocess.Popen(["wc", "-lc"], stdin=read_end, stdout=subprocess.PIPE) as counter:
        os.close(read_end)
        start = time.perf_counter()
        try:
            produce(write_end)
        finally:
            os.close(write_end)
        lines, size = map(int, counter.communicate()[0].split())
        return Run(time.perf_counter() - start, lines, size)


class Source:
    def __init__(self, binary: str, scratch: Path, shelf: Shelf, format: Settings) -> None:
        self.binary, self.scratch, self.peak_mib = binary, scratch, 0.0
        self.env = {"GCE_METADATA_HOST": shelf.address}
        config = {
            "bucket": BUCKET,
            "gcs_endpoint": f"http://{shelf.address}",
            "credentials": {"auth_type": "HMAC", "hmac_key_access_id": "bench", "hmac_key_secret": "bench"},
            "streams": [{"name": "rows", "format": format}],
        }
        (scratch / "source.json").write_text(json.dumps(config))
        found = subprocess.check_output([binary, "discover", "--config", "source.json"], cwd=scratch, env=self.env)
        [self.stream] = json.loads(found.splitlines()[-1])["catalog"]["streams"]
        catalog = {"streams": [{"stream": self.stream, "sync_mode": "incremental"}]}
        (scratch / "catalog.json").write_text(json.dumps(catalog))

    def read(self) -> Run:
        command = ["/usr/bin/time", "-f", "%M", "-o", "peak", self.binary, "read", "--config", "source.json"]
        command += ["--catalog", "catalog.json"]
        run = into_pipe(lambda out: subprocess.run(command, stdout=out, cwd=self.scratch, env=self.env, check=True))
        self.peak_mib = max(self.peak_mib, int((self.scratch / "peak").read_text()) / 1024)
        return run


def duckdb_queries(suffix: str, path: Path, properties: Settings) -> list[str]:
    """Each way in which DuckDB can print the records; `{}` is where they go. It is given the columns' types."""
    types = {"string": "VARCHAR", "integer": "BIGINT", "number": "DOUBLE", "boolean": "BOOLEAN"}
    columns = {name: types.get(field["type"][-1], "JSON") for name, field in properties.items() if name not in ADDED}
    rows = {
        "csv": f"read_csv('{path}', header=true, auto_detect=false, quote='\"', escape='\"', columns={columns})",
        "jsonl": f"read_json('{path}', format='newline_delimited', columns={columns})",
        "parquet": f"read_parquet('{path}')",
    }[suffix]
    fields = [f'"{name}": "{name}"' for name in columns] + [f"{name}: '{value}'" for name, value in ADDED.items()]
    record = f"{{stream: 'rows', data: {{{', '.join(fields)}}}, emitted_at: 1798000000000}}"
    queries = [f"COPY (SELECT 'RECORD' AS type, {record} AS record FROM {rows}) TO '{{}}' (FORMAT json)"]
    # As text: the envelope is put around each row's JSON, which for JSONL is the line itself.
    head = '{"type":"RECORD","record":{"stream":"rows","data":'
    tail = "," + json.dumps(ADDED, separators=(",", ":"))[1:] + ',"emitted_at":1798000000000}}'
    data = f"json FROM read_ndjson_objects('{path}')" if suffix == "jsonl" else f"to_json(r) AS json FROM {rows} r"
    line = f"SELECT concat('{head}', rtrim(json::VARCHAR, ' ')[:-2], '{tail}') FROM (SELECT {data})"
    return [*queries, f"COPY ({line}) TO '{{}}' (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')"]


def run_duckdb(query: str) -> Run:
    connection = files.connect()
    return into_pipe(lambda out: connection.execute(query.replace("'{}'", f"'/dev/fd/{out}'")))


def floor(size: int) -> float:
    """The pipe and its reader alone, for this much output."""
    piece = b"x" * (1 << 19)
    return into_pipe(lambda out: [os.write(out, piece) for _ in range(size // len(piece))]).seconds


def compare(args: argparse.Namespace, scratch: Path) -> None:
    print("| Workload | Format | File MB | Output MB/s | Seconds | DuckDB | Times faster | Pipe alone | Peak MiB |")
    print("|---" * 9 + "|")
    for name in args.workloads:
        for suffix in args.formats:
            path = files.made(workloads.folder(name, args.mb), suffix)
            source = Source(args.binary, scratch, Shelf([path]), MAIN[suffix])
            queries = duckdb_queries(suffix, path, source.stream["json_schema"]["properties"])
            best = min(queries, key=lambda query: run_duckdb(query).seconds)
            pairs = [(source.read(), run_duckdb(best)) for _ in range(args.runs)]
            if not 0 < pairs[0][0].lines - pairs[0][1].lines < 10:
                sys.exit(f"the two printed different numbers of records: {pairs[0]}")
            ours, peer = (statistics.median(run.seconds for run in runs) for runs in zip(*pairs, strict=True))
            ratio, size = statistics.median(peer.seconds / ours.seconds for ours, peer in pairs), pairs[0][0].size
            cells = f"{path.stat().st_size / 1e6:.0f} | {size / 1e6 / ours:.0f} | {ours:.2f} | {peer:.2f} | {ratio:.2f}"
            print(f"| {name} | {suffix} | {cells} | {floor(size):.2f} | {source.peak_mib:.0f} |", flush=True)


def small(args: argparse.Namespace, scratch: Path) -> None:
    source = Source(args.binary, scratch, Shelf(files.small_files(10_000), latency=0.05), CSV)
    seconds = statistics.median(source.read().seconds for _ in range(args.runs))
    print(f"10,000 files of ten rows, at 50 ms a request: {seconds:.1f} s, {source.peak_mib:.0f} MiB", flush=True)


def others(args: argparse.Namespace, scratch: Path) -> None:
    print("| Format | File MB | Seconds | Peak MiB | Larger file MB | Seconds | Peak MiB |\n" + "|---" * 7 + "|")
    for label, (suffix, format, megabytes) in OTHERS.items():
        cells = [label]
        for size in (megabytes // 10, megabytes):
            path = files.made(workloads.folder("users", size), suffix)
            source = Source(args.binary, scratch, Shelf([path]), format)
            seconds = statistics.median(source.read().seconds for _ in range(args.runs))
            cells += [f"{path.stat().st_size / 1e6:.1f}", f"{seconds:.2f}", f"{source.peak_mib:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parts = {"compare": compare, "small": small, "others": others}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--workloads", nargs="+", choices=workloads.WORKLOADS, default=["users", "orders", "tickets"])
    parser.add_argument("--formats", nargs="+", choices=MAIN, default=list(MAIN))
    parser.add_argument("--mb", type=int, default=400, help="the size of the rows as Airbyte messages")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.parts:
            parts[part](args, Path(scratch))
            print()


if __name__ == "__main__":
    main()
