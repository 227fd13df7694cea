"""Reads what a request tells the model about the items that it lost."""

from collections.abc import Iterator

from harnesstrace.align.diff.compare import text_around
from harnesstrace.align.diff.decode import words
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.notices.wording import Disclosure, wording_of
from harnesstrace.provenance.items import Hop
from harnesstrace.semconv import ContextKind
from harnesstrace.wire.messages import Content, PartType, parts_of


def read_marks(hop: Hop, standing: dict[Content, Disclosure]) -> None:
    """Set the hop's `notes` and `mark`. `standing` has the marks that earlier hops left, and is kept up to date."""
    request = hop.call
    for edge in hop.edges if standing else ():
        if not edge.whole:
            standing.pop(edge.source.content, None)
    if not hop.lost:
        return
    wording, answers = wording_of(request.run), set(standing.values())
    results = {part.content for part in parts_of(request.added, PartType.TOOL_RESULT, PartType.TOOL_CALL)}
    for content, own_text in _harness_texts(hop):
        says = wording.read(own_text, "removal", "summary") if isinstance(content, str) else Disclosure.UNCLEAR
        if says is Disclosure.UNCLEAR and is_set_off(own_text) and str(len(request.dropped)) in words(own_text):
            says = Disclosure.YES  # It counts the messages, in whatever language.
        if says is not Disclosure.NO:
            hop.notes.append(content)
            answers.add(says)
            if content not in results:  # A note inside a result speaks of that result alone.
                standing[content] = says
    if any(parts_of(request.added, PartType.COMPACTION)):
        answers.add(Disclosure.YES)
    hop.mark = next((each for each in (Disclosure.YES, Disclosure.UNCLEAR) if each in answers), Disclosure.NO)


def _harness_texts(hop: Hop) -> Iterator[tuple[Content, str]]:
    """Yield the new parts that the harness wrote, each with the text that is its own.

    They stand before the model's last reply, or in the place of a lost part. After the reply, only text that is set
    off as a note is taken for the harness's: the rest may be a user's, and results are the tools'.
    """
    request, previous = hop.call, hop.previous
    sources = {edge.target.part: edge.source.content for edge in hop.lost if edge.target and edge.source.part.id}
    old_prompts = [edge.source.content for edge in hop.edges if edge.source.role == "system"]
    replied = False
    for message in request.added:
        for part in message.parts:
            content, text = part.content, str(part.content)
            if part in sources:
                yield content, text_around(text, sources[part])
            elif part.type is PartType.TOOL_CALL or (message.role == "assistant" and content == previous.text):
                replied = True
            elif part.type not in (PartType.TEXT, PartType.COMPACTION) or content == request.agent.input:
                continue
            elif message.role == "system":
                yield content, text_around(text, *old_prompts)
            elif not replied or is_set_off(text):
                yield content, text


def was_summarised(hop: Hop) -> bool:
    """Tell whether a recorded step, the provider or the harness's own note shows a summary at this hop."""
    request = hop.call
    since = request.previous.start if request.previous else 0
    steps = (step for step in reversed(request.agent.context_steps) if step.kind == ContextKind.SUMMARY)
    if any(since <= step.end <= request.start for step in steps):
        return True
    if any(wording_of(request.run).tells(str(note), "summary") for note in hop.notes):
        return True
    return any(parts_of(request.added, PartType.COMPACTION))
