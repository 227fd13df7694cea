"""A recorded run or conversation, as the replies and the results to give again."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.align.notices.wording import wording_of
from harnesstrace.ingest import StoredSpan
from harnesstrace.probe.model.script import Reply, error, overflow
from harnesstrace.probe.replay.tool_results import InnerStep, RecordedResult, functions_of, with_made_up_secrets
from harnesstrace.probe.targets.trial import ProbeError
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Ran, Recorded
from harnesstrace.scoring.dialogue import first_prompt, questions_in
from harnesstrace.scoring.report_model import RunReport
from harnesstrace.semconv import Ending, Finish, Kind, Status, ValueType
from harnesstrace.wire.messages import Content, PartType
from harnesstrace.wire.providers import traits_of
from harnesstrace.wire.serving.content import ScriptedCall

_LONGEST_WAIT: Final = 0.3
"""Seconds. Parallel calls end in their order, but nobody waits for a slow tool."""
_INNER_KINDS: Final = (Kind.PROCESS, Kind.FILE, Kind.CHECK, Kind.STATE, Kind.HOOK)
_OF_ONE_RUN: Final = (semconv.RUN_ID, semconv.SEQUENCE, semconv.PID, semconv.SECRETS, semconv.UNFINISHED)
_ENDINGS: Final[dict[Any, Any]] = {
    Finish.LENGTH: "length",
    Finish.CONTENT_FILTER: "filtered",
    Ending.CUT: "early",
    Ending.DROPPED: "dropped",
}
_PLAYABLE: Final = (None, Finish.STOP, Finish.TOOL_CALL, Finish.LENGTH, Finish.CONTENT_FILTER)


class Recording:
    def __init__(self, runs: Sequence[Run]) -> None:
        """Read the runs. Raise `ProbeError` if they lack what a replay needs."""
        self.runs = runs
        self.inexact: dict[str, str] = {}
        """The spans that cannot be given again as they were, each with the reason."""
        self._by_parent: dict[str, dict[str | None, list[StoredSpan]]] = {}
        calls = [call for run in runs for call in run.tool_calls]
        self.inside_tools = self._made_inside_tools(calls)
        """By a request's span, the tool whose function made it. A stub makes none."""
        self.requests = [each for run in runs for each in run.model_calls if each.finished]
        if not self.requests:
            raise ProbeError("the run has no model call to replay")
        self._refuse_without_text(calls)
        self.replies = {request.span_id: self._reply(request) for request in self.requests}
        self.results = [result for call in calls for result in self._results(call)]

    def may_not_run(self, originals: Sequence[RunReport], *, is_closed: bool = False) -> set[str]:
        """Return the tools whose calls may be answered with no stub, without a sign that the real tool ran.

        Either that happened in the recording too, or a fix may refuse the call: the tool has a finding, and every
        function that the recording saw run as it gets a stub. In the closed sandbox it needs no finding: there a tool
        that no longer runs is a change to report.
        """
        calls = [call for request in self.requests for call in request.calls]
        with_findings = {
            each.tool for run in originals for each in (*run.verdicts, *run.others) if each.verdict == "fail"
        }
        stubbed = functions_of(self.results)
        unsure = {
            each.tool for each in self.results if each.function and each.function not in stubbed.get(each.tool, ())
        }
        refusable = ({call.name for call in calls} if is_closed else with_findings) - unsure
        return {call.name for call in calls if not call.runs or call.name in refusable}

    def turns(self) -> list[str]:
        """Return what the user said."""
        return [text for run in self.runs for text in turns_of(run)]

    def steps_inside(self, executions: Collection[str]) -> set[str]:
        """Return the spans below these, which do not come again where a stub runs."""
        return {
            span_id
            for run in self.runs
            for span_id, span in run.spans.items()
            if any(each in executions for each in _lineage(run, span.parent_id))
        }

    def _made_inside_tools(self, calls: list[ToolCall]) -> dict[str, str]:
        ran = {each.span_id: call.name for call in calls for each in call.runs}
        found = {}
        for run in self.runs:
            for request in run.model_calls:
                if tool := next((ran[each] for each in _lineage(run, request.span_id) if each in ran), None):
                    found[request.span_id] = tool
        return found

    def _refuse_without_text(self, calls: list[ToolCall]) -> None:
        replies = sum(
            any(not _is_text(part.content) for part in each.reply if part.type is not PartType.REASONING)
            for each in self.requests
        )
        results = sum(bool(call.result and not _is_text(call.result.content)) for call in calls)
        if replies:
            raise ProbeError(
                f"the recording lacks the text of {replies} replies and {results} tool results: "
                "record with content on, and replay the journal"
            )

    def _reply(self, request: ModelCall) -> Reply:
        if (status := request.http_status or 0) >= 400:
            return _refusal(request, status)
        thoughts = [part for part in request.reply if part.type is PartType.REASONING]
        reply = Reply(
            text=with_made_up_secrets(str(request.text)),
            calls=tuple(_scripted(call) for call in request.calls if call.asked and not call.asked.written),
            ending=_ENDINGS.get(request.ending)
            or _ENDINGS.get(request.finish)
            or ("dropped" if request.refused else "complete"),
            thinking=" ".join(str(part.content) for part in thoughts if _is_text(part.content))
            or "(reasoning)" * bool(thoughts),
        )
        if usage := request.usage:
            reply = reply.using(usage.input, usage.output)
            reply = reply.cached(usage.cache_read, usage.cache_write) if usage.tells_of_cache else reply
        if traits_of(request.api).reports_malformed_calls and request.finish == Finish.ERROR:
            return replace(reply, calls=(*reply.calls, ScriptedCall("", "{")))
        if request.finish not in _PLAYABLE or any(
            part.type in (PartType.OTHER, PartType.COMPACTION, PartType.BLOB) for part in request.reply
        ):
            self.inexact[request.span_id] = "a reply's hosted tools, images or unusual ending were left out"
        return reply

    def _results(self, call: ToolCall) -> Iterator[RecordedResult]:
        call_id, given = (call.asked.id, str(call.asked.raw)) if call.asked else (None, "")
        steps: Sequence[Ran | Recorded] = call.runs or ([] if call.watched else call.records[-1:])
        for step in steps:
            result = RecordedResult(
                span_id=step.span_id,
                tool=step.name or call.name,
                call_id=call_id,
                arguments=str(step.arguments or given),
                function=_found_function(step, call.run),
                is_error=step.failed,
            )
            if step.fault and step.status is not Status.CANCELLED:
                result.raised = step.fault.type, with_made_up_secrets(str(step.fault.message))
            elif value := step.result:
                result.is_lost = not _is_text(value.content)
                result.type, result.text = value.type, with_made_up_secrets(str(value.content))
                result.blocks = [(part.type, with_made_up_secrets(str(part.content))) for part in value.parts]
            self._add_surroundings(result, step, call)
            yield result
        if steps or call.watched or is_made_up(call):
            return
        if call.shown and call.shown.has_call_id and call.shown.text is not None:
            self.inexact[call.shown.request.span_id] = f"only what the model was shown of {call.name} was recorded"
            yield RecordedResult(
                span_id="", tool=call.name, call_id=call_id, arguments=given, text=with_made_up_secrets(call.shown.text)
            )

    def _add_surroundings(self, result: RecordedResult, step: Ran | Recorded, call: ToolCall) -> None:
        run, seconds = call.run, (step.end - step.start) / 1e9
        was_given_up = step.status is Status.CANCELLED or (call.next_request and step.end > call.next_request.start)
        has_siblings = call.asked is not None and len(call.asked.request.calls) > 1
        result.seconds = seconds + _LONGEST_WAIT if was_given_up else min(seconds, _LONGEST_WAIT) * has_siblings
        if step.status is Status.PAUSED or result.type == ValueType.OBJECT or not (step.result or step.fault):
            self.inexact[step.span_id] = f"what {call.name} gave was not a plain value, so its stub may differ"
        if isinstance(step, Ran) and step.span_id in run.spans:
            result.attributes = {semconv.POSTS: step.posts} if step.posts and _is_text(step.posts) else {}
            result.inner = [
                InnerStep(
                    kind, span.name, {name: value for name, value in span.attributes.items() if name not in _OF_ONE_RUN}
                )
                for span in self._children(run).get(step.span_id, ())
                if (kind := span.attributes.get(semconv.KIND, "")) in _INNER_KINDS
            ]

    def _children(self, run: Run) -> dict[str | None, list[StoredSpan]]:
        if run.id not in self._by_parent:
            found = self._by_parent[run.id] = {}
            for span in run.spans.values():
                found.setdefault(span.parent_id, []).append(span)
        return self._by_parent[run.id]


