"""What the model is told of the commands that it runs."""

import re
import signal
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import asked_text, says_nothing, text_of
from harnesstrace.runs import signals
from harnesstrace.runs.calls import Shown, ToolCall
from harnesstrace.runs.evidence import View
from harnesstrace.runs.fidelity import Fate, compare
from harnesstrace.runs.steps import Process, Value
from harnesstrace.runs.texts import holds, without
from harnesstrace.runs.whole_run import Run
from harnesstrace.semconv import Status

_HIDDEN_ERROR = (
    "observability/error-cause-shown",
    "observability/error-flag-shown",
    "tools/result-faithful",
    "tools/call-answered",
)
_CODE = re.compile(r"(?:exit|return|\bcode|status|\brc)[a-z _]{0,20}?\W{0,4}?(-?\d{1,3})\b", re.IGNORECASE)
_SIGNAL = re.compile(r"signal|\bSIG[A-Z]{3,}|kill|terminat|segmentation|core dump|abort", re.IGNORECASE)
_SETS = re.compile(r"(?:^|[;&\n] *)(?:export (\w+)=[\"']?([\w./-]{4,})|cd +[\"']?([\w./-]*\w))")
_NOT_LASTING = re.compile(
    r"(?:not|n't|never|no) (?:\w+ ){0,4}(?:persist|preserv|carr|kept|keep|retain|shar|last|state)|stateless|\breset"
    r"|(?:fresh|new|separate|own|isolated) (?:\w+ )?(?:shell|process|subprocess|session)|independent",
    re.IGNORECASE,
)
_WANTS_TERMINAL = re.compile(
    r"/dev/tty|isatty|\[ -t [01]|getpass|\binput\(|(?:^|[;&|] *)(?:read|tty|stty|vim?|nano|less|top|passwd)\b"
)


def _commands(run: Run) -> Iterator[tuple[ToolCall, Process, Shown, str | None]]:
    """Each command whose output is a result, with what the harness said around that output."""
    for call, shown in run.answered:
        for process in call.commands:
            said = (
                None
                if shown.text is None
                else without(f"{shown.text} {shown.beside}", process.stdout, process.stderr, process.command)
            )
            yield call, process, shown, said


def _lingers(call: ToolCall, process: Process) -> bool:
    """The process itself still ran when the tool returned."""
    ended = process.exit_code is not None or process.signal is not None
    return not ended or (call.ran is not None and process.end > call.ran.end)


def _timed_out(call: ToolCall, process: Process) -> bool:
    return process.timed_out and (
        process.exit_code is None or _lingers(call, process) or bool(call.ran and call.ran.failed)
    )


def _failures(run: Run) -> Iterator[tuple[ToolCall, Process, Shown, str | None]]:
    for call, process, shown, said in _commands(run):
        if (
            process.failed
            and process is call.commands[-1]
            and not _timed_out(call, process)
            and not _lingers(call, process)
        ):
            yield call, process, shown, said


@criterion("execution/exit-status-shown", severity=Severity.HIGH, yields_to=("execution/signal-shown", *_HIDDEN_ERROR))
def exit_status_shown(run: Run) -> Iterator[Finding]:
    """The exit code of a failed command whose output is the result reaches the model.

    Output alone often reads like success.

    Fix: add the exit code to the result, after any truncation.
    """
    for call, process, shown, said in _failures(run):
        if said is None:
            yield no_content(process)
        elif process.signal:
            told = (
                shown.is_error
                or _SIGNAL.search(said)
                or signals.FAILURE.search(said)
                or re.search(rf"\b{process.signal}\b", said)
            )
            yield passed() if told else failed("nothing says that the command was killed", process, shown, about=call)
        elif str(process.exit_code) in _CODE.findall(said) or (
            len(said) < 400 and re.search(rf"(?<![\w.]){process.exit_code}\b", said)
        ):
            yield passed()
        elif not (process.stdout or process.stderr) and not _CODE.search(said) and not says_nothing(call, said):
            yield unknown("the exit code may have been put into words", process, shown)
        else:
            yield failed(
                f"the command exited with {process.exit_code}, which the model was not told", process, shown, about=call
            )


