"""LangChain's shell tool keeps one shell open, and reads it in two threads up to a sentinel."""

from langchain.agents import create_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain_openai import ChatOpenAI

from harnesstrace.probe import call, say
from tests.support import verdicts


def test_its_commands_are_judged(model, recording, tmp_path):
    commands = ["echo hello", "echo the linker is missing >&2; (exit 3)", "seq -f 'step %g was built' 400"]
    model.play([*(call("shell", {"command": command}) for command in commands), say("The build failed.")])
    agent = create_agent(ChatOpenAI(model="m"), middleware=[ShellToolMiddleware(workspace_root=tmp_path)])
    agent.invoke({"messages": [("user", "Build it.")]})
    found = verdicts()
    assert found["execution/exit-status-shown"] == found["context/truncation-disclosed"] == "pass"
    assert found["context/truncation-recoverable"] == "fail"  # It keeps the first 100 lines.
