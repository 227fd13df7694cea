"""`inject` and `job`, for a transport of the application's own."""

import asyncio
import contextlib
import contextvars
import json

import pytest

import harnesstrace
from harnesstrace.capture.hops.jobs import MOST_HOPS
from harnesstrace.testing import Chat, offer, run_tool
from tests.support import KEY, failures, journal_text, python, spans, verdicts

ADVICE = f"Timber needs form T2 and a plant health check at the port of entry. The portal's key is {KEY}."
EXPERT = f"""
    import json, sys
    import harnesstrace
    from harnesstrace.testing import Chat

    harnesstrace.instrument(content=json.loads(sys.argv[2]))
    with harnesstrace.job(json.loads(sys.argv[1]), name="consult"), harnesstrace.run("expert") as run:
        run.returned(answer := Chat("Forms for timber?").say({ADVICE!r}))
    print(answer, end="")
"""


def elsewhere(function, *arguments):
    return contextvars.Context().run(function, *arguments)


def consult(cut=None, content=True):
    harnesstrace.instrument(content=content, find_tools=False)

    @harnesstrace.tool
    def ask_expert():
        return python(EXPERT, json.dumps(harnesstrace.inject()), json.dumps(content), check=True).stdout[:cut]

    with harnesstrace.run("desk", user="ann") as run:
        chat = Chat(tools=[offer("ask_expert")])
        chat.ask("ask_expert", {})
        chat.show(ask_expert())
        run.returned(chat.say())
    (run,) = harnesstrace.analyze().runs
    assert run.model_calls == 3
    assert len({span.attributes["harness.label.user"] for span in (*spans("job"), spans("run")[0])}) == 1
    assert KEY not in journal_text()
    return run


def test_an_agent_in_another_process_is_a_child():
    run = consult()
    assert (run.failures, run.differences, verdicts(run)["lifecycle/child-result-delivered"]) == ([], [], "pass")


def test_a_cut_in_its_answer_is_found():
    consult(cut=20)
    assert failures() == {"lifecycle/child-result-delivered"}


def test_with_content_off_the_keys_of_two_processes_raise_no_alarm():
    run = consult(content=False)
    assert (run.failures, run.differences) == ([], [])


def deliver(headers, id, tool):
    with harnesstrace.job(headers, id=id), harnesstrace.run("worker") as run:
        chat = Chat("Refund order A-1", tools=[offer(tool)])
        chat.ask(tool, {"order": "A-1"})
        chat.show(run_tool(tool, "done for A-1", order="A-1"))
        run.returned(chat.say())


@pytest.mark.parametrize("sent_by_a_run", [True, False])
@pytest.mark.parametrize(
    ("ids", "tool", "verdict"),
    [((7, 7), "issue_refund", "fail"), ((7, 7), "get_order", "unknown"), ((7, 8), "issue_refund", "n/a")],
)
def test_a_job_that_is_delivered_again_may_not_repeat_a_change(recording, sent_by_a_run, ids, tool, verdict):
    with harnesstrace.run("request") if sent_by_a_run else contextlib.nullcontext():
        headers = harnesstrace.inject()
    for id in ids:
        elsewhere(deliver, headers, id, tool)
    assert verdicts()["lifecycle/effects-once"] == verdict


def test_a_job_that_enqueues_itself_leaves_the_run_at_last(recording):
    def work(headers):
        with harnesstrace.job(headers):
            harnesstrace.check("polled", True)
            return harnesstrace.inject()

    with harnesstrace.run("poller"):
        sent = [harnesstrace.inject()]
    while sent[-1]:
        sent.append(elsewhere(work, sent[-1]))
    assert len(spans("job")) == MOST_HOPS


def test_a_job_in_which_nothing_happens_writes_nothing(recording):
    async def work(headers):
        async with harnesstrace.job(headers, name="thumbnail"):
            return harnesstrace.inject()

    with harnesstrace.run("request", user="ann"):
        headers = harnesstrace.inject({"priority": "high"})
    onward = elsewhere(asyncio.run, work(headers))
    assert (headers["priority"], onward["traceparent"], spans("job")) == ("high", headers["traceparent"], [])


def test_labels_travel_only_when_wanted_and_without_secrets(recording):
    with harnesstrace.run("request", user="ann", note=KEY):
        assert "baggage" not in harnesstrace.inject(labels=False)
        assert "user=ann" in (baggage := harnesstrace.inject()["baggage"])
    assert KEY not in baggage


@pytest.mark.parametrize("is_recording", [True, False])
@pytest.mark.parametrize("headers", [None, {}, {"tracestate": "harnesstrace=nonsense"}, "no mapping"])
def test_the_work_is_done_and_its_error_passes_whatever_arrives(monkeypatch, is_recording, headers):
    monkeypatch.delenv("HARNESSTRACE_STRICT")
    if is_recording:
        harnesstrace.instrument()
    with pytest.raises(KeyError), harnesstrace.job(headers):
        assert harnesstrace.inject() == {}
        raise KeyError
