"""DBOS on SQLite, killed in the middle of a workflow and started again."""

from pathlib import Path

import pytest

import harnesstrace
from tests.hops.system import bookings, healthy_run, kill_the_next_route
from tests.support import failures, verdicts

pytestmark = pytest.mark.external


def kill_and_recover(system, start, **variables):
    kill_the_next_route()
    system.run("dbos_app", start, status=9, **variables)
    system.run("dbos_app", "recover", **variables)


def test_a_recovered_workflow_is_one_run_and_its_id_may_be_used_again(system):
    kill_and_recover(system, "start")
    assert (bookings(), healthy_run(model_calls=3).tool_calls) == (1, 2)
    Path("dbos.sqlite").unlink()
    system.run("dbos_app", "start")
    assert [(run.model_calls, run.failures) for run in harnesstrace.analyze().runs] == [(3, []), (3, [])]


def test_a_tool_that_is_no_step_books_twice(system):
    kill_and_recover(system, "start", BUG="not_a_step")
    assert (bookings(), failures()) == (2, {"lifecycle/effects-once"})


def test_a_recovered_workflow_stays_in_the_run_that_started_it(system):
    kill_and_recover(system, "start_in_a_run")
    (run,) = harnesstrace.analyze().runs
    assert (run.labels["user"], run.model_calls, run.tool_calls, run.failures) == ("ann", 3, 2, [])


def test_agents_in_steps_before_and_after_a_kill_are_kept_apart(system):
    kill_and_recover(system, "consult")
    assert verdicts(healthy_run(model_calls=2))["lifecycle/answer-faithful"] == "pass"
