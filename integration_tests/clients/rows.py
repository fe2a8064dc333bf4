"""Reads objects back with libraries that share no code with the destination."""

import csv
import gzip
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import fastavro
import pyarrow.parquet

Row = dict[str, Any]


def read_file(path: Path) -> list[Row]:
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path, page_checksum_verification=True).to_pylist()
    if path.suffix == ".avro":
        with path.open("rb") as container:
            return [row for row in fastavro.reader(container) if isinstance(row, dict)]
    with gzip.open(path, "rt", encoding="utf-8", newline="") as text:
        if path.name.endswith(".csv.gz"):
            return [json.loads(row["_airbyte_data"]) for row in csv.DictReader(text)]
        return [json.loads(line)["_airbyte_data"] for line in text]


def read_rows(paths: list[Path]) -> list[Row]:
    return [row for path in paths for row in read_file(path)]


def comparable(rows: list[Row]) -> list[Row]:
    """source-faker's rows in id order, with no metadata, and with timestamps parsed where they are text."""

    def parsed(name: str, value: Any) -> Any:
        if not (name.endswith("_at") and isinstance(value, str)):
            return value
        moment = datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC)

    fields = [{name: parsed(name, value) for name, value in row.items() if not name.startswith("_")} for row in rows]
    return sorted(fields, key=lambda row: row["id"])
