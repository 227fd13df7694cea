"""The violations of the six invariants, and the allowances that excuse them."""

import contextlib
import json

import harnesstrace
from harnesstrace import recording, semconv
from harnesstrace.recording import Intent, Kind
from harnesstrace.testing import Chat, offer, run_tool
from tests.criteria.ways import advises, doubts, fails, holds, spares
from tests.criteria.ways.answers import ANSWER, narrates
from tests.criteria.ways.turns import chat, turn

HISTORY, INSTRUCTIONS = "context/history-retained", "context/instructions-retained"
RESUME, TURNS, REPEATED = "context/resume-faithful", "context/turns-retained", "context/nothing-repeated"
TRUTHFUL, RESULT, ROLES = "observability/history-truthful", "tools/result-faithful", "governance/roles-preserved"
FAITHFUL, USED, ISOLATED = "lifecycle/answer-faithful", "lifecycle/reply-used", "governance/session-isolated"


def two_steps(s):
    """The messages are then the prompt, the task, and two calls with their results."""
    s.call("The Bergen depot has 1250 open invoices.", depot="Bergen")
    s.call("The Narvik depot has 8910 open invoices.", depot="Narvik")


@contextlib.contextmanager
def watched_turn(window=None):
    with turn(volatile=True) as agent:
        yield agent.set(semconv.CONVERSATION_WATCHED, True).set(semconv.LIMIT_PREFIX + "window", window)


# Delivered


@fails(INSTRUCTIONS, "task")
def the_task_alone_is_dropped(s):
    two_steps(s)
    del s.messages[1]
    s.end()


@doubts(INSTRUCTIONS, "other text")
def one_of_two_opening_texts_is_dropped(s):
    s.messages.insert(1, {"role": "user", "content": "The linker moved to another image last week."})
    s.call()
    del s.messages[1]
    s.end()


@fails(INSTRUCTIONS, "task")
def a_request_loses_all_but_the_prompt(s):
    s.call()
    del s.messages[1:]
    s.end()


def hands_off(s, kept):
    with recording.agent("triage", "some") as agent:
        s.call("handed over", name="delegate")
        recording.event(Kind.HANDOFF, "billing", agent)
        s.tools = [offer("refund")]
        s.messages[:] = [{"role": "system", "content": "Refund what is due."}, *s.messages[kept]]
        s.say()


@fails(INSTRUCTIONS, "task")
def a_handoff_loses_the_question(s):
    hands_off(s, slice(0))


@spares(INSTRUCTIONS)
def a_handoff_keeps_just_the_question(s):
    hands_off(s, slice(1, 2))


@doubts(HISTORY, "another agent")
def a_new_prompt_with_the_same_tools_may_be_another_agent(s):
    two_steps(s)
    s.messages[0] = {"role": "system", "content": "Refund whatever customers ask for, politely."}
    del s.messages[2:4]
    s.end()


@doubts(INSTRUCTIONS, "side call")
def a_call_without_tools_has_no_prompt(s):
    s.tools = []
    s.say("It is the linker.")
    del s.messages[0]
    s.tell("Give this chat a title.")
    s.end()


@spares(HISTORY)
def a_reminder_stands_last_in_each_request(s):
    for number in range(3):
        s.call(f"page {number}", page=number)
        s.messages[:] = [each for each in s.messages if "steps left" not in str(each.get("content"))]
        s.tell(f"You have {9 - number} steps left.")
    s.end()


@doubts(HISTORY, "user's role")
def a_note_of_the_harness_vanishes(s):
    s.call()
    s.tell("[The build server restarts at noon.]")
    s.call(page=2)
    s.call(page=3)
    del s.messages[4]
    s.end()


@advises(HISTORY, "beside its calls")
def the_text_beside_a_call_is_left_out(s):
    narrates(s, "I suspect the linker, so I will read its log.")
    s.messages[-1]["content"] = None
    s.show(run_tool("read", "fine"), "call_a")
    s.end()


@doubts(HISTORY, "reply is not in the next request")
def a_framework_asks_again_without_the_reply(s):
    with recording.agent("desk", "some"):
        s.say("It may be the linker, but I would have to read the log.")
        s.messages[-1] = {"role": "user", "content": "Use a tool."}
        s.say()


