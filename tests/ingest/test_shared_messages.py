"""A chat's history is written once in a file, and every way of reading gives the spans that were recorded."""

import errno
import gzip
import io
import os
import random
import re
import sqlite3
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import harnesstrace
from benchmarks.dumps import write_chats
from harnesstrace import semconv
from harnesstrace.analysis.forget.erasure import erase
from harnesstrace.capture import session
from harnesstrace.capture.sinks import journal, shared_messages
from harnesstrace.capture.sinks.otlp_lines import opening, span_line
from harnesstrace.capture.sinks.resource import service_name
from harnesstrace.cli import main
from harnesstrace.ingest import ProblemKind, StoredSpan, distinct, read_range, read_spans, read_stream
from harnesstrace.ingest.errors import collector
from harnesstrace.ingest.io import trace_lines
from harnesstrace.ingest.io.line_index import LineIndex
from harnesstrace.ingest.io.trace_lines import FileLines, sorted_by_trace, spans_on
from harnesstrace.testing import Chat, as_read, offer
from tests.support import KEY, failures, false_findings, journal_text, python, verdicts, without_files

indexed = sys.modules["harnesstrace.analysis.store.indexed"]
JOURNAL = Path(".harnesstrace")
MARK, PACKED = semconv.INPUT_SHARED, semconv.PACKED
AWKWARD = ("yes", "yes", "", 'a ,{"role":"assistant" b', "naïve 😀 \\ \n", f"my key is {KEY}")


def start(**settings):
    """Begin to record. Return the list of the spans as they are before the journal shortens them."""
    harnesstrace.instrument(**settings)
    recorded = []
    session.active.listeners.append(lambda span: recorded.append(as_read(span)))
    return recorded


def turn(chat, name, question=None, cut=False, **labels):
    number = chat.turns = getattr(chat, "turns", 0) + 1
    result = f"Parcel {name}-{number} lies in the depot, on the third shelf from the door, and leaves on Monday."
    with harnesstrace.run("turn", **labels) as run:
        chat.call(result, result[:30] if cut else None, parcel=number)
        run.returned(chat.say(f"Parcel {name}-{number} is on its way."))
    chat.tell(f"And the one after {name}-{number}?" if question is None else question)
    return run.id


def plain_chat(turns, name="a", **labels):
    chat = Chat(f"I am {name}.")
    return [turn(chat, name, **labels) for _ in range(turns)]


def random_chats(seed, turns=24, faults=True):
    chance = random.Random(seed)
    chats = {name: Chat("Hello") for name in "abc"}
    labels = {name: chance.choice([{}, {"user": name}, {"user": name, "session": name}]) for name in chats}
    for _ in range(turns):
        chat = chats[name := chance.choice("aabc")]
        question = chance.choice(AWKWARD) if faults and chance.random() < 0.3 else None
        turn(chat, name, question, faults and chance.random() < 0.1, **labels[name])
        change, messages = chance.randrange(12) if faults else None, chat.messages
        if change == 0:
            messages[1:] = messages[1:][-9:]
        elif change == 1:
            del messages[chance.randrange(1, len(messages))]
        elif change == 2:
            messages[0] = {"role": "system", "content": f"You are careful. It is {chance.randrange(24)} o'clock."}
        elif change == 3:
            chat.tools = [*chat.tools, offer(f"tool_{len(chat.tools)}")]
        elif change == 4:
            messages[-1:-1] = chats[chance.choice("abc")].messages[-2:]


def files():
    return sorted(map(str, JOURNAL.glob("*.jsonl")))


def attributes(spans):
    return {span.span_id: span.attributes for span in distinct(spans)}


def no_problem(problem):
    raise AssertionError(problem)


def spans_of_traces(paths, trace_ids):
    index = LineIndex(sqlite3.connect(":memory:"))
    index.catch_up(paths)
    return [span for lines in index.locate(trace_ids).values() for span in spans_on(lines, no_problem)]


