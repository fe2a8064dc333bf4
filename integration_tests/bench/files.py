"""The workloads' rows as files of each format that the source reads, written once by other libraries."""

import gzip
import json
import shutil
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import duckdb
import peers
import workloads

Settings = dict[str, Any]
CSV: Settings = {"filetype": "csv", "inference_type": "Primitive Types Only", "null_values": [""]}


def schema_of(folder: Path) -> peers.Schema:
    return dict(json.loads((folder / "catalog.json").read_text())["streams"][0]["stream"]["json_schema"])


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def table(folder: Path, typed_dates: bool) -> str:
    """A query for the workload's rows."""
    scalars = {"string": "VARCHAR", "integer": "BIGINT", "number": "DOUBLE", "boolean": "BOOLEAN"}
    scalars |= {"date": "DATE", "date-time": "TIMESTAMP"} if typed_dates else {"date": "TEXT", "date-time": "TEXT"}
    data = peers.sql_type(schema_of(folder), scalars, "STRUCT({})", "{}[]")
    return f"""SELECT unnest(record.data) FROM read_json('{folder}/messages.jsonl', format='newline_delimited',
        columns={{type: 'VARCHAR', record: 'STRUCT(data {data})'}}) WHERE type = 'RECORD'"""


def rows(folder: Path) -> Iterator[dict[str, str]]:
    with (folder / "messages.jsonl").open() as lines:
        for message in map(json.loads, lines):
            if message["type"] == "RECORD":
                yield {name: str(value) for name, value in message["record"]["data"].items()}


def csv(folder: Path, path: Path) -> None:
    nested = {
        name for name, field in schema_of(folder)["properties"].items() if peers.kind(field) in ("object", "array")
    }
    columns = ", ".join(f'to_json("{name}") AS "{name}"' for name in nested)
    replace = f"REPLACE ({columns})" if nested else ""
    connect().execute(f"COPY (SELECT * {replace} FROM ({table(folder, False)})) TO '{path}' (FORMAT csv)")


def jsonl(folder: Path, path: Path) -> None:
    connect().execute(f"COPY ({table(folder, False)}) TO '{path}' (FORMAT json)")


def parquet(folder: Path, path: Path) -> None:
    connect().execute(f"COPY ({table(folder, True)}) TO '{path}' (FORMAT parquet)")


def orc(folder: Path, path: Path) -> None:
    from pyarrow import orc, parquet

    orc.write_table(parquet.read_table(made(folder, "parquet")), path, compression="snappy")


def avro(folder: Path, path: Path) -> None:
    import chdb

    chdb.query(f"INSERT INTO FUNCTION file('{path}', 'Avro') SELECT * FROM file('{made(folder, 'parquet')}')")


def gzipped(folder: Path, path: Path) -> None:
    with made(folder, "csv").open("rb") as plain, gzip.open(path, "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)


def zipped(folder: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(made(folder, "csv"), "rows.csv")


def xml(folder: Path, path: Path) -> None:
    with path.open("w") as file:
        file.write("<rows>\n")
        for row in rows(folder):
            file.write("<row>" + "".join(f"<{name}>{escape(text)}</{name}>" for name, text in row.items()) + "</row>\n")
        file.write("</rows>\n")


def xlsx(folder: Path, path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list(schema_of(folder)["properties"]))
        for number, row in enumerate(rows(folder), 1):
            sheet.write_row(number, 0, list(row.values()))


def markdown(folder: Path, path: Path) -> None:
    with path.open("w") as file:
        for row in rows(folder):
            title, *texts = row.values()
            file.write(f"## {title}\n\n{' '.join(texts[3:])}\n\n" + "".join(f"- {text}\n" for text in texts[:3]) + "\n")


def pdf(folder: Path, path: Path) -> None:
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(str(path))
    for number, row in enumerate(rows(folder)):
        canvas.drawString(30, 800 - 15 * (number % 50), " ".join(row.values())[:90])
        if number % 50 == 49:
            canvas.showPage()
    canvas.save()


WRITERS: dict[str, Callable[[Path, Path], None]] = {
    "csv": csv,
    "jsonl": jsonl,
    "parquet": parquet,
    "orc": orc,
    "avro": avro,
    "csv.gz": gzipped,
    "zip": zipped,
    "xml": xml,
    "xlsx": xlsx,
    "md": markdown,
    "pdf": pdf,
}


def made(folder: Path, suffix: str) -> Path:
    path = folder / f"rows.{suffix}"
    if not path.exists():
        unfinished = folder / f"unfinished.{suffix}"
        unfinished.unlink(missing_ok=True)
        WRITERS[suffix](folder, unfinished)
        unfinished.rename(path)
    return path


def small_files(count: int) -> list[Path]:
    """CSV files of ten rows each."""
    folder = workloads.folder("orders", 60)
    header, *lines = made(folder, "csv").read_text().splitlines(keepends=True)
    (folder / "small").mkdir(exist_ok=True)
    paths = [folder / "small" / f"{number:06}.csv" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_text(header + "".join(lines[10 * number : 10 * number + 10]))
    return paths
