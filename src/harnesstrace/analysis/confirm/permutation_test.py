"""Tests whether two sets of replies differ by more than the replies within each set do."""

import itertools
import json
import math
import random
import re
from collections.abc import Sequence
from statistics import fmean
from typing import Final, NamedTuple

from harnesstrace.wire import text_calls
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import ModelReply, PartType

SIGNIFICANCE: Final = 0.01
FEWEST_SAMPLES: Final = 5
"""With fewer, no difference can be that significant."""
_LEAST_EFFECT: Final = 0.2
"""A smaller difference is one of wording."""
_SHUFFLES: Final = 2000


class Action(NamedTuple):
    """What a reply does next."""

    tools: tuple[str, ...]
    """Empty for an answer."""
    text: str
    """The arguments, or the answer."""

    def __str__(self) -> str:
        return f"call {', '.join(self.tools)} {self.text}" if self.tools else f"answer: {self.text}"


def action_of(reply: ModelReply) -> Action:
    said = " ".join(str(part.content) for part in reply.parts if part.type is PartType.TEXT).rpartition("</think>")[2]
    calls = [(part.name or "", str(part.content)) for part in reply.parts if part.type is PartType.TOOL_CALL]
    calls = sorted(calls or ((each.name, each.arguments) for each in text_calls.calls_in(said)))
    if not calls:
        return Action((), " ".join(said.split()))
    return Action(tuple(name for name, _ in calls), " ".join(_in_one_layout(given) for _, given in calls))


def _in_one_layout(arguments: str) -> str:
    return json.dumps(loads_or(arguments, arguments), sort_keys=True, ensure_ascii=False)


def difference(one: Sequence[Action], other: Sequence[Action]) -> tuple[bool, float]:
    """Return whether two sets of actions differ, and the p-value of a permutation test."""
    actions = [*one, *other]
    distances = {(a, b): _distance(actions[a], actions[b]) for a, b in itertools.combinations(range(len(actions)), 2)}

    def effect(first: set[int]) -> float:
        between = fmean(far for (a, b), far in distances.items() if (a in first) != (b in first))
        return between - fmean(far for (a, b), far in distances.items() if (a in first) == (b in first))

    seen, places = effect(set(range(len(one)))), range(len(actions))
    if math.comb(len(actions), len(one)) <= _SHUFFLES:
        splits = [set(each) for each in itertools.combinations(places, len(one))]
    else:
        chance = random.Random(0)
        splits = [set(range(len(one))), *(set(chance.sample(places, len(one))) for _ in range(_SHUFFLES))]
    p_value = fmean(effect(split) >= seen - 1e-9 for split in splits)
    return p_value <= SIGNIFICANCE and seen >= _LEAST_EFFECT, p_value


def _distance(one: Action, other: Action) -> float:
    if one == other:
        return 0
    if one.tools != other.tools:
        return 1
    words, others = (set(re.findall(r"\w+", each.text.lower())) for each in (one, other))
    unshared = len(words ^ others) / (len(words | others) or 1)
    return (1 + unshared) / 2 if one.tools else unshared
