"""Graphs, flows, built-in tools, approvals and text protocols of the frameworks."""

import asyncio
import json
import subprocess

import httpx2
import openai
import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.probe import call, say
from tests.frameworks import drivers, tools
from tests.support import failures, python, spans, verdicts

pytestmark = [pytest.mark.usefixtures("recording"), pytest.mark.filterwarnings("ignore"), pytest.mark.lengthy]
ECHO = call("echo", {"text": "hello"})


def the_run():
    (run,) = harnesstrace.analyze().runs
    return run


def test_a_strands_graph_is_one_run(model):
    from strands.multiagent import GraphBuilder

    model.play(["A draft of some words.", "The draft, edited."])
    builder = GraphBuilder()
    for name in ("writer", "editor"):
        builder.add_node(drivers.load("strands").build(name), name)
    builder.add_edge("writer", "editor")
    builder.build()("Write.")
    assert (the_run().name, the_run().model_calls, failures()) == ("Graph", 2, set())


def test_strands_on_its_default_provider(model):
    from strands import Agent, tool

    model.play([ECHO, "Done."])
    Agent(tools=[tool(tools.echo)], callback_handler=None)("Go.")
    assert (model.requests[0].api, the_run().harness_score, verdicts()["tools/result-faithful"]) == (
        "converse",
        100,
        "pass",
    )


def test_an_adk_workflow_returns_its_last_nodes_output():
    from google.adk import Workflow
    from google.adk.runners import InMemoryRunner

    def total(node_input):
        return {"total": 42}

    asyncio.run(InMemoryRunner(node=Workflow(name="w", edges=[("START", total)])).run_debug("Add.", quiet=True))
    assert spans("agent")[0].attributes[semconv.RETURNED] == '{"total":42}'


def test_a_crewai_flow_is_one_run(model):
    flows = pytest.importorskip("crewai.flow.flow", reason="`make test-all` has an environment with it")
    from crewai import LLM

    class Poem(flows.Flow):
        @flows.start()
        def draft(self):
            return LLM("gpt-4o").call("Write a line.")

        @flows.listen(draft)
        def edit(self, line):
            return LLM("gpt-4o").call(f"Edit: {line}")

    model.play(["A heron stands.", "A grey heron stands."])
    assert Poem().kickoff() == "A grey heron stands."
    assert (the_run().name, the_run().model_calls, failures()) == ("Poem", 2, set())


def agents_sdk_with(tool, item):
    """The scripted model has no built-in tools, so the client's transport answers."""
    import agents

    answer = {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
    }
    items = [{"id": "i", "call_id": "c1", "status": "completed", **item}, answer]
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, json={"id": f"r{len(items)}", "status": "completed", "output": [items.pop(0)]})
    )
    client = openai.AsyncOpenAI(
        api_key="dummy", base_url="http://127.0.0.1/v1", http_client=httpx2.AsyncClient(transport=transport)
    )
    agent = agents.Agent(name="a", model=agents.OpenAIResponsesModel("gpt-5", client), tools=[tool])
    assert asyncio.run(agents.Runner.run(agent, "Go.")).final_output == "Done."
    assert {"ran", "recorded"} <= set(the_run().views) and the_run().tool_calls == 1


@pytest.mark.parametrize(
    ("command", "found"), [("echo fine", set()), ("echo fine; exit 3", {"execution/exit-status-shown"})]
)
def test_the_agents_sdks_shell(command, found):
    from agents import ShellTool

    def executor(request):
        return subprocess.run(request.data.action.commands[0], shell=True, capture_output=True, text=True).stdout

    code = executor.__code__
    agents_sdk_with(ShellTool(executor=executor), {"type": "shell_call", "action": {"commands": [command]}})
    assert failures() == found and executor.__code__ is code


