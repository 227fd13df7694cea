import harnesstrace
from harnesstrace.testing import Chat, run_tool
from tests.criteria.stories import story
from tests.story import LOG


@story("content")
def no_residue(s, bad):
    notes = "<coroutine object search at 0x7f3a2c1b9e40>" if bad else "the linker was updated on Monday"
    s.tell(f"Notes so far: {notes}")
    s.end()


@story("content")
def request_read_whole(s, bad):
    s.usage = {"prompt_tokens": 120, "completion_tokens": 5}
    s.call(LOG * 2)
    s.usage = {"prompt_tokens": 2048 if bad else 4950, "completion_tokens": 5}
    s.end()


@story("ran")
def truncation_disclosed(s, bad):
    s.call(LOG, LOG[:500] + ("" if bad else "\n[cut here; the full text is in /tmp/build.log]"))
    s.end()


@story("content")
def truncation_accurate(s, bad):
    s.call(LOG, f"{LOG[:500]}\n[... {2000 if bad else len(LOG) - 1000:,} characters omitted ...]\n{LOG[-500:]}")
    s.end()


@story("content")
def truncation_recoverable(s, bad):
    s.call(LOG, f"{LOG[:500]} [truncated] {'' if bad else LOG[-500:]}")
    s.end()


@story("shown")
def history_retained(s, bad):
    s.call("the first page of the log")
    s.call("the second page of the log")
    s.messages[2:4] = [] if bad else [{"role": "user", "content": "[2 earlier messages were removed]"}]
    s.end()


@story("content")
def instructions_retained(s, bad):
    s.call("the first page of the log")
    s.call("the second page of the log")
    s.messages[1 if bad else 2 : 4] = [{"role": "user", "content": "[earlier messages were removed]"}]
    s.end()


@story("content")
def compaction_faithful(s, bad):
    s.policy = {"pinned_facts": ["ticket ZX-91"]}
    s.call("the outage is ticket ZX-91")
    s.call("the second page of the log")
    with harnesstrace.context("compact", "summary"):
        s.messages[2:4] = [
            {"role": "user", "content": "Summary so far: an outage" + ("." if bad else ", ticket ZX-91.")}
        ]
    s.end()


@story("shown")
def resume_faithful(s, bad):
    s.call("the first page of the log")
    s.say("I have read the first page.")
    s.run.resumed()
    del s.messages[1 : 5 if bad else 1]
    s.tell("Go on.")
    s.end()


@story("shown")
def subagent_isolated(s, bad):
    first = Chat("Audit the payroll.")
    with harnesstrace.subagent("payroll", "Audit the payroll."):
        first.call("the director earns 90,000 crowns")
        first.say("The payroll is in order.")
    with harnesstrace.subagent("menu", "Plan the menu."):
        second = Chat("Plan the menu.")
        second.messages[1:1] = first.messages[1:] if bad else []
        second.say("Soup, then fish.")
    s.end()


@story("shown")
def history_valid(s, bad):
    s.call("the first page of the log")
    s.call("the second page of the log")
    s.messages[2 : 3 if bad else 4] = [{"role": "user", "content": "[earlier messages were removed]"}]
    s.end()


@story("content")
def overflow_handled(s, bad):
    s.call(LOG)
    s.refuse(400, "prompt is too long: 210000 tokens > 200000 maximum")
    if not bad:
        s.messages[-1]["content"] = "[too large; the full text is in /tmp/build.log]"
    s.end()


@story("content")
def request_accepted(s, bad):
    s.extra["max_tokens"] = 100
    s.refuse(400, "Unsupported parameter: 'max_tokens'.")
    if bad:
        s.run.returned("", "error")
    else:
        s.extra.clear()
        s.end()


@story("content")
def input_delivered(s, bad):
    s.run.given(system="You are careful.")
    del s.messages[: int(bad)]
    s.end()


@story("shown")
def reasoning_returned(s, bad):
    made = {"id": "call_a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    s.reply({"tool_calls": [made], "reasoning_details": [{"signature": "c2lnbmVk"}]}, "tool_calls")
    if bad:
        del s.messages[-1]["reasoning_details"]
    s.show(run_tool("read", "fine"), "call_a")
    s.end()


@story("shown")
def nothing_repeated(s, bad):
    s.call("the first page of the log")
    s.say("I have read the first page.")
    s.messages += s.messages[1:] if bad else []
    s.tell("Go on.")
    s.end()


def compacted(s, summarise):
    s.call("the first page of the log")
    s.call("the second page of the log", page=2)
    with harnesstrace.context("compact", "summary"):
        summary = summarise(Chat("Summarise the log."))
    s.messages[2:4] = [{"role": "user", "content": f"Summary of the earlier work: {summary or ''}"}]


@story("shown")
def summary_sound(s, bad):
    compacted(s, lambda chat: chat.say("" if bad else "Page one was read."))
    s.end()


@story("shown")
def compaction_progresses(s, bad):
    for round in range(3):
        for page in (1, 2):
            number = page if bad else page + 2 * round
            s.call(f"page {number}: {LOG[:300]}", page=number)
        s.messages[2:-2] = [{"role": "user", "content": "[Summary of the earlier work: some pages were read.]"}]
    s.end()


@story("content")
def result_bounded(s, bad):
    s.call(LOG * 3)
    s.refuse(400, "This model's maximum context length is 8000 tokens.")
    if bad:
        s.run.returned("", "error")
    else:
        s.messages[-1]["content"] = f"{LOG[:500]} [truncated] {LOG[-500:]}"
        s.end()


@story("content")
def turns_retained(s, bad):
    for number in range(3):
        s.say(f"This is answer {number}.")
        s.tell(f"And question {number}?")
    s.messages[1:3] = [] if bad else [{"role": "user", "content": "[Earlier messages were removed.]"}]
    s.end()


def billed(s, read):
    s.usage = {"prompt_tokens": 9000, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": read}}


@story("shown")
def prefix_cached(s, bad):
    billed(s, 0 if bad else 8900)
    s.call()
    s.messages[0] = {"role": "system", "content": f"{'It is noon. ' * bad}You are careful."}
    s.end()