def by_trace():
    for path in files():
        lines = Path(path).read_bytes().splitlines(keepends=True)
        for trace in reversed(sorted_by_trace(lines, path, 0, 0, no_problem).values()):
            yield from spans_on([FileLines(path, trace.packed())], no_problem)


def in_ranges(step=30_000):
    for path in files():
        with open(path, "rb") as file:
            for start in range(0, os.path.getsize(path), step):
                yield from read_range(file, path, start, start + step, no_problem)


def write_whole(spans, path="whole.jsonl"):
    """Write each span with all its messages, as releases before format 2 did."""
    head = opening({semconv.SERVICE_NAME: service_name(), semconv.VERSION: semconv.FORMAT})
    with open(path, "wb") as file:
        for each in spans:
            ids = each.trace_id, each.span_id, each.parent_id
            file.write(span_line(head, ids, each.name, (each.start, each.end), each.attributes))
    return path


def command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def edit(change):
    (path,) = map(Path, files())
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


def test_each_turn_takes_the_same_room():
    start()
    sizes, chats = [], {"a": Chat("Hello"), "b": Chat("Hello")}
    for _ in range(3):
        for _ in range(15):
            turn(chats["a"], "a", "yes")
            turn(chats["b"], "b", "yes")
        sizes.append(len(journal_text()))
    assert sizes[2] - sizes[1] < 1.01 * (sizes[1] - sizes[0])
    assert journal_text().count("Parcel a-20 lies") == 3  # As returned, as shown, and in the next turn's request.


def test_a_chat_takes_at_most_sixteen_times_its_text():
    text = write_chats(JOURNAL, 1, 100, window=1000)
    assert len(journal_text()) <= 16 * text


def test_a_chat_that_is_killed_at_any_line_has_no_false_finding_and_shows_the_call_in_flight():
    start()
    plain_chat(5, session="s")
    assert not false_findings()
    edit(lambda lines: lines[:-4])
    for spans in (read_spans([JOURNAL]), by_trace()):
        unfinished = [each[semconv.KIND] for each in attributes(spans).values() if semconv.UNFINISHED in each]
        assert sorted(unfinished) == ["execution", "run"]


def test_forget_finds_a_packed_line_that_was_cut_short():
    start()
    *_, last = plain_chat(5, user="ann")
    edit(lambda lines: [*lines[:-4], lines[-4].partition("on the third shelf")[0]])
    assert "a-5 lies" in journal_text()
    erase(JOURNAL, [last])
    assert "a-5 lies" not in journal_text() and last not in journal_text()


@pytest.mark.parametrize("packed", [7, "", "{}", "[0]", "[999,1]", "[-1,1]", '[[0],"a"]', '[0,{"a":1}]'])
def test_damaged_packed_attributes_are_reported(packed):
    good, bad = (StoredSpan("a" * 32, letter * 16, attributes={PACKED: '[0,"x"]'}) for letter in "bc")
    bad.attributes[PACKED], problems = packed, []
    (read,) = read_spans([write_whole([good, bad])], problems.append)
    assert read.attributes == {semconv.RUN_ID: "x"}
    assert [(problem.kind, problem.line) for problem in problems] == [(ProblemKind.BROKEN, 2)]


@pytest.mark.parametrize("seed", range(6))
def test_every_way_of_reading_gives_the_recorded_spans_and_the_same_report(seed, monkeypatch):
    recorded = start(journal_max_mb=2 if seed % 2 else None)
    random_chats(seed)
    expected, traces = attributes(recorded), sorted({span.trace_id for span in recorded})
    assert MARK in journal_text() and len(files()) > seed % 2
    lines = journal_text().encode().splitlines(keepends=True)
    random.Random(seed).shuffle(lines)
    shuffled = read_stream(io.BytesIO(gzip.compress(b"".join(lines), 1)), "shuffled.gz", no_problem)
    one_by_one = (span for trace in traces for span in spans_of_traces(files(), [trace]))
    for spans in (read_spans([JOURNAL]), by_trace(), in_ranges(), shuffled, one_by_one):
        assert attributes(spans) == expected
    assert attributes(spans_of_traces(files(), traces)) == expected
    whole = without_files(harnesstrace.analyze(write_whole(recorded)))
    assert without_files(harnesstrace.analyze()) == whole
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 0)
    assert without_files(harnesstrace.analyze()) == whole


