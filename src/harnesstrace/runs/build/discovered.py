"""Weighs the executions that were discovered, and not declared. Some may be of a namesake, or the harness's own use."""

from harnesstrace.runs.model.run import ToolCall
from harnesstrace.runs.model.steps import Ran
from harnesstrace.wire import quoting

_VERDICTS = ("true", "false")


def runs_of_the_tool(call: ToolCall) -> list[Ran]:
    """Return the executions of the function whose result was shown, up to that one. Failing that, the last one's."""
    runs = [ran for ran in call.runs if not _is_a_check(ran, call)]
    if runs and _tells_nothing(runs[-1]):
        return []
    if len(runs) < 2:
        return runs
    shown = [at for at, ran in enumerate(runs) if was_shown(ran, call)]
    if shown:
        runs = runs[: shown[-1] + 1]
    return [ran for ran in runs if ran.discovered_at == runs[-1].discovered_at]


def was_shown(ran: Ran, call: ToolCall) -> bool:
    """Say whether the model was shown what this execution returned or raised."""
    outcome = ran.result.content if ran.result else ran.fault.message if ran.fault else None
    if call.shown is None or outcome is None:
        return False
    if isinstance(outcome, str) and isinstance(call.shown.content, str):
        return quoting.quotes(call.shown.content, outcome)
    return outcome == call.shown.content


def is_only_discovered(ran: Ran, call: ToolCall) -> bool:
    """Say whether nothing else shows that it did a tool's work: no process, file or request, and no shown result."""
    return ran.discovered_at is not None and not (_was_seen_working(ran) or was_shown(ran, call))


def _was_seen_working(ran: Ran) -> bool:
    return bool(ran.processes or ran.files or ran.posts)


def _tells_nothing(ran: Ran) -> bool:
    """Tell whether an execution could not be watched to its end, and had done nothing until then."""
    return ran.finished and ran.status is None and not _was_seen_working(ran)


def _is_a_check(ran: Ran, call: ToolCall) -> bool:
    """Tell whether it only returned yes or no while the model was told something else, as a permission check does."""
    if ran.result is None or ran.result.content not in _VERDICTS or not is_only_discovered(ran, call):
        return False
    shown = call.shown.text if call.shown else None
    return shown is not None and shown.strip().lower() not in _VERDICTS
