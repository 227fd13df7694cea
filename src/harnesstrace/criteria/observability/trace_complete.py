from collections.abc import Iterator

from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.steps import Step
from harnesstrace.runs.whole_run import Agent, Run


@criterion("observability/trace-complete", Severity.LOW, invariant=True, yields_to=("lifecycle/no-pending-at-exit",))
def trace_complete(run: Run) -> Iterator[Finding]:
    """Everything that started ended, under a known parent.

    A filtered or sampled export, a killed process and a loss of the recorder's own are unknown.

    Fix: wait for each tool that the run starts, or cancel it, before the run returns.
    """
    if run.lost:
        yield unknown(f"{run.lost} spans of the run are not in the dump")
    elif run.orphans:
        yield unknown("some spans' parents are not in the dump: the export was filtered or sampled")
    for step, agent in _open_steps(run):
        *_, root = agent.lineage()
        if root.ended_quietly and not run.lost and not run.source:
            yield failed("a step never ended, though the run did", step, root, about=(step, agent))
        else:
            yield unknown("the recording ends while the run is at work", step)
    if any(not request.finished for request in run.model_calls):
        yield unknown("the recording ends during a model call")
    # A transcript's spans were made by its reader, and prove nothing by being whole.
    if not (run.source and all(root.implicit for root in run.roots)):
        yield passed()


def _open_steps(run: Run) -> Iterator[tuple[Step, Agent]]:
    yield from ((agent, agent) for agent in run.agents if not agent.finished)
    yield from (
        (step, call.agent) for call in run.tool_calls for step in (*call.records, *call.runs) if not step.finished
    )
