"""Logs are read whole, and nobody is blamed for what they leave out."""

import json
import os
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace.ingest import DumpError
from tests.ingest import logs
from tests.ingest.made_logs import Session, assistant, called, completion, failed, report_of, saved, traffic, user
from tests.ingest.test_logs import analyzed, counts
from tests.story import LOG
from tests.support import cli, verdicts

WEATHER = [user("Rain in Oslo?"), *called("weather", "Rain.", city="Oslo")]


@pytest.mark.parametrize("as_lines", [False, True])
def test_a_platforms_record_is_not_taken_for_the_messages_in_it(as_lines):
    rows = [each | {"input": json.loads(each["input"]).get("messages", {})} for each in logs.observations(LOG)]
    trace = {"id": "t", "input": [logs.QUESTION], "observations": rows}
    assert counts(report_of("rows.jsonl", rows) if as_lines else report_of("trace.json", trace)) == (1, 2, 1)


@pytest.mark.parametrize(
    "beside",
    [
        completion(assistant("Yes.")),
        {"response": completion(assistant("Yes."))},
        {"output": completion(assistant("Yes."))["choices"], "metrics": {"prompt_tokens": 30, "completion_tokens": 5}},
    ],
)
def test_the_reply_beside_a_request_is_read(beside):
    report = report_of("stored.json", {"messages": WEATHER} | beside)
    assert (counts(report), report.summary.tokens, report.notices) == ((1, 2, 1), 35, [])


def test_a_reply_of_an_unknown_form_gets_a_notice():
    (notice,) = report_of("stored.json", {"messages": WEATHER, "output": {"verdict": 7}}).notices
    assert "could not be read as messages (output)" in notice


def test_a_stream_of_pieces_is_refused_and_an_example_in_markdown_is_no_run():
    with pytest.raises(DumpError, match="stream of message pieces"):
        report_of("out.jsonl", [user("Hi"), *({**assistant(word), "delta": True} for word in ("Hel", "lo"))])
    with pytest.raises(DumpError, match="not a trace dump"):
        analyzed(f"# Format\n\n{json.dumps({'messages': WEATHER})}\n", "README.md")


def test_the_examples_in_a_folders_markdown_are_neither_runs_nor_broken_lines(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"messages": WEATHER}))
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat", "attributes": []}
    example = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    (tmp_path / "README.md").write_text(f'# Format\n\n{example}\n\n{{"messages": [...]}}\n')
    report = harnesstrace.analyze(tmp_path)
    (notice,) = report.notices
    assert "README.md" in notice and "Markdown" in notice
    assert report.summary.spans == harnesstrace.analyze(tmp_path / "run.json").summary.spans


def test_calls_in_text_are_counted():
    action = "<function=list>\n<parameter=path>src</parameter>\n</function>"
    messages = [{"role": "system", "content": f"Call a tool so:\n{action}"}, user("Look."), assistant(action)]
    assert counts(report_of("run.json", [*messages, user("OBSERVATION: a.py"), assistant("One file.")])) == (1, 2, 1)


def test_a_result_after_the_last_request_is_kept():
    (use,) = report_of("run.json", [user("Book it."), *called("book", "Error: sold out")]).profile.tools
    assert (use.errors, use.commonest_errors[0].example) == (1, "Error: sold out")


def test_a_log_passes_nothing_that_it_cannot_show():
    found = verdicts(analyzed(logs.mini(LOG)).runs[0])
    assert found["execution/no-orphans"] == found["observability/history-truthful"] == "unknown"


def test_unknown_tokens_and_times_are_not_zero():
    report = report_of("run.json", [*WEATHER, assistant("Yes.")], by="harness")
    assert (report.runs[0].tokens, report.runs[0].seconds, report.summary.tokens, report.summary.seconds) == (None,) * 4
    assert list(report.groups["harness"][0].means) == ["turns"]


@pytest.mark.parametrize("given", [5004, 5304])
def test_cache_writes_count_once_whether_or_not_the_input_holds_them(given):
    reply = completion(assistant("Yes."), prompt_tokens=given, cache_read_input_tokens=5000)
    reply["usage"]["cache_creation_input_tokens"] = 300
    assert report_of("stored.json", {"messages": [user("Well?")], "response": reply}).summary.tokens == 5309


def test_the_examples_in_a_prompt_are_no_history():
    rule, shots = {"role": "system", "content": "Translate."}, {"cat": "Katze", "dog": "Hund"}

    def exchange(word, *examples):
        history = [each for shot in examples for each in (user(f"Word: {shot}"), assistant(f"German: {shots[shot]}"))]
        return {"model": "m", "messages": [rule, *history, user(f"Word: {word}")]}, completion(
            assistant(f"German: {shots[word]}")
        )

    plan = [("cat",), ("dog",), ("cat", "dog"), ("dog", "dog"), ("cat", "dog"), ("cat", "cat"), ("dog", "cat")]
    assert not failed(traffic(*(exchange(*each) for each in plan)))


def test_a_request_that_only_loses_its_second_copies_has_lost_no_task():
    opening = [{"role": "system", "content": "You answer questions about towns."}, user("How large is Bergen?")]
    refusal = {"error": {"message": "No such route."}}
    report = traffic(*(({"model": "m", "messages": opening * n}, refusal) for n in (1, 2, 3, 1)), status=404)
    assert failed(report) <= {"context/nothing-repeated"}


