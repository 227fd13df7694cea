"""The agent that the variable WORKSHOP names, as a service for `probe --turn` and `--decide`."""

import functools
import os

from benchmarks.fuzzing.releases import agents


@functools.lru_cache(2)
def _conversation(name):
    made = getattr(agents, os.environ["WORKSHOP"])(name)
    return made if isinstance(made, tuple) else (made, None)


def reply(text, conversation):
    return _conversation(conversation)[0](text)


def decide(approved, conversation):
    return _conversation(conversation)[1](approved)
