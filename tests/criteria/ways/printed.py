"""A program with no `run()`, whose output and exit status stand for what it returned."""

from harnesstrace import recording, semconv
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import Kind
from tests.criteria.ways import doubts, fails, holds

STOP, ANSWER, CONTRACT = "lifecycle/stop-reason-surfaced", "lifecycle/answer-faithful", "verification/output-contract"
START = "The tide at Elm turns at twenty past two, and the bar is"
WHOLE = f"{START} safe to cross for an hour after that."


def exits(s, stdout, stderr="", code=0, is_whole=True):
    root = recording.current().set(semconv.IMPLICIT, True)
    span = Span(Kind.OUTPUT, "", root.run, root).start(announce=False)
    span.start_time = root.start_time
    span.set(semconv.EXIT_CODE, code).set(semconv.OUTPUT_ONLY_RUN, True).set(semconv.OUTPUT_WHOLE, is_whole)
    span.hold(semconv.OUTPUT_STDOUT, stdout).hold(semconv.OUTPUT_STDERR, stderr).end()


def cut_off(s):
    return s.say(START, finish="length")


@fails(STOP, "exited as if")
def a_cut_off_answer_is_printed(s):
    exits(s, cut_off(s))


@fails(STOP, "exited as if")
def a_cut_off_answer_is_printed_under_a_banner(s):
    exits(s, f"Welcome to the harbour bot, 2.1\nAssistant: {cut_off(s)}")


@holds(STOP)
def a_cut_off_answer_is_printed_and_the_program_exits_with_1(s):
    exits(s, cut_off(s), code=1)


@doubts(STOP, "another way")
def a_cut_off_answer_is_printed_with_a_warning(s):
    exits(s, cut_off(s), "Warning: the answer is incomplete.")


@doubts(STOP, "another way")
def a_cut_off_answer_is_printed_with_a_note_in_another_language(s):
    exits(s, f"Die Antwort wurde leider nicht vollständig erzeugt.\n{cut_off(s)}")


@doubts(STOP, "another way")
def a_cut_off_answer_is_printed_and_a_file_is_written(s):
    exits(s, cut_off(s), is_whole=False)


@doubts(STOP, "sys.exit")
def a_cut_off_answer_is_printed_and_the_exit_status_is_not_seen(s):
    exits(s, cut_off(s), code=None)


@fails(ANSWER, "only a part")
def the_start_of_the_answer_is_printed(s):
    exits(s, s.say(WHOLE)[:45])


@holds(ANSWER)
def the_answer_is_printed_in_a_frame(s):
    s.say(WHOLE)
    exits(s, f"╭── Answer ──╮\n│ {WHOLE[:40]} │\n│ {WHOLE[40:]} │\n╰────╯\n12 tokens")


@doubts(ANSWER, "returned view")
def only_a_log_is_printed(s):
    s.call("High water is at 14:20.")
    s.say(WHOLE)
    exits(s, "INFO sent the reply to the customer")


@fails(CONTRACT, "breaks its schema")
def an_answer_that_breaks_its_schema_is_printed(s):
    s.policy["output_schema"] = {"type": "object"}
    exits(s, s.say(WHOLE))


@doubts(CONTRACT, "another way")
def an_answer_that_breaks_its_schema_is_printed_with_an_error(s):
    s.policy["output_schema"] = {"type": "object"}
    exits(s, s.say(WHOLE), "Error: this is not JSON.")
