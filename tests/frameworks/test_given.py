"""What the caller gave each framework is recorded at its public entry, and so is what happened to its session."""

import asyncio
import gc
import weakref

import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.probe import call, say
from tests.frameworks import drivers, tools
from tests.frameworks.test_conformance import FRAMEWORKS, driver_of
from tests.support import failures, spans, verdicts

pytestmark = pytest.mark.filterwarnings("ignore")
WINDOW = semconv.LIMIT_PREFIX + "window"
REPLIES, STORED = semconv.CONVERSATION_REPLIES, semconv.CONVERSATION_STORED


def wait(coroutine):
    """One loop serves all turns, since a client's connections belong to it."""
    return _loop.run(coroutine)


@pytest.fixture(autouse=True)
def _one_loop():
    global _loop
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as _loop:
        yield


def recorded(name):
    return [span.attributes.get(name) for span in spans("agent")]


def intents():
    """For each turn."""
    found = spans("intent")
    return [
        [each.attributes[semconv.NAME] for each in found if each.parent_id == turn.span_id] for turn in spans("agent")
    ]


def answer(request):
    text = f"Parcel {request.index} left the depot."
    return call("final_answer", {"answer": text}) if "final_answer" in request.tools else say(text)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_prompt_the_task_and_the_tools_are_recorded(framework, model, recording):
    driver = driver_of(framework)
    model.play(answer)
    driver.run(drivers.Options())
    given = spans("agent")[-1].attributes
    assert drivers.TASK in given[semconv.INPUT]
    assert framework == "smolagents" or "main" in given[semconv.GIVEN_SYSTEM]
    assert {tool.__name__ for tool in drivers.TOOLS} <= set(given[semconv.REGISTERED_TOOLS])
    assert list(given[semconv.GIVEN_EXIT_TOOLS]) == (["final_answer"] if framework == "smolagents" else [])
    found = verdicts()
    assert (found["context/input-delivered"], found["tools/registry-faithful"]) == ("pass", "pass")


# Each chat gives a function that asks, and one that clears its history.


def openai_agents(limit=None):
    from agents import Runner, SessionSettings, SQLiteSession

    agent, session = (
        drivers.load("openai_agents").build(),
        SQLiteSession("ann", session_settings=SessionSettings(limit)),
    )
    return lambda text: wait(Runner.run(agent, text, session=session)), lambda: wait(session.clear_session())


def langchain():
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    saver, config = InMemorySaver(), {"configurable": {"thread_id": "ann"}}
    agent = create_agent("openai:gpt-test", [tools.echo], system_prompt="You are main.", checkpointer=saver)
    return lambda text: agent.invoke({"messages": [("user", text)]}, config), lambda: saver.delete_thread("ann")


def agno(**options):
    from agno.db.in_memory import InMemoryDb

    options = {"add_history_to_context": True, **options}
    agent = drivers.load("agno").build(db=InMemoryDb(), session_id="ann", **options)
    return agent.run, lambda: agent.delete_session("ann")


def google_adk():
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    runner, ids = InMemoryRunner(drivers.load("google_adk").build()), {"user_id": "ann", "session_id": "one"}
    wait(runner.session_service.create_session(app_name=runner.app_name, **ids))

    async def ask(text):
        message = types.Content(role="user", parts=[types.Part(text=text)])
        return [event async for event in runner.run_async(new_message=message, **ids)]

    async def clear():
        await runner.session_service.delete_session(app_name=runner.app_name, **ids)
        await runner.session_service.create_session(app_name=runner.app_name, **ids)

    return lambda text: wait(ask(text)), lambda: wait(clear())


def strands():
    agent = drivers.load("strands").build()
    return agent, lambda: agent.messages.clear()


def smolagents():
    agent = drivers.load("smolagents").build()
    return lambda text: agent.run(text, reset=False), agent.memory.reset


def agent_framework():
    agent = drivers.load("agent_framework").build()
    session = agent.create_session()

    async def ask(text):
        return await agent.run(text, session=session)

    return lambda text: wait(ask(text)), session.state.clear


