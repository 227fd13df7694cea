"""Each setting that a fix names: the finding is there without it, names it, and goes with it."""

import asyncio
import contextlib

import pytest

import harnesstrace
from harnesstrace.capture.setup import remedies
from harnesstrace.probe import call, overflow, say
from tests.frameworks import drivers, tools
from tests.frameworks.drivers import MCP_SERVER, TASK, TOOLS
from tests.frameworks.scenarios import SCENARIOS, Scenario, echo, script
from tests.support import python

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = {}


def remedy(library, setting, scenario):
    def note(play):
        CASES[library, setting] = SCENARIOS[scenario] if isinstance(scenario, str) else scenario, play

    return note


@remedy("openai-agents", "failure_error_function", "raises")
def _(driver, mended):
    from agents import Runner, function_tool

    options = {"failure_error_function": lambda context, error: f"Error: {error}"} if mended else {}
    asyncio.run(Runner.run(driver.build(tools=(), extra=[function_tool(tools.produce, **options)]), TASK))


@remedy("openai-agents", "tool_not_found_behavior", "unknown_tool")
def _(driver, mended):
    from agents import RunConfig, Runner

    config = RunConfig(tool_not_found_behavior="return_error_to_model") if mended else None
    asyncio.run(Runner.run(driver.build(), TASK, run_config=config))


@remedy("openai-agents", "use_structured_content", "mcp_structured")
def _(driver, mended):
    from agents import Runner
    from agents.mcp import MCPServerStdio

    async def run():
        start = {"command": MCP_SERVER[0], "args": MCP_SERVER[1]}
        async with MCPServerStdio(start, use_structured_content=mended) as server:
            await Runner.run(driver.build(mcp_servers=[server]), TASK)

    asyncio.run(run())


@remedy("openai-agents", "run_in_parallel", "plain")
def _(driver, mended):
    from agents import GuardrailFunctionOutput, InputGuardrailTripwireTriggered, Runner, input_guardrail

    @input_guardrail(run_in_parallel=not mended)
    async def slow_check(context, agent, given):
        while not (mended or tools.invocations):
            await asyncio.sleep(0.01)
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    tools.invocations.clear()
    with pytest.raises(InputGuardrailTripwireTriggered):
        asyncio.run(Runner.run(driver.build(input_guardrails=[slow_check]), TASK))


@remedy("langchain", "ToolErrorMiddleware", "raises")
def _(driver, mended):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolErrorMiddleware

    middleware = [ToolErrorMiddleware(lambda error, request: f"Error: {error}")] * mended
    driver.ask(create_agent(driver.model(), TOOLS, middleware=middleware))


@remedy("deepagents", "ToolErrorMiddleware", "raises")
def _(_driver, mended):
    from deepagents import create_deep_agent
    from langchain.agents.middleware import ToolErrorMiddleware

    langchain = drivers.load("langchain")
    middleware = [ToolErrorMiddleware(lambda error, request: f"Error: {error}")] * mended
    langchain.ask(create_deep_agent(langchain.model(), TOOLS, middleware=middleware))


@remedy("langgraph", "handle_tool_errors", "raises")
def _(driver, mended):
    from langgraph.prebuilt import ToolNode, create_react_agent

    driver.ask(create_react_agent(driver.model(), ToolNode(TOOLS, **{"handle_tool_errors": True} if mended else {})))


@remedy("pydantic-ai-slim", "tool_execute_error", "raises")
def _(driver, mended):
    from pydantic_ai import ModelRetry
    from pydantic_ai.capabilities import Hooks

    def retry(context, *, error, **_):
        raise ModelRetry(str(error))

    asyncio.run(driver.build(capabilities=[Hooks(tool_execute_error=retry)] * mended).run(TASK))


@remedy("google-adk", "on_tool_error_callback", "raises")
def _(driver, mended):
    callback = (lambda tool, args, tool_context, error: {"error": str(error)}) if mended else None
    asyncio.run(driver.ask(driver.build(on_tool_error_callback=callback)))


@remedy("smolagents", "return_full_result", "max_turns")
def _(driver, mended):
    driver.build(limit=3, return_full_result=mended).run(TASK)


@remedy("strands-agents", "pin_first", Scenario((*(echo(f"note {number}") for number in range(5)), overflow())))
def _(driver, mended):
    from strands.agent.conversation_manager import SlidingWindowConversationManager as Window

    driver.build(conversation_manager=Window(pin_first=1 if mended else None))(TASK)


@remedy("agent-framework-core", "include_detailed_errors", "raises")
def _(driver, mended):
    agent = driver.build()
    agent.client.function_invocation_configuration["include_detailed_errors"] = mended
    asyncio.run(agent.run(TASK))


@pytest.mark.parametrize(("library", "setting"), CASES)
def test_the_setting_mends_the_finding(library, setting, model, recording):
    scenario, play = CASES[library, setting]
    driver = drivers.load(
        next((name for name in drivers.PACKAGES if library.replace("-", "_").startswith(name)), "langchain")
    )
    for mended in (False, True):
        model.play(script(scenario, driver))
        with contextlib.nullcontext() if mended else contextlib.suppress(Exception):
            play(driver, mended)
    before, after = harnesstrace.analyze().runs
    (named,) = [verdict for verdict in before.failures if setting in (verdict.setting or "")]
    assert named.criterion not in {verdict.criterion for verdict in after.failures}
    assert after.model_calls > 1 or setting == "run_in_parallel"


def test_every_remedy_is_tried():
    for library, known in remedies().items():
        for each in known:
            assert any(name == library and setting in each.text for name, setting in CASES), each


def test_a_middleware_that_cuts_is_named_when_the_two_lines_come_before_the_imports(model):
    model.play([call("produce", {"kind": "big"}), say("Done.")])
    done = python("""
        import harnesstrace
        harnesstrace.instrument()
        from langchain.agents import create_agent
        from langchain.agents.middleware import wrap_tool_call
        from tests.frameworks.drivers import TOOLS, langchain as driver

        @wrap_tool_call
        def shorten(request, handler):
            message = handler(request)
            message.content = message.content[:200]
            return message

        driver.ask(create_agent(driver.model(), TOOLS, middleware=[shorten]))
    """)
    assert (done.returncode, done.stderr) == (0, "")
    (finding,) = harnesstrace.analyze().findings
    location = finding.examples[0].location
    assert (finding.setting, location.step) == (None, "the middleware shorten")
    assert (location.file, location.line) == ("program.py", 8)
