from tests.criteria.ways import doubts, fails, holds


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
