"""Measures how the destination's time and memory follow the size and shape of its work."""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import workloads
from compare import run_peer
from frames import frame, in_slot_order, wire_value
from runner import MAIN_FORMATS, Destination, Run
from server import Bucket, real_link
from shapes import containers, shapes

PARQUET = "parquet-snappy"
# The sequencer runs on the main thread, which has the program's name.
THREADS = ("input", "destination-gcs", "encode", "upload")


def report(label: str, run: Run, extra: str = "") -> None:
    print(f"| {label} | {run.seconds:.2f} s | {run.peak_mib:.0f} MiB | {run.objects} objects | {extra} |", flush=True)


def median(measure: Callable[[], Run]) -> Run:
    return sorted((measure() for _ in range(3)), key=lambda run: run.seconds)[1]


@contextmanager
def repeated(folder: Path, times: int) -> Iterator[list[str | Path]]:
    """A command that prints the folder's records and states `times` over, and then its statuses."""
    with tempfile.TemporaryDirectory() as name:
        body, end = Path(name) / "body", Path(name) / "end"
        with (folder / "messages.jsonl").open("rb") as lines, body.open("wb") as first, end.open("wb") as last:
            for line in lines:
                (last if line.startswith(b'{"type":"TRACE"') else first).write(line)
        os.sync()
        yield ["cat", *[body] * times, end]


def size(destination: Destination) -> None:
    folder = workloads.folder("users", 400)
    with repeated(folder, 10) as source:
        for format in MAIN_FORMATS:
            small, large = destination.write(folder, format), destination.write(folder, format, source=source)
            report(f"{format}, 400 MB", small)
            report(f"{format}, 4 GB", large, f"{large.seconds / small.seconds:.1f} times as long")


@contextmanager
def memory_limit(mebibytes: int) -> Iterator[list[str]]:
    """A command prefix that runs under a cgroup's limit, as in a container. It needs root."""
    root = Path("/sys/fs/cgroup")
    unified = (root / "cgroup.controllers").exists()
    group = (root if unified else root / "memory") / f"gcs-connector-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("memory.max" if unified else "memory.limit_in_bytes")).write_text(str(mebibytes << 20))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()


def streams(destination: Destination) -> None:
    folder = workloads.folder("1000-streams", 200)
    with repeated(folder, 10) as source:
        report("1,000 Parquet streams, 2 GB", destination.write(folder, PARQUET, source=source))
        if os.geteuid() != 0:
            return print("The run under a memory limit needs root, and was left out.")
        with memory_limit(256) as wrapper:
            report("the same, limited to 256 MiB", destination.write(folder, PARQUET, source=source, wrapper=wrapper))


def states(destination: Destination) -> None:
    folder = workloads.folder("all-states", 27)
    count = int((folder / "rows").read_text())
    for times in (1, 10, 30):
        with repeated(folder, times) as source:
            report(f"{count * times:,} states", destination.write(folder, PARQUET, source=source))


def odd_values(destination: Destination) -> None:
    for format in (PARQUET, "avro-snappy"):
        for name in ("invalid", "shuffled", "sparse"):
            clean, odd = workloads.folder("users", 200), workloads.folder(name, 200)
            pairs = [(destination.write(clean, format), destination.write(odd, format)) for _ in range(5)]
            ratio = statistics.median(odd.seconds / clean.seconds for clean, odd in pairs)
            report(f"{format}, {name}", pairs[0][1], f"{ratio:.2f} times a clean stream")


def slow_link(destination: Destination) -> None:
    folder = workloads.folder("users", 400)
    with repeated(folder, 3) as source:
        run = Destination(destination.binary, Bucket(rate=25e6, latency=0.05)).write(folder, "jsonl", source=source)
    report("25 MB/s and 50 ms a connection", run, f"{run.stored_bytes / 1e6 / run.seconds:.0f} MB/s stored")


