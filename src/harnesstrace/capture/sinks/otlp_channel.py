"""Sends one signal with the stock exporter, which knows endpoints, headers, TLS and retries, and reads the answer."""

import contextlib
import importlib
import os
from types import SimpleNamespace
from typing import Any, Final, NamedTuple

from google.protobuf.message import DecodeError

from harnesstrace.capture.sinks.otlp_variables import Signal, speaks_grpc

_STOCK: Final = {
    "traces": ("trace_exporter", "OTLPSpanExporter", "trace", "rejected_spans"),
    "logs": ("_log_exporter", "OTLPLogExporter", "logs", "rejected_log_records"),
    "metrics": ("metric_exporter", "OTLPMetricExporter", "metrics", "rejected_data_points"),
}
"""The exporter's module and class, the signal's name in the protocol, and its field for a partial success."""
_NO_SUCH_PATH: Final = (404, 405, 501)


class Receipt(NamedTuple):
    is_taken: bool
    rejected: int = 0
    """Of a request that was taken. They must not be sent again."""
    is_unknown: bool = False
    """The backend does not take this signal at all."""


class Channel:
    def __init__(self, signal: Signal) -> None:
        module, name, service, self._rejected_field = _STOCK[signal]
        messages = importlib.import_module(f"opentelemetry.proto.collector.{service}.v1.{service}_service_pb2")
        self._response = getattr(messages, f"Export{service.title()}ServiceResponse")
        self._rejected, self._is_unknown = 0, False
        transport = "grpc" if speaks_grpc(signal) else "http"
        stock = getattr(importlib.import_module(f"opentelemetry.exporter.otlp.proto.{transport}.{module}"), name)
        self._exporter = self._over_grpc(stock) if transport == "grpc" else self._over_http(stock)

    def send(self, data: Any) -> Receipt:
        self._rejected, self._is_unknown = 0, False
        try:
            is_taken = self._exporter.export(data).name == "SUCCESS"
        except OSError:
            is_taken = False
        return Receipt(is_taken, self._rejected, self._is_unknown)

    def _note(self, response: Any) -> None:
        self._rejected = max(0, getattr(response.partial_success, self._rejected_field))

    def _over_http(self, stock: Any) -> Any:
        import requests

        def answered(response: requests.Response, **_: Any) -> None:
            self._is_unknown = response.status_code in _NO_SUCH_PATH
            if response.ok:
                with contextlib.suppress(DecodeError):
                    self._note(self._response.FromString(response.content))

        if any(name.startswith("OTEL_PYTHON_") and name.endswith("_CREDENTIAL_PROVIDER") for name in os.environ):
            return stock()  # It brings a session of its own.
        session = requests.Session()
        session.hooks["response"].append(answered)
        return stock(session=session)

    def _over_grpc(self, stock: Any) -> Any:
        import grpc

        def export(stub: Any, **arguments: Any) -> None:
            try:
                self._note(stub.Export(**arguments))
            except grpc.RpcError as error:
                self._is_unknown = error.code() is grpc.StatusCode.UNIMPLEMENTED
                raise

        def keep(exporter: Any, stub: Any) -> None:
            exporter._heard = stub and SimpleNamespace(Export=lambda **arguments: export(stub, **arguments))

        # The exporter drops the answer, and makes a new stub whenever it reconnects.
        return type(stock.__name__, (stock,), {"_client": property(lambda exporter: exporter._heard, keep)})()
