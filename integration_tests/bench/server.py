"""A loopback bucket for benchmarks. It checks digests as GCS does, but keeps only sizes and checksums."""

import base64
import bisect
import functools
import hashlib
import http.client
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import uuid
from collections import Counter
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

import google_crc32c

BUCKET = "bench"
Reply = tuple[int, dict[str, str], str]


@dataclass
class Blob:
    size: int
    crc: int

    def headers(self) -> dict[str, str]:
        crc = base64.b64encode(self.crc.to_bytes(4, "big")).decode()
        return {"ETag": f'"opaque-{self.crc}"', "x-goog-hash": f"crc32c={crc}", "x-goog-generation": "1"}


def times(a: int, b: int) -> int:
    """The product of two polynomials, modulo CRC32C's."""
    result = 0
    while a & 0xFFFFFFFF:
        if a & 0x80000000:
            result ^= b
        a, b = a << 1, (b >> 1) ^ (0x82F63B78 * (b & 1))
    return result


@functools.cache
def shift(size: int) -> int:
    """What moves a CRC past `size` further bytes."""
    if size < 2:
        return 1 << (31 - 8 * size)
    return times(shift(size // 2), shift(size - size // 2))


def joined(front: Blob, back: Blob) -> Blob:
    return Blob(front.size + back.size, times(shift(back.size), front.crc) ^ back.crc)


class Bucket(ThreadingHTTPServer):
    """`rate` is in bytes a second for each connection, and `latency` in seconds for each request."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, rate: float = 0, latency: float = 0, tls: bool = False) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.env = {"GCE_METADATA_HOST": f"127.0.0.1:{self.server_port}"}
        self.tls = self.make_certificate() if tls else None
        self.requests = Counter[str]()
        self.listed: list[str] = []
        self.rate, self.latency = rate, latency
        self.objects: dict[str, Blob] = {}
        self.uploads: dict[str, dict[int, Blob]] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def make_certificate(self) -> ssl.SSLContext:
        self.folder = tempfile.TemporaryDirectory()
        key, certificate = (Path(self.folder.name) / name for name in ("key.pem", "certificate.pem"))
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=bench"
        command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        self.env["SSL_CERT_FILE"] = str(certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        return context

    def get_request(self) -> tuple[socket.socket, object]:
        """The handshake is left to the connection's own thread."""
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that exits closes its connections without a TLS goodbye."""
        if not isinstance(sys.exception(), OSError):
            traceback.print_exc()

    def connect(self) -> http.client.HTTPConnection:
        if not self.tls:
            return http.client.HTTPConnection("127.0.0.1", self.server_port)
        context = ssl.create_default_context(cafile=self.env["SSL_CERT_FILE"])
        return http.client.HTTPSConnection("127.0.0.1", self.server_port, context=context)

    def stored_bytes(self) -> int:
        return sum(blob.size for blob in self.objects.values())


def real_link() -> Bucket:
    """Closer to a real bucket: TLS, and 30 ms for each request."""
    return Bucket(latency=0.03, tls=True)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Bucket

    def log_message(self, format: str, *args: object) -> None:
        pass

    def receive(self) -> Blob | None:
        """The body, or None if it does not match its Content-MD5."""
        size = left = int(self.headers.get("content-length", 0))
        claimed, md5, crc = self.headers.get("content-md5"), hashlib.md5(), 0
        while left and (piece := self.rfile.read(min(left, 1 << 20))):
            left -= len(piece)
            crc = google_crc32c.extend(crc, piece)
            if claimed:
                md5.update(piece)
        return None if left or (claimed and base64.b64decode(claimed) != md5.digest()) else Blob(size, crc)

    def answer(self) -> None:
        path, _, query = self.path.partition("?")
        key = unquote(path).removeprefix(f"/{BUCKET}").removeprefix("/")
        body = self.receive()
        self.server.requests[self.command] += 1
        if body is None:
            status, headers, text = 400, dict[str, str](), "<Error><Code>BadDigest</Code></Error>"
        else:
            status, headers, text = self.act(key, dict(parse_qsl(query, keep_blank_values=True)), body)
            time.sleep(self.server.latency + (body.size / self.server.rate if self.server.rate else 0))
        payload = text.encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(payload)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def act(self, key: str, query: dict[str, str], body: Blob) -> Reply:
        objects, uploads = self.server.objects, self.server.uploads
        match self.command, query:
            case "POST", {"uploads": _}:
                uploads[upload := uuid.uuid4().hex] = {}
                return 200, {}, tag("InitiateMultipartUploadResult", tag("UploadId", upload))
            case "PUT", {"uploadId": upload, "partNumber": number}:
                uploads[upload][int(number)] = body
                return 200, body.headers(), ""
            case "POST", {"uploadId": upload}:
                objects[key] = functools.reduce(joined, (part for _, part in sorted(uploads.pop(upload).items())))
                return 200, objects[key].headers(), tag("CompleteMultipartUploadResult", tag("Key", escape(key)))
            case "DELETE", _:
                uploads.pop(query["uploadId"], None) if "uploadId" in query else objects.pop(key, None)
                return 204, {}, ""
            case "PUT", _ if source := self.headers.get("x-goog-copy-source"):
                objects[key] = objects[unquote(source).removeprefix(f"{BUCKET}/")]
                return 200, objects[key].headers(), tag("CopyObjectResult", "")
            case "PUT", _ if key:
                objects[key] = body
                return 200, body.headers(), ""
            case "HEAD", _ if key in objects:
                size = {"Content-Length": str(objects[key].size), "Last-Modified": formatdate(usegmt=True)}
                return 200, objects[key].headers() | size, ""
            case "GET", _ if not key:
                return 200, {}, self.listing(query)
        return 404 if key else 200, {}, ""

    def listing(self, query: dict[str, str]) -> str:
        prefix, after = query.get("prefix", ""), query.get("continuation-token") or query.get("marker", "")
        objects = self.server.objects
        if not after:
            self.server.listed = sorted(objects.copy())
        first = bisect.bisect(self.server.listed, after) if after else bisect.bisect_left(self.server.listed, prefix)
        keys = self.server.listed[first : first + 1001]
        found = [(key, blob) for key in keys if key.startswith(prefix) and (blob := objects.get(key))]
        text = tag("IsTruncated", str(len(found) > 1000).lower())
        if len(found) > 1000:
            text += tag("NextContinuationToken", escape(found[999][0])) + tag("NextMarker", escape(found[999][0]))
        for key, blob in found[:1000]:
            details = tag("Size", str(blob.size)) + tag("LastModified", "2026-01-01T00:00:00.000Z")
            text += tag("Contents", tag("Key", escape(key)) + details)
        return tag("ListBucketResult", text)


def tag(name: str, inner: str) -> str:
    return f"<{name}>{inner}</{name}>"
