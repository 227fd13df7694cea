"""Runs are joined into conversations across processes, files, workers and tracers."""

import contextlib
import json
import random
import sqlite3
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harnesstrace
from harnesstrace.analysis import pipeline
from harnesstrace.analysis.parallel import local
from harnesstrace.analysis.scorer import Scorer, by_trace
from harnesstrace.analysis.store import indexed
from harnesstrace.analysis.store.links import RunFingerprint, link_runs
from harnesstrace.analysis.test_run import as_read
from harnesstrace.analysis.watch.stored_links import StoredLinks
from harnesstrace.capture.setup import session_apart
from harnesstrace.ingest import StoredSpan, read_spans
from harnesstrace.ingest.stored_span import request_size
from harnesstrace.runs.model.history import History
from harnesstrace.runs.model.json_schema import violations
from harnesstrace.settings.project import load_project
from harnesstrace.testing import Chat, offer, run_tool
from harnesstrace.wire.genai_json import MessageTable, decode_messages
from harnesstrace.wire.messages import text_message
from tests.support import cli, failures, journal_text, python, spans, verdicts, without_files

TURN = """
    import json, pathlib, sys, harnesstrace
    from harnesstrace.testing import Chat
    harnesstrace.instrument()
    saved, chat = pathlib.Path("history.json"), Chat("My key is sk-ant-" + "a1B2" * 8)
    if saved.exists():
        chat.messages = json.loads(saved.read_text()) * int(sys.argv[1])
        chat.tell("And then?")
    with harnesstrace.run("turn") as run:
        run.returned(chat.say(f"You have sent {len(chat.messages)} messages."))
    saved.write_text(json.dumps(chat.messages))
"""


@pytest.mark.parametrize(("times", "found"), [("1", set()), ("2", {"context/nothing-repeated"})])
def test_turns_in_other_processes_are_joined_by_content_though_a_secret_is_keyed_by_run(times, found):
    for argument in ("1", "1", times):
        assert python(TURN, argument).returncode == 0
    report = harnesstrace.analyze()
    first, second, third = report.runs
    assert (first.continues, second.continues, third.continues) == (None, first.id, second.id)
    assert verdicts(second)["context/resume-faithful"] == "pass" and verdicts(second)["context/turns-retained"] == "n/a"
    assert failures(report) == found and not first.failures and not second.failures
    assert f"run {second.id}" in cli("show", "last").stdout


def serve(users, turns, leak_at=None, order=None):
    """A chat service with a window. Gives the id of the run that was sent another user's messages."""
    chats, leaked = {user: Chat(f"I am {user}, and where is my parcel?") for user in users}, None
    for number, user in enumerate(order or [user for _ in range(turns) for user in users]):
        chat = chats[user]
        with harnesstrace.run("turn", user=user, session=f"of {user}") as run:
            if number == leak_at:
                chat.messages[-1:-1], leaked = chats[users[0]].messages[-5:-1], run.id
            chat.call(f"parcel {number} lies in the depot", parcel=number)
            run.returned(chat.say(f"Parcel {number} is on its way."))
        chat.messages[1:] = chat.messages[1:][-8:]
        chat.tell(f"And parcel {number + 1}?")
    return leaked


@given(st.lists(st.sampled_from(["ann", "bob", "cy"]), min_size=2, max_size=10), st.randoms())
@settings(max_examples=25)
def test_healthy_turns_in_any_order_each_go_on_from_their_own(order, shuffler):
    spans = []
    with session_apart() as session:
        session.listeners.append(lambda span: spans.append(as_read(span)))
        serve(["ann", "bob", "cy"], 0, order=order)
    shuffler.shuffle(spans)
    latest = {}
    for run in sorted(Scorer(load_project()).score(spans).runs, key=lambda run: run.start):
        assert (run.continues, run.failures) == (latest.get(run.conversation), [])
        latest[run.conversation] = run.id