@pytest.mark.parametrize("seed", range(8))
def test_lost_lines_give_the_true_messages_or_none_and_no_finding(seed):
    recorded, chance = start(), random.Random(seed)
    random_chats(seed, 16, faults=False)
    list(by_trace())  # What this leaves in the cache must not outlive the edit.
    lost = chance.choice([span for span in recorded if "Hello" in span.attributes.get(semconv.INPUT_MESSAGES, "")][4:9])
    others = chance.sample(recorded, 2)
    ids = [span.trace_id if seed % 2 else f'"spanId":"{span.span_id}' for span in (lost, *others)]
    edit(lambda lines: [line for line in lines if not any(each in line for each in ids)])
    expected, read = attributes(recorded), attributes(read_spans([JOURNAL]))
    assert attributes(by_trace()) == read == attributes(in_ranges())
    for span_id, found in read.items():
        assert found == expected[span_id] or semconv.INPUT_MESSAGES not in found
    assert not failures()


def test_an_edited_message_makes_the_turns_that_share_it_unknown():
    start()
    plain_chat(5, session="s")
    edit(lambda lines: [line.replace("a-2 is on", "a-2 is not on") if MARK in line else line for line in lines])
    last = harnesstrace.analyze().runs[-1]
    assert not failures() and verdicts(last)["observability/trace-complete"] == "unknown"


def test_a_history_that_was_lost_is_not_called_isolated():
    start()
    _, second, *_ = plain_chat(5, user="ann")
    edit(lambda lines: [line for line in lines if second not in line])
    assert {verdicts(run)["governance/session-isolated"] for run in harnesstrace.analyze().runs[1:]} == {"unknown"}


def test_a_file_that_grows_is_followed():
    recorded, chat = start(), Chat()
    for _ in range(6):
        turn(chat, "a")
        turn(chat, "a")
        assert attributes(spans_of_traces(files(), [recorded[-1].trace_id])) == attributes(recorded[-4:])


def test_users_who_say_the_same_share_nothing():
    recorded, first = start(), Chat()
    for _ in range(3):
        turn(first, "a", user="annika")
    second = Chat()
    second.messages = list(first.messages)
    kept = turn(second, "b", user="bodil")
    edit(lambda lines: [line for line in lines if kept in line])
    assert attributes(read_spans([JOURNAL])) == attributes(recorded[-4:])


@pytest.mark.parametrize("erased", [[0, 1, 2], [1], [2, 4], [5]])
def test_forget_leaves_the_other_turns_whole_and_nothing_else(erased):
    recorded, chat = start(), Chat("Hello")
    for _ in range(6):
        turn(chat, "a")
        chat.messages[1:] = chat.messages[1:][-12:]
        plain_chat(1, "b")
    runs = list(dict.fromkeys(span.attributes[semconv.RUN_ID] for span in recorded))[::2]
    gone = {runs[number] for number in erased}
    erase(JOURNAL, sorted(gone))
    turn(chat, "a")  # The recorder goes on in a new file.
    staying = [span for span in recorded if span.attributes[semconv.RUN_ID] not in gone]
    assert attributes(read_spans([JOURNAL])) == attributes(by_trace()) == attributes(staying)
    for text in (f"a-{number} is on" for number in range(1, 7)):
        assert (text in journal_text()) == (text in str(staying))


def test_no_line_refers_to_one_that_a_full_disk_refused(monkeypatch):
    recorded, chat, write = start(), Chat(), os.write

    def full(file, data):
        if MARK.encode() in data:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(file, data)

    for number in range(6):
        monkeypatch.setattr(os, "write", full if number == 3 else write)
        turn(chat, "a")
    assert attributes(recorded[-8:]).items() <= attributes(read_spans([JOURNAL])).items()