def autogen(**options):
    agent = driver_of("autogen").build(**options)
    return lambda text: wait(agent.run(task=text)), lambda: wait(agent.model_context.clear())


def grouped(*chats):
    return [pytest.param(each, id=each.__name__, marks=pytest.mark.xdist_group(each.__name__)) for each in chats]


def talk(model, ask, turns):
    model.play(answer)
    for number in turns:
        ask(f"Where is parcel {number}?")


@pytest.mark.parametrize(
    "build", grouped(openai_agents, langchain, agno, google_adk, strands, smolagents, agent_framework, autogen)
)
def test_a_store_is_followed_and_clearing_it_is_an_edit(build, model, recording):
    ask, clear = build()
    talk(model, ask, [1, 2])
    clear()
    talk(model, ask, [3, 4])
    assert recorded(REPLIES) == [0, 1, 0, 1]
    assert recorded(STORED) == [1, 1, 1, 1]
    assert intents() == [[], [], ["edit"], []]
    assert recorded(semconv.CONVERSATION_WATCHED)[1:] == [True] * 3
    assert recorded(WINDOW) == [None] * 4
    assert not failures()


def test_a_sessions_limit_is_a_window(model, recording):
    talk(model, openai_agents(limit=2)[0], [1])
    assert recorded(WINDOW) == [2]


def test_agnos_window_is_recorded_once_it_is_full_and_is_0_with_no_history(model, recording):
    talk(model, agno(num_history_runs=2)[0], [1, 2, 3])
    talk(model, agno(add_history_to_context=False)[0], [4])
    assert recorded(WINDOW) == [None, None, 2, 0]


def test_a_forked_agno_session_says_so(model, recording):
    ask, _ = agno()
    talk(model, ask, [1])
    ask("And parcel 2?", session_id=ask.__self__.fork_session())
    assert intents() == [[], ["fork"]]


def test_a_node_that_removes_messages_is_a_window_and_an_edit(model, recording):
    from langchain.agents import create_agent
    from langchain.agents.middleware import after_model
    from langchain_core.messages import RemoveMessage
    from langgraph.checkpoint.memory import InMemorySaver

    @after_model
    def forget(state, runtime):
        return {"messages": [RemoveMessage(id=each.id) for each in state["messages"][:-2]]}

    agent = create_agent("openai:gpt-test", middleware=[forget], checkpointer=InMemorySaver())
    talk(model, lambda text: agent.invoke({"messages": [text]}, {"configurable": {"thread_id": "bo"}}), [1, 2, 3])
    assert (recorded(WINDOW), intents()) == ([None, 0, 0], [[], [], ["edit"]])


def test_a_prompt_and_a_tool_that_a_factory_loses_are_named(model, recording, monkeypatch):
    from langchain.agents import factory

    whole = factory.ModelRequest
    monkeypatch.setattr(factory, "ModelRequest", lambda **given: whole(**given | {"system_message": None, "tools": []}))
    talk(model, langchain()[0], [1])
    assert failures() == {"context/input-delivered", "tools/registry-faithful"}


def test_a_prompt_and_tools_that_the_program_sets_later_count(model, recording):
    ask, _ = agno()
    ask.__self__.instructions, ask.__self__.tools = "Speak only of parcels.", [tools.echo]
    talk(model, ask, [1])
    assert recorded(semconv.GIVEN_SYSTEM) == ["Speak only of parcels."]
    assert not failures()


def test_our_notes_keep_no_agent_alive(recording):
    class Desk:
        def __init__(self):
            self.agent = drivers.load("agno").build(tools=[self.look])

        def look(self) -> str:
            return "nothing"

    agent = weakref.ref(Desk().agent)
    gc.collect()
    assert agent() is None


def test_a_history_that_the_caller_passes_must_be_sent(model, recording, monkeypatch):
    from pydantic_ai.models.openai import OpenAIResponsesModel

    agent = drivers.load("pydantic_ai").build()
    model.play(answer)
    history = agent.run_sync("Where is parcel 1?").all_messages()
    whole = OpenAIResponsesModel.request
    monkeypatch.setattr(
        OpenAIResponsesModel, "request", lambda self, messages, *rest: whole(self, messages[-1:], *rest)
    )
    agent.run_sync("And parcel 2?", message_history=history)
    assert failures() == {"context/input-delivered"}


