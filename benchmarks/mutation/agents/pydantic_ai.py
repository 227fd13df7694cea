import collections
import functools

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, Tool, ToolDenied

from benchmarks.mutation.stories import DENIAL, HELPER_PROMPT, PROMPT, is_approved, locate, renew, unbox
from tests.frameworks.drivers.pydantic_ai import dispatch  # noqa: F401

PACKAGES = ("pydantic_ai",)
MODELS = {"chat": "openai-chat:gpt-test", "responses": "openai:gpt-test", "messages": "anthropic:claude-test"}
APIS = tuple(MODELS)
STORIES = ("tools", "approvals", "children", "users")


@functools.wraps(locate)
def _locate(book):
    try:
        return locate(book)
    except LookupError as error:
        raise ModelRetry(str(error)) from error


async def _drain(_context, events):
    async for _ in events:
        pass


def build(story, api, stream):
    async def helper(task: str) -> str:
        """Ask the archive."""
        return (await Agent(agent.model, name="helper", instructions=HELPER_PROMPT, tools=[unbox]).run(task)).output

    tools = [_locate, Tool(renew, requires_approval=story == "approvals"), *[helper] * (story == "children")]
    output = [str, DeferredToolRequests] if story == "approvals" else str
    agent = Agent(MODELS[api], name="desk", instructions=PROMPT, tools=tools, output_type=output)
    run = functools.partial(agent.run, event_stream_handler=_drain if stream else None)
    histories = collections.defaultdict(list)

    async def reply(question, user):
        result = await run(question, message_history=histories[user])
        while isinstance(result.output, DeferredToolRequests):
            decisions = {x.tool_call_id: is_approved(x.args) or ToolDenied(DENIAL) for x in result.output.approvals}
            answers = DeferredToolResults(approvals=decisions)
            result = await run(message_history=result.all_messages(), deferred_tool_results=answers)
        histories[user] = result.all_messages()
        return result.output

    return reply
