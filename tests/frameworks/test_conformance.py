"""Every framework, through every scenario, with and without us."""

import importlib.util
import json
import re
import sys

import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture import session, setup
from harnesstrace.capture.sinks.for_backends import outgoing
from harnesstrace.ingest import StoredSpan
from harnesstrace.settings.project import load_project
from tests.frameworks import drivers
from tests.frameworks.expected import VIEWS, expected
from tests.frameworks.scenarios import SCENARIOS, play
from tests.support import ROOT, failures, false_findings, spans, verdicts

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.lengthy]
FRAMEWORKS = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in drivers.PACKAGES]
_VARIES = re.compile(
    r"(?:call|resp|msg|fc|chatcmpl)[_-]\w+|[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|0x[0-9a-f]+"
    r"|tool-result-[\w-]+|crewai[\w/.-]+\.txt|/tmp/[\w/.-]+"
)


def driver_of(framework):
    if not importlib.util.find_spec(drivers.PACKAGES[framework].partition(".")[0]):
        pytest.skip(f"{framework} is not in this environment: `make test-all` has one for each")
    return drivers.load(framework)


def observed(scenario, driver, model):
    result, invocations = play(scenario, driver, model)
    requests = [json.dumps(request.body) for request in model.requests]
    return [_VARIES.sub("…", str(each)) for each in (result, invocations, *requests)]


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_scenario(framework, name, model):
    driver, scenario = driver_of(framework), SCENARIOS[name]
    if scenario.options.mcp and not getattr(driver, "HAS_MCP", True):
        pytest.skip("this environment has no MCP adapter for it")
    alone = observed(scenario, driver, model)

    harnesstrace.instrument()
    state, exported = session.active, []

    def export(span):
        name, attributes = outgoing(span)
        times = span.start_time, span.end_time
        exported.append(StoredSpan(span.run.trace_id, span.id, span.parent_id, name, *times, attributes))

    state.listeners.append(export)
    recorded = observed(scenario, driver, model)
    assert not [point for library in setup.installed for point in library.missing]
    harnesstrace.uninstrument()

    assert recorded == alone
    report = harnesstrace.analyze()
    (run,) = report.runs
    assert failures(report) == expected(framework, name)
    assert report.summary.model_calls == len(model.requests)
    assert not any("crashed" in verdict.message for verdict in run.verdicts)
    assert false_findings() == {}

    (hidden,) = Scorer(load_project()).score(exported).runs
    full = verdicts(run)
    assert {
        each: (full[each], now) for each, now in verdicts(hidden).items() if now not in (full[each], "unknown")
    } == {}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_plain_run_has_the_views_that_the_docs_say(framework, model, recording):
    play(SCENARIOS["subagent"], driver_of(framework), model)
    harnesstrace.outcome(True)
    (run,) = harnesstrace.analyze().runs
    assert set(run.views) == VIEWS[framework]
    assert (run.outcome, run.harness_score, len(run.delegations)) == ("success", 100, 1)
    assert all(span.attributes[semconv.COMPONENT] in set(semconv.Component) for span in spans())
    row = next(line for line in (ROOT / "docs/frameworks.md").read_text().splitlines() if f"`{framework}`" in line)
    assert row.count(" yes ") == len(VIEWS[framework])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_uninstrument_restores_every_function(framework, model, recording):
    play(SCENARIOS["plain"], driver_of(framework), model)
    patched = [patch for library in setup.installed for patch in library._patched.values()]
    harnesstrace.uninstrument()
    assert len(patched) > 5 and drivers.PACKAGES[framework] in sys.modules
    assert not [name for owner, name, _, wrapper in patched if vars(owner).get(name) is wrapper]
