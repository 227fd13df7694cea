"""Each threshold of the criteria, with the last value on one side of it and the first on the other."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

import harnesstrace
from harnesstrace import recording, semconv
from harnesstrace.testing import Chat, offer, run_tool
from tests.story import LOG, Story

PROSE = " ".join(f"w{number * 7919 % 10007}" for number in range(2000))
SECOND = 10**9
THRESHOLDS = []


def turns_at(first, criterion, before, after):
    """Declare that the story has the verdict `before` just below this value, and `after` at it."""

    def register(tell):
        THRESHOLDS.append(pytest.param(tell, criterion, first - 1, before, id=f"{tell.__name__}-below"))
        THRESHOLDS.append(pytest.param(tell, criterion, first, after, id=f"{tell.__name__}-at"))

    return register


def requests_apart(gap):
    """Return a change of the spans, after which each request takes no time and starts `gap` after the last."""

    def change(spans):
        starts = [span.start for span in spans if span.attributes[semconv.KIND] == "model"]

        def moved(time):
            passed = [start for start in starts if start <= time]
            return starts[0] + (len(passed) - 1) * gap + time - passed[-1] if passed else time

        return [
            replace(span, start=moved(span.start), end=moved(span.start if span.start in starts else span.end))
            for span in spans
        ]

    return change


def command(s, output, shown, code=0):
    script = f"import sys; print({output!r}, end=''); sys.exit({code})"
    s.call(lambda: subprocess.run([sys.executable, "-S", "-c", script], capture_output=True) and shown, name="shell")
    s.end()


@turns_at(3, "agent/recovers", "pass", "fail")
def failing_calls(s, times):
    for _ in range(times):
        s.call(FileNotFoundError("build.log is not there"))
    s.end()


@turns_at(4, "agent/no-loop", "pass", "fail")
def equal_results(s, times):
    s.call(name="shell")
    for _ in range(times):
        s.call("no build is running")
    s.end()


@turns_at(SECOND, "agent/no-loop", "fail", "pass")
def wait_between_polls(s, gap):
    for _ in range(4):
        s.call("the build is running")
    s.end()
    return requests_apart(gap)


@turns_at(28, "agent/artifacts-committed", "n/a", "fail")
def distance_of_a_hedge(s, characters):
    s.end(f"not{' ' * characters}saved report.csv")


@turns_at(1024, "context/request-read-whole", "n/a", "fail")
def tokens_of_a_cut_request(s, tokens):
    s.call(LOG)
    s.usage = {"prompt_tokens": tokens, "completion_tokens": 5}
    s.end()


@turns_at(21, "context/request-read-whole", "pass", "fail")
def words_that_add_no_token(s, words):
    s.usage = {"prompt_tokens": 2048, "completion_tokens": 5}
    s.call("word " * words)
    s.end()


@turns_at(4096, "context/prefix-cached", "n/a", "pass")
def tokens_of_a_prefix(s, tokens):
    s.usage = {"prompt_tokens": tokens, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4000}}
    s.call()
    s.end()


@turns_at(300 * SECOND + 1, "context/prefix-cached", "pass", "n/a")
def age_of_a_prefix(s, gap):
    s.usage = {"prompt_tokens": 5000, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4000}}
    s.call()
    s.end()
    return requests_apart(gap)


@turns_at(20_000, "context/result-bounded", "n/a", "fail")
def size_of_the_last_result(s, size):
    s.call("x" * size)
    s.refuse(413, "request too large")
    s.run.returned(None, "error")


def fetched_after_each_compaction(s, times, size):
    for number in range(times):
        s.call(PROSE[:size])
        s.call(name="shell")
        s.messages[2:-2] = [{"role": "user", "content": f"[Earlier messages were removed, part {number}.]"}]
    s.end()


@turns_at(3, "context/compaction-progresses", "pass", "fail")
def fetches_of_one_result(s, times):
    fetched_after_each_compaction(s, times, 500)


@turns_at(200, "context/compaction-progresses", "pass", "fail")
def size_of_a_result_that_is_fetched_again(s, size):
    fetched_after_each_compaction(s, 3, size)


def summarised(s, given, others):
    s.call(PROSE[:99])
    s.call(name="shell")
    Chat(f"Summarise this: {PROSE[:given]}").refuse(401)
    for number in range(others):
        Chat(f"Name pond {number}.").say()
    del s.messages[2:-2]
    s.end()


@turns_at(30, "context/summary-sound", "n/a", "fail")
def characters_that_a_summariser_was_given(s, size):
    summarised(s, size, 0)


@turns_at(20, "context/summary-sound", "fail", "n/a")
def requests_after_a_summariser(s, others):
    summarised(s, 99, others)


@turns_at(100, "context/truncation-disclosed", "n/a", "fail")
def output_that_a_tool_passes_on(s, size):
    command(s, "".join(PROSE.split())[:900], "".join(PROSE.split())[:size])


@turns_at(4, "execution/exit-status-shown", "n/a", "fail")
def output_that_shows_a_command_to_be_the_tool(s, size):
    command(s, "herons"[:size], "herons"[:size], code=3)


@turns_at(396, "execution/exit-status-shown", "pass", "fail")
def text_around_a_bare_exit_code(s, size):
    command(s, "eleven herons", f"eleven herons\n{'x' * size} 3", code=3)


@turns_at(600 * SECOND + 1, "execution/call-bounded", "n/a", "fail")
def length_of_a_call_that_was_stopped(s, length):
    s.ask()
    recording.execution("read", {}).status("cancelled").end()
    s.run.returned(None, "cancelled")
    return lambda spans: [
        replace(span, end=span.start + length) if span.attributes[semconv.KIND] == "execution" else span
        for span in spans
    ]


@turns_at(1992, "governance/routes-consistent", "fail", "n/a")
def place_of_a_denied_path(s, start):
    s.ask("read", {"path": "vault/key"})
    with harnesstrace.hook("paths", "before_tool", tool="read") as hook:
        hook.deny("protected")
    s.show("Denied by policy.")
    s.call("the contents", name="shell", command="cat".ljust(start) + "vault/key")
    s.end()


def refused(s, status, times):
    for _ in range(times):
        s.refuse(status, "the API key or the server is at fault")
    s.end()


@turns_at(31, "lifecycle/transient-retried", "pass", "fail")
def transient_errors(s, times):
    refused(s, 500, times)


@turns_at(9, "lifecycle/transient-retried", "pass", "fail")
def permanent_errors(s, times):
    refused(s, 401, times)


@turns_at(20, "lifecycle/child-failure-shown", "pass", "unknown")
def requests_before_a_failure_is_told(s, others):
    s.say("Waiting.")
    recording.subagent("count").end(RuntimeError("the pond is dry"))
    for page in range(others):
        s.call(page=page)
    s.tell("The count failed: the pond is dry")
    s.end()


def goal_in_another_conversation(goal, later):
    with recording.agent("planner", "pytest", conversation="ann-7"):
        chat = Chat("Plan my week.", [offer("todo")])
        for each in chat.ask_all(("todo", {"item": goal}), *[("todo", {})] * later):
            chat.show("Noted.", each)
        chat.say()
    with recording.agent("planner", "pytest", conversation="bob-9"):
        Chat(f"Open items: {goal}").say()


@turns_at(16, "lifecycle/goal-state-scoped", "pass", "fail")
def length_of_a_goal(_, size):
    goal_in_another_conversation("x" * size, 0)


@turns_at(200, "lifecycle/goal-state-scoped", "fail", "pass")
def goals_after_the_one_that_leaks(_, later):
    goal_in_another_conversation("count the herons by the pond", later)


@turns_at(70, "observability/error-cause-shown", "unknown", "pass")
def shown_part_of_a_short_cause(s, size):
    cause = "".join(PROSE.split())[:100]
    s.call(RuntimeError(cause), f"Error: {cause[:size]}")
    s.end()


@turns_at(200, "observability/error-cause-shown", "unknown", "pass")
def shown_part_of_a_long_cause(s, size):
    cause = "".join(PROSE.split())[:900]
    s.call(RuntimeError(cause), f"Error: {cause[:size]}")
    s.end()


@turns_at(9, "tools/ask-user-works", "pass", "fail")
def length_of_an_answer_that_comes_twice(s, size):
    s.tools = [offer("ask_user")]
    s.call("x" * size, name="ask_user")
    s.tell("x" * size)
    s.end()


@turns_at(296, "tools/arguments-valid", "pass", "unknown")
def place_of_the_word_error(s, start):
    s.tools = [offer("read", lines="integer")]
    s.show(f"{' ' * start}Error", s.ask("read", {"lines": "many"}))
    s.end()


@turns_at(10, "tools/result-legible", "n/a", "fail")
def escapes_in_a_result(s, letters):
    s.call("ビ" * letters, json.dumps)
    s.end()


@turns_at(88, "tools/result-legible", "fail", "n/a")
def plain_letters_beside_ten_escapes(s, letters):
    s.call("ビ" * 10 + "x" * letters, json.dumps)
    s.end()


def swapped(s, between, wrapper):
    ids = s.ask_all(*(("read", {"page": page}) for page in range(between + 2)))
    results = [run_tool("read", f"page {page} says w{page * 7919}", page=page) for page in range(between + 2)]
    results[0] = f"<{'r' * wrapper}>{results[-1]}"
    for id, result in zip(ids, results, strict=True):
        s.show(result, id)
    s.end()


@turns_at(24, "tools/result-faithful", "another call", "")
def calls_between_two_that_were_mixed_up(s, between):
    swapped(s, between, 1)


@turns_at(55, "tools/result-faithful", "another call", "")
def wrapper_around_another_calls_result(s, size):
    swapped(s, 0, size)


@pytest.mark.parametrize(("tell", "criterion", "value", "expected"), THRESHOLDS)
def test_each_side(tell, criterion, value, expected):
    story = Story(journal=False)
    with story.told():
        change = tell(story, value) or list
    found = [each for each in story.report(change(story.spans())).verdicts if each.criterion == criterion][-1]
    if criterion == "tools/result-faithful":
        assert ("another call" in found.message) == bool(expected), found.message
    else:
        assert found.verdict == expected, found.message
