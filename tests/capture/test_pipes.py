"""What the application reads from a child is recorded, and reading is the same as without us."""

import gc
import os
import random
import re
import subprocess
import traceback
import tracemalloc
from subprocess import PIPE

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesstrace
from harnesstrace import semconv
from harnesstrace.capture.environment import pipes
from tests import shells
from tests.support import KEY, journal_text, spans

EVERY = [*shells.FRESH, *shells.LASTING]
BUILT_IN = (os.read, os.write, os.close)


def in_a_tool(work, command="true"):
    with harnesstrace.run("r"):
        return harnesstrace.tool(lambda command: work(command), name="shell")(command=command)


def last_process():
    return spans("process")[-1].attributes


@pytest.mark.parametrize("name", EVERY)
def test_the_output_is_recorded_and_redacted_and_the_tool_gets_the_same(name):
    command = f"echo größe; echo {KEY[:20]}''{KEY[20:]} >&2; (exit 3)"
    with shells.opened(name) as shell:
        unrecorded = shell(command)
    harnesstrace.instrument()
    with shells.opened(name) as shell:
        assert in_a_tool(shell, command) == unrecorded
    first, second = last_process()[semconv.STDOUT].splitlines()
    assert first == "größe" and second.startswith("[redacted:") and KEY not in journal_text()
    assert last_process().get(semconv.EXIT_CODE) == (None if name == "prompt" else 3)
    assert semconv.PARTIAL not in last_process()
    assert (os.read, os.write, os.close) == BUILT_IN


@pytest.mark.parametrize("name", ["selector", "pexpect", "echo"])
def test_with_content_off_no_output_is_stored(name):
    harnesstrace.instrument(content=False)
    with shells.opened(name) as shell:
        assert "heron" in in_a_tool(shell, "echo her''on")[0]
    assert spans("process") and "heron" not in journal_text()


PIECES = [
    "echo plain",
    "echo 'a b'\"c\"",
    "printf 'a%sb\\n' x",
    "printf open",
    "echo $?",
    "(exit 4)",
    f"echo {KEY}",
    "seq 2",
]


@pytest.mark.parametrize("name", ["echo", "printf"])
def test_a_commands_own_statements_are_never_taken_for_sentinels(name, recording):
    choose = random.Random(name)
    commands = [choose.choice(["; ", "\n"]).join(choose.choices(PIECES, k=3)) for _ in range(25)]
    with shells.opened(name) as shell:
        results = [in_a_tool(shell, command) for command in commands]
    added = "\n" if name == "printf" else ""  # That tool puts its sentinel on a new line.
    for (output, code), span in zip(results, spans("process"), strict=True):
        assert re.sub(r"\[redacted:.*?\]", KEY, span.attributes[semconv.STDOUT]) + added == output
        assert span.attributes[semconv.EXIT_CODE] == code


def behaviour(options):
    """Types, values and exceptions, with their tracebacks."""
    child = shells.popen("printf 'one\\ntwo\\n\\377'", **options)
    child.wait()
    file, seen = child.stdout, []
    steps = [
        lambda: file.read(0),
        lambda: file.read(size=1),
        lambda: file.read("x"),
        lambda: file.readinto(b"fixed"),
        lambda: file.write(b"x"),
        lambda: os.read(file.fileno(), -1),
        lambda: os.read(file.fileno()),
        lambda: os.read([], 1),
        file.readline,
        file.read,
        file.close,
        file.read,
    ]
    for step in steps:
        try:
            seen.append(step())
        except Exception as error:
            seen.append((repr(error), [frame.name for frame in traceback.extract_tb(error.__traceback__)]))
    return type(file), seen


@pytest.mark.parametrize("options", [{}, {"bufsize": 0}, {"text": True}])
def test_types_values_and_exceptions_stay(options):
    unrecorded = behaviour(options)
    harnesstrace.instrument()
    assert in_a_tool(lambda _: behaviour(options)) == unrecorded


def test_we_read_nothing_ourselves(recording):
    def start(command):
        child = shells.popen(command)
        child.wait()
        return child

    with in_a_tool(start, "echo unread") as child:
        assert child.stdout.read() == b"unread\n"
    assert semconv.STDOUT not in last_process() and last_process()[semconv.PARTIAL] == ["stdout"]


@pytest.mark.parametrize("close", ["os.close", "unseen", "dup2"])
def test_a_descriptor_that_is_used_again_is_another_file(close, recording):
    def work(command):
        ours, theirs = os.pipe()
        shells.popen(command, stdout=theirs).wait()
        os.read(ours, 100)
        if close != "dup2":
            os.close(ours) if close == "os.close" else os.closerange(ours, ours + 1)
        reader, writer = os.pipe()
        os.dup2(reader, ours)
        os.write(writer, b"private\n")
        assert os.read(ours, 100) == b"private\n"
        for fd in {ours, theirs, reader, writer}:
            os.close(fd)

    in_a_tool(work, "echo mine")
    assert last_process()[semconv.STDOUT] == "mine\n"


def test_half_a_secret_is_not_stored(recording):
    def work(command):
        with shells.popen(command, bufsize=0) as child:
            child.wait()
            child.stdout.read(20)

    in_a_tool(work, f"printf 'ok\\n%s\\n' {KEY}")
    assert last_process()[semconv.STDOUT] == "ok\n"


def test_a_private_key_that_the_gap_runs_through_is_not_stored(recording, monkeypatch):
    monkeypatch.setattr(pipes, "KEPT_BYTES", 300)
    body = [f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8c{n:02}" for n in range(20)]
    with open("key.pem", "w") as file:
        print("-----BEGIN PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----", sep="\n", file=file)
    in_a_tool(lambda command: shells.FRESH["readline"](command) and None, "cat key.pem")
    assert "MIIEvQ" not in journal_text()


def test_what_is_typed_besides_the_command_is_not_stored(recording):
    with shells.with_a_sentinel("{command}\nhunter2\necho {mark} $?\n") as shell:
        in_a_tool(lambda command: shell(command) and None, "read -r answer; echo thanks")
    assert last_process()[semconv.STDOUT] == "thanks\n" and "hunter2" not in journal_text()


def test_memory_is_bounded(recording):
    def work(command):
        with shells.popen(command) as child:
            tracemalloc.start()
            size = sum(map(len, iter(child.stdout.read1, b"")))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return size, peak

    size, peak = in_a_tool(work, "yes 'a line of the log' | head -n 2000000")
    assert peak < 4 * pipes.KEPT_BYTES < size / 10
    assert size - 2 * pipes.KEPT_BYTES <= last_process()[semconv.SKIPPED_PREFIX + "stdout"] < size


def test_a_dropped_shell_is_let_go(recording):
    child = subprocess.Popen(["bash"], stdin=PIPE, stdout=PIPE)
    child.kill()
    child.wait()
    with pytest.warns(ResourceWarning):
        del child
        gc.collect()
    assert (os.read, os.write, os.close) == BUILT_IN


@given(st.lists(st.text("ab\n", max_size=30).map(str.encode), max_size=8))
def test_an_output_keeps_its_ends_in_whole_lines_and_counts_the_rest(pieces):
    data, output = b"".join(pieces), pipes.Output()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipes, "KEPT_BYTES", 16)
        for piece in pieces:
            output.add(piece)
        kept, skipped = output.kept()
    assert len(kept) + skipped == len(data) and len(kept) <= 32
    gaps = [at for at in range(len(kept) + 1) if data[:at] + data[at + skipped :] == kept]
    assert any(not skipped or at == 0 or data[at - 1 : at] == b"\n" for at in gaps)
