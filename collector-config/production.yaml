# As fan-out.yaml, with a queue on disk that outlasts a restart of the Collector or an outage of the backend.
# Do not sample by span: a model call only holds the messages that are new since the one before.
extensions:
  file_storage:
    directory: /var/lib/otelcol/queue
    create_directory: true

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  file:
    path: /var/lib/otelcol/dumps/traces.jsonl
    create_directory: true
    format: json
    rotation:
      max_megabytes: 100
      max_days: 14
      max_backups: 200
  # Some tracers send messages as log records.
  file/logs:
    path: /var/lib/otelcol/dumps/logs.jsonl
    create_directory: true
    format: json
    rotation:
      max_megabytes: 100
      max_days: 14
      max_backups: 200
  # Before Collector 0.144, this is called otlphttp.
  otlp_http:
    endpoint: ${env:BACKEND_URL}
    sending_queue:
      enabled: true
      storage: file_storage
      queue_size: 10000
    retry_on_failure:
      enabled: true
      max_elapsed_time: 0s

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file, otlp_http]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file/logs, otlp_http]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
