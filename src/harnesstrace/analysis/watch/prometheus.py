"""Serves the counters for Prometheus to scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily

from harnesstrace.report.otlp.bare_verdicts import DESCRIPTIONS, Series


class PrometheusCollector:
    def __init__(self, host: str, port: int) -> None:
        self.counts: dict[Series, int] = {}
        """Replace it whole, since another thread reads it."""
        registry = CollectorRegistry()
        registry.register(self)
        self.server, _ = start_http_server(port, host, registry)

    def collect(self) -> Iterator[CounterMetricFamily]:
        counts = self.counts
        for name, description in DESCRIPTIONS.items():
            family = CounterMetricFamily(name.replace(".", "_"), description)
            for series in (each for each in counts if each.metric == name):
                family.add_sample(f"{family.name}_total", series.labels(), counts[series])
            yield family
