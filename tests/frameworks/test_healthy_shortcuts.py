"""Designs that leave out or rework content on purpose. Each is near a violation of an invariant, and must not fail."""

import asyncio
import itertools

import pytest

import harnesstrace
from harnesstrace.probe import ScriptedModel
from tests.frameworks.test_chats import PROMPT, QUESTIONS
from tests.frameworks.test_healthy_designs import THREAD, ask, graph, helpful, look, said, sdk_agent, sdk_chat

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.lengthy]
DESIGNS = {}


def design(play):
    return DESIGNS.setdefault(play.__name__, play)


def chat_with(*middleware):
    agent = graph(*middleware)
    for question in QUESTIONS:
        ask(agent, question)


def this_turn(messages):
    return messages[max(at for at, each in enumerate(messages) if each.type == "human") :]


@design
def a_middleware_sends_only_this_turn():
    from langchain.agents.middleware import wrap_model_call

    chat_with(wrap_model_call(lambda request, go: go(request.override(messages=this_turn(request.messages)))))


@design
def a_middleware_drops_old_calls_in_place():
    from langchain.agents.middleware import wrap_model_call

    def tidy(request, go):
        current = this_turn(request.messages)
        old = [each for each in request.messages[: -len(current)] if each.type != "tool" and each.content]
        request.messages[:] = [*old, *current]
        return go(request)

    chat_with(wrap_model_call(tidy))


@design
def a_middleware_writes_the_prompt_anew():
    from langchain.agents.middleware import dynamic_prompt

    moods = itertools.cycle(("Be brief and dry.", "Take your time, and explain each step."))
    chat_with(dynamic_prompt(lambda request: next(moods)))


@design
def a_middleware_asks_for_a_second_opinion():
    from langchain.agents.middleware import wrap_model_call

    chat_with(wrap_model_call(lambda request, go: [go(request), go(request)][-1]))


@design
def a_middleware_replaces_the_answer():
    from langchain.agents.middleware import after_agent

    def censor(state, runtime):
        state["messages"][-1].content = "I cannot discuss that."

    chat_with(after_agent(censor))


@design
def a_middleware_stores_the_same_answer_in_each_turn():
    from langchain.agents.middleware import after_agent

    def censor(state, runtime):
        return {"messages": [state["messages"][-1].model_copy(update={"content": "I cannot discuss that."})]}

    chat_with(after_agent(censor))


@design
def a_prebuilt_agent_trims_in_its_prompt_function():
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.prebuilt import create_react_agent

    def prompt(state):
        return [("system", PROMPT), *this_turn(state["messages"])]

    agent = create_react_agent("openai:m", [look], prompt=prompt, checkpointer=InMemorySaver())
    for question in QUESTIONS:
        ask(agent, question)


@design
def a_prebuilt_agent_trims_in_a_hook():
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.prebuilt import create_react_agent

    def trim(state):
        return {"llm_input_messages": this_turn(state["messages"])}

    agent = create_react_agent("openai:m", [look], pre_model_hook=trim, checkpointer=InMemorySaver())
    for question in QUESTIONS:
        ask(agent, question)


@design
def a_graph_answers_each_question_alone():
    from langchain.chat_models import init_chat_model
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    model = init_chat_model("openai:m")
    nodes = StateGraph(MessagesState).add_node(
        "answer", lambda state: {"messages": model.invoke(state["messages"][-1:])}
    )
    agent = nodes.add_edge(START, "answer").compile(checkpointer=InMemorySaver())
    for question in QUESTIONS:
        ask(agent, question, THREAD)


@design
def a_graph_keeps_its_answer_in_a_field():
    from typing import TypedDict

    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        question: str
        length: int

    def measure(state):
        return {"length": len(said([{"role": "user", "content": state["question"]}]))}

    agent = StateGraph(State).add_node(measure).add_edge(START, "measure").compile()
    for question in QUESTIONS:
        agent.invoke({"question": question})


@design
def the_sdk_filters_each_request():
    from agents import RunConfig
    from agents.run import ModelInputData

    def this_turn_only(data):
        items = data.model_data.input
        start = max(at for at, each in enumerate(items) if each.get("role") == "user")
        return ModelInputData(items[start:], data.model_data.instructions)

    sdk_chat(sdk_agent(), run_config=RunConfig(call_model_input_filter=this_turn_only))


@design
def a_session_of_the_sdk_keeps_only_the_texts():
    from agents import Runner, SQLiteSession

    class Texts(SQLiteSession):
        async def add_items(self, items):
            await super().add_items([each for each in items if "role" in each])

    async def main():
        session = Texts("ann")
        for question in QUESTIONS:
            await Runner.run(sdk_agent(), question, session=session)

    asyncio.run(main())


@design
def pydantic_ai_processes_its_history():
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import ProcessHistory

    agent, history = Agent("openai-chat:m", capabilities=[ProcessHistory(lambda messages: messages[-1:])]), None
    for question in QUESTIONS:
        history = agent.run_sync(question, message_history=history).all_messages()


@design
def a_question_is_condensed_and_answered_from_documents():
    history = []
    for question in QUESTIONS:
        with harnesstrace.run("turn", conversation="ann") as run:
            lines = "\n".join([*history, question])
            alone = said([{"role": "user", "content": f"Make the last question stand alone:\n{lines}"}])
            messages = [
                {"role": "system", "content": PROMPT},
                {"role": "user", "content": f"Parcels ship daily. {alone}"},
            ]
            history += [question, answer := said(messages)]
            run.returned(answer)


@design
def a_summary_stands_for_the_whole_history():
    summary = ""
    for question in QUESTIONS:
        with harnesstrace.run("turn", conversation="ann") as run:
            prompt = {"role": "system", "content": f"{PROMPT}\nWhat is known: {summary}"}
            run.returned(answer := said([prompt, {"role": "user", "content": question}]))
            summary = said([{"role": "user", "content": f"Condense: {summary} {question} {answer}"}])


@design
def only_the_questions_are_kept_on_purpose():
    questions = []
    for question in QUESTIONS:
        with harnesstrace.run("turn", conversation="ann") as run:
            questions.append({"role": "user", "content": question})
            run.returned(said(questions))
            run.discarded()


@design
def the_answer_is_sent_in_parts_and_nothing_is_returned():
    history = [{"role": "system", "content": PROMPT}]
    for question in QUESTIONS:
        with harnesstrace.run("turn", conversation="ann"):
            history += [{"role": "user", "content": question}]
            history += [{"role": "assistant", "content": said(history)}]


@design
def an_agent_thinks_aloud_before_it_answers():
    with harnesstrace.run("turn") as run:
        history = [{"role": "system", "content": PROMPT}, {"role": "user", "content": QUESTIONS[0]}]
        for _ in range(3):
            history.append({"role": "assistant", "content": said(history)})
        run.returned("\n".join(each["content"] for each in history[2:]))


@pytest.mark.parametrize("name", DESIGNS)
def test_no_false_alarm(name, monkeypatch, recording):
    with ScriptedModel(helpful(), strict=True) as model:
        for variable, value in model.env.items():
            monkeypatch.setenv(variable, value)
        DESIGNS[name]()
    report = harnesstrace.analyze()
    assert {(each.criterion, each.message) for run in report.runs for each in run.failures} == set()
    assert report.summary.model_calls == len(model.requests) > 2
    assert not any("crashed" in each.message for run in report.runs for each in run.verdicts)
