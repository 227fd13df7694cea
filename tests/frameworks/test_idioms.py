"""Everyday, healthy uses of each framework. None may give a finding, or change what the agent returns."""

import asyncio
import datetime
import enum
import importlib.util
from typing import Annotated

import pytest
from pydantic import BaseModel

import harnesstrace
from harnesstrace.probe import call

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.lengthy]
TASK, ANSWER = "Count the herons.", "There are eleven herons."
IDIOMS = {}


class Count(BaseModel):
    pond: str
    herons: int


class Pond(enum.Enum):
    NORTH = "north"


def count(pond: str) -> str:
    """Count the herons.

    Args:
        pond: Which pond.
    """
    return f"The {pond} pond has eleven herons."


def survey(pond: Pond, day: datetime.date, seen: list[Count], depth: float = 1.5) -> Count:
    """Survey a pond."""
    return Count(pond=pond.value, herons=day.day + len(seen))


COUNT = call("count", {"pond": "north"})
SURVEY = call("survey", {"pond": "north", "day": "2026-03-10", "seen": [{"pond": "south", "herons": 2}], "depth": 2})
FIELDS, AS_JSON = {"pond": "north", "herons": 11}, '{"pond": "north", "herons": 11}'


def idiom(package, *script):
    def register(function):
        IDIOMS[function.__name__] = (package, script, function)
        return function

    return register


@idiom("agents", SURVEY, AS_JSON)
def agents_with_typed_arguments_and_output():
    from agents import Agent, Runner, function_tool

    agent = Agent(name="a", tools=[function_tool(survey)], output_type=Count)
    return Runner.run_sync(agent, TASK).final_output


@idiom("agents", COUNT)
def agents_stopping_on_the_first_tool():
    from agents import Agent, Runner, function_tool

    agent = Agent(name="a", tools=[function_tool(count)], tool_use_behavior="stop_on_first_tool")
    return Runner.run_sync(agent, TASK).final_output


@idiom("agents", COUNT, ANSWER, COUNT, ANSWER)
def agents_with_history_on_the_server():
    from agents import Agent, Runner, function_tool

    agent = Agent(name="a", instructions="Count.", tools=[function_tool(count)])
    first = Runner.run_sync(agent, TASK, auto_previous_response_id=True)
    return Runner.run_sync(agent, "Again.", previous_response_id=first.last_response_id).final_output


@idiom("agents", COUNT, ANSWER, "A poem of eleven herons.", "It is good.")
def agents_as_a_pipeline_in_one_run():
    from agents import Agent, Runner, function_tool

    with harnesstrace.run("pipeline"):
        first = Runner.run_sync(Agent(name="counter", instructions="Count.", tools=[function_tool(count)]), TASK)
        poem = Runner.run_sync(Agent(name="poet", instructions="Rhyme."), first.final_output)
        return Runner.run_sync(Agent(name="critic", instructions="Judge."), poem.to_input_list()).final_output


@idiom("agents", COUNT, COUNT, ANSWER)
def agents_with_changing_instructions_and_a_tool_that_is_switched_off():
    from agents import Agent, Runner, function_tool

    turns = iter(range(9))
    hidden = function_tool(survey, is_enabled=False)
    agent = Agent(
        name="a", instructions=lambda _context, _agent: f"Turn {next(turns)}.", tools=[function_tool(count), hidden]
    )
    return Runner.run_sync(agent, TASK).final_output


def chat_model():
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="m")


def invoked(*tools, **options):
    from langchain.agents import create_agent

    return create_agent(chat_model(), list(tools), **options).invoke({"messages": [("user", TASK)]})


@idiom("langchain", SURVEY, call("Count", {"pond": "north"}), call("Count", FIELDS))
def langchain_with_structured_output_that_is_retried():
    from langchain.agents.structured_output import ToolStrategy

    return invoked(survey, response_format=ToolStrategy(Count))["structured_response"]


@idiom("langchain", COUNT)
def langchain_returning_directly():
    from langchain.tools import tool

    return invoked(tool(count, return_direct=True))["messages"][-1].content


@idiom("langchain", COUNT, ANSWER)
def langchain_with_an_artifact():
    from langchain.tools import tool

    @tool(response_format="content_and_artifact")
    def count(pond: str):
        """Count."""
        return "Eleven herons.", {"raw": list(range(500))}

    return invoked(count)["messages"][-1].content


@idiom("langchain", COUNT, ANSWER)
def langchain_with_injected_arguments_and_a_command():
    from langchain.messages import ToolMessage
    from langchain.tools import InjectedState, InjectedToolCallId
    from langgraph.types import Command

    def count(pond: str, state: Annotated[dict, InjectedState], id: Annotated[str, InjectedToolCallId]):
        """Count."""
        return Command(update={"messages": [ToolMessage("Eleven herons.", tool_call_id=id)]})

    return invoked(count)["messages"][-1].content


