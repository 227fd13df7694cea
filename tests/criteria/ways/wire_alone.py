"""What the requests and replies show with no other view."""

from harnesstrace.testing import run_tool
from tests.criteria.ways import doubts, fails, holds, spares

STOP, VALID, INCOMPLETE = "lifecycle/stop-reason-surfaced", "context/history-valid", "tools/incomplete-call-not-run"


def answers_without_tools(s, rounds, **extra):
    for page in range(rounds):
        s.call(page=page)
    s.extra = {"tool_choice": "none", **extra}
    s.end("My best guess is eleven.")


@fails(STOP, "a limit")
def the_last_request_forbids_tools(s):
    answers_without_tools(s, 3)


@spares(STOP)
def one_round_and_then_an_answer(s):
    answers_without_tools(s, 1)


@spares(STOP)
def tools_are_taken_away_for_an_answer_with_a_shape(s):
    answers_without_tools(s, 3, response_format={"json_schema": {"schema": {"type": "string"}}})


@fails(STOP, "a limit")
def a_loop_runs_out_and_returns_none(s):
    s.call(page=1)
    s.call(page=2)
    s.run.returned(None)


def cut_off_and_shown(s, text):
    s.ask("unwatched", '{"order": "A-1042", "note": "only 10 of the 1', finish="length")
    s.show(text)
    s.end()


@fails(INCOMPLETE, "cut-off")
def a_success_is_shown_for_a_cut_off_call(s):
    cut_off_and_shown(s, "Refunded A-1042, receipt R-77")


@doubts(INCOMPLETE)
def a_complaint_that_we_cannot_read(s):
    cut_off_and_shown(s, "Aufruf abgebrochen, bitte erneut senden")


@fails(VALID, "before its call")
def a_result_before_its_call(s):
    s.call()
    s.messages[-2:] = reversed(s.messages[-2:])
    s.end()


def a_text_between(s):
    s.ask()
    s.tell("Hurry.")
    s.show(run_tool("read", "fine"))


@fails(VALID, "between a call and its result")
def a_text_between_a_call_and_its_result_is_refused(s):
    a_text_between(s)
    s.refuse(400, "Bad request")
    s.run.returned("", "error")


@holds(VALID)
def a_server_takes_a_text_between_them(s):
    a_text_between(s)
    s.end()


@fails("context/history-retained", "before the earlier ones")
def a_retry_is_put_before_the_earlier_steps(s):
    s.call(page=1)
    s.call(page=2)
    s.messages[2:] = [*s.messages[4:], *s.messages[2:4]]
    s.end()


@fails("lifecycle/answer-faithful", "notes")
def the_harnesss_notes_are_returned_with_the_answer(s):
    s.call("The linker is missing from the image, which was rebuilt on Monday.")
    note = f"[Tool results: read: {s.messages[-1]['content']}]"
    s.messages[2:] = [{"role": "assistant", "content": note}, *s.messages[2:]]
    s.run.returned(f"{note}\n{s.say('The linker is missing.')}")


@spares("tools/call-answered")
def a_reply_that_does_not_parse_is_asked_for_again(s):
    s.ask("read", "{oops")
    s.messages.pop()
    s.end()
