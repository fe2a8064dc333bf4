"""Times the Iceberg connector: beside delta-rs and pyiceberg, on other shapes of input, and as a table grows."""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import table_peers
import workloads
from compare import SCRATCH
from pyiceberg.table import StaticTable
from runner import base_config
from table_server import KeepingBucket

Command = Sequence[str | Path]


@dataclass
class Run:
    seconds: float
    peak_mib: float


@dataclass
class Tables:
    binary: str
    bucket: KeepingBucket

    def write(self, folder: Path, key: str = "", source: Command = (), options: Command = ()) -> Run:
        """With a key it deduplicates. The input is the folder's messages, or what `source` prints."""
        catalog = json.loads((folder / "catalog.json").read_text())
        for stream in catalog["streams"] if key else []:
            cursor = {"updated_at"} & set(stream["stream"]["json_schema"]["properties"])
            stream.update(destination_sync_mode="append_dedup", primary_key=[[key]], cursor_field=list(cursor))
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            (scratch / "config.json").write_text(json.dumps(base_config(self.bucket)))
            (scratch / "catalog.json").write_text(json.dumps(catalog))
            command: list[str | Path] = ["/usr/bin/time", "-f", "%M", "-o", "peak", self.binary, "write", *options]
            command += ["--config", "config.json", "--catalog", "catalog.json"]
            start = time.perf_counter()
            with subprocess.Popen(source or ["cat", folder / "messages.jsonl"], stdout=subprocess.PIPE) as pipe:
                done = subprocess.run(
                    command, cwd=scratch, stdin=pipe.stdout, stdout=subprocess.PIPE, env=self.bucket.env
                )
            if done.returncode or b'"WARN"' in done.stdout:
                sys.exit(f"the connector ended with code {done.returncode}: {done.stdout[-800:]!r}")
            return Run(time.perf_counter() - start, int((scratch / "peak").read_text()) / 1024)

    def load(self, folder: Path, key: str = "") -> Run:
        self.bucket.clear()
        return self.write(folder, key)

    def merge(self, folder: Path, key: str) -> Run:
        self.load(folder, key)
        return self.write(changes_to(folder), key)


def changes_to(folder: Path) -> Path:
    """A later version of a random 5% of the records."""
    changes = folder / "changes"
    if not (changes / "catalog.json").exists():
        changes.mkdir(exist_ok=True)
        rng = random.Random(1)
        with (folder / "messages.jsonl").open("rb") as lines, (changes / "messages.jsonl").open("wb") as out:
            for line in lines:
                if not line.startswith(b'{"type":"RECORD"') or rng.random() < 0.05:
                    # The calendar repeats after 400 years, so a leap day stays one.
                    out.write(line.replace(b'"updated_at":"20', b'"updated_at":"24'))
        shutil.copy(folder / "catalog.json", changes)
    return changes


def run_peer(peer: str, folder: Path, merges: bool) -> float:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as table:
        jobs = [("load", folder), ("merge", changes_to(folder))][: 1 + merges]
        commands: list[Command] = [
            [sys.executable, table_peers.__file__, peer, job, "id", at, table] for job, at in jobs
        ]
        return [float(subprocess.check_output(command)) for command in commands][-1]


def report(job: str, runs: list[Run], more: str = "") -> None:
    seconds, peak = statistics.median(run.seconds for run in runs), max(run.peak_mib for run in runs)
    print(f"| {job} | {seconds:.2f} s | {peak:.0f} MiB | {more} |", flush=True)