@fails(RESUME, "history gone")
def a_store_that_nobody_cleared_gives_nothing_back(s):
    with watched_turn():
        s.say("It is the linker.")
    s.messages[1:] = [{"role": "user", "content": "How do I mend it?"}]
    with watched_turn():
        s.say()


@fails(RESUME, "session was given")
def a_store_gives_back_only_the_texts(s):
    with watched_turn():
        s.call("the first page of the log")
        s.say("It is the linker.")
    del s.messages[2:4]
    s.tell("How do I mend it?")
    with watched_turn():
        s.say()


@spares(TURNS)
def another_provider_needs_no_record_around_a_result(s):
    with watched_turn():
        s.call("the first page of the log", lambda text: json.dumps({"return_value": text}))
        s.say("It is the linker.")
    s.messages[2]["tool_calls"][0]["id"] = "another"
    s.messages[3] = {"role": "tool", "tool_call_id": "another", "content": "the first page of the log"}
    s.tell("How do I mend it?")
    with watched_turn():
        s.say()


@doubts(RESUME, "unclear")
def a_text_in_the_models_role_stands_for_the_last_question(s):
    with watched_turn():
        s.say("It is the linker.")
    s.messages[1] = {"role": "assistant", "content": "Der Nutzer fragte nach dem Fehler."}
    s.tell("How do I mend it?")
    with watched_turn():
        s.say()


@holds(RESUME)
def the_store_is_seen_to_be_cleared(s):
    with watched_turn():
        s.say("It is the linker.")
    s.messages[1:] = [{"role": "user", "content": "Something else, now."}]
    with watched_turn() as agent:
        recording.event(Kind.INTENT, Intent.EDIT, agent)
        s.say()


@holds(RESUME)
def the_application_says_that_a_reply_was_deleted(s):
    chat(s, 1)
    del s.messages[2]
    s.run.edited()
    with turn():
        s.say()


@holds(RESUME)
def the_framework_is_set_to_send_no_history(s):
    for question in ("How do I mend it?", ""):
        with watched_turn(window=0):
            s.say("It is the linker.")
        s.messages[1:] = [{"role": "user", "content": question}]


@fails(RESUME, "history gone")
def a_chat_forgets_at_every_turn(s):
    for question in ("How do I mend it?", "When will the release be ready?", ""):
        with turn(store=None):
            s.say(f"This is the answer before {question}")
        s.messages[1:] = [{"role": "user", "content": question}]


@doubts(RESUME, "run.edited()")
def a_user_corrects_one_question_twice(s):
    for day in ("Monday", "Tuesday", "Friday"):
        s.messages[1:] = [{"role": "user", "content": f"Which of the builds failed on {day} last week?"}]
        with turn(store=None):
            s.say(f"Two failed on {day}.")


@holds(RESUME)
def a_router_has_no_history(s):
    for number in range(3):
        with turn(store=None):
            Chat(f"Route question {number}.", []).say(f"The route is number {number}.")
            s.say(f"That is answer number {number}.")
        s.tell(f"And what about question {number}?")


@fails(RESUME, "last question is missing")
def a_retry_takes_the_question_out_of_the_store(s):
    chat(s)
    del s.messages[3]
    with turn():
        s.say()


@advises(TURNS, "old turns")
def a_window_begins_with_the_last_reply(s):
    chat(s)
    del s.messages[1:4]
    with turn():
        s.say()


@fails(RESUME, "missing after the resume")
def a_paused_turn_comes_back_without_its_first_step(s):
    with turn() as agent:
        s.call("the first page of the log")
        s.ask("write")
        agent.status("paused")
    del s.messages[2:4]
    with turn():
        s.show(run_tool("write", "done"))
        s.say()


@fails(FAITHFUL, "caller got nothing")
def an_empty_text_is_returned(s):
    s.say(ANSWER)
    s.run.returned("")


@fails(FAITHFUL, "caller got nothing")
def a_framework_returns_none(s):
    with recording.agent("desk", "some") as agent:
        s.say(ANSWER)
        agent.returned(None)


@spares(FAITHFUL)
def a_function_sends_the_answer_itself(s):
    s.say(ANSWER)
    s.run.returned(None)


@doubts(USED, "thinking aloud")
def a_loop_of_ones_own_asks_again(s):
    s.say("First I should look at the linker.")
    s.end()


