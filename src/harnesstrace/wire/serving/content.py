"""The request and the reply that a provider's `server` module is given, and helpers for writing the reply."""

import base64
import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import msgspec

from harnesstrace.wire.model_request import ModelRequest

Json: TypeAlias = dict[str, Any]


@dataclass
class ReceivedRequest:
    api: str
    path: str
    body: Json = field(repr=False)
    parsed: ModelRequest = field(repr=False)

    @property
    def stream(self) -> bool:
        return self.parsed.stream

    @property
    def model(self) -> str:
        return self.parsed.model or ""


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    arguments: str
    id: str | None = None
    """With None, the server numbers the call."""
    verbatim: bool = False
    """The arguments were given as a string, so they are never shortened."""
    namespace: str | None = None
    freeform: bool = False

    @property
    def raw_object(self) -> msgspec.Raw | None:
        """The arguments, byte for byte, for a format that embeds them as an object. None if they are not one."""
        try:
            msgspec.json.decode(self.arguments, type=dict[str, msgspec.Raw])
        except msgspec.DecodeError:
            return None
        return msgspec.Raw(self.arguments)


@dataclass(frozen=True)
class Failure:
    status: int
    message: str | None = None
    retry_after: float | None = None
    overflow: bool = False


@dataclass(frozen=True)
class ReplyContent:
    """A reply in no provider's format."""

    text: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    ending: Literal["complete", "length", "filtered", "early", "dropped"] = "complete"
    failure: Failure | None = None
    usage: tuple[int, int] | None = None
    """The input and the output tokens."""
    thinking: str = ""
    cache: tuple[int, int] | None = None
    """The input tokens that were read from the cache, and those that were written to it."""
    delta_size: int | None = None
    finishes_with_stop: bool = False
    """Even if it has calls, as on many servers with OpenAI's API."""

    @property
    def tokens(self) -> tuple[int, int]:
        return self.usage or (0, 0)

    @property
    def cache_tokens(self) -> tuple[int, int]:
        return self.cache or (0, 0)

    @property
    def signature(self) -> str:
        return base64.b64encode(hashlib.sha384(self.thinking.encode()).digest()).decode()

    def finish_reason(self, *, stop: str, tool_call: str, length: str, filtered: str) -> str:
        """Pick the one of a provider's finish reasons that fits this reply."""
        usual = tool_call if self.calls and not self.finishes_with_stop else stop
        return {"length": length, "filtered": filtered}.get(self.ending, usual)

    def deltas(self, text: str) -> list[str]:
        """Split a text for a stream. By default there are a few pieces, so that a client has to join them."""
        size = self.delta_size or max(8, -(-len(text) // 4))
        return [text[start : start + size] for start in range(0, len(text), size)]
