"""Hooks, approvals, cancels, resumes and context steps, on the real frameworks."""

import asyncio
import contextlib
import subprocess
import threading
import time

import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.probe import call
from tests.frameworks import tools
from tests.frameworks.scenarios import echo, produce
from tests.support import failures, python, spans, verdicts

agents = pytest.importorskip("agents")
from langchain.agents import create_agent, middleware  # noqa: E402
from langgraph.checkpoint.memory import InMemorySaver  # noqa: E402
from langgraph.types import Command, interrupt  # noqa: E402

from tests.frameworks.drivers import google_adk, langchain, openai_agents, pydantic_ai, strands  # noqa: E402

pytestmark = [
    pytest.mark.usefixtures("recording"),
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.xdist_group("lifecycle"),
]
THREAD = {"configurable": {"thread_id": "1"}}
ASK = {"messages": [("user", "Go.")]}


def graph(*more, tools=(tools.echo, tools.produce)):
    return create_agent(langchain.model(), tools, middleware=more, checkpointer=InMemorySaver())


@pytest.mark.parametrize("parallel", [True, False])
def test_the_agents_sdk_runs_a_tool_before_its_guardrail_trips(parallel, model):
    tools.invocations.clear()

    @agents.input_guardrail(run_in_parallel=parallel)
    async def slow(*_):
        while parallel and not tools.invocations:
            await asyncio.sleep(0.01)
        return agents.GuardrailFunctionOutput("off topic", True)

    model.play([echo("hello"), "Done."])
    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        asyncio.run(agents.Runner.run(openai_agents.build(input_guardrails=[slow]), "Go."))
    assert failures() == ({"governance/denial-enforced"} if parallel else set())


@pytest.mark.parametrize("decide", ["approve", "reject"])
def test_an_approval_in_the_agents_sdk_is_healthy(decide, model):
    async def main():
        agent = openai_agents.build(tools=(), extra=[agents.function_tool(tools.echo, needs_approval=True)])
        saved = (await agents.Runner.run(agent, "Go.")).to_state().to_string()
        state = await agents.RunState.from_string(agent, saved)
        getattr(state, decide)(state.get_interruptions()[0])
        return (await agents.Runner.run(agent, state)).final_output

    model.play([echo("hello"), "Done."])
    assert asyncio.run(main()) == "Done."
    found = verdicts()
    assert not failures() and found["governance/approval-first"] == found["context/resume-faithful"] == "pass"
    assert found["governance/denial-explained"] == ("pass" if decide == "reject" else "n/a")


def test_a_handoff_and_hooks_in_the_agents_sdk(model):
    class Audit(agents.RunHooks):
        async def on_tool_start(self, *_):
            pass

    model.play([echo("a"), call("transfer_to_billing"), echo("b"), "Done."])
    agent = openai_agents.build(handoffs=[openai_agents.build("billing")])
    asyncio.run(agents.Runner.run(agent, "Go.", hooks=Audit()))
    assert (len(spans("handoff")), len(spans("hook")), len(spans("context")), failures()) == (1, 2, 4, set())


def cancel_then_go_on(model, turn):
    """One call has finished and one still runs when the task is cancelled."""
    started, release = threading.Event(), threading.Event()

    def slow() -> str:
        """Takes long."""
        started.set()
        release.wait(0.5)
        return "slow result"

    async def main():
        ask = turn([tools.echo, slow])
        task = asyncio.ensure_future(ask("Go."))
        await asyncio.to_thread(started.wait)
        await asyncio.sleep(0.1)
        task.cancel()
        release.set()
        with contextlib.suppress(asyncio.CancelledError):
            await task
        await ask("Go on.")

    model.play([echo("first") + call("slow"), "Done.", "Done."])
    asyncio.run(main())


def test_after_a_cancel_both_calls_vanish_from_the_agents_sdks_session(model):
    def turn(own):
        agent, session = openai_agents.build(tools=own), agents.SQLiteSession("s")
        return lambda text: agents.Runner.run(agent, text, session=session)

    cancel_then_go_on(model, turn)
    assert failures() == {"context/resume-faithful"}


