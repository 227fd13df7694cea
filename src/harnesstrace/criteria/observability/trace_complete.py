from collections.abc import Iterator

from harnesstrace.align.notices.wording import wording_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed, unknown
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.runs.model.steps import Step


@criterion("observability/trace-complete", Severity.LOW, invariant=True, yields_to=("lifecycle/no-pending-at-exit",))
def trace_complete(run: Run) -> Iterator[Finding]:
    """Every step that a run started has ended when the run returns.

    The verdict is unknown if spans may be missing: the export was filtered or sampled, the process was killed, or the
    recorder lost some.

    Fix: wait for each tool that the run starts, or cancel it, before the run returns.
    """
    if run.lost:
        yield unknown(
            f"{run.lost} {'records could not be read' if run.source else 'spans of the run are not in the dump'}"
        )
    elif run.orphans:
        yield unknown("some spans' parents are not in the dump: the export was filtered or sampled")
    if any(not agent.finished for agent in run.agents):
        yield unknown("the recording ends while the run is still at work")
    for call in run.tool_calls:
        yield from (found for step in (*call.records, *call.runs) if (found := _left_open(call, step)))
    if any(not request.finished for request in run.model_calls):
        yield unknown("the recording ends during a model call")
    # A transcript's spans were made by its reader, and prove nothing by being whole.
    if not (run.source and all(root.implicit for root in run.roots)):
        yield passed()


def _left_open(call: ToolCall, step: Step) -> Finding | None:
    """Judge a step that outlives its agent. A late end counts as none, since a journal may stop at any line."""
    if step.finished and step.end <= call.agent.end:
        return None
    *_, root = call.agent.lineage()
    # A call that waited, as for an approval, is run by a later call of the harness.
    root = next((each for each in reversed(call.run.roots) if root.end <= each.start <= step.start), root)
    has_returned = root.ended_quietly and not root.implicit
    outlived_the_run = has_returned and call.agent.leads and (not step.finished or step.end > root.end)
    was_announced = wording_of(call.run).tells(str(call.shown and call.shown.text), "failure", "timeout", "running")
    if outlived_the_run and call.shown and call.shown.text is None:
        return no_content(step)
    if outlived_the_run and not was_announced and not call.run.lost and not call.run.source:
        return failed("a step was still at work when the run ended", step, root, about=(call, call.agent))
    return None if step.finished else unknown("the recording ends while the run is still at work", step)
