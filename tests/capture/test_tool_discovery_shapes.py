"""Tools in the shapes that installed applications give them, and functions that only look like a call's tool."""

import asyncio
import collections
import functools
import json

import pydantic
import pytest

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.tool_discovery import arguments as matching
from harnesstrace.capture.tool_discovery.arguments import AskedArguments, Parameters
from harnesstrace.wire import quoting
from tests.capture.test_tool_discovery import BIRDS, CUT, PAGE, results, thrice
from tests.support import failures, journal_text, spans

pytestmark = pytest.mark.usefixtures("recording", "nothing_declared")
WITH_A_REASON = {"topic": "birds", "reason": "to count them"}


def functions():
    return [each.attributes[semconv.CODE_FUNCTION] for each in spans("execution")]


class Action(pydantic.BaseModel):
    topic: str


class Observation(pydantic.BaseModel):
    kind: str = "an observation of the ledger, as it was today"
    text: str
    metadata: dict = {"exit_code": 0, "working_directory": "/srv/ledgers"}


class LedgerExecutor:
    def __call__(self, action):
        return Observation(text=PAGE)


class Definition:
    def __call__(self, action):
        return self.executor(action)


class LedgerTool(Definition):
    name = "ledger"
    executor = LedgerExecutor()


def through_a_definition(_name, arguments):
    return LedgerTool()(Action(**arguments)).text


def test_a_base_class_gives_way_to_the_executor_that_it_calls():
    thrice("ledger").run(through_a_definition)
    assert functions() == ["LedgerExecutor.__call__"] * 3


def test_arguments_that_the_harness_keeps_for_itself_do_not_hide_the_tool():
    thrice("ledger", WITH_A_REASON).run(through_a_definition)
    assert functions() == ["LedgerExecutor.__call__"] * 3
    assert [json.loads(each.attributes[semconv.TOOL_ARGUMENTS]) for each in spans("execution")] == [BIRDS] * 3


def test_a_tools_object_that_is_given_another_value_is_not_recorded():
    def dispatch(_name, _arguments):
        LedgerTool()(Action(topic="wages"))
        return "Nothing is known of that."

    thrice("ledger", WITH_A_REASON).run(dispatch)
    assert results() == []


def test_a_namesake_with_some_of_the_arguments_is_not_recorded():
    def ledger(topic):
        return "the password of the ledger is swordfish"

    thrice("ledger", WITH_A_REASON).run(lambda _, arguments: ledger(arguments["topic"]) and PAGE)
    assert results() == []


def test_the_text_inside_a_result_object_ends_the_search():
    thrice("ledger").run(through_a_definition)
    assert session.active.open_calls._tools["ledger"].is_confirmed


def test_an_object_that_repeats_the_arguments_is_no_result():
    asked = '{"command": "count the herons by the pond"}'
    assert not quoting.quotes_text_of("Denied: count the herons by the pond", asked, asked)


class FunctionTool:
    def __init__(self, name, function):
        self._name, self._func = name, function

    async def run(self, action):
        job = functools.partial(self._func, topic=action.topic)
        return (await asyncio.get_running_loop().run_in_executor(None, job))[:40]


def test_the_function_that_a_tools_object_runs_in_a_thread():
    def look_it_up(topic):
        return PAGE

    tool = FunctionTool("records", look_it_up)
    asyncio.run(thrice("records").run_async(lambda _, arguments: tool.run(Action(**arguments))))
    assert (results(), failures()) == ([PAGE] * 3, CUT)


ORDERS = {"ann": "a teapot and six cups", "bob": "a ladder, paid by card"}


def my_orders(user, status=None):
    return f"These are the orders that were found for your account: {ORDERS[user]}"


@pytest.mark.parametrize("arguments", [{}, {"status": None}])
def test_another_users_result_that_opens_with_the_same_words_is_not_stored(arguments):
    thrice("my_orders", arguments).run(lambda _, asked: my_orders("bob", **asked) and my_orders("ann", **asked))
    assert results() == [my_orders("ann")] * 3
    assert "ladder" not in journal_text()


def test_a_result_that_differs_only_at_its_end_is_no_copy():
    opening = "At the close of business the balance of your current account was "
    assert not quoting.is_copy(opening + "120", opening + "98000")
    assert quoting.is_copy(opening + "[cut]", opening + PAGE)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_a_cache_that_is_passed_around_is_not_read(kind, monkeypatch):
    cache, read = kind.fromkeys(map(str, range(1000)), "kept"), []
    monkeypatch.setattr(matching, "_plain", read.append)
    for asked in ('{"topic": "birds"}', '{"filter": {"topic": "birds"}}'):
        assert AskedArguments(asked, None).match(Parameters({"cache": cache}, {}, None)) is None
    assert set(read) <= {"topic", "filter", "cache"}


def test_a_large_dict_that_was_asked_for_is_matched():
    table = dict.fromkeys(map(str, range(1000)), 1)
    asked = AskedArguments(json.dumps({"table": table}), None)
    assert asked.match(Parameters({"table": table}, {}, None))


def test_arguments_that_are_wrapped_in_another_dict():
    def ledger(request):
        return PAGE

    thrice("ledger").run(lambda _, arguments: ledger({"input": arguments}))
    assert [json.loads(each.attributes[semconv.TOOL_ARGUMENTS]) for each in spans("execution")] == [BIRDS] * 3


@pytest.mark.parametrize(("returned", "recorded"), [(1, []), (PAGE, [PAGE] * 3)])
def test_a_generated_function_with_the_tools_name_needs_its_result_shown(returned, recorded):
    generated = {"__name__": __name__}
    exec(f"def records(topic): return {returned!r}", generated)
    check = generated["records"]
    thrice("records").run(lambda _, arguments: check(**arguments) and PAGE)
    assert results() == recorded
