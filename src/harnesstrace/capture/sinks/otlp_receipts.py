"""Reads what a backend's answer to an export means, by the rules of the OTLP specification."""

import contextlib
from enum import Enum, auto
from typing import Any, Final, NamedTuple

_RETRYABLE: Final = {
    *(408, 429, 502, 503, 504),
    *("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"),
}
_NOT_FOUND: Final = {*range(300, 400), 404, 405, 501, "NOT_FOUND", "UNIMPLEMENTED"}
_UNAUTHORIZED: Final = {401, 403, 407, "UNAUTHENTICATED", "PERMISSION_DENIED"}
_DELAY_SECONDS: Final = (0.5, 3600)
"""Bounds on the delay that a backend asks for: zero would be a busy loop, and a year would stop all exports."""


class ExportStatus(Enum):
    ACCEPTED = auto()
    REJECTED = auto()
    """The backend refused this data, which must not be sent again."""
    RETRYABLE = auto()
    NOT_FOUND = auto()
    """Nothing at that address takes the signal, so the data was not looked at."""
    UNAUTHORIZED = auto()
    """The credentials were refused, so the data was not looked at."""


class Receipt(NamedTuple):
    status: ExportStatus
    cause: str = ""
    """Why the request failed, for a message."""
    rejected: int = 0
    """The number of items that a partial success left out. They must not be sent again."""
    retry_after: float = 0
    """The seconds that the backend asked us to wait, if it did."""

    @property
    def is_taken(self) -> bool:
        return self.status is ExportStatus.ACCEPTED


def http_failure(response: Any) -> Receipt:
    """Classify a `requests` response that is no success."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    delay = None
    with contextlib.suppress(InvalidHeader, ValueError, OverflowError):
        delay = Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    return _failure(response.status_code, f"HTTP {response.status_code}", delay)


def grpc_failure(error: Any) -> Receipt:
    """Classify a `grpc.RpcError`."""
    code, delay = error.code().name, _grpc_delay(dict(error.trailing_metadata() or ()))
    can_recover = code == "RESOURCE_EXHAUSTED" and delay is not None
    return _failure("UNAVAILABLE" if can_recover else code, f"gRPC {code}", delay)


def _grpc_delay(trailers: dict[str, bytes]) -> float | None:
    """Find the `RetryInfo`: among the status's details, as specified, or in the trailer that Python's SDK reads."""
    from google.protobuf.message import DecodeError
    from google.rpc import error_details_pb2, status_pb2

    retry_info = error_details_pb2.RetryInfo
    with contextlib.suppress(DecodeError):
        details = status_pb2.Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        encoded = [each.value for each in details if each.Is(retry_info.DESCRIPTOR)]
        found = encoded[0] if encoded else trailers.get("google.rpc.retryinfo-bin")
        if found is not None:
            return float(retry_info.FromString(found).retry_delay.ToNanoseconds() / 1e9)
    return None


def _failure(status: int | str, cause: str, delay: float | None) -> Receipt:
    if status in _RETRYABLE:
        shortest, longest = _DELAY_SECONDS
        return Receipt(
            ExportStatus.RETRYABLE, cause, retry_after=0 if delay is None else min(max(delay, shortest), longest)
        )
    if status in _NOT_FOUND:
        return Receipt(ExportStatus.NOT_FOUND, cause)
    if status in _UNAUTHORIZED:
        return Receipt(ExportStatus.UNAUTHORIZED, cause)
    return Receipt(ExportStatus.REJECTED, cause)
