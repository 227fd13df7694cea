# Writes dumps, and passes every span on to a backend as well.
#   BACKEND_URL=https://backend.example otelcol-contrib --config collector-config/fan-out.yaml
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  file:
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
  # Before Collector 0.144, this is called otlphttp.
  otlp_http:
    endpoint: ${env:BACKEND_URL}

service:
  pipelines:
    # No batch processor: it counts spans, and would join our requests into ones too large for a backend.
    traces:
      receivers: [otlp]
      exporters: [file, otlp_http]
    logs:
      receivers: [otlp]
      exporters: [file/logs, otlp_http]
    metrics:
      receivers: [otlp]
      exporters: [otlp_http]