def start_up(destination: Destination) -> None:
    def spec() -> float:
        start = time.perf_counter()
        subprocess.run([destination.binary, "spec"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    print(f"| spec | {statistics.median(spec() for _ in range(21)) * 1000:.1f} ms |")
    folder = workloads.folder("users", 1)
    source = ["sh", "-c", 'head -n 10 "$0"; tail -n 1 "$0"', str(folder / "messages.jsonl")]
    for format in MAIN_FORMATS:
        seconds = statistics.median(destination.write(folder, format, source=source).seconds for _ in range(21))
        print(f"| ten rows, {format} | {seconds * 1000:.1f} ms |")


def sockets(destination: Destination) -> None:
    """Both ways carry the same records, with the partition ids that sockets need, and no states."""
    folder = workloads.folder("users", 400)
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name) / str(number) for number in range(4)]
        whole = Path(name) / "whole"
        with ExitStack() as stack, (folder / "messages.jsonl").open("rb") as lines:
            *shares, everything = [stack.enter_context(file.open("wb")) for file in [*files, whole]]
            for number, line in enumerate(lines):
                if line.startswith(b'{"type":"RECORD"'):
                    line = line[:-3] + b',"partition_id":"p%d"}}\n' % (number % 4)
                    shares[number % 4].write(line)
                    everything.write(line)
                elif line.startswith(b'{"type":"TRACE"'):
                    for file in [*shares, everything]:
                        file.write(line)
        os.sync()
        for format in ("jsonl", "jsonl.gz", PARQUET):
            write = destination.write
            pairs = [
                (write(folder, format, source=["cat", whole]), write(folder, format, sockets=files)) for _ in range(5)
            ]
            ratio = statistics.median(piped.seconds / socketed.seconds for piped, socketed in pairs)
            report(f"four sockets, {format}", pairs[0][1], f"{ratio:.2f} times as fast as stdin")


def socket_shares(folder: Path) -> dict[str, list[Path]]:
    """The folder's records and statuses for two sockets, by serialization. They are kept, being slow to make."""
    shares = {name: [folder / f"{name}.{number}" for number in range(2)] for name in ("JSONL", "PROTOBUF")}
    if (folder / "shared").exists():
        return shares
    schemas = json.loads((folder / "catalog.json").read_text())["streams"][0]["stream"]["json_schema"]["properties"]
    names = in_slot_order(schemas)
    with ExitStack() as stack, (folder / "messages.jsonl").open("rb") as lines:
        texts, frames = ([stack.enter_context(file.open("wb")) for file in files] for files in shares.values())
        for number, message in enumerate(map(json.loads, lines)):
            if record := message.get("record"):
                record["partition_id"] = f"p{number % 2}"
                texts[number % 2].write(workloads.line(message))
                data = record.pop("data")
                record["values"] = [wire_value(schemas[name], data[name]) for name in names]
                frames[number % 2].write(frame(record=record))
            elif "trace" in message:
                texts[0].write(workloads.line(message))
                frames[0].write(frame(json=json.dumps(message)))
    (folder / "shared").touch()
    return shares


def protobuf(destination: Destination) -> None:
    for name in ("users", "orders"):
        folder = workloads.folder(name, 200)
        shares = socket_shares(folder).items()
        for format in (PARQUET, "avro-snappy", "jsonl.gz", "csv.gz", "flat-csv.gz"):
            write = partial(destination.write, folder, format)
            pairs = [[write(sockets=files, serialization=kind) for kind, files in shares] for _ in range(7)]
            ratio = statistics.median(lines.seconds / frames.seconds for lines, frames in pairs)
            report(f"protobuf, {name}, {format}", pairs[0][1], f"{ratio:.2f} times as fast as JSONL sockets")


def beside_duckdb(label: str, ours: Run, theirs: Callable[[], tuple[float, int]]) -> None:
    seconds = statistics.median(theirs()[0] for _ in range(3))
    report(label, ours, f"{seconds / ours.seconds:.2f} times as fast as DuckDB")


def partitions(destination: Destination) -> None:
    folder = workloads.folder("days", 400)
    ours = median(lambda: destination.write(folder, PARQUET, {"gcs_path_format": "day=${FIELD:day:%Y-%m-%d}/"}))
    beside_duckdb(
        "365 days in random order", ours, partial(run_peer, "duckdb-by-day", PARQUET, folder, destination.bucket)
    )


def interleaved(destination: Destination) -> None:
    """Here the peer also writes a file for each stream."""
    folder = workloads.folder("200-streams", 200)
    for format in ("jsonl", "csv", PARQUET):
        theirs = partial(run_peer, "duckdb-by-stream", format, folder, destination.bucket)
        beside_duckdb(f"200 streams, {format}", median(partial(destination.write, folder, format)), theirs)


def many_partitions(destination: Destination) -> None:
    folder = workloads.folder("users", 200)
    source = ["sh", "-c", 'grep -m 100000 RECORD "$0"; tail -n 1 "$0"', str(folder / "messages.jsonl")]
    report(
        "100,000 partitions", destination.write(folder, PARQUET, {"gcs_path_format": "id=${FIELD:id}/"}, source=source)
    )


