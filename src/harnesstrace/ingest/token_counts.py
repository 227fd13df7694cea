"""Another tracer's or a transcript's token counts, as our attributes."""

from harnesstrace import semconv
from harnesstrace.wire.messages import Usage


def token_attributes(usage: Usage | None) -> dict[str, int]:
    if usage is None:
        return {}
    cached = usage.cache_read + usage.cache_write
    # Some tracers pass on Anthropic's count, which leaves out what was cached.
    given = usage.input + cached if cached > usage.input else usage.input
    counts = {semconv.INPUT_TOKENS: given, semconv.OUTPUT_TOKENS: usage.output}
    if cached:
        counts |= {semconv.CACHE_READ_TOKENS: usage.cache_read, semconv.CACHE_WRITE_TOKENS: usage.cache_write}
    return counts
