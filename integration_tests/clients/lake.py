"""A MinIO server on loopback, and a bucket in it that the destination writes to and the source reads."""

import io
import json
import os
import socket
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trustme
import urllib3
from minio import Minio
from rows import read_rows

Json = dict[str, Any]

PROJECT = Path(__file__).resolve().parents[2]
SAMPLE = PROJECT / "integration_tests/sample"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve()
DESTINATION = Path(os.environ.get("DESTINATION", TARGET / "release/destination-gcs")).resolve()
SOURCE = DESTINATION.with_name("source-gcs")
TABLES = DESTINATION.with_name("destination-gcs-iceberg")
ACCESS_ID, SECRET = "test-access-id", "test-secret"
TIMEOUT = 300
EMITTED_AT = 1772582400123

PARQUET: Json = {"format_type": "Parquet", "compression_codec": "SNAPPY"}
FORMATS: dict[str, Json] = {
    "jsonl": {"format_type": "JSONL"},
    "csv": {"format_type": "CSV"},
    "avro": {"format_type": "Avro", "compression_codec": {"codec": "snappy"}},
    "parquet": PARQUET,
}


@dataclass
class Server:
    address: str
    endpoint: str
    client: Minio


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_minio(folder: Path, authority: trustme.CA | None = None) -> Iterator[Server]:
    """Serves HTTPS when there is an authority to sign its certificate."""
    address = f"127.0.0.1:{free_port()}"
    endpoint = f"{'https' if authority else 'http'}://{address}"
    (certs := folder / "certs").mkdir()
    if authority:
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_pem.write_to_path(certs / "private.key")
        certificate.cert_chain_pems[0].write_to_path(certs / "public.crt")
    http = urllib3.PoolManager(
        ca_cert_data=authority.cert_pem.bytes().decode() if authority else None,
        retries=urllib3.Retry(total=60, backoff_factor=0.1, backoff_max=1, status_forcelist=[503]),
        timeout=TIMEOUT,
    )
    settings = {
        "MINIO_ROOT_USER": ACCESS_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    command = ["minio", "server", "--quiet", "--address", address, "--certs-dir", str(certs), str(folder / "data")]
    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            client = Minio(address, access_key=ACCESS_ID, secret_key=SECRET, secure=bool(authority), http_client=http)
            client.list_buckets()  # Retried until the server is up.
            yield Server(address, endpoint, client)
        finally:
            process.kill()


def configured_stream(stream: Json, mode: str = "append") -> Json:
    return {
        "stream": {"supported_sync_modes": ["full_refresh"], **stream},
        "sync_mode": "full_refresh",
        "destination_sync_mode": mode,
    }


def record_line(stream: str, data: Json) -> bytes:
    record = {"stream": stream, "emitted_at": EMITTED_AT, "data": data}
    return json.dumps({"type": "RECORD", "record": record}, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def messages(output: bytes, kind: str) -> list[Json]:
    return [message for message in map(json.loads, output.splitlines()) if message["type"] == kind]


class Lake:
    """A fresh bucket, and a folder for the files of one test."""

    def __init__(self, server: Server, folder: Path) -> None:
        self.server, self.folder, self.bucket = server, folder, uuid.uuid4().hex
        server.client.make_bucket(self.bucket)

    def config(self, format: Json = PARQUET, **settings: Any) -> Json:
        return {
            "gcs_bucket_name": self.bucket,
            "gcs_bucket_path": "lake",
            "gcs_endpoint": self.server.endpoint,
            "credential": {"credential_type": "HMAC_KEY", "hmac_key_access_id": ACCESS_ID, "hmac_key_secret": SECRET},
            "format": format,
            **settings,
        }

    def save(self, name: str, content: Json | list[Json]) -> str:
        """Returns the name, which commands that run in the folder can use."""
        (self.folder / name).write_text(json.dumps(content))
        return name

    def check_args(self, **settings: Any) -> list[str]:
        return ["check", "--config", self.save("config.json", self.config(**settings))]

    def write_args(self, streams: list[Json], **settings: Any) -> list[str]:
        config = self.save("config.json", self.config(**settings))
        return ["write", "--config", config, "--catalog", self.save("catalog.json", {"streams": streams})]

    def source_config(self, **settings: Any) -> Json:
        """For one stream, named `items`, which has these settings."""
        return {
            "bucket": self.bucket,
            "gcs_endpoint": self.server.endpoint,
            "credentials": {"auth_type": "HMAC", "hmac_key_access_id": ACCESS_ID, "hmac_key_secret": SECRET},
            "streams": [{"name": "items", "globs": ["in/**"], "format": {"filetype": "csv"}, **settings}],
        }

    def read_args(self, states: list[Json], **settings: Any) -> list[str]:
        """For an incremental read with the catalog that `discover` gives."""
        config = ["--config", self.save("source.json", self.source_config(**settings))]
        [message] = messages(self.run([SOURCE, "discover", *config]), "CATALOG")
        streams = [configured_stream(one) | {"sync_mode": "incremental"} for one in message["catalog"]["streams"]]
        catalog = self.save("catalog.json", {"streams": streams})
        return ["read", *config, "--catalog", catalog, "--state", self.save("state.json", states)]

    def put(self, key: str, content: bytes) -> None:
        self.server.client.put_object(self.bucket, key, io.BytesIO(content), len(content))

    def run(self, command: list[Any], **options: Any) -> bytes:
        """Runs a command that must succeed, and returns its output."""
        done = subprocess.run(command, cwd=self.folder, capture_output=True, timeout=TIMEOUT, **options)
        assert done.returncode == 0, (done.stdout[-2000:], done.stderr[-2000:])
        return done.stdout

    def write(self, properties: Json, rows: Iterable[Json], env: dict[str, str] | None = None, **settings: Any) -> None:
        """Syncs one stream, named `events`."""
        stream = configured_stream({"name": "events", "json_schema": {"type": "object", "properties": properties}})
        lines = b"".join(record_line("events", row) for row in rows)
        self.run([DESTINATION, *self.write_args([stream], **settings)], input=lines, env=env)

    def sync(self, source: list[Any], *options: str) -> Json:
        """Runs a source whose config is in `source.json`, and returns the summary."""
        files = ["--config", self.save("config.json", self.config()), "--source-config", "source.json"]
        command: list[Any] = [DESTINATION, "sync", *files, *options, "--", *source]
        done = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, timeout=TIMEOUT)
        summary = json.loads(done.stdout)
        assert done.returncode == (0 if summary["succeeded"] else 1)
        return summary

    def keys(self, prefix: str = "") -> list[str]:
        return [
            str(entry.object_name) for entry in self.server.client.list_objects(self.bucket, prefix, recursive=True)
        ]

    def download(self, stream: str = "events") -> list[Path]:
        """Copies a stream's objects into the folder, each under its key."""
        keys = self.keys(f"lake/{stream}/")
        for key in keys:
            self.server.client.fget_object(self.bucket, key, str(self.folder / key))
        return [self.folder / key for key in keys]

    def rows(self, stream: str) -> list[Json]:
        return read_rows(self.download(stream))

    def ids(self, stream: str) -> list[int]:
        return sorted(row["id"] for row in self.rows(stream))
