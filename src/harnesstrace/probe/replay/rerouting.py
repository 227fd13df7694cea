"""Sends a model request of an httpx client to the scripted model, whatever address the client was made with."""

from collections.abc import Iterator
from typing import Final

from harnesstrace.capture.model_calls.exchange import is_model_path
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call

_PACKAGES: Final = ("httpx", "httpx2")


def rerouting(port: int) -> Instrumentation:
    library = Instrumentation("httpx")

    def reroute(call: Call) -> Iterator[None]:
        yield None
        request = call.instance
        if call.error is None and request.method == "POST" and is_model_path(request.url.path):
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)

    for package in _PACKAGES:
        library.around(package, "Request.__init__")(reroute)
    return library
