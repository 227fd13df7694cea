"""Below the coverage gate no format gives a score. A report opens with what was not seen, and a step not yet taken."""

import json
import sys

import pytest

import harnesstrace
from harnesstrace.report import FORMATS
from harnesstrace.testing import Chat, run_tool
from tests.story import Story
from tests.support import cli

STEP = "put @harnesstrace.tool on the tool's function"


def unwatched():
    with Story().told() as s:
        s.ask()
        s.show("a page")
        s.end()
        harnesstrace.outcome(True)


def test_no_figure_of_the_report_is_a_harness_score():
    unwatched()
    report = harnesstrace.analyze(by="model")
    summary, (run,), (group,) = report.summary, report.runs, report.groups["model"]
    scores = {
        summary.harness_score,
        summary.macro_pass_rate,
        summary.clean_runs,
        run.harness_score,
        group.harness_score,
    }
    assert scores | {part.score for part in summary.components.values()} == {None}
    assert run.attribution.kind == "inconclusive" and "No score" in report._repr_html_()


@pytest.mark.parametrize("format", [*FORMATS, "show"])
def test_each_format_names_the_step_before_any_verdict(format):
    unwatched()
    done = cli("show", "last") if format == "show" else cli("analyze", "--format", format)
    text = " ".join(done.stdout.partition("<main>")[2 if format == "html" else 0].replace("&#39;", "'").split())
    first_other = {"text": "Defects", "markdown": "Defects", "html": "defects", "show": "began", "junit": "context/"}
    assert STEP in text.partition(first_other.get(format, "context/"))[0] and "instrument()" not in text


def test_the_command_line_sets_the_coverage_that_a_score_needs():
    unwatched()
    coverage = harnesstrace.analyze().summary.coverage
    for least, score, status in ((coverage, 100, 0), (coverage + 0.01, None, 1)):
        done = cli("analyze", "--format", "json", "--min-coverage", least, "--fail-on", "high")
        report = json.loads(done.stdout)
        assert (report["summary"]["harness_score"], report["runs"][0]["harness_score"]) == (score, score)
        assert done.returncode == status


def reasons():
    return " ".join(each.message for run in harnesstrace.analyze().runs for each in run.verdicts)


def test_a_loop_with_no_run_is_told_to_add_one():
    harnesstrace.instrument()
    chat = Chat()
    chat.call()
    chat.say()
    assert "put @harnesstrace.run on" in reasons()


def test_a_run_that_gives_no_answer_is_told_to_give_it():
    with Story().told() as s:
        s.call()
        s.say()
    assert "run.returned()" in reasons() and "@harnesstrace.run" not in reasons()


def test_a_recorded_process_is_not_told_to_call_instrument():
    with Story().told() as s:
        s.run.returned(run_tool("read", "fine"))
    assert "--upstream" in harnesstrace.analyze().summary.not_seen and "instrument()" not in reasons()


def test_whoever_analyzes_the_journal_is_not_told_to():
    with Story(content=False).told() as s:
        s.call("a long page of text", "a long")
        s.end()
    assert "record with `content` on" in reasons() and "analyze the journal" not in reasons()


def test_whoever_records_through_the_proxy_is_not_told_to(model):
    assert cli("run", "--upstream", model.openai_url, "--", sys.executable, "-c", "pass").returncode == 0
    text = " ".join(cli("analyze").stdout.split())
    assert "no request came through the proxy" in text and "--upstream" not in text
