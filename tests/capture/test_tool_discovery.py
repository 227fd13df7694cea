"""A tool is found by following its call, in the context that got the reply, and is not touched.

Most tests make several calls, since a tool that is known is watched in another way than one that is searched for.
"""

import asyncio
import concurrent.futures
import contextlib
import cProfile
import dataclasses
import enum
import gc
import json
import logging
import pathlib
import queue
import sys
import threading
import uuid
import weakref

import anyio
import httpx
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesstrace
from harnesstrace import semconv
from harnesstrace.capture.tool_discovery.arguments import AskedArguments, Parameters
from harnesstrace.settings import recorder
from harnesstrace.settings.settings_file import SettingsError
from harnesstrace.testing import offer
from harnesstrace.wire import quoting
from tests.support import failures, journal_text, python, spans, verdicts

pytestmark = pytest.mark.usefixtures("recording", "nothing_declared")
MONITORS = sys.version_info >= (3, 12)
URL = "http://127.0.0.1/v1/chat/completions"
PAGE = "The ledger says that eleven herons stand by the north pond, and four of them are young."
CUT = {"context/truncation-disclosed"}
BIRDS = {"topic": "birds"}


class Conversation:
    """A correct loop, but for `shown`. Its model makes each of these calls in turn, and then answers."""

    def __init__(self, name, *calls, shown=str, task="Count the herons."):
        self.name, self.calls, self.shown = name, list(calls), shown
        self.messages = [{"role": "user", "content": task}]
        tools = [offer(name, **dict.fromkeys(calls[0], "string"))]
        for field in tools[0]["function"]["parameters"]["properties"].values():
            field.clear()
        self.body = {"model": "m", "messages": self.messages, "tools": tools}
        self.transport = httpx.MockTransport(self._reply)

    def _reply(self, _request):
        message = {"role": "assistant", "content": "Eleven."}
        if self.calls:
            function = {"name": self.name, "arguments": json.dumps(self.calls.pop(0))}
            call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choice = {"message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return httpx.Response(200, json={"id": uuid.uuid4().hex, "model": "m", "choices": [choice]})

    def _arguments(self, response):
        self.messages.append(response.json()["choices"][0]["message"])
        calls = self.messages[-1].get("tool_calls")
        return json.loads(calls[0]["function"]["arguments"]) if calls else None

    def ask(self):
        return self._arguments(httpx.Client(transport=self.transport).post(URL, json=self.body))

    async def ask_async(self):
        return self._arguments(await httpx.AsyncClient(transport=self.transport).post(URL, json=self.body))

    def answer(self, result):
        text = f"Error: {result}" if isinstance(result, BaseException) else str(result)
        call_id = self.messages[-1]["tool_calls"][0]["id"]
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": self.shown(text)})

    def run(self, dispatch, ask=None):
        while (arguments := (ask or self.ask)()) is not None:
            try:
                result = dispatch(self.name, arguments)
            except Exception as error:
                result = error
            self.answer(result)
        return [each["content"] for each in self.messages if each["role"] == "tool"]

    async def run_async(self, dispatch, ask=None):
        while (arguments := await (ask or self.ask_async)()) is not None:
            try:
                result = await dispatch(self.name, arguments)
            except Exception as error:
                result = error
            self.answer(result)


def thrice(name, arguments=BIRDS, **options):
    return Conversation(name, arguments, arguments, arguments, **options)


def cut(text):
    return text[:40]


def results():
    return [each.attributes.get(semconv.TOOL_RESULT) for each in spans("execution")]


def ledger(topic):
    if topic == "fire":
        raise KeyError("the ledger has burnt to ashes")
    return PAGE


async def slow_ledger(topic):
    await asyncio.sleep(0.001)
    return ledger(topic)


def work(rounds=60_000):
    return sum(map(lambda number: abs(number), range(rounds)))  # noqa: C417


class Params(pydantic.BaseModel):
    topic: str


@dataclasses.dataclass(slots=True)
class Action:
    topic: str


class Base:
    def run(self, arguments):
        return self.execute(**arguments)[:40]


class ReadLedger:
    def __call__(self, params):
        return PAGE


class Named(Base):
    @property
    def name(self):
        """As the model knows it."""
        return "by_property"

    def check(self, topic):
        return "no objection is raised"

    def execute(self, topic):
        return PAGE


class Survey(pydantic.BaseModel):
    topic: str

    def run(self):
        return PAGE


def look_it_up(topic):
    return PAGE


def carry_out(action):
    return PAGE


def render(topic, text):
    return text


WAYS = [
    ("ReadLedger", lambda _, arguments: ReadLedger()(Params(**arguments))[:40]),
    ("by_property", lambda _, arguments: Named().check(**arguments) and Named().run(arguments)),
    ("survey", lambda _, arguments: Survey(**arguments).run()[:40]),
    ("with_another_name", lambda _, arguments: render(text=look_it_up(**arguments)[:40], **arguments)),
    ("with_a_slotted_model", lambda _, arguments: carry_out(Action(**arguments))[:40]),
    ("ledger", lambda _, arguments: work() and ledger(**arguments)[:40]),
]


@pytest.mark.parametrize(("name", "dispatch"), WAYS)
def test_the_tool_is_told_from_the_harness_around_it(name, dispatch):
    thrice(name).run(dispatch)
    assert (results(), failures()) == ([PAGE] * 3, CUT)


def test_a_tool_in_an_installed_package(monkeypatch):
    pathlib.Path("site-packages").mkdir()
    pathlib.Path("site-packages/deskhand.py").write_text(f"def search(topic):\n    return {PAGE!r}")
    monkeypatch.syspath_prepend("site-packages")
    thrice("search", shown=cut).run(lambda _, arguments: __import__("deskhand").search(**arguments))
    assert failures() == CUT


def test_a_librarys_function_with_the_tools_name_is_no_tool(monkeypatch):
    pathlib.Path("site-packages").mkdir()
    pathlib.Path("site-packages/finder.py").write_text("def search(topic):\n    return {'key': 'Kolibri', 'hits': 3}")
    monkeypatch.syspath_prepend("site-packages")
    thrice("search").run(lambda _, arguments: f"There are {__import__('finder').search(**arguments)['hits']} hits.")
    thrice("read", {}, task="Read.").run(lambda *_: httpx.Response(200, content=b"Kolibri").read() and PAGE)
    assert not results() and not failures()


def test_a_dispatcher_that_does_the_work_itself_gives_no_view():
    thrice("inline").run(lambda _, arguments: render(text=PAGE, **arguments))
    assert not results() and verdicts()["tools/result-faithful"] == "unknown"


def anything(*_):
    return PAGE


def test_a_setting_names_the_function():
    harnesstrace.instrument(tools={"unusual": f"{__name__}:anything"})
    thrice("unusual", shown=cut).run(lambda _, a: anything(a["topic"]))
    assert results() == [PAGE] * 3 and failures() == CUT


def test_a_setting_with_no_module_is_refused():
    with pytest.raises(SettingsError, match="tools"):
        recorder.load({"tools": {"refund": "shop.refund"}})


def in_a_new_thread(arguments):
    answers = []
    thread = threading.Thread(target=lambda: answers.append(ledger(**arguments)))
    thread.start()
    thread.join()
    assert "run" not in vars(thread)
    return answers[0]


async def gathered(arguments):
    return (await asyncio.gather(slow_ledger(**arguments), asyncio.sleep(0)))[0]


HANDED_ON = {
    "inline": ("slow_ledger", lambda a: slow_ledger(**a)),
    "gather": ("slow_ledger", gathered),
    "wait_for": ("slow_ledger", lambda a: asyncio.wait_for(slow_ledger(**a), 30)),
    "to_thread": ("ledger", lambda a: asyncio.to_thread(ledger, **a)),
    "anyio": ("ledger", lambda a: anyio.to_thread.run_sync(ledger, a["topic"])),
    "thread": ("ledger", lambda a: asyncio.to_thread(in_a_new_thread, a)),
}


@pytest.mark.parametrize("way", HANDED_ON)
def test_results_and_exceptions_are_seen_wherever_the_call_is_handed(way):
    name, run = HANDED_ON[way]
    topics = ("birds", "birds", "birds") if way == "thread" else ("birds", "fire", "birds")

    async def dispatch(_, arguments):
        await asyncio.sleep(0.001)
        return await run(arguments)

    asyncio.run(Conversation(name, *({"topic": each} for each in topics)).run_async(dispatch))
    seen = [
        each.attributes.get(semconv.ERROR_TYPE) or each.attributes[semconv.TOOL_RESULT] for each in spans("execution")
    ]
    assert seen == ["KeyError" if each == "fire" else PAGE for each in topics] and not failures()


@pytest.mark.parametrize("way", ["wait_for", "task", "gather", "to_thread"])
def test_a_reply_that_another_task_or_thread_fetched(way):
    chat = Conversation(
        "ledger", BIRDS, BIRDS, {"topic": "fire"}, shown=lambda text: text.replace("burnt to ashes", "")
    )

    async def ask():
        if way == "gather":
            return (await asyncio.gather(chat.ask_async()))[0]
        if way == "task":
            return await asyncio.create_task(chat.ask_async())
        return await (asyncio.to_thread(chat.ask) if way == "to_thread" else asyncio.wait_for(chat.ask_async(), 30))

    async def dispatch(_, arguments):
        return ledger(**arguments)

    asyncio.run(chat.run_async(dispatch, ask))
    assert results() == [PAGE, PAGE, None]


def test_a_reply_that_asyncio_run_returned():
    chat = thrice("ledger", shown=cut)
    chat.run(lambda _, arguments: ledger(**arguments), lambda: asyncio.run(chat.ask_async()))
    assert results() == [PAGE] * 3


def test_a_worker_behind_a_queue_is_found_where_that_is_harmless():
    harnesstrace.uninstrument()
    jobs, done = queue.Queue(), queue.Queue()
    threading.Thread(target=lambda: [done.put(ledger(**each)) for each in iter(jobs.get, None)]).start()
    harnesstrace.instrument()
    thrice("ledger", shown=cut).run(lambda _, arguments: jobs.put(arguments) or done.get())
    jobs.put(None)
    assert results() == [PAGE] * 3 * MONITORS


def orders(state, user):
    return f"The open orders of this customer of the shop are these: {user * 9}"


@pytest.mark.parametrize("arguments", [{}, {"state": "open"}], ids=["no arguments", "the same arguments"])
@pytest.mark.parametrize("in_a_run", [True, False])
def test_another_users_use_of_the_function_is_not_recorded(arguments, in_a_run):
    async def endpoint():
        while True:
            orders("open", "bob")
            await asyncio.sleep(0)

    async def dispatch(_name, _arguments):
        await asyncio.sleep(0.0005)
        return orders("open", "ann")

    async def chat():
        await thrice("orders", arguments).run_async(dispatch)

    async def main():
        other = asyncio.create_task(endpoint())
        await asyncio.create_task(harnesstrace.run(chat)() if in_a_run else chat())
        other.cancel()

    asyncio.run(main())
    assert results() == [orders("open", "ann")] * 3 and "bob" not in journal_text() and not failures()


def test_a_pools_thread_forgets_the_call_of_its_last_job():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(Conversation("orders", {"state": "open"}).ask)
        pool.submit(orders, "open", "bob").result()
    assert "bob" not in journal_text()


def test_a_call_that_waits_does_not_take_the_work_of_the_threads_next_run():
    Conversation("orders", {"state": "open"}).ask()
    with harnesstrace.run("endpoint", user="b"):
        orders("open", "bob")
    assert "bob" not in journal_text()


class Vault:
    def fetch(self, entry):
        return "Kolibri-Fjord-81"


def test_a_namesake_with_other_arguments_is_not_stored():
    thrice("fetch", {"url": "http://shop.test"}).run(lambda *_: Vault().fetch("intranet") and PAGE)
    assert "Kolibri" not in journal_text() and "intranet" not in journal_text()


class Permissions:
    def ledger(self, topic):
        return topic != "secrets"


class Audit:
    def ledger(self, topic):
        return "the look at the ledger was noted"


def test_namesakes_before_and_after_the_tool_are_not_taken_for_it():
    def dispatch(_, arguments):
        if not Permissions().ledger(**arguments):
            return "That is not for you to read."
        return (ledger(**arguments), Audit().ledger(**arguments))[0]

    Conversation("ledger", {"topic": "secrets"}, BIRDS, BIRDS).run(dispatch)
    assert not failures()


@pytest.mark.parametrize(("shows_it", "verdict"), [(False, "unknown"), (True, "fail")])
def test_that_a_denied_call_ran_needs_more_than_a_discovered_function(shows_it, verdict):
    def dispatch(name, arguments):
        with harnesstrace.hook("policy", "before_tool", tool=name) as hook:
            hook.deny()
        text = ledger(**arguments)
        return text if shows_it else "The policy does not allow that."

    with harnesstrace.run("r"):
        Conversation("ledger", BIRDS).run(dispatch)
    assert verdicts()["governance/denial-enforced"] == verdict


@pytest.mark.parametrize(("other_field", "verdict"), [("reason", "unknown"), ("page", "fail")])
def test_an_argument_that_every_tool_has_may_be_for_the_harness(other_field, verdict):
    chat = Conversation("ledger", {"topic": "birds", "reason": "to count them"})
    chat.body["tools"].append(offer("atlas", **{other_field: "string"}))
    chat.run(lambda _, arguments: ledger(arguments["topic"]))
    assert verdicts()["tools/arguments-faithful"] == verdict


def test_that_a_call_ran_twice_needs_more_too():
    Conversation("ledger", BIRDS).run(lambda _, arguments: ledger(**arguments) and ledger(**arguments))
    assert verdicts()["lifecycle/effects-once"] == "unknown"


def depth(n):
    return 1 if n == 0 else depth(n - 1) + 1


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_recursion_is_as_deep_as_without_us_and_is_one_execution():
    def deepest(n=0):
        try:
            return deepest(n + 1)
        except RecursionError:
            return n

    n = deepest() - 12
    assert thrice("depth", {"n": n}).run(lambda _, arguments: depth(**arguments)) == [str(n + 1)] * 3
    thrice("fibonacci", {"n": 21}, task="Count the rabbits.").run(lambda _, arguments: fibonacci(**arguments))
    assert results()[-3:] == ["10946"] * 3 and not failures()


def heavy(topic):
    work()
    work()
    return ledger(topic)


def test_a_tool_that_does_much_work_still_has_its_result():
    thrice("heavy", shown=cut).run(lambda _, arguments: heavy(**arguments))
    assert results() == [PAGE] * 3


def test_an_exception_that_could_not_be_seen_is_no_finding_and_no_pass():
    def failing():
        work()
        raise KeyError("the ledger has burnt to ashes")

    def burning(topic):
        failing()

    thrice("burning").run(lambda _, arguments: burning(**arguments))
    (run,) = harnesstrace.analyze().runs
    assert not run.failures and harnesstrace.analyze().summary.model_calls == 4
    assert verdicts(run)["observability/error-cause-shown"] == ("pass" if MONITORS else "unknown")


def test_the_tools_of_an_agent_that_runs_inside_a_tool():
    def researcher(topic):
        child = Conversation("ledger", BIRDS, BIRDS, task=f"Look up the {topic}.")
        return f"The researcher says: {child.run(lambda _, arguments: ledger(**arguments))[0]}"

    thrice("researcher").run(lambda _, arguments: researcher(**arguments))
    assert results() == [f"The researcher says: {PAGE}", PAGE, PAGE] * 3


def test_a_cancelled_tool_is_recorded_as_cancelled():
    async def sleeper(topic):
        await asyncio.sleep(30)

    async def dispatch(_, arguments):
        async with asyncio.timeout(0.05):
            return await sleeper(**arguments)

    asyncio.run(thrice("sleeper").run_async(dispatch))
    assert [each.attributes[semconv.STATUS] for each in spans("execution")] == ["cancelled"] * 3


def test_the_tool_sees_its_own_caller_and_frees_what_it_drops(caplog):
    class Held:
        pass

    def careful(topic, held):
        logging.warning("called", stacklevel=2)
        reference = weakref.ref(held.pop())
        del held
        return f"{sorted(locals())} {reference()}"

    def desk(_, arguments):
        return careful(held=[Held()], **arguments)

    assert thrice("careful").run(desk) == [desk("", BIRDS)] * 3
    assert {each.funcName for each in caplog.records} == {"desk"} and len(results()) == 3


def test_no_frame_of_the_loop_outlives_it():
    class Connection:
        pass

    def loop():
        connection = Connection()
        thrice("ledger").run(lambda _, arguments: ledger(**arguments))
        return weakref.ref(connection)

    gc.disable()
    try:
        assert loop()() is None and len(results()) == 3
    finally:
        gc.enable()


def test_a_closure_keeps_what_another_thread_put_in_it_while_we_looked():
    from harnesstrace.capture import session

    count = 0

    def counter(topic):
        return f"the count is now {count}"

    def bump(*_):
        nonlocal count
        count += 1

    real = session.active.started
    session.active.started = lambda span, announce: (real(span, announce), span.kind == "execution" and bump())
    assert thrice("counter").run(lambda _, arguments: counter(**arguments))[-1] == "the count is now 3"


def test_nothing_is_left_on_once_the_calls_are_answered():
    async def dispatch(_, arguments):
        return await slow_ledger(**arguments)

    async def main():
        await thrice("slow_ledger").run_async(dispatch)
        return "call_soon" in vars(asyncio.get_running_loop())

    assert not asyncio.run(main()) and sys.getprofile() is None and len(results()) == 3
    if MONITORS:
        for _ in range(200):
            with contextlib.suppress(KeyError):
                ledger("fire")
        assert not sys.monitoring.get_events(4) and not sys.monitoring.get_local_events(4, slow_ledger.__code__)


def test_other_tasks_and_other_work_run_with_no_profile_function_once_the_tool_is_known():
    seen = []

    async def bystander():
        while True:
            seen.append(sys.getprofile())
            await asyncio.sleep(0)

    async def dispatch(_, arguments):
        (lambda: seen.append(sys.getprofile()) if results_so_far else None)()
        results_so_far.append(await slow_ledger(**arguments))
        return PAGE

    async def main():
        other = asyncio.create_task(bystander())
        await thrice("slow_ledger").run_async(dispatch)
        other.cancel()

    results_so_far = []
    asyncio.run(main())
    assert set(seen) == {None} and len(results()) == 3


def test_a_profiler_keeps_its_place_and_its_counts():
    with cProfile.Profile() as profile:
        thrice("ledger").run(lambda _, arguments: ledger(**arguments))
    assert [each.callcount for each in profile.getstats() if each.code is ledger.__code__] == [3]
    assert results() == [PAGE] * 3 * MONITORS


def test_a_debugger_gets_the_same_events():
    def traced_events():
        events = []

        def tracer(frame, event, _):
            if frame.f_code is ledger.__code__:
                events.append((event, frame.f_lineno))
            return tracer if frame.f_code.co_filename == __file__ else None

        sys.settrace(tracer)
        try:
            Conversation("ledger", BIRDS, {"topic": "fire"}, BIRDS).run(lambda _, arguments: ledger(**arguments))
            assert sys.gettrace() is tracer
        finally:
            sys.settrace(None)
        return events

    within = traced_events()
    assert results().count(PAGE) == 2 and not failures()
    harnesstrace.uninstrument()
    assert within == traced_events()


def test_calls_that_are_never_answered_do_not_keep_their_requests():
    source = """
        import gc, harnesstrace
        from tests.capture.test_tool_discovery import Conversation
        import tracemalloc
        harnesstrace.instrument(journal=False)
        Conversation("Invoice", {"total": 0}).ask()
        from harnesstrace.capture.model_calls import conversations
        conversations._MAX_BYTES = 2 << 20
        tracemalloc.start()
        for number in range(30):
            Conversation("Invoice", {"total": number}, task=f"{number} " + "scan " * 200_000).ask()
        gc.collect()
        print(tracemalloc.get_traced_memory()[0] >> 20)
    """
    assert int(python(source).stdout) < 10


def test_users_who_say_the_same_do_not_continue_one_conversation():
    histories = []
    for _ in range(8):
        chat = Conversation("orders", {"state": "open"})
        chat.calls, calls = [], chat.calls
        chat.ask()
        chat.calls = calls
        chat.messages.append({"role": "user", "content": "Where is my order?"})
        chat.messages[-2]["content"] = "Eleven."
        histories.append(chat)
    together = threading.Barrier(8)

    def turn(chat, user):
        together.wait()
        chat.run(lambda _, arguments: orders(user=user, **arguments))

    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(turn, histories, "abcdefgh"))
    finally:
        sys.setswitchinterval(0.005)
    assert len({each.trace_id for each in spans("execution")}) == 8


