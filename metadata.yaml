metadataSpecVersion: "1.0"
data:
  name: Google Cloud Storage (gcs-connector)
  definitionId: 41d8350c-5764-44a4-864c-5290f23f980b
  connectorType: destination
  connectorSubtype: file
  # No image is published: put the repository that you push to here, and the address of your copy of docs/ below.
  dockerRepository: gcs-connector/destination-gcs
  dockerImageTag: 0.2.0
  documentationUrl: https://example.com/gcs-connector/docs
  githubIssueLabel: destination-gcs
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
  supportsFileTransfer: true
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
