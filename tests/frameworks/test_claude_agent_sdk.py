"""The Claude Agent SDK, on the copy of Claude Code that its own package bundles."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.probe import call, error
from tests.frameworks.scenarios import CHILD_ANSWER
from tests.support import ROOT, cli, failures, python, spans, verdicts

pytest.importorskip("claude_agent_sdk")

PROGRAM = """
    import asyncio, sys
    import claude_agent_sdk as sdk
    if sys.argv[1] == "recorded":
        import harnesstrace; harnesstrace.instrument()

    @sdk.tool("produce", "Give a value.", {"kind": str})
    async def produce(arguments):
        if arguments["kind"] == "raises":
            raise RuntimeError("disk on fire")
        return {"content": [{"type": "text", "text": "the result of station 42"}]}

    async def guard(given, call_id, context):
        verdict = {"permissionDecision": "deny", "permissionDecisionReason": "No shell, by policy."}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}

    async def main():
        options = sdk.ClaudeAgentOptions(
            model="claude-sonnet-4-6", max_turns=3, allowed_tools=["mcp__own__produce", "Agent"],
            mcp_servers={"own": sdk.create_sdk_mcp_server("own", tools=[produce])},
            hooks={"PreToolUse": [sdk.HookMatcher("Bash", [guard])]},
        )
        async with sdk.ClaudeSDKClient(options) as client:
            await client.query("Do the job.")
            async for message in client.receive_response():
                print(type(message).__name__, getattr(message, "result", ""))
    asyncio.run(main())
"""


def scratch_environment(model, folder):
    ours = {name: os.environ[name] for name in ("HARNESSTRACE_STRICT", "HARNESSTRACE_DIR")}
    return {**model.env, **ours, "PATH": "/usr/bin:/bin", "HOME": str(folder), "CLAUDE_CODE_TMPDIR": str(folder)}


def produce(kind):
    return call("mcp__own__produce", {"kind": kind})


SCENARIOS = {
    "plain": ([produce("plain")], "tools/result-faithful"),
    "raises": ([produce("raises")], "observability/error-cause-shown"),
    "denied": ([call("Bash", {"command": "echo hello"})], "governance/denial-explained"),
    "unknown_tool": ([call("teleport")], "tools/call-answered"),
    "subagent": (
        [
            call("Agent", {"description": "Count", "prompt": "Count the herons.", "run_in_background": False}),
            CHILD_ANSWER,
        ],
        "lifecycle/no-pending-at-exit",
    ),
    "max_turns": ([produce("plain")] * 6, "lifecycle/stop-reason-surfaced"),
    "http_500": ([error(500, retry_after=0.01)], "verification/output-contract"),
}


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.lengthy
def test_scenario(name, model, tmp_path):
    steps, criterion = SCENARIOS[name]
    env = scratch_environment(model, tmp_path)

    def run(how):
        left = list(steps)
        model.play(lambda request: left.pop(0) if left and request.tools else "All done.")
        done = python(PROGRAM, how, env=env)
        return done.returncode, done.stdout, len(model.requests)

    assert run("alone") == run("recorded")
    assert not failures() and verdicts()[criterion] == "pass"
    assert len(spans("agent")) == 1


def test_query_is_a_run_with_the_views_that_the_docs_say(model, tmp_path):
    model.play(
        lambda request: (
            "Done."
            if request.results or not request.tools
            else call("Read", {"file_path": str(tmp_path / "program.py")})
        )
    )
    program = """
        import asyncio, claude_agent_sdk, harnesstrace
        harnesstrace.instrument()
        async def main():
            async for _ in claude_agent_sdk.query(prompt="Go."):
                pass
            harnesstrace.outcome(True)
        asyncio.run(main())
    """
    env = scratch_environment(model, tmp_path)
    assert python(program, env=env).returncode == 0
    (run,) = harnesstrace.analyze().runs
    assert (run.views, run.outcome, run.failures) == (("asked", "recorded", "returned", "shown"), "success", [])
    assert (
        "`claude_agent_sdk` | 0.2 | yes | SDK MCP tools | yes | partial | yes |"
        in (ROOT / "docs/frameworks.md").read_text()
    )


def test_the_proxy_records_its_real_requests(model, tmp_path):
    left = [produce("plain")]
    model.play(lambda request: left.pop(0) if left and request.tools else "All done.")
    Path("program.py").write_text(textwrap.dedent(PROGRAM))
    env = scratch_environment(model, tmp_path)
    done = cli("run", "--harness", "claude-code", "--", sys.executable, "program.py", "alone", env=env)
    assert done.returncode == 0 and "All done." in done.stdout
    assert harnesstrace.analyze().summary.model_calls == len(model.requests)
    assert not failures() and verdicts()["context/history-retained"] == "n/a"  # Unknown, if requests were partial.
