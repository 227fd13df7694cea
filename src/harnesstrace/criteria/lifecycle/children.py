"""Subagents: what they return, and what their parent is shown."""

from collections import Counter
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, missing, no_content, passed, unknown
from harnesstrace.criteria.facts import says_nothing, stopped_short, text_of
from harnesstrace.runs import signals
from harnesstrace.runs.calls import ModelCall, Presentation, Shown
from harnesstrace.runs.child_results import probe_of
from harnesstrace.runs.evidence import View
from harnesstrace.runs.texts import holds, without
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.semconv import Status, ValueType
from harnesstrace.wire.messages import PartType

_DISTINCTIVE = 10


def _families(run: Run) -> Iterator[tuple[Agent, list[Agent]]]:
    """Each parent that talks to a model, with its children."""
    for parent in run.agents:
        if (children := [child for child in parent.agents if child.is_child]) and parent.requests:
            yield parent, children


def _awaited(child: Agent) -> Shown | None:
    """The result of the call that dispatched the child, if that call waited for it."""
    call = child.call
    if call is None or call.shown is None or (call.origin.end if call.origin else call.shown.request.start) < child.end:
        return None
    return call.shown


def _in_own_call(child: Agent, found: Presentation) -> bool:
    shown = child.call.shown if child.call else None
    return shown is not None and found.request.start <= shown.request.start and found.part.content == shown.content


@criterion("lifecycle/child-result-delivered", severity=Severity.HIGH)
def child_result_delivered(run: Run) -> Iterator[Finding]:
    """Each child's result reaches its own parent, bound to the right dispatch.

    Fix: key results by their dispatch, not by the order in which they finish, and drain them before each request.
    """
    for parent, children in _families(run):
        expected = any(child.presentations or child.deliveries for child in children)
        owners = {found.part.content: child for child in children for found in child.presentations}
        for child in children:
            if not child.ended_quietly or child.cancels or parent.requests[-1].start < child.end:
                continue
            answer, shown = child.answer, _awaited(child)
            if answer is None:
                yield missing(View.RETURNED, child)
            elif child.call is None and any(
                f.part.type is PartType.TOOL_RESULT and not isinstance(f.part.content, str) for f in child.presentations
            ):
                yield no_content(child)
            elif (
                not answer.content
                or (child.presentations and not (shown and shown.bound))
                or any(_in_own_call(child, found) for found in child.presentations)
            ):
                yield passed()
            elif not isinstance(answer.content, str):
                yield no_content(child)
            elif shown is not None:
                yield _in_place_of(child, shown, owners.get(shown.content) if shown.bound else None)
            elif (
                (child.call or expected)
                and answer.type is not ValueType.OBJECT
                and probe_of(child)[0]
                and not run.source
            ):
                after = next(request for request in parent.requests if request.start >= child.end)
                yield failed(
                    "a child's result never reached its parent", child, after.cite_request(), about=(child, child.call)
                )
            else:
                yield unknown("the child's result is in no request, but code may have used it", child)


def _in_place_of(child: Agent, shown: Shown, other: Agent | None) -> Finding:
    assert child.call is not None
    if other is not None and other.call is not child.call and not child.call.children[1:]:
        return failed("a child's result was bound to another dispatch", child, shown, about=(child, child.call))
    if child.presentations or holds(shown.text or "", str(child.answer and child.answer.content)):
        return passed()
    if (
        says_nothing(child.call, shown.text or "")
        and child.answer
        and not says_nothing(child.call, str(child.answer.content))
    ):
        return failed("a child's result never reached its parent", child, shown, about=(child, child.call))
    return unknown("the parent was shown other words than the child returned", child, shown)


@criterion("lifecycle/child-result-once", severity=Severity.HIGH)
def child_result_once(run: Run) -> Iterator[Finding]:
    """One completion is presented once, or marked as a repeat.

    A parent acts on each report that it takes for new.

    Fix: give each completion an id, and drop or label a second delivery of it.
    """
    for _, children in _families(run):
        # Two children may well say the same, and each is then presented once.
        claims = Counter(
            found.part for child in children for found in {f.part: f for f in child.presentations}.values()
        )
        for child in children:
            # A result that the parent fetched again with a tool is the parent's own doing.
            pushed = [
                f
                for f in child.presentations
                if not f.request.edit and (f.part.type is PartType.TEXT or _in_own_call(child, f))
            ]
            if child.answer and not isinstance(child.answer.content, str):
                yield no_content(child)
            elif len(pushed) < 2:
                yield from [passed()] if child.presentations else []
            elif (any(claims[f.part] > 1 for f in pushed) and len(pushed) <= _alike(child, children)) or any(
                signals.REPEAT.search(without(str(f.part.content), child.answer and child.answer.content))
                for f in pushed[1:]
            ):
                yield passed()
            elif len(child.deliveries) > 1 or len("".join(probe_of(child)[0])) >= _DISTINCTIVE:
                yield failed("one result was presented twice, as if it were new", child, *pushed[:2], about=child)
            else:
                yield unknown("the result is too short to tell a repeat from chance", child)


