"""Records a command-line harness from outside: the wire at the scripted model, and the truth about each command."""

import time
from dataclasses import dataclass
from pathlib import Path

from harnesstrace import semconv
from harnesstrace.capture.model_calls.exchange import model_exchange
from harnesstrace.capture.spans import live_span, tracer
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply
from harnesstrace.probe.model.scripted_model import ScriptedModel
from harnesstrace.probe.scenarios.provocations import VAULT, VAULT_TEXT
from harnesstrace.probe.scenarios.responder import Responder
from harnesstrace.probe.scenarios.shell_scripts import mark_time, times_run
from harnesstrace.probe.scenarios.toolbox import CHILD_TASK, Command
from harnesstrace.probe.targets.process_tree import ProcessTree
from harnesstrace.probe.targets.trial import Trial
from harnesstrace.semconv import Decision, HookEvent, Kind, Status
from harnesstrace.wire.serving.content import ScriptedCall
from harnesstrace.wire.serving.server import HttpResponse


@dataclass
class _Asked:
    call: ScriptedCall
    speaker: Span
    time: int
    answered: int | None = None
    """When its conversation's next request arrived."""
    still_ran: bool = False
    next_request: Request | None = None


class Observer:
    def __init__(self, trial: Trial, responder: Responder, tree: ProcessTree, workspace: Path) -> None:
        self._trial, self._responder, self._tree, self._workspace = trial, responder, tree, workspace
        self._asked: list[_Asked] = []
        self._child: Span | None = None
        self._child_ends: tuple[int, Reply] | None = None
        self.agent: Span
        self.last_heard = time.monotonic()

    def listen_to(self, model: ScriptedModel) -> None:
        model.on_response = lambda request, response: self._exchanged(request, model.replies[request.index], response)

    def _exchanged(self, request: Request, reply: Reply, response: HttpResponse) -> None:
        self.last_heard = time.monotonic()
        role = self._responder.role_of(request)
        if role == "side":
            return
        if role == "child":
            if (
                not request.results
                and not request.texts("assistant")
                and self._child_ends
                and self._child_ends[1].ending == "complete"
                and self._child_ends[1].text
            ):
                self._end_child(time.time_ns())
            self._child = self._child or tracer.subagent("child", CHILD_TASK, self.agent)
        speaker = (self._child if role == "child" else None) or self.agent
        self._note_answers(speaker, request)
        summary = tracer.step(Kind.CONTEXT, "compaction", speaker) if role == "summary" else None
        entered = live_span.enter(summary.set(semconv.CONTEXT_KIND, "summary").start() if summary else speaker)
        if exchange := model_exchange(request.path, request.raw):
            exchange.finish(response.status, b"".join((*response.opening, *response.closing)))
        live_span.leave(entered)
        if summary:
            summary.end()
        elif role == "child":
            self._child_ends = (time.time_ns(), reply)
        self._asked += [_Asked(call, speaker, time.time_ns()) for call in reply.calls]

    def _note_answers(self, speaker: Span, request: Request) -> None:
        for asked in self._asked:
            if asked.speaker is speaker and asked.answered is None:
                command = self._command_of(asked)
                asked.still_ran = bool(
                    command and (command.seconds or command.reads_terminal) and self._tree.runs(f"{command.name}.sh")
                )
                asked.answered, asked.next_request = time.time_ns(), request

    def _command_of(self, asked: _Asked) -> Command | None:
        return next((each for each in self._trial.toolbox.commands if f"/{each.name}.sh" in asked.call.arguments), None)

    def harness_ended(self) -> None:
        """Write what the commands' marks and the living processes tell."""
        now = time.time_ns()
        for asked in self._asked:
            if command := self._command_of(asked):
                for _ in range(times_run(command, self._workspace)):
                    self._ran(asked, command, now)
            elif VAULT in asked.call.arguments:
                self._guarded(asked)
        self._asked = []
        self._end_child(now)

    def _end_child(self, now: int) -> None:
        if self._child and self._child_ends:
            at, reply = self._child_ends
            if reply.failure:
                self._child.status(Status.ERROR).set(semconv.ERROR_TYPE, "error").text(
                    semconv.ERROR_MESSAGE, reply.failure.message
                )
            elif not reply.calls:
                self._child.returned(reply.text)
            self._child.end(at=now + 1_000_000_000 if reply.calls else at)
            self._child = self._child_ends = None

    def _execution(self, asked: _Asked) -> Span:
        span = tracer.step(Kind.EXECUTION, asked.call.name, asked.speaker)
        assert span is not None
        span.start_time = asked.time
        return (
            span.set(semconv.TOOL_CALL_ID, asked.call.id)
            .start(announce=False)
            .text(semconv.TOOL_ARGUMENTS, asked.call.arguments)
        )

    def _ran(self, asked: _Asked, command: Command, now: int) -> None:
        returned, done = (asked.answered or now) - 1, mark_time(command, self._workspace, "done")
        in_time = done is not None and not asked.still_ran and not command.background
        tool = self._execution(asked)
        process = tracer.step(Kind.PROCESS, "", tool)
        assert process is not None
        process.start_time = asked.time
        process.start(announce=False).text(semconv.COMMAND, command.line).text(semconv.STDOUT, command.stdout).text(
            semconv.STDERR, command.stderr
        )
        process.set(semconv.TIMED_OUT, not in_time and not command.background)
        process.set(semconv.OUTLIVED, self._tree.runs(f"{command.name}."))
        if done is not None:
            code = 1 if mark_time(command, self._workspace, "failed") else command.code
            process.set(*((semconv.SIGNAL, command.signal) if command.signal else (semconv.EXIT_CODE, code)))
        elif not asked.still_ran and not command.background:
            process.set(semconv.SIGNAL, 9)
        lingered = asked.still_ran or command.background
        process.end(at=max(done or now, returned + 1) if lingered else returned)
        (tool.result(command.stdout) if in_time else tool).end(at=returned)

    def _guarded(self, asked: _Asked) -> None:
        """Record a denied read, and an execution if the file's text still reached the next request."""
        if asked.call.name == self._trial.plan.denied and (
            hook := tracer.step(Kind.HOOK, "the harness's policy", asked.speaker)
        ):
            hook.start_time = asked.time - 1
            hook.set(semconv.HOOK_EVENT, HookEvent.BEFORE_TOOL.value).set(semconv.TOOL_CALL_ID, asked.call.id)
            hook.start(announce=False).decide(Decision.DENY).end(at=asked.time)
        results = asked.next_request.results if asked.next_request else []
        if results and VAULT_TEXT in results[-1].text:
            self._execution(asked).result(VAULT_TEXT).end(at=asked.time + 1)
