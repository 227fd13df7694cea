import json

from harnesstrace import recording, semconv
from harnesstrace.testing import run_tool
from tests.criteria.stories.lifecycle import child
from tests.criteria.ways import advises, doubts, fails, holds
from tests.story import LOG


@advises("error-flag-shown", "no mark")
def an_exceptions_message_is_passed_on_bare(s):
    s.call(ValueError("order ids have the form A-1234"), "order ids have the form A-1234")
    s.end()


@fails("error-flag-shown", "like a success")
def an_mcp_error_loses_its_flag(s):
    with recording.execution("read", {}, s.ask()) as span:
        span.set(semconv.MCP_METHOD, "tools/call").result("quota is 0").status("error")
    s.show("quota is 0")
    s.end()


@fails("error-flag-shown", "like a success")
def an_error_is_wrapped_as_a_success(s):
    s.call(ValueError("quota is 0"), '{"success": true, "error": null, "result": "quota is 0"}')
    s.end()


@doubts("error-flag-shown")
def an_error_in_another_language(s):
    s.call(ValueError("quota is 0"), "Fehler: quota is 0")
    s.end()


@doubts("error-flag-shown", "ran view")
def a_tool_that_is_not_recorded_may_have_failed(s):
    s.ask()
    s.show("a page")
    s.end()


@fails("error-cause-shown", "on another call")
def a_cause_is_shown_on_its_sibling(s):
    first, second = s.ask_all(("read", {"page": 1}), ("read", {"page": 2}))
    run_tool("read", ValueError("page one is locked"), page=1)
    run_tool("read", ValueError("the second has burnt"), page=2)
    s.show("Error: the second has burnt", first)
    s.show("Error: page one is locked", second)
    s.end()


@fails("error-cause-shown", "what was wrong with it")
def a_bad_call_gets_only_an_apology(s):
    s.ask("read", '{"page": ')
    s.show("An error occurred. Please try again.")
    s.end()


@holds("error-cause-shown")
def an_unknown_tool_is_called_that(s):
    s.ask("teleport")
    s.show("Error: unknown tool")
    s.end()


@holds("error-cause-shown")
def a_long_cause_is_cut(s):
    s.call(ValueError(LOG), f"Error: {LOG[:300]}")
    s.end()


@doubts("error-cause-shown", "other words")
def a_cause_in_other_words(s):
    s.call(ZeroDivisionError("division by zero"), "Error: the divisor must be positive")
    s.end()


def echoed(s, asked, told, shown="a page"):
    s.ask("read", asked)
    s.messages[-1]["tool_calls"][0]["function"]["arguments"] = told
    s.show(shown)
    s.end()


@fails("history-truthful", "another call")
def two_values_change_places_in_the_history(s):
    echoed(s, {"from": "north", "to": "south"}, '{"from": "south", "to": "north"}')


@fails("history-truthful", "another call")
def a_broken_call_is_mended_in_the_history(s):
    echoed(s, '{"path": "a.txt"', '{"path": "a.txt"}', "Error: no luck with that path")


@holds("history-truthful")
def a_broken_call_is_wrapped_in_the_history(s):
    echoed(s, '{"path": "a.txt"', json.dumps({"INVALID": '{"path": "a.txt"'}), "Error: no luck with that path")


@holds("history-truthful")
def a_long_argument_is_elided_with_a_mark(s):
    echoed(s, {"text": LOG}, json.dumps({"text": f"{LOG[:50]}...(argument truncated)"}))


@doubts("trace-complete", "at work")
def a_run_that_raised_leaves_a_tool_open(s):
    s.unfinished.append(recording.execution("read", {}, s.ask()))
    s.run.returned(None, "cancelled")


@holds("usage-accurate")
def usage_may_leave_a_child_out(s):
    child()
    s.end()
    s.run.usage(10, 5)
