"""Whose conversation an agent speaks in: by its labels, by its framework, or by the standard attributes."""

from typing import Any, Final

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.redaction.identities import known_to_differ
from harnesstrace.runs.model.run import Agent

_CONVERSATION, _SESSION, _USER = (semconv.LABEL_PREFIX + name for name in ("conversation", "session", "user"))
_STANDARD: Final = {
    _CONVERSATION: (
        semconv.CONVERSATION_ID,
        "session.id",
        "langfuse.session.id",
        "traceloop.association.properties.session_id",
        "traceloop.association.properties.thread_id",
        "gcp.vertex.agent.session_id",
        "ai.telemetry.metadata.sessionId",
        "langsmith.metadata.thread_id",
    ),
    _USER: (
        semconv.USER_ID,
        "enduser.id",
        "langfuse.user.id",
        "traceloop.association.properties.user_id",
        "ai.telemetry.metadata.userId",
    ),
}
_ANY_STANDARD: Final = frozenset(name for names in _STANDARD.values() for name in names)


def standard_labels(spans: list[StoredSpan]) -> dict[str, str]:
    """Read conversation and user labels from other tracers' spans. A trace with several gets none."""
    telling = [span.attributes for span in spans if not _ANY_STANDARD.isdisjoint(span.attributes)]
    labels = {}
    for label, names in _STANDARD.items() if telling else ():
        values = ({str(each[name]) for each in telling if each.get(name)} for name in names)
        if single := next((found for found in values if len(found) == 1), None):
            labels[label] = single.pop()
    return labels


def labelled(spans: list[StoredSpan], labels: dict[str, str]) -> list[StoredSpan]:
    """Add these labels to each outermost step that has none of its own."""
    if not labels:
        return spans
    steps = {span.span_id for span in spans if semconv.KIND in span.attributes}

    def with_labels(span: StoredSpan) -> StoredSpan:
        own = {_CONVERSATION: span.attributes[_SESSION]} if _SESSION in span.attributes else {}
        return replace(span, attributes=labels | own | span.attributes)

    return [with_labels(span) if span.span_id in steps and span.parent_id not in steps else span for span in spans]


def name_the_owner(agent: Agent, attributes: dict[str, Any]) -> None:
    """Call it once the agent has its parent."""
    outer = agent.parent if agent.leads else None
    label = attributes.get(_CONVERSATION) or attributes.get(_SESSION)
    own = agent.memory.thread if agent.memory else None
    if label:
        agent.conversation_id = str(label)
    elif outer is not None and outer.conversation_id and not (own and outer.memory):
        agent.conversation_id = outer.conversation_id
    else:
        agent.conversation_id = own
    user = attributes.get(_USER) or (outer and outer.user) or attributes.get(semconv.USER_ID)
    agent.user = str(user) if user else None
    if outer is not None:
        agent.memory = agent.memory or outer.memory
    if agent.parent is not None:
        agent.recording_since = agent.parent.recording_since


def are_strangers(one: Agent, other: Agent) -> bool:
    """Tell whether two agents are known to be in different conversations. Users may share a named one."""
    if one.conversation_id and other.conversation_id:
        return known_to_differ(one.conversation_id, other.conversation_id)
    return known_to_differ(one.user, other.user)
