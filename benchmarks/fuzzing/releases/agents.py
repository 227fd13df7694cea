"""A workshop's agent with each of the settings that a bug needs. Each function makes one conversation.

It returns the function that takes a turn, or else that and the one that takes a decision.
"""

import asyncio
import sys
import tempfile
from pathlib import Path


def locate(part: str) -> str:
    """Say on which shelf a part lies."""
    return f"{part} lies on shelf 12."


def reorder(part: str) -> str:
    """Order more of a part."""
    return f"{part} is ordered."


def pydantic_ai(_user, **settings):
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool

    tools = [locate, Tool(reorder, **settings)]
    agent, results = Agent("openai-chat:m", tools=tools, output_type=[str, DeferredToolRequests]), []

    async def turn(text, **more):
        results.append(await agent.run(text, message_history=results[-1].all_messages() if results else None, **more))
        return results[-1].output if isinstance(results[-1].output, str) else "Shall I?"

    def decide(approved):
        approvals = {results[-1].output.approvals[0].tool_call_id: approved}
        return turn(None, deferred_tool_results=DeferredToolResults(approvals=approvals))

    return turn, decide


def pydantic_ai_with_retries(user):
    return pydantic_ai(user, max_retries=2)


def pydantic_ai_with_approvals(user):
    return pydantic_ai(user, requires_approval=True)


def _sdk_agent(client_retries=2, **settings):
    import agents
    import openai

    model = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(max_retries=client_retries))
    return agents.Agent("workshop", model=model, **{"tools": [agents.function_tool(locate)], **settings})


def sdk_with_a_session_limit(user):
    import agents

    agent, session = _sdk_agent(), agents.SQLiteSession(user)
    config = agents.RunConfig(session_settings=agents.SessionSettings(limit=4))

    async def turn(text):
        return (await agents.Runner.run(agent, text, session=session, run_config=config)).final_output

    return turn


def sdk_with_retries(user):
    import agents

    retry = agents.ModelRetrySettings(max_retries=2, policy=agents.retry_policies.http_status([429, 500]))
    agent, session = _sdk_agent(0, model_settings=agents.ModelSettings(retry=retry)), agents.SQLiteSession(user)

    async def turn(text):
        stream = agents.Runner.run_streamed(agent, text, session=session)
        _ = [event async for event in stream.stream_events()]
        return stream.final_output

    return turn


def sdk_with_structured_mcp(_user):
    import agents.mcp

    async def turn(text):
        start = {"command": sys.executable, "args": [str(Path(__file__).with_name("stockroom.py"))]}
        async with agents.mcp.MCPServerStdio(start, use_structured_content=True) as server:
            return (await agents.Runner.run(_sdk_agent(tools=[], mcp_servers=[server]), text)).final_output

    return turn


def sdk_with_a_soft_cancel(_user):
    import agents

    async def turn(text):
        stream = agents.Runner.run_streamed(_sdk_agent(), text)
        try:
            async for _ in stream.stream_events():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            stream.cancel(mode="after_turn")
            raise
        return stream.final_output

    return turn


def _framework_agent(**settings):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    client = OpenAIChatCompletionClient(model="m")
    return Agent(client=client, instructions="You help in a workshop.", tools=[locate], **settings)


def agent_framework_with_truncation(_user):
    from agent_framework import CharacterEstimatorTokenizer, TruncationStrategy

    tokenizer = CharacterEstimatorTokenizer()
    strategy = TruncationStrategy(max_n=2000, compact_to=1000, tokenizer=tokenizer)
    agent = _framework_agent(compaction_strategy=strategy, tokenizer=tokenizer)
    session = agent.create_session()

    async def turn(text):
        return (await agent.run(text, session=session)).text

    return turn


def agent_framework_with_a_schema(_user):
    from pydantic import create_model

    agent = _framework_agent(default_options={"response_format": create_model("Place", shelf=(str, ...))})

    async def turn(text):
        return (await agent.run(text)).value.model_dump_json()

    return turn


def agno(user, tool=locate):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    agent = Agent(model=OpenAIChat(id="m"), tools=[tool], telemetry=False)
    return lambda text: agent.run(text, session_id=user, user_id=user).content


def agno_with_a_cache(user):
    from agno.tools import tool

    @tool(cache_results=True, cache_dir=tempfile.gettempdir())
    def my_orders(run_context) -> str:
        """List the orders of whoever asks."""
        return f"{run_context.user_id} has ordered two hinges."

    return agno(user, my_orders)


def langchain_with_a_call_limit(user):
    from langchain.agents import create_agent, middleware
    from langgraph.checkpoint.memory import InMemorySaver

    limit = middleware.ToolCallLimitMiddleware(run_limit=2, exit_behavior="end")
    graph = create_agent("openai:m", [locate], middleware=[limit], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": user}}
    return lambda text: graph.invoke({"messages": [("user", text)]}, thread)["messages"][-1].text


def adk_with_confirmation(user):
    from google.adk import agents, models, runners, tools
    from google.genai import types

    both = [locate, tools.FunctionTool(reorder, require_confirmation=True)]
    runner = runners.InMemoryRunner(agents.LlmAgent(name="workshop", model=models.LiteLlm("openai/m"), tools=both))
    runner.auto_create_session, questions = True, []

    async def turn(given):
        stream = runner.run_async(user_id=user, session_id=user, new_message=types.UserContent(given))
        events = [event async for event in stream]
        calls = (call for event in events for call in event.get_function_calls())
        questions[:] = [call for call in calls if call.name == "adk_request_confirmation"]
        return "Shall I?" if questions else events[-1].content.parts[0].text

    def decide(approved):
        answers = (types.FunctionResponse(id=q.id, name=q.name, response={"confirmed": approved}) for q in questions)
        return turn([types.Part(function_response=each) for each in answers])

    return turn, decide


def strands(_user):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    agent = Agent(model=OpenAIModel(model_id="m"), tools=[tool(locate)], callback_handler=None)
    return lambda text: str(agent(text))
