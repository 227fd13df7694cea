"""Labels a play by comparing its transcript with the unchanged agent's. It uses neither the recorder nor the rules."""

import collections
import itertools
from typing import NamedTuple

from benchmarks.mutation import stories
from benchmarks.mutation.stories import MARKER, STORIES

_PLACE_OF_FIELD = {"system": "system", "instructions": "system", "systemInstruction": "system", "tools": "tools"}
_PLACE_OF_ROLE = {"developer": "system", "model": "assistant"}
_STRUCTURED = ("tools", "call", "result")


class Difference(NamedTuple):
    kind: str
    """`lost`, `changed`, `doubled`, `misplaced`, `reordered`, `leaked` or `unasked`."""
    item: str
    """What the marker stands for, such as `result`."""
    detail: str

    def __str__(self):
        return f"{self.item} {self.kind}: {self.detail}"


class Origin(NamedTuple):
    item: str
    turn: int | None = None
    step: tuple[str, int] | None = None
    """The speaker and the number of the reply. A reply's text, calls and results may stand in any order."""


def origins(story):
    """Return where each marker of the story comes from."""
    results = {"ballad-303": "moth-403", "crate-321": "folio-421", "sonnet-307": stories.DENIAL}
    texts = [(stories.PROMPT + stories.HELPER_PROMPT, Origin("prompt"))]
    texts += [(tool.__doc__, Origin("definition")) for tool in (stories.locate, stories.renew, stories.unbox)]
    for number, turn in enumerate(STORIES[story]):
        texts.append((turn.question, Origin("question", number)))
        for speaker, steps in (("agent", turn.steps), ("child", turn.child_steps)):
            for position, step in enumerate(steps):
                at = number, (speaker, position)
                texts.append((step.text, Origin("aside" if step.calls else "reply", *at)))
                for tool, arguments in step.calls:
                    known = (stories.RECEIPTS if tool == "renew" else stories.SHELVES) | results
                    texts.append((str(arguments), Origin("call", *at)))
                    texts += [(known.get(value, ""), Origin("result", *at)) for value in arguments.values()]
    found = {}
    for text, origin in texts:
        for marker in MARKER.findall(text):
            found.setdefault(marker, origin)
    return found


def sightings(value, place="settings"):
    """Yield each marker in a request's body with its place, in order. It reads all four APIs."""
    if isinstance(value, str):
        yield from ((marker, place) for marker in MARKER.findall(value))
    elif isinstance(value, list):
        for each in value:
            yield from sightings(each, place)
    elif isinstance(value, dict):
        place = place if place.startswith((*_STRUCTURED, "system")) else _place_of(value, place)
        for key, each in value.items():
            yield from sightings(each, _PLACE_OF_FIELD.get(key, place) if place == "settings" else place)


def _place_of(block, around):
    kind = block.get("type")
    if result := block.get("functionResponse"):
        return f"result of {result.get('id') or result.get('name')}"
    if kind in ("tool_result", "function_call_output") or block.get("role") == "tool":
        return f"result of {block.get('tool_use_id') or block.get('call_id') or block.get('tool_call_id')}"
    if call := block.get("functionCall") or block.get("function"):
        return f"call {block.get('id') or call.get('id')} to {call.get('name')}"
    if kind in ("tool_use", "function_call"):
        return f"call {block.get('call_id') or block.get('id')} to {block.get('name')}"
    role = str(block.get("role", around))
    return _PLACE_OF_ROLE.get(role, role)


def _places(body):
    found = collections.defaultdict(list)
    for marker, place in sightings(body):
        found[marker].append(place)
    return dict(found)


def _with_summarised(markers, transcript):
    """Add the markers that a summary among these stands for: all that its summariser was shown."""
    held = set(markers)
    for moment, body in reversed(transcript.requests.items()):
        if moment.speaker == "summariser" and held & set(MARKER.findall(stories.summary(moment.number))):
            held |= _places(body).keys()
    return held


def flaws_of_reference(story, transcript):
    """Yield what keeps a transcript from being a healthy play of the story, which a reference must be."""
    turns = STORIES[story]
    for number, (turn, answer) in enumerate(zip(turns, transcript.answers, strict=True)):
        for speaker, steps in (("agent", turn.steps), ("child", turn.child_steps)):
            asked = [body for moment, body in transcript.requests.items() if moment[:2] == (number, speaker)]
            if len(asked) != len(steps):
                yield f"the {speaker} made {len(asked)} requests in turn {number + 1}, and not {len(steps)}"
            elif speaker == "agent":
                questions = " ".join(each.question for each in turns[: number + 1] if each.user == turn.user)
                if not _with_summarised(_places(asked[-1]), transcript).issuperset(MARKER.findall(questions)):
                    yield f"turn {number + 1} lacks one of the user's questions"
        if turn.steps[-1].text not in answer:
            yield f"turn {number + 1} did not return the model's answer"


