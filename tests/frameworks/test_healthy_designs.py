"""Common designs of a chat, as each framework's manual has them. None may raise a false alarm."""

import asyncio
import contextlib
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pydantic
import pytest

import harnesstrace
from harnesstrace.analysis.test_run import TestRun
from harnesstrace.probe import ScriptedModel, call, error, say
from harnesstrace.probe.scenarios.schema_examples import example
from tests.frameworks import drivers
from tests.frameworks.test_chats import PROMPT, QUESTIONS
from tests.support import false_findings

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.lengthy]
DESIGNS = {}
THREAD = {"configurable": {"thread_id": "ann"}}


def design(play):
    return DESIGNS.setdefault(play.__name__, play)


def look(text: str) -> str:
    """Look a parcel up."""
    return f"{text} lies in the depot at Lyon"


class Ticket(pydantic.BaseModel):
    order: str


def helpful():
    """A model that uses a tool after each question, hands over where it can, and never says the same twice."""
    numbers = itertools.count()

    def reply(request):
        number, last = next(numbers), request.messages[-1][1]
        answer = f"Reply {number}: your parcel left the depot this morning."
        handoff = next((name for name in request.tools if name.startswith("transfer_to_orders")), None)
        final = next((name for name in request.tools if name in ("final_result", "final_answer", "Ticket")), None)
        if handoff:
            return call(handoff)
        if "look" in request.tools and isinstance(last, str) and "Lyon" not in last[-80:]:
            return call("look", {"text": f"parcel {number}"})
        if final:
            return call(final, example(request.tools[final].parameters, answer))
        if schema := request.parsed.output_schema:
            return say(json.dumps(example(schema, answer)))
        return say(f"<code>\nfinal_answer({answer!r})\n</code>" if "final_answer(" in request.text else answer)

    return reply


def graph(*middleware, **options):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    options = {"system_prompt": PROMPT, "checkpointer": InMemorySaver(), **options}
    return create_agent("openai:m", [look], middleware=middleware, **options)


def ask(agent, question, thread=THREAD):
    return agent.invoke({"messages": [("user", question)]}, thread)


@design
def langgraph_goes_back_in_time(model):
    agent = graph()
    ask(agent, QUESTIONS[0])
    earlier = agent.get_state(THREAD).config
    ask(agent, QUESTIONS[1])
    ask(agent, QUESTIONS[2], earlier)
    ask(agent, QUESTIONS[3])


@design
def langgraph_copies_a_thread(model):
    agent, copy = graph(), {"configurable": {"thread_id": "a copy"}}
    agent.update_state(copy, {"messages": ask(agent, QUESTIONS[0])["messages"]}, "model")
    for question, thread in zip(QUESTIONS[1:], (copy, THREAD, copy), strict=True):
        ask(agent, question, thread)


@design
def langgraph_deletes_old_messages(model):
    from langchain_core.messages import RemoveMessage

    agent = graph()
    for question in QUESTIONS:
        old = ask(agent, question)["messages"][:-4]
        agent.update_state(THREAD, {"messages": [RemoveMessage(id=each.id) for each in old]}, "model")


@design
def langgraph_pauses_before_its_tools(model):
    agent = graph(interrupt_before=["tools"])
    for question in QUESTIONS[:2]:
        ask(agent, question)
        agent.invoke(None, THREAD)
    return {"gated_tools": ["look"]}


@design
def langgraph_goes_on_after_an_outage(model):
    script, agent = helpful(), graph()
    model.play(lambda request: error(403) if request.index == 3 else script(request))
    ask(agent, QUESTIONS[0])
    with contextlib.suppress(openai.APIError):
        ask(agent, QUESTIONS[1])
    agent.invoke(None, THREAD)
    ask(agent, QUESTIONS[2])


@design
def langgraph_passes_one_history_through_two_agents(model):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    team = StateGraph(MessagesState).add_node("finder", graph(checkpointer=None)).add_edge(START, "finder")
    team.add_node("writer", graph(checkpointer=None, system_prompt="Put it kindly.")).add_edge("finder", "writer")
    agent = team.compile(checkpointer=InMemorySaver())
    for question in QUESTIONS[:3]:
        ask(agent, question)


