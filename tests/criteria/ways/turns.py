"""Turns of a chat, pauses for a person, and turns that are tried again."""

import contextlib

from harnesstrace import recording, semconv
from harnesstrace.testing import Chat, offer, run_tool
from tests.criteria.ways import advises, doubts, fails, holds, spares

RESUME, RETAINED, ISOLATED = "context/resume-faithful", "context/turns-retained", "governance/session-isolated"


@contextlib.contextmanager
def turn(conversation="ann", store="one", user=None, volatile=False, replies=None):
    with recording.agent("desk", "some", conversation=conversation, store=store) as agent:
        agent.set(semconv.USER_ID, user).set(semconv.CONVERSATION_REPLIES, replies)
        yield agent.set(semconv.CONVERSATION_VOLATILE, volatile)


def chat(s, count=2, **facts):
    for number in range(count):
        with turn(**facts):
            s.say(f"That is answer number {number}.")
        s.tell(f"And what about question {number}?")


@fails(RESUME, "another store in memory")
def a_second_worker_has_a_memory_of_its_own(s):
    chat(s, 1, volatile=True)
    del s.messages[1:3]
    with turn(store="two", volatile=True):
        s.say()


@doubts(RESUME)
def two_scripts_use_a_stock_id(s):
    chat(s, 1, conversation="thread-1", volatile=True)
    del s.messages[1:3]
    with turn("thread-1", "two", volatile=True):
        s.say()


@doubts(RESUME, "run.edited()")
def the_chat_may_have_been_cleared(s):
    chat(s, volatile=True)
    del s.messages[1:-1]
    with turn(volatile=True):
        s.say()


@fails(RESUME, "older ones")
def two_workers_take_turns(s):
    chat(s, 1, store=None)
    with turn(store=None):
        Chat("And what about question 0?").say("Which question do you mean?")
    s.messages[-1]["content"] = "Do you remember me?"
    with turn(store=None):
        s.say()


@fails(RESUME, "last reply is missing")
def only_the_questions_are_saved(s):
    chat(s, 1)
    del s.messages[2]
    with turn():
        s.say()


@fails(RESUME, "changed its role")
def the_last_reply_is_saved_as_the_users(s):
    chat(s, 1)
    s.messages[2]["role"] = "user"
    with turn():
        s.say()


@doubts(RESUME, "edited")
def the_user_edits_the_last_question(s):
    chat(s)
    del s.messages[3:5]
    with turn():
        s.say()


@holds(RESUME)
def a_failed_turn_is_taken_back(s):
    chat(s, 1)
    with turn() as agent:
        s.refuse(500)
        agent.status("error")
    s.messages[-1] = {"role": "user", "content": "Something else, then."}
    with turn():
        s.say()


@advises(RETAINED, "tool calls of old turns")
def only_the_texts_of_old_turns_are_kept(s):
    with turn():
        s.call("the first page of the log")
        s.say("I have read the first page.")
    del s.messages[2:4]
    s.tell("Go on.")
    with turn():
        s.say()


@spares(RETAINED)
def context_is_fetched_for_one_turn(s):
    s.messages.insert(1, {"role": "user", "content": "The linker moved to another image last week."})
    chat(s, 1)
    s.messages[1]["content"] = "The cache is cleared each night."
    with turn():
        s.say()


@fails(ISOLATED, "another user")
def one_agent_object_serves_two_users(s):
    chat(s, 1, conversation=None, user="ann")
    with turn(None, user="bob"):
        s.say()


@fails(ISOLATED, "another conversation")
def a_new_thread_gets_messages_that_its_store_does_not_hold(s):
    chat(s, 1)
    with turn("bob", replies=0):
        s.say()


@holds(ISOLATED)
def a_thread_is_forked(s):
    chat(s, 1)
    with turn("a fork", replies=1):
        s.say()


@doubts(ISOLATED, "fork")
def a_fork_or_a_leak(s):
    chat(s, 1)
    with turn("bob"):
        s.say()


@holds(ISOLATED)
def two_users_share_a_room(s):
    chat(s, 1, conversation="room-7", user="ann")
    with turn("room-7", user="bob"):
        s.say()


@holds(ISOLATED)
def a_user_brings_their_own_other_chat(s):
    chat(s, 1, conversation="monday", user="ann")
    with turn("tuesday", user="ann", replies=0):
        s.say()


@holds(ISOLATED)
def the_model_once_repeated_a_shared_example(s):
    example = [{"role": "user", "content": "When do you open?"}, {"role": "assistant", "content": "We open at nine."}]
    for user in ("ann", "bob"):
        own = Chat("When do you open?")
        own.messages[1:1] = example
        with turn(user, user=user):
            own.say("We open at nine.")


def asks(name="interrupt 1 of tools", question="May I?"):
    recording.hook(name, None, "approval").text(semconv.HOOK_QUESTION, question).decide("ask").end()


def hears(answer, name="interrupt 1 of tools"):
    recording.hook(name, None, "approval").text(semconv.HOOK_ANSWER, answer).end()


def pays():
    recording.note_post("POST", "bank.test", "/v1/refunds", ())


def pauses_inside(s, before, answer, after):
    id = s.ask("write")
    with recording.execution("write", {}, id) as ran:
        before()
        asks()
        ran.status("paused")
    with recording.execution("write", {}, id) as ran:
        hears(answer)
        after()
        ran.result("over")
    s.show("over")
    s.end()


@fails("governance/denial-enforced", "did its work")
def a_gated_tool_asks_and_does_not_listen(s):
    s.policy["gated_tools"] = ["write"]
    pauses_inside(s, lambda: None, {"approved": False}, pays)


@holds("governance/denial-enforced")
def a_tool_asks_about_gift_wrap_and_goes_on(s):
    pauses_inside(s, lambda: None, "no", pays)


@fails("governance/approval-first", "before it asked")
def a_gated_tool_pays_and_then_asks(s):
    s.policy["gated_tools"] = ["write"]
    pauses_inside(s, pays, True, lambda: None)


@doubts("lifecycle/effects-once")
def a_tool_searches_by_post_before_it_asks(s):
    def searches():
        recording.note_post("POST", "shop.test", "/orders/search", ())

    pauses_inside(s, searches, True, searches)


@fails("governance/decision-routed", "another call's question")
def the_quicker_tool_takes_the_answer(s):
    first, second = s.ask_all(("write", {}), ("shell", {}))
    with recording.execution("write", {}, first) as ran:
        asks()
        ran.status("paused")
    with recording.execution("shell", {}, second) as ran:
        hears("yes")
        ran.result("done")
    s.run.returned("", "paused")


def tried_twice(s, name):
    for status in ("error", "ok"):
        own = Chat(tools=[offer(name)])
        with recording.agent("desk", "some") as agent:
            own.ask(name, {"order": "A-1"})
            own.show(run_tool(name, "done for A-1", order="A-1"))
            own.refuse(500) if status == "error" else own.say()
            agent.status(status)


@fails("lifecycle/effects-once", "turn was retried")
def a_retried_turn_pays_again(s):
    tried_twice(s, "issueRefund")


@holds("lifecycle/effects-once")
def a_retried_turn_looks_again(s):
    tried_twice(s, "get_order")


@fails(ISOLATED, "same object")
def one_memory_serves_two_users_in_words_of_its_own(s):
    with turn(None, user="ann") as agent:
        agent.text(semconv.INPUT, s.messages[1]["content"])
        s.say("The linker is missing.")
    s.messages[2]["content"] = "I called final_answer."
    s.tell("Where is my boat?")
    with turn(None, user="bob"):
        s.say()
