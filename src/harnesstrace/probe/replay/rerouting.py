"""Sends a model request through httpx or aiohttp to the scripted model, whatever address the client was made with."""

from collections.abc import Iterator
from typing import Final
from urllib.parse import urlsplit

from harnesstrace.capture.model_calls.exchange import is_model_path
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call

_PACKAGES: Final = ("httpx", "httpx2")


def rerouting(port: int) -> Instrumentation:
    library = Instrumentation("the replay's clients")

    def reroute(call: Call) -> Iterator[None]:
        yield None
        request = call.instance
        if call.error is None and request.method == "POST" and is_model_path(request.url.path):
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)

    # By the package's name, so that this lies around the recorder's hook, which then sees the new address.
    @library.around("aiohttp", "ClientSession._request")
    def reroute_aiohttp(call: Call) -> Iterator[None]:
        url = urlsplit(str(call.argument("str_or_url")))
        if url.netloc and str(call.argument("method")).upper() == "POST" and is_model_path(url.path):
            call.replace("str_or_url", url._replace(scheme="http", netloc=f"127.0.0.1:{port}").geturl())
            yield None

    for package in _PACKAGES:
        library.around(package, "Request.__init__")(reroute)
    return library
