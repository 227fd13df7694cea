"""All that is known of each model API. To add one, write its `PROVIDER` and list it here.

An API's package reads it and gives its traits. Its `server` module writes replies and says what it refuses; a
recording process never imports that.
"""

from functools import lru_cache
from typing import Any, Final

from harnesstrace.semconv import Finish
from harnesstrace.wire.model_request import ModelRequest
from harnesstrace.wire.providers import (
    anthropic_messages,
    bedrock_converse,
    bedrock_invoke,
    cohere,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
)
from harnesstrace.wire.providers.provider import Provider, Traits

PROVIDERS: Final = (
    openai_chat.PROVIDER,
    openai_responses.PROVIDER,
    anthropic_messages.PROVIDER,
    gemini.PROVIDER,
    gemini_interactions.PROVIDER,
    bedrock_converse.PROVIDER,
    *bedrock_invoke.PROVIDERS,
    ollama.PROVIDER,
    cohere.PROVIDER,
)
_TRAITS: Final[dict[str | None, Traits]] = {provider.api: provider.traits for provider in PROVIDERS}
_DEFAULT_TRAITS: Final = Traits()
_FINISHES: Final = {
    **{finish.value: finish for finish in Finish},
    "tooluse": Finish.TOOL_CALL,  # As pi's transcripts spell it.
    **{word: finish for provider in PROVIDERS for word, finish in provider.finishes.items()},
}


def traits_of(api: str | None) -> Traits:
    """Return the traits of the API that `harness.api` names, or the defaults if it is not known."""
    return _TRAITS.get(api, _DEFAULT_TRAITS)


@lru_cache(maxsize=64)
def providers_at(path: str) -> tuple[Provider, ...]:
    path = path.rstrip("/")
    return tuple(provider for provider in PROVIDERS if path.endswith(provider.paths) and provider.within in path)


def recognise(path: str, body: bytes) -> tuple[Provider, ModelRequest] | None:
    """Find the provider that a POST is for, and read the request."""
    for provider in providers_at(path):
        if (request := provider.read_request(path.rstrip("/"), body)) is not None:
            return provider, request
    return None


def finish_of(reason: Any) -> str | None:
    """Normalise any provider's finish reason: gateways and tracers pass on those of the provider behind them."""
    return _FINISHES.get(str(reason).lower().replace("-", "_"), str(reason)) if reason else None