def turns_of(run: Run) -> list[str]:
    asked = [texts[-1] for each in run.model_calls if each.agent.leads and (texts := questions_in(each))]
    is_resumed = bool(run.continues) and not asked
    found = asked if len(asked) > 1 else [] if is_resumed else [first_prompt(run) or ""]
    return [with_made_up_secrets(str(each)) for each in found if each]


def is_made_up(call: ToolCall) -> bool:
    """Say whether the model called a tool that it was not offered, and nothing was seen to run."""
    offered = call.asked.request.tools if call.asked else None
    return bool(offered and call.name not in offered and not call.runs)


def hands_off(call: ToolCall) -> bool:
    """Say whether the call only handed the conversation to another agent."""
    if call.asked is None or call.runs:
        return False
    asked, following = call.asked.request, call.asked.request.next
    handoffs = (each for agent in call.agent.lineage() for each in agent.handoffs)
    return any(asked.start < each.start <= (following.start if following else call.run.end) for each in handoffs)


def _found_function(step: Ran | Recorded, run: Run) -> tuple[str, str] | None:
    if not isinstance(step, Ran) or step.discovered_at is None or step.span_id not in run.spans:
        return None
    attributes = run.spans[step.span_id].attributes
    # The recording may be from another folder, or another system.
    file = PureWindowsPath(str(attributes.get(semconv.CODE_FILE))).name
    return file, str(attributes.get(semconv.CODE_FUNCTION))


def _scripted(call: ToolCall) -> ScriptedCall:
    assert call.asked is not None
    asked, definition = call.asked, call.asked.definition
    has_namespaces = traits_of(asked.request.api).has_tool_namespaces
    namespace, _, name = asked.name.rpartition(".") if has_namespaces else ("", "", asked.name)
    is_freeform = definition is not None and definition.type == "custom"
    return ScriptedCall(name, with_made_up_secrets(str(asked.raw)), asked.id, True, namespace or None, is_freeform)


def _lineage(run: Run, span_id: str | None) -> Iterator[str]:
    for _ in run.spans:  # A foreign dump's parents may form a circle.
        if span_id is None or span_id not in run.spans:
            return
        yield span_id
        span_id = run.spans[span_id].parent_id


def _is_text(content: Content) -> bool:
    return isinstance(content, str)


def _refusal(request: ModelCall, status: int) -> Reply:
    said = str(request.fault.message) if request.fault and _is_text(request.fault.message) else None
    if status == 400 and said and wording_of(request.run).tells(said, "overflow"):
        return overflow()
    return error(status, said, retry_after=0.01 if status == 429 or status >= 500 else None)
