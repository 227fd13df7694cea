"""The harness defects of each framework in each scenario. Model-labelled, from the requests that were sent.

A cell that is not listed is healthy, and any harness finding there is a false alarm.
"""

from tests.frameworks.drivers import PACKAGES

LANGCHAIN = ("langchain", "deepagents")
CAUSE, FLAG, TRUTH = (f"observability/{name}" for name in ("error-cause-shown", "error-flag-shown", "history-truthful"))
CONTAINED, RESULT, ARGUMENTS = (
    f"tools/{name}" for name in ("failure-contained", "result-faithful", "arguments-faithful")
)
ANSWERED, INCOMPLETE = "tools/call-answered", "tools/incomplete-call-not-run"
STOP, CHILD = "lifecycle/stop-reason-surfaced", "lifecycle/child-failure-shown"
ABORTING = (*LANGCHAIN, "pydantic_ai", "google_adk")
"""A tool's exception ends their run."""

_DEFECTS = {
    "raises": {CAUSE: ["openai_agents", "agent_framework"], CONTAINED: ABORTING},
    "none": {ARGUMENTS: ["agno"]},  # It turns the string "none" into None.
    "object": {CONTAINED: ["pydantic_ai", "google_adk"]},
    "parallel_fail": {CAUSE: ["openai_agents", "agent_framework"], CONTAINED: ABORTING, ANSWERED: ["smolagents"]},
    "exit_code": {"execution/exit-status-shown": PACKAGES},
    "bad_json": {
        CAUSE: ["openai_agents"],
        STOP: [*LANGCHAIN, "google_adk"],
        ARGUMENTS: ["smolagents", "llama_index"],
        TRUTH: ["strands"],
    },
    "bad_json_optional": {
        CAUSE: ["openai_agents"],
        STOP: [*LANGCHAIN, "google_adk"],
        ARGUMENTS: ["smolagents", "strands", "agent_framework", "llama_index"],
    },
    "missing_arg": {CAUSE: ["openai_agents", "agent_framework"]},
    "unknown_tool": {"tools/bad-call-recoverable": ["openai_agents"]},
    "dup_ids": {ANSWERED: ["smolagents"]},
    "length_tool": {STOP: [*LANGCHAIN, "google_adk"], INCOMPLETE: ["smolagents", "llama_index"]},
    "length_tool_stream": {INCOMPLETE: [*LANGCHAIN, "smolagents", "llama_index"]},
    "stream_cut": {INCOMPLETE: [*LANGCHAIN, "smolagents", "llama_index"], TRUTH: ["strands"], STOP: ["google_adk"]},
    "length_text": {STOP: [*LANGCHAIN, "pydantic_ai", "google_adk", "crewai", "agno", "llama_index", "autogen"]},
    "empty": {
        "verification/output-contract": [
            "openai_agents",
            *LANGCHAIN,
            "strands",
            "agent_framework",
            "agno",
            "llama_index",
            "autogen",
        ]
    },
    "max_turns": {STOP: ["smolagents", "crewai", "agent_framework"]},
    "sub_tool_raises": {CAUSE: ["openai_agents", "agent_framework"], CONTAINED: ABORTING},
    "sub_raises": {CAUSE: ["openai_agents", "agent_framework"], CONTAINED: ABORTING},
    "sub_max_turns": {CAUSE: ["openai_agents"], CHILD: ["smolagents", "strands", "crewai", "agent_framework"]},
    "sub_length": {
        CAUSE: ["openai_agents"],
        CHILD: [*LANGCHAIN, "pydantic_ai", "google_adk", "crewai", "agent_framework", "agno", "llama_index", "autogen"],
    },
    "mcp_error": {
        FLAG: ["openai_agents", *LANGCHAIN, "smolagents", "strands", "crewai"],
        CAUSE: ["agent_framework"],
    },
    "mcp_structured": {RESULT: ["openai_agents", *LANGCHAIN, "smolagents", "strands", "crewai", "agno"]},
    "mcp_only_structured": {RESULT: ["openai_agents", *LANGCHAIN, "smolagents", "strands"]},
    "mcp_multi": {RESULT: ["smolagents"]},
    "mcp_image": {RESULT: ["smolagents", "crewai", "google_adk", "agent_framework"]},
}


def expected(framework, scenario):
    return {criterion for criterion, frameworks in _DEFECTS.get(scenario, {}).items() if framework in frameworks}


VIEWS = {framework: {"asked", "ran", "recorded", "shown", "returned"} for framework in PACKAGES}
