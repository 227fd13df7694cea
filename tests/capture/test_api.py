"""The API for hand-written harnesses changes nothing that the agent does."""

import asyncio
import gc
import inspect
import logging
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.analysis.build_report import UNSEEN_CLIENT
from harnesstrace.capture import errors, session, setup
from harnesstrace.recording import Instrumentation
from harnesstrace.testing import Chat
from tests.support import journal_text, python, spans


@harnesstrace.tool
def double(number: int, *, loudly: bool = False) -> int:
    """Twice the number."""
    return 2 * number


def by_name():
    return {span.name.split()[-1]: span for span in spans()}


def test_until_instrument_is_called_nothing_is_recorded():
    with (
        harnesstrace.run("r", task="t") as run,
        harnesstrace.context("c"),
        harnesstrace.hook("h") as hook,
        harnesstrace.subagent("s") as child,
    ):
        hook.deny()
        child.delivered()
        run.returned(double(2))
        harnesstrace.check("c", True)
        harnesstrace.state("s", 1)
        harnesstrace.outcome(True)
    assert run.id is None and not list(Path().iterdir())


def test_a_second_call_changes_nothing(recording):
    first = session.active
    harnesstrace.instrument(dir="elsewhere")
    with harnesstrace.run("r"):
        double(1)
    assert session.active is first and len(spans()) == 2 and journal_text().count("\n") == 4


def test_a_tool_keeps_its_signature_and_can_be_pickled(recording):
    assert inspect.isfunction(double) and double.__doc__ == "Twice the number."
    assert list(inspect.signature(double).parameters) == ["number", "loudly"]
    assert pickle.loads(pickle.dumps(double)) is double


def test_every_kind_of_function_gives_the_same_values_and_exceptions(recording):
    problem = ValueError("mine")

    @harnesstrace.tool
    async def coroutine():
        raise problem

    @harnesstrace.tool
    def generator():
        try:
            got = yield 1
            yield got
        except KeyError:
            yield "caught"
        return "result"

    @harnesstrace.tool
    async def async_generator():
        yield (yield 1)

    @harnesstrace.run("main")
    async def main():
        with pytest.raises(ValueError) as raised:
            await coroutine()
        assert raised.value is problem
        steps = generator()
        assert (next(steps), steps.send("sent"), steps.throw(KeyError())) == (1, "sent", "caught")
        with pytest.raises(StopIteration, match="result"):
            next(steps)
        later = async_generator()
        assert (await anext(later), await later.asend("sent")) == (1, "sent")
        await later.aclose()
        return "answer"

    assert (
        inspect.iscoroutinefunction(main)
        and inspect.isgeneratorfunction(generator)
        and inspect.isasyncgenfunction(async_generator)
    )
    assert asyncio.run(main()) == "answer"
    found = by_name()
    assert {name: span.attributes[semconv.STATUS] for name, span in found.items()} == {
        "main": "ok",
        "coroutine": "error",
        "generator": "ok",
        "async_generator": "cancelled",
    }
    assert found["main"].attributes[semconv.RETURNED] == "answer"


def test_a_generator_does_not_leave_its_span_current_in_its_caller(recording):
    @harnesstrace.subagent("child")
    def child():
        yield double(1)
        yield double(2)

    with harnesstrace.run("main"):
        for _ in child():
            harnesstrace.check("between", True)
            break
    found = by_name()
    assert (found["between"].parent_id, found["double"].parent_id) == (found["main"].span_id, found["child"].span_id)


def test_a_cancelled_task_ends_its_spans(recording):
    @harnesstrace.tool
    async def wait():
        await asyncio.sleep(60)

    async def main():
        async with harnesstrace.run("main"):
            await wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(main(), 0.01))
    assert [span.attributes[semconv.STATUS] for span in spans()] == ["cancelled", "cancelled"]


def test_context_follows_threads_and_a_pools_worker_serves_each_run_apart(recording):
    with ThreadPoolExecutor(1) as pool:
        for name in ("first", "second"):
            with harnesstrace.run(name):
                pool.submit(double, 1).result()
                thread = threading.Thread(target=double, args=(2,))
                thread.start()
                thread.join()
    assert [(run.name, run.tool_calls) for run in harnesstrace.analyze().runs] == [("first", 2), ("second", 2)]


