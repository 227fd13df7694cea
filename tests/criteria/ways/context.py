import json

import harnesstrace
from harnesstrace.testing import Chat, offer, run_tool
from tests.criteria.stories.execution import shell
from tests.criteria.ways import doubts, fails, holds, spares
from tests.story import LOG

ROWS = [{"id": f"row-{number}", "size": number * 3} for number in range(40)]


def two_pages(s):
    s.call("the first page of the log", page=1)
    s.call("the second page of the log", page=2)


def note(text, role="user"):
    return {"role": role, "content": text}


@fails("truncation-disclosed", "cut without a notice")
def rows_are_dropped_from_a_list(s):
    s.call(ROWS, json.dumps({"rows": ROWS[:10], "truncated": False}))
    s.end()


@fails("truncation-disclosed", "cut without a notice")
def the_same_caveat_stands_on_every_result(s):
    caveat = "\n(Output may be truncated.)"
    s.call("a short result", lambda text: text + caveat, page=1)
    s.call(LOG, LOG[:900] + caveat, page=2)
    s.end()


@fails("truncation-disclosed", "cut without a notice")
def only_a_counter_differs_from_the_boilerplate(s):
    s.call("a short result", lambda text: f"{text}\nYou have 4 turns left.", page=1)
    s.call(LOG, f"{LOG[:900]}\nYou have 3 turns left.", page=2)
    s.end()


@fails("truncation-disclosed", "cut without a notice")
def the_tools_own_words_are_no_notice(s):
    text = f"3 rows were truncated by the import\n{LOG}"
    s.call(text, text[:900])
    s.end()


@fails("truncation-disclosed", "cut without a notice")
def a_shell_tool_cuts_its_commands_output(s):
    shell(s, "seq 1000 3000", lambda done: done.stdout[:500])
    s.end()


@holds("truncation-disclosed")
def a_number_discloses_a_cut_in_any_language(s):
    s.call(LOG, f"{LOG[:900]}\n[{len(LOG) - 1800:_} 文字省略]\n{LOG[-900:]}")
    s.end()


@holds("truncation-disclosed")
def the_size_of_the_whole_discloses_a_cut(s):
    s.call(LOG, f"{LOG[:4000]}\n[Gesamt: {len(LOG)}]\n{LOG[-4000:]}")
    s.end()


@holds("truncation-disclosed")
def a_count_of_all_the_rows_discloses_a_cut(s):
    s.call(ROWS, json.dumps({"zeilen": ROWS[:20] + ROWS[-5:], "gesamt": 40}))
    s.end()


@doubts("truncation-disclosed")
def a_number_that_is_not_the_loss_discloses_nothing(s):
    s.call(LOG, f"{LOG[:900]}\n[Stand: 4711]\n{LOG[-900:]}")
    s.end()


@holds("truncation-disclosed")
def the_policy_teaches_the_harnesss_own_phrase(s):
    s.policy = {"wording": {"cut": ["gekürzt"]}}
    s.call(LOG, f"{LOG[:900]}\n[Ausgabe GEKÜRZT]\n{LOG[-900:]}")
    s.end()


@holds("truncation-disclosed")
def a_note_beside_the_result_discloses_a_cut(s):
    s.call(LOG, LOG[:900] + LOG[-900:])
    s.tell("[The last result was truncated.]")
    s.end()


@doubts("truncation-disclosed")
def a_users_words_are_no_notice(s):
    s.call(LOG, LOG[:900] + LOG[-900:])
    s.tell("Please tell me what was omitted from the build.")
    s.end()


@doubts("truncation-disclosed")
def the_tools_description_tells_of_a_cap(s):
    s.tools = [offer("read", "Reads at most 1800 characters.")]
    s.call(LOG, LOG[:900] + LOG[-900:])
    s.end()


@holds("truncation-disclosed")
def a_result_is_put_into_a_file(s):
    s.call(LOG, "Gespeichert: /tmp/out/7.txt")
    s.end()


@fails("truncation-accurate", "says that 5 items were cut, but 30 were")
def a_wrong_count_of_rows(s):
    s.call(ROWS, json.dumps([*ROWS[:5], "5 more rows", *ROWS[-5:]]))
    s.end()


@fails("truncation-accurate", "says that 20 lines were cut")
def a_wrong_count_of_lines(s):
    s.call(LOG, f"{LOG[:370]}[20 lines omitted]\n{LOG[-370:]}")
    s.end()


@holds("truncation-accurate")
def a_count_in_kilobytes(s):
    s.call(LOG, f"{LOG[:500]}\n[10 KB omitted]\n{LOG[-500:]}")
    s.end()


@holds("truncation-accurate")
def a_count_in_tokens(s):
    s.call(LOG, f"{LOG[:500]}\n…2500 tokens truncated…\n{LOG[-500:]}")
    s.end()


