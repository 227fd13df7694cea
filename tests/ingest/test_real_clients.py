"""What the platforms' own clients and Claude Code really write."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.probe import call
from tests.ingest.test_logs import counts
from tests.receiver import receiving
from tests.support import ROOT, failures, tool_at


def alone(model, **variables):
    return {"HOME": os.getcwd(), "PATH": "/usr/bin:/bin", **model.env, **variables}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "how"),
    [*((each, how) for each in ("langfuse", "langsmith", "mlflow") for how in ("whole", "cut")), ("inspect", "whole")],
)
def test_a_platforms_client(platform, how, model):
    model.play([call("weather", {"city": "Oslo"}), "It will rain."])
    with receiving() as (receiver, variables):
        langfuse = {"HOST": variables["OTEL_EXPORTER_OTLP_ENDPOINT"], "PUBLIC_KEY": "none", "SECRET_KEY": "none"}
        env = alone(
            model, MLFLOW_DISABLE_TELEMETRY="true", **{f"LANGFUSE_{name}": value for name, value in langfuse.items()}
        )
        program = [tool_at("platform-clients/bin/python"), "-P", ROOT / "tests/ingest/with_a_platform.py"]
        subprocess.run([*program, platform, how], env=env, check=True)
    report = harnesstrace.analyze(receiver.dump() if platform == "langfuse" else "export")
    assert (counts(report), report.notices) == ((1, 2, 1), [])
    assert failures(report) == ({"context/truncation-disclosed"} if how == "cut" else set())


@pytest.mark.external
@pytest.mark.parametrize("with_spans", [False, True])
def test_claude_codes_stream_session_and_telemetry(with_spans, model):
    def script(request):
        if "Look around" in json.dumps(request.body["messages"][0]):
            return "I saw it." if request.results else call("Bash", {"command": "echo inner"})
        task = {"description": "look", "prompt": "Look around.", "run_in_background": False}
        return [call("Bash", {"command": "echo hello"}), call("Agent", task), "All done."][len(request.results)]

    model.play(script)
    words = ["-p", "Go.", "--model", "claude-sonnet-4-6", "--output-format", "stream-json", "--verbose"]
    switches = dict.fromkeys(
        ("CLAUDE_CODE_ENABLE_TELEMETRY", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"), "1"
    )
    switches |= {"CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1", "OTEL_TRACES_EXPORTER": "otlp"} if with_spans else {}
    with receiving() as (receiver, variables):
        env = alone(model, OTEL_LOGS_EXPORTER="otlp", CLAUDE_CODE_TMPDIR=os.getcwd(), **variables, **switches)
        command = [tool_at("claude-code/bin/claude"), *words, "--allowedTools", "Bash,Agent"]
        Path("stream").write_bytes(subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL))
    receiver.bodies += receiver.logs
    # The stream leaves a subagent's last reply out.
    for path, model_calls in ((receiver.dump(), 5), (".claude/projects/**/*.jsonl", 5), ("stream", 4)):
        report = harnesstrace.analyze(path)
        assert (counts(report), report.notices, failures(report)) == ((1, model_calls, 3), [], set())
