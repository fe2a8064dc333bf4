"""Times the destination beside the fastest of DuckDB, ClickHouse and Polars, in turn, on the same messages."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import peers
import workloads
from runner import FORMATS, MAIN_FORMATS, Destination
from server import BUCKET, Bucket, real_link

# Peers write to memory where the machine allows it, so that no disk slows them down.
SCRATCH = "/dev/shm" if Path("/dev/shm").is_dir() else None
PEER_CONNECTIONS = 16


def send(bucket: Bucket, files: list[Path]) -> None:
    connection = bucket.connect()
    for path in files:
        connection.request("PUT", f"/{BUCKET}/peer", headers={"Content-Length": str(path.stat().st_size)})
        with path.open("rb") as file:
            if bucket.tls:
                # Under TLS, `sendfile` falls back to writes of 8 KiB.
                for piece in iter(partial(file.read, 1 << 20), b""):
                    connection.sock.sendall(piece)
            else:
                connection.sock.sendfile(file)
        with connection.getresponse() as response:
            if response.read() or response.status != 200:
                sys.exit("the peer's upload failed")


def run_peer(peer: str, format: str, folder: Path, bucket: Bucket) -> tuple[float, int]:
    """Converts the messages and sends each file in one unchecked request. Returns seconds and bytes."""
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        output = Path(scratch) / f"out.{format}"
        seconds = float(subprocess.check_output([sys.executable, peers.__file__, peer, format, folder, output]))
        files = [file for file in Path(scratch).rglob("*") if file.is_file()]
        start = time.perf_counter()
        with ThreadPoolExecutor(PEER_CONNECTIONS) as pool:
            list(pool.map(partial(send, bucket), [files[n::PEER_CONNECTIONS] for n in range(PEER_CONNECTIONS)]))
        return seconds + time.perf_counter() - start, sum(file.stat().st_size for file in files)


def compare(destination: Destination, format: str, name: str, folder: Path, runs: int) -> float:
    tried = {peer: run_peer(peer, format, folder, destination.bucket) for peer in peers.able_to_write(format)}
    best = min(tried, key=lambda peer: tried[peer])
    pairs = [(destination.write(folder, format), tried[best])]
    while len(pairs) < runs:
        pairs.append((destination.write(folder, format), run_peer(best, format, folder, destination.bucket)))
    ratio = statistics.median(peer[0] / ours.seconds for ours, peer in pairs)
    rate = (folder / "messages.jsonl").stat().st_size / 1e6 / statistics.median(ours.seconds for ours, _ in pairs)
    size, peak = pairs[0][0].stored_bytes / tried[best][1], max(ours.peak_mib for ours, _ in pairs)
    print(f"| {name} | {format} | {rate:.0f} | {best} | {ratio:.2f} | {size:.2f} | {peak:.0f} |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--workloads", nargs="+", choices=workloads.WORKLOADS, default=["users", "orders", "tickets"])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(MAIN_FORMATS))
    parser.add_argument("--mb", type=int, default=400)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--plain", action="store_true", help="use a bucket with no TLS and no delay")
    args = parser.parse_args()
    destination = Destination(args.binary, Bucket() if args.plain else real_link())
    print("| Workload | Format | Input MB/s | Fastest peer | Times faster | Size / peer's | Peak MiB |")
    print("|---|---|---|---|---|---|---|")
    ratios = [
        compare(destination, format, name, workloads.folder(name, args.mb), args.runs)
        for name in args.workloads
        for format in args.formats
    ]
    print(f"Worst {min(ratios):.2f}, geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
