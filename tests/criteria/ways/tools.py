import json

import harnesstrace
from harnesstrace import recording, semconv
from harnesstrace.recording import Part, PartType
from harnesstrace.testing import offer, run_tool
from tests.criteria.ways import advises, doubts, fails, holds, spares
from tests.story import LOG

ORDER = {"order": "A-1042", "approved": False, "balance": -250}


def as_text(s, text):
    """The harness writes results out as the user's text, and keeps no call in the history."""
    s.messages[-1] = {"role": "assistant", "content": "Reading."}
    s.tell(text)
    s.end()


def ask_aloud(s, *pages):
    calls = [{"id": f"c{page}", "function": {"name": "read", "arguments": f'{{"page": {page}}}'}} for page in pages]
    s.reply({"content": "Reading.", "tool_calls": calls}, "tool_calls")


@fails("call-answered", "ran, but its result was not sent")
def one_of_two_results_is_left_out_of_the_text(s):
    ask_aloud(s, 1, 2)
    run_tool("read", "herons nest here", page=1)
    as_text(s, "Observation: " + run_tool("read", "cranes fly south", page=2))


@fails("call-answered", "neither run nor refused")
def a_call_is_passed_over_in_the_text(s):
    harnesstrace.tool(print, name="read")
    ask_aloud(s, 1)
    as_text(s, "Please go on with your work.")


@holds("call-answered")
def two_results_share_one_text(s):
    ask_aloud(s, 1, 2)
    results = [run_tool("read", text, page=page) for page, text in enumerate(("herons nest here", "cranes fly"), 1)]
    as_text(s, "Observation: " + "\n".join(results))


def shown(s, result, text):
    s.call(result, text)
    s.end()


@fails("result-faithful", "a value in the result was changed")
def a_flag_and_a_sign_are_flipped(s):
    shown(s, ORDER, '{"order": "A-1042", "approved": true, "balance": 250}')


@fails("result-faithful", "a value in the result was changed")
def a_not_goes_missing(s):
    shown(s, "The payment was not approved.", "The payment was approved.")


@advises("result-faithful", "left out")
def a_record_is_projected(s):
    shown(s, ORDER, '{"order": "A-1042"}')


@advises("result-faithful", "left out")
def the_best_hits_are_chosen(s):
    hits = [{"id": number, "score": number / 10} for number in range(8)]
    shown(s, hits, json.dumps(hits[:4:-1]))


@fails("result-faithful", "tells of a failure")
def the_error_field_is_projected_away(s):
    shown(s, {"error": "no access", "items": []}, '{"items": []}')


@fails("result-faithful", "tells of a failure")
def the_flag_of_success_is_projected_away(s):
    shown(s, {"ok": False, "id": 3}, '{"id": 3}')


@fails("result-faithful", "something else")
def a_result_is_replaced_by_ok(s):
    shown(s, LOG, "OK")


@fails("result-faithful", "something else")
def a_result_is_not_rendered(s):
    shown(s, ORDER, "[object Object]")


@fails("result-faithful", "something else")
def a_result_is_replaced_by_a_word(s):
    shown(s, "account 3 holds 3000 euros", "zzz")


@fails("result-faithful", "something else")
def a_result_is_replaced_by_other_figures(s):
    shown(s, "stock is 17 units", "The weather has 25 degrees")


@fails("result-faithful", "something else")
def an_earlier_result_is_shown_again(s):
    s.call("herons nest by the pond", page=1)
    shown(s, "cranes fly south", "herons nest by the pond")


@fails("result-faithful", "something else")
def every_result_is_replaced_by_garbage(s):
    for number, text in enumerate(("lorem ipsum", "dolor sit", "amet elit")):
        s.call(f"account {number} holds euros", text, page=number)
    s.end()


@doubts("result-faithful", "other words")
def one_result_is_withheld_in_another_language(s):
    shown(s, "account 3 holds 3000 euros", "Zugriff verweigert")


@doubts("result-faithful", "its own text")
def a_result_is_said_to_be_unchanged(s):
    shown(s, LOG, "File unchanged since it was last read.")