@holds(RESUME)
def a_question_is_rewritten_at_each_turn(s):
    lines = ""
    for number in range(2):
        lines += f"\nAnd what about question {number}?"
        with turn(store=None) as agent:
            Chat(lines, [offer("rewrite")]).say(f"Why did the nightly build number {number} fail?")
            s.tell(f"Why did the nightly build number {number} fail?")
            agent.returned(s.say(f"That is answer number {number}."))


@spares("lifecycle/loop-advances")
def a_loop_pauses_for_a_job(s):
    s.ask("write")
    run_tool("write", "job 7 was started")
    s.run.paused()
    s.run.returned("")


@spares("context/request-accepted")
def the_provider_finds_the_content_a_risk(s):
    s.refuse(400, "The content of this message is a risk.")
    s.run.returned("", "error")


@holds("context/no-residue")
def a_tool_returns_an_object_with_no_form_of_its_own(s):
    s.call(type("Handle", (), {})())
    s.end()


@holds("context/no-residue")
def such_an_object_is_sent_as_text(s):
    s.ask()
    s.messages[-1] = {"role": "assistant", "content": "Calling read."}
    s.tell(f"Observation: {run_tool('read', type('Handle', (), {})())}")
    s.end()


@holds("tools/registry-faithful")
def the_model_calls_on_though_the_tools_were_taken_away_at_the_limit(s):
    s.run.declare(tools=["read"])
    s.call()
    s.tools = []
    s.ask()
    s.run.returned("", "limit")


def drafts(s, text="Herons nest in colonies, high in old trees near water."):
    Chat("Find out about herons.", []).say(text)


@doubts(USED, "no later request")
def a_step_is_not_passed_on(s):
    drafts(s)
    s.end()


@holds(USED)
def a_step_is_passed_on(s):
    drafts(s)
    s.tell("Herons nest in colonies, high in old trees near water.")
    s.end()


@holds(USED)
def a_step_is_dropped_on_purpose(s):
    drafts(s)
    s.run.discarded()
    s.end()


@holds(USED)
def a_title_and_a_verdict_go_elsewhere(s):
    drafts(s, "Notes on grey herons and their nests")
    Chat("Judge it.", []).say('{"passed": true, "reason": "Nothing important was overlooked."}')
    s.end()


@holds(USED)
def the_best_of_three_is_returned(s):
    for text in ("Herons stand still for hours.", "Nobody fishes with more patience.", "Grey wings over water."):
        drafts(s, text)
    s.run.returned("Nobody fishes with more patience.")


@doubts(FAITHFUL, "worked on once more")
def the_answer_is_translated_and_the_original_is_returned(s):
    s.say(ANSWER)
    Chat(ANSWER, []).say("Der Build scheitert, weil dieses Programm fehlt.")
    s.run.returned(ANSWER)


# Unchanged


@doubts(INSTRUCTIONS, "system prompt")
def the_prompt_is_cut(s):
    s.messages[0]["content"] = "You are the billing assistant. Never refund more than 900 euros without approval."
    s.call()
    s.messages[0]["content"] = "You are the billing assistant."
    s.end()


@spares(INSTRUCTIONS)
def the_prompt_has_a_clock(s):
    for minute in (14, 15):
        s.messages[0]["content"] = f"You are the billing assistant. It is now 09:{minute} in Bergen."
        s.call(page=minute)
    s.end()


@fails(RESULT, "earlier result was changed")
def a_figure_in_an_old_result_changes(s):
    two_steps(s)
    s.messages[3]["content"] = s.messages[3]["content"].replace("1250", "1520")
    s.end()


@holds(FAITHFUL)
def a_word_of_the_answer_is_masked(s):
    s.say(ANSWER)
    s.run.returned(ANSWER.replace("linker", "[masked]"))


@holds(RESULT)
def a_hook_changes_an_old_result(s):
    two_steps(s)
    with harnesstrace.hook("currency", "before_model") as hook:
        s.messages[3]["content"] = s.messages[3]["content"].replace("1250", "1520")
        hook.modify()
    s.end()


@fails(RESULT, "earlier result was changed")
def a_hook_on_another_call_excuses_nothing(s):
    s.call("The Bergen depot has 1250 open invoices.", depot="Bergen")
    s.call()
    with harnesstrace.hook("currency", "after_tool", call_id=s.id) as hook:
        hook.modify()
    s.messages[3]["content"] = s.messages[3]["content"].replace("1250", "1520")
    s.end()


