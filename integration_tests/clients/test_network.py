"""HTTPS with a private certificate authority, directly and through a proxy."""

import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from lake import DESTINATION, Lake, messages, run_minio
from rows import read_rows

AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def https_minio(tmp_path_factory):
    with run_minio(tmp_path_factory.mktemp("https-minio"), AUTHORITY) as server:
        yield server


@pytest.fixture
def lake(https_minio, tmp_path):
    return Lake(https_minio, tmp_path)


@pytest.fixture
def untrusting():
    """An environment with none of this machine's proxy or certificate settings."""
    return {"GCE_METADATA_HOST": os.environ["GCE_METADATA_HOST"]}


@pytest.fixture
def trusting(untrusting):
    with AUTHORITY.cert_pem.tempfile() as path:
        yield untrusting | {"SSL_CERT_FILE": path}


def relay(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def proxy(https_minio):
    """Its URL, and the addresses that it was asked for. Every tunnel leads to the test's own server."""
    asked = []
    host, port = https_minio.address.split(":")

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            with socket.create_connection((host, port)) as server:
                self.send_response(200)
                self.end_headers()
                threading.Thread(target=relay, args=(server, self.connection), daemon=True).start()
                relay(self.connection, server)

    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}", asked
        listener.shutdown()


def assert_a_row_is_stored(lake, env):
    lake.write({"id": {"type": "integer"}}, [{"id": 7}], env=env)
    assert [row["id"] for row in read_rows(lake.download())] == [7]


def test_ssl_cert_file_makes_a_private_authority_trusted(lake, trusting):
    assert_a_row_is_stored(lake, trusting)


def test_an_unknown_authority_is_refused_with_the_remedy(lake, untrusting):
    [message] = messages(lake.run([DESTINATION, *lake.check_args()], env=untrusting), "CONNECTION_STATUS")
    assert message["connectionStatus"]["status"] == "FAILED"
    assert "SSL_CERT_FILE" in message["connectionStatus"]["message"]


def test_requests_go_through_https_proxy(lake, trusting, proxy):
    url, asked = proxy
    assert_a_row_is_stored(lake, trusting | {"HTTPS_PROXY": url})
    assert set(asked) == {lake.server.address}


def test_no_proxy_exempts_a_host(lake, trusting, proxy):
    url, asked = proxy
    assert_a_row_is_stored(lake, trusting | {"HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"})
    assert asked == []
