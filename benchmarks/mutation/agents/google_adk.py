from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.models.google_llm import Gemini
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from benchmarks.mutation.stories import HELPER_PROMPT, PROMPT, is_approved, locate, renew, unbox
from harnesstrace.probe import call
from tests.frameworks.drivers.google_adk import dispatch  # noqa: F401

PACKAGES = ("google.adk",)
APIS = ("gemini", "messages")
STORIES = ("tools", "approvals", "handoffs", "children", "compaction", "users")
HANDOFF = call("transfer_to_agent", {"agent_name": "helper"})


def _show_error(tool, args, tool_context, error):
    return {"error": str(error)}


def _decisions(events):
    return [
        types.Part(
            function_response=types.FunctionResponse(
                id=asked.id, name=asked.name, response={"confirmed": is_approved(asked.args)}
            )
        )
        for event in events
        for asked in event.get_function_calls()
        if asked.name == "adk_request_confirmation"
    ]


def build(story, api, stream):
    model = Gemini(model="gemini-2.5-flash") if api == "gemini" else AnthropicLlm(model="claude-test")
    helper = LlmAgent(name="helper", description="The archive.", model=model, instruction=HELPER_PROMPT, tools=[unbox])
    tools = [locate, FunctionTool(renew, require_confirmation=story == "approvals")]
    desk = LlmAgent(
        name="desk",
        model=model,
        instruction=PROMPT,
        tools=[*tools, AgentTool(helper)] if story == "children" else tools,
        sub_agents=[helper] * (story == "handoffs"),
        on_tool_error_callback=_show_error,
    )
    compaction = EventsCompactionConfig(compaction_interval=2, overlap_size=0) if story == "compaction" else None
    app = App(name="library", root_agent=desk, events_compaction_config=compaction)
    runner = Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)
    config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)

    async def reply(question, user):
        parts = [types.Part(text=question)]
        while parts:
            message = types.Content(role="user", parts=parts)
            run = runner.run_async(user_id=user, session_id=user, new_message=message, run_config=config)
            events = [event async for event in run]
            if errors := [event.error_code for event in events if event.error_code]:
                raise RuntimeError(errors)
            parts = _decisions(events)
        final = [event.content.parts or () for event in events if event.is_final_response() and event.content]
        return "".join(part.text or "" for parts in final[-1:] for part in parts)

    return reply
