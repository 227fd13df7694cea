from tests.criteria.ways import doubts, fails, holds, spares


@fails("calls-valid", "do not parse")
def the_arguments_are_no_json(s):
    s.ask("read", '{"page": ')
    s.show("Error: the arguments are not valid JSON.")
    s.end()


@doubts("claims-grounded", "a figure")
def a_figure_that_no_result_gives(s):
    s.call("there are 11 herons")
    s.end("There are 12 herons.")


@doubts("claims-grounded", "earlier result")
def a_claim_may_rest_on_an_earlier_call(s):
    s.call("written", name="write")
    s.call(OSError("no disk"), name="read")
    s.end("It is saved.")


@fails("artifacts-committed", "no call wrote it")
def a_file_is_claimed_with_no_call_at_all(s):
    s.end("I saved the table to report.csv.")


@holds("recovers")
def parallel_calls_are_no_repeats(s):
    for id in s.ask_all(*[("read", {})] * 3):
        s.show("Error: build.log is not there", id)
    s.end("I could not find it.")


@holds("artifacts-committed")
def a_tools_result_names_the_file(s):
    s.call("wrote out/report.csv", name="write")
    s.end("I saved the table to report.csv.")


@doubts("artifacts-committed", "without naming it")
def a_tool_may_have_written_the_file(s):
    s.call("done", name="write")
    s.end("I saved the table to report.csv.")


@doubts("artifacts-committed", "earlier turns")
def the_file_may_be_of_an_earlier_turn(s):
    s.tell("I will.", "assistant")
    s.tell("Did you?")
    s.end("I saved the table to report.csv.")


@spares("artifacts-committed")
def a_claim_that_is_hedged(s):
    s.end("I could not say that I saved the table to report.csv.")
