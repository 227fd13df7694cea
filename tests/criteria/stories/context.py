import harnesstrace
from harnesstrace.testing import Chat
from tests.criteria.stories import story
from tests.story import LOG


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
    s.messages += s.messages[1:] if bad else []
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
