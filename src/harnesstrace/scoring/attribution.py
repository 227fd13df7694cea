"""Was it the model, or the harness? Chains are found in the run's own spans; they link, and prove no cause."""

from collections.abc import Iterator
from typing import Final

from harnesstrace.criteria.base import Finding, Layer, Verdict
from harnesstrace.criteria.evaluate import Result
from harnesstrace.criteria.facts import asked_text, text_of
from harnesstrace.runs import signals
from harnesstrace.runs.arguments import same_arguments
from harnesstrace.runs.calls import ModelCall, ToolCall
from harnesstrace.runs.evidence import View
from harnesstrace.runs.texts import words
from harnesstrace.runs.whole_run import Agent, Run
from harnesstrace.scoring.report_model import Attribution, Link

_NEEDED: Final = ("tools/call-answered", "tools/result-faithful", "context/history-retained")
"""With one of these unknown, the harness may have failed unseen."""
_CALLERS_FAULTS: Final = (
    "Value",
    "Key",
    "Type",
    "Index",
    "Lookup",
    "Assertion",
    "NotFound",
    "Syntax",
    "Name",
    "Validation",
    "ZeroDivision",
)
_LOOKAHEAD: Final = 50


def attribute(run: Run, results: list[Result], outcome: bool | None) -> Attribution:
    defects = [
        (r.criterion.id, f)
        for r in results
        if r.findings and r.verdict is Verdict.FAIL and r.criterion.layer is Layer.HARNESS
        for f in r.findings
    ]
    if outcome is None:
        return Attribution("inconclusive")
    if outcome:
        return Attribution("absorbed" if defects else "clean")
    troubled = {id(thing) for _, finding in defects for thing in finding.about}
    for criterion, finding in sorted(defects, key=lambda defect: _time(run, defect[1]))[:200]:
        # A leak is a defect, but takes nothing from the model.
        if criterion != "governance/secrets-contained" and (chain := _chain(finding, troubled)):
            return Attribution("harness", chain, chain[0].span_id, criterion)
    if fault := next(_outside_faults(run, troubled), None):
        return Attribution("environment", (Link(fault, "fault"),), fault)
    if defects:
        return Attribution("unlinked")
    slips = [
        (r.criterion.id, f)
        for r in results
        if r.verdict is Verdict.FAIL
        for f in r.findings
        if not _is_recovered(f, set())
    ]
    if slips:
        criterion, finding = min(slips, key=lambda slip: _time(run, slip[1]))
        return Attribution("agent", (), finding.sources[-1].cite().span_id if finding.sources else None, criterion)
    blind = any(result.verdict is Verdict.UNKNOWN and result.criterion.id in _NEEDED for result in results)
    return Attribution("inconclusive" if blind or not {View.ASKED, View.SHOWN} <= run.views else "agent")


def _time(run: Run, finding: Finding) -> int:
    spans = (run.spans.get(source.cite().span_id) for source in finding.sources)
    return max((span.start for span in spans if span), default=run.end)


def _chain(finding: Finding, troubled: set[int]) -> tuple[Link, ...]:
    cited = [source.cite() for source in finding.sources]
    if not cited or not finding.about or _is_recovered(finding, troubled):
        return ()
    defect, subject, views = Link(cited[0].span_id, "defect"), finding.about[0], [citation.view for citation in cited]
    if View.SHOWN in views and (request := _carrier(subject)):
        shown = next(citation.content for citation in cited if citation.view is View.SHOWN)
        dependent = _dependent(request, subject, str(shown))
        return (defect, Link(request.span_id, "request"), dependent) if dependent else ()
    if views[-1] is View.RETURNED and (not isinstance(subject, ToolCall) or subject.next_request is None):
        return defect, Link(cited[-1].span_id, "answer")
    if views[:2] == [View.ASKED, View.RAN] or views == [View.RAN, View.RAN]:
        return defect, Link(cited[1].span_id, "action")
    return ()


def _carrier(subject: object) -> ModelCall | None:
    """The request that took the defect to a model."""
    if isinstance(subject, ToolCall):
        return subject.next_request
    if isinstance(subject, Agent):
        if subject.call and subject.call.next_request:
            return subject.call.next_request
        return next(
            (r for r in (subject.parent or subject).requests if r.start >= (subject.end if subject.parent else 0)), None
        )
    return subject if isinstance(subject, ModelCall) else None


def _dependent(request: ModelCall, subject: object, shown: str) -> Link | None:
    """The first reply that rests on the request: it is the answer, goes on with the tool, or quotes what was shown."""
    known = set(words(text_of(request.first.added)))
    quoted = {word for word in signals.informative_words(shown[:20_000]) if len(word) > 3} - known
    later: ModelCall | None = request
    for step in range(_LOOKAHEAD):
        if later is None:
            break
        # What a request lost of the history is missing from every later one too.
        direct = step == 0 or not isinstance(subject, ToolCall)
        if not later.calls and later.next is None and (direct or quoted & set(words(str(later.text)))):
            return Link(later.span_id, "answer")
        for call in later.calls:
            again = isinstance(subject, ToolCall) and call.name == subject.name
            if (again and step == 0) or quoted & set(words(asked_text(call))):
                return Link(call.origin.span_id if call.origin else later.span_id, "action")
        later = later.next
    return None


def _is_recovered(finding: Finding, troubled: set[int]) -> bool:
    call = next((thing for thing in finding.about if isinstance(thing, ToolCall)), None)
    return call is not None and _went_well_later(call, troubled)


def _went_well_later(call: ToolCall, troubled: set[int]) -> bool:
    """The same call, or after an error any call of that tool, later went through with no defect."""
    broke = bool((call.origin and call.origin.failed) or (call.asked and call.asked.bad and not call.runs))
    for later in call.agent.tool_calls:
        if later.start > call.start and later.name == call.name and id(later) not in troubled and later.shown:
            alike = broke or (call.asked and later.asked and same_arguments(call.asked.raw, later.asked.raw))
            if alike and later.origin and not later.origin.failed and not (later.asked and later.asked.bad):
                return True
    return False


def _outside_faults(run: Run, troubled: set[int]) -> Iterator[str]:
    for call in {call.name: call for call in run.tool_calls}.values():
        origin = call.origin
        if not origin or not origin.failed or id(call) in troubled or (call.asked and call.asked.bad) or call.denial:
            continue
        if not any(word in (origin.fault.type if origin.fault else "") for word in _CALLERS_FAULTS):
            yield origin.span_id
    last = run.roots[-1].last_turn if run.roots else None
    if last and last.refused and last.http_status not in (400, 413, 422):
        yield last.span_id
