"""Other tracers repeat the history in each request. What is reused of the last one never shows in the next."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnesstrace.ingest import StoredSpan
from harnesstrace.ingest.dialects import genai, openinference, openllmetry
from harnesstrace.runs.model.history import History
from harnesstrace.wire.messages import text_message

MESSAGES = st.lists(st.tuples(st.sampled_from(["user", "assistant"]), st.sampled_from(["a", "b", "a]", '"},'])))
EDITS = st.lists(st.tuples(st.integers(0, 30), MESSAGES), min_size=2, max_size=5)
"""Each keeps so many messages, and adds these."""


def as_json(history):
    listed = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in history]
    return {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(listed)}


def flattened(name, **marks):
    def write(history):
        fields = [{"role": role, "content": text} for role, text in history]
        return marks | {name.format(at, key): value for at, each in enumerate(fields) for key, value in each.items()}

    return write


WRITERS = {
    genai: as_json,
    openinference: flattened("llm.input_messages.{}.message.{}", **{"openinference.span.kind": "LLM"}),
    openllmetry: flattened("gen_ai.prompt.{}.{}", **{"llm.request.type": "chat"}),
}


def reading(dialect, attributes):
    return dialect.read(StoredSpan("t", "s", attributes=attributes))


@pytest.mark.parametrize("dialect", WRITERS, ids=lambda dialect: dialect.NAME)
@given(edits=EDITS)
def test_each_request_is_read_as_it_was_written(dialect, edits):
    history = []
    for kept, added in edits:
        history = history[:kept] + added
        found = reading(dialect, WRITERS[dialect](history))
        assert (found.input or [], found.partial) == ([text_message(*each) for each in history], False)


def test_a_request_that_was_cut_after_its_known_start_is_not_taken_for_that_start():
    history = [("user", "Hello."), ("assistant", "See [1]")]
    reading(genai, as_json(history[:1]))
    attributes = as_json(history)
    attributes["gen_ai.input.messages"] = attributes["gen_ai.input.messages"].removesuffix('"}]}]')
    assert reading(genai, attributes).input is None


def test_a_message_that_is_missing_is_not_filled_in_from_the_last_request():
    whole = WRITERS[openinference]([("user", "a"), ("assistant", "b"), ("user", "c")])
    reading(openinference, whole)
    found = reading(openinference, {name: value for name, value in whole.items() if ".1." not in name})
    assert (found.input, found.partial) == ([text_message("user", "a"), text_message("user", "c")], True)


@given(MESSAGES, MESSAGES, MESSAGES, MESSAGES)
def test_two_histories_share_their_equal_start(same, alike, own, theirs):
    start = [text_message(*each) for each in same]
    one, other = ([*start, *(text_message(*each) for each in alike + rest)] for rest in (own, theirs))
    shared = max(size for size in range(min(len(one), len(other)) + 1) if one[:size] == other[:size])
    assert History(one).shared_with(History(other)) == shared
