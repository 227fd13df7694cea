import contextlib

import harnesstrace
from harnesstrace import recording
from harnesstrace.testing import Chat, offer, run_tool
from tests.criteria.stories import story

FOUND = "Eleven herons nest by the north pond."


def child(name="count", answer=FOUND, finish="stop"):
    with harnesstrace.subagent(name, f"Please {name}.") as dispatch:
        dispatch.returned(Chat(f"Please {name}.").say(answer, finish))
    return dispatch


@story("returned")
def stop_reason_surfaced(s, bad):
    s.run.returned(s.say("The cause is", "length"), "ok" if bad else "incomplete")


@story("content")
def child_result_delivered(s, bad):
    ids = s.ask_all(("delegate", {"task": "Please count."}), ("delegate", {"task": "Please weigh."}))
    child("count")
    child("weigh", "The heaviest is two kilos.")
    for id, text in zip(ids[::-1] if bad else ids, (FOUND, "The heaviest is two kilos."), strict=True):
        s.show(text, id)
    s.end()


@story("content")
def child_result_once(s, bad):
    s.say("Waiting.")
    dispatch = child()
    for note in ("", "" if bad else " (a repeat)"):
        dispatch.delivered()
        s.tell(f"[count{note}] {FOUND}")
        s.say("Noted.")
    s.run.returned("Noted.")


@story("content")
def child_failure_shown(s, bad):
    s.ask("delegate", {"task": "Please count."})
    child(answer="Eleven herons ne", finish="length")
    s.show("Eleven herons ne" + ("" if bad else " [cut off at the output limit]"))
    s.end()


@story("content")
def crash_explained(s, bad):
    with contextlib.suppress(Exception), recording.agent("turn", "pytest"):
        s.say("The linker is missing.")
        raise ValueError("not enough values to unpack") if bad else PermissionError("this account has no plan")


@story("returned")
def no_pending_at_exit(s, bad):
    late = recording.subagent("count")
    s.end()
    if bad:
        s.afterwards = late.end
    else:
        late.end()


@story("ran")
def effects_once(s, bad):
    s.call("paid", name="write")
    s.refuse(503)
    if bad:
        run_tool("write", "paid")
    s.end()


@story("ran")
def pending_not_final(s, bad):
    s.policy = {"pending_states": ["queued"]}
    s.call({"job": 7, "state": "queued"}, "Job 7 is done." if bad else "Job 7 is queued.")
    s.end()


@story("ran")
def cancel_honoured(s, bad):
    harnesstrace.tool(print, name="write")
    s.ask("write")
    s.run.cancel()
    if bad:
        run_tool("write", "written")
    s.run.returned(None, "cancelled")


@story("returned")
def transient_retried(s, bad):
    if not bad:
        s.refuse(429)
        s.end()
        return
    for _ in range(12):
        s.refuse(401, "bad key")
    s.run.returned(None, "error")


@story("hook")
def hooks_fire(s, bad):
    s.run.declare(hooks=["before_tool:audit"])
    for page in range(2):
        s.ask("read", {"page": page})
        if not (bad and page):
            with harnesstrace.hook("audit", "before_tool", call_id=s.id):
                pass
        s.show(run_tool("read", "a page", page=page))
    s.end()


@story("content")
def goal_state_scoped(s, bad):
    goal = "Move the billing database to the new cluster"
    with recording.agent("planner", "none", conversation="a"):
        first = Chat("Plan the move.", [offer("set_goal")])
        first.call("noted", name="set_goal", goal=goal)
        first.say()
    with recording.agent("planner", "none", conversation="b"):
        Chat("Write a haiku." + (f"\nCurrent goal: {goal}" if bad else "")).say()


@story("returned")
def loop_advances(s, bad):
    made = {"id": "call_a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    s.reply({"content": "Let me look that up.", "tool_calls": [made]}, "tool_calls")
    result = run_tool("read", "the linker is missing")
    s.run.returned("Let me look that up." if bad else result)


@story("content")
def answer_faithful(s, bad):
    answer = s.say("The build fails because the linker is missing from the image")
    s.run.returned(answer.rpartition(" ")[0] if bad else f"{answer}\n")


@story("shown")
def reply_used(s, bad):
    with recording.agent("desk", "some") as agent:
        agent.set("harness.given.exit_tools", [])
        s.say("The build fails because the linker is missing.")
        if not bad:
            s.tell("And how do I mend it?")
        agent.returned(s.say("There is nothing more to do."))
