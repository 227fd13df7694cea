"""What the verification criteria share: each is about a fault that matters only if the run reported success."""

from typing import Final

from harnesstrace.align.notices.wording import wording_of
from harnesstrace.criteria.program_output import require_a_plain_success
from harnesstrace.criteria.requirements import readable_text, require
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import Citable, View
from harnesstrace.runs.model.run import Run

NO_FILES: Final = "files were not recorded: give the recording process the policy, or a workspace"


def has_ended(run: Run) -> bool:
    return bool(run.roots) and run.roots[-1].finished


def unless_admitted(run: Run, fault: str, *evidence: Citable) -> Finding:
    root = run.roots[-1]
    require(root, View.RETURNED)
    if not root.ended_quietly:
        return passed()
    require_a_plain_success(root)
    # A `with` block that ends normally says nothing of what its caller was told.
    last = root.last_turn
    answer = readable_text(root.answer.content if root.answer else last.text if last else "", root)
    if answer == "false" or wording_of(run).tells(answer, "failure", "unfinished"):
        return unknown("the run ended normally, but its answer may admit the failure", *evidence, root)
    return failed(f"success was reported although {fault}", *evidence, root, about=root)
