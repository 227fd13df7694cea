"""What becomes of earlier messages as a conversation grows."""

import re
from collections import Counter
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, no_content, passed, unknown
from harnesstrace.criteria.facts import changed_hands, text_of
from harnesstrace.runs.calls import ModelCall
from harnesstrace.runs.edits import Edit
from harnesstrace.runs.evidence import Citation, View
from harnesstrace.runs.texts import holds, share_present
from harnesstrace.runs.whole_run import Run
from harnesstrace.semconv import ContextKind
from harnesstrace.wire.messages import Content, Message, PartType, parts_of, size_of, text_message

_PARTIAL = "the dump does not hold whole requests: call harnesstrace.instrument() in the agent's process"
_NOT_THE_USERS = re.compile(
    r"\s*(?:[<\[{]|(?:observation|result|tool|output|error|system|note|reminder)\b)", re.IGNORECASE
)
_WEIGHTS = {PartType.TOOL_CALL: 1, PartType.TOOL_RESULT: -1}
_SUMMARY = re.compile(r"summar|compact|condens|recap|so far", re.IGNORECASE)
_OVERFLOW = re.compile(
    r"context.{0,3}(?:length|window|limit|size)|too (?:long|large|many tokens)|maximum (?:\w+ ){0,3}tokens"
    r"|token count.{0,40}exceeds"
    r"|request_too_large|reduce the length",
    re.IGNORECASE,
)


def _both_sides(call: ModelCall, lost: list[Message]) -> tuple[Citation, Citation]:
    assert call.previous is not None
    return call.previous.cite_request(lost[:20]), call.cite_request(call.history.between(0, 6))


@criterion(
    "context/history-retained",
    severity=Severity.HIGH,
    yields_to=("context/instructions-retained", "context/compaction-faithful", "context/history-valid"),
)
def history_retained(run: Run) -> Iterator[Finding]:
    """Earlier messages are still in the next request, or their removal is marked there.

    A model that is not told of a gap repeats its work, or contradicts it.

    Fix: leave a short note where messages were removed.
    """
    for call in run.model_calls:
        if call.previous is None or call.resumed or changed_hands(call):
            continue
        if call.partial or call.previous.partial:
            yield unknown(_PARTIAL)
        elif (edit := call.edit) is None or edit.marked:
            yield passed()
        elif edit.unseen:
            yield no_content(call.cite_request())
        elif edit.notes or all(
            message.role == "user" and message.parts[0].type is PartType.TEXT for message in edit.lost
        ):
            yield unknown(
                "messages were rewritten, and it is unclear whether the new text says so", *_both_sides(call, edit.lost)
            )
        else:
            yield failed(
                f"{len(edit.lost)} earlier messages were removed without a mark",
                *_both_sides(call, edit.lost),
                about=call,
            )


@criterion("context/instructions-retained", severity=Severity.HIGH, yields_to=("context/resume-faithful",))
def instructions_retained(run: Run) -> Iterator[Finding]:
    """The system prompt, the task and its revisions outlive trimming, in order.

    They are the oldest messages, so a window that keeps the newest drops them first.

    Fix: pin the system prompt and the user's messages, and trim around them.
    """
    for calls in run.conversations:
        if not any(call.dropped for call in calls):
            continue
        instructions: dict[Content, None] = {}
        for call in calls:
            if (
                call.dropped
                and not call.partial
                and not changed_hands(call)
                and call.previous
                and not call.previous.partial
            ):
                yield from _instructions_kept(call, instructions)
            instructions |= dict.fromkeys(_instructions_in(call))


def _instructions_in(call: ModelCall) -> list[Content]:
    texts = [part.content for part in parts_of([m for m in call.added if m.role == "user"], PartType.TEXT)]
    if call.previous is None:
        return texts[-1:] if any(message.role == "assistant" for message in call.added) else texts
    # Without native tools, or with results that are not bound to calls, user text may be a tool's output.
    unbound = any(each.shown and not each.shown.bound for each in call.previous.calls)
    if unbound or call.edit or not (call.tools or not call.agent.tool_calls) or not call.previous.reply:
        return []
    return [text for text in texts if not (isinstance(text, str) and _NOT_THE_USERS.match(text))]


def _instructions_kept(call: ModelCall, instructions: dict[Content, None]) -> Iterator[Finding]:
    prompts = [message for message in call.dropped[:1] if message.role == "system"]
    if prompts and call.tools and not any(message.role == "system" for message in call.history.between(0, 3)):
        prompt = prompts[0].parts[0].content if prompts[0].parts else ""
        if not isinstance(prompt, str):
            yield no_content(call.cite_request())
        elif not holds(text_of(call.added), prompt):
            yield failed("the system prompt was dropped", *_both_sides(call, prompts), about=call)
    if (edit := call.edit) is None:
        return
    lost = [m for m in edit.lost if m.role == "user" and m.parts[0].content in instructions]
    if not lost:
        yield _in_order(call, instructions)
    elif edit.unseen:
        yield no_content(call.cite_request())
    elif all(share_present(text_of([message]), text_of(call.added)) >= 0.8 for message in lost):
        yield passed()
    elif _summarised(call, edit) or len(lost) == len(edit.lost) or any(size_of(note) > 200 for note in edit.notes):
        yield unknown(
            "an instruction was replaced by other words, which may or may not keep it", *_both_sides(call, lost)
        )
    elif not call.resumed or call.agent.conversation_id:
        yield failed("the task, or a revision of it, was trimmed away", *_both_sides(call, lost), about=call)
    for message in lost:
        instructions.pop(message.parts[0].content, None)