def test_a_call_that_was_renamed_in_the_history_was_answered():
    def turn(role, **part):
        return {"role": role, "parts": [part]}

    question, given = turn("user", text="Add 2 and 3."), {"a": 2, "b": 3}
    later = [turn("model", functionCall={"name": "add", "args": given})]
    later += [turn("user", functionResponse={"name": "add", "response": {"sum": 5}})]
    report = traffic(
        (
            {"contents": [question]},
            {"candidates": [{"content": turn("model", functionCall={"name": "sum", "args": given})}]},
        ),
        ({"contents": [question, *later]}, {"candidates": [{"content": turn("model", text="5")}]}),
        url="https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent",
    )
    assert verdicts(report.runs[0])["tools/call-answered"] == "pass"


@pytest.mark.parametrize("user_asks", [False, True])
def test_a_try_that_the_user_asked_for_is_not_the_models_repeat(user_asks):
    session = Session()
    for _ in range(3):
        session.call("Bash", {"command": "make"}, "make: the disk is full", is_error=True)
        if user_asks:
            session.add("user", {"content": "I made room. Once more."})
    assert failed(session.reply("It fails.").report()) == (set() if user_asks else {"agent/recovers"})


@pytest.mark.parametrize("is_later", [False, True])
def test_only_a_claim_in_the_failures_own_turn_is_about_it(is_later):
    between = [assistant("I cannot refund it yet."), user("Thanks anyway.")] * is_later
    messages = [user("Refund it."), *called("refund", "Error: not delivered"), *between, assistant("All done!")]
    assert failed(report_of("run.json", messages)) == (set() if is_later else {"agent/claims-grounded"})


def rollout(thread, *payloads, **about):
    records = [("session_meta", {"id": thread, "session_id": "root", **about}), *payloads]
    rows = [{"ordinal": n, "type": kind, "payload": payload} for n, (kind, payload) in enumerate(records)]
    return saved(f"sessions/{thread}.jsonl", rows)


def item(kind, **fields):
    return "response_item", {"type": kind, **fields}


def test_a_free_form_call_is_not_malformed_because_a_search_has_loaded_tools():
    path = rollout(
        "root",
        item("message", **user("Patch it.")),
        item("tool_search_output", call_id="s", tools=[]),
        item("custom_tool_call", call_id="c", name="apply_patch", input="*** Begin Patch"),
        item("custom_tool_call_output", call_id="c", output="Done."),
        item("message", **assistant("Patched.")),
    )
    assert not failed(harnesstrace.analyze(path))


def test_a_forked_subagent_does_not_count_its_parents_history_again():
    asked = [item("message", **user("Go.")), item("function_call", call_id="c", name="spawn_agent", arguments="{}")]
    rollout("root", *asked, item("function_call_output", call_id="c", output='{"agent_id":"child"}'))
    own = [item("message", **user("Look.")), item("message", **assistant("Seen."))]
    rollout("child", *asked, *own, parent_thread_id="root", subagent_history_start_ordinal=3)
    report = harnesstrace.analyze("sessions")
    assert (counts(report), report.runs[0].prompt, report.runs[0].delegations[0].child) == ((1, 2, 1), "Go.", "child")


@pytest.mark.parametrize("path", ["conversation", "conversation/events/*.json"])
def test_a_folder_of_events_is_one_run_with_the_tokens_of_its_state(path):
    for number, event in enumerate(json.loads(logs.openhands_sdk(LOG))):
        saved(f"conversation/events/event-{number:05}-0123abcd.json", event | {"llm_response_id": f"r{number}"})
    used = [{"response_id": "r1", "prompt_tokens": 70, "completion_tokens": 7}]
    saved("conversation/base_state.json", {"stats": {"usage_to_metrics": {"agent": {"token_usages": used}}}})
    report = harnesstrace.analyze(path)
    assert (counts(report), report.summary.tokens, report.notices) == ((1, 2, 1), 77, [])


def test_an_event_file_may_hold_a_list_and_only_the_last_may_be_unfinished():
    saved("conversation/events/event-00000-0123abcd.json", json.loads(logs.openhands_sdk(LOG)))
    Path("conversation/events/event-00001-0123abcd.json").write_text('{"kind": "Mess')
    assert counts(harnesstrace.analyze("conversation")) == (1, 2, 1)
    saved("conversation/events/event-00002-0123abcd.json", {"kind": "PauseEvent"})
    assert "not valid JSON" in cli("analyze", "conversation").stderr


def test_a_run_is_titled_by_its_user_and_not_by_a_subagent_that_began_first():
    child = Session("Warmup").reply("Ready.")
    saved("logs/agent-1.jsonl", [each | {"isSidechain": True, "agentId": "1"} for each in child.records])
    Session().reply("Mended.", after=9).save()
    assert [run.prompt for run in harnesstrace.analyze("logs").runs] == ["Mend the build."]


def test_outcomes_attach_by_the_nearest_folder_that_a_row_names():
    trials = [{"trial_name": f"sort.{n}", "task_id": "sort", "is_resolved": n == 2} for n in (1, 2)]
    table = saved("job/results.json", {"results": [*trials, {"task_id": "zip", "is_resolved": True}]})
    for folder in ("sort/sort.1", "sort/sort.2", "zip", "other"):
        saved(f"job/{folder}/logs/run.json", [user(folder), assistant("Done.")])
    report = harnesstrace.analyze("job/**/run.json", outcomes=table)
    outcomes = {run.prompt: run.outcome for run in report.runs}
    assert outcomes == {"sort/sort.1": "failure", "sort/sort.2": "success", "zip": "success", "other": "unknown"}


def test_many_files_that_are_no_dumps_share_a_notice():
    Session().reply("Mended.").save()
    for number in range(9):
        saved(f"logs/notes-{number}.json", {"colour": number})
    (notice,) = harnesstrace.analyze("logs").notices
    assert notice.startswith(os.path.join("logs", "notes-0.json and 8 more files: not a trace dump"))
