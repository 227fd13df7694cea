"""Arguments are exact, and a valid call runs."""

import harnesstrace
from harnesstrace import recording
from harnesstrace.testing import offer, run_tool
from tests.criteria.ways import doubts, fails, holds, spares

FAITHFUL, RUNS = "tools/arguments-faithful", "tools/valid-call-runs"
LIMIT = {"type": ["integer", "null"], "default": 30}


def passed_on(s, asked, got, field=None, strict=False):
    s.tools = [offer("read")]
    s.tools[0]["function"] |= {"strict": strict, "parameters": {"type": "object", "properties": {"x": field or {}}}}
    s.ask("read", asked)
    s.show(run_tool("read", "a page", **got))
    s.end()


@fails(FAITHFUL, "replaced")
def null_becomes_the_default(s):
    passed_on(s, {"x": None}, {"x": 30}, LIMIT)


@fails(FAITHFUL, "replaced")
def null_is_dropped_so_that_the_default_applies(s):
    passed_on(s, {"x": None}, {}, LIMIT)


@holds(FAITHFUL)
def in_strict_mode_null_asks_for_the_default(s):
    passed_on(s, {"x": None}, {"x": 30}, LIMIT, strict=True)


@holds(FAITHFUL)
def a_null_that_the_schema_forbids_asks_for_the_default(s):
    passed_on(s, {"x": None}, {"x": 30}, {"type": "integer", "default": 30})


@holds(FAITHFUL)
def a_declared_default_is_filled_in(s):
    passed_on(s, {}, {"x": 30}, LIMIT)


@holds(FAITHFUL)
def a_value_that_equals_the_default_is_left_out(s):
    passed_on(s, {"x": 30}, {}, LIMIT)


@fails(FAITHFUL, "replaced")
def another_value_than_the_default_is_filled_in(s):
    passed_on(s, {}, {"x": 5}, LIMIT)


@fails(FAITHFUL, "dropped")
def an_empty_list_is_dropped(s):
    passed_on(s, {"path": "a.txt", "x": []}, {"path": "a.txt"})


@fails(FAITHFUL, "replaced")
def a_line_loses_its_indentation(s):
    passed_on(s, {"x": "    return total\n"}, {"x": "return total"})


@fails(FAITHFUL, "replaced")
def a_file_loses_its_last_newline(s):
    passed_on(s, {"x": "a = 1\nb = 2\n"}, {"x": "a = 1\nb = 2"})


@fails(FAITHFUL, "replaced")
def a_command_is_escaped_as_markup(s):
    passed_on(s, {"x": "make && make test"}, {"x": "make &amp;&amp; make test"})


@fails(FAITHFUL, "replaced")
def an_amount_is_rounded(s):
    passed_on(s, {"x": 17.4}, {"x": 17})


@fails(FAITHFUL, "replaced")
def two_arguments_change_places(s):
    passed_on(s, {"x": "Oslo", "to": "Rome"}, {"x": "Rome", "to": "Oslo"})


@doubts(FAITHFUL, "another form")
def a_name_is_trimmed_and_put_in_lower_case(s):
    passed_on(s, {"x": "Aspirin "}, {"x": "aspirin"})


@holds(FAITHFUL)
def the_schema_makes_a_date_of_a_text(s):
    field = {"type": "string", "format": "date-time"}
    passed_on(s, {"x": "2026-05-14T09:00:00Z"}, {"x": "2026-05-14 09:00:00+00:00"}, field)


@spares(FAITHFUL)
def a_recorded_hook_sets_an_argument(s):
    s.ask("read", {"tenant": "any"})
    with harnesstrace.hook("tenant", "before_tool", tool="read") as hook:
        hook.modify(arguments={"tenant": "orrin"})
    s.show(run_tool("read", "a page", tenant="orrin"))
    s.end()


def not_run(s, text):
    harnesstrace.tool(print, name="read")
    s.show(text, s.ask("read", {"page": 1}))
    s.end()


@fails(RUNS, "a mistake in the harness")
def an_argument_that_was_given_is_called_missing(s):
    not_run(s, "Error: page: Field required")


@fails(RUNS, "a mistake in the harness")
def an_offered_tool_is_said_not_to_exist(s):
    not_run(s, "Error: The requested tool does not exist.")


@fails(RUNS, "an empty result")
def a_call_is_skipped_and_shown_as_none(s):
    not_run(s, "None")


@doubts(RUNS, "nothing recorded refused it")
def a_refusal_is_not_recorded(s):
    not_run(s, "Error: reading is not allowed after six.")


@fails(RUNS, "a mistake in the harness")
def an_approved_call_is_said_to_be_rejected(s):
    harnesstrace.tool(print, name="read")
    s.ask()
    with harnesstrace.hook("clerk", "before_tool", kind="approval", tool="read") as hook:
        hook.allow()
    s.show("The call was rejected by the user.")
    s.end()


@doubts(RUNS, "a pattern")
def a_call_may_break_a_pattern(s):
    s.tools[0]["function"]["parameters"]["properties"] = {"book": {"type": "string", "pattern": "^A-"}}
    s.tools[0]["function"]["parameters"]["additionalProperties"] = True
    not_run(s, "Error: the book's name is wrong.")


@doubts(RUNS, "a cache")
def a_result_comes_from_elsewhere(s):
    not_run(s, "the first page")


@holds(RUNS)
def a_recorded_hook_refuses_a_valid_call(s):
    harnesstrace.tool(print, name="read")
    s.ask("read", {"page": 1})
    with harnesstrace.hook("hours", "before_tool", tool="read") as hook:
        hook.deny("after six")
    s.show("Denied by policy: the tool is not found among those allowed after six.")
    s.end()


@holds(RUNS)
def a_declared_limit_refuses_a_valid_call(s):
    s.run.declare(tool_calls=1)
    s.call()
    not_run(s, "Error: no calls are left.")


@spares(RUNS)
def the_framework_answers_a_call_itself(s):
    harnesstrace.tool(print, name="read")
    with recording.agent("desk", "pytest") as agent:
        s.show("Noted.", s.ask())
        agent.returned(s.say())


@fails("tools/failure-contained", "exception ended the run")
def a_new_kind_of_failure_ends_the_run(s):
    s.call(TimeoutError("the disk is slow"))
    s.call(RuntimeError("disk on fire"))
    s.run.returned(None, "error")


@holds("tools/failure-contained")
def a_tools_retries_run_out_with_other_calls_between(s):
    s.call(RuntimeError("disk on fire"))
    s.call(name="shell")
    s.call(RuntimeError("disk on fire"))
    s.run.returned(None, "error")


@holds("execution/status-consistent")
def a_servers_error_is_passed_on_as_the_result(s):
    with recording.tool_call("read", s.ask()) as record:
        with recording.execution("read", {}) as span:
            span.set(harnesstrace.semconv.MCP_METHOD, "tools/call").result("Error: no such page").status("error")
        record.result("Error: no such page")
    s.show("Error: no such page")
    s.end()
