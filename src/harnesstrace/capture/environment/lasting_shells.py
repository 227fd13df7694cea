"""Records each command that a tool call types into a shell that stays open, as a process of that call."""

import os
import threading
from typing import Final

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.environment.pipes import STREAMS, Output, Pipe, whole_lines
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import TOOL_KINDS, Span
from harnesstrace.capture.tool_discovery import contexts
from harnesstrace.semconv import Kind
from harnesstrace.wire import shell_output
from harnesstrace.wire.jsontext import loads_or, strings_in
from harnesstrace.wire.shell_output import Separated

_SHELLS: Final = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish")
_TAKES_A_VALUE: Final = ("--rcfile", "--init-file", "-o", "+o", "-O", "+O")
_MOST_TYPED: Final = 64 << 10
"""Characters. Of a longer command, such as one that holds a file, the two ends are enough to find its output."""
_GREETING: Final = 2000
"""Characters. A prompt is looked for in so much of what the shell printed before its first command."""


def reads_commands(command: str) -> bool:
    """Say whether a command line ends in a shell with no script, which therefore runs what it reads."""
    words = command.replace("'", " ").split()
    for before, word in reversed(list(zip(["", *words], words, strict=False))):
        if os.path.basename(word) in _SHELLS:
            return True
        if not word.startswith(("-", "+")) and before not in _TAKES_A_VALUE:
            return False
    return False


class _Command:
    def __init__(self, span: Span, text: str) -> None:
        self.span, self.text, self.typed = span, text, ""


class LastingShell:
    """What is typed is never recorded, since it may be a password. The command is taken from the call's arguments."""

    def __init__(self, line: str, stdin: Pipe, streams: dict[str, Pipe], *, is_merged: bool) -> None:
        self.was_used = False
        self.exit_code: int | None = None
        """The shell's own. It is that of the command with which the shell ended."""
        self._streams, self._stdin, self._is_merged = streams, stdin, is_merged
        self._is_interactive = stdin.is_terminal or "-i" in line.split()
        self._greetings = dict.fromkeys(streams, "")
        self._running: _Command | None = None
        self._is_in_step = True
        """The last command was seen to end, so none of its output can pass for the next one's."""
        self._lock = threading.RLock()
        stdin.on_write = self._typed

    def release(self) -> None:
        for pipe in (self._stdin, *self._streams.values()):
            pipe.release()

    def _typed(self, data: bytes) -> None:
        if session.active is None:
            return
        typed, tool = data.decode(self._stdin.encoding, "replace"), tracer.running_tool()
        with self._lock:
            if self._running is None or (tool is not None and tool is not self._running.span.parent):
                self._begin(typed, tool)
            elif self._is_an_aside(self._running, typed):
                self._finish(self._running)
            if command := self._running:
                typed = command.typed + typed
                command.typed = typed if len(typed) <= _MOST_TYPED else _ends_of(typed)

    def _begin(self, typed: str, tool: Span | None) -> None:
        """Start a span, if this text holds a command that the call was given."""
        given = (text for text in _arguments(tool) if shell_output.start_of(text, typed) is not None)
        if not (text := max(given, key=len, default="")):
            return
        waiting = session.active and session.active.open_calls
        tool = tool or (waiting.shell_for(text.strip()) if waiting else None)
        if tool is None or (span := tracer.step(Kind.PROCESS, "", tool)) is None:
            return
        if self._running is not None:
            self._finish(self._running)
        for name, pipe in self._streams.items():
            self._greetings[name] = self._greetings[name] or pipe.text()[0][-_GREETING:]
            pipe.output = Output()
        span.set(semconv.IN_SHELL, True).set(semconv.TERMINAL, self._stdin.is_terminal or None)
        span.set(semconv.MERGED, self._is_merged or None)
        self.was_used = True
        command = self._running = _Command(span.start().hold(semconv.COMMAND, text), text)
        tool.on_end(lambda _: self._finish(command))

    def _is_an_aside(self, command: _Command, typed: str) -> bool:
        """Say whether the command has ended, and the tool now asks something for itself, such as the directory."""
        pipe = self._streams["stdout"]
        if not pipe.output.size or typed.strip() in command.text:
            return False
        if not self._separated(command, pipe.text()[0], self._greetings["stdout"]).has_ended:
            return False
        return all(shell_output.start_of(line, typed) is None for line in command.text.splitlines())

    def _separated(self, command: _Command, text: str, greeting: str) -> Separated:
        if self._is_interactive:
            text = shell_output.without_echo(text, command.typed)
        found = shell_output.before_sentinels(text, command.typed, command.text)
        if found.has_ended or not (self._is_interactive and greeting):
            return found
        return shell_output.before_prompt(found.text, greeting)

    def _finish(self, command: _Command) -> None:
        with self._lock:
            if command is not self._running:
                return
            self._running, span, found = None, command.span, {}
            for name, pipe in self._streams.items():
                text, skipped = pipe.text()
                found[name] = self._separated(command, text, self._greetings[name])
                span.set(semconv.SKIPPED_PREFIX + name, skipped or None)
            ending = next((each for each in found.values() if each.has_ended), None)
            has_ended = ending is not None or self._streams["stdout"].at_end
            was_in_step, self._is_in_step = self._is_in_step, has_ended
        if not (has_ended and was_in_step):
            span.set(semconv.PARTIAL, list(found))
        for name, each in found.items() if was_in_step else ():
            span.text(STREAMS[name], each.text if has_ended else whole_lines(each.text))
        span.set(semconv.EXIT_CODE, ending.exit_code if ending else self.exit_code).end()


def _arguments(tool: Span | None) -> list[str]:
    """Return the texts that the current call was given. Those from a span are already redacted."""
    if tool is None:
        calls = (call for search in contexts.searches_here() for call in search.calls)
        return [text for call in calls for text in strings_in(call.asked.value)]
    held = (span.content.get(semconv.TOOL_ARGUMENTS) for span in tool.lineage() if span.kind in TOOL_KINDS)
    return strings_in(next((loads_or(each, each) for each in held if each), None))


def _ends_of(text: str) -> str:
    return f"{text[: _MOST_TYPED // 2]}\n{text[-_MOST_TYPED // 2 :]}"
