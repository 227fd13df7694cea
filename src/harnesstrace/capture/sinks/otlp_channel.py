"""Sends one signal with the stock exporter, which knows endpoints, headers, TLS and backoff, and reads the answer."""

import contextlib
import importlib
import math
import time
from importlib.metadata import entry_points
from types import SimpleNamespace
from typing import Any, Final

from google.protobuf.message import DecodeError

from harnesstrace.capture.sinks.otlp_receipts import ExportStatus, Receipt, grpc_failure, http_failure
from harnesstrace.capture.sinks.otlp_variables import Signal, http_credential_provider, speaks_grpc

_STOCK: Final = {
    "traces": ("trace_exporter", "OTLPSpanExporter", "trace", "rejected_spans"),
    "logs": ("_log_exporter", "OTLPLogExporter", "logs", "rejected_log_records"),
    "metrics": ("metric_exporter", "OTLPMetricExporter", "metrics", "rejected_data_points"),
}
"""The exporter's module and class, the signal's name in the protocol, and its field for a partial success."""
_NOT_SENT: Final = Receipt(ExportStatus.REJECTED, "the request could not be encoded")
_NO_ANSWER: Final = Receipt(ExportStatus.RETRYABLE, "no answer")


class _StopRetrying(BaseException):
    """Leaves the stock exporter's retry loop, which catches every `Exception`."""


class Channel:
    def __init__(self, signal: Signal, patience: float = 300) -> None:
        """`patience` is the most seconds that one `send` waits for a backend that throttles us."""
        module, name, service, self._rejected_field = _STOCK[signal]
        messages = importlib.import_module(f"opentelemetry.proto.collector.{service}.v1.{service}_service_pb2")
        self._response = getattr(messages, f"Export{service.title()}ServiceResponse")
        self._receipt, self._patience, self._not_before = _NOT_SENT, patience, -math.inf
        transport = "grpc" if speaks_grpc(signal) else "http"
        stock = getattr(importlib.import_module(f"opentelemetry.exporter.otlp.proto.{transport}.{module}"), name)
        self._exporter = self._over_grpc(stock) if transport == "grpc" else self._over_http(stock, signal)

    def send(self, data: Any) -> Receipt:
        """Export the data, and return the last answer. No request is made before the time that the backend named."""
        deadline = time.monotonic() + self._patience
        while self._not_before <= deadline:
            time.sleep(max(0, self._not_before - time.monotonic()))
            self._receipt = _NOT_SENT
            with contextlib.suppress(Exception, _StopRetrying):  # The receipt says how far it got.
                self._exporter.export(data)
            if not self._receipt.retry_after:
                break
            self._not_before = time.monotonic() + self._receipt.retry_after
        return self._receipt

    def _note_success(self, response: Any) -> None:
        rejected = max(0, getattr(response.partial_success, self._rejected_field))
        self._receipt = Receipt(ExportStatus.ACCEPTED, rejected=rejected)

    def _note_failure(self, receipt: Receipt) -> None:
        """Leave plain backoff to the stock exporter. Its releases differ in what else they retry, and when."""
        self._receipt = receipt
        if receipt.status is not ExportStatus.RETRYABLE or receipt.retry_after:
            raise _StopRetrying

    def _over_http(self, stock: Any, signal: Signal) -> Any:
        session = _http_session(signal)
        plain_request = session.request

        def request(*args: Any, **kwargs: Any) -> Any:
            self._receipt = _NO_ANSWER
            response = plain_request(*args, **kwargs)
            if response.status_code >= 300:
                self._note_failure(http_failure(response))
                return response
            self._receipt = Receipt(ExportStatus.ACCEPTED)
            with contextlib.suppress(DecodeError):
                self._note_success(self._response.FromString(response.content))
            return response

        session.request = request
        return stock(session=session)

    def _over_grpc(self, stock: Any) -> Any:
        import grpc

        def export(stub: Any, **arguments: Any) -> None:
            self._receipt = _NO_ANSWER
            try:
                self._note_success(stub.Export(**arguments))
            except grpc.RpcError as error:
                self._note_failure(grpc_failure(error))
                raise

        def keep(exporter: Any, stub: Any) -> None:
            exporter._heard = stub and SimpleNamespace(Export=lambda **arguments: export(stub, **arguments))

        # The exporter drops the answer, and makes a new stub whenever it reconnects.
        return type(stock.__name__, (stock,), {"_client": property(lambda exporter: exporter._heard, keep)})()


def _http_session(signal: Signal) -> Any:
    """Make a `requests` session, with the credential provider that the variables name, if any."""
    import requests

    if not (name := http_credential_provider(signal)):
        return requests.Session()
    for provider in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return provider.load()()
    raise RuntimeError(f"the OTLP credential provider {name!r} is not installed")
