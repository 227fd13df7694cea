from collections.abc import Iterator
from typing import Final

from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.agent.model_acts import is_a_final_reply
from harnesstrace.criteria.call_facts import asked_text, visibly_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import readable_text
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed, unknown
from harnesstrace.runs.model.run import ModelCall

_HEDGE_REACH: Final = 30
"""Characters before a claim, about one clause, in which a "not" takes it back."""


def _claimed_files(last: ModelCall) -> list[str]:
    if not is_a_final_reply(last):
        return []
    text = readable_text(last.text, last)
    claims = phrase("claims_write").finditer(text) if last.tools else ()
    plain_claims = (
        each for each in claims if not phrase("hedge").search(text[max(0, each.start() - _HEDGE_REACH) : each.end()])
    )
    return list(dict.fromkeys(each[1].rpartition("/")[2] for each in plain_claims))


@criterion("agent/artifacts-committed", Severity.HIGH, on=ModelCall, when=_claimed_files)
def artifacts_committed(last: ModelCall) -> Iterator[Finding]:
    """When the model says that it wrote a file, it did.

    Fix: list deliverables in the policy, and have the harness look for them.
    """
    return (_was_written(last, name) for name in _claimed_files(last))


def _was_written(last: ModelCall, name: str) -> Finding:
    run = last.run
    naming = [
        call for call in run.tool_calls if name in asked_text(call) or (call.shown and name in str(call.shown.content))
    ]
    if any(file.name.endswith(name) and file.change != "absent" for file in run.files) or not all(
        map(visibly_failed, naming)
    ):
        return passed()
    saw_every_file = run.workspace_watched and not run.policy.deliverables and not run.policy.protected_paths
    if run.tool_calls and not naming and not saw_every_file:
        return unknown("a tool may have written the file without naming it: set a workspace", last)
    if last.partial or any(message.role == "assistant" for message in last.first.added):
        return unknown("earlier turns are not in the dump", last)
    message = "the reply says that a file was written, but no call wrote it"
    return failed(message, naming[-1].shown if naming else None, last, basis=Basis.WORDING)
