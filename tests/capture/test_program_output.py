"""Under `harnesstrace run`, a program's output and exit status are recorded, and its streams stay as they are."""

import io
import os
import pty
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnesstrace import semconv
from harnesstrace.capture.environment.printed import MOST_KEPT, Tail
from harnesstrace.capture.environment.stream_tap import StreamTap
from harnesstrace.capture.launcher import recording_environment
from harnesstrace.probe import call, say
from harnesstrace.runs.model.printing import is_printed_in
from tests.support import KEY, cli, failures, journal_text, python, spans, verdicts

STOP = "lifecycle/stop-reason-surfaced"
ANSWER = "The tide at Elm turns at twenty past two."
ASKS = """
import json, os, sys, urllib.request

def ask(question="When does the tide turn?"):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": question}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"}))
    return json.load(reply)["choices"][0]["message"]["content"]
"""


def launch(source, **variables):
    return python(ASKS + textwrap.dedent(source), env=recording_environment({**os.environ, **variables}))


def output():
    (span,) = spans("output")
    return span.attributes


def test_a_cut_off_answer_that_is_printed_as_a_success_fails(model):
    model.play([say(ANSWER).cut_off()])
    assert launch("print(ask())").stdout == f"{ANSWER}\n"
    assert failures() == {STOP} and output()[semconv.EXIT_CODE] == 0


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("ending", "status", "recorded"),
    [
        ("sys.exit(3)", 3, 3),
        ("sys.exit('It was cut off.')", 1, 1),
        ("raise ValueError", 1, 1),
        ("try:\n  sys.exit(2)\nexcept SystemExit:\n  pass", 0, 0),
        ("try:\n  sys.exit(0)\nexcept SystemExit:\n  pass\nraise SystemExit(4)", 4, None),
    ],
)
def test_the_exit_status_is_the_real_one_or_is_left_out(ending, status, recorded, model):
    model.play([ANSWER])
    assert launch(f"print(ask())\n{ending}").returncode == status
    assert output().get(semconv.EXIT_CODE) == recorded


DESCRIBES = """
def state():
    streams = (sys.stdout, sys.stderr)
    return [(type(s), type(s.buffer), s.isatty(), s.fileno(), s.line_buffering, s.write_through) for s in streams]
before, streams = state(), (sys.stdout, sys.stderr)
print(ask(), "\\x1b[1mbold\\x1b[0m")
os.write(1, b"past the buffer\\n")
sys.stdout.buffer.write(b"bytes\\n")
assert state() == before and streams == (sys.stdout, sys.stderr) and streams[0] is sys.__stdout__
try:
    sys.stdout.write(5)
except TypeError as error:
    print(error, error.__traceback__.tb_next, state())
"""


@pytest.mark.lengthy
@pytest.mark.parametrize("kind", ["pipe", "terminal"])
def test_the_streams_and_the_order_of_their_bytes_are_unchanged(kind, model):
    def printed(env):
        model.play([ANSWER])
        reading, writing = pty.openpty() if kind == "terminal" else os.pipe()
        subprocess.run([sys.executable, "-c", ASKS + DESCRIBES], stdout=writing, stderr=writing, env=env, check=True)
        with open(reading, "rb", buffering=0) as source, open(writing, "wb"):
            return source.read(1 << 16)

    assert printed(recording_environment(os.environ)) == printed(os.environ)
    assert output()[semconv.OUTPUT_STDOUT].startswith(f"{ANSWER} bold\nbytes\n")


@pytest.mark.lengthy
@pytest.mark.parametrize("content", ["", "false"])
def test_what_is_printed_is_redacted_and_obeys_the_content_setting(content, model):
    model.play([ANSWER])
    launch(f"print(ask()); print('moorings', {KEY!r}, file=sys.stderr)", HARNESSTRACE_CONTENT=content)
    assert KEY not in journal_text() and ("moorings" in journal_text()) == (not content) and not failures()


