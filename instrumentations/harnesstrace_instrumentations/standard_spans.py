"""Records tool calls from the `execute_tool` spans that a framework sends to the application's own provider."""

from collections.abc import Iterator

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Kind, Status, semconv

library = Instrumentation("opentelemetry-sdk")


@library.around("opentelemetry.sdk.trace", "Span.end")
def _end(call: Call) -> Iterator[None]:
    theirs = call.instance
    given = theirs.attributes or {}
    if given.get(semconv.OPERATION) != "execute_tool" or theirs.end_time is not None or semconv.TOOL_NAME not in given:
        return
    # A framework that we instrument has a tool span of ours, and ours are mirrored into this provider.
    if semconv.KIND in given or recording.enclosing(Kind.AGENT, Kind.TOOL):
        return
    if (span := recording.step(Kind.TOOL, str(given[semconv.TOOL_NAME]))) is None:
        return
    del span.attributes[semconv.OPERATION]  # A backend already counts theirs.
    span.name, span.start_time = span.name.replace("execute_tool", "recorded", 1), theirs.start_time
    span.set(semconv.TOOL_CALL_ID, given.get(semconv.TOOL_CALL_ID)).start(announce=False)
    span.text(semconv.TOOL_ARGUMENTS, given.get(semconv.TOOL_ARGUMENTS))
    if semconv.TOOL_RESULT in given:
        span.result(given[semconv.TOOL_RESULT])
    if not theirs.status.is_ok:
        span.status(Status.ERROR).set(semconv.ERROR_TYPE, given.get(semconv.ERROR_TYPE, "error"))
        span.text(semconv.ERROR_MESSAGE, theirs.status.description)
    span.end()
    yield None