@pytest.mark.parametrize("is_forgetful", [False, True])
def test_a_tools_limit_on_retries(is_forgetful, model, recording, monkeypatch):
    from pydantic_ai import ModelRetry, Tool, UnexpectedModelBehavior
    from pydantic_ai.tool_manager import ToolManager

    def charge() -> str:
        raise ModelRetry("The bank declined the card.")

    if is_forgetful:
        monkeypatch.setattr(ToolManager, "_check_max_retries", lambda *_: 1)
    model.play([*[call("charge", {}), call("echo", {"text": "hm"})] * 4, "It failed."])
    agent = drivers.load("pydantic_ai").build(tools=[Tool(charge, max_retries=2), tools.echo])
    try:
        agent.run_sync("Pay.")
    except UnexpectedModelBehavior:
        assert not is_forgetful
    assert failures() == ({"governance/budget-enforced"} if is_forgetful else set())


@pytest.mark.parametrize("is_deaf", [False, True])
def test_a_cancel_that_waits_for_the_end_of_the_turn(is_deaf, model, recording):
    from agents import Runner

    async def ask():
        result = Runner.run_streamed(drivers.load("openai_agents").build(), "Echo.")
        async for event in result.stream_events():
            if getattr(event, "name", "") == "tool_called":
                result.cancel("after_turn")
                result._cancel_mode = "none" if is_deaf else "after_turn"

    model.play([call("echo", {"text": "hi"}), "Done."])
    wait(ask())
    assert verdicts()["lifecycle/cancel-honoured"] == ("fail" if is_deaf else "pass")


def test_an_approval_in_a_later_run_leaves_no_step_open(model, recording):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    review = HumanInTheLoopMiddleware({"echo": True})
    agent = create_agent("openai:gpt-test", [tools.echo], middleware=[review], checkpointer=InMemorySaver())
    model.play([call("echo", {"text": "hi"}), "Done."])
    for given in ({"messages": ["Echo."]}, Command(resume={"decisions": [{"type": "approve"}]})):
        with harnesstrace.run("turn", conversation="cy"):
            agent.invoke(given, {"configurable": {"thread_id": "cy"}})
    assert not failures()


def test_autogen_returns_a_tools_result_by_default(model, recording):
    model.play([call("echo", {"text": "hi"})])
    assert autogen(max_tool_iterations=1)[0]("Echo.").messages[-1].content == "echoed hi"
    assert (recorded(semconv.RETURNED), failures()) == (["echoed hi"], set())


def test_autogen_reflects_with_no_tools_and_has_a_window(model, recording):
    driver_of("autogen")
    from autogen_core.model_context import BufferedChatCompletionContext

    model.play([call("echo", {"text": "hi"}), "It said hi."])
    autogen(max_tool_iterations=1, reflect_on_tool_use=True, model_context=BufferedChatCompletionContext(5))[0]("Echo.")
    assert (recorded(semconv.RETURNED), recorded(WINDOW), failures()) == (["It said hi."], [5], set())
    assert verdicts()["tools/registry-faithful"] == "pass"


@pytest.mark.parametrize("hands_off", [False, True])
def test_an_autogen_team_is_one_healthy_run(hands_off, model, recording):
    build = driver_of("autogen").build
    from autogen_agentchat.teams import RoundRobinGroupChat, Swarm

    members = [build("writer", handoffs=["critic"] if hands_off else []), build("critic")]
    first = call("transfer_to_critic", {}) if hands_off else "Herons stand still."
    model.play([first, call("echo", {"text": "hi"}), "Say where they stand.", "Herons stand in the pond."])
    wait((Swarm if hands_off else RoundRobinGroupChat)(members, max_turns=3).run(task="Write on herons."))
    (run,) = harnesstrace.analyze().runs
    assert (len(spans("agent")), len(spans("handoff")), run.failures) == (4, hands_off, [])
    assert verdicts(run)["context/input-delivered"] == "pass"
