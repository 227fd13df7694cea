import tempfile

from strands import Agent, tool
from strands.agent.conversation_manager import SummarizingConversationManager
from strands.hooks import BeforeToolCallEvent
from strands.models.anthropic import AnthropicModel
from strands.models.openai import OpenAIModel
from strands.models.openai_responses import OpenAIResponsesModel
from strands.session.file_session_manager import FileSessionManager

from benchmarks.mutation.stories import DENIAL, HELPER_PROMPT, PROMPT, is_approved, locate, renew, unbox
from tests.frameworks.drivers.strands import dispatch  # noqa: F401

PACKAGES = ("strands",)
APIS = ("chat", "responses", "messages")
STORIES = ("tools", "approvals", "children", "compaction", "users")
STREAMS = (True,)


def _ask_first(event: BeforeToolCallEvent):
    if event.tool_use["name"] == "renew" and event.interrupt("approval", reason=event.tool_use["input"]) != "yes":
        event.cancel_tool = DENIAL


def build(story, api, _stream):
    if api == "messages":
        # Each turn has an event loop of its own, which a kept connection would not survive.
        client = {"default_headers": {"Connection": "close"}}
        model = AnthropicModel(client_args=client, model_id="claude-test", max_tokens=1000)
    else:
        model = (OpenAIModel if api == "chat" else OpenAIResponsesModel)(model_id="gpt-test")
    folder = tempfile.mkdtemp()

    def make(name="desk", prompt=PROMPT, tools=(locate, renew), children=(), **options):
        tools = [*map(tool, tools), *(child.as_tool() for child in children)]
        return Agent(model, name=name, system_prompt=prompt, tools=tools, callback_handler=None, **options)

    desk = make(
        children=[make("helper", HELPER_PROMPT, [unbox])] if story == "children" else [],
        conversation_manager=SummarizingConversationManager(0.5, 2) if story == "compaction" else None,
    )
    if story == "approvals":
        desk.add_hook(_ask_first)

    def reply(question, user):
        agent = make(session_manager=FileSessionManager(user, folder)) if story == "users" else desk
        if story == "compaction" and len(agent.messages) > 7:
            agent.conversation_manager.reduce_context(agent)
        result = agent(question)
        while result.stop_reason == "interrupt":
            decisions = {asked.id: "yes" if is_approved(asked.reason) else "no" for asked in result.interrupts}
            result = agent([{"interruptResponse": {"interruptId": id, "response": x}} for id, x in decisions.items()])
        if result.stop_reason != "end_turn":
            raise RuntimeError(result.stop_reason)
        return result

    return reply
