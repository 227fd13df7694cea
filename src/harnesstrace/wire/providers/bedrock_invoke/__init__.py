"""Amazon Bedrock's InvokeModel, whose body is in the format of the model's maker."""

from typing import Final

from msgspec.structs import replace

from harnesstrace.wire.model_request import ModelRequest
from harnesstrace.wire.providers import anthropic_messages, bedrock_converse, openai_chat
from harnesstrace.wire.providers.provider import Provider


def _on_bedrock(provider: Provider, *marks: bytes) -> Provider:
    """Return the provider as Bedrock hosts it, reading only the bodies that hold one of the marks."""

    def read_request(path: str, content: bytes) -> ModelRequest | None:
        return provider.read_request(path, content) if any(mark in content for mark in marks) else None

    paths = ("/invoke", "/invoke-with-response-stream")
    return replace(provider, vendor="aws.bedrock", paths=paths, within="/model/", read_request=read_request)


PROVIDERS: Final = (
    _on_bedrock(anthropic_messages.PROVIDER, b'"anthropic_version"'),
    _on_bedrock(bedrock_converse.PROVIDER, b'"inferenceConfig"', b'"schemaVersion"', b'"toolConfig"', b'[{"text"'),
    _on_bedrock(openai_chat.PROVIDER, b'"messages"'),
)
