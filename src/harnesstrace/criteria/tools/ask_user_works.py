from functools import lru_cache

from harnesstrace.align.call_views import result_alignment
from harnesstrace.align.diff.texts import LONGEST_BY_CHANCE, contains
from harnesstrace.align.notices.harness_text import says_nothing
from harnesstrace.align.notices.wording import phrase, wording_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, readable_text, seen, text_shown
from harnesstrace.criteria.verdicts import Basis, Finding, failed, missing, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall


@lru_cache(maxsize=1024)
def _asks_the_user(name: str) -> bool:
    return bool(phrase("asks_user").search(name))


@criterion(
    "tools/ask-user-works", Severity.MEDIUM, on=ToolCall, when=lambda call: call.shown and _asks_the_user(call.name)
)
def ask_user_works(call: ToolCall) -> Finding:
    """A tool that asks the user returns the answer exactly once, or says that nobody can answer.

    Fix: do not offer the tool where nobody can answer, or return an error that says so.
    """
    shown, text, found = seen(call.shown, View.SHOWN), text_shown(call), result_alignment(call)
    answer = readable_text(call.ran.result.content, call) if call.ran and call.ran.result else ""
    if answer.strip() and found and found.arrived:
        is_an_option = answer in str(asked_of(call).raw)
        if (
            len(answer) > LONGEST_BY_CHANCE
            and not is_an_option
            and contains(f"{found.own_text}\n{shown.adjacent_text}", answer)
        ):
            return failed("the user's answer was sent twice", call.ran, shown.request.cite_request())
        return passed()
    if shown.is_error or wording_of(call.run).tells(text, "failure", "refusal"):
        return passed()
    if says_nothing(call, text) and not shown.adjacent_text:
        message = "the model asked the user, and got neither an answer nor an error"
        return failed(message, call.ran or call, shown, basis=Basis.WORDING)
    return missing(View.RAN, shown)