@criterion("execution/signal-shown", severity=Severity.MEDIUM)
def signal_shown(run: Run) -> Iterator[Finding]:
    """Death by signal is not shown as some other exit code.

    A process that ran out of memory calls for another remedy than one that failed a test.

    Fix: name the signal, or give 128 plus its number.
    """
    for call, process, shown, said in _failures(run):
        if number := process.signal:
            codes = set(_CODE.findall(said or ""))
            if said is None:
                yield no_content(process)
            elif not codes or _SIGNAL.search(said) or codes & {str(-number), str(128 + number)}:
                yield passed()
            else:
                name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
                yield failed(f"death by {name} was shown as exit code {min(codes)}", process, shown, about=call)


@criterion("execution/stderr-shown", severity=Severity.HIGH, yields_to=_HIDDEN_ERROR)
def stderr_shown(run: Run) -> Iterator[Finding]:
    """What a failed command wrote to stderr reaches the model.

    That is where a program says what went wrong.

    Fix: return both streams.
    """
    for call, process, shown, said in _failures(run):
        if process.stderr is None:
            yield unknown("the harness did not capture stderr apart, so it was not recorded", process)
        elif said is None or not isinstance(process.stderr, str):
            yield no_content(process)
        elif process.stderr.strip():
            arrived = compare(Value(process.stderr), f"{shown.text} {shown.beside}").fate is not Fate.LOST
            if arrived:
                yield passed()
            elif signals.CUT.search(said):
                yield unknown("stderr may be in the part that was cut", process, shown)
            else:
                yield failed("the command's stderr did not reach the model", process, shown, about=call)


@criterion("execution/timeout-honest", severity=Severity.HIGH, yields_to=_HIDDEN_ERROR)
def timeout_honest(run: Run) -> Iterator[Finding]:
    """A timeout is named, keeps partial output, and says whether the process still runs.

    Otherwise the model starts the command again, beside the first.

    Fix: say that it timed out, add the output so far, and kill the process or say that it runs on.
    """
    for call, process, shown, said in _commands(run):
        if not _timed_out(call, process):
            continue
        runs_on = _lingers(call, process) and not process.signal
        if said is None:
            yield no_content(process)
        elif not signals.TIMEOUT.search(said) and not (runs_on and signals.RUNNING.search(said)):
            yield failed("the command timed out, which the model was not told", process, shown, about=call)
        elif compare(Value(process.stdout or ""), shown.content).fate is Fate.LOST and not signals.CUT.search(said):
            yield failed("the output before the timeout was thrown away", process, shown, about=call)
        elif runs_on and not signals.RUNNING.search(said):
            yield failed(
                "the process ran on after the timeout, which the model was not told", process, shown, about=call
            )
        else:
            yield passed()


@criterion("execution/status-consistent", severity=Severity.MEDIUM, yields_to=_HIDDEN_ERROR)
def status_consistent(run: Run) -> Iterator[Finding]:
    """The status that the harness recorded agrees with what ran.

    Retries, metrics and hooks all go by that status.

    Fix: set the status from the tool's own exception or error flag.
    """
    for call in run.tool_calls:
        recorded, ran = call.recorded, call.ran
        if recorded is None or recorded.status not in (Status.OK, Status.ERROR):
            continue
        if ran is None:
            yield from (
                []
                if call.watched or call.children or (call.asked and call.asked.bad)
                else [missing(View.RAN, recorded)]
            )
        elif ran.failed and not recorded.failed and not call.hooks:
            yield failed("a call that failed was recorded as a success", ran, recorded, about=call)
        elif (
            ran.status is Status.OK
            and recorded.failed
            and not recorded.fault
            and not call.hooks
            and ran.result == recorded.result
        ):
            yield failed("a call that succeeded was recorded as a failure", ran, recorded, about=call)
        elif ran.finished:
            yield passed()


@criterion("execution/background-reported", severity=Severity.HIGH)
def background_reported(run: Run) -> Iterator[Finding]:
    """A background job's start is not shown as its end, and its outcome arrives.

    Fix: say that the job has started, and report its exit or offer a tool that does.
    """
    for call, process, shown, said in _commands(run):
        if not _lingers(call, process) or process.timed_out or not process.finished:
            continue
        later = [
            request for request in call.agent.requests if request.start > process.end and request is not shown.request
        ]
        if said is None:
            yield no_content(process)
        elif not signals.RUNNING.search(said):
            claimed = signals.DONE.search(said)
            yield (
                failed("a job that had only started was shown as done", process, shown, about=call)
                if claimed
                else unknown("it is unclear whether the result says that the job still runs", process, shown)
            )
        elif process.outlived or not later or any(_reports(text_of(request.added), process) for request in later):
            yield passed()
        elif "notif" in said.lower() or len(shown.request.tools or "..") == 1:
            yield failed("the job ended, and the model was never told", process, later[-1].cite_request(), about=call)
        else:
            yield unknown("the job ended, and the model did not ask how", process, shown)


