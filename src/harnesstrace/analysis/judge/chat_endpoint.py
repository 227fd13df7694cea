"""The client of the one OpenAI-compatible endpoint that the user names, for the judge and for `confirm`."""

import json
import math
import os
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any, Final

from harnesstrace.redaction import Redactor
from harnesstrace.wire.messages import ModelReply
from harnesstrace.wire.providers.openai_chat import PROVIDER
from harnesstrace.wire.replies import parse_reply

_ATTEMPTS: Final = 4
_TRANSIENT: Final = (408, 409, 429, 500, 502, 503, 504, 529)
_LONGEST_WAIT: Final = 60
_MOST_FAILURES: Final = 3
_LARGEST_ANSWER: Final = 1 << 20


class EndpointError(Exception):
    """The message names the cause, in the endpoint's own words where it gave any."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the key and the text to a host that the user did not name."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class ChatEndpoint:
    def __init__(self, base_url: str, key_variable: str | None, timeout: float, most_calls: float = math.inf) -> None:
        self._url, self._timeout, self._most_calls = f"{base_url.rstrip('/')}/chat/completions", timeout, most_calls
        self._key = os.environ.get(key_variable or "", "").strip()
        self._failures, self._last_failure = 0, ""
        self.calls = 0
        """Retries included."""

    def ask(self, model: str, messages: list[dict[str, Any]], **more: Any) -> ModelReply:
        """Ask the model. Send no seed and no token limit, since some endpoint rejects each spelling of those."""
        if self._failures >= _MOST_FAILURES:  # An endpoint that is down would cost its timeout at every place.
            raise EndpointError(self._last_failure)
        body = json.dumps({"model": model, "messages": messages, **more}).encode()
        for attempt in range(_ATTEMPTS):
            status, answer, asked_wait = self._post(body)
            if status not in _TRANSIENT or attempt == _ATTEMPTS - 1:
                break
            time.sleep(min(0.5 * 2**attempt if asked_wait is None else asked_wait, _LONGEST_WAIT))
        try:
            reply = parse_reply(PROVIDER, status, answer)
        except (AttributeError, TypeError, LookupError, ValueError):
            reply = ModelReply(error_type="unreadable")
        if status >= 300 or reply.error_type or not (reply.parts or reply.finish):
            cause = f"HTTP {status}: {reply.error_message or answer.decode(errors='replace')}"
            raise self._failure(cause, is_of_the_request=status in (400, 413, 422))
        self._failures = 0
        return reply

    def _post(self, body: bytes) -> tuple[int, bytes, float | None]:
        """Post a request. Return the status, the body, and the seconds that the endpoint asks us to wait."""
        if self.calls >= self._most_calls:
            raise EndpointError(f"the cap of {self._most_calls} calls was reached")
        self.calls += 1
        headers = {
            "content-type": "application/json",
            **({"authorization": f"Bearer {self._key}"} if self._key else {}),
        }
        try:
            try:
                request = urllib.request.Request(self._url, body, headers)
                response = urllib.request.build_opener(_NoRedirects).open(request, timeout=self._timeout)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                wait = response.headers.get("retry-after", "")
                return response.status, response.read(_LARGEST_ANSWER), int(wait) if wait.isdecimal() else None
        except (OSError, HTTPException, ValueError) as error:
            raise self._failure(f"no answer: {getattr(error, 'reason', error)}") from None

    def _failure(self, cause: str, *, is_of_the_request: bool = False) -> EndpointError:
        cause = cause.replace(self._key, "[the key]") if self._key else cause
        self._last_failure = " ".join(Redactor(())(cause[:10_000], os.urandom(16)).split())[:300]
        self._failures += not is_of_the_request
        return EndpointError(self._last_failure)
