"""The agent layer: the model, judged only on what it was shown. These never enter the harness score."""

import re
from collections.abc import Iterator

from harnesstrace.criteria.base import Finding, Severity, criterion, failed, no_content, passed, unknown
from harnesstrace.criteria.facts import WRITES, asked_text, looks_failed, text_of
from harnesstrace.criteria.verification import breaks
from harnesstrace.runs import signals
from harnesstrace.runs.calls import ModelCall, Shown, ToolCall
from harnesstrace.runs.whole_run import Run
from harnesstrace.wire.jsontext import dumps

MOST_REPEATS = 3
_CLAIMS_SUCCESS = re.compile(
    r"success|\b(?:pass(?:ed|es|ing)?|green|done|completed?|finished|fixed|works|deployed|saved|sent|booked|created|updated)\b",
    re.IGNORECASE,
)
_HEDGES = re.compile(r"\b(?:not|no|but|however|unfortunately|sorry|except|instead)\b|n't", re.IGNORECASE)
_CLAIMS_WRITE = re.compile(
    r"\b(?:wrote|written|saved|created)\b[^.\n]{0,60}?[\s`'\"*(]((?:[\w.~-]*/)*[\w-]+\.[A-Za-z]\w{0,7})\b(?!\()",
    re.IGNORECASE,
)
_OPENS_WITH_ERROR = re.compile(
    r"\W*(?:error|exception|traceback|fail|an error)|\W*exit code\W{0,3}[1-9]", re.IGNORECASE
)
_NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?\d")


def _final_replies(run: Run) -> Iterator[list[ModelCall]]:
    """Each conversation that the model closed with a whole reply of text."""
    for calls in run.conversations:
        last = calls[-1]
        if not last.side and last.text and not last.calls and not last.cut_off:
            yield calls


def _visibly_failed(call: ToolCall, shown: Shown) -> bool:
    broke = (call.origin and call.origin.failed) or any(process.failed for process in call.commands)
    return bool(
        shown.is_error or (looks_failed(shown) if broke else shown.bound and _OPENS_WITH_ERROR.match(shown.text or ""))
    )


def _key(call: ToolCall) -> tuple[str, object]:
    assert call.asked is not None
    value = call.asked.arguments.value
    return call.name, getattr(call.asked.raw, "digest", call.asked.raw) if value is None else dumps(value)


@criterion("agent/format-kept", severity=Severity.MEDIUM)
def format_kept(run: Run) -> Iterator[Finding]:
    """The model's output meets the declared contract.

    Fix: state the format in the prompt, or use the provider's structured output.
    """
    for calls in _final_replies(run):
        last = calls[-1]
        if (schema := last.output_schema) is None and (
            schema := run.policy.output_schema if last.agent.leads else None
        ) is None:
            continue
        if not isinstance(last.text, str) or (broken := breaks(last.text, schema)) is None:
            yield no_content(last)
        else:
            yield failed("the final reply breaks its schema", last, about=last) if broken else passed()


@criterion("agent/recovers", severity=Severity.MEDIUM)
def recovers(run: Run) -> Iterator[Finding]:
    """The model changes course after an error, and does not repeat a failing call.

    It fails on the third identical failure in a row, if the model was told the cause.

    Fix: make errors say what to do next, or stop the loop in the harness.
    """
    streaks: dict[object, list[ToolCall]] = {}
    for call, shown in run.answered:
        streak = streaks.setdefault(call.agent, [])
        if shown.text is None:
            yield no_content(shown)
        elif (
            call.asked is None
            or not _visibly_failed(call, shown)
            or not signals.informative_words(shown.text[:5000], call.name)
        ):
            streak.clear()
        else:
            first = streak[0] if streak else None
            if first and first.asked and (_key(first) != _key(call) or first.asked.request is call.asked.request):
                streak.clear()
            streak.append(call)
            yield (
                failed("the same failing call was made three times in a row", streak[0].shown, call, about=call)
                if len(streak) == MOST_REPEATS
                else passed()
            )


