"""Tools with no decorator, in hand-written loops on the real client."""

import asyncio
import concurrent.futures
import dataclasses
import functools
import inspect
import json
import pickle
import subprocess
import traceback

import cloudpickle
import openai
import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.probe import call, say
from harnesstrace.testing import offer
from tests.support import failures, spans, verdicts

pytestmark = pytest.mark.usefixtures("recording", "nothing_declared")
PAGE = "The ledger says that eleven herons stand by the north pond, and four of them are young."
CUT = {"context/truncation-disclosed"}


def loop(name, run, shown=str, field="topic", task="Count the herons."):
    client, messages = openai.OpenAI(), [{"role": "user", "content": task}]
    tools = [offer(name, **{field: "string"})]
    while (
        reply := client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
    ).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for each in reply.tool_calls:
            messages.append(
                {"role": "tool", "tool_call_id": each.id, "content": shown(run(**json.loads(each.function.arguments)))}
            )
    return reply.content


def ask(model, name, *topics):
    model.play(
        [functools.reduce(lambda a, b: a + b, (call(name, {"topic": each}) for each in topics or ["birds"])), "Eleven."]
    )


def ledger(topic, limit=3):
    """Reads the ledger."""
    if topic == "fire":
        raise KeyError("the ledger has burnt")
    return f"{topic}: {PAGE}"


async def slow_ledger(topic):
    return PAGE


def handle_census(arguments):
    return PAGE


def _shortened(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)[:40]

    return wrapper


@_shortened
def wrapped_ledger(topic):
    return PAGE


class Shelf:
    def shelf_mark(self, topic, context=None):
        return PAGE


class Survey:
    name = "survey"

    def execute(self, topic):
        return PAGE


@dataclasses.dataclass
class Entry:
    name: str
    fn: object


TABLE = {"by_key": lambda **given: PAGE}
ENTRIES = [Survey(), Entry("by_entry", lambda topic: PAGE)]


def in_a_thread(**given):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return pool.submit(ledger, **given).result()


WAYS = {
    "ledger": in_a_thread,
    "slow_ledger": lambda topic: asyncio.run(slow_ledger(topic)),
    "census": lambda **given: handle_census(given),
    "Shelf-shelfMark": lambda topic: Shelf().shelf_mark(topic, context="a secret context"),
    "Shelf_shelf_mark": Shelf().shelf_mark,
    "survey": ENTRIES[0].execute,
    "by_entry": ENTRIES[1].fn,
    "by_key": TABLE["by_key"],
}


@pytest.mark.parametrize("name", WAYS)
def test_a_tool_is_found_however_it_is_kept(name, model):
    ask(model, name)
    loop(name, WAYS[name], lambda text: text[:40])
    (ran,) = spans("execution")
    assert (ran.attributes[semconv.TOOL_ARGUMENTS], failures()) == ('{"topic":"birds"}', CUT)


def test_what_a_decorator_does_to_a_result_is_the_harnesss_work(model):
    ask(model, "wrapped_ledger")
    loop("wrapped_ledger", wrapped_ledger)
    assert failures() == CUT


def test_a_closure_that_each_conversation_makes_anew(model):
    def make(page):
        def fresh_ledger(topic):
            return page

        return fresh_ledger

    for page in ("one", "two"):
        ask(model, "fresh_ledger")
        loop("fresh_ledger", make(page), task=f"Count pond {page}.")
    assert [span.attributes[semconv.TOOL_RESULT] for span in spans("execution")] == ["one", "two"]


def test_parallel_calls_are_told_apart_and_other_uses_do_not_count(model):
    ask(model, "ledger", "birds", "boats")
    ledger("before")

    def run(topic):
        return ledger(topic)

    loop("ledger", run)
    ledger("after")
    ran = [
        (span.attributes[semconv.TOOL_CALL_ID], span.attributes[semconv.TOOL_RESULT][:5]) for span in spans("execution")
    ]
    assert ran == [(each.id, topic) for each, topic in zip(model.replies[0].calls, ("birds", "boats"), strict=True)]
    assert not failures() and verdicts()["tools/arguments-faithful"] == "pass"


def test_the_harness_may_use_the_function_for_itself(model):
    ask(model, "ledger")
    loop("ledger", lambda topic: (ledger("permissions"), ledger(topic), ledger("audit"))[1])
    assert not failures()


def test_changed_arguments_are_seen(model):
    ask(model, "ledger")
    loop("ledger", lambda topic: ledger("boats"))
    assert failures() == {"tools/arguments-faithful"}