def test_each_file_of_a_forked_and_killed_process_stands_alone():
    python("""
        import os, signal, harnesstrace
        from harnesstrace.testing import Chat
        from tests.ingest.test_shared_messages import turn
        harnesstrace.instrument()
        chat = Chat()
        for number in range(8):
            if number == 4 and os.fork():
                os.wait()
            turn(chat, "a")
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert len(files()) == 2
    for path in files():
        requests = [span for span in distinct(read_spans([path])) if span.attributes[semconv.KIND] == "model"]
        assert len(requests) in (16, 8) and all(semconv.INPUT_MESSAGES in span.attributes for span in requests)


def test_commands_about_one_run_get_its_whole_history(monkeypatch):
    monkeypatch.setattr(indexed, "INDEXED_BYTES", 0)
    recorded = start()
    last = plain_chat(12, session="s")[-1]
    shown = [command("show", last, path) for path in (str(JOURNAL), write_whole(recorded))]
    assert len({re.sub(r"(?s)  file .*?jsonl", "", text) for text in shown}) == 1
    command("replay", last, "--save", "saved.jsonl")
    assert MARK not in Path("saved.jsonl").read_text()
    assert attributes(read_spans(["saved.jsonl"])) == attributes(recorded)


def test_a_file_is_plain_until_it_holds_a_chat_and_full_history_keeps_it_plain():
    start()
    plain_chat(4)
    lines = journal_text().splitlines()
    formats = [int(re.search(r'"harness.format","value":\{"intValue":"(\d)"', line)[1]) for line in lines]
    first, second, *_ = (at for at, line in enumerate(lines) if MARK in line)
    assert formats == [1] * first + [2] + [1] * (second - first - 1) + [3] * (len(lines) - second)
    assert [PACKED in line for line in lines] == [each == 3 for each in formats]
    harnesstrace.uninstrument()
    start(dir="full", full_history=True)
    plain_chat(4)
    assert MARK not in journal_text("full") and PACKED not in journal_text("full")


@pytest.mark.parametrize(
    ("module", "limit", "value"), [(journal, "REACH", 30_000), (shared_messages, "_MOST_EXPANSION", 1)]
)
def test_past_a_limit_the_history_is_written_again(module, limit, value, monkeypatch):
    monkeypatch.setattr(module, limit, value)
    recorded = start()
    plain_chat(12)
    assert sum("I am a." in line for line in journal_text().splitlines() if MARK in line) > 1
    assert attributes(by_trace()) == attributes(recorded)


@pytest.mark.parametrize("reference", [7, "[]", '["x",0,[[0,999999999999]],true,0]', '["x",0,[[0,0]],true,0]'])
def test_a_broken_reference_gives_no_messages(reference):
    span = StoredSpan("a" * 32, "b" * 16, attributes={semconv.INPUT_MESSAGES: '[{"role":"user"}]', MARK: reference})
    (read,) = read_spans([write_whole([span])])
    assert read.attributes == {semconv.OMITTED: [semconv.INPUT_MESSAGES]}


def test_references_cannot_expand_a_file_without_bound(monkeypatch):
    for module in (collector, trace_lines):
        monkeypatch.setattr(module, "MAX_RECORD", 1000)
        monkeypatch.setattr(module, "MAX_EXPANSION", 3)
    start()
    chat = Chat("long " * 20_000)
    for _ in range(4):
        turn(chat, "a")
    edit(
        lambda lines: [line for line in lines if MARK in line][:1] + [line for line in lines if MARK in line][1:2] * 50
    )
    (path,), problems = files(), []
    lines = Path(path).read_bytes().splitlines(keepends=True)
    stretches = [FileLines(path, each.packed()) for each in sorted_by_trace(lines, path, 0, 0, no_problem).values()]
    assert len(list(read_spans([path], problems.append))) < 20 > len(list(spans_on(stretches, problems.append)))
    assert [problem.kind for problem in problems] == [ProblemKind.LIMIT] * 2