class Size(enum.Enum):
    LARGE = "large"


@pytest.mark.parametrize(
    ("asked", "given_to_it", "matches"),
    [
        ({"filePath": "a.txt"}, {"file_path": pathlib.Path("/work/a.txt")}, True),
        ({"size": "large", "count": "3"}, {"size": Size.LARGE, "count": 3, "client": object()}, True),
        ({"item": {"topic": "birds"}}, {"item": Params(topic="birds")}, True),
        ({"path": "a.txt"}, {"p": "a.txt"}, True),
        ({"to": "ann", "text": "hi"}, {"to": "bob", "text": "hi"}, False),
        ({"paths": ["a", "b"]}, {"paths": ["a"]}, False),
        ({}, {"user": "bob"}, False),
    ],
)
def test_which_arguments_are_the_calls(asked, given_to_it, matches):
    assert bool(AskedArguments(json.dumps(asked), list(asked)).match(Parameters(given_to_it, {}, None))) == matches


def test_looking_at_arguments_runs_none_of_their_code():
    class Lazy:
        __slots__ = ()

        def __getattribute__(self, name):
            raise AssertionError(name)

        __eq__ = __str__ = __bool__ = __len__ = __iter__ = __hash__ = lambda *_: pytest.fail("its code ran")

    def topical(topic, db):
        return PAGE

    thrice("topical").run(lambda _, arguments: (look_it_up(Lazy()), topical(db=Lazy(), **arguments))[1])
    assert results() == [PAGE] * 3


