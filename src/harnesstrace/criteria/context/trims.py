"""What the criteria about compaction share."""

from harnesstrace.align.turns import changed_hands
from harnesstrace.criteria.requirements import MissingEvidence, require, seen
from harnesstrace.criteria.verdicts import no_content
from harnesstrace.provenance import marks
from harnesstrace.provenance.graph import trim_at
from harnesstrace.provenance.items import Hop
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ModelCall


def was_trimmed(request: ModelCall) -> bool:
    """Return whether the request drops part of the same agent's previous request."""
    if request.previous is None:
        return False
    require(request, View.SHOWN)
    return trim_at(request) is not None and not changed_hands(request)


def trim_of(request: ModelCall) -> Hop:
    hop = seen(trim_at(request), View.SHOWN)
    if hop.unseen:
        raise MissingEvidence(no_content(request.cite_request()))
    return hop


def was_summarised(request: ModelCall) -> bool:
    return marks.was_summarised(trim_at(request) or Hop(call=request))
