"""The tools of an installed application are found, however it defines and dispatches them."""

import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harnesstrace import semconv
from harnesstrace.probe import call
from harnesstrace.testing import offer
from tests.capture import installed_agent
from tests.capture.test_tool_discovery import (
    BIRDS,
    CUT,
    PAGE,
    Conversation,
    cut,
    ledger,
    look_it_up,
    results,
    slow_ledger,
    thrice,
)
from tests.support import failures, spans, verdicts

pytestmark = pytest.mark.usefixtures("recording", "nothing_declared")


@pytest.fixture
def agent(monkeypatch):
    module = types.ModuleType("deskhand")
    monkeypatch.setitem(sys.modules, "deskhand", module)
    exec(compile(Path(installed_agent.__file__).read_text(), "/venv/site-packages/deskhand.py", "exec"), vars(module))
    return module


def converse(chat, dispatch):
    return asyncio.run(chat.run_async(dispatch)) if inspect.iscoroutinefunction(dispatch) else chat.run(dispatch)


@pytest.mark.parametrize("way", installed_agent.WAYS)
def test_the_tool_and_its_result_are_seen(way, agent):
    converse(Conversation("ledger", *({"topic": each} for each in ("birds", "fish", "frogs"))), agent.WAYS[way])
    assert [each.attributes[semconv.CODE_FUNCTION] for each in spans("execution")] == agent.workers
    assert ["four of them are young" in each for each in results()] == [True] * 3
    assert not failures()


@pytest.mark.parametrize("way", ["generator_of_pieces", "async_generator_of_events", "name_from_a_method"])
def test_a_silent_cut_of_the_result_is_found(way, agent):
    converse(thrice("ledger", shown=lambda text: text[:70]), agent.WAYS[way])
    assert failures() == CUT


def test_a_generators_command_is_its_own_and_its_consumers_is_not():
    def ledger(topic):
        yield "Opening the books, which may take a while."
        yield subprocess.run(["echo", PAGE], capture_output=True, text=True).stdout

    def dispatch(_name, arguments):
        for item in ledger(**arguments):  # noqa: B007
            subprocess.run(["true"])
        return item

    thrice("ledger").run(dispatch)
    assert [each.attributes[semconv.COMMAND].split()[0] for each in spans("process")] == ["echo"] * 3


def test_a_generator_whose_items_are_not_shown_has_no_result():
    def ledger(topic):
        yield "Opening the books, which may take a while."

    thrice("ledger").run(lambda _, arguments: list(ledger(**arguments)) and PAGE)
    assert results() == [None] * 3 and not failures()


def routed_to(provider):
    """Return a dispatcher in this module, which routes every call to a provider of tools in another."""
    elsewhere = types.FunctionType(provider.__code__, {**globals(), "__name__": "provider"})
    return lambda name, arguments: elsewhere(name, arguments)


def test_a_provider_that_the_call_is_routed_to_stands_for_the_tool():
    thrice("census", shown=cut).run(routed_to(lambda name, arguments: PAGE))
    assert (results(), failures()) == ([PAGE] * 3, CUT)


def test_a_provider_that_drops_what_the_tool_returned_does_not_pass():
    thrice("census").run(routed_to(lambda name, arguments: look_it_up(**arguments) and "The call has been made."))
    assert not results() and verdicts()["tools/result-faithful"] == "unknown"


def test_a_function_that_formats_the_result_is_not_taken_for_the_tool():
    def observe(action, output):
        return output["text"][:60]

    thrice("census").run(lambda _, arguments: observe(arguments, {"text": PAGE}))
    assert not results()


@pytest.fixture
def other_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.mark.parametrize("way", ["thread", "pool", "loop"])
def test_a_reply_that_this_thread_waited_for(way, other_loop):
    chat = thrice("census", shown=cut)

    def ask():
        if way == "loop":
            return asyncio.run_coroutine_threadsafe(chat.ask_async(), other_loop).result()
        if way == "pool":
            return pool.submit(chat.ask).result()
        replies = []
        thread = threading.Thread(target=lambda: replies.append(chat.ask()))
        thread.start()
        thread.join()
        return replies[0]

    with ThreadPoolExecutor(1) as pool:
        chat.run(lambda _, arguments: look_it_up(**arguments), ask)
    assert (results(), failures()) == ([PAGE] * 3, CUT)


def test_a_tool_that_is_handed_to_another_threads_loop(other_loop):
    def dispatch(_name, arguments):
        return asyncio.run_coroutine_threadsafe(slow_ledger(**arguments), other_loop).result()

    thrice("slow_ledger").run(dispatch)
    assert results() == [PAGE] * 3


def test_a_default_that_the_function_applies_later_is_no_change():
    def ledger(topic, verbose=None):
        return PAGE

    chat = thrice("ledger")
    chat.body["tools"][0]["function"]["parameters"]["properties"]["verbose"] = {"default": False}
    chat.run(lambda _, arguments: ledger(**arguments))
    assert verdicts()["tools/arguments-faithful"] == "pass"


@pytest.mark.parametrize(
    ("text", "found"),
    [("Error: the ledger has burnt.", set()), ("The ledger is in the attic.", {"tools/result-faithful"})],
)
def test_a_flag_of_failure_may_be_left_out_where_the_text_says_it(text, found):
    def ledger(topic):
        return {"content": text, "is_error": True}

    thrice("ledger").run(lambda _, arguments: ledger(**arguments)["content"])
    assert failures() == found


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_tool_that_starts_while_its_reply_is_still_streaming(api, model):
    model.play([call("ledger", BIRDS) + call("ledger", {"topic": "fish"})])
    question = {"model": "m", "messages": [{"role": "user", "content": "Count."}], "stream": True}
    client = pytest.importorskip(api)
    if api == "openai":
        events = client.OpenAI().chat.completions.create(tools=[offer("ledger", topic="string")], **question)
        ends = (call for each in events for call in each.choices[0].delta.tool_calls or () if call.index == 1)
    else:
        tools = [{"name": "ledger", "input_schema": {"type": "object"}}]
        events = client.Anthropic().messages.create(tools=tools, max_tokens=99, **question)
        ends = (each for each in events if each.type == "content_block_stop")
    next(ends)
    ledger("birds")
    list(events)
    ledger("fish")
    assert [json.loads(each.attributes[semconv.TOOL_ARGUMENTS])["topic"] for each in spans("execution")] == [
        "birds",
        "fish",
    ]


INTERRUPTS = """
import ctypes, threading
interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
import harnesstrace
from tests.capture.test_tool_discovery import PAGE, thrice
harnesstrace.instrument()
def ledger(topic):
    interrupt(ctypes.c_ulong(threading.get_ident()), None)
    try:
        (lambda: interrupt(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(TimeoutError)))()
    except TimeoutError:
        return PAGE
assert thrice("ledger").run(lambda _, arguments: ledger(**arguments)) == [PAGE] * 3
"""


@pytest.mark.lengthy
def test_a_timeout_that_is_withdrawn_does_not_hang_the_program():
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-c", INTERRUPTS], env=os.environ | {"PYTHONPATH": str(root)}, check=True, timeout=120
    )
    assert results() == [PAGE] * 3
