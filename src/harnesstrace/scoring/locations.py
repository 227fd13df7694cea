"""Finds the lines that may be a finding's cause, and the setting that mends it."""

from collections.abc import Iterator
from typing import Final

from harnesstrace import semconv
from harnesstrace.align.call_views import align_value
from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.verdicts import Finding
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Agent, ModelCall, Run, ToolCall
from harnesstrace.runs.model.steps import Hook, Process, Step
from harnesstrace.scoring import framework_lines
from harnesstrace.scoring.code_lines import Line, Suspect, caller_of, code_of, relays_of, release_near, stack_of
from harnesstrace.scoring.report_model import Location
from harnesstrace.semconv import Decision, HookEvent

_IN_THE_TOOL: Final = ("execution/", "tools/registry-faithful", "governance/protected-untouched")
"""What these find is done by the tool's own function."""
_MOST_PLACES: Final = 3
"""More lines than this would be a stack trace, and no hint."""
_BEFORE_A_REQUEST: Final = (HookEvent.BEFORE_MODEL, HookEvent.AROUND_MODEL)


def locate(run: Run, criterion: Criterion, finding: Finding) -> Location | None:
    subject = subject_of(finding)
    if isinstance(subject, ToolCall):
        return _in_a_call(subject, criterion, finding)
    if isinstance(subject, ModelCall):
        if changer := _changer_before(subject):
            return _at_a_step(subject.agent, changer)
        return _at(
            subject.agent,
            subject,
            *_in_both(_before(subject), framework_lines.around_a_request(subject.agent, subject)),
        )
    if isinstance(subject, Agent):
        in_the_framework = framework_lines.around_a_request(subject.inner[-1], subject.last_turn)
        return _at(subject, subject, *_in_both(_at_the_end(subject), in_the_framework))
    return _at_a_step(run.agents[0], subject) if subject is not None and run.agents else None


def subject_of(finding: Finding) -> ToolCall | Step | None:
    things = [*finding.about, *(getattr(each, "request", each) for each in reversed(finding.sources))]
    return next((each for each in things if isinstance(each, ToolCall | Step)), None)


def _in_a_call(call: ToolCall, criterion: Criterion, finding: Finding) -> Location | None:
    ran, agent, run, request = call.ran, call.agent, call.run, call.next_request
    if hook := next((each for each in finding.sources if isinstance(each, Hook)), None):
        return _at_a_step(agent, hook)
    is_of_a_command = any(isinstance(each, Process) for each in finding.sources)
    if ran is not None and (is_of_a_command or criterion.id.startswith(_IN_THE_TOOL)):
        return _at(agent, ran, Suspect(code_of(ran, run), f"the tool {call.name}"))
    if hook := next((each for each in reversed(call.hooks) if has_changed(each, run)), None):
        return _at_a_step(agent, hook)
    is_of_what_was_shown = any(source.cite().view is View.SHOWN for source in finding.sources)
    if is_of_what_was_shown and request and _was_recorded_whole(call) and (changer := _changer_before(request)):
        return _at_a_step(agent, changer)
    step = call.origin or request or (call.asked.request if call.asked else None)
    has_left_the_handler = is_of_what_was_shown and _was_recorded_whole(call)
    nearest_request = request or (call.asked.request if call.asked else None)
    in_the_framework = framework_lines.around_a_call(call, nearest_request, has_left_the_handler=has_left_the_handler)
    return _at(agent, step, *_in_both(_around(call, is_of_what_was_shown), in_the_framework)) if step else None


def _in_both(in_the_program: Iterator[Suspect], in_the_framework: list[Suspect]) -> list[Suspect]:
    own = [Suspect(line if line and line.is_the_programs else None, does) for line, does in in_the_program]
    return [*own, *in_the_framework]