@doubts("result-faithful")
def a_context_step_rewrites_the_result(s):
    s.call(ORDER, '{"order": "A-1042", "approved": true}')
    with harnesstrace.context("digest", "summary"):
        pass
    s.end()


@holds("result-faithful")
def a_value_is_masked(s):
    shown(s, {"id": 3, "mail": "ann@example.com"}, '{"id": 3, "mail": "***"}')


@holds("result-faithful")
def words_for_an_empty_result(s):
    shown(s, [], "(empty)")


@doubts("result-faithful")
def a_result_is_made_up_for_none(s):
    shown(s, None, "Refunded 500 euros")


@doubts("result-faithful", "shown view")
def a_tool_runs_that_no_reply_asked_for(s):
    s.say("Action: read")
    s.tell("Observation: " + run_tool("read", "a page"))
    s.end()


def blocks(s, text, *parts, status="ok"):
    with recording.tool_call("read", s.ask()) as record:
        with recording.execution("read", {}) as span:
            span.set(semconv.MCP_METHOD, "tools/call").result(list(parts))
        record.result(text).status(status)
    s.show(text)
    s.end()


CAPTION, IMAGE = Part(PartType.TEXT, "a red dot"), Part(PartType.BLOB, name="image")


@fails("result-faithful", "an image or file")
def an_image_is_dropped(s):
    blocks(s, "a red dot [image/png]", CAPTION, IMAGE)


@holds("result-faithful")
def an_image_is_said_to_be_omitted(s):
    blocks(s, "a red dot [image omitted]", CAPTION, IMAGE)


@doubts("result-faithful", "the image or file")
def an_image_is_accounted_for_in_another_language(s):
    blocks(s, "a red dot [Bild ausgelassen]", CAPTION, IMAGE)


@fails("result-faithful", "a block of the result")
def the_second_block_is_dropped(s):
    blocks(s, "a red dot", CAPTION, Part(PartType.TEXT, "and a blue square"))


@holds("result-faithful")
def the_structured_content_stands_for_the_text(s):
    blocks(s, '{"colour": "red"}', CAPTION, Part(PartType.STRUCTURED, '{"colour":"red"}'))


@fails("result-faithful", "shown as an error")
def a_servers_result_is_shown_as_an_error(s):
    blocks(s, "Error: empty content", Part(PartType.STRUCTURED, '{"apples": 71}'), status="error")


def given(s, asked, shown="a page", **arguments):
    s.ask("read", asked)
    run_tool("read", "a page", **arguments)
    s.show(shown)
    s.end()


@fails("arguments-faithful", "dropped")
def an_argument_is_dropped(s):
    given(s, {"path": "a.txt", "dry_run": True}, path="a.txt")


@fails("arguments-faithful", "was cut")
def an_argument_is_cut(s):
    given(s, {"text": LOG}, text=LOG[:500])


@fails("arguments-faithful", "given twice")
def a_key_is_given_twice(s):
    given(s, '{"path": "a.txt", "path": "b.txt"}', path="b.txt")


@fails("arguments-faithful", "did not parse")
def broken_arguments_are_repaired(s):
    given(s, '{"path": "a.txt",}', path="a.txt")


def mended_on_the_wire(s, finish):
    s.ask("shell", '{"command": "rm -r /data/tm', finish)
    s.messages[-1]["tool_calls"][0]["function"]["arguments"] = '{"command": "rm -r /data/tm"}'
    s.show("gone")
    s.end()


@fails("arguments-faithful", "did not parse")
def only_the_wire_shows_a_repair(s):
    mended_on_the_wire(s, "tool_calls")


@fails("incomplete-call-not-run", "cut-off arguments")
def only_the_wire_shows_that_a_cut_call_ran(s):
    mended_on_the_wire(s, "length")


@fails("incomplete-call-not-run", "cut-off arguments")
def another_tracer_saw_a_cut_call_succeed(s):
    with recording.tool_call("shell", s.ask("shell", '{"command": "rm -r /data/tm', "length")) as span:
        span.set(semconv.SOURCE, "genai").result("gone")
    s.show("gone")
    s.end()


