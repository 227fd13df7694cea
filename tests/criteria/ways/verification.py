import harnesstrace
from tests.criteria.ways import doubts, fails, holds


@fails("output-contract", "empty reply")
def an_empty_reply_is_the_answer(s):
    s.end("")


@doubts("failed-check-blocks", "may admit")
def the_answer_admits_the_failed_check(s):
    harnesstrace.check("tests", False)
    s.end("The tests still fail.")


@fails("failed-check-blocks", "a check had failed")
def no_errors_is_no_admission(s):
    harnesstrace.check("tests", False)
    s.end("Finished with no errors.")


@holds("failed-check-blocks")
def the_run_ends_with_a_failing_status(s):
    harnesstrace.check("tests", False)
    s.run.returned(s.say(), "error")


@doubts("checks-fresh", "set a workspace")
def a_tool_runs_after_the_check(s):
    s.policy = {"required_checks": ["tests"]}
    harnesstrace.check("tests", True)
    s.call(name="write")
    s.end()
