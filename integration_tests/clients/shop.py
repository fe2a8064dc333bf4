"""A shop's API on loopback, and the config with which Airbyte's declarative source reads it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from lake import Json

SOURCE = "source-declarative-manifest"
PAGE_SIZE = 10


class Shop(ThreadingHTTPServer):
    """`items` is read in full each time, and `orders` from the time of its last order."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.rows: dict[str, list[Json]] = {"items": [], "orders": []}
        self.columns: Json = {"id": {"type": "integer"}, "at": {"type": "integer"}}
        # The stream and the offset at which the API answers 403.
        self.fails_at: tuple[str, int] | None = None
        # A refresh token works only once.
        self.logins = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def stock(self, stream: str, count: int, **fields: Any) -> None:
        self.rows[stream] = [{"id": id, "at": 1_700_000_000 + id, **fields} for id in range(count)]

    def source_config(self, streams: tuple[str, ...] = ("items", "orders"), logs_in: bool = False) -> Json:
        manifest = {
            "version": "6.0.0",
            "type": "DeclarativeSource",
            "check": {"type": "CheckStream", "stream_names": ["items"]},
            "streams": [self.stream(name, logs_in) for name in streams],
            "spec": {"type": "Spec", "connection_specification": {"type": "object", "properties": {}}},
        }
        return {"__injected_declarative_manifest": manifest, "credentials": {"refresh_token": f"refresh-{self.logins}"}}

    def stream(self, name: str, logs_in: bool) -> Json:
        def parameter(field: str) -> Json:
            return {"type": "RequestOption", "inject_into": "request_parameter", "field_name": field}

        url = f"http://127.0.0.1:{self.server_port}"
        login = {
            "type": "OAuthAuthenticator",
            "token_refresh_endpoint": f"{url}/token",
            "client_id": "client",
            "client_secret": "secret",
            "refresh_token_updater": {},
        }
        cursor = {
            "type": "DatetimeBasedCursor",
            "cursor_field": "at",
            "datetime_format": "%s",
            "start_datetime": "1600000000",
            "start_time_option": parameter("after"),
        }
        requester = {"type": "HttpRequester", "url_base": url, "path": name}
        return {
            "type": "DeclarativeStream",
            "name": name,
            "schema_loader": {"type": "InlineSchemaLoader", "schema": {"type": "object", "properties": self.columns}},
            "retriever": {
                "type": "SimpleRetriever",
                "requester": requester | ({"authenticator": login} if logs_in else {}),
                "record_selector": {
                    "type": "RecordSelector",
                    "extractor": {"type": "DpathExtractor", "field_path": []},
                },
                "paginator": {
                    "type": "DefaultPaginator",
                    "page_token_option": parameter("offset"),
                    "pagination_strategy": {"type": "OffsetIncrement", "page_size": PAGE_SIZE},
                },
            },
            **({"incremental_sync": cursor} if name == "orders" else {}),
        }


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        stream, query = url.path.strip("/"), {name: int(value) for name, value in parse_qsl(url.query)}
        offset = query.get("offset", 0)
        if self.server.fails_at == (stream, offset):
            return self.reply(403, {"message": "Forbidden"})
        rows = [row for row in self.server.rows[stream] if row["at"] > query.get("after", 0)]
        self.reply(200, rows[offset : offset + PAGE_SIZE])

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if form["refresh_token"] != f"refresh-{self.server.logins}":
            return self.reply(400, {"error": "invalid_grant"})
        self.server.logins += 1
        self.reply(200, {"access_token": "access", "expires_in": 0, "refresh_token": f"refresh-{self.server.logins}"})

    def reply(self, status: int, body: Any) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass
