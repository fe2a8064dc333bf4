"""The manual's statement for Airbyte's database, on a real PostgreSQL."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from lake import PROJECT, TIMEOUT

[STATEMENT] = re.findall(r"```sql\n(.*?)```", (PROJECT / "docs/airbyte.md").read_text(), re.DOTALL)
METADATA = yaml.safe_load((PROJECT / "metadata.yaml").read_text())["data"]

# The columns that matter here, with the names and types that Airbyte's migrations give them.
TABLE = """
CREATE TABLE actor_definition_version (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  docker_repository varchar(256) NOT NULL,
  docker_image_tag varchar(256) NOT NULL,
  supports_refreshes boolean NOT NULL DEFAULT false,
  supports_file_transfer boolean NOT NULL DEFAULT false,
  connector_ipc_options jsonb
);
INSERT INTO actor_definition_version (docker_repository, docker_image_tag) VALUES
  ('REGISTRY/destination-gcs', '0.1.0'), ('REGISTRY/destination-gcs', '0.2.0'), ('airbyte/destination-gcs', '0.4.9');
"""
ROWS = """
SELECT json_agg(
  json_build_array(supports_refreshes, supports_file_transfer, connector_ipc_options) ORDER BY docker_image_tag
) FROM actor_definition_version
"""


@pytest.fixture
def psql():
    """Debian's server, which listens only on a socket in its own folder. It refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "postgres")

        def run(program, *arguments, **options):
            command = [programs / program, *arguments]
            return subprocess.check_output(command, user="postgres", cwd=folder, text=True, timeout=TIMEOUT, **options)

        run("initdb", "--no-sync", "data")
        run("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options=-h '' -k {folder}")
        yield lambda sql: run("psql", f"--host={folder}", "--set=ON_ERROR_STOP=1", "-qAt", input=sql)
        run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")


def test_the_statement_gives_this_connector_its_metadata_and_leaves_the_others(psql):
    psql(TABLE)
    for _ in range(2):
        assert sorted(psql(STATEMENT).split()) == ["0.1.0", "0.2.0"]
        ours = [METADATA[key] for key in ("supportsRefreshes", "supportsFileTransfer", "connectorIPCOptions")]
        assert json.loads(psql(ROWS)) == [ours, ours, [False, False, None]]
