"""What is large is recorded off the event loop, yet whole and redacted."""

import asyncio
import json
import threading
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.sinks import journal
from harnesstrace.capture.spans.describe import describe, is_bulky
from harnesstrace.recording import within
from harnesstrace.redaction import Redactor
from harnesstrace.testing import Chat
from tests.support import journal_text, spans

SECRET = "hunter2-Xq81"
TEXT = f"DB_PASSWORD={SECRET}\n" + "A line of the log.\n" * 20_000
ROWS = [{"id": number, "note": f"password={SECRET}"} for number in range(3000)]


def tool_for(value):
    @harnesstrace.tool
    async def read():
        return value

    return read


def threads_that_end_tools():
    found = []
    session.active.listeners.append(lambda span: span.kind == "execution" and found.append(threading.current_thread()))
    return found


def threads_that_redact_results():
    found, real = [], session.active.redactor.redact

    def redact(text, *arguments):
        if len(text) > 100_000 or text == "small":
            found.append(threading.current_thread())
        return real(text, *arguments)

    session.active.redactor.redact = redact
    return found


def results():
    harnesstrace.flush()
    return [each.attributes[semconv.TOOL_RESULT] for each in spans() if semconv.TOOL_RESULT in each.attributes]


@pytest.mark.parametrize("value", [TEXT, ROWS, "small"], ids=["text", "rows", "small"])
def test_a_large_result_is_recorded_off_the_loop_and_waited_for_only_if_it_could_change(value, recording):
    threads = threads_that_redact_results()

    async def main():
        async with harnesstrace.run("r"):
            other = asyncio.create_task(nothing())
            assert await tool_for(value)() is value
            return other.done(), results()

    async def nothing():
        pass

    has_run, (written,) = asyncio.run(main())
    assert (has_run, threads != [threading.main_thread()]) == (value is ROWS, value != "small")
    assert len(written) >= len(str(value)) * 0.9 and SECRET not in journal_text()


def test_a_coroutine_that_is_driven_by_hand_is_never_suspended(recording):
    async def main():
        async with harnesstrace.run("r"):
            with pytest.raises(StopIteration) as stop:
                tool_for(TEXT)().send(None)
            return stop.value.value

    assert asyncio.run(main()) is TEXT and len(results()) == 1


@pytest.mark.parametrize("value", [TEXT, ROWS], ids=["text", "rows"])
def test_a_tool_that_has_finished_is_not_timed_out_while_it_is_recorded(value, recording):
    async def main():
        async with harnesstrace.run("r"):
            async with asyncio.timeout(0):
                result = await tool_for(value)()
            await asyncio.sleep(0.01)
            return result

    assert asyncio.run(main()) is value and len(results()) == 1


def test_a_cancel_meanwhile_comes_at_the_next_wait(recording):
    got = []

    async def work():
        got.append(await tool_for(ROWS)())
        await asyncio.sleep(30)

    async def main():
        async with harnesstrace.run("r"):
            task = asyncio.create_task(work())
            await asyncio.sleep(0)
            task.cancel("enough")
            with pytest.raises(asyncio.CancelledError, match="enough"):
                await task

    asyncio.run(main())
    assert got == [ROWS] and len(results()) == 1


def test_a_secret_in_a_large_text_is_known_to_what_the_run_records_next(recording):
    async def main():
        async with harnesstrace.run("r"):
            await tool_for(TEXT)()
            await tool_for(f"Logged in with {SECRET} at last.")()

    asyncio.run(main())
    assert len(harnesstrace.analyze().runs) == 1 and len(results()) == 2 and SECRET not in journal_text()


def test_a_large_workspace_is_looked_at_before_and_after_the_tool():
    Path("work").mkdir()
    for number in range(1100):
        Path(f"work/{number}").touch()
    harnesstrace.instrument(workspace="work")
    threads = threads_that_end_tools()

    @harnesstrace.tool
    async def write():
        Path("work/new").write_text("x")

    async def main():
        async with harnesstrace.run("r"):
            await write()

    asyncio.run(main())
    changes = [(each.attributes.get(semconv.FILE_PATH), each.attributes.get(semconv.FILE_CHANGE)) for each in spans()]
    assert [each for each in changes if each[0]] == [("new", "created")] and threads != [threading.main_thread()]


def test_a_long_list_reads_as_a_short_one_does():
    value = {"odd": "\ud800", "rows": [{"n": each, "path": Path("a")} for each in range(4500)]}
    assert json.loads(describe(value)[0]) == {"odd": "?", "rows": [{"n": each, "path": "a"} for each in range(4500)]}
    harnesstrace.instrument()
    with harnesstrace.run("r"):
        harnesstrace.tool(lambda: '"é\n' * 400_000)()
    assert results() == ['"é\n' * 400_000]


def test_a_secret_is_found_wherever_a_long_text_is_sliced():
    for shift in range(0, 30, 3):
        assert SECRET not in Redactor()(f"{'.' * (2**19 - shift)} DB_PASSWORD={SECRET}\n", b"key")


def test_what_is_bulky():
    loop = []
    loop.append(loop)
    assert [is_bulky(each) for each in (TEXT, {"a": [ROWS]}, loop, ROWS[:100], "x", None)] == [True] * 3 + [False] * 3


def test_a_graphs_working_data_is_not_stored(recording):
    graph = pytest.importorskip("langgraph.graph").StateGraph(dict)
    graph.add_node("embed", lambda state: {"vectors": [[0.5] * 1536] * 100, "answer": "Herons."})
    graph.set_entry_point("embed")
    assert len(graph.compile().invoke({"n": 1})["vectors"]) == 100
    assert [each.attributes[semconv.RETURNED] for each in spans()] == ['{"answer":"Herons."}']


def test_among_many_files_few_writers_weigh_them_and_the_cap_still_holds(monkeypatch):
    monkeypatch.setattr(journal, "_FEW_FILES", 10)
    sweeps, real = [], journal.Journal._make_room
    monkeypatch.setattr(journal.Journal, "_make_room", lambda self: (sweeps.append(1), real(self)))
    for _ in range(400):
        harnesstrace.instrument(journal_max_mb=1)
        Chat().say()
        harnesstrace.uninstrument()
    assert len(sweeps) < 200 and 0.7 * 2**20 < len(journal_text()) < 1.3 * 2**20


def test_a_request_never_builds_on_one_that_began_after_it(recording):
    """Another thread's request may come between the start of a span and the choice of its base."""
    state, real = session.active, session.active.started

    def started(span, announce):
        real(span, announce)
        if span.kind == "model":
            state.started = real
            with within(span.parent):
                Chat().say()

    with harnesstrace.run("r"):
        state.started = started
        Chat().say()
    first, second = sorted((each for each in spans() if semconv.INPUT_COUNT in each.attributes), key=lambda s: s.start)
    assert first.attributes.get(semconv.INPUT_EXTENDS) != second.span_id
