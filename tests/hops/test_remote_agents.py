"""Agents behind real A2A and MCP servers."""

from pathlib import Path

import pytest

import harnesstrace
from tests.hops.system import false_findings_in_parts, healthy_run
from tests.support import failures, free_port, journal_text, verdicts

pytestmark = pytest.mark.external


def serve(system, program):
    system.variables["PORT"] = str(port := free_port())
    system.start(program, "serve", port=port)


def last_failures():
    return {verdict.criterion for verdict in harnesstrace.analyze().runs[-1].failures}


@pytest.mark.parametrize("way", ["block", "stream", "poll", "agents_sdk"])
def test_an_a2a_agent_is_a_child(system, way):
    serve(system, "a2a_app")
    system.run("a2a_app", way)
    assert verdicts(healthy_run(model_calls=3))["lifecycle/child-result-delivered"] == "pass"
    assert "label.user" not in journal_text(".harnesstrace/0-serve")
    Path("database-is-down").touch()
    system.run("a2a_app", way)
    assert (failures(), verdicts()["lifecycle/child-failure-shown"]) == (set(), "pass")
    system.run("a2a_app", way, BUG="hides_failure")
    assert last_failures() == {"lifecycle/child-failure-shown"}


@pytest.mark.parametrize("tool", ["direct", "task"])
def test_an_agent_in_an_mcp_tool_is_a_child(system, tool):
    serve(system, "mcp_app")
    system.run("mcp_app", tool)
    assert verdicts(healthy_run(model_calls=3))["lifecycle/child-result-delivered"] == "pass"
    assert false_findings_in_parts() == {}
    Path("server-cuts").touch()
    system.run("mcp_app", tool)
    assert last_failures() == {"lifecycle/child-result-delivered"}