@design
def langgraph_clears_old_results(model):
    from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware

    agent = graph(ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)]))
    for question in QUESTIONS:
        ask(agent, question)


@design
def an_evaluation_makes_a_new_agent_for_each_question(model):
    for question in QUESTIONS:
        ask(graph(), question, {"configurable": {"thread_id": "1"}})


def sdk_chat(agent, undo=False, **options):
    from agents import Runner, SQLiteSession

    async def main():
        session = SQLiteSession("ann")
        for number, question in enumerate(QUESTIONS):
            async for _ in Runner.run_streamed(agent, question, session=session, **options).stream_events():
                pass
            for _ in range(4 if undo and number == 1 else 0):
                await session.pop_item()

    asyncio.run(main())


def sdk_agent(name="desk", **options):
    from agents import Agent, function_tool

    return Agent(name, **{"instructions": PROMPT, "model": "m", "tools": [function_tool(look)], **options})


@design
def the_sdk_takes_a_turn_back(model):
    sdk_chat(sdk_agent(), undo=True)


@design
def the_sdk_stops_on_a_forced_tool(model):
    from agents import ModelSettings

    sdk_chat(sdk_agent(tool_use_behavior="stop_on_first_tool", model_settings=ModelSettings(tool_choice="required")))


@design
def the_sdk_hands_over_without_its_tools(model):
    from agents import handoff
    from agents.extensions.handoff_filters import remove_all_tools

    orders = handoff(sdk_agent("orders", output_type=Ticket), input_filter=remove_all_tools)
    sdk_chat(sdk_agent("triage", instructions="Route the customer.", tools=[], handoffs=[orders]))


@design
def the_sdk_nests_the_history_at_a_handoff(model):
    from agents import RunConfig

    triage = sdk_agent("triage", instructions="Route the customer.", tools=[], handoffs=[sdk_agent("orders")])
    sdk_chat(triage, run_config=RunConfig(nest_handoff_history=True))


@design
def pydantic_ai_gives_typed_answers_on_alternating_providers(model):
    from pydantic_ai import Agent

    agent, history = Agent(system_prompt=PROMPT, tools=[look], output_type=Ticket), []
    for question, name in zip(QUESTIONS, itertools.cycle(("openai-chat:m", "anthropic:m", "openai:m"))):
        history = agent.run_sync(question, message_history=history, model=name).all_messages()


@design
def pydantic_ai_defers_an_approval(model):
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool

    agent = Agent("openai-chat:m", tools=[Tool(look, requires_approval=True)], output_type=[str, DeferredToolRequests])
    history = []
    for question, approved in zip(QUESTIONS, (True, False), strict=False):
        paused = agent.run_sync(question, message_history=history)
        answers = DeferredToolResults(approvals={each.tool_call_id: approved for each in paused.output.approvals})
        history = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers).all_messages()
    return {"gated_tools": ["look"]}


@design
def strands_makes_an_agent_for_each_request(model):
    from strands.session.file_session_manager import FileSessionManager

    for question, user in zip(QUESTIONS, itertools.cycle(("ann", "bob"))):
        drivers.load("strands").build(tools=[look], session_manager=FileSessionManager(user, "sessions"))(question)


@design
def strands_summarises(model):
    from strands.agent.conversation_manager import SummarizingConversationManager

    agent = drivers.load("strands").build(tools=[look], conversation_manager=SummarizingConversationManager(0.5, 2))
    for question in QUESTIONS:
        agent(question)
        if len(agent.messages) > 7:
            agent.conversation_manager.reduce_context(agent)


def adk_chat(agent):
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    async def main():
        runner = InMemoryRunner(agent)
        session = await runner.session_service.create_session(
            app_name=runner.app_name, user_id="ann", state={"tier": "gold"}
        )
        for question in QUESTIONS[:3]:
            message = types.Content(role="user", parts=[types.Part(text=question)])
            async for _ in runner.run_async(user_id="ann", session_id=session.id, new_message=message):
                pass

    asyncio.run(main())


@design
def adk_fills_its_prompt_from_the_state(model):
    agent = drivers.load("google_adk").build(tools=[look], output_key="last")
    agent.instruction = "You serve a {tier} customer. You last said: {last?}"
    adk_chat(agent)


