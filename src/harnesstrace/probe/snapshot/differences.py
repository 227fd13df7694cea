"""Names each way in which two behaviours differ."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from typing import Any, Final, Literal, NamedTuple

from harnesstrace.probe.snapshot import behaviour as labels
from harnesstrace.probe.snapshot.behaviour import Behaviour, Item, Sent, Setup, kind_of, tool_of
from harnesstrace.probe.snapshot.diffs import diff, lines_of, lines_of_steps
from harnesstrace.probe.snapshot.pairing import Pair, paired, same_setup, same_step
from harnesstrace.probe.snapshot.wildcards import matches

_NOUNS: Final = {
    "user": "a user's message",
    "assistant": "the model's earlier text",
    "system": "a later system message",
    "call": "an earlier call",
    "result": "a tool's result",
    "reasoning": "reasoning",
    "signed": "reasoning",
}
_ENDINGS: Final = {
    labels.RETURNED: "the answer",
    labels.RAISED: "the error",
    labels.PRINTED: "the output",
    labels.EXIT: "the exit status",
    labels.UNFINISHED: "the way in which the harness fails to finish",
}


class Difference(NamedTuple):
    words: str
    level: Literal["setup", "content", "flow"]
    """After a difference in the flow, the model's replies meet other requests, so nothing more is compared."""
    diff: Callable[[], list[str]]
    tool: str | None = None
    """Whose definition or arguments differ."""
    nouns: tuple[str, ...] = ()
    """The kinds of message that it concerns."""
    edit: str = ""
    """Tells apart two changes that have the same words."""
    part: str = ""
    """The label of the step that differs, or the field of the tool's definition unless that is its parameters."""
    is_vague: bool = False
    """Its words say that something of the tool differs, and only its diff says how."""


class _OfATool(NamedTuple):
    words: str
    part: str = ""
    is_vague: bool = False


def differences(old: Behaviour, new: Behaviour) -> Iterator[Difference]:
    """Yield them in the order of their steps."""
    pairs = [pair for pair in paired(old, new) if not same_step(pair.old, pair.new)]
    setups: set[tuple[int, int]] = set()
    for at, (_, before, after) in enumerate(pairs):
        if isinstance(before, Sent) and isinstance(after, Sent):
            if (key := (id(before.setup), id(after.setup))) not in setups:
                setups.add(key)
                yield from _of_setups(before.setup, after.setup)
            yield from _of_messages(before.messages, after.messages)
        elif isinstance(before, Item) and isinstance(after, Item) and before.label == after.label:
            tool = tool_of(before)
            words = f"the tool `{tool}` gets other arguments" if tool else f"{_ENDINGS[before.label]} differs"
            lines = _diff_of_steps([before], [after])
            yield Difference(words, "content", lines, tool, part=before.label, is_vague=True)
        else:
            yield _of_the_flow(pairs[at:])
            return


def _diff_of_steps(old: list[Any], new: list[Any]) -> Callable[[], list[str]]:
    return lambda: diff(lines_of_steps(old), lines_of_steps(new))


def _diff_of_values(old: Any, new: Any) -> Callable[[], list[str]]:
    return lambda: diff(lines_of(old), lines_of(new))


def _of_the_flow(pairs: list[Pair]) -> Difference:
    _, old, new = pairs[0]
    step = old or new
    assert step is not None
    kind, tool = kind_of(step), tool_of(step) if isinstance(step, Item) else None
    if any(each.new and kind_of(each.new) == labels.UNFINISHED for each in pairs):
        words = "the harness does not finish"
    elif kind == "request":
        words = f"the harness sends {'fewer' if old else 'more'} requests"
    elif tool:
        words = f"the tool `{tool}` {'no longer runs' if old else 'runs where it did not'}"
    elif isinstance(old, Item) and new:
        outcomes = ("an error", "an answer") if old.label == labels.RETURNED else ("an answer", "an error")
        words = "the caller gets {} where it got {}".format(*outcomes)
    elif kind == labels.UNFINISHED:
        words = "the harness now finishes"
    elif kind == labels.EXIT:
        words = "the exit status differs"
    else:
        words = f"{_ENDINGS.get(kind, 'an answer')} is {'gone' if old else 'new'}"
    rest = _diff_of_steps([each.old for each in pairs if each.old], [each.new for each in pairs if each.new])
    return Difference(words, "flow", rest, tool)


