"""spec.json and metadata.yaml, against the schemas that Airbyte publishes."""

import json
import tomllib

import jsonschema
import pytest
import yaml
from airbyte_connector_models.metadata.v0.connector_metadata_definition_v0 import ConnectorMetadataDefinitionV0
from airbyte_protocol.models import ConnectorSpecification
from lake import PROJECT, SAMPLE

METADATA = yaml.safe_load((PROJECT / "metadata.yaml").read_text())
SPEC = json.loads((PROJECT / "spec.json").read_text())
CONFIG = json.loads((SAMPLE / "config.json").read_text())


def test_metadata_fits_airbytes_schema():
    assert ConnectorMetadataDefinitionV0.model_validate(METADATA).data.supports_refreshes


def test_image_tag_is_the_crates_version():
    assert (
        METADATA["data"]["dockerImageTag"] == tomllib.loads((PROJECT / "Cargo.toml").read_text())["package"]["version"]
    )


def test_spec_fits_the_protocol():
    jsonschema.Draft7Validator.check_schema(ConnectorSpecification.model_validate(SPEC).connectionSpecification)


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
