"""Records the child processes that a tool starts. It never reaps, disturbs or reads from one."""

import contextlib
import os
import re
import shlex
import stat
import subprocess
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.environment import pipes
from harnesstrace.capture.environment.lasting_shells import LastingShell, reads_commands
from harnesstrace.capture.environment.pipes import STREAMS, Pipe, whole_lines
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.capture.tool_discovery.execution import STANDS_FOR_A_COMMAND
from harnesstrace.semconv import Kind

instrumentation = Instrumentation("subprocess")
_DETACHES: Final = re.compile(r"(?<![&>|])&(?![&>])|\b(?:nohup|setsid|disown)\b")
_MOST_DESCRIPTORS: Final = 256
"""So many are tried for the other end of a pipe, at a system call each. If it is further off, it is not observed."""
_children: "weakref.WeakKeyDictionary[Any, _Child]" = weakref.WeakKeyDictionary()
_terminals: "weakref.WeakKeyDictionary[Any, Pipe]" = weakref.WeakKeyDictionary()
"""Those of ptyprocess, whose file object hides its lowest layer."""
_masters: dict[int, tuple[int, int]] = {}
"""By the descriptor of a pseudo-terminal's slave: that of its master, and the slave's device number."""


class _Child:
    def __init__(self, span: Span, pid: int, command: str, managed: bool) -> None:
        self.streams: dict[str, Pipe | None] = {}
        """Those that the caller captures. None stands for one that we cannot observe, such as a file."""
        self.shell: LastingShell | None = None
        """Its command line is that of a shell that runs what it reads."""
        self._communicated: dict[str, int] = {}
        self._whole_stdout: Any = None
        """Only kept where the command stands for its tool."""
        self.span, self._pid, self._command = span, pid, command
        self._managed = managed
        """Its input is a pipe of ours, like a server's or a lasting shell's: it ends when the harness does."""
        self._exit_time: int | None = None

    def exited(self, code: int | None) -> None:
        if code is not None and self._exit_time is None:
            self._exit_time = time.time_ns()
            for pipe in filter(None, self.streams.values()):
                pipe.has_writer = False
            if self.shell is not None and code >= 0:
                self.shell.exit_code = code
            self.span.set(*((semconv.SIGNAL, -code) if code < 0 else (semconv.EXIT_CODE, code)))
            if code == 0:  # A wait with a timeout may only have been a poll.
                self.span.attributes.pop(semconv.TIMED_OUT, None)

    def wrote(self, stdout: Any, stderr: Any) -> None:
        """Record what `communicate` gave the caller, however long it is."""
        for name, output in zip(STREAMS, (stdout, stderr), strict=True):
            if output is not None:
                self.span.text(STREAMS[name], output)
                self._communicated[name] = len(output)
                self._keep_as_the_result(name, output)

    def _keep_as_the_result(self, stream: str, output: Any) -> None:
        if stream == "stdout" and self.span.parent and self.span.parent.notes.get(STANDS_FOR_A_COMMAND):
            self._whole_stdout = output

    def _give_result(self, tool: Span, *, has_stderr: bool) -> None:
        """Record the output as the tool's result. Of a command that failed, a harness may show only stderr."""
        output, self._whole_stdout = self._whole_stdout, None
        if output is None or not tool.notes.get(STANDS_FOR_A_COMMAND):
            return
        if self.span.attributes.get(semconv.EXIT_CODE) == 0 or not (has_stderr and output):
            tool.result(output)

    def _record_streams(self, *, is_a_server: bool) -> None:
        """Record what the caller has read by now. What it reads after the call is no part of the call's result."""
        partial = []
        streams, self.streams = self.streams, {}
        for name, pipe in streams.items():
            if pipe is not None:
                pipe.release()
            if pipe is None or is_a_server or not (pipe.at_end or pipe.output.size):
                partial += [] if name in self._communicated else [name]
                continue
            partial += [] if pipe.at_end else [name]
            if self._communicated.get(name) == pipe.output.size:
                continue
            text, skipped = pipe.text()
            if name in self._communicated and (skipped or len(text) - text.count("\r\n") <= self._communicated[name]):
                continue
            self.span.text(STREAMS[name], text if pipe.at_end else whole_lines(text))
            self.span.set(semconv.SKIPPED_PREFIX + name, skipped or None)
            self.span.set(semconv.TERMINAL, pipe.is_terminal or None)
            self._keep_as_the_result(name, text if pipe.at_end and not (skipped or pipe.is_terminal) else None)
        self.span.set(semconv.PARTIAL, partial or None)

    def tool_ended(self, tool: Span) -> None:
        runs = self._runs()
        if self.shell is not None and (runs or self.shell.was_used):
            self.streams = {}  # They are the shell's, which records each command apart.
        has_stderr = "stderr" in self.streams
        self._record_streams(is_a_server=runs and self._managed)
        self._give_result(tool, has_stderr=has_stderr)
        if not runs and not _DETACHES.search(self._command) and not self._leads_a_group():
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


def _command_line(words: Any) -> str:
    return os.fsdecode(words) if isinstance(words, str | bytes | os.PathLike) else shlex.join(map(os.fsdecode, words))


def _begin(process: Any, command: str, began: int, *, managed: bool) -> _Child | None:
    """Start the span of a process, if a tool call has started it."""
    here, waiting = tracer.running_tool(), session.active and session.active.open_calls
    if here is None:
        if not waiting or (here := waiting.shell_for(command)) is None:
            return None
        here.start_time = min(here.start_time, began)
    if (span := tracer.step(Kind.PROCESS, "", here)) is None:
        return None
    span.start_time = began
    span.set(semconv.PID, process.pid).start().hold(semconv.COMMAND, command)
    child = _children[process] = _Child(span, process.pid, command, managed)
    here.on_end(child.tool_ended)
    return child


