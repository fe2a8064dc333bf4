"""Runs source-gcs on a folder of files."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lake import SOURCE

# A filetype, or a whole format.
Format = str | dict[str, Any]


@dataclass
class Outcome:
    code: int
    messages: list[dict]
    discovery_warnings: list[str] = field(default_factory=list)

    def of(self, kind: str) -> list[Any]:
        return [message[kind.lower()] for message in self.messages if message["type"] == kind]

    @property
    def rows(self) -> list[dict[str, Any]]:
        assert self.code == 0, self.of("TRACE")
        return [{k: v for k, v in record["data"].items() if not k.startswith("_ab_")} for record in self.of("RECORD")]

    @property
    def warnings(self) -> list[str]:
        return [log["message"] for log in self.of("LOG") if log["level"] == "WARN"]

    @property
    def error(self) -> str:
        """The message of the one config error."""
        [error] = [trace["error"] for trace in self.of("TRACE") if trace["type"] == "ERROR"]
        assert self.code == 1 and error["failure_type"] == "config_error", error
        return error["message"]


class Files:
    """The files of one stream."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "files"
        self.root.mkdir()

    def path(self, name: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def run(self, command: str, *arguments: str) -> Outcome:
        line = [str(SOURCE), command, "--config", "source.json", "--local-dir", str(self.root), *arguments]
        done = subprocess.run(line, cwd=self.folder, capture_output=True, timeout=120, check=False)
        assert done.stderr == b""
        return Outcome(done.returncode, [json.loads(line) for line in done.stdout.splitlines()])

    def discover(self, format: Format, **settings: Any) -> Outcome:
        stream = {"name": "items", "format": {"filetype": format} if isinstance(format, str) else format, **settings}
        config = {"bucket": "lake", "gcs_endpoint": "http://127.0.0.1:9", "streams": [stream]}
        (self.folder / "source.json").write_text(json.dumps(config))
        return self.run("discover")

    def columns(self, format: Format, **settings: Any) -> dict[str, Any]:
        [catalog] = self.discover(format, **settings).of("CATALOG")
        properties = catalog["streams"][0]["json_schema"]["properties"]
        return {name: schema for name, schema in properties.items() if not name.startswith("_ab_")}

    def read(self, format: Format, **settings: Any) -> Outcome:
        """Reads with the catalog that `discover` gives. If that fails, the outcome is its own."""
        discovered = self.discover(format, **settings)
        if discovered.code != 0:
            return discovered
        return self.read_with(discovered)

    def read_with(self, discovered: Outcome) -> Outcome:
        """Reads the files as they are now, with the catalog of an earlier discovery."""
        [stream] = discovered.of("CATALOG")[0]["streams"]
        catalog = {"streams": [{"stream": stream, "sync_mode": "incremental", "destination_sync_mode": "append"}]}
        (self.folder / "catalog.json").write_text(json.dumps(catalog))
        outcome = self.run("read", "--catalog", "catalog.json")
        outcome.discovery_warnings = discovered.warnings
        return outcome