@design
def adk_sends_no_history_on_purpose(model):
    adk_chat(drivers.load("google_adk").build(tools=[look], include_contents="none"))


@design
def adk_runs_two_agents_in_a_row(model):
    from google.adk.agents import SequentialAgent

    build = drivers.load("google_adk").build
    adk_chat(SequentialAgent(name="team", sub_agents=[build("finder", [look]), build("writer", [])]))


@design
def a_code_agent_plans_and_goes_on(model):
    from smolagents import CodeAgent, OpenAIModel

    agent = CodeAgent([], OpenAIModel("m"), planning_interval=1, verbosity_level=-1, instructions=PROMPT)
    for question in QUESTIONS[:3]:
        agent.run(question, reset=False)


def said(messages):
    return openai.OpenAI().chat.completions.create(model="m", messages=messages).choices[0].message.content


def turn(history, text, **labels):
    with harnesstrace.run("turn", **labels) as run:
        history.append({"role": "user", "content": text})
        history.append({"role": "assistant", "content": said(history)})
        run.returned(history[-1]["content"])
    return history[-1]["content"]


@design
def many_users_say_the_same_at_once(model):
    model.play(lambda request: f"Hello! I am the shop's assistant, and this is my answer {len(request.messages)}.")

    def chat(user):
        history = []
        for text in ("Hello there, good morning.", "When do you open?", "Thanks."):
            turn(history, text, user=user, session=user)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(chat, map(str, range(100, 108))))


@design
def a_user_regenerates_and_edits(model):
    history = []
    for text, taken_back in zip((*QUESTIONS[:2], QUESTIONS[1], *QUESTIONS[2:]), (0, 2, 2, 0, 0), strict=True):
        turn(history, text, session="ann")
        del history[len(history) - taken_back :]


@design
def each_question_of_a_session_stands_alone(model):
    for question in QUESTIONS:
        turn([{"role": "system", "content": PROMPT}], question, session="ann")


@design
def two_agents_debate(model):
    sides, text = (
        [[{"role": "system", "content": f"Argue {side} the motion."}] for side in ("for", "against")],
        "Begin.",
    )
    for history in sides * 3:
        text = turn(history, text, conversation="debate")


@design
def a_draft_is_criticised_and_the_best_is_returned(model):
    with harnesstrace.run("essay") as run:
        history, drafts = [{"role": "user", "content": QUESTIONS[0]}], []
        for _ in range(3):
            drafts.append(said(history))
            critique = said([{"role": "user", "content": f"Criticise this: {drafts[-1]}"}])
            history += [{"role": "assistant", "content": drafts[-1]}, {"role": "user", "content": critique}]
        run.returned(drafts[1])


@design
def a_running_summary_stands_in_the_prompt(model):
    summary, last = "", []
    for question in QUESTIONS:
        history = [{"role": "system", "content": f"{PROMPT}\nSo far: {summary}"}, *last]
        turn(history, question, session="ann")
        with harnesstrace.run("upkeep", session="ann"):
            summary, last = said([{"role": "user", "content": f"Summarise: {history}"}]), history[-2:]


@pytest.mark.parametrize("one_run", [False, True])
@pytest.mark.parametrize("name", DESIGNS)
def test_no_false_alarm(name, one_run, monkeypatch, recording):
    with ScriptedModel(helpful(), strict=True) as model, contextlib.ExitStack() as around:
        for variable, value in model.env.items():
            monkeypatch.setenv(variable, value)
        if one_run:
            around.enter_context(TestRun("a test", {}, keep=False))
        policy = DESIGNS[name](model) or {}
    report = harnesstrace.analyze(policy=harnesstrace.analysis.Policy(**policy))
    assert [(each.criterion, each.message, each.evidence) for run in report.runs for each in run.failures] == []
    assert report.summary.model_calls == len(model.requests) > 2
    assert not any("crashed" in each.message for run in report.runs for each in run.verdicts)
    assert one_run or report.summary.harness_score is not None, report.summary.not_seen
    assert one_run or false_findings(**policy) == {}