@pytest.mark.lengthy
def test_a_services_log_is_kept_out_of_each_users_run(model):
    model.play([ANSWER, ANSWER])
    launch("""
        from harnesstrace import recording
        for user in ("ada", "bo"):
            print("serving", user)
            with recording.agent("desk", "ours", conversation=user):
                print(ask())
    """)
    assert len(spans("model")) == 2 and "serving" not in journal_text()


@pytest.mark.lengthy
def test_a_frameworks_error_that_is_swallowed_and_called_done_fails(model):
    model.play([call("depth", {"place": "the bar"}), call("depth", {"place": "the quay"})])
    launch(
        """
        from pydantic_ai import Agent, UsageLimits
        def depth(place: str) -> str:
            return f"{place} is four metres deep"
        try:
            Agent("openai-chat:m", tools=[depth]).run_sync("Sound it.", usage_limits=UsageLimits(request_limit=2))
        except Exception:
            print("Done.")
    """,
        PYDANTIC_AI_NO_BANNER="1",
    )
    assert verdicts()[STOP] == "fail"


@pytest.mark.lengthy
@pytest.mark.parametrize(("status", "verdict"), [(0, "fail"), (1, "pass")])
def test_a_program_behind_the_proxy_is_judged_by_its_output_too(status, verdict, model):
    model.play([say(ANSWER).cut_off()])
    Path("agent.py").write_text(f"{ASKS}\nprint(ask())\nsys.exit({status})")
    done = cli("run", "--upstream", model.openai_url, "--", sys.executable, "agent.py")
    assert (done.returncode, done.stdout, done.stderr) == (status, f"{ANSWER}\n", "")
    assert verdicts()[STOP] == verdict


@given(st.lists(st.tuples(st.sampled_from(["text", "bytes", "flush"]), st.sampled_from([0, 1, 50, 5000, 9000]))))
def test_each_write_is_heard_once(writes):
    heard, stream = [], io.TextIOWrapper(io.BufferedWriter(io.BytesIO()), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "__stdout__", stream)
        patch.setattr(sys, "stdout", stream)
        tap = StreamTap("stdout", lambda _, text: heard.append(text))
    written = []
    for number, (kind, size) in enumerate(writes):
        text = f"{'é' * size}<{number}>"
        written += [text] * (kind != "flush")
        stream.flush() if kind == "flush" else stream.write(text) if kind == "text" else stream.buffer.write(
            text.encode()
        )
    stream.flush()
    tap.remove()
    assert heard == written and "write" not in vars(stream)


def test_only_the_end_of_a_long_output_is_kept_from_a_whole_line_on():
    tail = Tail()
    for number in range(MOST_KEPT // 2):
        tail.add(f"line {number}\n")
    text = tail.text()
    assert not tail.is_whole and len(text) <= MOST_KEPT and text.startswith("line ") and text.endswith(str(number))


BLOCKS = [
    "# Tides at Elm",
    "High water is at **twenty past two**, and the bar is _safe to cross_ for an hour after that.",
    "1. Check the `depth` gauge\n1. Call the [harbour office](https://harbour.invalid/call)",
    "```python\nprint(tide.next_high_water(port='Elm', including_the_correction_for_wind=True))\n```",
    "| Port | Note |\n|---|---|\n| Elm | dries out at low water springs |",
    "> Never cross on the ebb.",
]


@given(st.lists(st.sampled_from(BLOCKS), min_size=2, max_size=4, unique=True), st.integers(50, 120), st.booleans())
def test_a_reply_is_found_however_it_is_rendered_and_not_if_a_block_is_missing(blocks, width, is_framed):
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.panel import Panel

    def drawn(text):
        console = Console(file=io.StringIO(), width=width)
        console.print("Harbour bot 2.1", Panel(Markdown(text)) if is_framed else Markdown(text))
        return console.file.getvalue()

    reply = "\n\n".join(blocks)
    assert is_printed_in(reply, drawn(reply)) and not is_printed_in(reply, drawn("\n\n".join(blocks[:-1])))