@idiom("langchain", *[call("Count", FIELDS)] * 3)
def langchain_extracting_in_a_batch():
    with harnesstrace.run("batch"):
        return chat_model().with_structured_output(Count, method="function_calling").batch(["One.", "Two.", "Three."])


@idiom("langchain", COUNT, "Eleven, in short.", ANSWER)
def langchain_with_a_tool_that_asks_a_model():
    def count(pond: str):
        """Count."""
        return "Summary: " + chat_model().invoke(f"Summarise the log of the {pond} pond.").content

    return invoked(count)["messages"][-1].content


def pydantic_agent(*tools, **options):
    from pydantic_ai import Agent

    return Agent("openai-chat:m", tools=tools, **options)


@idiom("pydantic_ai", SURVEY, call("final_result", {"pond": "north"}), *[call("final_result", FIELDS)] * 2)
def pydantic_ai_with_structured_output_over_two_turns():
    agent = pydantic_agent(survey, output_type=Count)
    with harnesstrace.run("chat"):
        return agent.run_sync("Again.", message_history=agent.run_sync(TASK).all_messages()).output


@idiom("pydantic_ai", call("count", {"pond": "x"}), COUNT, ANSWER)
def pydantic_ai_with_a_retry_and_a_rich_return():
    from pydantic_ai import ModelRetry, RunContext, ToolReturn

    def count(context: RunContext[None], pond: str):
        if pond != "north":
            raise ModelRetry("The only pond is north.")
        return ToolReturn("Eleven herons.", content="The count is from March.", metadata={"cost": 3})

    return pydantic_agent(count).run_sync(TASK).output


@idiom("pydantic_ai", COUNT, ANSWER)
def pydantic_ai_streamed():
    async def work():
        async with pydantic_agent(count).run_stream(TASK) as result:
            return await result.get_output()

    return asyncio.run(work())


@idiom("smolagents", "<code>found = count('north')\nprint(len(found))</code>", "<code>final_answer(found)</code>")
def smolagents_writing_code():
    from smolagents import CodeAgent, OpenAIModel, tool

    return CodeAgent([tool(count)], OpenAIModel("m"), verbosity_level=-1).run(TASK)


@idiom("strands", COUNT, call("Count", FIELDS))
def strands_with_structured_output():
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    agent = Agent(OpenAIModel(model_id="m"), tools=[tool(count)], callback_handler=None)
    return agent(TASK, structured_output_model=Count).structured_output


def adk(build):
    from google.adk.agents import LlmAgent
    from google.adk.runners import InMemoryRunner

    root = build(lambda name, **more: LlmAgent(name=name, model="gemini-2.5-flash", instruction=f"Be {name}.", **more))
    events = asyncio.run(InMemoryRunner(root).run_debug(TASK, quiet=True))
    return events[-1].content.parts[0].text


@idiom("google.adk", call("transfer_to_agent", {"agent_name": "counter"}), COUNT, ANSWER)
def adk_with_a_transfer():
    return adk(lambda agent: agent("desk", sub_agents=[agent("counter", tools=[count])]))


@idiom("google.adk", COUNT, ANSWER, "A poem of eleven herons.")
def adk_in_sequence():
    from google.adk.agents import SequentialAgent

    return adk(lambda agent: SequentialAgent(name="all", sub_agents=[agent("counter", tools=[count]), agent("poet")]))


@idiom("google.adk", "A first draft of the count.", "It needs a number.", ANSWER, "It is good now.")
def adk_in_a_loop():
    from google.adk.agents import LoopAgent

    return adk(lambda agent: LoopAgent(name="all", sub_agents=[agent("writer"), agent("critic")], max_iterations=2))


@idiom("anthropic", COUNT, COUNT, ANSWER)
def anthropics_tool_runner():
    import anthropic

    tools, messages = [anthropic.beta_tool(harnesstrace.tool(count))], [{"role": "user", "content": TASK}]
    runner = anthropic.Anthropic().beta.messages.tool_runner(model="m", max_tokens=99, tools=tools, messages=messages)
    return runner.until_done().content[0].text


@pytest.mark.parametrize("name", IDIOMS)
def test_no_finding(name, model):
    package, script, work = IDIOMS[name]
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not in this environment")
    model.play(script)
    alone = work()
    harnesstrace.instrument()
    model.play(script)
    assert work() == alone
    report = harnesstrace.analyze()
    assert report.summary.model_calls == len(script)
    assert [(each.criterion, each.message) for run in report.runs for each in run.failures] == []
