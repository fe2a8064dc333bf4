"""Times the mover beside rclone, and beside pigz followed by rclone, in turn, on the same files. Needs both on PATH."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import workloads
from runner import Run
from server import BUCKET, Blob, Bucket, Handler, Reply

MB = 1_000_000
LINKS = {"loopback": (0.0, 0.0), "slow": (25.0 * MB, 0.05)}


@dataclass
class Case:
    count: int
    size: int
    gzip: bool = False
    allows_parts: bool = True


CASES = {
    "large": Case(3, 400 * MB),
    "small": Case(2000, 16_000),
    "gzip": Case(3, 200 * MB, gzip=True),
}
# Only the mover's memory is of interest here.
EXTREMES = {
    "100,000 of 100 B": (Case(100_000, 100), "loopback"),
    "One of 5 GB, in parts": (Case(1, 5000 * MB), "loopback"),
    "One of 5 GB, in one request": (Case(1, 5000 * MB, allows_parts=False), "loopback"),
    "30 of 40 MB, gzip, in parts": (Case(30, 40 * MB, gzip=True), "slow"),
    "30 of 40 MB, gzip, one request each": (Case(30, 40 * MB, gzip=True, allows_parts=False), "slow"),
}


class RefusesParts(Handler):
    def act(self, key: str, query: dict[str, str], body: Blob) -> Reply:
        return (403, {}, "") if "uploads" in query else super().act(key, query, body)


def fill(folder: Path, case: Case, content: bytes) -> None:
    """Repeats `content`, which is far longer than gzip's window."""
    folder.mkdir()
    for number in range(case.count):
        with (folder / f"table.{number}.dkt").open("wb") as file:
            for start in range(0, case.size, len(content)):
                file.write(content[: case.size - start])
    (folder / "DATA.DONE").touch()


@dataclass
class Bench:
    binary: str
    bucket: Bucket
    scratch: Path
    case: Case

    def measure(self, command: Sequence[str | Path]) -> Run:
        address = self.bucket.endpoint.removeprefix("http://")
        env = {"PATH": os.environ["PATH"], "GCE_METADATA_HOST": address, "AWS_EC2_METADATA_DISABLED": "true"}
        self.bucket.objects.clear()
        start = time.perf_counter()
        subprocess.run(["/usr/bin/time", "-f", "%M", "-o", "peak", *command], cwd=self.scratch, env=env, check=True)
        seconds, peak = time.perf_counter() - start, int((self.scratch / "peak").read_text()) / 1024
        stored = self.bucket.stored_bytes()
        is_whole = self.case.gzip or stored == self.case.count * self.case.size
        if len(self.bucket.objects) != self.case.count + 1 or not is_whole:
            sys.exit(f"{command[0]} did not store every file")
        return Run(seconds, peak, stored, len(self.bucket.objects))

    def mover(self, threads: int) -> Run:
        settings = {
            "gcsBucket": BUCKET,
            "gcsEndpoint": self.bucket.endpoint,
            "hmacAccessId": "bench",
            "hmacSecret": "bench",
            "dataDirectory": "data",
            "logFile": "mover.log",
            "removeFiles": False,
            "gzipFiles": self.case.gzip,
            "maxThreads": threads or "",
        }
        (self.scratch / "mover.cfg").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        return self.measure([self.binary, "mover.cfg"])

    def peer(self, level: int) -> Run:
        remote = "type = s3\nprovider = GCS\naccess_key_id = bench\nsecret_access_key = bench\n"
        remote += f"endpoint = {self.bucket.endpoint}\nuse_multipart_etag = false\nno_check_bucket = true\n"
        (self.scratch / "rclone.conf").write_text(f"[gcs]\n{remote}")
        copy = f"rclone copy --config rclone.conf --transfers 10 {'packed' if self.case.gzip else 'data'} gcs:{BUCKET}"
        shutil.rmtree(self.scratch / "packed", ignore_errors=True)
        pack = f'mkdir packed; for file in data/*; do pigz -{level} < "$file" > "packed/${{file#data/}}.gz"; done; '
        return self.measure(["sh", "-ec", pack + copy if self.case.gzip else copy])


@contextmanager
def files(binary: str, case: Case, content: bytes, link: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch, Bucket(*LINKS[link]) as bucket:
        if not case.allows_parts:
            bucket.RequestHandlerClass = RefusesParts
        fill(Path(scratch) / "data", case, content)
        yield Bench(binary, bucket, Path(scratch), case)
        bucket.shutdown()


def compare(bench: Bench, label: str, args: argparse.Namespace) -> None:
    rounds = [(bench.peer(args.level), [bench.mover(count) for count in args.threads]) for _ in range(args.runs)]
    for index, threads in enumerate(args.threads):
        pairs = [(ours[index], peer) for peer, ours in rounds]
        seconds, peer_seconds = (statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1))
        ratio = statistics.median(peer.seconds / ours.seconds for ours, peer in pairs)
        size, peak = pairs[0][0].stored_bytes / pairs[0][1].stored_bytes, max(ours.peak_mib for ours, _ in pairs)
        figures = f"{seconds:.2f} | {peer_seconds:.2f} | {ratio:.2f} | {size:.2f} | {peak:.0f}"
        print(f"| {label} | {threads} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--links", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--threads", nargs="+", type=int, default=[0], help="values of maxThreads; 0 leaves it unset")
    parser.add_argument("--level", type=int, default=1, help="pigz's level; 1 is its fastest, 6 its default")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="measure peak memory on extreme folders instead")
    args = parser.parse_args()
    binary = str(Path(args.binary).resolve())
    if args.memory:
        print("| Files | Link | Peak MiB |\n|---|---|---|")
        for name, (case, link) in EXTREMES.items():
            # Bytes that gzip cannot shrink fill its buffers most.
            with files(binary, case, random.Random(1).randbytes(8 * MB), link) as bench:
                print(f"| {name} | {link} | {bench.mover(0).peak_mib:.0f} |", flush=True)
        return
    if missing := [tool for tool in ("rclone", "pigz") if not shutil.which(tool)]:
        sys.exit(f"Install {' and '.join(missing)} first: conda-forge has both.")
    rows = (workloads.folder("orders", 20) / "messages.jsonl").read_bytes()
    print("| Files | Link | maxThreads | Mover s | Peer s | Times faster | Size / peer's | Peak MiB |")
    print("|---|---|---|---|---|---|---|---|")
    for name in args.cases:
        for link in args.links:
            with files(binary, CASES[name], rows, link) as bench:
                compare(bench, f"{name} | {link}", args)


if __name__ == "__main__":
    main()
