"""The APIs that the scripted model can answer in. To add one, write its `SERVER` and list it here."""

from typing import Final

from harnesstrace.wire.providers.anthropic_messages import server as anthropic_messages
from harnesstrace.wire.providers.bedrock_converse import server as bedrock_converse
from harnesstrace.wire.providers.bedrock_invoke import server as bedrock_invoke
from harnesstrace.wire.providers.gemini import server as gemini
from harnesstrace.wire.providers.ollama import server as ollama
from harnesstrace.wire.providers.openai_chat import server as openai_chat
from harnesstrace.wire.providers.openai_responses import server as openai_responses
from harnesstrace.wire.serving.content import ReceivedRequest
from harnesstrace.wire.serving.server import Server

SERVERS: Final = {
    "chat": openai_chat.SERVER,
    "responses": openai_responses.SERVER,
    "messages": anthropic_messages.SERVER,
    "gemini": gemini.SERVER,
    "converse": bedrock_converse.SERVER,
    "ollama": ollama.SERVER,
}


def server_for(request: ReceivedRequest) -> Server:
    return bedrock_invoke.adapt(SERVERS[request.api], request.path)