def test_an_outcome_goes_to_the_run_that_this_task_ran_last(recording):
    @harnesstrace.run("job")
    async def job(number):
        await asyncio.sleep(0.001 * (5 - number))
        return str(number)

    async def graded(number):
        await job(number)
        await asyncio.sleep(0.01)
        harnesstrace.outcome(number % 2 == 0)

    async def main():
        await asyncio.gather(*map(graded, range(4)))
        for number in (4, 5):
            await asyncio.wait_for(job(number), 60)
            harnesstrace.outcome(number % 2 == 0)

    asyncio.run(main())
    numbers = {span.attributes[semconv.RUN_ID]: span.attributes[semconv.RETURNED] for span in spans("run")}
    assert {numbers[run.id]: run.outcome for run in harnesstrace.analyze().runs} == {
        str(n): "failure" if n % 2 else "success" for n in range(6)
    }


def test_a_run_inside_a_run_is_its_own_and_inherits_labels(recording):
    with harnesstrace.run("suite", variant="b"):
        for task in "xy":
            with harnesstrace.run("case", task=task):
                harnesstrace.outcome(task == "x")
    assert [(run.labels, run.outcome) for run in harnesstrace.analyze().runs[1:]] == [
        ({"variant": "b", "task": "x"}, "success"),
        ({"variant": "b", "task": "y"}, "failure"),
    ]


class Hostile:
    def __repr__(self):
        raise RuntimeError("do not look at me")

    __str__ = __repr__


class HostileError(Exception):
    def __str__(self):
        raise RuntimeError("nor at me")


def cycle():
    value = {"name": "loop"}
    value["self"] = [value]
    return value


def deep():
    value = []
    for _ in range(5000):
        value = [value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: "half \ud83d",
        lambda: {"\udc80": b"\xff"},
        lambda: b"\xff\x00",
        cycle,
        deep,
        Hostile,
        lambda: 10**5000,
        lambda: float("nan"),
        lambda: {(1, 2): {3}},
        lambda: iter("ab"),
    ],
)
def test_any_value_is_recorded_safely_and_handed_on_untouched(make, recording):
    value = make()
    with harnesstrace.run("half \ud83d", label="\udc80") as run:
        assert harnesstrace.tool(lambda given: given)(value) is value
        harnesstrace.state("s", value)
        run.returned(value)
    assert len(spans()) == 3 and harnesstrace.analyze().notices == [UNSEEN_CLIENT]


def test_an_exception_whose_message_raises_is_still_the_agents_own(recording):
    with pytest.raises(HostileError), harnesstrace.run("r"):
        raise HostileError
    assert spans()[0].attributes[semconv.ERROR_TYPE] == "HostileError"


def test_a_seeded_agent_draws_the_same_numbers(recording):
    for _ in range(2):
        random.seed(1)
        with harnesstrace.run("r"):
            double(1)
        assert random.random() == random.Random(1).random()
    assert len(harnesstrace.analyze().runs) == 2


class Library:
    def work(self):
        return "worked"


def test_our_own_errors_never_reach_the_agent_and_a_moved_hook_costs_one_warning(recording, monkeypatch, caplog):
    monkeypatch.delenv(errors.STRICT)
    library = Instrumentation("library", "1.0")

    @library.around(__name__, "Library.gone", "Library.work")
    def broken(call):
        yield None
        raise KeyError("ours")

    with caplog.at_level(logging.WARNING, "harnesstrace"):
        setup.install(library)
        assert [Library().work(), Library().work()] == ["worked", "worked"]
    assert ["lacks some hook points" in message for message in caplog.messages] == [True, False]


def test_a_process_that_serves_many_runs_does_not_grow():
    harnesstrace.instrument(journal=False)

    def serve(count):
        for number in range(count):
            Chat(f"bare task {number}").say()
            with harnesstrace.run("r"):
                Chat().call()
        gc.collect()
        return len(gc.get_objects())

    warm = serve(900)
    assert serve(600) - warm < 100


def test_recording_loads_nothing_that_only_analysis_needs():
    done = python("""
        import sys, harnesstrace
        harnesstrace.instrument()
        with harnesstrace.run("r"):
            pass
        heavy = ("pydantic", "rich", "click", "jsonschema", "jinja2", "grpc", "psutil")
        heavy += ("harnesstrace.runs", "harnesstrace.ingest")
        print([name for name in heavy if name in sys.modules])
    """)
    assert (done.stdout, done.stderr) == ("[]\n", "")
