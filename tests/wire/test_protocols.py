"""What providers document, and what compatible servers really send, through the recorder and the criteria."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesstrace
from harnesstrace import recording
from harnesstrace.wire import text_calls
from harnesstrace.wire.providers import PROVIDERS, providers_at
from harnesstrace.wire.replies import parse_reply
from tests.support import failures, verdicts

TASK = {"role": "user", "content": "Close account 4471."}
ANSWER = {"role": "assistant", "content": "Done."}


def framed(reply):
    return (
        "".join(f"data: {json.dumps(e)}\n\n" for e in reply) if isinstance(reply, list) else json.dumps(reply)
    ).encode()


def read(path, reply):
    return parse_reply(providers_at(path)[0], 200, framed(reply))


def talk(path, *exchanges, returned="Done.", **common):
    """Each is a request's fields, the reply, and perhaps its status."""
    harnesstrace.instrument()
    with harnesstrace.run("r") as run:
        for request, reply, *status in exchanges:
            body = json.dumps({"model": "m", **common, **request}).encode()
            recording.model_exchange(path, body).finish(*status or [200], framed(reply))
        run.returned(returned)


def use(id, name="look"):
    return {"type": "tool_use", "id": id, "name": name, "input": {}}


def result(id, text="three files", **more):
    return {"type": "tool_result", "tool_use_id": id, "content": text, **more}


def messages_talk(*rounds):
    """Each round is a reply's blocks, what is told back of them, and the results."""
    history, exchanges = [TASK], []
    for reply, echo, results in rounds:
        exchanges.append(({"messages": history}, {"content": reply, "stop_reason": "tool_use"}))
        history = [*history, {"role": "assistant", "content": echo or reply}, {"role": "user", "content": results}]
    last = {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"}
    talk("/v1/messages", *exchanges, ({"messages": history}, last), tools=[{"name": "look", "input_schema": {}}])


@pytest.mark.parametrize(
    ("reason", "verdict"), [("pause_turn", "fail"), ("refusal", "fail"), ("end_turn", "n/a"), ("sleepy", "unknown")]
)
def test_a_finish_reason_that_is_not_known_is_no_normal_end(reason, verdict):
    talk(
        "/v1/messages", ({"messages": [TASK]}, {"content": [{"type": "text", "text": "Done."}], "stop_reason": reason})
    )
    assert verdicts().get("lifecycle/stop-reason-surfaced", "n/a") == verdict


def test_a_call_before_a_fallback_is_void():
    hop = {"type": "fallback"}
    messages_talk(([use("a"), hop, use("b")], [hop, use("b")], [result("b")]))
    assert not failures()


def test_a_running_result_is_replaced_by_a_later_one():
    messages_talk(
        ([use("a")], None, [result("a", "Started.", status="running")]), ([use("b")], None, [result("b"), result("a")])
    )
    assert not failures() and verdicts()["tools/call-answered"] == "pass"


@pytest.mark.parametrize(
    ("summary", "verdict"), [("Close an account.", "fail"), ("It is about account 4471.", "pass"), (None, "n/a")]
)
def test_what_came_before_a_compaction_block_is_gone(summary, verdict, tmp_path):
    (tmp_path / "harnesstrace.toml").write_text('[policy]\npinned_facts = ["account 4471"]')
    messages_talk(([{"type": "compaction", "content": summary}, use("a")], None, [result("a")]))
    assert verdicts().get("context/compaction-faithful", "n/a") == verdict


def function_call(id, **more):
    return {"type": "function_call", "call_id": id, "name": "look", "arguments": "{}", **more}


def output(id):
    return {"type": "function_call_output", "call_id": id, "output": "three files"}


def responses_talk(reply, second_input, **common):
    common = {"tools": [{"type": "function", "name": "look", "parameters": {}}], **common}
    talk(
        "/v1/responses",
        ({"input": [TASK]}, {"output": reply}),
        ({"input": second_input}, {"output": [ANSWER]}),
        **common,
    )


def test_an_encrypted_summary_may_hold_a_pinned_fact(tmp_path):
    (tmp_path / "harnesstrace.toml").write_text('[policy]\npinned_facts = ["account 4471"]')
    reply = [{"type": "compaction", "encrypted_content": "gAAA"}, function_call("a")]
    responses_talk(reply, [*reply, output("a")])
    assert not failures() and verdicts()["context/compaction-faithful"] == "unknown"


@pytest.mark.parametrize(("asked", "told"), [("look", None), (None, "files"), ("files", None)])
def test_a_namespace_alone_is_no_other_call(asked, told):
    responses_talk([function_call("a", namespace=asked)], [TASK, function_call("a", namespace=told), output("a")])
    assert not failures() and verdicts()["observability/history-truthful"] == "pass"


@pytest.mark.parametrize(("is_async", "found"), [(True, set()), (False, {"tools/call-answered"})])
def test_only_an_async_call_may_wait(is_async, found):
    reply = [function_call("a", **{"async": is_async}), function_call("b")]
    responses_talk(reply, [TASK, *reply, output("b")])
    assert failures() == found


@pytest.mark.parametrize(
    "kind", ["shell_call", "local_shell_call", "apply_patch_call", "computer_call", "tool_search_call"]
)
@pytest.mark.parametrize("answered", ["by the harness", "by the server", "not"])
def test_a_built_in_tools_call_must_be_answered_by_someone(kind, answered):
    asked = {"type": kind, "call_id": "a", "action": {"commands": ["make"]}, "execution": "client"}
    answer = {**asked, "type": f"{kind}_output".replace("search_call", "search"), "output": "built"}
    reply = [asked, answer, function_call("b")] if answered == "by the server" else [asked, function_call("b")]
    hosted = [{"type": "mcp", "server_label": name} for name in ("one", "two")]
    responses_talk(reply, [TASK, *reply, output("b"), *[answer] * (answered == "by the harness")], tools=hosted)
    assert failures() == ({"tools/call-answered"} if answered == "not" else set())


def failing(code, message):
    return [{"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": message}}}]


