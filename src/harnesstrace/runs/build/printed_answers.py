"""Takes a program's output and exit status for what its loop returned, where they show that."""

from harnesstrace.runs.model.printing import is_only_a_part, is_printed_in
from harnesstrace.runs.model.run import Agent, ModelCall
from harnesstrace.runs.model.steps import Output, Value
from harnesstrace.semconv import Status


def read_ending(agent: Agent, output: Output) -> None:
    """Give an implicit agent its status or its answer. Output without the answer shows neither: it may be a log."""
    last = agent.last_turn
    if last is None or not last.finished or not output.start <= last.start <= output.end:
        agent.output = None  # It is not about how the agent ended.
        return
    if not agent.implicit:
        return
    if output.exit_code:
        agent.status = Status.ERROR
    else:
        agent.returned = _answer(last, output)
    if output.exit_code or agent.returned:
        agent.ended_in_output, agent.end = True, max(agent.end, output.end)


def _answer(last: ModelCall, output: Output) -> Value | None:
    if last.calls or not last.text:
        return None
    if (
        last.previous
        and last.previous.cut_off
        and last.appended
        and not is_printed_in(last.previous.text, output.stdout)
    ):
        return None  # The answer's start may have been printed before the last request.
    if not is_printed_in(last.text, output.stdout):
        return Value(output.stdout) if is_only_a_part(output, last.text) else None
    return Value(last.text)