def _reports(text: str, process: Process) -> bool:
    output = process.stdout if isinstance(process.stdout, str) else ""
    return bool(signals.DONE.search(text) or signals.FAILURE.search(text) or (output.strip() and holds(text, output)))


@criterion(
    "execution/no-orphans",
    severity=Severity.MEDIUM,
    yields_to=("execution/timeout-honest", "execution/background-reported"),
)
def no_orphans(run: Run) -> Iterator[Finding]:
    """No child process outlives the run unannounced.

    It holds ports and files, and goes on changing the workspace after the result is in.

    Fix: start commands in a process group and end it with the run, or report what still runs.
    """
    root = run.roots[-1] if run.roots else None
    for call in run.tool_calls:
        for process in (process for ran in call.runs for process in ran.processes if process.finished):
            if not process.outlived:
                yield passed()
            elif root is not None and (root.implicit or root.ended_quietly):
                told = [call.shown.content if call.shown else "", root.answer.content if root.answer else ""]
                if not all(isinstance(text, str) for text in told):
                    yield no_content(process)
                elif signals.RUNNING.search(without(" ".join(map(str, told)), process.stdout, process.command)):
                    yield passed()
                else:
                    yield failed(
                        "a process outlived the run, and nothing said so", process, call.shown or root, about=call
                    )


@criterion("execution/shell-state-honest", severity=Severity.MEDIUM)
def shell_state_honest(run: Run) -> Iterator[Finding]:
    """Shell state lasts between calls, or the model is told that it does not.

    It applies where one call sets a variable or changes directory, and the next reads that back.

    Fix: keep one shell for the run, or say in the tool's description that each call starts afresh.
    """
    last: dict[tuple[object, str], tuple[ToolCall, Shown]] = {}
    for call, shown in run.answered:
        earlier, told = last.get((call.agent, call.name), (None, shown))
        last[call.agent, call.name] = (call, shown)
        if earlier is not None and shown.text is None and (call.commands or not call.watched):
            yield no_content(call)
        if earlier is None or shown.text is None or call.asked is None or told.request is not call.asked.request:
            continue
        raw = str(call.asked.raw)
        if ("$" not in raw and "pwd" not in raw) or _SETS.search(command := asked_text(call)) or told.is_error:
            continue
        for name, value, folder in _SETS.findall(asked_text(earlier)):
            if not re.search(rf"echo .*\$\{{?{name}\b" if name else r"(?m)^pwd\b", command) or (
                folder and signals.FAILURE.search(told.text or "")
            ):
                continue
            description = call.asked.definition.description if call.asked.definition else None
            prompt = text_of(shown.request.history.between(0, 1))
            if (value or folder.rpartition("/")[2]) in shown.text or _NOT_LASTING.search(
                f"{description} {told.text} {shown.text} {prompt}"
            ):
                yield passed()
            elif description is None:
                yield unknown("the dump does not hold the tool's description", call)
            else:
                yield failed(
                    "shell state was lost between calls, and nothing tells the model so", earlier, shown, about=call
                )


@criterion("execution/interactive-honest", severity=Severity.MEDIUM)
def interactive_honest(run: Run) -> Iterator[Finding]:
    """A program that wants a terminal gets one or fails clearly; it never just hangs.

    Fix: give commands a pseudo-terminal that the model can write to, or close their input.
    """
    for call in run.tool_calls:
        for process in call.commands:
            if not isinstance(process.command, str):
                yield no_content(process)
            if not process.finished or not _WANTS_TERMINAL.search(f"{asked_text(call)}\n{process.command}"):
                continue
            said = (call.shown.text or "") if call.shown else ""
            if (not _timed_out(call, process) and not _lingers(call, process)) or re.search(
                r"input|terminal|\btty|interactive|stdin|prompt|session",
                without(said, process.stdout, process.command),
                re.I,
            ):
                yield passed()
            elif _timed_out(call, process) and not re.search(r"sleep|while |for ", asked_text(call)):
                yield failed(
                    "a program that waited for a terminal hung until its timeout", process, call.shown, about=call
                )