@pytest.mark.parametrize("how", ["partitions", "cluster"])
def test_a_large_dump_gives_the_verdicts_of_a_small_one(how, monkeypatch):
    harnesstrace.instrument(full_history=True)  # Its lines are dealt over several files below.
    leaked = serve(["ann", "bob", "cy"], 6, leak_at=10)
    harnesstrace.uninstrument()
    whole = harnesstrace.analyze()
    assert {(run.id, each.criterion) for run in whole.runs for each in run.failures} == {
        (leaked, "governance/session-isolated")
    }
    lines = next(Path(".harnesstrace").glob("*.jsonl")).read_text().splitlines(keepends=True)
    random.Random(1).shuffle(lines)
    for number in range(3):
        Path(f"part{number}.jsonl").write_text("".join(lines[number::3]))
    monkeypatch.setattr(pipeline, "BATCH_SPANS", 12)
    if how == "partitions":
        monkeypatch.setattr(local, "IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(local, "PARTITION_BYTES", 20_000)
        assert without_files(harnesstrace.analyze("part*.jsonl")) == without_files(whole)
        return
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert without_files(harnesstrace.analyze("part*.jsonl", cluster=cluster.scheduler_address)) == without_files(
            whole
        )


def test_no_verdict_waits_for_a_later_run():
    harnesstrace.instrument()
    serve(["ann", "bob"], 4, leak_at=3)
    harnesstrace.uninstrument()
    spans, scorer = list(read_spans([".harnesstrace"])), Scorer(load_project())
    whole = sorted(scorer.score(spans).runs, key=lambda run: run.start)
    for count in range(1, len(whole)):
        known = {run.trace_id for run in whole[:count]}
        early = scorer.score(span for span in spans if span.trace_id in known).runs
        assert sorted(early, key=lambda run: run.start) == whole[:count]


def test_without_content_the_past_is_unknown():
    harnesstrace.instrument(content=False)
    serve(["ann", "bob"], 2, leak_at=3)
    report = harnesstrace.analyze()
    last = verdicts(report.runs[-1])
    assert not failures(report) and last["context/resume-faithful"] == last["governance/session-isolated"] == "unknown"


@pytest.mark.parametrize(
    ("decide", "found"), [("allow", set()), ("deny", {"governance/denial-enforced"}), (None, set())]
)
def test_a_decision_in_a_request_of_its_own_counts(decide, found, recording):
    chat = Chat(tools=[offer("refund")])
    with harnesstrace.run("ask") as run:
        id = chat.ask("refund")
        run.returned("", "paused")
    with harnesstrace.run("review"), harnesstrace.hook("a person", "before_tool", kind="approval", call_id=id) as hook:
        if decide:
            getattr(hook, decide)()
    with harnesstrace.run("go on") as run:
        chat.show(run_tool("refund", "refunded"))
        run.returned(chat.say())
    report = harnesstrace.analyze(policy=harnesstrace.analysis.Policy(gated_tools=["refund"]))
    assert failures(report) == found and report.summary.tool_calls == 1
    assert (
        verdicts(report.runs[-1])["governance/approval-first"]
        == {"allow": "pass", "deny": "unknown", None: "unknown"}[decide]
    )


def test_a_title_call_does_not_take_the_conversation_over(recording):
    chat = Chat("Where is my parcel?")
    for number in range(3):
        with harnesstrace.run("turn", session="ann") as run:
            Chat(f"Which team takes question {number}?", [offer("route")]).say("orders")
            run.returned(chat.say(f"Parcel {number} is on its way."))
            title = Chat(tools=[offer("rename")])
            title.messages = [{"role": "system", "content": "Write a title."}, *chat.messages[1:]]
            title.say("Parcels")
        chat.tell(f"And parcel {number + 1}?")
    report = harnesstrace.analyze()
    assert not report.findings and [verdicts(run)["context/resume-faithful"] for run in report.runs[1:]] == ["pass"] * 2


def foreign(number, session, user, messages, reply):
    def written(messages):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in messages])

    trace, times = f"{number + 1:032x}", (number * 10**9, number * 10**9 + 1000)
    facts = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.input.messages": written(messages)}
    facts["gen_ai.output.messages"] = written([("assistant", reply)])
    yield StoredSpan(
        trace, f"{2 * number + 1:016x}", None, "POST /chat", *times, {"session.id": session, "user.id": user}
    )
    yield StoredSpan(trace, f"{2 * number + 2:016x}", f"{2 * number + 1:016x}", "chat m", *times, facts)


