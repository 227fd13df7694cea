"""What the caller gave each framework is recorded at its public entry, and so is what happened to its session."""

import asyncio
import gc
import inspect
import shutil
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


# Each of these gives a function that asks an agent whose `echo` needs approval, and a way to make it forget that.


def gated_langchain():
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver

    review = HumanInTheLoopMiddleware({"echo": True})
    agent = create_agent("openai:gpt-test", [tools.echo], middleware=[review], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "di"}}
    return lambda: agent.invoke({"messages": ["Echo."]}, thread), (HumanInTheLoopMiddleware, "_should_interrupt")


def gated_openai_agents():
    from agents import Runner, function_tool
    from agents.run_internal import tool_execution

    agent = drivers.load("openai_agents").build(tools=(), extra=[function_tool(tools.echo, needs_approval=True)])
    executor = tool_execution._FunctionToolBatchExecutor
    return lambda: wait(Runner.run(agent, "Echo.")), (executor, "_maybe_execute_tool_approval")


def gated_google_adk():
    from google.adk.tools import FunctionTool

    driver = drivers.load("google_adk")
    agent = driver.build(tools=[FunctionTool(tools.echo, require_confirmation=True)])
    return lambda: wait(driver.ask(agent)), (FunctionTool, "check_require_confirmation")


@pytest.mark.parametrize("is_forgetful", [False, True])
@pytest.mark.parametrize("build", grouped(gated_langchain, gated_openai_agents, gated_google_adk))
def test_a_tool_that_was_set_to_ask_must_ask(build, is_forgetful, model, recording, monkeypatch):
    async def never(*_, **__):
        return None

    ask, (owner, name) = build()
    if is_forgetful:
        monkeypatch.setattr(owner, name, never if inspect.iscoroutinefunction(getattr(owner, name)) else lambda *_: 0)
    model.play([call("echo", {"text": "hi"}), "Done."])
    ask()
    assert failures() == ({"governance/approval-first"} if is_forgetful else set())


def test_the_other_frameworks_record_their_gated_tools(model, recording):
    from agent_framework import tool as framework_tool
    from agno.tools import tool as agno_tool
    from pydantic_ai import Tool

    async def ask(agent):
        await agent.run("Hello.")

    model.play(answer)
    drivers.load("agno").build(tools=[agno_tool(requires_confirmation=True)(tools.echo), tools.shell]).run("Hello.")
    wait(ask(drivers.load("pydantic_ai").build(tools=[Tool(tools.echo, requires_approval=True), tools.shell])))
    gated = framework_tool(tools.echo, approval_mode="always_require")
    wait(ask(drivers.load("agent_framework").build(tools=[gated, tools.shell])))
    assert [list(each) for each in recorded(semconv.GIVEN_GATED_TOOLS)] == [["echo"]] * 3


def test_an_approval_that_is_remembered_covers_later_calls(model, recording):
    from agents import Runner, function_tool

    agent = drivers.load("openai_agents").build(tools=(), extra=[function_tool(tools.echo, needs_approval=True)])
    model.play(
        [call("echo", {"text": "one"}), call("echo", {"text": "two"}), "Done.", call("echo", {"text": "3"}), "OK."]
    )
    state = wait(Runner.run(agent, "Echo twice.")).to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    context = wait(Runner.run(agent, state)).context_wrapper
    assert wait(Runner.run(agent, "Once more.", context=context)).final_output == "OK."
    assert not failures()


def team_of_agno():
    from agno.team import Team

    build = drivers.load("agno").build
    build(kind=Team, members=[build("helper")]).run("Hello.")


def team_of_google_adk():
    driver = drivers.load("google_adk")
    wait(driver.ask(driver.build(sub_agents=[driver.build("helper")])))


def team_of_llama_index():
    from llama_index.core.agent.workflow import AgentWorkflow

    async def ask():
        agents = [drivers.load("llama_index").build(name, description=f"The {name}.") for name in ("helper", "main")]
        await AgentWorkflow(agents, root_agent="main").run("Hello.")

    wait(ask())


