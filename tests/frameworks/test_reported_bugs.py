"""Bugs that people have reported of agent frameworks, each made anew on a real client, beside its mended twin."""

import asyncio
import contextlib
import json

import openai
import pytest

import harnesstrace
from harnesstrace.probe import ScriptedModel, call, error

pytestmark = pytest.mark.filterwarnings("ignore")
BUGS = {}
QUESTIONS = ["When does N7 leave?", "From which platform?", "Is there a lift?"]
ANSWERS = ["It leaves at ten.", "From platform four.", "Yes, by the stairs."]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}


def named(criterion):
    return lambda play: BUGS.setdefault(play.__name__, (play, criterion))


def look(text: str) -> str:
    """Look something up."""
    return f"the entry on {text}"


def loop(messages, work, echo=lambda reply: reply, sent=lambda messages: messages, name="look"):
    with harnesstrace.run("turn") as run:
        tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}}]
        while True:
            made = openai.OpenAI().chat.completions.create(model="m", messages=sent(messages), tools=tools)
            reply = made.choices[0].message
            messages.append(echo(reply.model_dump(exclude_none=True)))
            if not reply.tool_calls:
                return run.returned(reply.content)
            for each in reply.tool_calls:
                result = work(**json.loads(each.function.arguments))
                messages.append({"role": "tool", "tool_call_id": each.id, "content": result})


@named("context/nothing-repeated")
def a_session_saves_its_whole_history_again(model, bug):
    from agents import Agent, Runner, SQLiteSession

    class Session(SQLiteSession):
        async def add_items(self, items):
            again = await self.get_items() if bug and any(each.get("role") == "user" for each in items) else []
            await super().add_items([*again, *items])

    model.play(ANSWERS)
    session = Session("ann")
    for question in QUESTIONS:
        Runner.run_sync(Agent("desk", model="m"), question, session=session)


@named("context/nothing-repeated")
def the_history_is_sent_beside_previous_response_id(model, bug):
    model.play(ANSWERS)
    history, last = [], {}
    for question in QUESTIONS:
        history.append({"role": "user", "content": question})
        with harnesstrace.run("turn") as run:
            made = openai.OpenAI().responses.create(model="m", input=history if bug else history[-1:], **last)
            run.returned(made.output_text)
        history.append({"role": "assistant", "content": made.output_text})
        last = {"previous_response_id": made.id}


@named("context/nothing-repeated")
def a_call_is_saved_again_after_its_approval(model, bug):
    from agents import Agent, Runner, SQLiteSession, function_tool

    async def main():
        agent, session = (
            Agent("desk", model="m", tools=[function_tool(look, needs_approval=True)]),
            SQLiteSession("ann"),
        )
        state = (await Runner.run(agent, QUESTIONS[0], session=session)).to_state()
        state.approve(state.get_interruptions()[0])
        await Runner.run(agent, state, session=session)
        items = await session.get_items()
        history = [*items[:2], *items[1 if bug else 2 :], {"role": "user", "content": QUESTIONS[1]}]
        with harnesstrace.run("turn"):
            await openai.AsyncOpenAI().responses.create(model="m", input=history)

    model.play([call("look", {"text": "N7"}), *ANSWERS])
    asyncio.run(main())


@named("context/history-valid")
def a_window_leaves_a_result_without_its_call(model, bug):
    def window(messages):
        note = {"role": "user", "content": "[Earlier messages were removed.]"}
        return messages if len(messages) < 5 else [messages[0], note, *messages[-3 if bug else -2 :]]

    model.play([call("look", {"text": "N7"}), call("look", {"text": "N8"}), ANSWERS[0]])
    with contextlib.suppress(openai.BadRequestError):
        loop([{"role": "user", "content": QUESTIONS[0]}], harnesstrace.tool(look), sent=window)


@named("context/history-valid")
def a_handoff_drops_the_result_of_a_parallel_call(model, bug):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime
    from langchain_core.messages import ToolMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command

    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over."""
        done = ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)
        return Command(goto="second", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], done]})

    looks, leaves = call("look", {"text": "N7"}), call("transfer")
    model.play([*([looks + leaves] if bug else [looks, leaves]), ANSWERS[0]])
    graph = StateGraph(MessagesState).add_node("first", create_agent("openai:m", [look, transfer]))
    graph.add_node("second", create_agent("openai:m", [look])).add_edge(START, "first")
    with contextlib.suppress(openai.BadRequestError):
        graph.compile().invoke({"messages": [("user", QUESTIONS[0])]})


@named("context/request-accepted")
def a_tool_that_should_end_the_run_leaves_a_reply_last(model, bug):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.types import Command

    def clarify(runtime: ToolRuntime) -> Command:
        """Ask the user."""
        added = [ToolMessage("asked", tool_call_id=runtime.tool_call_id), AIMessage("Which train?")]
        return Command(goto="__end__", update={"messages": added if bug else added[:1]})

    model.play([call("clarify"), error(400, "Expected last role User or Tool but got assistant")])
    with contextlib.suppress(openai.BadRequestError):
        create_agent("openai:m", [tool(clarify, return_direct=not bug)]).invoke({"messages": [("user", "When?")]})


@named("lifecycle/answer-faithful")
def the_error_of_a_direct_tool_is_the_answer(model, bug):
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool, ToolException

    def fails(text: str) -> str:
        raise ToolException("Error: the timetable is being rebuilt")

    model.play([call("look", {"text": "N7"}), ANSWERS[0]])
    tool = StructuredTool.from_function(
        fails, name="look", description="Look.", return_direct=bug, handle_tool_error=True
    )
    create_agent("openai:m", [tool]).invoke({"messages": [("user", QUESTIONS[0])]})


@named("tools/result-legible")
def a_short_chinese_result_is_escaped(model, bug):
    work = harnesstrace.tool(lambda text: "今晚的列车十点从四号站台出发。", name="look")
    model.play([call("look", {"text": "N7"}), ANSWERS[0]])
    loop(
        [{"role": "user", "content": QUESTIONS[0]}],
        lambda **given: json.dumps({"result": work(**given)}, ensure_ascii=bug),
    )


@named("tools/result-legible")
def the_models_own_arguments_come_back_escaped(model, bug):
    def echo(reply):
        for each in reply.get("tool_calls", ()):
            each["function"]["arguments"] = json.dumps(json.loads(each["function"]["arguments"]), ensure_ascii=bug)
        return reply

    model.play([call("look", {"text": "今晚从北京到上海的夜车"}), ANSWERS[0]])
    loop([{"role": "user", "content": QUESTIONS[0]}], harnesstrace.tool(look), echo)


@named("tools/call-answered")
def a_cache_swallows_the_second_order(model, bug):
    send, cache = harnesstrace.tool(lambda text: f"message {len(cache) + 1} was sent", name="send_message"), {}

    def work(text):
        cache[text] = (bug and cache.get(text)) or send(text=text)
        return cache[text]

    model.play([call("send_message", {"text": "ping"}), call("send_message", {"text": "ping"}), "Both are sent."])
    loop([{"role": "user", "content": "Send ping twice."}], work, name="send_message")


@pytest.mark.parametrize("bug", [True, False])
@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_named_and_its_twin_is_left_alone(name, bug, monkeypatch, recording):
    play, criterion = BUGS[name]
    with ScriptedModel(strict=True) as model:
        for variable, value in model.env.items():
            monkeypatch.setenv(variable, value)
        play(model, bug)
    assert {each.criterion for each in harnesstrace.analyze().findings if each.layer != "agent"} == (
        {criterion} if bug else set()
    )
