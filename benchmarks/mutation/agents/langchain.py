from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware, ToolRetryMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from benchmarks.mutation.stories import DENIAL, HELPER_PROMPT, PROMPT, is_approved, locate, renew, unbox
from tests.frameworks.drivers.langchain import dispatch  # noqa: F401

PACKAGES = ("langchain", "langchain_core", "langchain_openai", "langchain_anthropic", "langgraph")
APIS = ("chat", "responses", "messages")
STORIES = ("tools", "approvals", "children", "compaction", "users")


def model_for(api, stream):
    if api == "messages":
        return ChatAnthropic(model="claude-test", streaming=stream)
    return ChatOpenAI(model="gpt-test", streaming=stream, use_responses_api=api == "responses")


def showing_errors():
    return ToolRetryMiddleware(max_retries=0, tools=["locate"], on_failure=lambda error: f"Error: {error}")


def build(story, api, stream):
    model, tools, middleware = model_for(api, stream), [locate, renew], [showing_errors()]

    def helper(task: str) -> str:
        """Ask the archive."""
        child = create_agent(model, [unbox], system_prompt=HELPER_PROMPT)
        return child.invoke({"messages": [("user", task)]})["messages"][-1].text

    if story == "children":
        tools.append(helper)
    if story == "approvals":
        middleware.append(HumanInTheLoopMiddleware({"renew": True}))
    if story == "compaction":
        middleware.append(SummarizationMiddleware(model, trigger=("messages", 9), keep=("messages", 3)))
    return replying(
        create_agent(model, tools, system_prompt=PROMPT, middleware=middleware, checkpointer=InMemorySaver())
    )


def replying(graph):
    def reply(question, user):
        thread = {"configurable": {"thread_id": user}}
        state = graph.invoke({"messages": [("user", question)]}, thread)
        while "__interrupt__" in state:
            decisions = [
                {"type": "approve"} if is_approved(asked["args"]) else {"type": "reject", "message": DENIAL}
                for asked in state["__interrupt__"][0].value["action_requests"]
            ]
            state = graph.invoke(Command(resume={"decisions": decisions}), thread)
        return state["messages"][-1].text

    return reply
