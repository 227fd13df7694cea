"""An unexplained difference is listed with both sides in every format. It takes the 100 away, and fails no gate."""

import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import harnesstrace
from harnesstrace.analysis import Policy, load_report
from harnesstrace.criteria import ToolCall, criterion, failed, passed, unexplained
from harnesstrace.report import FORMATS
from harnesstrace.scoring.comparison import compare
from tests.receiver import receiving
from tests.reports.conftest import HOSTILE
from tests.story import Story
from tests.support import ROOT, cli, spans

ID, MESSAGE, SIDES = "tools/result-bare", "the result was framed", ("ran: seven crates", "shown: Result: seven crates")


@criterion(ID, "high", on=ToolCall)
def result_bare(call):
    """A result is shown with nothing around it.

    Fix: leave it alone.
    """
    if call.name == "shell":
        return failed("the shell was used", call.ran, call.shown)
    return passed() if call.shown.text == call.result.content else unexplained(MESSAGE, call.ran, call.shown)


def record(*tools, result="seven crates", frame="Result: ", **settings):
    with Story(**settings).told() as s:
        for name in tools:
            s.call(result, frame + result, name=name)
        s.end()


@pytest.fixture(autouse=True)
def own_criterion():
    Path("harnesstrace.toml").write_text(f'[policy]\ncriteria = ["{__name__}"]\n')


def output(*arguments, **options):
    done = cli(*arguments, env={**os.environ, "PYTHONPATH": str(ROOT), **options})
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_lowers_the_score_but_not_the_coverage_and_fails_no_severity_gate():
    record("read")
    output("analyze", "--fail-on", "low", "--min-coverage", "1", "--output", "report.json")
    saved = json.loads(Path("report.json").read_text())
    jsonschema.validate(saved, json.loads((ROOT / "docs/report.schema.json").read_text()))
    (verdict,) = [each for each in saved["runs"][0]["verdicts"] if each["criterion"] == ID]
    assert (verdict["layer"], verdict["verdict"], verdict["unexplained"]) == ("harness", "unknown", True)
    report = load_report("report.json")
    summary, (difference,) = report.summary, report.differences
    assert (summary.harness_score, summary.coverage, summary.differences, report.findings) == (96, 1, 1, [])
    assert (report.runs[0].harness_score, summary.components["tools"].score, summary.defects["low"]) == (96, 96, 0)
    assert tuple(f"{each.view}: {each.excerpt}" for each in difference.examples[0].evidence) == SIDES


@pytest.mark.parametrize("format", [*FORMATS, "show"])
@pytest.mark.lengthy
def test_each_format_lists_it_with_both_sides_even_beside_a_failure(format):
    record("read", "shell")
    text = output("show", "last") if format == "show" else output("analyze", "--format", format)
    sides = r"ran\b.{0,80}seven crates.{0,200}shown\b.{0,120}Result: .{0,30}seven crates"
    assert re.search(f"{MESSAGE}.{{0,900}}{sides}", " ".join(text.split()), re.IGNORECASE)
    assert "unexplained" in text.lower() and "shell was used" in text
    assert "seven crates" not in output("analyze", "--no-text", "--format", "json" if format == "show" else format)


def test_ci_formats_do_not_fail_on_it_and_its_text_stays_text():
    record("read", result=HOSTILE)
    (suite,) = ElementTree.fromstring(output("analyze", "--format", "junit"))
    assert suite.get("failures") == "0" and "<img src=x" in suite.find("testcase/skipped").text
    (result,) = json.loads(output("analyze", "--format", "sarif"))["runs"][0]["results"]
    assert (result["level"], result["properties"]["unexplained"]) == ("note", True)
    assert "<img src=x" not in output("analyze", "--format", "html") + harnesstrace.analyze()._repr_html_()


def test_parquet_has_a_row_for_it():
    parquet = pytest.importorskip("pyarrow.parquet")
    record("read", "shell")
    output("analyze", "--parquet", "verdicts.parquet")
    (row,) = [each for each in parquet.read_table("verdicts.parquet").to_pylist() if each["unexplained"]]
    assert (row["verdict"], tuple(f"{each['view']}: {each['excerpt']}" for each in row["sides"])) == ("unknown", SIDES)


@pytest.mark.parametrize("command", [("analyze", "--export-scores"), ("watch", "--once", "--idle", "0")])
def test_a_backend_gets_it_as_no_error_and_without_recorded_text(command):
    record("read")
    with receiving() as (receiver, variables):
        text = output(*command, **variables)
    (span,) = ExportTraceServiceRequest.FromString(receiver.bodies[0]).resource_spans[0].scope_spans[0].spans
    attributes = {each.key: each.value for each in span.attributes}
    assert (span.name, span.status.code, f"UNEXPLAINED {ID}" in text) == (f"unexplained {ID}", 0, True)
    ran, shown = spans("execution")[0].span_id, spans("model")[1].span_id
    assert attributes["harness.finding.sides"].string_value == f"ran:{ran},shown:{shown}"
    assert (
        b"".join(receiver.logs).count(b"harness.finding.unexplained") == b"".join(receiver.logs).count(ID.encode()) == 1
    )
    assert b"unexplained_differences" in receiver.metrics[-1] and b"harnesstrace.findings" not in receiver.metrics[-1]
    assert b"seven crates" not in b"".join(receiver.bodies + receiver.logs)


def test_a_policy_accepts_it_and_accepting_a_failure_does_not_hide_it():
    record("read", "shell")

    def under(*tools):
        accept = [{"criterion": ID, "tool": tool, "reason": "Meant."} for tool in tools]
        return harnesstrace.analyze(policy=Policy(accept=accept), criteria=[result_bare])

    scores = [under(*tools).summary.harness_score for tools in ((), ("read",), ("shell",), ("read", "shell"))]
    assert scores == [70, 70, 96, 100]
    assert ([each.accepted for each in under("*").differences], under("*").summary.differences) == (["Meant."], 0)


def test_a_comparison_and_explain_name_it():
    record("read", frame="", dir="before")
    record("read", dir="after")
    comparison = compare(harnesstrace.analyze("before"), harnesstrace.analyze("after"))
    assert [(each.criterion, each.change) for each in comparison.criteria] == [(ID, "newly unexplained")]
    assert not comparison.regressed and "low defect" in " ".join(
        output("explain", "unexplained", "differences").split()
    )
