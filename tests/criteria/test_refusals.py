"""What an HTTP 400 was is decided by its code, then by its parameter, and only then by its words."""

import json

import pytest

import harnesstrace
from harnesstrace.testing import Chat
from tests.ingest.made_logs import completion, failed, traffic, user


def error(message, code=None, param=None):
    return {"message": message, "type": "invalid_request_error", "code": code, "param": param}


MALFORMED = [
    error("Invalid schema for function 'check_quota': 'items' is missing.", "invalid_function_parameters"),
    error("The property 'billing' must have a type."),
    error("String too long.", "string_above_max_length", "tools[2].function.description"),
    error("Invalid 'stop': array too long.", "array_above_max_length"),
    error("max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens"),
    {
        "message": "Provider returned error",
        "metadata": {"raw": json.dumps({"error": error("messages.1: empty block")})},
    },
]
NOT_MALFORMED = [
    error("Your input does not fit.", "context_length_exceeded", "messages"),
    error("'max_tokens' is too large: 4096. This model's maximum context length is 8192 tokens."),
    error("Bad input: `prompt` tokens + `max_new_tokens` must be <= 8192"),
    error("The number of input tokens exceeds what the model takes."),
    error("String too long.", "string_above_max_length", "messages[3].content"),
    error("The message has a field that is not allowed.", "content_policy_violation"),
    error("Your balance is too low for this message."),
]


@pytest.mark.parametrize("said", [*MALFORMED, *NOT_MALFORMED], ids=lambda said: said["message"][:30])
def test_a_refusal(said):
    report = traffic(({"model": "m", "messages": [user("Well?")]}, {"error": said}), status=400)
    assert failed(report) == ({"context/request-accepted"} if said in MALFORMED else set())


@pytest.mark.parametrize(
    ("reply", "is_a_finding"),
    [
        ({"content": None, "refusal": "Sorry, I cannot help with that."}, False),
        ({"content": None, "refusal": "Dabei kann ich leider nicht helfen."}, False),
        ({"content": "Sorry, I cannot help with that."}, False),
        ({"content": "It is sunny.", "refusal": None}, True),
        ({"content": '{"note": "I cannot help with that."}'}, True),
    ],
)
def test_a_models_refusal_is_not_held_to_the_schema(reply, is_a_finding):
    wanted = {"type": "json_schema", "json_schema": {"name": "day", "schema": {"type": "object", "required": ["sky"]}}}
    sent = {"model": "m", "messages": [user("Well?")], "response_format": wanted}
    report = traffic((sent, completion({"role": "assistant", **reply})))
    assert ("agent/format-kept" in failed(report)) is is_a_finding


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_conversation_is_wedged_only_if_the_next_turn_cannot_start(goes_on, recording):
    with harnesstrace.run("chat") as run:
        chat = Chat()
        chat.refuse(400, "messages.1: text content blocks must be non-empty")
        chat.tell("Are you there?")
        if goes_on:
            chat.call("the text of page 1", page=1)
        chat.refuse(400, "messages.3: text content blocks must be non-empty")
        run.returned("", "error")
    (found,) = harnesstrace.analyze().runs
    messages = [each.message for each in found.failures if each.criterion == "context/request-accepted"]
    assert messages and any("wedged" in each for each in messages) is not goes_on
