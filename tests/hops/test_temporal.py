"""Temporal's development server, with workflows in the sandbox."""

import os
import uuid

import pytest

import harnesstrace
from tests.hops.system import bookings, healthy_run, kill_the_next_route, running
from tests.support import failures, free_port, journal_text, spans, tool_at, verdicts

pytestmark = [pytest.mark.external, pytest.mark.xdist_group("temporal")]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    port, home = free_port(), tmp_path_factory.mktemp("temporal")
    command = tool_at("servers/bin/temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port
    with running(*command, port=port, cwd=home, env={"HOME": str(home), "PATH": os.defpath}):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def temporal(system, address):
    system.variables |= {"TEMPORAL": address, "QUEUE": str(uuid.uuid4())}
    return system


@pytest.mark.parametrize(
    ("cached", "start", "workflow"),
    [("10", "start", "Dispatch"), ("0", "start", "DispatchInARun"), ("0", "start_in_a_run", "Dispatch")],
)
def test_a_workflow_is_one_run_however_often_it_is_replayed(temporal, cached, start, workflow):
    temporal.worker("temporal_app", "work", cached)
    temporal.run("temporal_app", "start", "NoAgent")
    assert not os.path.exists(".harnesstrace/0-work")
    temporal.run("temporal_app", start, workflow)
    run = healthy_run(model_calls=3)
    assert (bookings(), run.tool_calls, verdicts(run)["tools/result-faithful"]) == (1, 2, "pass")
    assert len(journal_text(".harnesstrace/0-work").splitlines()) <= 2 * len(spans())


def test_another_worker_takes_over_from_a_killed_one(temporal):
    first = temporal.worker("temporal_app", "work", "10")
    kill_the_next_route()
    client = temporal.start("temporal_app", "start", "Dispatch")
    assert first.wait(120) == 9
    temporal.worker("temporal_app", "work", "10")
    assert client.wait(120) == 0
    assert (bookings(), healthy_run(model_calls=3).tool_calls) == (1, 2)


def test_an_activity_that_is_retried_with_the_whole_agent_in_it_books_twice(temporal):
    temporal.worker("temporal_app", "work", "10", BUG="fails_at_the_end")
    temporal.run("temporal_app", "start", "AgentInOneActivity")
    assert (bookings(), len(harnesstrace.analyze().runs), failures()) == (2, 1, {"lifecycle/effects-once"})
