"""The service that a run belongs to, as the application's provider or the standard variables describe it."""

import os
from typing import Any
from urllib.parse import unquote

from harnesstrace import semconv
from harnesstrace.capture.spans.labels import stored_label
from harnesstrace.capture.spans.live_span import Span


def service_name() -> str:
    return _from_variables()[semconv.SERVICE_NAME]


def resource_of(root: Span) -> dict[str, Any]:
    """Return the run's resource attributes, redacted. The SDK is not used: its import would double our start-up."""
    own = getattr(root.mirror.twin, "resource", None) if root.mirror else None
    found = {**_from_variables(), **(own.attributes if own else {})}
    return {
        root.clean(name): stored_label(root, name, str(value))
        for name, value in found.items()
        if not name.startswith(semconv.NO_PART_OF_A_SERVICE)
    }


def _from_variables() -> dict[str, str]:
    pairs = (pair.partition("=") for pair in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    found = {name.strip(): unquote(value.strip()) for name, equals, value in pairs if equals}
    name = os.environ.get("OTEL_SERVICE_NAME") or found.get(semconv.SERVICE_NAME) or "unknown_service"
    return found | {semconv.SERVICE_NAME: name}
