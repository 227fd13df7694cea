"""Makes one span of the copies that the replays of a durable workflow wrote of one step."""

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.stored_span import StoredSpan

_RESULTS = (semconv.TOOL_RESULT, semconv.DIGEST_PREFIX + semconv.TOOL_RESULT)


def merged(copies: list[StoredSpan]) -> StoredSpan:
    """Return the step from its first start to its first good end. Of copies that end together, the first is used."""
    start = min(each.start for each in copies)
    finished = [each for each in copies if not each.attributes.get(semconv.UNFINISHED)]
    good = [each for each in finished if each.attributes.get(semconv.STATUS) == semconv.Status.OK]
    if not good:
        # A pass that began after the last failure is still at work.
        return replace(max(copies, key=lambda each: max(each.start, each.end)), start=start)
    first = min(good, key=lambda each: each.end)
    attributes = dict(first.attributes)
    again = [each.attributes for each in good if each.end != first.end]
    if first.attributes.get(semconv.UNSAVED) and any(each.get(semconv.UNSAVED) for each in again):
        attributes[semconv.REPEATED] = True
    for name in _RESULTS:
        # It is not known which of the results the model was shown.
        if name in attributes and any(each.get(name, attributes[name]) != attributes[name] for each in again):
            del attributes[name]
            attributes.pop(semconv.RESULT_TYPE, None)
    return replace(first, start=start, attributes=attributes)
