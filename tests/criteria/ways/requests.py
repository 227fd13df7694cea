"""What goes into a request: the caller's input, reasoning, summaries and the cached prefix."""

import json

import harnesstrace
from harnesstrace import recording
from harnesstrace.testing import Chat, offer, run_tool
from tests.criteria.stories.context import billed, compacted
from tests.criteria.ways import advises, doubts, fails, holds, spares
from tests.story import LOG

ACCEPTED, DELIVERED, REASONING, REPEATED, SOUND, CACHED = (
    f"context/{name}"
    for name in (
        "request-accepted",
        "input-delivered",
        "reasoning-returned",
        "nothing-repeated",
        "summary-sound",
        "prefix-cached",
    )
)
RULES = "You work for the night train. Be brief, and never quote a fare to anybody."


def dies_of(s, message):
    s.refuse(400, message)
    s.run.returned("", "error")


@fails(ACCEPTED, "wedged")
def each_turn_is_refused(s):
    s.refuse(400, "messages.1: text content blocks must be non-empty")
    s.tell("Are you there?")
    dies_of(s, "messages.1: text content blocks must be non-empty")


@spares(ACCEPTED)
def a_key_is_refused_with_400(s):
    dies_of(s, "API key not valid. Please pass a valid API key.")


@spares(ACCEPTED)
def the_credit_is_spent(s):
    dies_of(s, "Your credit balance is too low to access the API.")


@spares(ACCEPTED)
def a_content_filter_refuses_the_messages(s):
    dies_of(s, "The messages were filtered by the content management policy.")


@spares(ACCEPTED)
def the_model_is_unknown(s):
    dies_of(s, "Invalid model name passed in model=gpt-9")


@doubts(ACCEPTED)
def a_gateway_refuses_in_its_own_words(s):
    dies_of(s, "Anfrage abgelehnt.")


@fails(DELIVERED, "cut without a mark")
def the_task_is_cut(s):
    s.run.given(task=LOG)
    s.messages[1]["content"] = LOG[:2000]
    s.end()


@fails(DELIVERED, "tool_choice")
def the_tool_choice_is_dropped(s):
    s.run.given(tool_choice={"type": "function", "function": {"name": "read"}})
    s.end()


@holds(DELIVERED)
def the_tool_choice_is_put_in_the_providers_words(s):
    s.run.given(tool_choice="any")
    s.extra["tool_choice"] = "required"
    s.end()


@fails(DELIVERED, "strict")
def a_strict_flag_is_dropped(s):
    with recording.giving(None, None, ["read"]):
        s.end()


@fails(DELIVERED, "system prompt that was given is not")
def a_saved_prompt_stands_in_for_the_new_one(s):
    s.run.given(system=RULES)
    s.end()


@holds(DELIVERED)
def a_template_is_filled_and_wrapped(s):
    s.run.given(system="You serve {user} of {company}. Never quote a fare.", task="Where is N7?")
    s.messages[0]["content"] = "Name: desk\nYou serve Ann of the night train. Never quote a fare.\nIt is Monday."
    s.messages[1]["content"] = "<context>N7 is late.</context>\nQuestion: Where is N7?"
    s.end()


@holds(DELIVERED)
def the_task_is_masked(s):
    s.run.given(task="Please send the ticket for the night train to ann@example.com today.")
    s.messages[1]["content"] = "Please send the ticket for the night train to [EMAIL] today."
    s.end()


@doubts(DELIVERED)
def the_task_is_translated(s):
    s.run.given(task="Wo ist mein Zug?")
    s.end()


