"""The engines that read an Iceberg table in a local folder, each giving its rows as plain Python values."""

import io
import json
import subprocess
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any

import chdb
import duckdb
import polars
import pyarrow.parquet
from lake import TABLES, TIMEOUT, Json, configured_stream, messages, record_line
from pyiceberg.table import StaticTable
from pyspark.sql import SparkSession

JAR = files("snowpark_connect_deps_iceberg") / "jars/iceberg-spark-runtime-3.5_2.12-1.10.2.jar"


def start_spark(warehouse: Path) -> SparkSession:
    """Its catalog `lake` has the tables in the folder."""
    settings = {
        "spark.driver.extraClassPath": str(JAR),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.cache-enabled": "false",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": warehouse.as_uri(),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(warehouse / "_spark"),
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.master("local[2]").config(map=dict(settings)).getOrCreate()


def stream_of(name: str, properties: Json, mode: str = "append_dedup") -> Json:
    stream = configured_stream({"name": name, "json_schema": {"type": "object", "properties": properties}}, mode)
    return stream | {"primary_key": [["id"]], "cursor_field": ["v"]}


def write(
    folder: Path,
    config: Json,
    stream: Json,
    rows: list[Json],
    *options: str | Path,
    ends_well: bool = True,
    refusal: str = "",
) -> list[Json]:
    """One sync, with a state after its rows. Returns the states that were echoed.

    With a `refusal`, the sync must fail and print that text.
    """
    descriptor = {"stream_descriptor": {"name": stream["stream"]["name"]}}
    status = descriptor | {"status": "COMPLETE" if ends_well else "INCOMPLETE"}
    ending = [
        {"type": "STATE", "state": {"type": "STREAM", "stream": descriptor | {"stream_state": {"rows": len(rows)}}}},
        {"type": "TRACE", "trace": {"type": "STREAM_STATUS", "stream_status": status}},
    ]
    lines = b"".join(record_line(stream["stream"]["name"], row) for row in rows)
    lines += "\n".join(map(json.dumps, ending)).encode()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "catalog.json").write_text(json.dumps({"streams": [stream]}))
    command: list[str | Path] = [TABLES, "write", "--config", "config.json", "--catalog", "catalog.json", *options]
    done = subprocess.run(command, cwd=folder, input=lines, capture_output=True, timeout=TIMEOUT)
    printed = done.stdout.decode()
    assert (done.returncode == 0) == (ends_well and not refusal), printed[-2000:]
    assert refusal in printed and "later sync" not in printed, printed[-2000:]
    return messages(done.stdout, "STATE")


def readers(spark: SparkSession, table: Path) -> dict[str, Callable[[], list[Json]]]:
    def with_duckdb() -> list[Json]:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
            for name in ("avro", "iceberg"):
                folder = files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}"
                db.load_extension(str(folder / f"{name}.duckdb_extension"))
            return db.execute("SELECT * FROM iceberg_scan(?)", [str(table)]).arrow().read_all().to_pylist()

    def with_clickhouse() -> list[Json]:
        result = chdb.query(f"SELECT * FROM icebergLocal('{table}')", "Parquet")
        return pyarrow.parquet.read_table(io.BytesIO(result.bytes())).to_pylist()

    return {
        "Spark": lambda: [row.asDict(recursive=True) for row in spark.table(f"lake.default.{table.name}").collect()],
        "pyiceberg": lambda: StaticTable.from_metadata(str(table)).scan().to_arrow().to_pylist(),
        "Polars": lambda: polars.scan_iceberg(StaticTable.from_metadata(str(table))).collect().to_dicts(),
        "DuckDB": with_duckdb,
        "ClickHouse": with_clickhouse,
    }


class JavaCatalog(ThreadingHTTPServer):
    """A REST catalog on loopback. Iceberg's Java library parses each request and decides on it."""

    def __init__(self, spark: Any, bucket: str) -> None:
        super().__init__(("127.0.0.1", 0), JavaHandler)
        self.gateway, self.iceberg = spark.sparkContext._gateway, spark._jvm.org.apache.iceberg
        self.catalog = self.iceberg.inmemory.InMemoryCatalog()
        self.catalog.initialize("test", {"warehouse": f"gs://{bucket}/warehouse"})
        mapper = spark._jvm.java.lang.Class.forName("org.apache.iceberg.rest.RESTObjectMapper")
        getter = mapper.getDeclaredMethod("mapper", self.gateway.new_array(spark._jvm.java.lang.Class, 0))
        getter.setAccessible(True)
        self.mapper = getter.invoke(None, self.gateway.new_array(spark._jvm.java.lang.Object, 0))
        self.class_named = spark._jvm.java.lang.Class.forName
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, method: str, path: list[str], body: str) -> str:
        handlers, catalog = self.iceberg.rest.CatalogHandlers, self.catalog

        def request(kind: str) -> Any:
            return self.mapper.readValue(body, self.class_named(f"org.apache.iceberg.rest.requests.{kind}Request"))

        def table(namespace: str, name: str) -> Any:
            return self.iceberg.catalog.TableIdentifier.parse(f"{namespace}.{name}")

        match method, path:
            case "GET", ["config"]:
                return '{"defaults": {}, "overrides": {}}'
            case "POST", ["namespaces"]:
                reply = handlers.createNamespace(catalog, request("CreateNamespace"))
            case "GET", ["namespaces", namespace]:
                reply = handlers.loadNamespace(catalog, table(namespace, "_").namespace())
            case "DELETE", ["namespaces", namespace]:
                reply = handlers.dropNamespace(catalog, table(namespace, "_").namespace())
            case "POST", ["namespaces", namespace, "tables"]:
                reply = handlers.createTable(catalog, table(namespace, "_").namespace(), request("CreateTable"))
            case "GET", ["namespaces", namespace, "tables", name]:
                reply = handlers.loadTable(catalog, table(namespace, name))
            case "POST", ["namespaces", namespace, "tables", name]:
                reply = handlers.updateTable(catalog, table(namespace, name), request("UpdateTable"))
            case "DELETE", ["namespaces", namespace, "tables", name]:
                reply = handlers.dropTable(catalog, table(namespace, name))
        return str(self.mapper.writeValueAsString(reply))


class JavaHandler(BaseHTTPRequestHandler):
    server: JavaCatalog

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        try:
            status, text = 200, self.server.answer(self.command, self.path.split("/")[2:], body)
        except Exception as error:
            cause = str(getattr(error, "java_exception", error))
            status = 404 if "NoSuch" in cause else 409 if "CommitFailed" in cause or "AlreadyExists" in cause else 400
            text = json.dumps({"error": {"message": cause, "type": "Java", "code": status}})
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_DELETE = answer
