import collections

from agent_framework import Agent, Message, SummarizationStrategy, tool
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

from benchmarks.mutation.stories import HELPER_PROMPT, PROMPT, is_approved, locate, renew, unbox
from tests.frameworks.drivers.agent_framework import dispatch  # noqa: F401

PACKAGES = ("agent_framework", "agent_framework_openai")
APIS = ("chat", "responses")
STORIES = ("tools", "approvals", "children", "compaction", "users")


def build(story, api, stream):
    client = (OpenAIChatCompletionClient if api == "chat" else OpenAIChatClient)(model="gpt-test")
    client.function_invocation_configuration["include_detailed_errors"] = True
    # The history stays with the agent, where the observer can see it.
    options = {"client": client, "default_options": {"store": False}}
    tools = [locate, tool(renew, approval_mode="always_require") if story == "approvals" else renew]
    if story == "children":
        helper = Agent(name="helper", instructions=HELPER_PROMPT, tools=[unbox], **options)
        tools.append(helper.as_tool(description="Ask the archive."))
    if story == "compaction":
        options["compaction_strategy"] = SummarizationStrategy(client=client, target_count=4, threshold=4)
    agent = Agent(name="desk", instructions=PROMPT, tools=tools, **options)
    sessions = collections.defaultdict(agent.create_session)

    async def run(given, user):
        started = agent.run(given, session=sessions[user], stream=stream)
        return await (started.get_final_response() if stream else started)

    async def reply(question, user):
        result = await run(question, user)
        while asked := result.user_input_requests:
            decisions = [
                each.to_function_approval_response(is_approved(each.function_call.arguments)) for each in asked
            ]
            result = await run(Message("user", decisions), user)
        return result.text

    return reply