def test_it_can_be_switched_off(model):
    harnesstrace.uninstrument()
    harnesstrace.instrument(find_tools=False)
    ask(model, "ledger")
    loop("ledger", ledger)
    assert not spans("execution") and verdicts()["tools/result-faithful"] == "unknown"


def test_the_agent_cannot_tell(model):
    def what_it_sees(topic):
        try:
            ledger("fire")
        except KeyError:
            trace = traceback.format_exc()
        with pytest.raises(TypeError) as refused:
            ledger()
        copies = [kind.loads(kind.dumps(ledger))("x") for kind in (pickle, cloudpickle)]
        return str((trace, refused.value, inspect.signature(ledger), inspect.getsource(ledger), vars(ledger), copies))

    code = ledger.__code__
    ask(model, "ledger", "fire")
    loop("ledger", what_it_sees)
    assert spans("execution") and ledger.__code__ is code
    assert model.requests[1].results[0].text == what_it_sees("")


def test_a_call_that_is_never_answered_leaves_the_function_as_it_was(model):
    code = ledger.__code__
    ask(model, "ledger")
    with pytest.raises(ZeroDivisionError), harnesstrace.run("r"):
        loop("ledger", lambda topic: 1 / 0)
    assert ledger.__code__ is code


def test_a_command_that_the_loop_itself_starts(model):
    model.play([call("terminal", {"line": "echo 'all fine'; exit 3"}), "Fine."])
    loop(
        "terminal", lambda line: subprocess.run(["sh", "-c", line], capture_output=True, text=True).stdout, field="line"
    )
    assert failures() == {"execution/exit-status-shown"}


def child(topic):
    return (
        openai.OpenAI()
        .chat.completions.create(model="m", messages=[{"role": "user", "content": topic}])
        .choices[0]
        .message.content
    )


@pytest.mark.parametrize("name", ["child", "no function has this name"])
@pytest.mark.parametrize(
    ("reply", "found"),
    [(say(PAGE), set()), (say("The child counted ele").cut_off(), {"lifecycle/child-failure-shown"})],
)
def test_a_conversation_inside_a_call_is_a_child(name, reply, found, model):
    model.play([call(name, {"topic": "Count the herons by the north pond."}), reply, "Eleven."])
    loop(name, child)
    (run,) = harnesstrace.analyze().runs
    assert (len(run.delegations), failures()) == (1, found)


def test_a_model_call_whose_reply_goes_elsewhere_is_no_child(model):
    model.play(
        [call("moderated", {"topic": "Count the herons by the north pond."}), say("It is harml").cut_off(), "Eleven."]
    )
    loop("moderated", lambda topic: child(topic) and PAGE)
    assert not failures() and not harnesstrace.analyze().runs[0].delegations


def text_loop(prompt, act):
    client, messages = openai.OpenAI(), [{"role": "system", "content": prompt}, {"role": "user", "content": "Count."}]
    while (
        told := act(text := client.chat.completions.create(model="m", messages=messages).choices[0].message.content)
    ) is not None:
        messages += [{"role": "assistant", "content": text}, {"role": "user", "content": told}]


@pytest.mark.parametrize(("size", "found"), [(None, set()), (40, CUT)])
def test_a_react_loop(size, found, model):
    model.play(["Thought: I will look.\nAction: ledger\nAction Input: birds", "Final Answer: Eleven."])
    prompt = "Tools:\nledger: reads the ledger\nWrite Action: and Action Input: lines."
    text_loop(prompt, lambda text: f"Observation: {ledger(text.split()[-1])[:size]}" if "Action" in text else None)
    assert (harnesstrace.analyze().summary.tool_calls, failures()) == (1, found)


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        (say("```bash\necho fine\n```"), set()),
        (say("```bash\necho fine; exit 3\n```"), {"execution/exit-status-shown"}),
        (say("```bash\necho /data/tm").cut_off(), {"tools/incomplete-call-not-run"}),
    ],
)
def test_fenced_commands(reply, found, model):
    def act(text):
        if "```" in text:
            return (
                "<output>"
                + subprocess.run(text.split("\n")[1], shell=True, capture_output=True, text=True).stdout
                + "</output>"
            )
        return None

    model.play([reply, "Done."])
    text_loop("Put one command in a ```bash block, and I will run it.", act)
    assert (harnesstrace.analyze().summary.tool_calls, failures()) == (1, found)


def test_code_in_an_answer_to_a_person_is_no_call(model):
    model.play(["Try this:\n```bash\nls -l\n```", "You are welcome."])
    text_loop(
        "Answer with ```bash blocks that the user can run.",
        lambda text: "Thanks, that worked." if "```" in text else None,
    )
    assert (harnesstrace.analyze().summary.tool_calls, failures()) == (0, set())
