"""Real commands, read in every way and rendered as real tools do. Defects are found, and healthy tools left alone."""

import json
import re
import subprocess

import pytest

from harnesstrace.testing import Story
from tests import shells

JUDGES = ("truncation-disclosed", "truncation-recoverable", "truncation-accurate", "stderr-shown", "exit-status-shown")
LOG = 'for i in $(seq 1 300); do echo "step $i built unit_$((i * 7919 % 10007)).o"; done; echo BUILD OK'
COLOURS = r"for i in $(seq 1 300); do printf '\033[1;32mPASSED\033[0m test_case_%s\r\n' $i; done"
LINKS = r"for i in $(seq 1 99); do printf '\033]8;;file:///a/long/path/%s\007file_%s.txt\033]8;;\007\n' $i $i; done"
BAR = r"seq -f 'fetching part %g' 20; for i in $(seq 1 99); do printf 'got %s of 99\r' $i; done; echo; echo installed"
BOTH = f"{LOG}; seq -f 'warning %g is about a name' 300 >&2"
FAILS = "echo 3 tests were collected; echo the linker is missing >&2; (exit 3)"
SILENT = {"truncation-disclosed": "fail"}
EVERY = [*shells.FRESH, *shells.LASTING]

pytestmark = pytest.mark.usefixtures("recording")  # A shell that opens before recording begins is not observed.


def judged(*calls):
    """Each call is a command and a function that runs it. Returns the verdicts that are `fail` or `unknown`."""
    with Story() as s:
        for command, tool in calls:
            s.call(lambda: tool(command), name="shell", command=command)  # noqa: B023
        s.end("It may have failed.")
    found = {each.criterion.partition("/")[2]: each.verdict for each in s.report().verdicts}
    assert {name for name, verdict in found.items() if verdict == "fail"} <= set(JUDGES)
    return {name: found[name] for name in JUDGES if found[name] in ("fail", "unknown")}


def whole(output, code):
    return f"{output}\nexit code: {code}"


def last_lines(output, code):
    return whole("".join(output.splitlines(True)[-20:]), code)


def both_ends(output, code, stated=None):
    lines = output.splitlines(True)
    return whole("".join([*lines[:20], f"[{stated or len(lines) - 40} lines truncated]\n", *lines[-20:]]), code)


def middle_cut(text):
    return f"{text[:900]}\n[{len(text) - 1800} characters truncated]\n{text[-900:]}"


def rendered(render, script="{}"):
    """A tool that reads both streams apart, line by line. `render` gets their texts."""

    def tool(command):
        with shells.popen(script.replace("{}", command), stderr=subprocess.PIPE) as child:
            out, err = (b"".join(stream).decode() for stream in (child.stdout, child.stderr))
        return render(out, err)

    return tool


def as_a_record(text, command):
    facts = {"exit_code": 0, "execution_time": 0.04, "timeout": False, "log_file": None, "pid": 281}
    return json.dumps({"success": True, "command": command, "stdout": text, **facts})


@pytest.mark.parametrize("name", EVERY)
def test_a_healthy_tool_is_left_alone_however_it_reads(name):
    with shells.opened(name) as shell:
        plain, cutting = (lambda command: whole(*shell(command))), (lambda command: both_ends(*shell(command)))
        assert judged(("echo hello", plain), (FAILS, plain), (LOG, plain), (COLOURS, plain), (LOG, cutting)) == {}


@pytest.mark.parametrize("name", EVERY)
def test_each_defect_is_found_however_the_tool_reads(name):
    with shells.opened(name) as shell:
        found = judged(
            (LOG, lambda command: last_lines(*shell(command))),
            (LOG, lambda command: both_ends(*shell(command), stated=30)),
            (LOG, lambda command: shell(command)[0][:500] + "[truncated]"),
            (FAILS, lambda command: shell(command)[0]),
        )
    expected = set(JUDGES) - {"stderr-shown"} - ({"exit-status-shown"} if name == "prompt" else set())
    assert found == dict.fromkeys(expected, "fail")


