metadataSpecVersion: "1.0"
data:
  name: Iceberg on Google Cloud Storage (gcs-connector)
  definitionId: c6e0570f-0c91-4e4d-8866-57d1e723e373
  connectorType: destination
  connectorSubtype: database
  # No image is published: put the repository that you push to here, and the address of your copy of docs/ below.
  dockerRepository: gcs-connector/destination-gcs-iceberg
  dockerImageTag: 0.2.0
  documentationUrl: https://example.com/gcs-connector/docs/tables.md
  githubIssueLabel: destination-gcs-iceberg
  license: Apache-2.0
  releaseStage: alpha
  supportLevel: community
  tags:
    - language:rust
  registryOverrides:
    oss:
      enabled: true
    cloud:
      enabled: false
  supportsRefreshes: true
  connectorIPCOptions:
    dataChannel:
      version: 0.0.2
      supportedSerialization: [JSONL, PROTOBUF]
      supportedTransport: [SOCKET, STDIO]
  resourceRequirements:
    jobSpecific:
      - jobType: sync
        resourceRequirements:
          memory_request: 512Mi
          memory_limit: 1Gi
