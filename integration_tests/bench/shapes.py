"""Input of extreme shapes, each at one size and at ten times that. It fails if a run passes the promised memory."""

import itertools
import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner import FORMATS, Destination, Run, Settings
from workloads import line

Schema = dict[str, object]
STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
PARQUET = "parquet-none"


@dataclass
class Shape:
    label: str
    # The root schema of each stream.
    schemas: list[Schema]
    # The records go to the streams in turn. They are sent `times` over, and then ten times as often.
    records: list[Schema]
    times: int = 1
    format: str = PARQUET
    options: Settings = field(default_factory=dict)
    refusal: bytes | None = None


def table(count: int, kind: Schema = STRING) -> Schema:
    return {"properties": {f"column_{number}": kind for number in range(count)}}


def one_value_each(columns: int) -> list[Schema]:
    return [{f"column_{number * 7 % columns}": "v"} for number in range(10_000)]


def with_list_of(items: Schema) -> list[Schema]:
    return [{"properties": {"list": {"type": "array", "items": items}}}]


def branching_references() -> Schema:
    levels = [{"properties": dict.fromkeys("ab", {"$ref": f"#/levels/{depth + 1}"})} for depth in range(30)]
    return {"properties": {"tree": {"$ref": "#/levels/0"}}, "levels": levels}


def all_shapes() -> Iterator[Shape]:
    small_groups: Settings = {"block_size_mb": 1}
    yield Shape("500 sparse columns, 1 MB row groups", [table(500)], one_value_each(500), 25, options=small_groups)
    yield Shape("2,000 sparse columns", [table(2000)], one_value_each(2000), 40)
    for format in (PARQUET, "avro-none", "flat-csv"):
        for columns, times in ((5000, 10), (20_000, 2)):
            yield Shape(
                f"{columns:,} sparse columns, {format}", [table(columns)], one_value_each(columns), times, format
            )
    empty, invalid = with_list_of(table(1000)), with_list_of(INTEGER)
    yield Shape("arrays of 5,000 empty objects of 1,000 fields", empty, [{"list": [{}] * 5000}], 20)
    yield Shape("arrays of 100,000 invalid items", invalid, [{"list": ["x"] * 100_000}], 20)
    yield Shape("an array of 200,000 such objects", empty, [{"list": [{}] * 200_000}], refusal=b"Line 1 ")
    yield Shape("an array of 2 million invalid items", invalid, [{"list": ["x"] * 2_000_000}], refusal=b"Line 1 ")
    yield Shape("5,000 streams of 200 columns", [table(200, INTEGER)] * 5000, [{"column_7": 7}] * 5000)
    yield Shape("50 streams of branching references", [branching_references()] * 50, [{}] * 50)
    yield Shape("a null struct of 20,000 columns", [branching_references()], [{}] * 1000, 10)


def measure(destination: Destination, shape: Shape, times: int) -> Run:
    names = [f"s{number}" for number in range(len(shape.schemas))]
    streams = [{"stream": {"name": name, "json_schema": it}} for name, it in zip(names, shape.schemas, strict=True)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "catalog.json").write_text(json.dumps({"streams": streams}))
        with (folder / "records").open("wb") as out:
            for number, data in enumerate(shape.records):
                out.write(line({"type": "RECORD", "record": {"stream": names[number % len(names)], "data": data}}))
        settings: Settings = {"format": FORMATS[shape.format] | shape.options}
        source: list[str | Path] = ["cat", *[folder / "records"] * times]
        return destination.write(folder, shape.format, settings, source=source, refusal=shape.refusal)


def shapes(destination: Destination) -> None:
    over = []
    for shape in all_shapes():
        runs = [measure(destination, shape, times) for times in (shape.times, 10 * shape.times)]
        figures = " | ".join(f"{run.seconds:.2f} s, {run.peak_mib:.0f} MiB" for run in runs)
        print(f"| {shape.label}{', refused' if shape.refusal else ''} | {figures} |", flush=True)
        if max(run.peak_mib for run in runs) > (256 if len(shape.schemas) == 1 else 512):
            over.append(shape.label)
    if over:
        sys.exit(f"past the promised memory: {'; '.join(over)}")


def long_lines(limit_mib: int) -> Iterator[Shape]:
    """Lines that are long, just under the container's cap, and over it. Their text does not compress."""
    formats = ("jsonl", "csv.gz", "avro-snappy", "parquet-snappy")
    for mebibytes, format in itertools.product((3, 20, limit_mib * 5 // 32, limit_mib // 5), formats):
        record: Schema = {"column_0": random.Random(1).randbytes(mebibytes << 19).hex()}
        shape = Shape(f"lines of {mebibytes} MiB, {format}", [table(1)], [record], max(5, 300 // mebibytes), format)
        yield replace(shape, refusal=b"Line 1 ") if mebibytes > limit_mib / 6 else shape
    short: Schema = {"column_0": random.Random(2).randbytes(1000).hex()}
    long: Schema = {"column_0": random.Random(1).randbytes(limit_mib * 5 // 32 << 19).hex()}
    yield Shape("a long line while 200 streams fill the budget", [table(1)] * 200, [short] * 100_000 + [long], 2)


def containers(destination: Destination) -> None:
    """Every shape, in the image that DESTINATION_IMAGE names, under a real memory limit. A run that is killed fails it."""
    if not (image := os.environ.get("DESTINATION_IMAGE")):
        return print("The containers need DESTINATION_IMAGE, podman and root, and were left out.")
    for limit in (256, 512):
        with tempfile.TemporaryDirectory() as name:
            script, files = Path(name) / "run", tempfile.gettempdir()
            podman = "podman --runtime runc run --rm -i --pull=never --network=host --ulimit nofile=1024:1024"
            podman += f" --ulimit nproc=1024:1024 --user 0 --memory {limit}m --memory-swap {limit}m -v {files}:{files}"
            script.write_text(f'#!/bin/sh\nexec {podman} -e SSL_CERT_FILE -e GCE_METADATA_HOST {image} "$@"\n')
            script.chmod(0o755)
            for shape in itertools.chain(long_lines(limit), all_shapes()):
                run = measure(replace(destination, binary=str(script)), shape, shape.times)
                outcome = "refused" if shape.refusal else "finished"
                print(f"| {shape.label} | {limit} MiB | {outcome} | {run.seconds:.2f} s |", flush=True)
