"""What the standard `OTEL_*` variables say of each signal."""

import os
from typing import Final, Literal

from harnesstrace.capture.errors import warn_once

Signal = Literal["traces", "logs", "metrics"]
SIGNALS: Final[tuple[Signal, ...]] = ("traces", "logs", "metrics")


def sdk_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def exporters(signal: Signal) -> list[str]:
    listed = os.environ.get(f"OTEL_{signal.upper()}_EXPORTER", "").lower().split(",")
    return [name.strip() for name in listed if name.strip()]


def is_wanted(signal: Signal) -> bool:
    """Say whether to export the signal: its exporters include OTLP, or none is named and it has an endpoint."""
    if sdk_disabled():
        return False
    if named := exporters(signal):
        return any(name.startswith("otlp") for name in named)
    return bool(_otlp_variable(signal, "ENDPOINT"))


def name_other_exporters(signal: Signal) -> None:
    if others := [name for name in exporters(signal) if name != "none" and not name.startswith("otlp")]:
        variable = f"OTEL_{signal.upper()}_EXPORTER"
        warn_once(variable, f"{variable} names {', '.join(others)}, but harnesstrace exports only over OTLP")


def speaks_grpc(signal: Signal) -> bool:
    """Say whether to use gRPC: as the protocol variable says, or else if the endpoint has gRPC's usual port."""
    protocol = _otlp_variable(signal, "PROTOCOL").lower()
    if protocol not in ("", "grpc", "http/protobuf"):
        warn_once("protocol", f"the OTLP protocol {protocol!r} is not supported, so http/protobuf is sent")
    if protocol:
        return protocol == "grpc"
    return "otlp_proto_grpc" in exporters(signal) or _otlp_variable(signal, "ENDPOINT").rstrip("/").endswith(":4317")


def wants_deltas() -> bool:
    """Say whether counters are to be sent as increases, and not as totals."""
    return _otlp_variable("metrics", "TEMPORALITY_PREFERENCE").lower() in ("delta", "lowmemory")


def http_credential_provider(signal: Signal) -> str:
    """Return the name of the entry point that makes an authenticated session, or an empty string."""
    prefix = "OTEL_PYTHON_EXPORTER_OTLP_HTTP"
    shared, own = f"{prefix}_CREDENTIAL_PROVIDER", f"{prefix}_{signal.upper()}_CREDENTIAL_PROVIDER"
    return os.environ.get(shared) or os.environ.get(own, "")


def _otlp_variable(signal: Signal, name: str) -> str:
    own, shared = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return (os.environ.get(own) or os.environ.get(shared, "")).strip()
