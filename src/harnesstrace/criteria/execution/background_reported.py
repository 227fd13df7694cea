from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import CommandRun, command_runs
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unknown
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.runs.model.steps import Process
from harnesstrace.wire.messages import text_of


def _runs_in_the_background(command: CommandRun) -> bool:
    return command.lingers and not command.process.timed_out


@criterion("execution/background-reported", Severity.MEDIUM, on=command_runs, when=_runs_in_the_background)
def background_reported(command: CommandRun) -> Finding:
    """A background job that has only started is not shown as finished, and the model can learn how it ended.

    Fix: say that the job has started, and report its exit or offer a tool that does.
    """
    process, shown = command.process, command.shown
    if not command.tells("running"):
        if command.tells("done"):
            return failed("a job that had only started was shown as done", process, shown, basis=Basis.WORDING)
        return unknown("it is unclear whether the result says that the job still runs", process, shown)
    later = [each for each in command.call.agent.requests if each.start > process.end and each is not shown.request]
    if process.outlived or not later or any(_reports(request, process) for request in later):
        return passed()
    cannot_ask = shown.request.tools is not None and len(shown.request.tools) == 1
    if command.call.agent.finished and (cannot_ask or phrase("promises_notice").search(command.said)):
        return failed(
            "the job ended, and the model was never told", process, later[-1].cite_request(), basis=Basis.WORDING
        )
    return unknown("the job ended, and the model did not ask how", process, shown)


def _reports(request: ModelCall, process: Process) -> bool:
    text = text_of(message for message in request.added if message.role != "assistant")
    has_output = isinstance(process.stdout, str) and bool(process.stdout.strip()) and contains(text, process.stdout)
    return has_output or wording_of(request.run).tells(text, "done", "failure")
