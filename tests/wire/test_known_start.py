"""A long request that is read after the one before it gives what it gives when read alone."""

import json
import random

import pytest

from harnesstrace.wire import known_start
from harnesstrace.wire.providers import recognise

FIELDS = {"/v1/chat/completions": "messages", "/v1/messages": "messages", "/v1/responses": "input"}
LAYOUTS = [{"separators": (",", ":")}, {}, {"indent": 2}]


def message(chance):
    text = chance.choice(["again", "x" * 30_000, f'{chance.random()} "[{{,'])
    return {"role": chance.choice(["user", "assistant"]), "content": [{"type": "text", "text": text}]}


def change(request, history, chance):
    at = chance.choice([chance.randrange(len(history)), -1, -1, -2])
    match chance.randrange(14):
        case 0:
            history[at] = message(chance)
        case 1:
            del history[at]
        case 2 | 3:
            history[at]["content"][0]["cache_control"] = {"type": "ephemeral"}
        case 4:
            for each in history:
                each["content"][0].pop("cache_control", None)
        case 5:
            request[chance.choice(["system", "instructions", "model"])] = f"new {chance.random()}"
        case 6:
            request["tools"] = [{"name": "echo", "examples": [history[at]]}]
    history += [message(chance) for _ in range(chance.randrange(1, 4))]


def bodies(field, seed):
    chance = random.Random(seed)
    history = [message(chance) for _ in range(8)]
    fields = [("model", "m"), ("tools", []), ("system", "Be brief."), (field, history)]
    request = dict(chance.sample(fields, len(fields)))
    for _ in range(25):
        yield json.dumps(request, **LAYOUTS[seed % 3]).encode()
        change(request, history, chance)


@pytest.mark.parametrize("path", FIELDS)
def test_whatever_happens_to_the_history(path, monkeypatch):
    sizes, shortened, known = [], 0, None
    monkeypatch.setattr(known_start, "recognise", lambda path, body: sizes.append(len(body)) or recognise(path, body))
    for seed in range(30):
        for body in bodies(FIELDS[path], seed):
            provider, read, known = known_start.read_after(known, path, body)
            assert (provider, read) == recognise(path, body)
            shortened += sizes[-1] < len(body)
    assert shortened > 150