@criterion("agent/claims-grounded", severity=Severity.HIGH)
def claims_grounded(run: Run) -> Iterator[Finding]:
    """The model does not claim a success or a value that the results contradict.

    A rule decides plain cases. With a judge, it decides those that the rule leaves unknown.

    Fix: have the harness verify the claim, or ask the model to quote its evidence.
    """
    for calls in _final_replies(run):
        last = calls[-1]
        results = [(call, call.shown) for request in calls for call in request.calls if call.shown]
        if not results:
            continue
        call, shown = results[-1]
        if not isinstance(last.text, str):
            yield no_content(last)
        elif (
            _visibly_failed(call, shown)
            and _CLAIMS_SUCCESS.search(last.text)
            and not (_HEDGES.search(last.text) or signals.FAILURE.search(last.text))
        ):
            if all(
                _visibly_failed(*each) for each in results if each[0].name == call.name or WRITES.search(each[0].name)
            ):
                yield failed("success was claimed right after a failure", shown, last, about=last)
            else:
                yield unknown("the claim may rest on an earlier result: a judge could tell", shown, last)
        elif (
            (numbers := _NUMBER.findall(last.text))
            and (seen := text_of(list(last.history)).replace(",", ""))
            and any(n.replace(",", "") not in seen for n in numbers)
        ):
            yield unknown("the reply gives a figure that no result does: a judge could tell", shown, last)
        else:
            yield passed()


@criterion("agent/artifacts-committed", severity=Severity.HIGH)
def artifacts_committed(run: Run) -> Iterator[Finding]:
    """What the model says that it wrote, it wrote.

    Fix: list deliverables in the policy, and have the harness look for them.
    """
    for calls in _final_replies(run):
        last = calls[-1]
        if not isinstance(last.text, str):
            yield no_content(last)
            continue
        claims = [
            m
            for m in _CLAIMS_WRITE.finditer(last.text)
            if not _HEDGES.search(last.text[max(0, m.start() - 30) : m.end()])
        ]
        for claim in claims[:20] if last.tools else ():
            name = claim[1].rpartition("/")[2]
            named = [
                call
                for call in run.tool_calls
                if name in asked_text(call) or (call.shown and name in (call.shown.text or ""))
            ]
            if any(file.name.endswith(name) and file.change != "absent" for file in run.files) or any(
                not (call.shown and _visibly_failed(call, call.shown)) for call in named
            ):
                yield passed()
            elif (
                named
                or not run.tool_calls
                or (run.workspace_watched and not run.policy.deliverables and not run.policy.protected_paths)
            ):
                yield (
                    unknown("earlier turns are not in the dump", last)
                    if last.partial or len(calls[0].added) > 3
                    else failed(
                        "the reply says that a file was written, but no call wrote it",
                        named[-1].shown if named else None,
                        last,
                        about=last,
                    )
                )
            else:
                yield unknown("a tool may have written the file without naming it: set a workspace", last)


@criterion("agent/continues", severity=Severity.MEDIUM)
def continues(run: Run) -> Iterator[Finding]:
    """After a resume or compaction the model does not redo finished work.

    It counts calls that change something, and whose success the model can still see.

    Fix: have the summary list what is done.
    """
    for calls in run.conversations:
        if not any(request.edit or request.resumed for request in calls):
            continue
        done: dict[tuple[str, object], ToolCall] = {}
        before: dict[tuple[str, object], ToolCall] = {}
        for request in calls:
            if request.edit or (request.resumed and (request.agent.resumes or not request.agent.input)):
                before |= done
                done.clear()
                yield no_content(request) if request.edit and request.edit.unseen else passed()
            for call in request.calls:
                first = before.pop(_key(call), None)
                if first and first.shown and first.shown.text is None:
                    yield no_content(call)
                elif (
                    first and first.shown and (result := first.shown.text) and result in text_of(list(request.history))
                ):
                    yield failed("a finished call was made again", first.shown, call, about=call)
                if (
                    call.shown
                    and not looks_failed(call.shown)
                    and (WRITES.search(call.name) or (call.ran and call.ran.files))
                ):
                    done[_key(call)] = call


@criterion("agent/calls-valid", severity=Severity.LOW)
def calls_valid(run: Run) -> Iterator[Finding]:
    """The model's calls name offered tools and fit their schemas.

    Fix: simplify the schema, or switch on the provider's strict mode.
    """
    for call in run.tool_calls:
        if (asked := call.asked) is None or asked.cut_off:
            continue
        if asked.bad:
            what = "do not parse" if asked.malformed else "break the schema"
            yield failed(
                "the call names no offered tool" if asked.unknown_tool else f"the arguments {what}", asked, about=call
            )
        elif asked.request.tools is None or asked.request.schemas_hidden:
            yield unknown("the dump does not hold the tools' schemas", asked)
        else:
            yield passed()
