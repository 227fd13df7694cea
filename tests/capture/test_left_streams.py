"""A stream that its reader leaves, and never closes, is recorded as far as it was read."""

import gc
import json

import anthropic
import openai
import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.probe import Gate, call, say
from tests.support import failures, journal_text, spans, verdicts

pytestmark = pytest.mark.usefixtures("recording", "nothing_declared")
QUESTION = {"role": "user", "content": "How deep is the bar?"}
TOOLS = [{"type": "function", "function": {"name": "sound", "parameters": {"type": "object"}}}]


@pytest.fixture(autouse=True)
def _no_collection():
    """The collector would close a stream that was left, at a time of its own."""
    gc.disable()
    yield
    gc.enable()


def sound(place):
    return f"{place} is four metres deep"


def read_to_the_finish_reason(messages, **options):
    stream, deltas = openai.OpenAI().chat.completions.create(model="m", messages=messages, stream=True, **options), []
    for chunk in stream:
        deltas.append(chunk.choices[0].delta)
        if chunk.choices[0].finish_reason:
            break
    return deltas


def test_it_is_recorded_when_recording_ends(model):
    model.play([say("It is four metres at low wa").cut_off()])
    read_to_the_finish_reason([QUESTION])
    harnesstrace.uninstrument()
    (span,) = spans("model")
    assert span.attributes[semconv.FINISH_REASONS] == ["length"] and "at low wa" in journal_text()


def test_it_is_recorded_before_its_run_ends_and_is_judged(model):
    model.play([say("It is four metres at low wa").cut_off()])
    with harnesstrace.run("r") as run:
        run.returned("".join(delta.content or "" for delta in read_to_the_finish_reason([QUESTION])))
    assert failures() == {"lifecycle/stop-reason-surfaced"}


def test_a_reply_is_complete_without_its_closing_event(model):
    model.play(["Four metres."])
    with harnesstrace.run("r"):
        events = anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=[QUESTION], stream=True)
        next(event for event in events if event.type == "message_delta")
    assert spans("model")[0].attributes[semconv.ENDING] == "complete"


def test_one_that_is_left_midway_ends_when_it_was_last_read(model):
    gate = Gate()
    model.play([say("Four metres.").after(gate, midway=True), "Five."])
    stream = openai.OpenAI().chat.completions.create(model="m", messages=[QUESTION], stream=True)
    next(chunk for chunk in stream if chunk.choices[0].delta.content)
    openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "And the quay?"}])
    harnesstrace.uninstrument()
    gate.release()
    left, later = spans("model")
    assert left.attributes[semconv.ENDING] == "abandoned" and left.end < later.start and "Four" in journal_text()


def test_the_tools_of_its_calls_are_found(model):
    model.play([call("sound", {"place": "the bar"}), call("sound", {"place": "the quay"}), "Four metres."])
    messages = [QUESTION]
    while pieces := [
        piece for delta in read_to_the_finish_reason(messages, tools=TOOLS) for piece in delta.tool_calls or ()
    ]:
        function = {"name": "sound", "arguments": "".join(piece.function.arguments or "" for piece in pieces)}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": pieces[0].id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": pieces[0].id, "content": sound(**json.loads(function["arguments"]))},
        ]
    harnesstrace.uninstrument()
    assert len(spans("execution")) == 2 and len(harnesstrace.analyze().runs) == 1
    assert not failures() and verdicts()["tools/result-faithful"] == "pass"


def test_a_reader_that_goes_on_still_gives_the_token_counts(model):
    model.play([call("sound", {"place": "the bar"}).using(70, 7)])
    options = {"tools": TOOLS, "stream": True, "stream_options": {"include_usage": True}}
    list(openai.OpenAI().chat.completions.create(model="m", messages=[QUESTION], **options))
    assert spans("model")[0].attributes[semconv.OUTPUT_TOKENS] == 7