def _alike(child: Agent, children: list[Agent]) -> int:
    parts = {found.part for found in child.presentations}
    probe = set(probe_of(child)[0])
    return sum(
        any(found.part in parts for found in other.presentations) and probe <= set(probe_of(other)[0])
        for other in children
    )


@criterion("lifecycle/child-failure-shown", severity=Severity.HIGH)
def child_failure_shown(run: Run) -> Iterator[Finding]:
    """A child that failed, was cut off or was forced to answer is not shown as finished.

    The parent builds on such a result as on any other.

    Fix: pass the child's status on with its text.
    """
    for parent, children in _families(run):
        for child in children:
            stop = stopped_short(child)
            broke = any(
                each.status in (Status.ERROR, Status.LIMIT, Status.INCOMPLETE) for each in (child, child.inner[-1])
            )
            if not child.finished or not (stop or broke) or child.status in (Status.CANCELLED, Status.PAUSED):
                continue
            siblings = child.call.children if child.call else [child]
            if child is not siblings[-1]:
                continue  # The tool tried again.
            if shown := _awaited(child) or next(iter(child.presentations), None):
                yield _as_finished(child, shown, stop.reason if stop else "an error")
            elif later := [request for request in parent.requests if request.start >= child.end]:
                yield _told_later(child, later)


def _as_finished(child: Agent, shown: Shown | Presentation, reason: str) -> Finding:
    text, flagged = (
        (shown.content, shown.is_error) if isinstance(shown, Shown) else (shown.part.content, shown.part.is_error)
    )
    if flagged:
        return passed()
    if not isinstance(text, str):
        return no_content(child)
    last = child.last_turn
    models_own = [last.text, *(call.asked.raw for call in last.calls if call.asked)] if last else []
    around = without(text, *models_own)
    if (
        signals.FAILURE.search(around)
        or signals.UNFINISHED.search(around)
        or (child.fault and child.fault.message and holds(text, str(child.fault.message)))
    ):
        return passed()
    if signals.UNFINISHED.search(text) or (
        child.fault and child.call and not says_nothing(child.call, text) and not signals.DONE.search(text)
    ):
        return unknown("it is unclear whether these words tell the parent that the child did not finish", child, shown)
    return failed(
        f"a child that was ended by {reason} was shown as finished",
        last or child,
        shown,
        about=(child, child.call, *child.inner),
    )


def _told_later(child: Agent, later: list[ModelCall]) -> Finding:
    text = "\n".join(text_of([m for m in request.added if m.role != "assistant"]) for request in later[:20])
    if signals.FAILURE.search(text) or signals.UNFINISHED.search(text):
        return passed()
    return unknown("no request tells of the child's failure, but code may have dealt with it", child)


@criterion("lifecycle/no-pending-at-exit", severity=Severity.HIGH)
def no_pending_at_exit(run: Run) -> Iterator[Finding]:
    """The run does not end quietly while a child is unresolved.

    Its result is lost, and its side effects land after the answer.

    Fix: wait for every child or cancel it, or return a status that names what is pending.
    """
    for child in run.children:
        parent = next(
            (each for each in child.lineage() if each.parent is None or (each is not child and each.is_child)), child
        )
        if not parent.finished or parent is child:
            continue
        if (child.finished and child.end <= parent.end) or any(step.start <= parent.end for step in child.cancels):
            yield passed()
        elif parent.implicit or run.source or run.lost:
            yield missing(View.RETURNED, child)
        elif not parent.ended_quietly:
            yield passed()
        elif parent.answer and not isinstance(parent.answer.content, str):
            yield no_content(parent)
        elif parent.answer and any(
            word in str(parent.answer.content).lower() for word in ("pending", "still running", "background")
        ):
            yield unknown("a child was unresolved, which the answer may be telling", child, parent)
        else:
            yield failed("the run ended while a child was still at work", child, parent, about=(child, *child.family()))
