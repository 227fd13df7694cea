"""What a scripted model can answer, in no provider's format."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from harnesstrace.probe.model.request import Request
from harnesstrace.wire.serving.content import Failure, ReplyContent, ScriptedCall


class Gate:
    """Holds replies back until it is released, so that a test can act while a request is in flight."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.released: Future[None] = Future()
        self.released.set_running_or_notify_cancel()  # A waiter that gives up must not cancel it for others.

    def wait(self, timeout: float = 60) -> None:
        """Block until a reply is held here."""
        if not self.reached.wait(timeout):
            raise TimeoutError(f"no request reached the gate in {timeout:g} s")

    def release(self) -> None:
        if not self.released.done():
            self.released.set_result(None)


@dataclass(frozen=True)
class Reply(ReplyContent):
    """One answer. Make it with `say`, `call` or `error`, and join texts and calls with `+`."""

    gate: Gate | None = None
    midway: bool = False

    def __add__(self, other: "Reply") -> "Reply":
        if self.failure or other.failure:
            raise ValueError("an HTTP error cannot be joined to another reply")
        return Reply(
            text=self.text + other.text,
            calls=self.calls + other.calls,
            ending=self.ending if other.ending == "complete" else other.ending,
            usage=other.usage or self.usage,
            gate=other.gate or self.gate,
            midway=other.midway or self.midway,
            thinking=self.thinking + other.thinking,
            cache=other.cache or self.cache,
        )

    def cut_off(self) -> "Reply":
        """The reply hits the output limit, and says so in its finish reason."""
        return replace(self._shortened(), ending="length")

    def ended_early(self) -> "Reply":
        """The stream ends cleanly, but before its closing events."""
        return replace(self._shortened(), ending="early")

    def dropped(self) -> "Reply":
        """The connection breaks in the middle of the body."""
        return replace(self._shortened(), ending="dropped")

    def after(self, gate: Gate, *, midway: bool = False) -> "Reply":
        """Wait for the gate before the response starts or, with `midway`, before its closing events."""
        return replace(self, gate=gate, midway=midway)

    def using(self, input_tokens: int, output_tokens: int) -> "Reply":
        """Report this usage, in place of a token for every four characters."""
        return replace(self, usage=(input_tokens, output_tokens))

    def cached(self, read: int, written: int = 0) -> "Reply":
        """Report so many of the input tokens as read from the cache, and as written to it."""
        return replace(self, cache=(read, written))

    def _shortened(self) -> "Reply":
        if not self.calls or self.calls[-1].verbatim:
            return self
        *whole, last = self.calls
        # Three characters take the closing brace and quote, and the end of a final string value.
        cut = replace(last, arguments=last.arguments[:-3] or "{", verbatim=True)
        return replace(self, calls=(*whole, cut))


Step: TypeAlias = Reply | str | Callable[[Request], Reply | str]
Script: TypeAlias = Iterable[Step] | Callable[[Request], Reply | str]


def say(text: str) -> Reply:
    """A reply of text."""
    return Reply(text=text)


def think(text: str) -> Reply:
    """Signed reasoning, in the provider's own form. Join it to a text or a call with `+`."""
    return Reply(thinking=text)


def call(
    name: str,
    arguments: Mapping[str, Any] | str | None = None,
    *,
    id: str | None = None,
    namespace: str | None = None,
    freeform: bool = False,
) -> Reply:
    """A tool call. A string of arguments is sent as it is, whether or not it is JSON.

    `namespace` and `freeform` (a custom tool's call) exist only in the Responses API.
    """
    verbatim = isinstance(arguments, str)
    text = arguments if isinstance(arguments, str) else json.dumps(dict(arguments or {}), ensure_ascii=False)
    return Reply(calls=(ScriptedCall(name, text, id, verbatim, namespace, freeform),))


def error(status: int = 500, message: str | None = None, *, retry_after: float | None = None) -> Reply:
    """An HTTP error, in the provider's own shape."""
    return Reply(failure=Failure(status, message, retry_after))


def rate_limited(retry_after: float = 0.01) -> Reply:
    """HTTP 429, with `Retry-After`."""
    return error(429, retry_after=retry_after)


def overflow() -> Reply:
    """HTTP 400, in the words with which the provider refuses a request that exceeds the context window."""
    return Reply(failure=Failure(400, overflow=True))