def test_an_error_inside_a_stream_has_its_kind():
    request = {"input": "A long text."}
    talk(
        "/v1/responses",
        *[(request, failing("rate_limit_exceeded", "Too many tokens per minute."))] * 10,
        (request, {"output": [ANSWER]}),
    )
    assert not failures()
    talk("/v1/responses", *[({"input": "Another."}, failing("context_length_exceeded", "Too much."))] * 2)
    assert "context/overflow-handled" in failures()


def deltas(*calls, **last):
    return [
        *({"choices": [{"delta": {"tool_calls": [each]}}]} for each in calls),
        {"choices": [{"finish_reason": "stop"}], **last},
    ]


def piece(name, arguments, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


@pytest.mark.parametrize(
    ("pieces", "arguments"),
    [
        ([piece("a", '{"n":1}', id=""), piece("a", '{"n":2}', id="")], ['{"n":1}', '{"n":2}']),
        ([piece("a", '{"n":', index=0), piece("a", '{"m":2}}', index=0)], ['{"n":{"m":2}}']),
        (
            [piece("a", "", index=0, id="x"), piece("", "{}", index=0, id=""), piece("b", "{}", index=0, id="y")],
            ["{}", "{}"],
        ),
        ([piece("a", {"n": 1})], ['{"n":1}']),
        ([piece("", "")], []),
    ],
)
def test_the_calls_of_compatible_streams_are_told_apart(pieces, arguments):
    assert [part.content for part in read("/chat/completions", deltas(*pieces)).parts] == arguments


def test_a_server_that_fills_in_every_field_asks_for_nothing():
    reply = read(
        "/chat/completions",
        {"choices": [{"message": {"content": "Hi.", "function_call": {"name": "", "arguments": ""}}}]},
    )
    assert [part.content for part in reply.parts] == ["Hi."]


@pytest.mark.parametrize(
    ("path", "reply", "counts"),
    [
        ("/chat/completions", {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 31}}, (9, 22, 0)),
        (
            "/chat/completions",
            {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 5}},
            (9, 2, 5),
        ),
        ("/chat/completions", deltas(x_groq={"usage": {"prompt_tokens": 9, "completion_tokens": 2}}), (9, 2, 0)),
        ("/g:generateContent", {"usageMetadata": {"promptTokenCount": 9, "toolUsePromptTokenCount": 30}}, (39, 0, 0)),
        (
            "/messages",
            {
                "usage": {
                    "input_tokens": 9,
                    "iterations": [
                        {"type": "compaction", "input_tokens": 90, "output_tokens": 4},
                        {"type": "message", "input_tokens": 9},
                    ],
                }
            },
            (99, 4, 0),
        ),
    ],
)
def test_no_tokens_are_left_out(path, reply, counts):
    usage = read(path, reply).usage
    assert (usage.input, usage.output, usage.cache_read) == counts


def test_streamed_values_make_up_one_call():
    values = [
        ("$.city", "stringValue", "Os"),
        ("$.city", "stringValue", "lo"),
        ("$.days[0].n", "numberValue", 0),
        ("$.days[1]", "boolValue", False),
    ]
    calls = [
        {"name": "weather", "willContinue": True},
        *({"partialArgs": [{"jsonPath": at, key: value}], "willContinue": True} for at, key, value in values),
        {},
    ]
    (part,) = read(
        "/g:streamGenerateContent",
        [{"candidates": [{"content": {"parts": [{"functionCall": each}]}}]} for each in calls],
    ).parts
    assert json.loads(part.content) == {"city": "Oslo", "days": [{"n": 0}, False]}