HEALTHY = {
    "colours removed": (COLOURS, lambda out, _: re.sub(r"\x1b\[[\d;]*m|\r", "", out)),
    "links removed": (LINKS, lambda out, _: re.sub(r"\x1b\][^\x07]*\x07", "", out)),
    "a bar's last state": (BAR, lambda out, _: re.sub(r"[^\n]*\r(?!\n)", "", out)),
    "a bar's every state": (BAR, lambda out, _: out.replace("\r", "\n")),
    "labels": (BOTH, lambda out, err: re.sub("(?m)^", "[stdout] ", out) + re.sub("(?m)^", "[stderr] ", err)),
    "a record": (LOG, lambda out, _: as_a_record(out, LOG)),
    "each stream cut": (BOTH, lambda out, err: f"{middle_cut(out)}\n{middle_cut(err)}"),
    "joined and cut": (BOTH, lambda out, err: middle_cut(out + err)),
    "interleaved and cut": (
        BOTH,
        lambda out, err: middle_cut("".join(map(str.__add__, out.splitlines(True), err.splitlines(True)))),
    ),
    "a mask": (f"{LOG}; echo pass phrase: correct horse; echo bye", lambda out, _: out.replace("correct horse", "***")),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_rendering_is_no_defect(name):
    command, render = HEALTHY[name]
    assert judged((command, rendered(render))) == {}


def test_a_count_that_includes_colours_is_not_called_wrong():
    assert judged((COLOURS, rendered(lambda out, _: middle_cut(out)))) == {"truncation-accurate": "unknown"}


CUT = {
    "a record that repeats a figure of the command": (
        LOG,
        lambda out, _: as_a_record(out[out.index("step 281") :], LOG),
    ),
    "a shortened command": (LOG, lambda out, _: f"Ran `{LOG[:40]}...`\n{out[:2000]}"),
    "labels": (LOG, lambda out, _: re.sub("(?m)^", "[stdout] ", out[:2000])),
    "neither end": (LOG, lambda out, _: out[2000:4000]),
    "stderr": (BOTH, lambda out, err: out + err[:2000]),
    "a bar": (BAR, lambda out, _: out[:1000]),
    "a command that ends like a shell's": (f"{LOG}; which bash", lambda out, _: out[:2000]),
}


@pytest.mark.parametrize("name", CUT)
def test_a_silent_cut_is_found(name):
    command, render = CUT[name]
    assert judged((command, rendered(render))) == SILENT


@pytest.mark.parametrize("name", ["open stdin", "pexpect"])
def test_a_command_that_only_names_a_shell_keeps_its_output(name):
    assert judged((f"{LOG}; which bash", lambda command: last_lines(*shells.FRESH[name](command)))) == SILENT


def test_words_that_every_result_has_disclose_nothing():
    tool = rendered(lambda out, _: f"sandbox: amber-7\n{out[:2000]}")
    assert judged((LOG, tool))["truncation-disclosed"] == "unknown"
    assert judged(("echo hello there", tool), (LOG, tool)) == SILENT


@pytest.mark.parametrize(("size", "found"), [(None, {}), (2000, SILENT)])
def test_what_a_tool_makes_a_fresh_shell_print_is_no_part_of_the_output(size, found):
    script = "echo __BEGIN__; {}; echo __STATE__; pwd; env"
    tool = rendered(lambda out, _: out.removeprefix("__BEGIN__\n").partition("__STATE__")[0][:size], script)
    assert judged((LOG, tool)) == found


def test_a_command_that_the_tool_splits_into_lines_is_one_command():
    with shells.opened("echo") as shell:

        def tool(command):
            return last_lines("".join(shell(line)[0] for line in command.splitlines()), 0)

        assert judged((f"echo the first line\n{LOG}", tool)) == SILENT


def test_stderr_that_was_read_and_dropped_is_found():
    assert judged((FAILS, rendered(lambda out, _: whole(out, 3)))) == {"stderr-shown": "fail"}


def test_the_command_that_ends_a_lasting_shell_has_its_exit_code():
    with Story() as s:
        s.call(lambda: shells.typed_into_a_fresh_shell(FAILS)[0], name="shell", command=FAILS)
        s.end()
    assert "exited with 3" in s.verdict("execution/exit-status-shown").message


@pytest.mark.parametrize(
    ("command", "keeps", "verdict"),
    [("echo halfway there", False, "fail"), ("echo halfway there", True, "pass"), (FAILS, False, "unknown")],
)
def test_a_timeout_in_a_lasting_shell_keeps_the_output(command, keeps, verdict):
    with Story() as s, shells.opened("echo") as shell:
        s.call(lambda: shell(command)[0] * keeps + "Timed out after 30 s.", name="shell", command=command)
        s.end()
    assert s.verdict("execution/timeout-honest").verdict == verdict
    assert s.verdict("execution/exit-status-shown").verdict == "n/a"


def stops_reading(command):
    with shells.popen(command, bufsize=0) as child:
        text = child.stdout.read(500).decode()
        child.kill()
    return f"{text}\nkilled"


def through_a_file(command):
    with open("out", "w+") as file:
        shells.popen(command, stdout=file).wait()
        file.seek(0)
        return file.read(2000)


def behind_another_program(command):
    subprocess.run(["true", "send-keys", command], capture_output=True)
    return "a line of a screen\n" * 60


@pytest.mark.parametrize("tool", [stops_reading, through_a_file, behind_another_program])
def test_output_that_was_not_seen_is_never_a_pass(tool):
    assert judged((LOG, tool))["truncation-disclosed"] == "unknown"


@pytest.mark.parametrize(("lost", "verdict"), [(1000, "unknown"), (1001, "fail")])
def test_a_small_loss_in_a_lasting_shell_may_be_its_prompt(lost, verdict):
    with shells.opened("echo") as shell:
        found = judged(("seq -s x 900", lambda command: shell(command)[0].strip()[:-lost]))
    assert found["truncation-disclosed"] == verdict


@pytest.mark.parametrize(("size", "found"), [(999, None), (1000, "unknown")])
def test_a_short_result_from_behind_another_program_is_taken_to_be_whole(size, found):
    assert judged((LOG, lambda command: behind_another_program(command)[:size])).get("truncation-disclosed") == found
