"""The benchmarks' bucket, keeping what it is sent, since a table reads its own files."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote

import google_crc32c
from server import BUCKET, Blob, Bucket, Handler, Reply


@dataclass
class Part(Blob):
    data: bytes


class KeepingBucket(Bucket):
    def __init__(self, latency: float = 0) -> None:
        super().__init__(latency=latency)
        self.RequestHandlerClass = KeepingHandler
        self.contents: dict[str, bytes] = {}

    def clear(self) -> None:
        self.objects, self.contents = {}, {}


class KeepingHandler(Handler):
    server: KeepingBucket

    def receive(self) -> Blob:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        return Part(len(data), google_crc32c.value(data), data)

    def act(self, key: str, query: dict[str, str], body: Blob) -> Reply:
        parts = [body] if self.command == "PUT" and "uploadId" not in query else []
        if self.command == "POST" and "uploadId" in query:
            parts = [part for _, part in sorted(self.server.uploads[query["uploadId"]].items())]
        if parts:
            self.server.contents[key] = b"".join(part.data for part in parts if isinstance(part, Part))
        return super().act(key, query, body)

    def listing(self, query: dict[str, str]) -> str:
        """Every object is new, so that none is taken for an orphan."""
        return super().listing(query).replace("2026-01-01", f"{datetime.now(UTC):%Y-%m-%d}")

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        key = unquote(path).removeprefix(f"/{BUCKET}/")
        if key not in self.server.objects or parse_qsl(query):
            return self.answer()
        time.sleep(self.server.latency)
        data, headers = memoryview(self.server.contents[key]), self.server.objects[key].headers()
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("range", "")):
            size, data = len(data), data[int(asked[1]) : int(asked[2]) + 1]
            headers["Content-Range"] = f"bytes {asked[1]}-{int(asked[1]) + len(data) - 1}/{size}"
        self.send_response(206 if asked else 200)
        for name, value in {"Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