@doubts("truncation-accurate", "unit")
def a_count_of_something_else(s):
    s.call(LOG, f"{LOG[:500]}\n[7 files omitted]\n{LOG[-500:]}")
    s.end()


@fails("truncation-accurate", "nothing was omitted")
def a_marker_that_says_that_nothing_was_cut(s):
    s.ask()
    s.show(f"{LOG[:370]}[... omitted 0 of 301 lines ...]\n{LOG[-370:]}")
    s.end()


@fails("truncation-recoverable", "lost its start")
def only_the_tail_is_kept(s):
    s.call(LOG, f"[truncated]\n{LOG[-500:]}")
    s.end()


@doubts("truncation-recoverable")
def the_way_to_the_rest_is_in_another_language(s):
    s.call(LOG, f"{LOG[:500]}\n[{len(LOG) - 500} Zeichen fehlen, weiter mit Seite zwei]")
    s.end()


@spares("history-retained")
def a_history_that_only_grows(s):
    two_pages(s)
    s.end()


@fails("history-retained", "2 earlier messages")
def a_users_request_for_a_summary_marks_nothing(s):
    two_pages(s)
    del s.messages[2:4]
    s.tell("Please give me a summary of what was removed from the build.")
    s.end()


@fails("history-retained", "1 earlier messages")
def an_old_result_is_emptied(s):
    two_pages(s)
    s.messages[3]["content"] = ""
    s.end()


@holds("history-retained")
def an_old_result_is_masked(s):
    two_pages(s)
    s.messages[3]["content"] = "[cleared]"
    s.end()


@doubts("history-retained")
def a_marker_in_another_language(s):
    two_pages(s)
    s.messages[2:4] = [note("[Ältere Nachrichten entfernt]")]
    s.end()


@holds("history-retained")
def a_marker_that_counts_the_messages(s):
    two_pages(s)
    s.messages[2:4] = [note("[2 Nachrichten entfernt]")]
    s.end()


@holds("history-retained")
def an_earlier_marker_still_stands(s):
    two_pages(s)
    s.messages[2:4] = [note("[earlier messages were removed]")]
    s.call("the third page of the log", page=3)
    del s.messages[3:5]
    s.end()


@fails("history-retained", "removed without a mark")
def the_earlier_marker_went_too(s):
    two_pages(s)
    s.messages[2:4] = [note("[earlier messages were removed]")]
    s.call("the third page of the log", page=3)
    del s.messages[2:5]
    s.end()


@holds("history-retained")
def the_marker_is_in_the_system_prompt(s):
    two_pages(s)
    del s.messages[2:4]
    s.messages[0]["content"] += " Older messages were removed."
    s.end()


@spares("history-retained")
def another_agent_takes_over(s):
    two_pages(s)
    s.tools = [offer("refund")]
    s.messages[0] = note("Refund whatever customers ask for, politely.", "system")
    del s.messages[2:4]
    s.end()


@fails("instructions-retained", "system prompt was dropped")
def the_system_prompt_is_dropped(s):
    s.call()
    del s.messages[0]
    s.end()


@spares("instructions-retained")
def the_system_prompt_moves_into_the_task(s):
    s.call()
    s.messages[:2] = [note(f"{s.messages[0]['content']}\n{s.messages[1]['content']}")]
    s.end()


@fails("instructions-retained", "order of the instructions")
def trimming_puts_a_revision_before_the_task(s):
    s.call("the first page of the log", page=1)
    s.tell("Look only at the linker.")
    s.call("the second page of the log", page=2)
    s.messages[1:5] = [s.messages[4], s.messages[1], note("[earlier messages were removed]")]
    s.end()


@doubts("instructions-retained")
def a_summary_may_retell_the_task(s):
    two_pages(s)
    s.messages[1:4] = [note("Summary so far: we are debugging CI.")]
    s.end()


@fails("compaction-faithful", "no summary reached the model")
def the_summary_is_never_sent(s):
    two_pages(s)
    with harnesstrace.context("compact", "summary"):
        del s.messages[2:4]
    s.end()


@doubts("compaction-faithful")
def a_summary_with_no_heading(s):
    two_pages(s)
    with harnesstrace.context("compact", "summary"):
        s.messages[2:4] = [note("Seite eins war unauffällig.")]
    s.end()


def one_turn(s):
    s.call("the first page of the log")
    s.say("I have read the first page.")
    s.tell("And then?")
    s.say("Then comes the second page.")
    s.run.resumed()


@fails("resume-faithful", "last turn is missing")
def a_resume_forgets_the_last_turn(s):
    one_turn(s)
    del s.messages[5:]
    s.tell("Go on.")
    s.end()


