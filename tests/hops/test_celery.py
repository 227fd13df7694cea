"""Celery on Redis, with a worker that forks."""

import pytest

import harnesstrace
from harnesstrace import semconv
from tests.hops.system import bookings, false_findings_in_parts, healthy_run, kill_the_next_route, running
from tests.support import failures, free_port, spans, tool_at, verdicts

pytestmark = pytest.mark.external


@pytest.fixture
def queue(system):
    port, server = free_port(), tool_at("servers/bin/redis-server")
    system.enter_context(running(server, "--bind", "127.0.0.1", "--port", port, "--save", "", port=port))
    system.variables["REDIS"] = f"redis://127.0.0.1:{port}"
    return system


@pytest.mark.parametrize("own_tracer", ["", "yes"])
def test_an_agent_in_a_task_that_a_tool_waits_for_is_a_child(queue, own_tracer):
    queue.worker("celery_app", "worker", OWN_TRACER=own_tracer)
    queue.run("celery_app", "ask", OWN_TRACER=own_tracer)
    assert verdicts(healthy_run(model_calls=3))["lifecycle/child-result-delivered"] == "pass"
    (job,) = spans("job")  # The task that only adds leaves no span.
    assert job.attributes[semconv.LABEL_PREFIX + "user"] == "ann"
    queue.run("celery_app", "ask", OWN_TRACER=own_tracer, BUG="returns_nothing")
    assert failures() == {"lifecycle/child-result-delivered"}


def test_a_task_that_nobody_waits_for_is_in_the_run_and_owes_no_result(queue):
    queue.worker("celery_app", "worker")
    queue.run("celery_app", "ask_and_leave")
    assert verdicts(healthy_run(model_calls=3)).get("lifecycle/child-result-delivered") in (None, "n/a")


def test_a_task_whose_worker_was_killed_goes_on_with_the_killed_run(queue):
    queue.worker("celery_app", "worker")
    kill_the_next_route()
    queue.run("celery_app", "redeliver")
    killed, second = harnesstrace.analyze().runs
    assert (bookings(), second.continues, failures()) == (1, killed.id, set())
    kill_the_next_route()
    queue.run("celery_app", "redeliver", BUG="saved_only_at_exit")
    killed, second = harnesstrace.analyze().runs[2:]
    assert (bookings(), second.continues) == (3, killed.id)
    assert verdicts(second)["lifecycle/effects-once"] == "fail"


def test_both_deliveries_of_a_task_that_a_run_sent_are_in_that_run(queue):
    queue.worker("celery_app", "worker")
    kill_the_next_route()
    queue.run("celery_app", "redeliver_in_a_run")
    assert bookings() == 1
    healthy_run(model_calls=3)
    kill_the_next_route()
    queue.run("celery_app", "redeliver_in_a_run", BUG="saved_only_at_exit")
    assert bookings() == 3
    assert verdicts()["lifecycle/effects-once"] == "fail"
    assert all("lifecycle/effects-once" in found for found in false_findings_in_parts().values())