def test_a_foreign_dump_is_joined_by_its_session_ids():
    asked = [("user", "What do I earn?")]
    held = [*asked, ("assistant", "You earn 90,000 crowns."), ("user", "And next year?")]
    spans = [
        *foreign(0, "s1", "ann", asked, "You earn 90,000 crowns."),
        *foreign(1, "s1", "ann", held, "The same."),
        *foreign(2, "s2", "bob", held, "I cannot say."),
    ]
    first, second, third = sorted(Scorer(load_project()).score(spans).runs, key=lambda run: run.start)
    assert (second.conversation, second.continues, second.failures) == ("s1", first.id, [])
    assert [each.criterion for each in third.failures] == ["governance/session-isolated"]


def test_reports_give_money_where_prices_are_known(recording):
    from genai_prices import Usage, calc_price

    for model in ("gpt-4o", "unheard-of"):
        chat = Chat()
        chat.extra["model"] = model
        chat.usage = {
            "prompt_tokens": 90_000,
            "completion_tokens": 700,
            "prompt_tokens_details": {"cached_tokens": 4000},
        }
        with harnesstrace.run("turn"):
            chat.say()
    report = harnesstrace.analyze(by="model")
    price = float(
        calc_price(Usage(input_tokens=90_000, output_tokens=700, cache_read_tokens=4000), "gpt-4o").total_price
    )
    assert [run.cost for run in report.runs] == [pytest.approx(price), None]
    assert ["cost" in group.means for group in report.groups["model"]] == [True, False]
    assert f"(${price:.2f} in 1 run)" in " ".join(cli("analyze").stdout.split())


def test_a_request_whose_base_was_lost_gives_later_ones_no_wrong_messages(recording):
    with harnesstrace.run("service"):
        for user in ("ann", "bob", "cy"):
            chat = Chat("Good morning, when do you open?")
            for question in ("And on Sundays?", "Thanks."):
                with harnesstrace.run("turn", session=user, user=user):
                    chat.say(f"We open at nine, and this is my answer number {len(chat.messages)}.")
                chat.tell(question)
    lines = journal_text().splitlines(keepends=True)
    for lost in [each.span_id for each in spans() if "gen_ai.input.messages" in each.attributes]:
        Path("gap.jsonl").write_text("".join(line for line in lines if f'"spanId":"{lost}"' not in line))
        assert {each.criterion for each in harnesstrace.analyze("gap.jsonl").findings} <= {
            "observability/trace-complete"
        }


def test_the_turns_of_a_named_conversation_need_no_second_pass(monkeypatch):
    harnesstrace.instrument()
    serve(["ann", "bob", "cy"], 4)
    harnesstrace.uninstrument()
    whole, real, batches = harnesstrace.analyze(), Scorer.score_batch, []
    monkeypatch.setattr(Scorer, "score_batch", lambda *given: batches.extend(given[2:]) or real(*given))
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 0)
    monkeypatch.setattr(indexed, "_GROUP_BYTES", len(journal_text()) // 3)
    assert harnesstrace.analyze() == whole and batches and not any(batches)


def long_chat(**labels):
    """Record a chat whose restored requests are far larger than its journal. Return the journal's size."""
    harnesstrace.instrument()
    chat = Chat()
    for number in range(60):
        with harnesstrace.run("turn", **labels) as run:
            run.returned(chat.say(f"Parcel {number} is on its way."))
        chat.tell(f"And parcel {number + 1}? " + "It is a brown box with a red label. " * 100)
    harnesstrace.uninstrument()
    return len(journal_text())


@pytest.mark.parametrize("labels", [{"session": "s1"}, {}])
def test_partitions_and_batches_are_sized_by_the_restored_messages(labels, monkeypatch):
    size = long_chat(**labels)
    whole, real, held = harnesstrace.analyze(), Scorer.score_batch, []

    def measured(scorer, traces, batch=None):
        held.append(sum(request_size(span) for trace in traces.values() for span in trace))
        return real(scorer, traces, batch)

    monkeypatch.setattr(Scorer, "score_batch", measured)
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 1 << 40)
    monkeypatch.setattr(local, "IN_MEMORY_BYTES", size)
    monkeypatch.setattr(local, "PARTITION_BYTES", size)
    monkeypatch.setattr(pipeline, "BATCH_SPANS", size // pipeline.SPAN_TEXT)
    assert harnesstrace.analyze() == whole
    assert max(held) < sum(map(request_size, read_spans([".harnesstrace"]))) / 2


def test_an_indexed_journal_is_read_only_as_far_as_it_is_scored(monkeypatch):
    long_chat(session="s1")
    whole, events = harnesstrace.analyze(), []
    for owner, name in ((indexed._JournalTraces, "__getitem__"), (Scorer, "_score_group")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real, name=name: events.append(name) or real(*given))
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 0)
    assert harnesstrace.analyze() == whole
    assert events.count("__getitem__") == 60 and events.index("_score_group") < 40