def team_of_openai_agents():
    from agents import Runner

    build = drivers.load("openai_agents").build
    wait(Runner.run(build(handoffs=[build("helper")]), "Hello."))


@pytest.mark.parametrize("ask", grouped(team_of_agno, team_of_google_adk, team_of_llama_index, team_of_openai_agents))
def test_a_teams_first_speaker_and_its_members_are_recorded(ask, model, recording):
    model.play(answer)
    ask()
    assert (recorded(semconv.GIVEN_SYSTEM), recorded(semconv.GIVEN_MEMBERS)) == (["You are main."], [1])
    assert (verdicts()["tools/registry-faithful"], failures()) == ("pass", set())


def test_a_team_with_no_way_to_its_members_is_named(model, recording, monkeypatch):
    from llama_index.core.agent.workflow import AgentWorkflow

    monkeypatch.setattr(AgentWorkflow, "_get_handoff_tool", lambda *_: None)
    model.play(answer)
    team_of_llama_index()
    assert failures() == {"tools/registry-faithful"}


def test_a_tool_that_llama_indexs_constructor_loses_is_named(model, recording, monkeypatch):
    from llama_index.core.agent.workflow import base_agent

    async def ask():
        await drivers.load("llama_index").build().run("Hello.")

    whole = base_agent.FunctionTool.from_defaults
    monkeypatch.setattr(base_agent.FunctionTool, "from_defaults", lambda tool: whole(tool, name=f"{tool.__name__}_2"))
    model.play(answer)
    wait(ask())
    assert failures() == {"tools/registry-faithful"}


@pytest.mark.parametrize("lost", [None, "system_message", "tools"])
def test_deepagents_own_middleware_does_not_explain_a_loss(lost, model, recording, monkeypatch):
    from deepagents import create_deep_agent
    from deepagents.middleware.filesystem import FilesystemMiddleware
    from langchain_core.messages import SystemMessage

    def execute(order: str) -> str:
        """Place an order."""

    others = {"system_message": SystemMessage("Use the files."), "tools": []}
    if lost:
        name = "_filter_unsupported_tools_and_apply_prompt"
        monkeypatch.setattr(FilesystemMiddleware, name, lambda _, request: request.override(**{lost: others[lost]}))
    model.play(answer)
    agent = create_deep_agent("openai:gpt-test", [tools.echo, execute], system_prompt="You sell train tickets in Linz.")
    agent.invoke({"messages": ["Hello."]})
    expected = {None: set(), "system_message": {"context/input-delivered"}, "tools": {"tools/registry-faithful"}}
    assert failures() == expected[lost]


def test_a_request_that_is_sent_again_after_its_tool_ran_is_the_next(model, recording, monkeypatch):
    from google.adk.agents import SequentialAgent
    from google.adk.models.google_llm import Gemini

    whole, driver = Gemini.generate_content_async, drivers.load("google_adk")

    def only_the_task(self, request, **options):
        del request.contents[1:]
        return whole(self, request, **options)

    monkeypatch.setattr(Gemini, "generate_content_async", only_the_task)
    model.play([call("echo", {"text": "hi"}), "Done."])
    wait(driver.ask(SequentialAgent(name="steps", sub_agents=[driver.build()])))
    assert recorded(semconv.REGISTERED_TOOLS) == [None]
    assert "tools/call-answered" in failures()


@pytest.mark.parametrize("lost_by", [None, "the framework", "the program", "another process"])
def test_a_strands_folder_that_nothing_touched_is_watched(lost_by, model, recording, monkeypatch, tmp_path):
    from strands.session.file_session_manager import FileSessionManager

    def build():
        return drivers.load("strands").build(session_manager=FileSessionManager("ann", str(tmp_path / "chats")))

    talk(model, build(), [1])
    if lost_by == "the framework":
        monkeypatch.setattr(FileSessionManager, "list_messages", lambda *_, **__: [])
    if lost_by == "another process":
        shutil.rmtree(tmp_path / "chats")
    agent = build()
    if lost_by == "the program":
        agent.messages.clear()
    talk(model, agent, [2])
    assert failures() == ({"context/resume-faithful"} if lost_by == "the framework" else set())


