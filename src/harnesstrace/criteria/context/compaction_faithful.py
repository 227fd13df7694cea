from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.wording import Disclosure
from harnesstrace.criteria.context.trims import trim_of, was_summarised, was_trimmed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.run import ModelCall
from harnesstrace.wire.messages import PartType, parts_of, text_message, text_of


def _was_compacted(request: ModelCall) -> bool:
    if not was_trimmed(request):
        return False
    lost = text_of(trim_of(request).lost_messages)
    return was_summarised(request) or any(contains(lost, fact) for fact in request.run.policy.pinned_facts)


@criterion(
    "context/compaction-faithful",
    Severity.MEDIUM,
    on=ModelCall,
    when=_was_compacted,
    yields_to=("context/summary-sound",),
)
def compaction_faithful(request: ModelCall) -> Finding:
    """When the history is summarised, the model gets the summary, and every pinned fact is still there.

    Pinned facts are the texts in the policy's `pinned_facts`.

    Fix: send the summary under a heading that says what it is, and copy pinned facts into it word for word.
    """
    hop = trim_of(request)
    facts = [fact for fact in request.run.policy.pinned_facts if contains(text_of(hop.lost_messages), fact)]
    history = text_of(request.history) if facts else ""
    if gone := [text_message("pinned", fact) for fact in facts if not contains(history, fact)]:
        if any(not part.content for part in parts_of(request.history, PartType.COMPACTION)):
            return unknown("the provider's summary is encrypted, and may hold the pinned fact", request.cite_request())
        return failed(
            "a pinned fact did not outlive the compaction", hop.previous.cite_request(gone), hop.sides(hop.lost)[1]
        )
    if hop.mark is Disclosure.YES or not was_summarised(request):
        return passed()
    if hop.mark is Disclosure.UNCLEAR:
        return unknown("it is unclear whether the summary is marked as one", request.cite_request())
    return failed("the history was summarised, but no summary reached the model", *hop.sides(hop.lost))