def _observe(process: Any, child: _Child | None, streams: dict[str, Pipe], shell: LastingShell | None) -> None:
    if shell is not None:
        weakref.finalize(process, shell.release).atexit = False
    if child is not None:
        child.streams |= streams
        child.shell = shell


@instrumentation.around("subprocess", "Popen.__init__")
def _start(call: Call) -> Iterator[None]:
    began = time.time_ns()
    yield None
    if call.error is not None:
        return
    process, command = call.instance, _command_line(call.instance.args)
    stdout, stderr = call.argument("stdout"), call.argument("stderr")
    master, typed_at = _master_of(stdout), _master_of(call.argument("stdin"))
    can_be_typed_into = process.stdin is not None or (master is not None and typed_at == master)
    is_a_shell = can_be_typed_into and (process.stdout or master is not None) and reads_commands(command)
    child = _begin(process, command, began, managed=bool(is_a_shell) or process.stdin is not None)
    if child is None and not is_a_shell:
        return
    streams = {name: Pipe(file.fileno(), file) for name in STREAMS if (file := getattr(process, name))}
    is_merged = stderr == subprocess.STDOUT or (_descriptor(stdout) is not None and stderr == stdout)
    for name, target in {"stdout": stdout, "stderr": None if is_merged else stderr}.items():
        if (fd := _descriptor(target)) is None or fd <= 2:
            continue
        if (ours := _master_of(fd) or _reading_end(fd)) is not None:
            streams[name] = Pipe(ours)
        elif child is not None and not stat.S_ISCHR(os.fstat(fd).st_mode):  # That is, not the null device.
            child.streams[name] = None
    shell = None
    if is_a_shell:
        stdin = Pipe(process.stdin.fileno(), process.stdin) if process.stdin else streams["stdout"]
        shell = LastingShell(command, stdin, streams, is_merged=is_merged)
    if child is not None:
        child.span.set(semconv.MERGED, is_merged or None)
    _observe(process, child, streams, shell)


def _descriptor(target: Any) -> int | None:
    """Return the descriptor that `Popen` was given for a stream. `PIPE` and the like are negative numbers."""
    fd = target if target is None or isinstance(target, int) else target.fileno()
    return fd if fd is not None and fd >= 0 else None


def _reading_end(fd: int) -> int | None:
    """Find the other end of a pipe that the caller made, as Trio does. `os.pipe` gives that the lower number."""
    if sys.platform != "linux" or not stat.S_ISFIFO(os.fstat(fd).st_mode):
        return None  # Elsewhere the two ends need not look alike.
    wanted, nearby = pipes.identity(fd), range(fd - 1, max(2, fd - _MOST_DESCRIPTORS), -1)
    return next((other for other in nearby if pipes.identity(other) == wanted), None)


def _master_of(target: Any) -> int | None:
    if not _masters or (fd := _descriptor(target)) is None or fd not in _masters:
        return None
    master, device = _masters[fd]
    return master if os.fstat(fd).st_rdev == device and os.isatty(master) else None


@instrumentation.around("os", "openpty", optional=True)
def _open_terminal(call: Call) -> Iterator[None]:
    yield None
    if call.error is None:
        master, slave = call.result
        pipes.forget(master)  # All masters look like one file, so only this shows that the number is used again.
        _masters[slave] = (master, os.fstat(slave).st_rdev)


@instrumentation.around("ptyprocess.ptyprocess", "PtyProcess.spawn", optional=True)
def _spawn_in_a_terminal(call: Call) -> Iterator[None]:
    began = time.time_ns()
    yield None
    if call.error is not None:
        return
    process, command = call.result, _command_line(call.result.argv)
    pipes.forget(process.fd)
    is_a_shell = reads_commands(command)
    child = _begin(process, command, began, managed=is_a_shell)
    if child is None and not is_a_shell:
        return
    if child is not None:
        child.span.set(semconv.MERGED, True)
    pipe = _terminals[process] = Pipe(process.fd)
    streams = {"stdout": pipe}
    _observe(process, child, streams, LastingShell(command, pipe, streams, is_merged=True) if is_a_shell else None)


@instrumentation.around("ptyprocess.ptyprocess", "PtyProcess.read", "PtyProcess.readline", optional=True)
def _read_a_terminal(call: Call) -> Iterator[None]:
    if pipe := _terminals.get(call.instance):
        yield None
        pipe.got(b"" if isinstance(call.error, EOFError) else call.result)


@instrumentation.around("ptyprocess.ptyprocess", "PtyProcess._writeb", optional=True)
def _type_in_a_terminal(call: Call) -> Iterator[None]:
    if pipe := _terminals.get(call.instance):
        pipe.sends(call.argument("b"))
        yield None


@instrumentation.around("ptyprocess.ptyprocess", "PtyProcess.close", optional=True)
def _close_a_terminal(call: Call) -> Iterator[None]:
    if pipe := _terminals.pop(call.instance, None):
        pipe.release()
        yield None


@instrumentation.around("ptyprocess.ptyprocess", "PtyProcess.isalive", "PtyProcess.wait", optional=True)
def _wait_in_a_terminal(call: Call) -> Iterator[None]:
    if child := _children.get(call.instance):
        yield None
        signal = call.instance.signalstatus
        child.exited(-signal if signal else call.instance.exitstatus)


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
