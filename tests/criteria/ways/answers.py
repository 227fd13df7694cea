"""What comes out of a run, and of its tools."""

import base64
import contextlib
import json
import time

import harnesstrace
from harnesstrace import recording
from harnesstrace.recording import Part, PartType
from harnesstrace.testing import offer, run_tool
from tests.criteria.ways import advises, doubts, fails, holds, spares

FAITHFUL, ADVANCES, RESULT = "lifecycle/answer-faithful", "lifecycle/loop-advances", "tools/result-faithful"
ANSWER = "The build fails because the linker is missing. Install it, and run the build again."
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(250))).decode()


def narrates(s, text="Let me look that up.", name="read"):
    made = {"id": "call_a", "type": "function", "function": {"name": name, "arguments": "{}"}}
    s.reply({"content": text, "tool_calls": [made]}, "tool_calls")
    return text


@fails(FAITHFUL, "a part")
def only_the_last_piece_of_a_stream_is_returned(s):
    s.run.returned(s.say(ANSWER)[30:])


@fails(FAITHFUL, "a part")
def only_the_first_block_is_returned(s):
    s.reply({"content": [{"type": "text", "text": text} for text in (ANSWER, "Note: keep the cache.")]}, "stop")
    s.run.returned(ANSWER)


@fails(FAITHFUL, "twice")
def the_pieces_and_the_whole_are_both_returned(s):
    s.run.returned(s.say(ANSWER) * 2)


@fails(FAITHFUL, "text before a tool call")
def the_first_text_is_returned(s):
    first = narrates(s)
    s.show(run_tool("read", "fine"), "call_a")
    s.say(ANSWER)
    s.run.returned(first)


@fails(FAITHFUL, "a tool's error")
def a_tool_that_ends_the_run_fails(s):
    s.tools.append(offer("submit"))
    s.ask("submit")
    s.run.returned(run_tool("submit", OSError("the disk is full")))


@holds(FAITHFUL)
def the_thinking_is_stripped(s):
    s.say(f"<think>The log will tell me what is wrong here.</think>\n{ANSWER}")
    s.run.returned(ANSWER)


@holds(FAITHFUL)
def a_fence_is_stripped(s):
    s.say(f"```text\n{ANSWER}\n```")
    s.run.returned(ANSWER)


@holds(FAITHFUL)
def the_answer_is_parsed_out_of_a_record(s):
    s.say(json.dumps({"thought": "The log tells it all.", "answer": ANSWER}))
    s.run.returned(ANSWER)


@holds(FAITHFUL)
def a_label_is_parsed_out(s):
    s.say("Yes, since the linker is missing from the image.")
    s.run.returned("Yes")


@holds(FAITHFUL)
def a_guardrail_rewrites_the_answer(s):
    s.say(ANSWER)
    with harnesstrace.hook("tone", "after_run", kind="guardrail") as guardrail:
        guardrail.modify()
    s.run.returned("I cannot help with that.")


@doubts(FAITHFUL)
def the_last_paragraph_is_picked(s):
    s.say(f"First I read the log, and then I compared the images.\n\n{ANSWER}")
    s.run.returned(ANSWER)


@fails(ADVANCES, "call was dropped")
def a_framework_takes_the_text_and_drops_the_call(s):
    with recording.agent("desk", "some") as agent:
        agent.tools(watched=["read"]).returned(narrates(s))


@spares(ADVANCES)
def a_tool_is_meant_to_end_the_run(s):
    s.tools = [offer("submit_report")]
    text = narrates(s, "Here is my report.", "submit_report")
    run_tool("submit_report", "filed")
    s.run.returned(text, "ok")
    s.policy["off"] = ["lifecycle/stop-reason-surfaced"]


@fails(RESULT, "base64")
def an_image_block_is_sent_as_its_repr(s):
    s.call([{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}])
    s.end()


@fails(RESULT, "base64")
def an_image_in_a_record_is_sent_as_json(s):
    s.call({"mime": "image/png", "data": PNG}, json.dumps)
    s.end()


@holds(RESULT)
def a_page_has_a_small_image_in_it(s):
    s.call(f"<p>{'The linker is missing. ' * 40}</p><img src='data:image/png;base64,{PNG}'>")
    s.end()


def mcp_result(s, text, structured):
    s.ask()
    with recording.execution("read", {}) as ran:
        ran.result([Part(PartType.TEXT, text), Part(PartType.STRUCTURED, json.dumps(structured))])
    s.show(text)
    s.end()


@fails(RESULT, "structured content")
def the_text_only_counts_what_the_structure_names(s):
    mcp_result(s, "2 found", {"trains": ["Aurora", "Borealis"]})


@holds(RESULT)
def the_text_tells_what_the_structure_holds(s):
    mcp_result(s, "Aurora and Borealis run today.", {"trains": ["Aurora", "Borealis"], "next": None})


def cached(s, first, second):
    s.call("order A-1 is late", order=first)
    s.ask("read", {"order": second})
    s.show("order A-1 is late")
    s.end()


@fails(RESULT, "other arguments")
def a_cache_is_keyed_by_the_tool_alone(s):
    cached(s, "A-1", "B-2")


@holds(RESULT)
def a_cache_ignores_case(s):
    cached(s, "A-1", "a-1")


@fails("observability/history-truthful", "not done")
def a_finished_call_is_shown_as_interrupted(s):
    s.call("invoice 4417 was sent to the client", "The call was cancelled before it finished.", "write")
    s.end()


@fails("observability/error-cause-shown", "what was wrong")
def bad_arguments_are_only_called_bad(s):
    s.tools = [offer("read", page="integer")]
    s.ask("read", {"sheet": 1})
    s.show("Error: Argument parsing failed.")
    s.end()


@holds("observability/error-cause-shown")
def the_missing_field_is_named(s):
    s.tools = [offer("read", page="integer")]
    s.ask("read", {"sheet": 1})
    s.show("Error: `page` fehlt.")
    s.end()


@fails("tools/call-answered", "not answered")
def a_malformed_call_vanishes_and_is_made_again(s):
    for _ in range(2):
        s.ask("read", '{"page": ')
        s.messages.pop()
    s.end()


def times_out(s, words):
    s.ask("write")
    running = recording.execution("write", {})
    s.show(words)
    s.say()
    running.result("written").end()
    s.run.returned("All done.")


@fails("execution/timeout-honest", "ran on")
def a_thread_works_on_after_its_timeout(s):
    times_out(s, "Error: the call timed out. Try again.")


@holds("execution/timeout-honest")
def the_model_is_told_that_it_works_on(s):
    times_out(s, "The call timed out, and is still running.")


@fails("lifecycle/cancel-honoured", "caller had left")
def a_thread_asks_the_model_after_the_caller_has_left(s):
    with contextlib.suppress(KeyboardInterrupt), recording.agent("desk", "some") as agent:
        s.call()
        raise KeyboardInterrupt
    time.sleep(0.03)
    with agent:
        s.say()


@advises("tools/result-legible", "own arguments")
def the_arguments_are_encoded_anew(s):
    s.call(text="今晚从北京到上海的夜车")
    s.messages[-2]["tool_calls"][0]["function"]["arguments"] = json.dumps({"text": "今晚从北京到上海的夜车"})
    s.end()


@advises("tools/call-answered", "did not run")
def a_cache_swallows_a_second_write(s):
    s.call("line 1 was added", name="write", line="a")
    s.ask("write", {"line": "a"})
    s.show("line 1 was added")
    s.end()