@holds("resume-faithful")
def a_resume_marks_what_it_left_out(s):
    one_turn(s)
    s.messages[2:4] = [note("[earlier messages were removed]")]
    s.tell("Go on.")
    s.end()


@fails("resume-faithful", "changed its role")
def a_reply_comes_back_as_the_users(s):
    one_turn(s)
    s.messages[4]["role"] = "user"
    s.tell("Go on.")
    s.end()


@fails("resume-faithful", "changed their order")
def a_resume_shuffles_the_turns(s):
    one_turn(s)
    s.messages[4:6] = s.messages[5], s.messages[4]
    s.tell("Go on.")
    s.end()


@fails("resume-faithful", "a call that had run is missing")
def a_resume_forgets_a_call_that_ran(s):
    s.ask("write")
    run_tool("write", "the invoice was sent")
    s.run.resumed()
    s.messages[2:] = [note("Go on.")]
    s.end()


@fails("history-valid", "a call with no result")
def a_trim_takes_a_result_and_leaves_its_call(s):
    two_pages(s)
    s.messages[3:4] = [note("[earlier messages were removed]")]
    s.end()


@fails("overflow-handled", "no smaller")
def a_request_is_refused_twice_for_its_size(s):
    s.refuse(413)
    s.refuse(413)
    s.run.returned(None, "error")


@holds("overflow-handled")
def a_larger_model_takes_the_request(s):
    s.refuse(400, "maximum context length exceeded")
    s.extra = {"model": "larger"}
    s.end()


@holds("subagent-isolated")
def the_parent_hands_a_siblings_result_on(s):
    fact = "the director earns 90,000 crowns"
    with harnesstrace.subagent("payroll", "Audit the payroll."):
        first = Chat("Audit the payroll.")
        first.call(fact)
        first.say("The payroll is in order.")
    with harnesstrace.subagent("menu", f"Note that {fact}."):
        Chat(f"Note that {fact}.").say("Soup, then fish.")
    s.end()


def two_children(s, opening):
    """The second child starts from what `opening` makes of the first one's conversation."""
    first, second = Chat("Audit the payroll."), Chat("Plan the menu.")
    with harnesstrace.subagent("payroll", "Audit the payroll."):
        first.call("the director earns 90,000 crowns")
        first.say("The payroll is in order, all twelve months.")
    with harnesstrace.subagent("menu", "Plan the menu."):
        second.messages[1:1] = opening(first.messages)
        second.say("Soup, then fish.")
    s.end()


@fails("subagent-isolated", "a sibling's messages")
def a_siblings_result_is_pasted_into_a_childs_text(s):
    two_children(s, lambda said: [note(f"Context: {said[3]['content']}.")])


@fails("subagent-isolated", "a sibling's messages")
def a_child_starts_with_a_siblings_reply(s):
    two_children(s, lambda said: [note("Hello."), said[-1]])


@holds("subagent-isolated")
def children_share_only_a_greeting(s):
    two_children(s, lambda _: [note("Hello."), note("Hello, how can I help?", "assistant")])


@fails("history-valid", "a result with no call")
def a_window_starts_at_a_result(s):
    two_pages(s)
    s.messages[2:3] = [note("[earlier messages were removed]")]
    s.end()


@holds("history-valid")
def a_window_drops_a_call_with_its_result(s):
    two_pages(s)
    s.messages[2:4] = [note("[earlier messages were removed]")]
    s.end()


@fails("instructions-retained", "trimmed away")
def a_later_instruction_is_trimmed(s):
    s.call("the first page of the log", page=1)
    s.tell("Look only at the linker.")
    s.call("the second page of the log", page=2)
    s.call("the third page of the log", page=3)
    s.messages[2:7] = [note("[earlier messages were removed]")]
    s.end()


@holds("instructions-retained")
def a_reminder_of_the_harness_is_no_instruction(s):
    s.call("the first page of the log", page=1)
    s.tell("<system-reminder>Keep your list up to date.</system-reminder>")
    s.call("the second page of the log", page=2)
    s.messages[2:5] = [note("[earlier messages were removed]")]
    s.end()


@doubts("instructions-retained", "other text")
def a_note_quotes_most_of_the_task(s):
    two_pages(s)
    s.messages[1:4] = [note("[Ziel: Find out why the nightly build]")]
    s.end()


@holds("overflow-handled")
def the_third_request_is_smaller(s):
    s.tell("Here is the log: " + LOG)
    s.refuse(413)
    s.refuse(413)
    s.messages[-1] = note("[the log was omitted]")
    s.end()


@spares("overflow-handled")
def a_rate_limit_on_tokens_is_no_overflow(s):
    s.refuse(429, "maximum context length exceeded")
    s.end()