def overwrite(destination: Destination) -> None:
    folder = workloads.folder("users", 1)
    catalog = json.loads((folder / "catalog.json").read_text())
    catalog["streams"][0] |= {"generation_id": 2, "minimum_generation_id": 2}
    old_keys = [f"lake/2020/{part}.parquet" for part in range(20_000)]
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "catalog.json").write_text(json.dumps(catalog))
        source: list[str | Path] = ["cat", folder / "messages.jsonl"]
        run = destination.write(Path(name), PARQUET, {"gcs_path_format": "${YEAR}/"}, source=source, old_keys=old_keys)
    report("an overwrite of 20,000 objects", run, f"{destination.bucket.requests.total():,} requests")


# Stands in for the C library's function, so that the program sees more cores than the machine has.
SHOW_CORES = """
#include <string.h>
int sched_getaffinity(int pid, size_t size, char *mask) {
    memset(mask, 0, size);
    memset(mask, 255, CORES / 8);
    return 0;
}
"""


def many_cores(destination: Destination) -> None:
    """The link is slow, so that every stage's share of the memory fills up."""
    destination = Destination(destination.binary, Bucket(rate=10e6, latency=0.05))
    for cores in (64, 192):
        with tempfile.TemporaryDirectory() as name:
            library = f"{name}/cores.so"
            compiler = ["cc", "-shared", "-fPIC", f"-DCORES={cores}", "-xc", "-o", library, "-"]
            subprocess.run(compiler, input=SHOW_CORES, text=True, check=True)
            for workload, format in itertools.product(["users", "tickets"], [PARQUET, "jsonl.gz"]):
                with repeated(workloads.folder(workload, 400), 2) as source:
                    wrapper = ["env", f"LD_PRELOAD={library}"]
                    run = destination.write(workloads.folder(workload, 400), format, source=source, wrapper=wrapper)
                report(f"{workload}, {format}, shown {cores} cores", run)


STAGED = [
    *itertools.product(["users", "orders", "tickets"], [400], MAIN_FORMATS),
    *itertools.product(["escapes"], [200], ["parquet-snappy"]),
    *itertools.product(["200-streams"], [200], MAIN_FORMATS),
]


def stages(destination: Destination) -> None:
    """Each stage's share of the CPU time, by Linux perf, and the time that no converter could go below."""
    if not shutil.which("perf"):
        return print("The stages need perf, and were left out.")
    print("| Workload, format | Input | Sequencer | Encode | Upload | Codec alone | Floor | Ours |")
    for name, megabytes, format in STAGED:
        folder = workloads.folder(name, megabytes)
        with tempfile.TemporaryDirectory() as scratch:
            samples, cat_time = f"{scratch}/samples", Path(scratch) / "cat"
            source: list[str | Path] = [
                "/usr/bin/time",
                "-f",
                "%U %S",
                "-o",
                cat_time,
                "cat",
                folder / "messages.jsonl",
            ]
            plain = destination.write(folder, format)
            server_before = time.process_time()
            perf = ["perf", "record", "--quiet", "--event", "cpu-clock", "--freq", "1000", "--output", samples]
            destination.write(folder, format, source=source, wrapper=perf)
            outside = time.process_time() - server_before + sum(map(float, cat_time.read_text().split()))
            lines = subprocess.check_output(
                ["perf", "script", "-i", samples, "-F", "comm,ip,sym"], text=True
            ).splitlines()
        seconds = {thread: sum(line.split()[0] == thread for line in lines) / 1000 for thread in THREADS}
        codec = sum(any(name in line for name in ("snap::", "sirocco::", "format::lz::")) for line in lines) / 1000
        shares = " | ".join(f"{part / sum(seconds.values()):.0%}" for part in (*seconds.values(), codec))
        floor = (outside + seconds["input"] + seconds["upload"] + codec) / len(os.sched_getaffinity(0))
        print(f"| {name}, {format} | {shares} | {floor:.2f} s | {plain.seconds:.2f} s |", flush=True)


def main() -> None:
    cases = [size, streams, states, odd_values, slow_link, start_up, sockets, protobuf, partitions]
    cases += [interleaved, many_partitions, overwrite, many_cores, shapes, containers, stages]
    by_name = {case.__name__.replace("_", "-"): case for case in cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--cases", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--plain", action="store_true", help="use a bucket with no TLS and no delay")
    args = parser.parse_args()
    for name in args.cases:
        by_name[name](Destination(args.binary, Bucket() if args.plain else real_link()))


if __name__ == "__main__":
    main()
