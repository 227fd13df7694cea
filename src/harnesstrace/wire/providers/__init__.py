"""One module for each model API. To add one, write its `PROVIDER` and list it here."""

from functools import lru_cache
from typing import Any, Final

from harnesstrace.semconv import Finish
from harnesstrace.wire.providers import anthropic_messages, gemini, openai_chat, openai_responses
from harnesstrace.wire.providers.provider import Provider

PROVIDERS: Final = (openai_chat.PROVIDER, openai_responses.PROVIDER, anthropic_messages.PROVIDER, gemini.PROVIDER)
_FINISHES: Final = {
    **{finish.value: finish for finish in Finish},
    "tooluse": Finish.TOOL_CALL,  # As pi's transcripts spell it.
    **{word: finish for provider in PROVIDERS for word, finish in provider.finishes.items()},
}


@lru_cache(maxsize=64)
def provider_at(path: str) -> Provider | None:
    path = path.rstrip("/")
    return next((provider for provider in PROVIDERS if path.endswith(provider.paths)), None)


def finish_of(reason: Any) -> str | None:
    """In any provider's words, since gateways and tracers pass on those of the provider behind them."""
    return _FINISHES.get(str(reason).lower().replace("-", "_"), str(reason)) if reason else None
