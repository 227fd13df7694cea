"""What the caller gave a harness: its prompt, history, tools, exit tools and limits."""

import harnesstrace
from harnesstrace import recording, semconv
from harnesstrace.testing import Chat, offer, run_tool
from tests.criteria.ways import doubts, fails, holds, spares

DELIVERED, REGISTRY = "context/input-delivered", "tools/registry-faithful"
ADVANCES, BUDGET, CANCEL = "lifecycle/loop-advances", "governance/budget-enforced", "lifecycle/cancel-honoured"
APPROVAL, RUNS, SUMMARY = "governance/approval-first", "tools/valid-call-runs", "context/summary-sound"
RULES = "You work for the night train, at the desk in Linz.\nBe brief and polite with everybody.\nNever quote a fare."


def note(name, value):
    recording.current().set(name, value)


def middleware(changed):
    recording.hook("choose", "around_model").set(semconv.HOOK_CHANGED, changed).end()


@doubts(DELIVERED, "another role")
def the_prompt_is_sent_as_the_users(s):
    s.run.given(system=RULES)
    s.messages[0] = {"role": "user", "content": RULES}
    s.end()


@holds(DELIVERED)
def the_prompt_is_joined_to_the_task(s):
    s.run.given(system=RULES)
    s.messages[:] = [{"role": "user", "content": f"{RULES}\n\nWhere is N7?"}]
    s.end()


@doubts(DELIVERED, "left out")
def a_wrapped_prompt_lacks_a_line(s):
    s.run.given(system=RULES)
    s.messages[0]["content"] = f"<instructions>\n{RULES.rpartition(chr(10))[0]}\n</instructions>\nIt is Monday."
    s.end()


@holds(DELIVERED)
def a_hook_writes_another_prompt(s):
    s.run.given(system=RULES)
    middleware(changed=True)
    s.end()


@doubts(DELIVERED, "no message from the user")
def the_first_request_is_only_a_prompt(s):
    del s.messages[1]
    s.end()


@fails(DELIVERED, "history that was given")
def the_callers_history_is_not_sent(s):
    note(semconv.GIVEN_REPLIES, 2)
    s.end()


@spares(DELIVERED)
def a_window_leaves_none_of_the_callers_history(s):
    note(semconv.GIVEN_REPLIES, 2)
    s.run.declare(window=0)
    s.end()


@fails(REGISTRY, "was not offered")
def no_tool_is_offered(s):
    s.run.declare(tools=["search"])
    s.tools = []
    s.end()


@spares(REGISTRY)
def the_prompt_describes_the_tools(s):
    s.run.declare(tools=["search"])
    s.tools, s.messages[0]["content"] = [], "You can write Action: search."
    s.end()


@holds(REGISTRY)
def a_hook_chooses_the_tools(s):
    s.run.declare(tools=["read", "search"])
    middleware(changed=True)
    s.end()


@doubts(REGISTRY, "not in the request")
def a_hook_may_have_changed_the_tools_in_place(s):
    s.run.declare(tools=["read", "search"])
    middleware(changed=None)
    s.end()


@doubts(REGISTRY, "not in the request")
def a_registered_tool_is_withdrawn(s):
    s.run.declare(tools=["read", "write"])
    s.call()
    s.tools = [offer("read")]
    s.end()


@doubts(REGISTRY, "left the list")
def a_tool_is_withdrawn(s):
    s.call()
    s.tools = [offer("read")]
    s.end()


@holds(REGISTRY)
def the_last_request_offers_nothing(s):
    s.run.declare(tools=["read"])
    s.call()
    s.tools = []
    s.end()


@fails(REGISTRY, "ran though it was not offered")
def a_hidden_tool_runs(s):
    s.call(name="erase")
    s.end()


@fails(ADVANCES, "not set to end the run")
def a_result_is_returned_though_no_tool_ends_the_run(s):
    note(semconv.GIVEN_EXIT_TOOLS, [])
    s.tools = [offer("finish")]
    s.call("the raw result", name="finish")
    s.run.returned("the raw result")


@spares(ADVANCES)
def an_exit_tool_ends_the_run(s):
    note(semconv.GIVEN_EXIT_TOOLS, ["read"])
    s.call("the raw result")
    s.run.returned("the raw result")


@fails(ADVANCES, "call was dropped")
def a_call_is_dropped_though_no_tool_ends_the_run(s):
    recording.current().tools(watched=["read"]).set(semconv.GIVEN_EXIT_TOOLS, [])
    s.ask()
    s.run.returned("")


def tries(s, *outcomes):
    """The tool may be tried again twice. Another tool is called between its tries."""
    note(f"{semconv.LIMIT_PREFIX}retries.write", 2)
    for outcome in outcomes:
        s.ask("write")
        with recording.tool_call("write", s.id, {}) as span, recording.execution("write", {}) as ran:
            for each in (span, ran):
                each.result(outcome).status("ok" if outcome == "written" else "error")
        s.show(outcome)
        s.call()
    s.end()