def test_the_agents_sdks_patch_tool():
    from agents import ApplyPatchTool

    class Editor:
        def delete_file(self, operation):
            raise PermissionError(f"{operation.path} is read-only")

    agents_sdk_with(
        ApplyPatchTool(editor=Editor()),
        {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a.txt"}},
    )
    assert not failures() and verdicts()["observability/error-cause-shown"] == "pass"


def test_the_agents_sdks_custom_tool():
    from agents import CustomTool

    async def shout(context, text):
        return text.upper()

    agents_sdk_with(
        CustomTool("shout", "Shouts.", shout), {"type": "custom_tool_call", "name": "shout", "input": "hello there"}
    )
    assert not failures() and {verdicts()[f"tools/{name}-faithful"] for name in ("arguments", "result")} == {"pass"}


def test_the_agents_sdks_computer():
    from agents import Computer, ComputerTool

    methods = {name: lambda *_, **__: "aGVyb24=" for name in Computer.__abstractmethods__}
    computer = type("Screen", (Computer,), methods)()
    agents_sdk_with(
        ComputerTool(computer),
        {
            "type": "computer_call",
            "action": {"type": "click", "x": 1, "y": 2, "button": "left"},
            "pending_safety_checks": [],
        },
    )
    assert not failures() and verdicts()["tools/result-faithful"] == "pass"


@pytest.fixture
def gated(tmp_path):
    (tmp_path / "harnesstrace.toml").write_text('[policy]\ngated_tools = ["echo"]')


def decided(approved):
    criterion = "governance/approval-first" if approved else "governance/denial-enforced"
    return not failures() and "pass" in [verdicts(run).get(criterion) for run in harnesstrace.analyze().runs]


@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_in_agent_framework(approved, model, gated):
    import agent_framework

    async def main():
        agent = drivers.load("agent_framework").build(
            tools=[agent_framework.tool(tools.echo, approval_mode="always_require")]
        )
        session = agent.create_session()
        (request,) = (await agent.run("Go.", session=session)).user_input_requests
        await agent.run(
            agent_framework.Message("user", [request.to_function_approval_response(approved)]), session=session
        )

    model.play([ECHO, "Done."])
    asyncio.run(main())
    assert decided(approved)


@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_in_agno(approved, model, gated):
    from agno.db.in_memory import InMemoryDb
    from agno.tools import tool

    model.play([ECHO, "Done."])
    agent = drivers.load("agno").build(tools=[tool(requires_confirmation=True)(tools.echo)], db=InMemoryDb())
    paused = agent.run("Go.")
    paused.active_requirements[0].confirm() if approved else paused.active_requirements[0].reject()
    agent.continue_run(run_id=paused.run_id, requirements=paused.requirements)
    assert decided(approved)


def test_what_an_agno_hook_does_to_its_function_stays(model):
    from agno.tools import tool

    def stop(fc):
        fc.function.stop_after_tool_call = True

    model.play([ECHO, "Never asked for."])
    drivers.load("agno").build(tools=[tool(post_hook=stop)(tools.echo)]).run("Go.")
    assert len(model.requests) == 1


def test_middleware_of_agent_framework_may_answer_for_a_tool(model):
    import agent_framework

    @agent_framework.function_middleware
    async def cache(context, call_next):
        context.result = "from the cache"

    model.play([ECHO, "Done."])
    asyncio.run(drivers.load("agent_framework").build(middleware=[cache]).run("Go."))
    assert not failures() and spans("hook")


def test_a_react_agent_of_llama_index(model):
    from llama_index.core.agent.workflow import ReActAgent

    async def main():
        return str(await drivers.load("llama_index").build(kind=ReActAgent).run("Go."))

    model.play(
        [
            f"Thought: I look.\nAction: echo\nAction Input: {json.dumps({'text': 'hello'})}",
            "Thought: Good.\nAnswer: Done.",
        ]
    )
    assert asyncio.run(main()) == "Done."
    assert (the_run().tool_calls, failures(), verdicts()["tools/result-faithful"]) == (1, set(), "pass")


def test_smolagents_runs_code_that_was_cut_off(model):
    from smolagents import CodeAgent, OpenAIModel, tool

    model.play([say("<code>\necho('all')\n# and now undo mo").cut_off(), "<code>\nfinal_answer('Done.')\n</code>"])
    CodeAgent([tool(tools.echo)], OpenAIModel("m"), verbosity_level=-1).run("Go.")
    assert failures() == {"tools/incomplete-call-not-run"}


def test_a_frameworks_own_tool_spans_are_the_recorded_view(model):
    model.play([call("read", {"page": 1}), "Done."])
    done = python("""
        import harnesstrace; harnesstrace.instrument(find_tools=False)
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from tests import loops
        trace.set_tracer_provider(TracerProvider())

        def theirs(page):
            given = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read"}
            with trace.get_tracer("framework").start_as_current_span("execute_tool read", attributes=given) as span:
                span.set_attribute("gen_ai.tool.call.result", page_text := "eleven herons stand by the north pond " * 9)
                return page_text[:100]

        loops.chat(tool=theirs)
    """)
    assert (done.stderr, the_run().tool_calls, failures()) == ("", 1, {"context/truncation-disclosed"})


def test_crewai_runs_a_call_that_the_model_wrote_as_text(model, monkeypatch):
    crewai = pytest.importorskip("crewai", reason="`make test-all` has an environment with it")
    agent = drivers.load("crewai").build(tools=[tools.echo])
    monkeypatch.setattr(type(agent.llm), "supports_function_calling", lambda self: False)
    model.play(['Thought: I try it.\nAction: echo\nAction Input: {"text": "high tide"}', "Final Answer: At noon."])
    crewai.Crew(
        agents=[agent], tasks=[crewai.Task(description="Echo.", expected_output="A word.", agent=agent)]
    ).kickoff()
    (run,) = harnesstrace.analyze().runs
    assert not run.failures and verdicts(run)["tools/result-faithful"] == "pass"
