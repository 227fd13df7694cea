"""How Bedrock wraps the replies of the APIs that it hosts, Converse among them."""

import base64

from msgspec.structs import replace

from harnesstrace.wire.serving.framing import AWS_EVENTS, Event, one_line
from harnesstrace.wire.serving.server import Server

_EXCEPTIONS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def adapt(server: Server, path: str) -> Server:
    """Give an API's server Bedrock's error headers and framing, if the path is one of Bedrock's."""
    if path.endswith("/invoke-with-response-stream"):
        server = replace(server, framing=AWS_EVENTS._replace(write=_chunk))
    return replace(server, error_headers=_error_headers) if "/model/" in path else server


def _error_headers(status: int) -> dict[str, str]:
    """Name the exception that boto3 raises."""
    return {"x-amzn-errortype": _EXCEPTIONS.get(status, "InternalServerException")}


def _chunk(event: Event) -> bytes:
    if isinstance(event, str):
        return b""
    return AWS_EVENTS.write({"chunk": {"bytes": base64.b64encode(one_line(event)).decode()}})