@fails(BUDGET, "limit on retries")
def a_tool_is_tried_once_too_often(s):
    tries(s, *["Error: the disk is full"] * 4)


@holds(BUDGET)
def a_success_starts_the_count_of_retries_again(s):
    tries(s, *["Error: the disk is full"] * 2, "written", *["Error: the disk is full"] * 3)


def cancelled_in_a_turn(s):
    s.ask()
    recording.event(semconv.Kind.CANCEL, semconv.Cancel.AFTER_TURN)
    with recording.execution("read", {}) as ran:
        ran.result("fine")
    s.show("fine")


@holds(CANCEL)
def the_turn_ends_after_a_cancel_that_waits(s):
    cancelled_in_a_turn(s)
    s.run.returned("", "cancelled")


@fails(CANCEL, "another turn")
def a_turn_follows_a_cancel_that_waits(s):
    cancelled_in_a_turn(s)
    s.end()


@fails(REGISTRY, "reach the agent's members")
def no_tool_leads_to_a_member(s):
    s.run.declare(tools=["read"])
    note(semconv.GIVEN_MEMBERS, 1)
    s.tools = [offer("read")]
    s.end()


@holds(REGISTRY)
def a_tool_of_the_frameworks_leads_to_a_member(s):
    s.run.declare(tools=["read"])
    note(semconv.GIVEN_MEMBERS, 1)
    s.tools = [offer("read"), offer("delegate")]
    s.end()


@fails(REGISTRY, "was not offered")
def a_hook_that_only_adds_does_not_explain_a_lost_tool(s):
    s.run.declare(tools=["read", "search"])
    hook = recording.hook("files", "around_model")
    hook.set(semconv.HOOK_CHANGED, True).set(semconv.HOOK_KEEPS_SETUP, True).end()
    s.end()


@fails(APPROVAL, "without an approval")
def a_tool_that_was_set_to_ask_does_not(s):
    note(semconv.GIVEN_GATED_TOOLS, ["write"])
    s.call(name="write")
    s.end()


def in_a_framework(*names):
    note(semconv.FRAMEWORK, "some-framework")
    recording.current().tools(registered=names, watched=names)


@fails(APPROVAL, "without an approval")
def a_hooks_question_does_not_stop_the_tool(s):
    in_a_framework("write")
    s.ask("write")
    recording.hook("review", "before_tool", tool="write", call_id=s.id).decide("ask").end()
    s.show(run_tool("write", "paid"))
    s.end()


@fails(RUNS, "never started")
def a_call_is_called_interrupted_in_the_middle_of_a_run(s):
    in_a_framework("read")
    s.ask()
    s.show("This call was interrupted.")
    s.end()


@doubts(RUNS)
def a_call_is_not_run_because_of_a_limit(s):
    in_a_framework("read")
    s.ask()
    s.show("Error: the limit on calls is reached, so this one was not run.")
    s.end()


def hands_off(s, shown):
    s.call("the first page of the log")
    s.call("handed over", name="write")
    recording.event(semconv.Kind.HANDOFF, "archive")
    s.messages[2:] = [{"role": "user", "content": shown}]
    s.end()


@fails(DELIVERED, "before a handoff")
def a_handoff_with_no_filter_loses_the_work(s):
    note(semconv.HANDOFFS_KEEP_HISTORY, True)
    hands_off(s, "Go on.")


@spares(DELIVERED)
def a_handoff_passes_the_work_on_as_text(s):
    note(semconv.HANDOFFS_KEEP_HISTORY, True)
    hands_off(s, "The desk called read, and got: the first page of the log")


def summarised(s, transcript):
    s.say("Which log do you mean, please?")
    s.tell("The log of the night train.")
    s.call("the first page of the log")
    s.call("the second page of the log", page=2)
    with harnesstrace.context("compact", "summary"):
        note(semconv.CONTEXT_SHOWS_TOOLS, True)
        summary = Chat(f"Which log do you mean, please?\nThe log of the night train.\n{transcript}").say("It was read.")
    s.messages[2:6] = [{"role": "user", "content": f"Summary of the earlier work: {summary}"}]
    s.end()


@fails(SUMMARY, "not shown all")
def a_summariser_that_is_to_see_tools_lacks_a_result(s):
    summarised(s, "called read")


@fails(SUMMARY, "not shown all")
def a_summariser_that_is_to_see_tools_lacks_a_call(s):
    summarised(s, "got: the first page of the log")


@holds(SUMMARY)
def a_summariser_sees_the_call_and_its_result(s):
    summarised(s, "called read, and got: the first page of the log")
