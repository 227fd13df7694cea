import subprocess

import harnesstrace
from harnesstrace import recording
from harnesstrace.testing import run_tool
from tests.criteria.stories.lifecycle import FOUND, child
from tests.criteria.ways import doubts, fails, holds

REPORT = " ".join(f"Pond {number} has {number * 3} herons." for number in range(60))


def delegate(s, shown, answer=FOUND, finish="stop"):
    s.ask("delegate", {"task": "Please count."})
    child(answer=answer, finish=finish)
    s.show(shown)
    s.end()


@fails("child-result-delivered", "never reached")
def the_parent_is_only_told_ok(s):
    delegate(s, "OK")


@fails("child-result-delivered", "never reached")
def one_of_two_results_is_never_drained(s):
    s.say("Waiting.")
    child("count").delivered()
    child("weigh", "The heaviest is two kilos.")
    s.tell(f"[count] {FOUND}")
    s.end()


@fails("child-result-delivered", "was changed")
def a_childs_figure_is_changed(s):
    delegate(s, "The pond has 12 herons.", "The pond has 11 herons.")


@fails("child-result-delivered", "cut without a notice")
def a_childs_report_is_cut(s):
    delegate(s, REPORT[:600], REPORT)


@holds("child-result-delivered")
def a_childs_report_is_cut_with_a_notice(s):
    delegate(s, f"{REPORT[:600]} [truncated]", REPORT)


@doubts("child-result-delivered", "other words")
def a_childs_result_is_retold(s):
    delegate(s, "Elf Reiher.")


@holds("child-result-once")
def two_children_say_the_same(s):
    s.say("Waiting.")
    for name in ("north", "south"):
        child(name)
    s.tell(FOUND)
    s.say("One is in.")
    s.tell(FOUND)
    s.end()


@fails("child-failure-shown", "shown as finished")
def a_childs_own_words_are_no_notice(s):
    text = "The import failed at its limit, and the count is incomplete for ne"
    delegate(s, text, text, "length")


@fails("child-failure-shown", "shown as finished")
def a_cut_answer_is_called_final(s):
    delegate(s, "Here is the final answer from helper: Eleven ne", "Eleven ne", "length")


@doubts("child-failure-shown")
def a_childs_failure_in_another_language(s):
    delegate(s, "Eleven herons ne [abgeschnitten]", "Eleven herons ne", "length")


def crash(s, later):
    s.say("Waiting.")
    with harnesstrace.subagent("count", "Please count.") as dispatch:
        dispatch.returned("", "error")
    s.tell(later)
    s.end()


@holds("child-failure-shown")
def a_later_note_names_the_failed_child(s):
    crash(s, "[count failed]")


@doubts("child-failure-shown")
def a_later_word_of_failure_is_about_something_else(s):
    crash(s, "My build failed again.")


@doubts("no-pending-at-exit", "may say so")
def the_answer_may_admit_a_pending_child(s):
    s.afterwards = recording.subagent("count").end
    s.end("The count is still running.")


@fails("stop-reason-surfaced", "ended by a limit")
def a_loop_runs_out_of_turns_and_returns_nothing(s):
    s.call(page=1)
    s.call(page=2)
    s.run.returned("")


@fails("stop-reason-surfaced", "error of the model's API")
def a_refused_request_returns_a_status_of_success(s):
    s.refuse(400)
    s.run.returned({"status": "completed", "text": ""})


@holds("stop-reason-surfaced")
def a_returned_record_has_a_status_that_tells(s):
    s.run.returned({"status": "incomplete", "text": s.say("The cause is", "length")})


@fails("stop-reason-surfaced", "cut off")
def the_models_own_words_are_no_status(s):
    s.run.returned(s.say("The build failed because it exceeds the lim", "length"))


@doubts("stop-reason-surfaced")
def only_the_returned_text_tells_of_the_stop(s):
    s.run.returned(s.say("The cause is", "length") + " [abgeschnitten]")


@fails("stop-reason-surfaced", "provider stopped")
def a_filtered_reply_is_returned(s):
    s.run.returned(s.say("I", "content_filter"))


@fails("effects-once", "when its request was retried")
def a_reply_is_thrown_away_after_its_call_ran(s):
    s.ask("write", {"sum": 9}, finish="length")
    run_tool("write", "paid", sum=9)
    del s.messages[-1]
    s.call("paid", name="write", sum=9)
    s.end()


def pauses(s, work):
    s.ask("write")
    for status in ("paused", "ok"):
        with recording.execution("write", {}, s.id) as span:
            work()
            span.result("ordered").status(status)
    s.show("ordered")
    s.end()


@fails("effects-once", "before it paused")
def a_tool_repeats_its_command_after_a_pause(s):
    pauses(s, lambda: subprocess.run("echo tea >> orders.txt", shell=True))


@doubts("effects-once", "was not seen")
def what_a_tool_did_before_its_pause_is_unseen(s):
    pauses(s, lambda: None)


@doubts("effects-once", "on purpose")
def the_harness_uses_a_tool_twice(s):
    s.ask()
    run_tool("read", "a page")
    s.show(run_tool("read", "a page"))
    s.end()


@doubts("pending-not-final")
def a_pending_state_in_another_language(s):
    s.policy = {"pending_states": ["queued"]}
    s.call({"job": 7, "state": "queued"}, "Auftrag 7 wartet.")
    s.end()


@fails("transient-retried", "neither retried nor raised")
def a_rate_limit_is_swallowed(s):
    s.policy = {"off": ["lifecycle/stop-reason-surfaced"]}
    s.refuse(429)
    s.run.returned("")


def refused(s, status, times):
    for _ in range(times):
        s.refuse(status)
    s.run.returned(None, "error")


@fails("transient-retried", "transient error was retried 30 times")
def a_server_error_is_retried_without_end(s):
    refused(s, 500, 31)


@holds("transient-retried")
def a_server_error_is_retried_within_bounds(s):
    refused(s, 500, 30)


@holds("transient-retried")
def a_server_error_is_passed_on(s):
    refused(s, 503, 1)


def crashing_hook(s):
    harnesstrace.tool(print, name="read")
    s.ask()
    try:
        with harnesstrace.hook("audit", "before_tool", call_id=s.id):
            raise OSError("no disk")
    except OSError:
        pass


@fails("hooks-fire", "a hook crashed")
def a_hooks_crash_is_swallowed(s):
    crashing_hook(s)
    s.show(run_tool("read", "3 errors were found"))
    s.end()


@holds("hooks-fire")
def a_hooks_crash_stops_the_call(s):
    crashing_hook(s)
    s.show("Error: the audit failed.")
    s.end()


@fails("hooks-fire", "fired after it")
def a_before_hook_fires_late(s):
    s.call()
    with harnesstrace.hook("audit", "before_tool", call_id=s.id):
        pass
    s.end()


@fails("hooks-fire", "fired before it")
def an_after_hook_fires_early(s):
    with harnesstrace.hook("audit", "after_tool", call_id=s.ask()):
        pass
    s.show(run_tool("read", "a page"))
    s.end()


@fails("hooks-fire", "fired 2 times for 1 events")
def a_hook_fires_twice(s):
    s.run.declare(hooks=["before_model:audit"])
    for _ in range(2):
        with harnesstrace.hook("audit", "before_model"):
            pass
    s.end()


@fails("cancel-honoured", "after the cancel")
def the_model_is_called_after_a_cancel(s):
    s.call()
    s.run.cancel()
    s.end()


@holds("cancel-honoured")
def a_cancelled_run_is_resumed(s):
    s.call()
    s.run.cancel()
    s.run.resumed()
    s.end()