@given(
    st.dictionaries(
        st.text("abcxyz", min_size=6),
        st.text(min_size=1) | st.integers(),
        min_size=3,
    )
)
def test_a_result_is_known_again_in_any_encoding(value):
    result = json.dumps(value, ensure_ascii=False)
    assert all(quoting.quotes(shown, result) for shown in (json.dumps(value, indent=2), f"Result: {result}"))


def test_a_lazy_proxy_beside_the_tool_is_not_made_to_load():
    loaded = []

    class Lazy:
        @property
        def __dict__(self):
            loaded.append(self)
            return {}

    def look_it_up(topic, database):
        return PAGE

    database = Lazy()
    thrice("records").run(lambda _, arguments: look_it_up(database=database, **arguments))
    assert (results(), loaded) == ([PAGE] * 3, [])


def test_a_task_that_did_much_work_before_the_tool_is_still_watched():
    chat = thrice("ledger")

    async def ask():
        arguments = await asyncio.create_task(chat.ask_async())
        work(12_000)
        await asyncio.sleep(0)
        return arguments

    asyncio.run(chat.run_async(lambda _, arguments: slow_ledger(**arguments), ask))
    assert results() == [PAGE] * 3


def test_a_reply_from_a_pool_that_starts_a_thread_for_each_job():
    chat = thrice("ledger")

    async def ask():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return await asyncio.get_running_loop().run_in_executor(pool, chat.ask)

    async def dispatch(_, arguments):
        return ledger(**arguments)[:40]

    asyncio.run(chat.run_async(dispatch, ask))
    assert results() == [PAGE] * 3


@pytest.mark.parametrize("carries_over", [True, False])
def test_an_argument_that_carries_over_is_told_from_the_functions_default(carries_over):
    def search(topic, age="adult"):
        return f"Three books on {topic}, for {age} readers."

    def execute(function, arguments, kept):
        kept.update(arguments)
        return function(**kept)

    kept, chat = {}, Conversation("search", {**BIRDS, "age": "young"}, BIRDS, BIRDS)
    chat.body["tools"][0]["function"]["parameters"]["required"] = ["topic"]
    with harnesstrace.run("books") as run:
        chat.run(lambda _, arguments: execute(search, arguments, kept if carries_over else {}))
        run.returned("Eleven.")
    assert failures() == ({"tools/arguments-faithful"} if carries_over else set())