def _around(call: ToolCall, is_of_what_was_shown: bool) -> Iterator[Suspect]:
    """Yield the lines that a call and its result pass through, from the tool's caller outward to the loop."""
    run, request = call.run, call.next_request or (call.asked.request if call.asked else None)
    handles = f"where {call.agent.framework or 'the harness'} handles the call of {call.name}"
    callers = stack_of(call.ran, run) if call.ran else []
    caller = callers[0] if callers else call.ran and caller_of(call.ran, run)
    if call.ran and call.agent.framework and not (caller and caller.is_the_programs):
        # What a framework does with a call is set where the tool is declared.
        yield Suspect(code_of(call.ran, run), handles)
    if caller:
        yield Suspect(caller, handles)
    if not request:
        yield Suspect(None, handles)
    else:
        yield Suspect(_loop_of(request, callers), f"where {_a_request(request)} is built" if caller else handles)
        if is_of_what_was_shown:
            yield from _before(request)
    if call.ran:
        yield Suspect(code_of(call.ran, run), f"the tool {call.name}")


def _before(request: ModelCall) -> Iterator[Suspect]:
    """Yield the lines that a request's messages pass through: where they are put together, and where they are sent."""
    name, stack = _a_request(request), stack_of(request, request.run)
    yield Suspect(_loop_of(request, _last_callers(request)), f"where {name} is built")
    yield Suspect(_builder_of(request), f"where {name} is built")
    yield Suspect(stack[0] if stack else code_of(request, request.run), f"where {name} is sent")
    yield from (Suspect(line, f"which asks for {name}") for line in stack[1:2])


def _at_the_end(agent: Agent) -> Iterator[Suspect]:
    """Yield the lines between the last reply and what the caller gets."""
    run, request, inner = agent.run, agent.last_turn, agent.inner[-1]
    ends = f"the end of {agent.name or 'the run'}"
    returns = caller_of(agent, run)
    stack = stack_of(request, run) if request else []
    if returns and (not stack or returns.scope in {line.scope for line in stack}):
        yield Suspect(returns, ends)
    if inner.framework:
        yield Suspect(code_of(inner, run), ends)
    if request:
        yield Suspect(_loop_of(request, _last_callers(request)), "where the last reply is read")
    yield Suspect(returns or code_of(agent, run), ends)
    yield from (Suspect(line, "which passes the last reply on") for line in stack)


def _loop_of(request: ModelCall, callers: list[Line]) -> Line | None:
    """Return the line of the innermost function that both sends the request and has a tool run by these callers."""
    scopes = {line.scope for line in callers}
    return next((line for line in stack_of(request, request.run) if line.scope in scopes), None) or _builder_of(request)


def _builder_of(request: ModelCall) -> Line | None:
    """Return the line of the innermost function that was not given the request's messages."""
    stack = stack_of(request, request.run)
    return stack[min(relays_of(request, request.run), len(stack) - 1)] if stack else code_of(request, request.run)


def _last_callers(request: ModelCall) -> list[Line]:
    """Return the stack of the agent's last tool before this request."""
    earlier = (call.ran for call in reversed(request.agent.tool_calls) if call.ran and call.ran.start < request.start)
    return stack_of(ran, request.run) if (ran := next(earlier, None)) else []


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


def _at_a_step(agent: Agent, step: Step) -> Location:
    return _at(agent, step, Suspect(code_of(step, agent.run), _named(step)))


def _at(agent: Agent, step: Step, *suspects: Suspect) -> Location:
    """Locate a step at up to three suspects: the program's first, since a user can change those, then a framework's."""
    run, does = agent.run, suspects[0].does
    known = [(line, what) for line, what in suspects if line]
    own = {line.scope: (line, what) for line, what in reversed(known) if line.is_the_programs}
    has_a_framework = any(not line.is_the_programs for line, _ in known)
    chosen = [each for each in dict.fromkeys(known) if each in own.values()][: 1 if has_a_framework else None]
    if not chosen:
        chosen = [(line, does) for each in (step, *agent.lineage(), *run.roots) if (line := code_of(each, run))][:1]
    for line, what in known:
        if not line.is_the_programs and all(line.file != other.file for other, _ in chosen):
            chosen.append((line, what))

    location = None
    for line, what in reversed(chosen[:_MOST_PLACES]):
        location = Location(step.span_id, what, line.file, line.line, line.function, release_near(line, run), location)
    if location:
        return location
    span = run.spans.get(step.span_id)
    number = read_steps.number(span.attributes, semconv.ORIGIN) if span else None
    return Location(step.span_id, does, (span.file or run.file) if span and number else None, number)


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