@pytest.mark.parametrize("lost_by", [None, "the framework", "a setting"])
def test_a_handoff_in_adk_passes_the_work_on(lost_by, model, recording, monkeypatch):
    from google.adk.models.google_llm import Gemini

    whole, driver = Gemini.generate_content_async, drivers.load("google_adk")

    def forgetting(self, request, **options):
        if lost_by == "the framework" and "You are helper." in request.config.system_instruction:
            del request.contents[1:]
        return whole(self, request, **options)

    monkeypatch.setattr(Gemini, "generate_content_async", forgetting)
    helper = driver.build("helper", include_contents="none" if lost_by == "a setting" else "default")
    model.play([call("echo", {"text": "hi"}), call("transfer_to_agent", {"agent_name": "helper"}), "Done."])
    wait(driver.ask(driver.build(sub_agents=[helper])))
    assert failures() == ({"context/input-delivered"} if lost_by == "the framework" else set())


@pytest.mark.parametrize("is_filtered", [False, True])
def test_a_handoffs_filter_in_the_agents_sdk_is_recorded(is_filtered, model, recording):
    from agents import Runner, handoff
    from agents.extensions.handoff_filters import remove_all_tools

    build = drivers.load("openai_agents").build
    way = handoff(build("helper"), input_filter=remove_all_tools if is_filtered else None)
    model.play([call("echo", {"text": "hi"}), call("transfer_to_helper", {}), "Done."])
    wait(Runner.run(build(handoffs=[way]), "Echo."))
    assert (recorded(semconv.HANDOFFS_KEEP_HISTORY), failures()) == ([not is_filtered], set())


@pytest.mark.parametrize("hides_results", [False, True])
def test_langchains_summariser_is_shown_the_results(hides_results, model, recording, monkeypatch):
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware

    def trimmed(_, messages):
        return [each for each in messages if not (hides_results and each.type == "tool")]

    def reply(request):
        if not request.tools:
            return say("The first parcels were found in the depot.")
        return call("echo", {"text": f"parcel {request.index}"}) if request.index < 3 else say("All are found.")

    monkeypatch.setattr(SummarizationMiddleware, "_trim_messages_for_summary", trimmed)
    summariser = SummarizationMiddleware("openai:gpt-test", trigger=("messages", 7), keep=("messages", 2))
    model.play(reply)
    create_agent("openai:gpt-test", [tools.echo], middleware=[summariser]).invoke(
        {"messages": ["Find all my parcels."]}
    )
    assert verdicts()["context/summary-sound"] == ("fail" if hides_results else "pass")


def test_agent_frameworks_summariser_is_a_window_once_it_has_run(model, recording):
    from agent_framework import SummarizationStrategy

    agent = drivers.load("agent_framework").build()
    agent.compaction_strategy = SummarizationStrategy(client=agent.client, target_count=2, threshold=2)
    session = agent.create_session()

    async def ask(text):
        await agent.run(text, session=session)

    talk(model, lambda text: wait(ask(text)), [1, 2, 3, 4, 5])
    assert (recorded(WINDOW)[:3], failures()) == ([None, None, 0], set())


@pytest.mark.parametrize("lost_by", [None, "the framework", "the limit"])
def test_a_token_limit_that_cannot_have_cut_explains_no_loss(lost_by, model, recording, monkeypatch):
    from llama_index.core.memory import ChatMemoryBuffer

    memory = ChatMemoryBuffer(token_limit=12 if lost_by == "the limit" else 9000)
    agent = drivers.load("llama_index").build()
    if lost_by == "the framework":
        monkeypatch.setattr(ChatMemoryBuffer, "get", lambda self, *_, **__: self.get_all()[-1:])

    async def ask(text):
        await agent.run(text, memory=memory)

    talk(model, lambda text: wait(ask(text)), [1, 2])
    assert failures() == ({"context/resume-faithful"} if lost_by == "the framework" else set())


