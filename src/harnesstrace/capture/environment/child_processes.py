"""Records the child processes that a tool starts. It never reaps, disturbs or reads from one."""

import contextlib
import os
import re
import shlex
import subprocess
import time
import weakref
from collections.abc import Iterator
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import TOOL_KINDS, Span
from harnesstrace.capture.tool_discovery.open_calls import STANDS_FOR_A_COMMAND
from harnesstrace.semconv import Kind

instrumentation = Instrumentation("subprocess")
_DETACHES: Final = re.compile(r"(?<![&>|])&(?![&>])|\b(?:nohup|setsid|disown)\b")
_children: "weakref.WeakKeyDictionary[Any, _Child]" = weakref.WeakKeyDictionary()


class _Child:
    def __init__(self, span: Span, pid: int, command: str, managed: bool) -> None:
        self.span, self._pid, self._command = span, pid, command
        self._managed = managed
        """Its input is a pipe of ours, like a server's or a lasting shell's: it ends when the harness does."""
        self._exit_time: int | None = None

    def exited(self, code: int | None) -> None:
        if code is not None and self._exit_time is None:
            self._exit_time = time.time_ns()
            self.span.set(*((semconv.SIGNAL, -code) if code < 0 else (semconv.EXIT_CODE, code)))
            if code == 0:  # A wait with a timeout may only have been a poll.
                self.span.attributes.pop(semconv.TIMED_OUT, None)

    def wrote(self, stdout: Any, stderr: Any) -> None:
        self.span.text(semconv.STDOUT, stdout).text(semconv.STDERR, stderr)

    def tool_ended(self, tool: Span) -> None:
        if not self._runs() and not _DETACHES.search(self._command) and not self._leads_a_group():
            self.span.end(at=self._exit_time)
            return
        *_, root = tool.lineage()
        if root.ended:
            root.run.session.at_exit[self] = self.run_ended
        else:
            root.on_end(self.run_ended)

    def run_ended(self, _root: Span | None = None) -> None:
        outlived = not self._managed if self._runs() else self._left_a_job()
        self.span.set(semconv.OUTLIVED, outlived).end(at=self._exit_time)

    @own_io
    def _runs(self) -> bool:
        if self._exit_time is not None:
            return False
        if not hasattr(os, "waitid"):
            import psutil

            with contextlib.suppress(psutil.Error):
                return psutil.Process(self._pid).status() != psutil.STATUS_ZOMBIE
            return False
        try:
            ending = os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        if ending is not None:
            self.exited(ending.si_status if ending.si_code == os.CLD_EXITED else -ending.si_status)
        return ending is None

    def _leads_a_group(self) -> bool:
        """Say whether it was started in a process group of its own, which still has members."""
        try:
            os.killpg(self._pid, 0)
        except (OSError, AttributeError):
            return False
        return True

    @own_io
    def _left_a_job(self) -> bool:
        """Say whether a background job of it still runs. That has a new parent, so go by age, group and command."""
        if not hasattr(os, "getpgid") or not (_DETACHES.search(self._command) or self._leads_a_group()):
            return False
        import psutil

        ours = {process.pid for process in psutil.Process().children(recursive=True)}
        # Start times are counted from a boot time that is only known to the second.
        earliest, latest = self.span.start_time / 1e9 - 1.1, (self._exit_time or time.time_ns()) / 1e9 + 1.1
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) == self._pid and process.status() != psutil.STATUS_ZOMBIE:
                    return True
                if process.pid <= self._pid or process.pid in ours or not earliest <= process.create_time() <= latest:
                    continue
                if os.getpgid(process.pid) in (os.getpgid(0), process.pid) and self._started(process.cmdline()):
                    return True
        return False

    def _started(self, words: list[str]) -> bool:
        return bool(words) and all(os.path.basename(word) in self._command for word in words)


@instrumentation.around("subprocess", "Popen.__init__")
def _start(call: Call) -> Iterator[None]:
    here, waiting = tracer.current(), session.active and session.active.open_calls
    is_in_a_tool = here is not None and here.kind in TOOL_KINDS and not here.ended
    if not is_in_a_tool and not waiting:
        return
    began = time.time_ns()
    yield None
    if call.error is not None:
        return
    words = call.instance.args
    command = (
        os.fsdecode(words) if isinstance(words, str | bytes | os.PathLike) else shlex.join(map(os.fsdecode, words))
    )
    if not is_in_a_tool and waiting and (here := waiting.shell_for(command)):
        here.start_time = min(here.start_time, began)
    if here and (span := tracer.step(Kind.PROCESS, "", here)):
        span.start_time = began
        span.set(semconv.PID, call.instance.pid).start().hold(semconv.COMMAND, command)
        child = _children[call.instance] = _Child(span, call.instance.pid, command, call.instance.stdin is not None)
        here.on_end(child.tool_ended)


@instrumentation.around("subprocess", "Popen.wait", "Popen.poll", "Popen.communicate")
def _wait(call: Call) -> Iterator[None]:
    if not _children or (child := _children.get(call.instance)) is None:
        return
    yield None
    if isinstance(call.error, subprocess.TimeoutExpired):
        child.span.set(semconv.TIMED_OUT, True)
        child.wrote(call.error.stdout, call.error.stderr)
    elif isinstance(call.result, tuple):
        child.wrote(*call.result)
        tool = child.span.parent
        if tool and tool.notes.get(STANDS_FOR_A_COMMAND) and call.instance.returncode == 0 and call.result[0]:
            tool.result(call.result[0])
    child.exited(call.instance.returncode)


@instrumentation.around("asyncio.base_subprocess", "BaseSubprocessTransport._process_exited")
def _exit(call: Call) -> Iterator[None]:
    if _children and call.instance._proc is not None and (child := _children.get(call.instance._proc)):
        child.exited(call.argument("returncode"))
        yield None


@instrumentation.around("asyncio.subprocess", "Process.communicate", "Process.wait")
def _communicate(call: Call) -> Iterator[None]:
    process = call.instance._transport.get_extra_info("subprocess")
    if process is None or (child := _children.get(process)) is None:
        return
    yield None
    if isinstance(call.result, tuple):
        child.wrote(*call.result)
    elif call.error is not None and not isinstance(call.error, Exception) and call.instance.returncode is None:
        child.span.set(semconv.TIMED_OUT, True)  # `wait_for` and `timeout` cancel the wait.