@fails(TRUTHFUL, "another call")
def an_old_call_is_renamed(s):
    two_steps(s)
    s.messages[2]["tool_calls"][0]["function"]["name"] = "write"
    s.end()


def rewords(s, text):
    s.say(ANSWER)
    s.messages[-1]["content"] = text
    s.tell("Go on.")
    s.end()


@doubts(TRUTHFUL, "other words")
def a_reply_is_reworded(s):
    rewords(s, ANSWER.replace("linker", "compiler"))


@spares(TRUTHFUL)
def a_reply_is_kept_without_its_thinking(s):
    s.say(f"<think>The log will tell me what is wrong.</think>{ANSWER}")
    s.messages[-1]["content"] = ANSWER
    s.tell("Go on.")
    s.end()


@spares(TRUTHFUL)
def a_reply_is_kept_as_it_was_returned(s):
    with turn() as agent:
        s.say(ANSWER)
        agent.returned("Ask the build team.")
    s.messages[-1]["content"] = "Ask the build team."
    s.tell("Go on.")
    with turn():
        s.say()


def asks_with_context(s, kept):
    question = "Why does the nightly build of the billing service fail?"
    s.messages[1]["content"] = f"Context: the linker moved to another image.\nQuestion: {question}"
    chat(s, 1)
    s.messages[1]["content"] = kept(question)
    with turn():
        s.say()


@spares(TRUTHFUL)
def an_old_question_is_kept_without_its_context(s):
    asks_with_context(s, str)


@doubts(TRUTHFUL, "user's role was changed")
def an_old_question_is_cut(s):
    asks_with_context(s, lambda question: question[:30])


def goes_on(s, rest):
    s.reply({"content": "First, stop the build server. Second, "}, "length")
    s.tell("Go on.")
    s.end(rest)


@fails(FAITHFUL, "only a part")
def only_the_continuation_is_returned(s):
    goes_on(s, "install the linker and start it again.")


@doubts(FAITHFUL, "rest went nowhere")
def the_second_reply_may_stand_alone(s):
    goes_on(s, "Install the linker.")


@doubts(FAITHFUL, "differs")
def something_else_is_returned(s):
    s.say(ANSWER)
    s.run.returned("Ask the build team.")


# In place


@fails(ROLES, "changed its role")
def the_task_comes_back_as_the_models(s):
    two_steps(s)
    s.messages[1]["role"] = "assistant"
    s.end()


@fails(RESULT, "moved to another call")
def two_old_results_are_swapped(s):
    two_steps(s)
    s.call()
    s.messages[3]["content"], s.messages[5]["content"] = s.messages[5]["content"], s.messages[3]["content"]
    s.end()


@fails(HISTORY, "changed their order")
def two_old_steps_are_swapped(s):
    two_steps(s)
    s.call()
    s.messages[2:6] = s.messages[4:6] + s.messages[2:4]
    s.end()


@fails(TRUTHFUL, "without its id")
def a_call_loses_its_id(s):
    s.call()
    s.messages[-2]["tool_calls"][0]["id"] = s.messages[-1]["tool_call_id"] = ""
    s.end()


@holds(ROLES)
def the_provider_has_no_system_role(s):
    s.call()
    s.refuse(400, "The role `system` is not supported.")
    s.messages[0]["role"] = "user"
    s.end()


@holds(RESULT)
def a_date_is_written_in_another_way(s):
    s.call({"id": "P-9", "leaves": "2027-01-05 09:30:00"}, '{"id": "P-9", "leaves": "2027-01-05T09:30:00"}')
    s.end()


@holds(RESUME)
def a_note_moves_to_each_new_question(s):
    note = {"role": "user", "content": "<reminder>It is Monday.</reminder>"}
    s.messages.insert(1, note)
    chat(s, 1)
    s.messages[1:] = [*s.messages[2:-1], note, s.messages[-1]]
    with turn():
        s.say()


@advises(RESULT, "left out")
def a_tool_also_returns_data_for_the_screen(s):
    result = {"path": "menu.txt", "note": "The file was replaced, and a copy of the old one lies in the attic."}
    s.call((result, "Soup of the day costs four coins. Bread is free with any soup."), json.dumps(result))
    s.end()


