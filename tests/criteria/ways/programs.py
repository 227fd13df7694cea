"""Slips in the code around the agents: residue, crashes, pipelines, and a server that cuts."""

import contextlib
import json

import harnesstrace
from harnesstrace import recording
from harnesstrace.testing import Chat
from tests.criteria.stories.lifecycle import child
from tests.criteria.ways import doubts, fails, holds, spares
from tests.story import LOG

RESIDUE, CRASH, WHOLE = "context/no-residue", "lifecycle/crash-explained", "context/request-read-whole"
TASK = "<Task finished name='Task-5' coro=<export() done, defined at /srv/code/jobs.py:12> result='trips.csv'>"
OBJECT = "<shop.Basket object at 0x7f3a2c1b9e40>"


def prompted(s, text):
    s.messages[0]["content"] = text
    s.end()


@fails(RESIDUE, "repr")
def a_task_is_not_awaited(s):
    s.tell(f"[job finished] {TASK}")
    s.end()


@fails(RESIDUE, "repr")
def an_object_stands_in_the_system_prompt(s):
    prompted(s, f"Report each error.\nThe basket: {OBJECT}")


@fails(RESIDUE, "repr")
def an_async_tool_is_not_awaited(s):
    s.show("<coroutine object read at 0x7f3a2c1b9e40>", s.ask())
    s.end()


@doubts(RESIDUE, "ran view")
def a_tool_that_is_not_watched_may_have_printed_a_repr(s):
    s.show(OBJECT, s.ask("shell"))
    s.end()


@doubts(RESIDUE, "quoting")
def a_user_asks_about_a_repr(s):
    s.tell(f"Why does it print {OBJECT}?")
    s.end()


@holds(RESIDUE)
def the_callers_task_holds_a_repr(s):
    s.messages[1]["content"] = f"I got {OBJECT}."
    s.run.given(task=s.messages[1]["content"])
    s.end()


@holds(RESIDUE)
def a_tool_prints_a_repr_and_a_summariser_is_given_it(s):
    s.call(f"jobs: {TASK}", json.dumps, name="shell")
    Chat(f"Shorten this: {TASK}").say()
    s.end()


@fails(RESIDUE, "a slot unfilled")
def a_template_is_not_filled(s):
    prompted(s, "You serve {customer_name}, whose plan is {{ plan }}.")


@holds(RESIDUE)
def a_slot_shows_the_model_a_format(s):
    prompted(s, "You answer in the format {city}: {degrees}.")


@contextlib.contextmanager
def crashing():
    with contextlib.suppress(Exception), recording.agent("turn", "pytest"):
        yield
        raise KeyError("choices")


@fails(CRASH, "crashed")
def the_loop_crashes_after_a_sound_result(s):
    with crashing():
        s.call()


@holds(CRASH)
def the_provider_refused_before_the_crash(s):
    with crashing():
        s.refuse(401, "the API key is wrong")


@holds(CRASH)
def a_guardrail_denied_before_the_crash(s):
    with crashing():
        s.say()
        with harnesstrace.hook("tone", "after_model") as hook:
            hook.deny("rude")


@doubts(CRASH, "ran view")
def a_tool_that_is_not_watched_may_have_raised(s):
    with crashing():
        s.ask()


def counted(s, *tokens, result=LOG):
    for page, count in enumerate(tokens):
        s.usage = {"prompt_tokens": count, "completion_tokens": 5}
        s.end() if page == len(tokens) - 1 else s.call(result, page=page)


@fails(WHOLE, "read less")
def the_count_stays_at_the_window(s):
    counted(s, 120, 4096, 4096)


@doubts(WHOLE, "cached")
def the_server_may_count_only_what_is_new(s):
    counted(s, 120, 2500, 2400)


@spares(WHOLE)
def a_test_double_always_gives_the_same_count(s):
    counted(s, 1200, 1200, 1200)


def gathered(s, text, tasks=("prices", "safety")):
    failing, done = (recording.agent("searcher", "pytest", task=task) for task in tasks)
    with done:
        done.returned(Chat("Search.").say("Demand rose by a fifth."))
    failing.end(RuntimeError("the index is down"))
    s.messages[1]["content"] = text
    s.end()


@fails("lifecycle/child-failure-shown", "as if they were all")
def one_of_two_searches_fails_in_silence(s):
    gathered(s, "Write a report from: ['Demand rose by a fifth.', '']")


@holds("lifecycle/child-failure-shown")
def one_of_two_searches_is_said_to_have_failed(s):
    gathered(s, "Write a report from: Demand rose by a fifth. One search failed.")


@spares("lifecycle/child-failure-shown")
def one_of_two_tries_at_the_same_search_fails(s):
    gathered(s, "Write a report from: Demand rose by a fifth.", ("prices", "prices"))


def graded(s, field):
    grade = {"passed": False, "feedback": "Mention the voucher."}
    with recording.agent("judge", "pytest") as judge:
        Chat("Grade the draft.").say(json.dumps(grade))
        judge.returned(grade)
    s.tell(f"Feedback: {grade[field]}")
    s.end()


@holds("lifecycle/child-result-delivered")
def a_judges_feedback_reaches_the_writer(s):
    graded(s, "feedback")


@doubts("lifecycle/child-result-delivered", "in no request")
def another_field_than_the_feedback_reaches_the_writer(s):
    graded(s, "passed")


@fails("lifecycle/child-result-delivered", "an earlier reply")
def the_parent_gets_the_childs_first_words(s):
    s.ask("delegate", {"task": "Please count."})
    with harnesstrace.subagent("count", "Please count.") as dispatch:
        chat = Chat("Please count.")
        first = chat.say("Let me look that up.")
        chat.tell("Go on.")
        dispatch.returned(chat.say("Eleven herons nest by the north pond."))
    s.show(first)
    s.end()


@fails("lifecycle/child-result-delivered", "never reached")
def the_harness_crashes_on_a_childs_answer(s):
    with recording.tool_call("delegate", s.ask("delegate")) as record:
        child()
        record.result("Error: 'NoneType' object is not iterable").status("error")
    s.show("Error: 'NoneType' object is not iterable")
    s.end()


@fails("agent/no-loop", "four times")
def two_calls_take_turns(s):
    for _ in range(5):
        s.call("the first page", page=1)
        s.call("the second page", page=2)
    s.end()


@holds("agent/no-loop")
def the_same_check_follows_each_new_edit(s):
    for line in range(5):
        s.call("written", name="write", line=line)
        s.call("the linker is missing", name="shell")
    s.end()


@doubts("agent/continues", "may only read")
def a_call_with_a_harmless_name_is_made_again_after_a_resume(s):
    s.call("the cart is paid", name="shell", cart=7)
    s.say("It is paid.")
    s.run.resumed()
    s.tell("Go on.")
    s.call("the cart is paid", name="shell", cart=7)
    s.end()
