"""Serves the files of a folder as a loopback bucket, with CRC32C where GCS gives one."""

import asyncio
import bisect
import threading
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import google_crc32c
from server import BUCKET, Blob, tag

PAGE = 1000


def describe(path: Path) -> Blob:
    crc = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            crc = google_crc32c.extend(crc, piece)
    return Blob(path.stat().st_size, crc)


class Shelf:
    """One thread serves every connection, so that hundreds of waiting requests cost little."""

    def __init__(self, files: list[Path], latency: float = 0) -> None:
        self.files = {path.name: (path, describe(path)) for path in files}
        self.names = sorted(self.files)
        self.latency = latency
        loop = asyncio.new_event_loop()
        self.server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", backlog=1024))
        self.address = f"127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                method, target, _ = request.split()
                await asyncio.sleep(self.latency)
                await self.answer(writer, method, target, dict(line.split(": ", 1) for line in lines))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def answer(self, writer: asyncio.StreamWriter, method: str, target: str, headers: dict[str, str]) -> None:
        def begin(status: int, length: int, extra: dict[str, str]) -> None:
            lines = "".join(f"{name}: {value}\r\n" for name, value in extra.items())
            writer.write(f"HTTP/1.1 {status} OK\r\nContent-Length: {length}\r\n{lines}\r\n".encode())

        path, _, query = target.partition("?")
        name = unquote(path).removeprefix(f"/{BUCKET}").removeprefix("/")
        if not name:
            page = self.listing(dict(parse_qsl(query)).get("continuation-token", "")).encode()
            begin(200, len(page), {})
            return writer.write(page)
        file, blob = self.files[name]
        first, last = map(int, headers.get("range", f"bytes=0-{blob.size - 1}").removeprefix("bytes=").split("-"))
        begin(206 if "range" in headers else 200, last + 1 - first, {} if "range" in headers else blob.headers())
        if method == "GET":
            with file.open("rb") as content:
                await asyncio.get_running_loop().sendfile(writer.transport, content, first, last + 1 - first)

    def listing(self, after: str) -> str:
        start = bisect.bisect_right(self.names, after)
        page, has_more = self.names[start : start + PAGE], start + PAGE < len(self.names)
        text = tag("IsTruncated", str(has_more).lower()) + (tag("NextContinuationToken", page[-1]) if has_more else "")
        for name in page:
            details = tag("Size", str(self.files[name][1].size)) + tag("LastModified", "2026-01-01T00:00:00.000Z")
            text += tag("Contents", tag("Key", name) + tag("Generation", "1") + details)
        return tag("ListBucketResult", text)
