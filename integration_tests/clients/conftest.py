import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from lake import Lake, Server, run_minio
from reading import Files
from shop import Shop

# Set before any client library is imported, so that none reaches past this machine or writes to the checkout.
scratch = tempfile.TemporaryDirectory()
os.environ.update(
    AIRBYTE_OFFLINE_MODE="1",
    AIRBYTE_PROJECT_DIR=scratch.name,
    AIRBYTE_CACHE_ROOT=scratch.name,
    AIRBYTE_LOGGING_ROOT=scratch.name,
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    NO_LIVE_PROGRESS="1",
    SPARK_LOCAL_IP="127.0.0.1",
    TZ="UTC",
)
time.tzset()


@pytest.fixture(scope="session", autouse=True)
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with run_minio(tmp_path_factory.mktemp("minio")) as server:
        os.environ["GCE_METADATA_HOST"] = server.address
        yield server


@pytest.fixture
def lake(minio: Server, tmp_path: Path) -> Lake:
    return Lake(minio, tmp_path)


@pytest.fixture
def files(tmp_path: Path) -> Files:
    return Files(tmp_path)


@pytest.fixture
def shop() -> Iterator[Shop]:
    with Shop() as server:
        yield server
        server.shutdown()
