import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

import harnesstrace
from harnesstrace.analysis import load_report
from tests.receiver import receiving
from tests.support import ROOT, cli, spans, tool_at

pytestmark = pytest.mark.usefixtures("journal")
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\u202e]")


def output(*arguments, **options):
    done = cli(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "command",
    [
        ("analyze", "--by", "harness", "--by", "harness,task"),
        ("show", "last"),
        ("explain",),
        ("compare", ".harnesstrace", ".harnesstrace"),
        ("probe", "--list"),
    ],
)
def test_in_a_pipe_text_is_plain_and_fits_80_columns(command, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    text = output(*command)
    assert not CONTROLS.search(text) and max(map(len, text.splitlines())) <= 80


def test_the_scorecard_has_the_components_and_each_finding_both_sides_and_a_fix():
    text = output("analyze")
    assert re.search(r"Task success +67%.*Hidden failures +33%.*context.*verification.*Findings", text, re.DOTALL)
    assert re.search(
        r"context/truncation-disclosed.*\n +ran +step 0000.*\n +shown +step 0000.*Fix: put a notice", text, re.DOTALL
    )
    assert "[bold red]x[/]" in " ".join(text.split())


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_on_a_terminal_colour_is_ours_alone(variables, coloured):
    reader, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "harnesstrace", "analyze"],
        stdout=terminal,
        env={**os.environ, "NO_COLOR": "", "TERM": "xterm", **variables},
    ):
        os.close(terminal)
        text = b""
        with pytest.raises(OSError), open(reader, "rb", 0) as stream:
            while chunk := stream.read(4096):
                text += chunk
    assert (b"\x1b[1m" in text) == coloured and b"\x1b" not in re.sub(rb"\x1b\[[\d;]*m", b"", text)


def test_show_marks_the_chain_and_takes_the_start_of_an_id():
    run = harnesstrace.analyze().runs[1]
    text = output("show", run.id[:6])
    assert re.search(r"subagent scout.*<defect>.*<answer>.*\[1\] HIGH context/truncation-disclosed", text, re.DOTALL)
    assert cli("show", "zzz").returncode == 2


def test_json_follows_its_schema_and_opens_again_whole():
    output("analyze", "--by", "task", "--output", "report.json")
    saved = json.loads(Path("report.json").read_text())
    jsonschema.validate(saved, json.loads((ROOT / "docs/report.schema.json").read_text()))
    assert load_report("report.json") == harnesstrace.analyze(by="task")
    assert saved["summary"].keys() >= {
        "runs",
        "spans",
        "model_calls",
        "tool_calls",
        "harness_score",
        "coverage",
        "task_success",
        "hidden_failures",
        "components",
    }
    assert (saved["schema"], saved["runs"][1]["attribution"]["class"], saved["runs"][1]["replanning"]) == (
        3,
        "harness",
        [],
    )
    assert all(
        verdict.keys() >= {"criterion", "layer", "verdict", "message", "evidence"}
        for run in saved["runs"]
        for verdict in run["verdicts"]
    )


def test_markdown_has_no_link_image_or_markup_from_a_recording():
    text = output("analyze", "--format", "markdown", "--by", "harness")
    page = MarkdownIt().enable("table").render(text)
    assert not re.search("<(a|img|script)", page) and not CONTROLS.search(text)
    assert "@someone" in page and "@someone" not in re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL)


def test_junit_is_well_formed():
    suites = ElementTree.fromstring(cli("analyze", "--format", "junit", "--fail-under", "100").stdout)
    assert [suite.get("failures") for suite in suites] == ["1", "0", "1", "1"]
    assert "<img src=x" in suites[3].find("testcase/failure").text


@pytest.mark.external
def test_sarif_is_valid():
    log = json.loads(output("analyze", "--format", "sarif"))
    jsonschema.Draft7Validator(json.loads(tool_at("sarif/schema.json").read_text())).validate(log)
    assert [result["level"] for result in log["runs"][0]["results"]] == ["error", "warning"]


@pytest.mark.external
def test_the_github_actions_example_passes_actionlint():
    done = subprocess.run(
        [tool_at("conda/bin/actionlint"), ROOT / "examples/ci/harness.yml"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_scores_go_back_to_the_backend_tied_to_their_spans_and_without_recorded_text():
    with receiving() as (receiver, variables):
        output("analyze", "--export-scores", env={**os.environ, **variables})
        receiver.status = 403
        assert cli("analyze", "--export-scores", env={**os.environ, **variables}).returncode == 2
    records = ExportLogsServiceRequest.FromString(receiver.logs[0]).resource_logs[0].scope_logs[0].log_records
    assert {record.event_name for record in records} == {"gen_ai.evaluation.result"}
    assert {(record.trace_id.hex(), record.span_id.hex()) for record in records} <= {
        (span.trace_id, span.span_id) for span in spans()
    }
    assert b"context/truncation-disclosed" in receiver.logs[0] and b"step 0000" not in receiver.logs[0]


def test_sarif_has_what_github_needs_and_no_accepted_finding():
    Path("harnesstrace.toml").write_text(
        '[[policy.accept]]\ncriterion = "context/truncation-disclosed"\nreason = "meant"'
    )
    (run,) = json.loads(output("analyze", "--format", "sarif"))["runs"]
    (rule,), (result,) = run["tool"]["driver"]["rules"], run["results"]
    assert rule["id"] == "observability/error-cause-shown" and rule["fullDescription"]["text"]
    assert result["partialFingerprints"]["primaryLocationLineHash"]
    assert Path(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]).is_file()