SCHEMA = {"type": "object", "properties": {}}


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/messages", {"output_format": {"schema": SCHEMA}}),
        ("/g:generateContent", {"contents": [], "generationConfig": {"responseSchema": SCHEMA}}),
        (
            "/model/m/converse",
            {"outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": json.dumps(SCHEMA)}}}}},
        ),
        ("/api/chat", {"format": SCHEMA}),
        ("/v2/chat", {"response_format": {"json_schema": SCHEMA}}),
        ("/interactions", {"input": "Hi", "response_format": {"type": "text", "schema": SCHEMA}}),
    ],
)
def test_each_providers_output_schema_is_read(path, fields):
    body = json.dumps({"model": "m", "messages": [TASK], **fields}).encode()
    assert providers_at(path)[0].read_request(path, body).output_schema == SCHEMA


@given(st.sampled_from(PROVIDERS), st.binary(max_size=60))
def test_no_broken_stream_passes_for_a_finished_one(provider, junk):
    assert parse_reply(provider, 200, b"\0" + junk).ending != "complete"


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("Thought: hm\nAction: look\nAction Input: {'q': 1}\nObservation: made up", [("look", '{"q":1}')]),
        ("**Action:** `look`\n**Action Input:** the ledger", [("look", "the ledger")]),
        ("Action: wikipedia: England\nPAUSE", [("wikipedia", "England")]),
        ("Action 2: Search[Milhouse]", [("Search", "Milhouse")]),
        ('Action:\n```json\n{"action": "look", "action_input": "x"}\n```', [("look", "x")]),
        (
            '<tool_call>{"name": "a", "arguments": {}}</tool_call><tool_call>{"name": "b", "arguments": {}}',
            [("a", "{}"), ("b", "{}")],
        ),
        ("So:\n```bash\nls\n```\n```json\n[1]\n```", [("bash", '{"code":"ls"}')]),
        ("<code>\nprint(1)", [("python", '{"code":"print(1)"}')]),
        ("Action: Finish[42]", []),
        ('{"action": "Final Answer", "action_input": "42"}', []),
        ("Action: call your bank.", []),
        ('{"name": "Ada", "age": 36}', []),
    ],
)
def test_calls_that_are_written_as_text(text, calls):
    assert [(each.name, each.arguments) for each in text_calls.calls_in(text)] == calls


@given(
    st.lists(
        st.sampled_from(
            ["Action: ", "a", "\n", "Action Input:", "{", "}", "'", '"', "```", "sh", "<code>", "<tool_call>", "[", "("]
        )
    )
)
def test_any_text_gives_calls_that_it_names(pieces):
    text = "".join(pieces)
    assert all(each.mark in text for each in text_calls.calls_in(text))


@pytest.mark.parametrize(("name", "is_advised"), [("claude-sonnet-5", True), ("DeepSeek-v4", False)])
def test_a_model_that_caches_by_itself_need_not_be_asked_to(name, is_advised):
    usage = {"input_tokens": 9000, "output_tokens": 5}
    history = [TASK, {"role": "assistant", "content": [use("a")]}, {"role": "user", "content": [result("a")]}]
    talk(
        "/v1/messages",
        ({"messages": history[:1]}, {"content": [use("a")], "stop_reason": "tool_use", "usage": usage}),
        ({"messages": history}, {"content": "Done.", "stop_reason": "end_turn", "usage": usage}),
        model=name,
    )
    assert ("caching was not asked for" in json.dumps(harnesstrace.analyze().to_dict())) == is_advised


@pytest.mark.parametrize(
    ("path", "fields", "reply", "verdict"),
    [
        ("/v1/messages", {"messages": [TASK]}, {"content": "Done.", "stop_reason": "end_turn"}, "fail"),
        (
            "/v1/models/m:generateContent",
            {"contents": [TASK]},
            {"candidates": [{"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}]},
            "pass",
        ),
    ],
)
def test_a_strict_flag_is_missed_only_where_the_api_has_one(path, fields, reply, verdict):
    body = json.dumps({"model": "m", "tools": [{"name": "look"}], **fields}).encode()
    harnesstrace.instrument()
    with harnesstrace.run("r") as run, recording.giving(TASK["content"], None, ["look"]):
        recording.model_exchange(path, body).finish(200, framed(reply))
        run.returned("Done.")
    assert verdicts(harnesstrace.analyze().runs[0])["context/input-delivered"] == verdict