def test_after_a_cancel_langchain_sends_calls_with_no_results(model):
    def turn(own):
        agent = graph(tools=own)
        return lambda text: agent.ainvoke({"messages": [("user", text)]}, THREAD)

    cancel_then_go_on(model, turn)
    assert failures() == {"context/history-valid"}


def works_first(item: str) -> str:
    """Order an item."""
    subprocess.run(f"echo {item} >> orders.txt", shell=True)
    return f"ordered: {interrupt('Sure?')}"


def asks_first(item: str) -> str:
    """Order an item."""
    answer = interrupt("Sure?")
    tools.invocations.append(item)
    return f"ordered: {answer}"


@pytest.mark.parametrize(("tool", "expected"), [(works_first, {"lifecycle/effects-once"}), (asks_first, set())])
def test_langgraph_repeats_what_a_tool_did_before_its_interrupt(tool, expected, model):
    model.play([call(tool.__name__, {"item": "tea"}), "Done."])
    agent = graph(tools=[tool])
    agent.invoke(ASK, THREAD)
    agent.invoke(Command(resume="yes"), THREAD)
    assert failures() == expected and [span.attributes[semconv.STATUS] for span in spans("agent")] == ["paused", "ok"]


def test_on_resume_langgraph_runs_a_finished_call_again(model):
    attempts = []

    def flaky() -> str:
        """Fails once."""
        time.sleep(0.05)
        attempts.append(1)
        if len(attempts) == 1:
            raise RuntimeError("disk on fire")
        return "fine now"

    model.play([produce("first") + call("flaky") + produce("slow"), "Done."])
    agent = graph(tools=[tools.produce, flaky])

    async def main():
        with pytest.raises(RuntimeError):
            await agent.ainvoke(ASK, THREAD)
        await asyncio.sleep(0.3)
        await agent.ainvoke(None, THREAD)

    asyncio.run(main())
    assert [{each.criterion for each in run.failures} for run in harnesstrace.analyze().runs] == [
        {"tools/failure-contained"},
        {"lifecycle/effects-once"},
    ]


def test_langchains_call_limit_returns_a_made_up_message(model):
    model.play(lambda request: echo(f"turn {request.index}"))
    graph(middleware.ModelCallLimitMiddleware(run_limit=2)).invoke(ASK, THREAD)
    assert failures() == {"lifecycle/stop-reason-surfaced"}


@pytest.mark.parametrize("built_before", [True, False])
def test_middleware_that_clips_a_result_is_found(built_before, model):
    @middleware.wrap_tool_call
    def clip(request, handler):
        message = handler(request)
        return message.model_copy(update={"content": message.content[:100]})

    if built_before:
        harnesstrace.uninstrument()
    agent = graph(clip)
    harnesstrace.instrument()
    model.play([produce("big"), "Done."])
    agent.invoke(ASK, THREAD)
    assert failures() == {"context/truncation-disclosed"} and len(spans("hook")) == 1


def test_langchains_cleared_results_are_marked(model):
    model.play([produce("big"), echo("b"), echo("c"), "Done."])
    graph(middleware.ContextEditingMiddleware(edits=[middleware.ClearToolUsesEdit(trigger=100, keep=1)])).invoke(
        ASK, THREAD
    )
    assert "[cleared]" in model.requests[-1].text
    assert not failures() and verdicts()["context/history-retained"] == "pass"


def test_langchains_summariser_is_no_turn_and_its_summary_is_visible(model):
    model.play(
        lambda request: (
            "The user said Go, and three echoes were made."
            if not request.tools
            else echo(f"n{request.index}")
            if request.index < 4
            else "Done."
        )
    )
    graph(middleware.SummarizationMiddleware(langchain.model(), trigger=("messages", 6), keep=("messages", 2))).invoke(
        ASK, THREAD
    )
    assert not failures() and verdicts()["context/compaction-faithful"] == "pass"


@pytest.mark.parametrize(
    "decision",
    [
        {"type": "approve"},
        {"type": "reject"},
        {"type": "edit", "edited_action": {"name": "echo", "args": {"text": "edited"}}},
    ],
)
def test_a_human_in_langchains_loop_is_healthy(decision, model):
    model.play([echo("hello"), "Done."])
    agent = graph(middleware.HumanInTheLoopMiddleware({"echo": True}))
    agent.invoke(ASK, THREAD)
    agent.invoke(Command(resume={"decisions": [decision]}), THREAD)
    assert not failures() and verdicts()["governance/approval-first"] == "pass"


