from msgspec.structs import replace

from harnesstrace.align.notices.wording import Disclosure, is_english, phrase, wording_of
from harnesstrace.align.returns import text_around_reply
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.lifecycle.stops import REASONS, ended_unclearly, left_work_open, stopped_short
from harnesstrace.criteria.program_output import claims_success, reports_success, undecided
from harnesstrace.criteria.requirements import readable_text, require, seen
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unknown
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.printing import letters
from harnesstrace.runs.model.run import Agent
from harnesstrace.runs.model.steps import Output, Value
from harnesstrace.semconv import Status, ValueType
from harnesstrace.wire.jsontext import loads_or


def _ended_early(agent: Agent) -> bool:
    if not agent.leads or not agent.finished or not (agent.turns or agent.stop_reason):
        return False
    if agent.status in (Status.LIMIT, Status.INCOMPLETE) or stopped_short(agent) or ended_unclearly(agent):
        return True
    if agent.output and agent.output.is_a_success and agent.status is Status.ERROR:
        return claims_success(agent.output)
    # A loop that returns while the model still asks for tools has met a limit, or has a tool that ends it.
    is_hand_written = not agent.framework and not agent.run.source
    is_quiet = agent.ended_quietly or (agent.output is not None and agent.output.is_a_success)
    return is_hand_written and is_quiet and agent.last_turn is not None and left_work_open(agent.last_turn)


@criterion(
    "lifecycle/stop-reason-surfaced", Severity.HIGH, on=Agent, when=_ended_early, yields_to=("lifecycle/loop-advances",)
)
def stop_reason_surfaced(agent: Agent) -> Finding:
    """When a limit, a cut-off reply or an unusable call ends a run, it raises or returns a status that says so.

    Otherwise the caller mistakes a fragment for the answer. Metadata inside a message does not count as a status.
    Under `harnesstrace run` the program is the harness, and must not exit as if all had gone well.

    Fix: check the last reply's finish reason and your limits, and raise or return a distinct status.
    """
    *_, root = agent.lineage()
    if root.output and root.last_turn is agent.last_turn and (verdict := _as_printed(root, root.output)):
        return verdict
    if any(each.ended and each.status is not Status.OK for each in agent.lineage()):
        return passed()
    for each in agent.lineage():
        require(agent if each.implicit else each, View.RETURNED)
    returned, last = seen(agent.returned, View.RETURNED), agent.last_turn
    if agent.run.lost:
        return unknown("a later request may be among the spans that were lost", agent)
    if reason := stopped_short(agent):
        return _as_returned(agent, returned, reason)
    if ended_unclearly(agent):
        return unknown("the last reply's finish reason does not say whether it is whole", last, agent)
    is_plain = returned.type in (ValueType.TEXT, ValueType.NONE)
    is_the_models = last is not None and is_plain and returned.content in ("", last.text)
    if last and is_the_models and any(call.runs for call in last.calls):
        return _as_returned(agent, returned, "a limit")
    return unknown("the run ended while the model still asked for tools: tell why with run.stopped()", last, agent)


def _as_printed(root: Agent, output: Output) -> Finding | None:
    """Judge what the program made of its run's end. None leaves that to what its framework returned."""
    if output.exit_code and (output.is_only_run or root.implicit):
        return passed()
    has_raised = root.status in (Status.ERROR, Status.LIMIT, Status.INCOMPLETE)
    if not has_raised and not root.implicit:
        return None
    reason, last = stopped_short(root), root.last_turn
    if has_raised and not reason:
        reason = REASONS.get(root.status or Status.ERROR, "an error")
    if reason and not root.run.lost and reports_success(root, output):
        message = f"the run was ended by {reason}, but the program exited as if it had finished"
        return failed(message, last, output, about=(*root.inner, last, *(last.calls if last else ())))
    if has_raised and _passes_it_on(root, output):
        return None
    return undecided(output)


def _passes_it_on(root: Agent, output: Output) -> bool:
    """Tell whether the program printed its framework's error, or went on as a chat or a server does."""
    if claims_success(output):
        return False
    if not output.is_only_run:
        return True
    if root.fault is None:
        return False
    told = letters(str(output.stdout or output.stderr))
    return any(each and each in told for each in map(letters, (root.fault.type, str(root.fault.message))))


def _as_returned(agent: Agent, returned: Value, reason: str) -> Finding:
    last, wording = agent.last_turn, wording_of(agent.run)
    message = f"the run was ended by {reason}, but returned as if it had finished"
    fault = failed(message, last, agent, about=(agent, last, *(last.calls if last else ())))
    # A framework's status was recorded apart, so its text is no place for one.
    if returned.type in (ValueType.TEXT, ValueType.NONE) and (agent.framework or returned.content == ""):
        return fault
    own = text_around_reply(agent, readable_text(returned.content, agent))
    if returned.type is ValueType.TEXT:
        if wording.read(own, "unfinished", "failure") is Disclosure.NO or (
            is_english(own) and not wording.tells(own, "unfinished", "failure")
        ):
            return fault
        return unknown("no status says that the run stopped early, but the returned text may", agent)
    values = [str(leaf) for leaf in leaves(loads_or(returned.content)) if last is None or leaf != last.text]
    if any(wording.tells(value, "unfinished", "failure") for value in values):
        return passed()
    if any(map(phrase("success_status").fullmatch, values)):
        return replace(fault, basis=Basis.WORDING)
    return unknown("the returned value may hold a status", agent)