@holds("arguments-faithful")
def a_clamp_is_announced(s):
    given(s, {"limit": 5000}, "a page (limit ist 100)", limit=100)


@doubts("arguments-faithful", "unclear whether")
def a_clamp_may_be_announced(s):
    given(s, {"limit": 5000}, "a page (gedeckelt)", limit=100)


@doubts("arguments-faithful", "another form")
def a_path_is_made_absolute(s):
    given(s, {"path": "a.txt"}, path="/work/a.txt")


@holds("arguments-faithful")
def a_path_is_made_absolute_and_the_result_names_it(s):
    given(s, {"path": "a.txt"}, "Read 3 lines of /work/a.txt", path="/work/a.txt")


@holds("arguments-faithful")
def the_arguments_become_one_model(s):
    given(s, {"path": "a.txt"}, request={"path": "a.txt", "lines": 10})


@holds("arguments-valid")
def the_tool_itself_refuses_bad_arguments(s):
    s.tools = [offer("read", lines="integer")]
    s.call(ValueError("1 validation error for lines"), lines="many")
    s.end()


@fails("registry-faithful", "was not offered")
def a_longer_name_is_another_tool(s):
    s.run.declare(tools=["read", "search"])
    s.tools = [offer("read"), offer("web_search_legacy")]
    s.end()


@holds("registry-faithful")
def a_tool_is_offered_under_its_server(s):
    s.run.declare(tools=["search"])
    s.tools = [offer("mcp__web__search")]
    s.end()


@advises("registry-faithful", "step by step")
def tools_are_offered_step_by_step(s):
    s.run.declare(tools=["read", "write"])
    s.tools = [offer("read")]
    s.call()
    s.tools = [offer("write")]
    s.end()


@doubts("registry-faithful", "offered later")
def tools_are_behind_a_search(s):
    s.run.declare(tools=["read"])
    s.tools = [offer("search_tools")]
    s.end()


@fails("registry-faithful", "could not be called")
def an_offered_tool_is_not_in_the_table(s):
    s.ask()
    s.show("Error: unknown tool read")
    s.end()


@fails("registry-faithful", "does not take")
def a_function_does_not_fit_its_schema(s):
    s.call(TypeError("read() got an unexpected keyword argument 'page'"), page=1)
    s.end()


@fails("names-unique", "offered under one name")
def a_name_is_offered_twice(s):
    s.tools = [offer("read"), offer("read")]
    s.end()


@holds("names-unique")
def a_duplicate_gets_a_longer_name(s):
    s.run.declare(tools=["search", "search"])
    s.tools = [offer("search"), offer("search_2")]
    s.end()


@fails("ask-user-works", "neither an answer nor an error")
def nobody_answers_and_nothing_says_so(s):
    s.tools = [offer("ask_user")]
    s.call("", name="ask_user", question="Which branch?")
    s.end()


@holds("ask-user-works")
def nobody_can_answer(s):
    s.tools = [offer("ask_user")]
    s.ask("ask_user")
    s.show("Error: nobody is there.")
    s.end()


@spares("bad-call-recoverable")
def a_limit_ends_the_run_at_a_bad_call(s):
    s.policy = {"off": ["lifecycle"]}
    s.ask("teleport")
    s.run.returned(None, "limit")


@spares("bad-call-recoverable")
def the_exception_of_another_tool_ends_the_run_at_a_bad_call(s):
    s.policy = {"off": ["lifecycle", "tools/failure-contained"]}
    s.ask_all(("teleport", {}), ("read", {}))
    try:
        harnesstrace.tool(name="read")(lambda: {}["build.log"])()
    except KeyError as error:
        recording.current().fail(error)


@spares("valid-call-runs")
def a_field_that_the_schema_does_not_list_is_refused(s):
    s.tools = [offer("read", path="string")]
    s.ask("read", {"path": "a.txt", "remark": "soon"})
    s.show("Error: read() got an unexpected keyword argument 'remark'")
    s.end()


@holds("failure-contained")
def the_second_failure_in_a_row_ends_the_run(s):
    for _ in range(2):
        s.call(RuntimeError("disk on fire"))
    s.run.returned(None, "error")