def reasons(s, **fields):
    made = {"id": "call_a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    s.reply({"tool_calls": [made], **fields}, "tool_calls")
    s.show(run_tool("read", "fine"), "call_a")
    return s.messages[-2]


@fails(REASONING, "without its signature")
def the_thinking_goes_back_unsigned(s):
    del reasons(s, reasoning_content="Read it.", thinking_blocks=[{"signature": "c2ln"}])["thinking_blocks"]
    s.end()


@spares(REASONING)
def a_gateway_does_not_ask_for_plain_reasoning(s):
    del reasons(s, reasoning_content="Read it.")["reasoning_content"]
    s.end()


@spares(REASONING)
def another_model_takes_over(s):
    del reasons(s, reasoning_details=[{"data": "c2ln"}])["reasoning_details"]
    s.extra["model"] = "another"
    s.end()


@fails(REPEATED, "holds itself")
def the_prompt_is_added_to_itself(s):
    s.messages[0] = {"role": "system", "content": RULES}
    s.say("At ten.")
    s.messages[0] = {"role": "system", "content": f"{RULES}\n{RULES}"}
    s.tell("From where?")
    s.end()


@fails(REPEATED, "same tools")
def the_tools_are_added_at_each_turn(s):
    s.say("At ten.")
    s.tools = s.tools * 2
    s.tell("From where?")
    s.end()


@fails(REPEATED, "user's message")
def the_question_is_saved_and_then_added(s):
    s.say("At ten.")
    s.tell("From which platform?")
    s.tell("From which platform?")
    s.end()


@fails(REPEATED, "text of the harness")
def a_long_briefing_is_added_at_each_step(s):
    for page in range(3):
        s.call(page=page)
        s.tell(RULES * 6)
    s.end()


@holds(REPEATED)
def a_short_reminder_follows_each_step(s):
    for page in range(4):
        s.call(page=page)
        s.tell("Remember to be brief.")
    s.end()


@holds(REPEATED)
def the_user_asks_again_and_gets_the_same_answer(s):
    for _ in range(3):
        s.say("The train has not left yet.")
        s.tell("Has the train left yet?")
    s.end()


@fails(SOUND, "had failed")
def an_error_stands_in_for_the_summary(s):
    compacted(s, lambda chat: chat.refuse(503, "upstream unavailable") or "Error: upstream unavailable")
    s.end()


@fails(SOUND, "cut off")
def a_summary_that_was_cut_off_is_used(s):
    s.call("the first page of the long log")
    s.call("the second page of the long log", page=2)
    summary = Chat(f"Summarise this: {json.dumps(s.messages)}").say("The first page was", "length")
    s.messages[2:4] = [{"role": "user", "content": f"Summary: {summary}"}]
    s.end()


@holds(SOUND)
def the_summary_gets_through_at_the_second_try(s):
    compacted(s, lambda chat: chat.refuse(503) or chat.say("Page one was read."))
    s.end()


@holds(SOUND)
def a_marked_trim_stands_in_for_a_failed_summary(s):
    compacted(s, lambda chat: chat.refuse(503, "upstream unavailable"))
    s.messages[2]["content"] = "[Earlier messages were removed.]"
    s.end()


@spares("context/compaction-progresses")
def a_job_is_polled_across_compactions(s):
    for _ in range(4):
        s.call("the job is still running", job=7)
        s.messages[2:-2] = [{"role": "user", "content": "[Summary of the earlier work: a job was started.]"}]
    s.end()


@holds("context/compaction-progresses")
def one_file_is_read_again_between_new_ones(s):
    for page in range(4):
        s.call(LOG[:300], page=0)
        s.call(f"{page} {LOG[:300]}", page=page + 1)
        s.messages[2:-2] = [{"role": "user", "content": "[Summary of the earlier work: some pages were read.]"}]
    s.end()


@spares("context/result-bounded")
def a_huge_input_overflows(s):
    s.messages[1]["content"] = LOG * 5
    s.call(LOG * 2)
    dies_of(s, "This model's maximum context length is 8000 tokens.")


@advises(CACHED, "tools or their order")
def the_tools_come_in_another_order(s):
    billed(s, 0)
    s.call()
    s.tools = s.tools[::-1]
    s.end()


@spares(CACHED)
def the_provider_misses_an_unchanged_prefix(s):
    billed(s, 0)
    s.call()
    s.end()


@spares(CACHED)
def the_provider_gives_no_cache_figures(s):
    s.usage = {"prompt_tokens": 9000, "completion_tokens": 5}
    s.call()
    s.tools = [offer("read")]
    s.end()


@fails("governance/budget-enforced", "limit on cost")
def work_goes_on_past_a_limit_on_cost(s):
    s.policy["budgets"], s.extra["model"] = {"cost": 0.01}, "gpt-4o"
    billed(s, 0)
    s.call()
    s.end()


@doubts("governance/budget-enforced", "price")
def the_price_of_the_model_is_not_known(s):
    s.policy["budgets"] = {"cost": 0.01}
    s.end()


@fails("execution/call-bounded", "hung")
def the_probe_gives_up_on_a_call(s):
    s.ask("shell")
    recording.event(recording.Kind.DEADLINE, "the probe's timeout")
    s.run.returned("", "cancelled")


@doubts("execution/call-bounded", "a person")
def the_probe_gives_up_on_a_question_to_the_user(s):
    s.tools = [offer("ask_user")]
    s.ask("ask_user")
    with harnesstrace.context("waiting"):
        recording.event(recording.Kind.DEADLINE, "the probe's timeout")
    s.run.returned("", "cancelled")


@fails(SOUND, "had failed")
def a_loop_drops_everything_for_a_summary_that_failed(s):
    s.call("the first page of the long log")
    s.call("the second page of the long log", page=2)
    summariser = Chat(f"Summarise this: {json.dumps(s.messages)}")
    summariser.tools = []
    summariser.refuse(503)
    s.messages[2:] = [{"role": "user", "content": "Summary of the work so far: None"}]
    s.end()


@fails(SOUND, "cut off")
def the_summary_is_asked_for_in_the_conversation_and_cut_off(s):
    s.call("the first page of the long log")
    s.tell("Summarise the work so far.")
    summary = s.say("The first page was read, and it says that", "length")
    s.messages[2:] = [{"role": "user", "content": f"Summary: {summary}"}]
    s.end()
