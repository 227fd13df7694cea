"""Gathers the differences of many scenarios into changes, so that each is told once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harnesstrace.probe.snapshot.behaviour import PRINTED, RETURNED, Behaviour, Item, Sent, tool_of
from harnesstrace.probe.snapshot.differences import Difference, differences
from harnesstrace.scoring.report_model import Change

Key = tuple[str, str]


class Seen(NamedTuple):
    """What one scenario or conversation showed."""

    steps: Behaviour
    findings: Sequence[str] = ()


@dataclass
class _Group:
    differences: dict[str, Difference] = field(default_factory=dict)
    """By the scenario, its first one."""
    nouns: set[str] = field(default_factory=set)
    then: list[str] = field(default_factory=list)
    findings_of: list[str] = field(default_factory=list)
    """The scenarios in which it is the likeliest cause of a finding's coming or going."""


def changes_between(old: Mapping[str, Seen], new: Mapping[str, Seen]) -> list[Change]:
    """Compare the scenarios that both have. Changes to prompts, tools and settings come first."""
    names = sorted((name for name in old if name in new), key=lambda name: _size(old[name].steps))
    found = {name: _own_differences(old[name].steps, new[name].steps) for name in names}
    groups: dict[Key, _Group] = {}
    for name, own in found.items():
        for each in own:
            group = groups.setdefault(_key(each), _Group())
            group.differences.setdefault(name, each)
            group.nouns.update(each.nouns)
    causes = _fold_consequences(groups, found)
    for name, own in found.items():
        for each in [each for each in own if each.level != "setup"][:1] or own:
            groups[causes.get(_key(each), _key(each))].findings_of.append(name)
    ordered = sorted(groups.values(), key=lambda group: (_first(group).level != "setup", -len(group.differences)))
    alike: dict[Key, list[_Group]] = {}
    for group in ordered:
        alike.setdefault(_whatever_the_tool(_first(group)), []).append(group)
    return [_change(each, names, old, new) for each in alike.values()]


def _size(steps: Behaviour) -> tuple[int, int]:
    return len(steps), sum(len(repr(step)) for step in steps if isinstance(step, Item))


def _key(difference: Difference) -> Key:
    return difference.words, difference.edit


def _whatever_the_tool(difference: Difference) -> Key:
    """Give one key to the same change in several tools, such as a framework's upgrade makes."""
    words = difference.words.removeprefix(f"the tool `{difference.tool}` ")
    if words == difference.words:
        return _key(difference)
    return words, "".join(line for line in difference.diff() if line[0] in "+-") if difference.is_vague else ""


def _first(group: _Group) -> Difference:
    return next(iter(group.differences.values()))


def _own_differences(old: Behaviour, new: Behaviour) -> list[Difference]:
    """Leave out what only follows from the script's fitting its calls to the tools, or repeats the answer."""
    found = list(differences(old, new))
    redefined = {each.tool for each in found if each.level == "setup" and each.part != "description"}
    called = {tool_of(step) for step in old if isinstance(step, Item)}
    offered = {name for step in new if isinstance(step, Sent) for name in step.setup.tools}
    if (called & redefined) - offered - {None}:
        return [each for each in found if each.level == "setup"]
    found = [each for each in found if each.level == "setup" or each.tool is None or each.tool not in redefined]
    if any(each.part == RETURNED for each in found):
        return [each for each in found if each.part != PRINTED]
    return found


def _fold_consequences(groups: dict[Key, _Group], found: Mapping[str, list[Difference]]) -> dict[Key, Key]:
    """Tell a change in the flow under the change that comes before it wherever it is seen. Return those causes."""
    causes = {}
    for key, group in list(groups.items()):
        if _first(group).level != "flow":
            continue
        earlier = [{_key(each) for each in found[name] if each.level == "content"} for name in group.differences]
        if always := set.intersection(*earlier):
            causes[key] = min(sorted(always), key=lambda each: len(groups[each].differences))
            groups[causes[key]].then.append(groups.pop(key).differences.popitem()[1].words)
    return causes


def _summary(groups: list[_Group]) -> str:
    first, nouns = _first(groups[0]), ", ".join(sorted(groups[0].nouns))
    if len(groups) == 1:
        return f"{first.words} ({nouns})" if nouns else first.words
    tools = ", ".join(f"`{_first(each).tool}`" for each in groups)
    return first.words.replace(f"the tool `{first.tool}`", f"each of the tools {tools}", 1)


def _change(groups: list[_Group], names: list[str], old: Mapping[str, Seen], new: Mapping[str, Seen]) -> Change:
    """`names` are the scenarios, the smallest first."""
    places = [name for name in names if any(name in group.differences for group in groups)]
    example = next(group.differences[places[0]] for group in groups if places[0] in group.differences)
    pairs = [(set(old[name].findings), set(new[name].findings)) for group in groups for name in group.findings_of]
    return Change(
        summary=_summary(groups),
        places=places,
        diff=example.diff(),
        then=list(dict.fromkeys(each for group in groups for each in group.then)),
        findings_new=sorted({each for before, after in pairs for each in after - before}),
        findings_gone=sorted({each for before, after in pairs for each in before - after}),
    )
