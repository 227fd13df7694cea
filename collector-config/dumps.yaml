# Receives OTLP, and writes dumps that `harnesstrace analyze dumps/` reads.
#   otelcol-contrib --config collector-config/dumps.yaml
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  file/traces:
    path: dumps/traces.jsonl
    create_directory: true
    format: json
    rotation:
      max_megabytes: 100
      max_backups: 50
  # Some tracers send messages as log records.
  file/logs:
    path: dumps/logs.jsonl
    create_directory: true
    format: json
    rotation:
      max_megabytes: 100
      max_backups: 50
  file/metrics:
    path: metrics.jsonl
    format: json
    rotation:
      max_megabytes: 100
      max_backups: 1

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [file/traces]
    logs:
      receivers: [otlp]
      exporters: [file/logs]
    metrics:
      receivers: [otlp]
      exporters: [file/metrics]
