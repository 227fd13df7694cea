"""Redacts labels so that one value has one form in every run, which a run's own placeholders would not give it."""

import functools
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.redaction.identities import names_a_user, without_users
from harnesstrace.redaction.pseudonyms import LONGEST_LABEL, pseudonym, pseudonym_key
from harnesstrace.settings.recorder import RecordingSettings
from harnesstrace.wire.jsontext import encodable

_CONVERSATIONS: Final = ("conversation", "session", semconv.CONVERSATION_ID)
_MAY_REPEAT_A_USER: Final = (semconv.CONVERSATION_ID, semconv.CONVERSATION_STORE, semconv.AGENT_NAME)


def stored_label(span: Span, name: str, value: str) -> str:
    """Return the value of a label, or of an attribute that works as one, as it is recorded."""
    session, value = span.run.session, encodable(value)
    is_identity = name in _CONVERSATIONS or names_a_user(name)
    is_withheld = session.settings.content is False and names_a_user(name)
    if not value or (not is_withheld and span.clean(value) == value[:LONGEST_LABEL]):
        return value[:LONGEST_LABEL]
    key = _key(session.settings)
    return pseudonym(value, key) if is_identity else session.redactor(value, key)[:LONGEST_LABEL]


def with_pseudonyms(span: Span, name: str, attributes: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return an agent's name and attributes with its user's ID replaced, wherever a label or a name repeats it."""
    labels = {key: value for key, value in attributes.items() if key.startswith(semconv.LABEL_PREFIX)}
    users = [value for key, value in (*labels.items(), *span.run.labels.items()) if names_a_user(key)]
    if not users:
        return name, attributes
    key = functools.cache(lambda: _key(span.run.session.settings))
    texts = labels | {each: attributes[each] for each in _MAY_REPEAT_A_USER if each in attributes}
    replaced = {each: without_users(str(text), users, key) for each, text in texts.items()}
    return without_users(name, users, key), attributes | replaced


@own_io
def _key(settings: RecordingSettings) -> bytes:
    return pseudonym_key(settings.dir, for_journal=settings.journal)
