"""What a person's answer to a paused run decides, where its form says so."""

import re
from typing import Any, Final

from harnesstrace.semconv import Decision
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Content

_FLAG: Final = re.compile(r"(?:is_?)?(?:approv|accept|allow|confirm|proceed|ok$)", re.IGNORECASE)
_CHOICE: Final = ("type", "action", "decision", "status", "answer", "response")
_VALUES: Final = {
    **dict.fromkeys(("true", "yes", "y", "approve", "approved", "accept", "allow", "confirm"), Decision.ALLOW),
    **dict.fromkeys(("false", "no", "n", "reject", "rejected", "deny", "denied", "decline"), Decision.DENY),
}


def decision_in(answer: Content | None) -> Decision | None:
    if not isinstance(answer, str):
        return None
    value: Any = loads_or(answer, answer)
    if not isinstance(value, dict):
        return _VALUES.get(str(value).strip().lower())
    said = {_VALUES.get(str(item).lower()) for key, item in value.items() if _FLAG.match(key) or key in _CHOICE}
    return said.pop() if len(said) == 1 else None
