from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.anthropic import Claude
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.run.base import RunStatus
from agno.team import Team
from agno.tools import tool

from benchmarks.mutation.stories import DENIAL, HELPER_PROMPT, PROMPT, is_approved, locate, renew, unbox
from tests.frameworks.drivers.agno import dispatch  # noqa: F401

PACKAGES = ("agno",)
MODELS = {"chat": OpenAIChat, "responses": OpenAIResponses, "messages": Claude}
APIS = tuple(MODELS)
STORIES = ("tools", "approvals", "children", "users")


def build(story, api, stream):
    def make(kind, name, **options):
        return kind(id=name, name=name, model=MODELS[api](id="test"), telemetry=False, **options)

    tools = [locate, tool(requires_confirmation=True)(renew) if story == "approvals" else renew]
    desk = {"instructions": PROMPT, "tools": tools, "db": InMemoryDb(), "add_history_to_context": True}
    if story == "children":
        agent = make(Team, "desk", members=[make(Agent, "helper", instructions=HELPER_PROMPT, tools=[unbox])], **desk)
    else:
        agent = make(Agent, "desk", **desk)

    def run(method, user, *given, **options):
        options |= {"user_id": user, "session_id": user}
        if not stream:
            return method(*given, **options)
        events = list(method(*given, stream=True, yield_run_output=True, **options))
        if errors := [each for each in events if getattr(each, "event", "").endswith("RunError")]:
            raise RuntimeError(errors[0].content)
        return events[-1]

    def reply(question, user):
        result = run(agent.run, user, question)
        while result.is_paused:
            for asked in result.active_requirements:
                if is_approved(asked.tool_execution.tool_args):
                    asked.confirm()
                else:
                    asked.reject(DENIAL)
            result = run(agent.continue_run, user, run_id=result.run_id, requirements=result.requirements)
        if result.status != RunStatus.completed:
            raise RuntimeError(result.content)
        return result.content

    return reply