def beside_peers(tables: Tables, megabytes: int, runs: int) -> None:
    users = workloads.folder("users", megabytes)
    fastest = min(table_peers.PEERS, key=lambda peer: min(run_peer(peer, users, False) for _ in range(3)))
    jobs: list[tuple[str, Callable[[], Run], str, bool]] = [
        ("append", partial(tables.load, users), fastest, False),
        ("first load with dedup", partial(tables.load, users, "id"), fastest, False),
        # The merge is timed beside delta-rs alone.
        ("merge of 5%", partial(tables.merge, users, "id"), "delta-rs", True),
    ]
    for job, run, peer, merges in jobs:
        pairs = [(run(), run_peer(peer, users, merges)) for _ in range(runs)]
        ratio = statistics.median(theirs / ours.seconds for ours, theirs in pairs)
        report(job, [ours for ours, _ in pairs], f"{ratio:.1f} times as fast as {peer}")


def shapes(tables: Tables, megabytes: int, runs: int) -> None:
    users, many, wide = (workloads.folder(name, megabytes) for name in ("users", "200-streams", "keyed-wide"))
    slow = Tables(tables.binary, KeepingBucket(latency=0.05))
    cases = [
        ("text keys", tables, users, "email"),
        ("wide rows", tables, wide, "id"),
        ("200 tables", tables, many, "id"),
    ]
    for shape, target, folder, key in [*cases, ("50 ms", slow, users, "id"), ("200 tables, 50 ms", slow, many, "id")]:
        pairs = [(target.load(folder, key), target.write(changes_to(folder), key)) for _ in range(runs)]
        report(f"{shape}: first load with dedup", [load for load, _ in pairs])
        report(f"{shape}: merge of 5%", [merge for _, merge in pairs])


def keys(tables: Tables, millions: int) -> None:
    """The messages are made as they are read, so a load's time includes making them."""
    tiny = workloads.folder("tiny", 1)
    record = r'{"type":"RECORD","record":{"stream":"tiny","data":{"id":&,"value":0.5}}}'
    complete = (tiny / "messages.jsonl").read_text().splitlines()[-1]
    for count in (millions * 100_000, millions * 1_000_000):
        tables.bucket.clear()
        for job, step in (
            (f"{count:,} keys in one sync", 1),
            ("merge of 1,000 keys from all over them", count // 1000),
        ):
            script = f"seq 1 {step} {count} | sed 's/.*/{record}/'; echo '{complete}'"
            report(job, [tables.write(tiny, "id", ["sh", "-c", script])])


def small_syncs(tables: Tables, count: int) -> None:
    """Each has 15 rows, of which 5 replace rows of the one before."""
    users = workloads.folder("users", 10)
    *lines, complete = (users / "messages.jsonl").read_bytes().splitlines(keepends=True)
    records, runs = [line for line in lines if line.startswith(b'{"type":"RECORD"')], []
    with tempfile.TemporaryDirectory(dir=SCRATCH) as name:
        for number in range(count):
            (Path(name) / "input").write_bytes(b"".join(records[number * 10 :][:15]) + complete)
            runs.append(tables.write(users, "id", ["cat", Path(name) / "input"], ["--local-dir", name]))
        table = StaticTable.from_metadata(f"{name}/lake/bench/users")
        summary = table.snapshots()[-1].summary or {}
    files = int(summary["total-data-files"] or 0) + int(summary["total-delete-files"] or 0)
    first, whole = (statistics.median(run.seconds for run in part) for part in (runs[:50], runs))
    report(
        f"{count} small syncs",
        runs,
        f"{files} live files; the median is {whole / first:.1f} times that of the first 50",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", nargs="+", choices=["peers", "shapes", "keys", "syncs"])
    parser.add_argument("--mb", type=int, default=400)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--million-keys", type=int, default=50)
    args = parser.parse_args()
    tables = Tables(args.binary, KeepingBucket())
    parts = {
        "peers": partial(beside_peers, tables, args.mb, args.runs),
        "shapes": partial(shapes, tables, args.mb, args.runs),
        "keys": partial(keys, tables, args.million_keys),
        "syncs": partial(small_syncs, tables, 720),
    }
    print("| Job | Median time | Peak memory | |\n|---|---|---|---|")
    for part in args.only or parts:
        parts[part]()


if __name__ == "__main__":
    main()