def _of_setups(old: Setup, new: Setup) -> Iterator[Difference]:
    if same_setup(old, new):
        return
    if not matches(old.system, new.system):
        before, after = old.system or None, new.system or None
        words = f"the system prompt {_verb(before, after)}"
        yield Difference(words, "setup", _diff_of_values(before, after), edit=_edit(old.system, new.system))
    for name, before, after in _unequal(old.tools, new.tools):
        lines = _diff_of_values(before, after)
        for words, part, is_vague in _of_a_tool(before, after):
            yield Difference(f"the tool `{name}` {words}", "setup", lines, name, part=part, is_vague=is_vague)
    for name, before, after in _unequal(old.settings, new.settings):
        yield Difference(f"the setting `{name}` {_verb(before, after)}", "setup", _diff_of_values(before, after))


def _unequal(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    for name in old | new:
        if name not in old or name not in new or not matches(old[name], new[name]):
            yield name, old.get(name), new.get(name)


def _verb(old: Any, new: Any) -> str:
    return "is new" if old is None else "is gone" if new is None else "differs"


def _edit(old: str, new: str) -> str:
    """Return the words that were added. Those with a digit may be a scenario's own."""
    before, after = (Counter(re.findall(r"\b[^\W\d]+\b", text)) for text in (old, new))
    return "" if "vary" in before or "varies" in before else " ".join(sorted(after - before))


def _of_a_tool(old: Any, new: Any) -> Iterator[_OfATool]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield _OfATool("is offered now" if old is None else "is no longer offered" if new is None else "differs")
        return
    for field, before, after in _unequal(old, new):
        if field == "parameters":
            yield from _of_parameters(_fields(before), _fields(after))
        elif field == "strict":
            yield _OfATool("is strict now" if after else "is no longer strict", field)
        else:
            yield _OfATool(f"has another {field}", field, is_vague=True)


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _of_parameters(old: dict[str, Any], new: dict[str, Any]) -> list[_OfATool]:
    before, after = _fields(old.get("properties")), _fields(new.get("properties"))
    found = [_OfATool(f"lost its parameter `{name}`") for name in before if name not in after]
    found += [_OfATool(f"gained the parameter `{name}`") for name in after if name not in before]
    for name in (name for name in before if name in after):
        was_required, is_required = (_is_required(name, schema) for schema in (old, new))
        if was_required != is_required:
            found.append(_OfATool(f"{'now requires' if is_required else 'no longer requires'} `{name}`"))
        elif not matches(before[name], after[name]):
            found.append(_OfATool(f"has another schema for `{name}`", is_vague=True))
    return found or [_OfATool("has another schema", is_vague=True)]


def _is_required(name: str, schema: dict[str, Any]) -> bool:
    return isinstance(required := schema.get("required"), list) and name in required


def _of_messages(old: list[Item], new: list[Item]) -> Iterator[Difference]:
    gone, added, changed = _aligned(old, new)
    whole = _diff_of_steps(old, new)
    if gone and sorted(map(repr, gone)) == sorted(map(repr, added)):
        yield Difference("messages are sent in another order", "content", whole)
    elif gone or added:
        words = "other messages are sent" if gone and added else f"{'fewer' if gone else 'more'} messages are sent"
        tools = {tool_of(each) for each in (*gone, *added)} - {None}
        yield Difference(words, "content", whole, min(tools, key=str, default=None), tuple(map(_noun, gone + added)))
    for before, after in changed:
        words = f"{_noun(before)} is sent differently"
        yield Difference(words, "content", _diff_of_steps([before], [after]), tool_of(before))


def _noun(item: Item) -> str:
    return _NOUNS.get(item.label.partition(" ")[0], "an attachment")


def _aligned(old: list[Item], new: list[Item]) -> tuple[list[Item], list[Item], list[tuple[Item, Item]]]:
    """Return the messages that are gone, those that are new, and those that have changed."""
    if len(old) == len(new) and all(map(_stands_for, old, new)):
        changed = [pair for pair in zip(old, new, strict=True) if pair[0] != pair[1] and not matches(*pair)]
        if len(changed) < 2 or sorted(repr(one) for one, _ in changed) != sorted(repr(other) for _, other in changed):
            return [], [], changed
    gone, added, changed = [], [], []
    matcher = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)))
    for before, after in ((old[a:b], new[c:d]) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"):
        unmatched = [item for item in before if _take(item, after, matches) is None]
        for item in unmatched:
            if (partner := _take(item, after, _stands_for)) is None:
                gone.append(item)
            else:
                changed.append((item, partner))
        added += after
    return gone, added, changed


def _stands_for(one: Item, other: Item) -> bool:
    return _noun(one) == _noun(other)


def _take(item: Item, others: list[Item], fits: Callable[[Item, Item], bool]) -> Item | None:
    return next((others.pop(at) for at, other in enumerate(others) if fits(item, other)), None)
