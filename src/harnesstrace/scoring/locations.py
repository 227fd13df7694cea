"""The first step at which a finding's two views part, its line in the program, and the setting that mends it."""

from collections.abc import Iterable
from typing import Final

from harnesstrace import semconv
from harnesstrace.align.call_views import align_value
from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.verdicts import Finding
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Hook, Step
from harnesstrace.scoring.report_model import Location
from harnesstrace.semconv import Decision, HookEvent

_IN_THE_TOOL: Final = ("execution/", "tools/registry-faithful", "governance/protected-untouched")
"""What these find is done by the tool's own function."""
_BEFORE_A_REQUEST: Final = (HookEvent.BEFORE_MODEL, HookEvent.AROUND_MODEL)


def locate(run: Run, criterion: Criterion, finding: Finding) -> Location | None:
    subject = subject_of(finding)
    if isinstance(subject, ToolCall):
        if hook := next((each for each in finding.sources if isinstance(each, Hook)), None):
            return _at(subject.agent, hook, _named(hook))
        return _in_a_call(subject, criterion, {source.cite().view for source in finding.sources})
    if isinstance(subject, ModelCall):
        changer = _changer_before(subject)
        return (
            _at(subject.agent, changer, _named(changer))
            if changer
            else _at(subject.agent, subject, _a_request(subject))
        )
    if isinstance(subject, Agent):
        return _at(subject, subject, f"the end of {subject.name or 'the run'}", by_caller=True)
    return _at(run.agents[0], subject, _named(subject)) if subject is not None and run.agents else None


def subject_of(finding: Finding) -> ToolCall | Step | None:
    things = [*finding.about, *(getattr(each, "request", each) for each in reversed(finding.sources))]
    return next((each for each in things if isinstance(each, ToolCall | Step)), None)


def _in_a_call(call: ToolCall, criterion: Criterion, views: set[View]) -> Location | None:
    ran, agent = call.ran, call.agent
    if ran is not None and criterion.id.startswith(_IN_THE_TOOL):
        return _at(agent, ran, f"the tool {call.name}")
    if hook := next((each for each in reversed(call.hooks) if has_changed(each, call.run)), None):
        return _at(agent, hook, _named(hook))
    request = call.next_request
    if (
        View.SHOWN in views
        and request is not None
        and _was_recorded_whole(call)
        and (changer := _changer_before(request))
    ):
        return _at(agent, changer, _named(changer))
    step = call.origin or request or (call.asked.request if call.asked else None)
    who = agent.framework or "the harness"
    return (
        _at(agent, step, f"where {who} handles the call of {call.name}", by_caller=True, others=[request])
        if step
        else None
    )


def _was_recorded_whole(call: ToolCall) -> bool:
    ran, recorded = call.ran, call.recorded
    if ran is None or recorded is None:
        return True
    return (
        ran.result is not None
        and recorded.result is not None
        and align_value(ran.result, recorded.result.content).whole
    )


def has_changed(step: Step, run: Run) -> bool:
    """Tell whether a hook or a context step was seen to change anything."""
    attributes = run.spans[step.span_id].attributes if step.span_id in run.spans else {}
    if attributes.get(semconv.HOOK_CHANGED):
        return True
    if isinstance(step, Hook):
        return step.decision in (Decision.MODIFY, Decision.DENY)
    sizes = {read_steps.number(attributes, name) for name in (semconv.CONTEXT_BEFORE, semconv.CONTEXT_AFTER)}
    return len(sizes) > 1 or attributes.get(semconv.CONTEXT_KIND) != semconv.ContextKind.ASSEMBLY


def _changer_before(request: ModelCall) -> Step | None:
    """Find the first step since the last request that changed the context, or else one that may have."""
    agent, since = request.agent, request.previous.start if request.previous else 0
    hooks = [hook for hook in agent.hooks if hook.event in _BEFORE_A_REQUEST and since < hook.start <= request.start]
    steps = [step for step in agent.context_steps if since < step.start <= request.start]
    changers = [step for step in (*hooks, *steps) if has_changed(step, request.run)]
    unwatched = (step for step in steps if semconv.HOOK_CHANGED not in request.run.spans[step.span_id].attributes)
    own = [step for step in unwatched if code_of(step, request.run)]
    return min(changers or own, key=lambda step: step.start, default=None)


def _named(step: Step) -> str:
    kind = step.kind if isinstance(step, Hook) else "step"
    return f"the {kind or 'hook'} {step.name}"


def _a_request(request: ModelCall) -> str:
    calls = request.agent.model_calls
    return f"request {calls.index(request) + 1}" if request in calls else "the request"


def _at(
    agent: Agent, step: Step, name: str, *, by_caller: bool = False, others: Iterable[Step | None] = ()
) -> Location:
    """Locate a step. For a library's step, use the nearest line of the program."""
    run = agent.run
    for each in filter(None, (step, *others, *agent.lineage())):
        if code := (by_caller and _caller_of(each, run)) or code_of(each, run):
            return Location(step.span_id, name, *code)
    line = read_steps.number(run.spans[step.span_id].attributes, semconv.ORIGIN) if step.span_id in run.spans else None
    return Location(step.span_id, name, (run.spans[step.span_id].file or run.file) if line else None, line)


def code_of(step: Step, run: Run) -> tuple[str, int | None, str | None] | None:
    """Return a step's file, line and function, if they are the program's."""
    attributes = run.spans[step.span_id].attributes if step.span_id in run.spans else {}
    file = read_steps.text(attributes, semconv.CODE_FILE)
    if not file or file.startswith(semconv.LIBRARY_PREFIX):
        return None
    return (
        file,
        read_steps.number(attributes, semconv.CODE_LINE),
        read_steps.text(attributes, semconv.CODE_FUNCTION),
    )


def _caller_of(step: Step, run: Run) -> tuple[str, int | None, str | None] | None:
    attributes = run.spans[step.span_id].attributes if step.span_id in run.spans else {}
    pieces = (read_steps.text(attributes, semconv.CODE_CALLER) or "").rsplit(":", 2)
    return (pieces[0], int(pieces[1]), pieces[2]) if len(pieces) == 3 and pieces[1].isdecimal() else None


def setting_for(criterion: Criterion, finding: Finding) -> str | None:
    subject = subject_of(finding)
    agent = subject if isinstance(subject, Agent) else getattr(subject, "agent", None)
    if agent is None or not agent.framework or agent.run.source:
        return None
    call = subject if isinstance(subject, ToolCall) else None
    if call and any(has_changed(hook, call.run) for hook in call.hooks):
        return None
    from harnesstrace.capture.setup import remedies

    is_mcp = call is not None and call.ran is not None and call.ran.mcp
    for remedy in remedies().get(agent.framework, ()):
        if remedy.criterion == criterion.id and remedy.message in finding.message and (is_mcp or not remedy.only_mcp):
            return f"in {agent.framework}, {remedy.text}"
    return None
