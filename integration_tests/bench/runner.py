"""Runs the destination as users do, on a pipe or on sockets, and measures the whole process."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from server import BUCKET, Blob, Bucket

Settings = dict[str, object]
PLAIN: Settings = {"compression": {"compression_type": "No Compression"}}
FLAT: Settings = {"flattening": "Root level flattening"}
MAIN_FORMATS: dict[str, Settings] = {
    "jsonl": {"format_type": "JSONL", **PLAIN},
    "jsonl.gz": {"format_type": "JSONL"},
    "csv": {"format_type": "CSV", **PLAIN},
    "csv.gz": {"format_type": "CSV"},
    "parquet-snappy": {"format_type": "Parquet", "compression_codec": "SNAPPY"},
    "avro-snappy": {"format_type": "Avro", "compression_codec": {"codec": "snappy"}},
}
FORMATS: dict[str, Settings] = {
    **MAIN_FORMATS,
    "flat-csv": {"format_type": "CSV", **FLAT, **PLAIN},
    "flat-csv.gz": {"format_type": "CSV", **FLAT},
    "parquet-none": {"format_type": "Parquet"},
    "parquet-gzip": {"format_type": "Parquet", "compression_codec": "GZIP"},
    "parquet-zstd": {"format_type": "Parquet", "compression_codec": "ZSTD"},
    "parquet-lz4": {"format_type": "Parquet", "compression_codec": "LZ4_RAW"},
    "parquet-brotli": {"format_type": "Parquet", "compression_codec": "BROTLI"},
    "avro-none": {"format_type": "Avro"},
    "avro-deflate": {"format_type": "Avro", "compression_codec": {"codec": "Deflate", "compression_level": 6}},
    "avro-zstd": {"format_type": "Avro", "compression_codec": {"codec": "zstandard"}},
}


def base_config(bucket: Bucket) -> Settings:
    return {
        "gcs_bucket_name": BUCKET,
        "gcs_bucket_path": "lake",
        "gcs_endpoint": bucket.endpoint,
        "credential": {"credential_type": "HMAC_KEY", "hmac_key_access_id": "bench", "hmac_key_secret": "bench"},
    }


@dataclass
class Run:
    seconds: float
    peak_mib: float
    stored_bytes: int
    objects: int


@dataclass
class Destination:
    binary: str
    bucket: Bucket

    def write(
        self,
        folder: Path,
        format: str,
        settings: Settings | None = None,
        *,
        source: Sequence[str | Path] = (),
        sockets: Sequence[Path] = (),
        serialization: str = "JSONL",
        wrapper: Sequence[str] = (),
        old_keys: Sequence[str] = (),
        refusal: bytes | None = None,
    ) -> Run:
        """The input is the folder's messages, or what `source` prints, or one file for each of `sockets`.

        With a `refusal`, the run must fail and print that text.
        """
        config = base_config(self.bucket) | {"format": FORMATS[format], **(settings or {})}
        env = {"PATH": os.environ["PATH"], **self.bucket.env}
        self.bucket.objects = dict.fromkeys(old_keys, Blob(1, 0))
        self.bucket.requests.clear()
        with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
            scratch = Path(name)
            (scratch / "config.json").write_text(json.dumps(config))
            paths = [str(scratch / f"{number}.sock") for number in range(len(sockets))]
            if sockets:
                env |= {"DATA_CHANNEL_MEDIUM": "SOCKET", "DATA_CHANNEL_SOCKET_PATHS": ",".join(paths)}
                env["DATA_CHANNEL_FORMAT"] = serialization
            for path, file in zip(paths, sockets, strict=True):
                pool.submit(feed, socket.create_server(path, family=socket.AF_UNIX), file)
            command: list[str | Path] = [*wrapper, "/usr/bin/time", "-f", "%M", "-o", scratch / "peak", self.binary]
            command += ["write", "--config", scratch / "config.json", "--catalog", folder / "catalog.json"]
            producer = ["true"] if sockets else source or ["cat", str(folder / "messages.jsonl")]
            start = time.perf_counter()
            with subprocess.Popen(producer, stdout=subprocess.PIPE) as pipe, (scratch / "out").open("wb") as out:
                code = subprocess.run(command, stdin=pipe.stdout, stdout=out, env=env, check=False).returncode
            seconds = time.perf_counter() - start
            printed = (scratch / "out").read_bytes()
            if not (code == 1 and refusal in printed if refusal else code == 0 and self.bucket.objects):
                sys.exit(f"the destination ended with code {code}: {printed[-800:]!r}")
            peak = int((scratch / "peak").read_text().split()[-1]) / 1024
        return Run(seconds, peak, self.bucket.stored_bytes(), len(self.bucket.objects))


def feed(listener: socket.socket, file: Path) -> None:
    listener.settimeout(30)
    with listener, listener.accept()[0] as connection, file.open("rb") as messages:
        connection.sendfile(messages)
