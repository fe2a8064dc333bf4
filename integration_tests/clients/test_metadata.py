"""Each connector's spec.json and metadata.yaml, against the schemas that Airbyte publishes."""

import json
import tomllib

import jsonschema
import pytest
import yaml
from airbyte_connector_models.metadata.v0.connector_metadata_definition_v0 import ConnectorMetadataDefinitionV0
from airbyte_protocol.models import ConnectorSpecification
from lake import PROJECT, SAMPLE

SPEC = json.loads((PROJECT / "spec.json").read_text())
CONFIG = json.loads((SAMPLE / "config.json").read_text())

each_connector = pytest.mark.parametrize(
    "folder", [PROJECT, PROJECT / "iceberg", PROJECT / "source"], ids=["destination", "tables", "source"]
)


def metadata(folder):
    return ConnectorMetadataDefinitionV0.model_validate(yaml.safe_load((folder / "metadata.yaml").read_text())).data


def test_metadata_fits_airbytes_schema():
    destination, source = metadata(PROJECT), metadata(PROJECT / "source")
    assert destination.supports_refreshes and destination.supports_file_transfer and source.supports_file_transfer
    tables = metadata(PROJECT / "iceberg")
    assert tables.supports_refreshes and not tables.supports_file_transfer
    assert len({destination.definition_id, source.definition_id, tables.definition_id}) == 3


@each_connector
def test_image_tag_is_the_crates_version(folder):
    assert (
        metadata(folder).docker_image_tag == tomllib.loads((PROJECT / "Cargo.toml").read_text())["package"]["version"]
    )


@each_connector
def test_spec_fits_the_protocol(folder):
    spec = ConnectorSpecification.model_validate_json((folder / "spec.json").read_text())
    jsonschema.Draft7Validator.check_schema(spec.connectionSpecification)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gcs_bucket_region": "a-region-that-opens-next-year"},
        {"format": {"format_type": "CSV", "part_size_mb": 5}},
        {"format": {"format_type": "JSONL", "compression": {"compression_type": "No Compression"}}},
        {"format": {"format_type": "Avro", "compression_codec": {"codec": "zstandard"}}},
        {"format": {"format_type": "Parquet", "compression_codec": "LZ4", "max_padding_size_mb": 8}},
        {"credential": {"credential_type": "SERVICE_ACCOUNT", "credentials_json": "{}"}},
        {"credential": {"credential_type": "WORKLOAD_IDENTITY_FEDERATION", "credentials_json": "{}"}},
        {"credential": {"credential_type": "APPLICATION_DEFAULT"}},
        {"stream_overrides": [{"stream": "orders", "gcs_path_format": "orders/"}]},
    ],
    ids=json.dumps,
)
def test_spec_accepts_old_and_new_configs(settings):
    jsonschema.validate(CONFIG | settings, SPEC["connectionSpecification"])