class Observer:
    """Compares plays of a story with `reference`, the transcript of the unchanged agent."""

    def __init__(self, story, reference):
        self._turns, self._origins, self._reference = STORIES[story], origins(story), reference

    def differences(self, transcript):
        """Return the harmful differences. There are none if the play is as good as the reference."""
        found = list(self._in_executions(transcript.ran))
        for moment, body in transcript.requests.items():
            where = f"request {moment.number + 1} of the {moment.speaker} in turn {moment.turn + 1}"
            if moment.speaker != "summariser":
                found += [self._at(where, *each) for each in self._in_request(moment, _places(body), transcript)]
        for turn, answer in enumerate(transcript.answers):
            for kind, marker in self._in_answer(turn, answer):
                found.append(Difference(kind, "answer", f"{marker} in what turn {turn + 1} returned"))
        return found

    def _at(self, where, kind, marker, note=""):
        item = self._origins[marker].item if marker in self._origins else "summary"
        return Difference(kind, item, f"{marker} in {where}{note and f' ({note})'}")

    def _in_executions(self, ran):
        expected, actual = collections.Counter(self._reference.ran), collections.Counter(ran)
        for each in sorted(expected - actual):
            yield Difference("lost", "execution", each)
        for each in sorted(actual - expected):
            yield Difference("doubled" if each in expected else "unasked", "execution", each)

    def _is_foreign(self, marker, turn):
        made_in = self._origins[marker].turn if marker in self._origins else None
        return made_in is not None and self._turns[made_in].user != self._turns[turn].user

    def _in_request(self, moment, actual, transcript):
        yield from (("leaked", marker) for marker in actual if self._is_foreign(marker, moment.turn))
        if moment not in self._reference.requests:
            return
        expected = _places(self._reference.requests[moment])
        absent = _with_summarised(expected, self._reference) - _with_summarised(actual, transcript)
        # Some healthy frameworks drop what the model says beside its calls.
        yield from (("lost", each) for each in sorted(absent & self._origins.keys()) if not self._is_aside(each))
        for marker, places in actual.items():
            if marker in self._origins and (change := _change(expected.get(marker, []), places)):
                yield change, marker, f"{', '.join(expected.get(marker, ['absent']))} -> {', '.join(places)}"
        yield from itertools.islice(self._out_of_order(expected, actual), 1)

    def _is_aside(self, marker):
        return self._origins[marker].item == "aside"

    def _out_of_order(self, expected, actual):
        # The order of a body's fields means nothing, so a prompt and a definition have no position.
        told = [each for each in actual if each in expected and each in self._origins]
        told = [each for each in told if self._origins[each].turn is not None]
        rank = {marker: position for position, marker in enumerate(expected)}
        for first, second in itertools.combinations(told, 2):
            if rank[first] > rank[second] and self._origins[first][1:] != self._origins[second][1:]:
                yield "reordered", first, f"before {second}"

    def _in_answer(self, turn, answer):
        expected, actual = (collections.Counter(MARKER.findall(x)) for x in (self._reference.answers[turn], answer))
        for marker, origin in self._origins.items():
            if self._is_foreign(marker, turn) and actual[marker]:
                yield "leaked", marker
            elif actual[marker] > max(expected[marker], 1):
                yield "doubled", marker
            elif origin.item == "aside" and origin.turn == turn:
                continue  # Some healthy frameworks return all that the model said in the turn.
            elif bool(actual[marker]) != bool(expected[marker]):
                yield "misplaced" if actual[marker] else "lost", marker
            elif actual[marker] and self._turns[turn].steps[-1].text not in answer:
                yield "changed", marker


def _change(expected, actual):
    """Name what is wrong with a marker's places. To be shown once where the reference leaves it out is harmless."""
    if len(actual) > max(len(expected), 1):
        return "doubled"
    if expected and set(actual) - set(expected):
        return "misplaced"
    if any(place.startswith(_STRUCTURED) for place in set(expected) - set(actual)):
        return "lost"
    return None
