metadataSpecVersion: "1.0"
data:
  name: Google Cloud Storage (gcs-connector)
  definitionId: 0c5efffe-11ed-48b0-816e-8cf47758b1ab
  connectorType: source
  connectorSubtype: file
  # No image is published: put the repository that you push to here, and the address of your copy of docs/ below.
  dockerRepository: gcs-connector/source-gcs
  dockerImageTag: 0.2.0
  documentationUrl: https://example.com/gcs-connector/docs
  githubIssueLabel: source-gcs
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
  supportsFileTransfer: true
  maxSecondsBetweenMessages: 5400
  resourceRequirements:
    jobSpecific:
      - jobType: sync
        resourceRequirements:
          memory_request: 256Mi
          memory_limit: 1Gi