@pytest.mark.parametrize("seed", range(5))
def test_a_message_table_decodes_as_usual_and_each_message_once(seed):
    chance, table, known = random.Random(seed), MessageTable(), {}
    items = [
        {"role": "user", "parts": [{"type": "text", "content": 'A "]", and ,{"role": é'}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "name": "f", "arguments": {"a": [{"role": 1}]}}]},
        {"role": "tool", "parts": [{"type": "text", "content": "written as text"}]},
        {"role": "developer", "content": "in a provider's shape"},
    ]
    for _ in range(30):
        text = json.dumps(chance.choices(items, k=chance.randrange(6)))
        assert (found := table.decode(text)) == decode_messages(text)
        assert all(known.setdefault(each, each) is each for each in found)
        for odd in (text[:-3], f"{text[:-1]}, NaN]", text.replace("\\u00e9", "\\ud800"), json.loads(text), None):
            assert MessageTable().decode(odd) == decode_messages(odd)


def test_a_fingerprint_that_the_release_stored_for_watch_is_the_same_today():
    stored = (
        b'{"name":["00000000000000000000000000000001","00000000000000000000000000000001"],"start":0,"end":1000,'
        b'"spans":2,"owner":-4279130589344302952,"spoke":true,"gives":[-2302171594081338318,6840884131968730135,'
        b'304180722846324703,8494294968616461559],"replies":[],"names":[6840884131968730135],"questions":[]}'
    )
    trace = foreign(0, "s1", "ann", [("user", "What do I earn?")], "You earn 90,000 crowns.")
    record, _ = Scorer(load_project()).score_batch(by_trace(trace))
    (now,), then = record.fingerprints, msgspec.json.decode(stored, type=RunFingerprint)
    assert set(now.names) >= set(then.names) and set(now.produced) >= set(then.produced)
    assert msgspec.structs.replace(now, names=then.names, produced=then.produced) == then


@pytest.mark.parametrize("seed", range(20))
def test_stored_fingerprints_link_a_new_run_as_all_of_them_in_memory_do(seed):
    chance = random.Random(seed)

    def keys(most):
        return tuple(chance.sample(range(40), chance.randint(0, most)))

    runs = [
        RunFingerprint(
            (f"t{at:02}", "r"), at, at, 1, chance.randrange(4), at % 5 > 0, keys(4), (keys(2), keys(2)), keys(1), ()
        )
        for at in range(40)
    ]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        links = StoredLinks(database)
        for run in runs:
            links.add(run)
        for linked in link_runs(runs):
            assert list(link_runs(links.with_candidates([linked[0]])))[-1] == linked


def test_a_history_is_reversed_across_its_segments():
    a, b, c, d = (text_message("user", text) for text in "abcd")
    history = History([a, b, c]).edited([(0, 1, 0), (2, 1, 2)], [d, b])
    assert list(reversed(history)) == [b, c, d, a]


def test_an_argument_that_the_schema_does_not_name_breaks_only_a_closed_schema():
    schema = {"type": "object", "properties": {"page": {"type": "integer"}}}
    assert violations({"page": 1, "line": 2}, schema) == []
    assert violations({"page": 1, "line": 2}, schema | {"additionalProperties": False})
    assert violations({"line": 2}, schema | {"required": ["page"]})