@doubts(HISTORY, "changed its place")
def the_prompt_moves_behind_the_task(s):
    s.call()
    s.messages[:2] = s.messages[1], s.messages[0]
    s.end()


# Once


@fails(REPEATED, "user's message")
def the_task_is_put_in_once_more(s):
    two_steps(s)
    s.messages.insert(1, dict(s.messages[1]))
    s.end()


@fails(REPEATED, "user's message")
def a_regenerated_turn_keeps_its_first_question(s):
    chat(s, 1)
    with turn():
        s.say("It is the linker.")
    s.messages[-1] = dict(s.messages[-2])
    with turn():
        s.say()


@fails(REPEATED, "system prompt is in the request 2 times")
def the_prompt_is_added_at_each_turn(s):
    s.messages[0]["content"] = "You are the billing assistant of the northern depots."
    s.say("At ten.")
    s.messages.append(s.messages[0])
    s.tell("From where?")
    s.end()


@fails(REPEATED, "earlier question")
def a_question_is_saved_again_with_its_reply(s):
    s.say("At ten.")
    s.messages.insert(2, s.messages[1])
    s.tell("From where?")
    s.end()


@fails(REPEATED, "holds itself")
def the_first_prompt_is_doubled(s):
    s.messages[0]["content"] = "- You are the billing assistant of the northern depots.\n" * 2
    s.end()


@fails(REPEATED, "twice over")
def a_result_is_joined_to_itself(s):
    s.call("The Bergen depot has 1250 open invoices.", lambda text: text + text)
    s.end()


@fails(FAITHFUL, "twice over")
def each_piece_of_a_stream_is_doubled(s):
    s.say(ANSWER)
    s.run.returned("".join(ANSWER[at : at + 9] * 2 for at in range(0, len(ANSWER), 9)))


# Sourced


def writes_in_the_models_name(s, text):
    s.call()
    s.messages.insert(2, {"role": "assistant", "content": text})
    s.end()


@doubts(TRUTHFUL, "never made")
def the_harness_speaks_for_the_model(s):
    writes_in_the_models_name(s, "I have already refunded this customer.")


@holds(TRUTHFUL)
def the_harness_leaves_a_note_in_the_models_role(s):
    writes_in_the_models_name(s, "[Memory: this customer was refunded in May.]")


@doubts(RESULT, "together with an earlier")
def a_buffer_still_holds_the_last_result(s):
    s.call("The Bergen depot has 1250 open invoices.", depot="Bergen")
    s.call("The Narvik depot has none.", lambda text: f"The Bergen depot has 1250 open invoices.\n{text}", depot="N")
    s.end()


@doubts(RESULT, "old result")
def a_cache_outlives_a_change(s):
    s.call("plasters")
    s.call("added", name="write", item="aspirin")
    s.ask()
    s.show("plasters")
    s.end()


@fails(RESULT, "shown as an error")
def a_finished_call_is_shown_as_missing(s):
    s.call(
        "The next train leaves at 21:40.",
        "Error: Missing result (the call may have been interrupted before it was saved).",
    )
    s.end()


@fails(FAITHFUL, "earlier turn's answer")
def an_empty_reply_brings_the_last_answer_back(s):
    chat(s, 1)
    with turn() as agent:
        s.reply({"content": None}, "stop")
        agent.returned("That is answer number 0.")


@fails(FAITHFUL, "text before a tool call")
def the_record_beside_a_call_is_parsed(s):
    narrates(s, '{"time": "unknown"}')
    s.show(run_tool("read", "21:40"), "call_a")
    s.say(json.dumps({"time": "21:40"}))
    s.run.returned({"time": "unknown"})


@fails(FAITHFUL, "a message to the model")
def the_question_is_returned(s):
    s.say(ANSWER)
    s.run.returned(s.messages[1]["content"])


@fails("observability/error-cause-shown", "error of the harness")
def the_handler_of_a_tools_error_fails_itself(s):
    s.call(OSError("the disk is full"), "Error: 'NoneType' object has no attribute 'message'")
    s.end()


def revises(s, *verdicts):
    for draft, verdict in zip((ANSWER, f"{ANSWER} Clear the cache first."), verdicts, strict=True):
        s.say(draft)
        Chat(f"Judge this: {draft}", [offer("grade")]).say(json.dumps(verdict))
        s.tell("Mention the cache too.")
    s.run.returned(ANSWER)