def test_an_approved_call_that_is_refused_all_the_same_is_named(model, recording, monkeypatch):
    from agents import RunContextWrapper, Runner, function_tool

    agent = drivers.load("openai_agents").build(tools=(), extra=[function_tool(tools.echo, needs_approval=True)])
    model.play([call("echo", {"text": "hi"}), "Done."])
    state = wait(Runner.run(agent, "Echo.")).to_state()
    state.approve(state.get_interruptions()[0])
    whole = RunContextWrapper.get_approval_status
    monkeypatch.setattr(RunContextWrapper, "get_approval_status", lambda *args, **named: not whole(*args, **named))
    wait(Runner.run(agent, state))
    assert failures() == {"tools/valid-call-runs"}


def test_agnos_limit_on_calls_is_no_call_that_was_passed_over(model, recording):
    model.play([call("echo", {"text": "one"}), call("echo", {"text": "two"}), "Done."])
    drivers.load("agno").build(tool_call_limit=1).run("Echo twice.")
    assert "tools/valid-call-runs" not in failures()


def test_a_prompt_that_strands_takes_from_a_child_is_named(model, recording):
    driver = drivers.load("strands")
    child = driver.build("helper").as_tool()
    child._initial_system_prompt = None
    model.play([driver.dispatch("Find the parcel."), "It is in Linz.", "Your parcel is in Linz."])
    driver.build(extra=[child])("Where is my parcel?")
    assert failures() == {"context/input-delivered"}


def test_a_mistake_in_agent_frameworks_own_agent_tool_is_named(model, recording):
    driver = drivers.load("agent_framework")
    child = driver.build("helper").as_tool(description="A helper.")
    child._context_parameter_name = None

    async def ask():
        await driver.build(tools=[child]).run("Where is my parcel?")

    model.play([driver.dispatch("Find the parcel."), "I could not find it."])
    wait(ask())
    assert "tools/valid-call-runs" in failures()


def test_tools_that_create_deep_agent_loses_are_named(model, recording, monkeypatch):
    from deepagents import create_deep_agent, graph

    monkeypatch.setattr(graph, "_apply_tool_description_overrides", lambda *_: [])
    model.play(answer)
    create_deep_agent("openai:gpt-test", [tools.echo]).invoke({"messages": ["Hello."]})
    assert failures() == {"tools/registry-faithful"}


@pytest.mark.parametrize("is_deaf", [False, True])
def test_a_confirmation_in_adk_must_reach_its_tool(is_deaf, model, recording, monkeypatch):
    from google.adk.flows.llm_flows.tools import _confirmation
    from google.adk.runners import InMemoryRunner
    from google.adk.tools import FunctionTool
    from google.genai import types

    async def nothing(*_):
        return
        yield

    if is_deaf:
        monkeypatch.setattr(type(_confirmation.request_processor), "run_async", nothing)
    runner = InMemoryRunner(
        drivers.load("google_adk").build(tools=[FunctionTool(tools.echo, require_confirmation=True)])
    )
    ids = {"user_id": "ann", "session_id": "one"}
    wait(runner.session_service.create_session(app_name=runner.app_name, **ids))

    async def ask(**part):
        events = runner.run_async(new_message=types.Content(role="user", parts=[types.Part(**part)]), **ids)
        return [each async for event in events for each in event.get_function_calls()]

    model.play([call("echo", {"text": "one"}), "Done.", call("echo", {"text": "two"}), "Done again."])
    for text in ("Echo one.", "Echo two."):
        question = wait(ask(text=text))[-1]
        wait(ask(function_response={"id": question.id, "name": question.name, "response": {"confirmed": True}}))
    assert failures() == ({"tools/valid-call-runs"} if is_deaf else set())