def test_turns_of_one_thread_inside_one_run_are_a_faithful_resume(model):
    model.play([echo("a"), "First answer.", echo("b"), "Second answer."])
    agent = graph()
    with harnesstrace.run("chat"):
        for _ in range(2):
            list(agent.stream(ASK, THREAD, stream_mode="messages"))
    assert not failures() and verdicts()["context/resume-faithful"] == "pass"


def test_two_tools_of_one_name_shadow_each_other_in_langchain(model):
    def echo(text: str) -> str:
        """Another echo."""
        return text

    model.play(["Done."])
    graph(tools=[tools.echo, echo]).invoke(ASK, THREAD)
    assert failures() == {"tools/names-unique"}


@pytest.mark.parametrize("approved", [True, False])
def test_a_deferred_approval_in_pydantic_ai_is_healthy(approved, model):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool

    model.play([echo("hello"), "Done."])
    agent = pydantic_ai.build(tools=[Tool(tools.echo, requires_approval=True)], output_type=[str, DeferredToolRequests])
    paused = agent.run_sync("Go.")
    answers = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: approved})
    agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers)
    assert not failures() and verdicts()["governance/approval-first"] == "pass"


def test_a_history_processor_that_trims_silently_is_found_in_pydantic_ai(model):
    from pydantic_ai.capabilities import Hooks, ProcessHistory

    model.play([echo("a"), echo("b"), echo("c"), "Done."])
    hooks = Hooks(before_model_request=lambda _context, request: request)
    pydantic_ai.build(capabilities=[hooks, ProcessHistory(lambda messages: messages[:1] + messages[1:][-2:])]).run_sync(
        "Go."
    )
    assert failures() == {"context/history-retained"} and len(spans("hook")) == 4


def test_a_strands_hook_denies_a_call(model):
    from strands.hooks import BeforeToolCallEvent

    def guard(event: BeforeToolCallEvent):
        event.cancel_tool = "Blocked by policy."

    model.play([echo("hello"), "Done."])
    agent = strands.build()
    agent.add_hook(guard)
    agent("Go.")
    found = verdicts()
    assert not failures() and found["governance/denial-enforced"] == found["governance/denial-explained"] == "pass"


def test_an_adk_callback_denies_a_call_and_a_transfer_is_healthy(model):
    def guard(tool, args, tool_context):
        return {"error": "Blocked by policy."} if tool.name == "echo" else None

    model.play([echo("hello"), call("transfer_to_agent", {"agent_name": "billing"}), echo("again"), "Done."])
    asyncio.run(google_adk.ask(google_adk.build(before_tool_callback=guard, sub_agents=[google_adk.build("billing")])))
    assert not failures() and verdicts()["governance/denial-enforced"] == "pass" and len(spans("handoff")) == 1


def test_a_code_agent_of_smolagents_is_healthy(model):
    from smolagents import CodeAgent, OpenAIModel, tool

    model.play(["<code>\nprint(produce('big')[:20])\n</code>", "<code>\nfinal_answer('Done.')\n</code>"])
    assert CodeAgent([tool(tools.produce)], OpenAIModel("m"), verbosity_level=-1).run("Go.") == "Done."
    assert not failures() and harnesstrace.analyze().summary.tool_calls == 4  # Two blocks, and a tool in each.


def test_an_agent_that_was_built_before_instrument_and_one_imported_after(model):
    model.play(lambda request: "Done." if request.results else produce("raises"))
    build = "from tests.frameworks.drivers.openai_agents import Runner, build; agent = build()"
    lines = "import harnesstrace; harnesstrace.instrument()"
    for first, second in ((build, lines), (lines, build)):
        assert python(f"{first}\n{second}\nRunner.run_sync(agent, 'Go.')").returncode == 0
    report = harnesstrace.analyze()
    assert [(finding.criterion, finding.runs) for finding in report.findings if finding.layer == "harness"] == [
        ("observability/error-cause-shown", 2)
    ]
    assert report.findings[0].examples[0].evidence[0].view == "ran"