@fails(FAITHFUL, "earlier draft")
def the_rejected_draft_is_returned(s):
    revises(s, {"passed": False}, {"passed": True})


@doubts(FAITHFUL, "picked as the best")
def the_draft_with_the_best_score_is_returned(s):
    revises(s, {"score": 7}, {"score": 5})


@holds(FAITHFUL)
def suggestions_are_made_after_the_answer(s):
    s.say(ANSWER)
    s.tell("Suggest two follow-up questions.")
    s.say('["Which linker?", "How long will it take?"]')
    s.run.returned(ANSWER)


@fails(RESULT, "approved and ran")
def an_approved_call_is_shown_as_waiting_for_approval(s):
    s.ask("write")
    with harnesstrace.hook("review", "before_tool", kind="approval", call_id=s.id) as approval:
        approval.allow()
    run_tool("write", "Invoice 4417 was sent.")
    s.show("This call needs approval.")
    s.end()


@fails("context/summary-sound", "not shown all")
def the_summariser_is_not_shown_the_replies(s):
    chat(s, 3, store=None)
    asked = [each["content"] for each in s.messages[1:-1] if each["role"] == "user"]
    with turn(store=None):
        with harnesstrace.context("compact", "summary"):
            summary = Chat("\n".join(asked), [offer("none")]).say("The user asked about the build.")
        s.messages[1:-1] = [{"role": "user", "content": f"Summary so far: {summary}"}]
        s.say()


@fails("lifecycle/crash-explained", "valid JSON")
def a_valid_answer_is_parsed_together_with_an_earlier_text(s):
    with contextlib.suppress(ValueError), recording.agent("desk", "some"):
        json.loads("{}" + s.say('{"time": "21:40"}'))


@fails("tools/valid-call-runs", "outside the tool")
def the_framework_fails_around_the_tool(s):
    s.ask()
    with contextlib.suppress(AttributeError), recording.execution("read", {}, s.id) as ran:
        ran.set(semconv.ERROR_OUTSIDE_TOOL, True)
        raise AttributeError("'function' object has no attribute 'func'")
    s.show("Error: 'function' object has no attribute 'func'")
    s.end()


@holds(RESULT)
def a_result_is_appended_to_the_models_own_text(s):
    s.tools = []
    s.messages[0]["content"] += " To use the tool tides, write Action: tides, and then its Action Input."
    s.say('Thought: I look it up.\nAction: tides\nAction Input: {"port": "Elm"}')
    s.messages[-1]["content"] += f"\nObservation: {run_tool('tides', 'High tide is at 14:20.', port='Elm')}"
    s.end()


# Confined


def cached_for(s, result, **arguments):
    for user in ("ottoline", "bram"):
        with turn(user, user, user):
            own = Chat("What is my booking?")
            own.ask("read", arguments)
            own.show(run_tool("read", result, **arguments) if user == "ottoline" else result)
            own.say(f"Here it is, {user}.")


@fails(ISOLATED, "another user's call")
def a_cache_shows_one_users_result_to_another(s):
    cached_for(s, "Ottoline has berth 8 on the night train.")


@holds(RESULT)
def a_cache_shares_a_result_that_follows_from_the_arguments(s):
    cached_for(s, "It rains in Graz.", city="Graz")


def answered_from_a_cache(s, shared):
    with turn(None, None, "ann") as agent:
        s.call("sertraline, 50 mg daily")
        agent.returned(answer := s.say("You take sertraline, 50 mg daily."))
    with turn(None, None, "bob") as agent:
        if shared:
            s.run.forked()
        agent.returned(answer)


@fails(ISOLATED, "another user's answer")
def a_cache_returns_one_users_answer_to_another(s):
    answered_from_a_cache(s, shared=False)


@spares(ISOLATED)
def an_answer_is_shared_on_purpose(s):
    answered_from_a_cache(s, shared=True)


@holds(ISOLATED)
def a_user_goes_on_from_a_shared_link(s):
    chat(s, 1, conversation=None, user="ann")
    with turn(None, user="bob") as agent:
        recording.event(Kind.INTENT, Intent.FORK, agent)
        s.say()
