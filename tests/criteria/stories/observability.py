from harnesstrace import recording
from tests.criteria.stories import story


@story("returned")
def trace_complete(s, bad):
    span = recording.execution("read", {}, s.ask())
    if bad:
        s.unfinished.append(span)
    else:
        span.result("a page").end()
    s.show("a page")
    s.end()


@story("content")
def error_flag_shown(s, bad):
    s.call(RuntimeError("quota is 0"), "Completed with 0 errors" if bad else None)
    s.end()


@story("content")
def error_cause_shown(s, bad):
    s.call(RuntimeError("quota is 0"), "The tool failed. Please try again." if bad else '{"error": "quota is 0"}')
    s.end()


@story("content")
def history_truthful(s, bad):
    s.call("a page", path="notes/today.txt")
    s.messages[-2]["tool_calls"][0]["function"]["arguments"] = (
        '{"path": "other.txt"}' if bad else '{ "path":"notes/today.txt", "lines": 10 }'
    )
    s.end()


@story("usage")
def usage_accurate(s, bad):
    s.call()
    s.end()
    s.run.usage(10 if bad else 20, 5 if bad else 10)
