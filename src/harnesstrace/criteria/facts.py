"""Questions about a run that several criteria ask."""

import re
from typing import Final, NamedTuple

from harnesstrace.runs import signals
from harnesstrace.runs.arguments import leaves
from harnesstrace.runs.calls import ModelCall, Shown, ToolCall
from harnesstrace.runs.steps import Ran
from harnesstrace.runs.texts import share_present, without
from harnesstrace.runs.whole_run import Agent
from harnesstrace.semconv import Ending, Finish, Status
from harnesstrace.wire.messages import Message, PartType, parts_of

WRITES: Final = re.compile(
    r"(?<![a-z])(?:write|edit|creat|delet|remov|updat|append|patch|sav|send|post|put|insert|mov|rm|mv|cp|tee|touch|deploy|charg|pay|book)"
    r"(?:e|es|ed|ing|s)?(?![a-z])|(?<![\d&])>(?!&| ?/dev/null)|sed -i",
    re.IGNORECASE,
)


def really_ran(call: ToolCall) -> list[Ran]:
    """Its invocations, without those that only paused for an answer."""
    return [ran for ran in call.runs if ran.status is not Status.PAUSED]


def asked_text(call: ToolCall) -> str:
    """The strings among the arguments."""
    return "\n".join(leaf for leaf in leaves(call.asked and call.asked.arguments.value) if isinstance(leaf, str))


def own_words(call: ToolCall) -> tuple[str, ...]:
    """What a message may repeat without telling the model anything."""
    return (call.name, call.asked.id or "", str(call.asked.raw)) if call.asked else (call.name,)


def says_nothing(call: ToolCall, text: str) -> bool:
    return not signals.informative_words(text[:5000], *own_words(call))


def without_siblings(call: ToolCall, text: str) -> str:
    """Where results are not bound to calls, the text holds the parallel calls' results too."""
    if call.asked is None or call.shown is None or call.shown.bound:
        return text
    others = (other.origin.result for other in call.asked.request.calls if other is not call and other.origin)
    return without(text, *(result.content for result in others if result))


def looks_failed(shown: Shown) -> bool:
    return bool(shown.is_error or signals.FAILURE.search(shown.text or ""))


def text_of(messages: list[Message]) -> str:
    parts = parts_of(messages, PartType.TEXT, PartType.TOOL_RESULT, PartType.TOOL_CALL, PartType.COMPACTION)
    return "\n".join(part.content for part in parts if isinstance(part.content, str))


def changed_hands(call: ModelCall) -> bool:
    """Another agent, with another prompt, took the conversation over."""
    previous = call.previous
    if previous is None or not (call.dropped or call.agent.handoffs):
        return False
    if any(previous.start <= step.start <= call.start for step in call.agent.handoffs):
        return True
    old, new = (
        [message for message in messages if message.role == "system"] for messages in (call.dropped, call.added)
    )
    if old and (previous.tools or {}).keys() != (call.tools or {}).keys():
        return True
    return (
        bool(old and new)
        and max(share_present(text_of(old), text_of(new)), share_present(text_of(new), text_of(old))) < 0.7
    )


class Stop(NamedTuple):
    """Why an agent stopped short."""

    reason: str
    turn: ModelCall | None


_REASONS: Final = {Status.LIMIT: "a limit", Status.INCOMPLETE: "an unusable reply", Status.CANCELLED: "a cancel"}


def stopped_short(agent: Agent) -> Stop | None:
    last = agent.last_turn
    for each in (agent, agent.inner[-1]):
        if each.stop_reason not in (None, Status.OK, Status.PAUSED):
            return Stop(_REASONS.get(each.stop_reason or Status.ERROR, "an error"), last)
    if last is None or not last.finished or last.ending is Ending.ABANDONED:
        return None
    if last.refused:
        return Stop("an error of the model's API", last)
    if last.cut_off:
        return Stop("a reply that was cut off", last)
    if last.finish in (Finish.CONTENT_FILTER, Finish.ERROR):
        return Stop("a reply that the provider stopped", last)
    if any(call.asked and (call.asked.malformed or call.asked.unknown_tool) and not call.runs for call in last.calls):
        return Stop("a call that could not be used", last)
    spent = sum(not call.refused for call in agent.requests) >= agent.limits.get("model_calls", float("inf"))
    return Stop("a limit", last) if spent and not agent.framework and left_work_open(last) else None


_FINAL: Final = re.compile(
    r"final|answer|submit|finish|done|complete|respond|result|report|exit|end|stop|transfer|handoff", re.I
)


def left_work_open(last: ModelCall) -> bool:
    """The last reply asked for tools, and none of them is a way to end the run."""
    return bool(last.calls) and not any(_FINAL.search(call.name) for call in last.calls)
