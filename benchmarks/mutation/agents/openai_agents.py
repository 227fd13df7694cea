import collections
import uuid

from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, SQLiteSession, function_tool
from openai import AsyncOpenAI

from benchmarks.mutation.stories import DENIAL, HELPER_PROMPT, PROMPT, is_approved, locate, renew, unbox
from harnesstrace.probe import call
from tests.frameworks.drivers.openai_agents import dispatch  # noqa: F401

PACKAGES = ("agents",)
APIS = ("chat", "responses")
STORIES = ("tools", "approvals", "handoffs", "children", "users")
HANDOFF = call("transfer_to_helper")


def build(story, api, stream):
    model = (OpenAIChatCompletionsModel if api == "chat" else OpenAIResponsesModel)("gpt-test", AsyncOpenAI())
    tools = [
        function_tool(locate, failure_error_function=lambda _context, error: f"Error: {error}"),
        function_tool(renew, needs_approval=story == "approvals"),
    ]
    helper = Agent("helper", instructions=HELPER_PROMPT, model=model, tools=[function_tool(unbox)])
    if story == "children":
        tools.append(helper.as_tool("helper", "Ask the archive."))
    desk = Agent("desk", instructions=PROMPT, model=model, tools=tools, handoffs=[helper] * (story == "handoffs"))
    speakers = collections.defaultdict(lambda: desk)
    database = f"{uuid.uuid4()}.db" if story == "users" else ":memory:"
    sessions = {user: SQLiteSession(user, database) for user in ("ann", "bob")}

    async def run(given, user):
        if not stream:
            return await Runner.run(speakers[user], given, session=sessions[user])
        result = Runner.run_streamed(speakers[user], given, session=sessions[user])
        async for _ in result.stream_events():
            pass
        return result

    async def reply(question, user):
        result = await run(question, user)
        while result.interruptions:
            state = result.to_state()
            for asked in result.interruptions:
                if is_approved(asked.arguments):
                    state.approve(asked)
                else:
                    state.reject(asked, rejection_message=DENIAL)
            result = await run(state, user)
        speakers[user] = result.last_agent
        return result.final_output

    return reply