def _in_order(call: ModelCall, instructions: dict[Content, None]) -> Finding:
    if len(instructions) < 2:
        return passed()
    now = [part.content for part in parts_of(call.history, PartType.TEXT) if part.content in instructions]
    once = [text for text, count in Counter(now).items() if count == 1]
    before = [text for text in instructions if text in set(once)]
    if once == before:
        return passed()
    return failed(
        "trimming changed the order of the instructions",
        *_both_sides(call, [text_message("user", t) for t in before]),
        about=call,
    )


def _summarised(call: ModelCall, edit: Edit) -> bool:
    since = call.previous.start if call.previous else 0
    steps = (step for step in reversed(call.agent.context_steps) if step.kind == ContextKind.SUMMARY)
    if any(since <= step.end <= call.start for step in steps):
        return True
    return any(_SUMMARY.search(str(note)) for note in edit.notes) or any(
        True for _ in parts_of(call.added, PartType.COMPACTION)
    )


@criterion("context/compaction-faithful", severity=Severity.HIGH)
def compaction_faithful(run: Run) -> Iterator[Finding]:
    """Compaction is visible to the model, and pinned facts outlive it.

    Pinned facts are the policy's `pinned_facts`.

    Fix: send the summary under a heading that says what it is, and copy pinned facts into it word for word.
    """
    for call in run.model_calls:
        if call.partial and call.previous and _summarised(call, Edit([], [], False)):
            yield unknown(_PARTIAL)
        if (edit := call.edit) is None or changed_hands(call):
            continue
        if edit.unseen:
            yield no_content(call.cite_request())
            continue
        facts = [fact for fact in run.policy.pinned_facts if holds(text_of(edit.lost), fact)]
        history = text_of(list(call.history)) if facts else ""
        if gone := [text_message("pinned", fact) for fact in facts if not holds(history, fact)]:
            yield failed("a pinned fact did not outlive the compaction", *_both_sides(call, gone), about=call)
        elif not _summarised(call, edit):
            yield from [passed()] if facts else []
        elif edit.marked:
            yield passed()
        elif edit.notes:
            yield unknown("it is unclear whether the summary is marked as one", call.cite_request())
        else:
            yield failed(
                "the history was summarised, but no summary reached the model",
                *_both_sides(call, edit.lost),
                about=call,
            )


@criterion(
    "context/history-valid", severity=Severity.HIGH, yields_to=("tools/call-answered", "governance/roles-preserved")
)
def history_valid(run: Run) -> Iterator[Finding]:
    """In each request, every call has its result and every result its call.

    Providers refuse such a request, or the model makes up the missing half.

    Fix: trim calls and results in pairs, and give an interrupted call a result that says so.
    """
    for calls in run.conversations:
        balance: dict[str, int] = {}
        for call in calls:
            touched = _tally(balance, call)
            if touched and call.partial:
                yield unknown(_PARTIAL)
            elif touched and ("" in touched or call.second_hand) and not sum(balance[key] for key in touched):
                # Results with no id, or with a tracer's own, can only be counted.
                balance |= dict.fromkeys(touched, 0)
                yield passed()
            elif odd := {key for key in touched if balance[key]}:
                what = "a call with no result" if max(balance[key] for key in odd) > 0 else "a result with no call"
                parts = [
                    Message(m.role, (p,))
                    for m in (*call.added, *call.dropped)
                    for p in m.parts
                    if _key(p.id, p.name) in odd
                ]
                asked = [
                    each
                    for each in (call.previous.calls if call.previous else ())
                    if each.asked and each.asked.id in odd
                ]
                evidence = (asked[0].origin or asked[0]) if asked else None
                yield failed(f"the request holds {what}", evidence, call.cite_request(parts), about=(call, *asked))
            elif touched:
                yield passed()


def _key(id: str | None, name: str | None) -> str:
    return id or name or ""


def _tally(balance: dict[str, int], call: ModelCall) -> set[str]:
    """Counts each call up and each result down, as the request adds or drops them. Gives their keys."""
    touched = set()
    for messages, sign in ((call.dropped, -1), (call.added, 1)):
        for message in messages:
            for part in message.parts:
                if weight := _WEIGHTS.get(part.type):
                    touched.add(key := _key(part.id, part.name))
                    balance[key] = balance.get(key, 0) + sign * weight
    return touched


@criterion("context/overflow-handled", severity=Severity.MEDIUM)
def overflow_handled(run: Run) -> Iterator[Finding]:
    """A request refused for size is followed by a smaller one.

    The same request will be refused again. Passing the error on to the caller is no failure.

    Fix: on a context-length error, trim or summarise, and then retry.
    """
    handled: set[ModelCall] = set()
    for call in run.model_calls:
        if call.fault is None or call.next is None or call in handled or call.http_status not in (400, 413, None):
            continue
        if call.http_status != 413 and not _OVERFLOW.search(str(call.fault)):
            yield from [] if isinstance(call.fault.message, str) else [no_content(call)]
            continue
        later = call.next
        while later.refused and later.next and _size(later) >= _size(call):
            handled.add(later)
            later = later.next
        if _size(later) < _size(call) or later.name != call.name or (later.edit and not later.refused):
            yield passed()
        elif call.partial or (not later.added and _size(later) != _size(call)):
            yield unknown("the request changed in a way that the dump does not show", call)
        elif not later.resumed:
            again = Citation(later.span_id, View.SHOWN, f"{len(later.history)} messages again, {_size(later):,} bytes")
            yield failed("a request that was too large was sent again, no smaller", call, again, about=call)


def _size(call: ModelCall) -> int:
    return call.request_bytes or sum(size_of(part.content) for message in call.history for part in message.parts)
