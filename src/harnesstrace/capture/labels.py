"""Redacts labels so that one value has one form in every run, which a run's own placeholders would not give it."""

from typing import Final

from harnesstrace.capture.live_span import Span
from harnesstrace.capture.own_io import own_io
from harnesstrace.redaction.pseudonyms import LONGEST_LABEL, pseudonym, pseudonym_key
from harnesstrace.settings.recorder import RecordingSettings
from harnesstrace.wire.jsontext import encodable

_IDENTITIES: Final = ("user", "conversation", "session")


def stored_label(span: Span, name: str, value: str) -> str:
    """Return a label's value as it is recorded."""
    session, value = span.run.session, encodable(value)
    is_withheld = name == "user" and session.settings.content is False
    if not is_withheld and span.clean(value) == value[:LONGEST_LABEL]:
        return value[:LONGEST_LABEL]
    key = key_for(session.settings)
    if name in _IDENTITIES:
        return pseudonym(value, key)
    return session.redactor(value, key)[:LONGEST_LABEL]


@own_io
def key_for(settings: RecordingSettings) -> bytes:
    """Return the key of this recording's pseudonyms."""
    return pseudonym_key(settings.dir, for_journal=settings.journal)
